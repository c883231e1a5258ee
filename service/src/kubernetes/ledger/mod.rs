//! What the leader knows and has promised: bound pods, waiting pods, and the room that it holds for them.
//!
//! Nothing here waits or calls the API server, and the time is passed in. `state` has the data, and each of the files
//! that import it has one group of the ledger's methods. Who gets what is the scheduler's to say, through `cycle`.

mod accounts;
mod admission;
mod assume;
mod consolidate;
mod cycle;
mod devices;
mod events;
mod filter;
mod gangs;
mod holds;
mod lists;
mod node_state;
mod orders;
mod plan;
mod preempt;
mod state;
#[cfg(test)]
mod tests;
mod tuning;
mod upkeep;

pub use self::accounts::TeamFigures;
pub use self::admission::Admission;
pub use self::filter::Verdict;
pub use self::lists::Usage;
pub use self::orders::{Evictions, Note, Orders};
pub use self::preempt::Proposal;
pub use self::state::{Consolidation, Ledger, Setup};

pub type Uid = String;
