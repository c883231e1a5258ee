//! The GPUs that a job would take on its best nodes. The engine picks them, and so confirms every node.

use super::scoring::{Batch, JOBS_PER_TASK};
use crate::backend::arbiter;
use crate::scoring::nearest::row::Hit;
use crate::scoring::nearest::scorer::tightest_gpus;
use crate::state::fleet::GpuSet;
use crate::state::session::Session;
use crate::state::shapes::Shape;

const REMEMBERED_NODES: usize = 128;

/// A place in a job's ranking.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Pick {
    pub hit: Hit,
    /// By their indices in the input.
    pub gpus: GpuSet,
}

impl Pick {
    pub const NONE: Self = Self { hit: Hit::NONE, gpus: 0 };
}

/// Picks for one job after another. Neighbours in a batch often ask the same of a node's GPUs, so it remembers.
pub(super) struct Picker<'a> {
    session: &'a Session<'a>,
    /// A node, a demand and their GPUs, by the node's low bits.
    latest: [(u32, u32, GpuSet); REMEMBERED_NODES],
}

impl<'a> Picker<'a> {
    pub fn new(session: &'a Session<'a>) -> Self {
        Self { session, latest: [(u32::MAX, 0, 0); REMEMBERED_NODES] }
    }

    /// Fills `picks` from a ranking. False if the shape does not fit one of its nodes.
    #[inline]
    pub fn confirm(&mut self, shape: Shape, best: &[Hit], picks: &mut [Pick]) -> bool {
        picks.iter_mut().zip(best).all(|(pick, &hit)| {
            let gpus = if hit.is_some() { self.gpus(shape, hit.node) } else { Some(0) };
            gpus.map(|gpus| *pick = Pick { hit, gpus }).is_some()
        })
    }

    #[inline]
    fn gpus(&mut self, shape: Shape, number: u32) -> Option<GpuSet> {
        let (Session { fleet, free, .. }, node) = (self.session, number as usize);
        if node >= fleet.len() || !free.hosts(fleet, node, shape) {
            return None;
        }
        let latest = &mut self.latest[node % REMEMBERED_NODES];
        if (latest.0, latest.1) != (number, shape.demand_id) {
            *latest = (number, shape.demand_id, fleet.as_in_input(node, tightest_gpus(fleet, free, node, shape)?));
        }
        Some(latest.2)
    }
}

/// The picks for all the rankings that a kernel gave. None if a job does not fit one of its nodes.
pub(super) fn confirm_all(batch: &Batch, hits: &[Hit]) -> Option<Vec<Pick>> {
    let (mut picks, mut all_fit) =
        (vec![Pick::NONE; hits.len()], vec![false; batch.jobs.len().div_ceil(JOBS_PER_TASK)]);
    let tasks = picks.chunks_mut(JOBS_PER_TASK * batch.k).zip(&mut all_fit).enumerate();
    arbiter::for_each(tasks, |(task, (picks, all_fit))| {
        let (mut picker, first) = (Picker::new(batch.session), task * JOBS_PER_TASK);
        let rankings = hits[first * batch.k..].chunks(batch.k).zip(picks.chunks_mut(batch.k));
        let mut jobs = batch.shapes_of_task(first).into_iter().zip(rankings);
        *all_fit = jobs.all(|(shape, (best, picks))| picker.confirm(shape, best, picks));
    });
    (!all_fit.contains(&false)).then_some(picks)
}
