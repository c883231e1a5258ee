//! Ranking on every core.

use fearless_simd::{Level, Simd, dispatch};

use super::scoring::Batch;
use crate::backend::arbiter;
use crate::hilbert::index::Index;
use crate::hilbert::leaf::{LANES, Leaf, Probe};
use crate::hilbert::nearest::few_candidates;
use crate::hilbert::row::{Hit, Ranking};
use crate::hilbert::squad::{Scope, Squad};
use crate::placing::Scene;

pub(super) const JOBS_PER_TASK: usize = 256;

pub(super) fn query_indexed(batch: &Batch, index: &Index) -> Vec<Hit> {
    let Scene { fleet, room, .. } = batch.scene;
    rank_in_squads(batch, index, false, |job, best| {
        index.rank(fleet, room, batch.shape(job), &batch.jobs[job], batch.job_keys[job], best);
    })
}

/// With an index, it passes over the leaves that cannot hold a winner.
pub(super) fn query_exact(batch: &Batch, index: Option<&Index>) -> Vec<Hit> {
    let leaf = |(at, rows): (usize, &[_])| Leaf::new(((at * LANES) as u32..).zip(rows.iter().copied()));
    let (leaves, level) = (Vec::from_iter(batch.nodes.chunks(LANES).enumerate().map(leaf)), Level::new());
    let rank_alone = |job, best: &mut [Hit]| dispatch!(level, simd => scan(simd, batch, &leaves, job, best));
    match index {
        Some(index) => rank_in_squads(batch, index, true, rank_alone),
        None => in_tasks(batch, |first, hits| {
            (first..).zip(hits.chunks_mut(batch.k)).for_each(|(job, best)| rank_alone(job, best));
        }),
    }
}

/// Calls `rank` with the first job of each task and the places of all its jobs.
fn in_tasks(batch: &Batch, rank: impl Fn(usize, &mut [Hit]) + Sync) -> Vec<Hit> {
    let mut hits = vec![Hit::NONE; batch.jobs.len() * batch.k];
    let tasks = hits.chunks_mut(JOBS_PER_TASK * batch.k).enumerate();
    arbiter::for_each_while(tasks, &|| !(batch.stop)(), |(task, hits)| rank(task * JOBS_PER_TASK, hits));
    hits
}

/// `rank_alone` takes the jobs that rows do not settle.
fn rank_in_squads(
    batch: &Batch,
    index: &Index,
    is_exact: bool,
    rank_alone: impl Fn(usize, &mut [Hit]) + Sync,
) -> Vec<Hit> {
    let (Scene { fleet, room, .. }, k) = (batch.scene, batch.k);
    in_tasks(batch, |first, hits| {
        let mut by_rows = Vec::with_capacity(JOBS_PER_TASK);
        for (job, best) in (first..).zip(hits.chunks_mut(k)) {
            let shape = batch.shape(job);
            if !shape.demand.labels.is_empty() {
                rank_alone(job, best);
            } else if index.has_ever_covered(&batch.jobs[job]) {
                by_rows.push((job, shape));
            }
        }
        let mut squad = Squad::new(index, k);
        for members in by_rows.chunks(LANES) {
            let jobs: [usize; LANES] = std::array::from_fn(|lane| members[lane.min(members.len() - 1)].0);
            let keys = jobs.map(|job| batch.job_keys[job]);
            let scope = if is_exact { Scope::Everywhere(keys[LANES / 2]) } else { Scope::Windows(&keys) };
            squad.search(&jobs.map(|job| batch.jobs[job]), scope);
            for (lane, &(job, shape)) in members.iter().enumerate() {
                let best = &mut hits[(job - first) * k..][..k];
                squad.ranking_of(lane, best);
                // An empty place may yet be filled from beyond the job's window.
                let holds =
                    |hit: &Hit| if hit.is_some() { room.fits(fleet, hit.node as usize, shape) } else { is_exact };
                if !best.iter().all(holds) {
                    rank_alone(job, best);
                }
            }
        }
    })
}

#[inline(always)]
fn scan<S: Simd>(simd: S, batch: &Batch, leaves: &[Leaf], job: usize, best: &mut [Hit]) {
    let (Scene { fleet, room, .. }, shape) = (batch.scene, batch.shape(job));
    let mut ranking = Ranking::new(&batch.jobs[job], best, |node| room.fits(fleet, node, shape));
    if let Some(nodes) = few_candidates(fleet, shape) {
        return ranking.offer_each(&batch.nodes, nodes);
    }
    let probe = Probe::new(simd, ranking.job);
    for leaf in leaves {
        leaf.offer_to(&probe, &mut ranking);
    }
}
