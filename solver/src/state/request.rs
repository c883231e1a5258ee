//! The workers of one gang that are to start together.

use std::sync::Arc;

use smallvec::SmallVec;

use super::cluster::ClusterState;
use super::gang::{GangId, Worker};

/// An elastic gang of unlike workers tries at most this many ways to make up its minimum.
pub(crate) const MAX_REQUESTS: usize = 64;

pub(crate) type ShapeList = SmallVec<[u32; 2]>;

#[derive(Clone)]
pub(crate) struct Request {
    pub gang: GangId,
    pub workers: SmallVec<[Worker; 2]>,
    /// One for each worker.
    pub shapes: ShapeList,
    /// What they count for in a quota.
    pub gpu_milli: u64,
    pub require_same: Option<Arc<str>>,
    pub prefer_same: Option<Arc<str>>,
    pub work_ms: Option<i64>,
    /// A node on which the gang already runs.
    pub beside: Option<usize>,
}

impl ClusterState {
    pub fn request(&self, id: GangId, workers: impl IntoIterator<Item = Worker>) -> Request {
        let (gang, workers) = (self.gang(id), SmallVec::from_iter(workers));
        Request {
            gang: id,
            shapes: workers.iter().map(|&worker| gang.member(worker).shape).collect(),
            gpu_milli: gang.gpu_milli(workers.iter().copied()),
            workers,
            require_same: gang.terms.require_same.clone(),
            prefer_same: gang.terms.prefer_same.clone(),
            work_ms: gang.status.work_ms,
            beside: gang.places().next().map(|place| place.node),
        }
    }

    /// The ways in which a gang could get the workers that it lacks: its next ones, and then any other mix of shapes.
    pub fn requests(&self, id: GangId) -> SmallVec<[Request; 1]> {
        let (gang, mut requests) = (self.gang(id), SmallVec::new());
        requests.push(self.request(id, gang.next_workers().take(gang.lacking())));
        if gang.members.len() > 1 && gang.lacking() < gang.unbound.len() {
            let size =
                |worker: &Worker| (self.shapes.get(gang.member(*worker).shape).size(), gang.member(*worker).shape);
            let mut workers = Vec::from_iter(gang.next_workers());
            workers.sort_by_key(size);
            let kinds = Vec::from_iter(workers.chunk_by(|a, b| size(a) == size(b)));
            let others = if kinds.len() > 1 { mixes(&kinds, gang.lacking(), MAX_REQUESTS) } else { Vec::new() };
            requests.extend(others.into_iter().map(|workers| self.request(id, workers)));
        }
        requests
    }

    /// The same for one of its jobs. A gang that runs grows by any of them, so each then asks for itself.
    pub fn requests_for(&self, id: GangId, member: u32) -> SmallVec<[Request; 1]> {
        if self.gang(id).lacking() == 0 { [self.request(id, [(member, 0)])].into() } else { self.requests(id) }
    }
}

/// Up to `most` ways to pick `count` items, where those of one kind are alike. The first kinds are used first.
pub(crate) fn mixes<T: Copy>(kinds: &[&[T]], count: usize, most: usize) -> Vec<Vec<T>> {
    let (mut taken, mut mixes) = (vec![0; kinds.len()], Vec::new());
    let (mut first, mut left) = (0, count);
    while mixes.len() < most {
        for (taken, kind) in taken.iter_mut().zip(kinds).skip(first) {
            *taken = left.min(kind.len());
            left -= *taken;
        }
        if left > 0 {
            break;
        }
        mixes.push(kinds.iter().zip(&taken).flat_map(|(kind, &taken)| &kind[..taken]).copied().collect());
        // The last kind that can pass one on to the later ones does.
        let mut later_items = 0;
        let Some(giver) = (0..kinds.len()).rev().find(|&at| {
            let can_give = taken[at] > 0 && left < later_items;
            if !can_give {
                (left, later_items) = (left + taken[at], later_items + kinds[at].len());
            }
            can_give
        }) else {
            break;
        };
        taken[giver] -= 1;
        (first, left) = (giver + 1, left + 1);
    }
    mixes
}
