//! Bounds on slowdown. Their test is [`GpuTenants::admits`](crate::state::gpu_tenants::GpuTenants::admits).

use std::sync::Arc;

use crate::base::text::decimal;
use crate::interference::Guest;
use crate::model::{Channel, Reason, ReasonCode, quoted};
use crate::state::cluster::ClusterState;
use crate::state::gang::Binding;
use crate::state::gpu_tenants::Breach;

/// The GPU that came nearest is the nearest of this many that refuse.
const MAX_REFUSALS: usize = 256;

/// A bound that keeps a worker off a GPU with room.
#[derive(Debug, Clone)]
pub(crate) struct Conflict {
    pub node: usize,
    pub gpu: usize,
    /// Whose bound it is, unless the worker's own.
    pub neighbour: Option<Arc<Guest>>,
    upper_milli: u64,
    bound_milli: u32,
    channel: Option<Channel>,
    /// The workers that fit before it.
    fitting: usize,
}

/// The bound that comes nearest to letting in a worker that does not fit, after `fitting` others that do.
pub(crate) fn nearest_conflict(state: &ClusterState, shape: u32, fitting: usize) -> Option<Conflict> {
    let (fleet, free, shape) = (&*state.fleet, state.free(), state.shapes.get(shape));
    let (gpu_tenants, count) = (free.gpu_tenants.as_deref()?, shape.demand.count as usize);
    let has_enough = |node: usize| {
        (0..fleet.cards_of(node).len()).filter(|&gpu| free.has_amounts_for(fleet, (node, gpu), shape)).count() >= count
    };
    let overshoot = |upper_milli: u64, bound_milli: u32| u128::from(upper_milli) * 1000 / u128::from(bound_milli);
    let conflict = |(node, gpu): (usize, usize)| {
        let breaches = gpu_tenants.breaches(fleet, (node, gpu), shape.demand);
        let Breach { guest, is_newcomer, others, upper_milli, bound_milli } =
            breaches.min_by_key(|breach| std::cmp::Reverse(overshoot(breach.upper_milli, breach.bound_milli)))?;
        let (neighbour, channel) =
            ((!is_newcomer).then(|| guest.clone()), guest.worst_channel(&others, gpu_tenants.sharing_on(node)));
        Some(Conflict { node, gpu, neighbour, upper_milli, bound_milli, channel, fitting })
    };
    let roomy =
        gpu_tenants.open_from(0).filter(|&at| count > 0 && free.has_amounts_for(fleet, at, shape) && has_enough(at.0));
    roomy
        .filter_map(conflict)
        .take(MAX_REFUSALS)
        .min_by_key(|conflict| overshoot(conflict.upper_milli, conflict.bound_milli))
}

impl Conflict {
    /// The name of the job whose bound it is, if it is another's and that job has its place.
    fn name_of_neighbour<'a>(&self, state: &'a ClusterState) -> Option<&'a str> {
        let is_it = |tenant: &&Binding| {
            tenant.place.gpus >> self.gpu & 1 == 1 && state.shapes.get(tenant.shape).demand.guest == self.neighbour
        };
        let tenant = state.tenants(self.node).iter().find(is_it)?;
        state.gang(tenant.gang).bounded.iter().find(|named| named.0 == tenant.worker.0).map(|named| named.1.as_str())
    }

    /// `workers` were needed at once.
    pub fn refusal(&self, state: &ClusterState, workers: usize, permanent: bool) -> Reason {
        let (fleet, profiles, neighbour) = (&state.fleet, &state.rules.profiles, self.name_of_neighbour(state));
        let lead = match (workers, permanent) {
            (1, _) => "every GPU with room would break a bound on slowdown".to_owned(),
            (_, true) => format!(
                "needs {workers} workers at once, and even the idle cluster has too few places that keep its bound on slowdown"
            ),
            _ => format!("needs {workers} workers at once, and bounds on slowdown leave room for {}", self.fitting),
        };
        let victim = match &self.neighbour {
            None => "it".to_owned(),
            Some(_) => neighbour.map_or_else(|| "a job there".to_owned(), quoted),
        };
        let cause = match self.channel {
            Some(channel) => format!("mostly through {}", profiles.title(channel)),
            None => "by its profile's margin alone".to_owned(),
        };
        let (name, gpu) = (&fleet.node(self.node).name, fleet.cards_of(self.node)[self.gpu].index);
        let (upper, bound) = (decimal(self.upper_milli), decimal(self.bound_milli));
        let message = format!(
            "{lead}; on the nearest, GPU {gpu} of {name}, {victim} could be slowed {upper}x (its bound is {bound}x), {cause}"
        );
        Reason { nearest_node: Some(name.clone()), ..Reason::new(ReasonCode::Interference, permanent, message) }
    }
}
