//! Ranking on every core.

use fearless_simd::{Level, Simd, dispatch};

use super::picks::{Pick, Picker};
use super::scoring::{Batch, JOBS_PER_TASK};
use super::{MAX_K, Mode};
use crate::backend::arbiter;
use crate::scoring::nearest::index::Index;
use crate::scoring::nearest::leaf::{LANES, Leaf, Probe};
use crate::scoring::nearest::row::{Hit, Ranking};
use crate::scoring::nearest::scorer::few_candidates;
use crate::scoring::nearest::squad::{Scope, Squad};
use crate::state::session::Session;

pub(super) fn query_indexed(batch: &Batch, index: &Index) -> Vec<Pick> {
    let Session { fleet, free, .. } = batch.session;
    rank(batch, Some(index), Mode::Indexed, |job, best| {
        index.rank(fleet, free, batch.shape(job), &batch.jobs[job], batch.job_keys[job], best);
    })
}

/// With an index, it passes over the leaves that cannot hold a winner.
pub(super) fn query_exact(batch: &Batch, index: Option<&Index>) -> Vec<Pick> {
    let leaf = |(at, rows): (usize, &[_])| Leaf::new(((at * LANES) as u32..).zip(rows.iter().copied()));
    let (leaves, level) = (Vec::from_iter(batch.nodes.chunks(LANES).enumerate().map(leaf)), Level::new());
    rank(batch, index, Mode::Exact, |job, best| dispatch!(level, simd => scan(simd, batch, &leaves, job, best)))
}

/// With an index, squads rank the jobs that rows can settle. `rank_alone` takes the others.
fn rank(batch: &Batch, index: Option<&Index>, mode: Mode, rank_alone: impl Fn(usize, &mut [Hit]) + Sync) -> Vec<Pick> {
    let (k, mut picks) = (batch.k, vec![Pick::NONE; batch.jobs.len() * batch.k]);
    let tasks = picks.chunks_mut(JOBS_PER_TASK * k).enumerate();
    arbiter::for_each_while(tasks, &|| !(batch.stop)(), |(task, picks)| {
        let (first, best) = (task * JOBS_PER_TASK, &mut [Hit::NONE; MAX_K][..k]);
        let (shapes, rows, keys) = (batch.shapes_of_task(first), &batch.jobs[first..], &batch.job_keys[first..]);
        let (mut by_rows, mut alone): (Vec<usize>, Vec<usize>) =
            (0..shapes.len()).partition(|&at| index.is_some() && shapes[at].demand.labels.is_empty());
        let mut picker = Picker::new(batch.session);
        if let Some(index) = index {
            by_rows.retain(|&at| index.has_ever_covered(&rows[at]));
            let mut squad = Squad::new(index, k);
            for members in by_rows.chunks(LANES) {
                let (mut jobs, mut job_keys) = ([rows[members[0]]; LANES], [keys[members[0]]; LANES]);
                members.iter().enumerate().for_each(|(lane, &at)| (jobs[lane], job_keys[lane]) = (rows[at], keys[at]));
                let is_exact = mode == Mode::Exact;
                squad.search(
                    &jobs,
                    if is_exact { Scope::Everywhere(job_keys[LANES / 2]) } else { Scope::Windows(&job_keys) },
                );
                for (lane, &at) in members.iter().enumerate() {
                    squad.ranking_of(lane, best);
                    // An empty place may yet be filled from beyond the job's window.
                    let is_whole = is_exact || best[k - 1].is_some();
                    if !(is_whole && picker.confirm(shapes[at], best, &mut picks[at * k..][..k])) {
                        alone.push(at);
                    }
                }
            }
        }
        for at in alone {
            rank_alone(first + at, best);
            assert!(picker.confirm(shapes[at], best, &mut picks[at * k..][..k]), "a lone search asks the engine");
        }
    });
    picks
}

#[inline(always)]
fn scan<S: Simd>(simd: S, batch: &Batch, leaves: &[Leaf], job: usize, best: &mut [Hit]) {
    let (Session { fleet, free, .. }, shape) = (batch.session, batch.shape(job));
    let mut ranking = Ranking::new(&batch.jobs[job], best, |node| free.fits(fleet, node, shape));
    if let Some(nodes) = few_candidates(fleet, shape) {
        return ranking.offer_each(&batch.nodes, nodes);
    }
    let probe = Probe::new(simd, ranking.job);
    for leaf in leaves {
        leaf.offer_to(&probe, &mut ranking);
    }
}
