//! Turns rankings into lists of candidates. The engine picks the GPUs, and so confirms every node that a kernel named.

use std::sync::Arc;

use super::Candidate;
use super::cpu::JOBS_PER_TASK;
use super::scoring::Batch;
use crate::backend::arbiter;
use crate::engine::fleet::GpuSet;
use crate::hilbert::nearest::tightest_gpus;
use crate::hilbert::row::Hit;
use crate::placing::Scene;

/// By shape. A shape that does not wait, or that fits nowhere, has none.
pub(super) type Lists = Vec<Option<Arc<[Candidate]>>>;

/// None if a job does not fit one of its nodes.
pub(super) fn lists(batch: &Batch, hits: &[Hit]) -> Option<Lists> {
    let (Scene { fleet, shapes, .. }, gpus) = (batch.scene, pick_gpus(batch, hits)?);
    // In the order of the input, since the lists lie in memory as they are made and will be read in that order.
    Some(arbiter::map(shapes.len(), JOBS_PER_TASK, |shape| {
        let first = batch.position(shape as u32)? * batch.k;
        let found = hits[first..][..batch.k].iter().take_while(|hit| hit.is_some()).count();
        (found > 0).then(|| (first..first + found).map(|at| Candidate::on(fleet, &hits[at], gpus[at])).collect())
    }))
}

/// For each hit. In the batch's order neighbours ask alike of the same nodes, so few branches are mispredicted.
fn pick_gpus(batch: &Batch, hits: &[Hit]) -> Option<Vec<GpuSet>> {
    let Scene { fleet, room, .. } = batch.scene;
    let (mut gpus, mut all_fit) = (vec![0; hits.len()], vec![false; batch.jobs.len().div_ceil(JOBS_PER_TASK)]);
    let tasks = gpus.chunks_mut(JOBS_PER_TASK * batch.k).zip(&mut all_fit).enumerate();
    arbiter::for_each(tasks, |(task, (gpus, all_fit))| {
        *all_fit = (task * JOBS_PER_TASK..).zip(gpus.chunks_mut(batch.k)).all(|(job, gpus)| {
            let (shape, found) = (batch.shape(job), hits[job * batch.k..].iter().take_while(|hit| hit.is_some()));
            gpus.iter_mut().zip(found).all(|(gpus, hit)| {
                let node = Some(hit.node as usize).filter(|&node| node < fleet.len());
                node.and_then(|node| tightest_gpus(fleet, room, node, shape)).map(|picked| *gpus = picked).is_some()
            })
        });
    });
    (!all_fit.contains(&false)).then_some(gpus)
}
