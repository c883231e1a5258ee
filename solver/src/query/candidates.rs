//! Each shape's list of candidates.

use std::sync::Arc;

use super::Candidate;
use super::picks::Pick;
use super::scoring::Batch;
use super::scoring::JOBS_PER_TASK;
use crate::backend::arbiter;
use crate::base::bits::members;

pub(super) struct Lists {
    /// By shape. One that does not wait, or that fits nowhere, has none.
    lists: Vec<Option<Arc<[Candidate]>>>,
    /// By shape: the jobs that have yet to take its list.
    takers: Vec<u32>,
}

impl Lists {
    /// They are made in the order of the input, so that they lie in memory as they will be read.
    pub fn new(batch: &Batch, picks: &[Pick]) -> Self {
        let (k, input_index) = (batch.k, &batch.session.fleet.input_index);
        let candidate = |&Pick { hit, gpus }: &Pick| {
            // With its length known, the list is built in registers.
            let mut indices = members(gpus);
            let gpu_indices = (0..gpus.count_ones()).map(|_| indices.next().unwrap_or(0) as u32).collect();
            Candidate { node: input_index[hit.node as usize], gpu_indices, score: hit.score as u32 }
        };
        let mut lists = vec![None; batch.positions.len()];
        let tasks = lists.chunks_mut(JOBS_PER_TASK).zip(batch.positions.chunks(JOBS_PER_TASK));
        arbiter::for_each(tasks, |(lists, positions)| {
            // The picks lie in another order. In a loop of their own, the cache misses overlap.
            let mut gathered = vec![Pick::NONE; positions.len() * k];
            for rank in 0..k {
                for (best, position) in gathered.chunks_exact_mut(k).zip(positions) {
                    best[rank] = position.map_or(Pick::NONE, |job| picks[job as usize * k + rank]);
                }
            }
            for (list, best) in lists.iter_mut().zip(gathered.chunks(k)) {
                let found = &best[..best.iter().take_while(|pick| pick.hit.is_some()).count()];
                *list = (!found.is_empty()).then(|| found.iter().map(candidate).collect());
            }
        });
        Self { lists, takers: batch.waiting_jobs.clone() }
    }

    /// For one waiting job. The last of its shape moves the list out, which saves a cache miss on its count.
    #[inline]
    pub fn take(&mut self, shape_id: u32) -> Option<Arc<[Candidate]>> {
        let (list, takers) = (&mut self.lists[shape_id as usize], &mut self.takers[shape_id as usize]);
        *takers -= 1;
        if *takers == 0 { list.take() } else { list.clone() }
    }
}
