//! Each team's weighted share of the GPUs. What a team does not ask for goes to the others.

use crate::state::cluster::ClusterState;
use crate::state::gang::TeamId;

/// By team, in thousandths of a GPU. The children of a team divide its share.
pub(crate) fn fair_shares_milli(state: &ClusterState) -> Vec<u64> {
    let (teams, count) = (state.teams(), state.teams().len());
    let (account, root) = (|at: usize| &teams[TeamId(at as u32)], count);
    let mut wanted = Vec::from_iter((0..count).map(|at| account(at).gpu_milli));
    let mut children = vec![Vec::new(); count + 1];
    for at in 0..count {
        let (lineage, asked_milli) = (&account(at).lineage, state.queue().asked_milli(TeamId(at as u32)));
        lineage.iter().for_each(|id| wanted[id.0 as usize] += asked_milli);
        children[lineage.get(1).map_or(root, |parent| parent.0 as usize)].push(at);
    }
    let wanted = |at: usize| u128::from(wanted[at].min(account(at).team.limit_gpu_milli.unwrap_or(u64::MAX)));
    let weight = |at: usize| u128::from(account(at).team.weight_milli);
    let held_below = |parent: &[usize]| parent.iter().map(|&child| account(child).gpu_milli).sum::<u64>();

    let mut shares = vec![0; count];
    let mut pending = vec![(root, held_below(&children[root]) + state.free_milli() as u64)];
    while let Some((parent, share_milli)) = pending.pop() {
        let mut siblings = std::mem::take(&mut children[parent]);
        siblings.sort_by(|&a, &b| (wanted(a) * weight(b)).cmp(&(wanted(b) * weight(a))));
        let (mut left, mut weights) = (u128::from(share_milli), siblings.iter().map(|&at| weight(at)).sum::<u128>());
        for at in siblings {
            let share = wanted(at).min(left * weight(at) / weights);
            (shares[at], left, weights) = (share as u64, left - share, weights - weight(at));
            // Its own jobs come out of its share first.
            pending.push((at, shares[at].saturating_sub(account(at).gpu_milli - held_below(&children[at]))));
        }
    }
    shares
}
