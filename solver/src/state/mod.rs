//! The cluster, its indexes, and the transactions that change it.

pub(crate) mod capacity;
pub(crate) mod cluster;
pub(crate) mod domains;
pub(crate) mod figures;
pub(crate) mod fleet;
pub(crate) mod gang;
pub(crate) mod gpu_tenants;
pub(crate) mod intake;
pub(crate) mod lifetime;
pub(crate) mod peers;
pub(crate) mod queue;
pub(crate) mod request;
pub(crate) mod session;
pub(crate) mod shapes;
pub(crate) mod slot;
pub(crate) mod speeds;
pub(crate) mod teams;
mod timing;
pub(crate) mod topology;
pub(crate) mod transaction;
pub(crate) mod worker_rules;
pub(crate) mod workers;
