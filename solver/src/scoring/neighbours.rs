//! Prefers a shared GPU on which the jobs slow each other least.

use crate::base::bits::members;
use crate::state::capacity::FreeCapacity;
use crate::state::fleet::{Choice, Fleet};
use crate::state::shapes::Shape;

/// The most GPUs that are compared for one worker, from the policy's choice on.
const MAX_COMPARED: usize = 256;
/// The policy's choice stands unless another GPU saves this much slowdown, summed over the jobs on it.
const MIN_GAIN_MILLI: u64 = 50;

/// A shared GPU where a worker with a profile and its neighbours would harm each other clearly less than on the one
/// that the policy chose. It never takes an idle GPU instead, so packing stays the policy's affair.
pub(super) fn complementary(fleet: &Fleet, free: &FreeCapacity, shape: Shape, choice: Choice) -> Option<Choice> {
    let guest = shape.demand.guest.as_deref().filter(|guest| guest.has_profile && shape.demand.count == 1)?;
    let gpu_tenants = free.gpu_tenants.as_deref()?;
    let harm = |(node, gpu): (usize, usize)| {
        gpu_tenants.groups_of(fleet, node)[gpu].harm_milli(guest, gpu_tenants.sharing_on(node))
    };
    let to_beat = harm((choice.node, members(choice.gpus).next()?)).checked_sub(MIN_GAIN_MILLI)?;
    let roomy =
        gpu_tenants.open_from(choice.node).take(MAX_COMPARED).filter(|&at| free.has_amounts_for(fleet, at, shape));
    let better = roomy.map(|at| (harm(at), at)).filter(|&(harm, _)| harm <= to_beat);
    let (_, (node, gpu)) =
        better.filter(|&(_, (node, gpu))| free.admits(fleet, node, gpu, shape.demand)).min_by_key(|found| found.0)?;
    Some(Choice { node, gpus: 1 << gpu })
}
