//! Deals what is left to the elastic gangs.

use rustc_hash::FxHashSet;

use super::cycle::Cycle;
use crate::constraints;
use crate::state::gang::GangId;

impl Cycle<'_> {
    /// The highest priority first, and within one a few workers at a time.
    pub fn grow(&mut self) {
        let growing = Vec::from_iter(self.state.growing().iter().copied());
        for peers in growing.chunk_by(|a, b| a.0 == b.0) {
            let mut hungry = Vec::from_iter(peers.iter().map(|peer| peer.1));
            while !hungry.is_empty() {
                hungry.retain(|&id| self.grow_by_some(id));
            }
        }
    }

    /// Adds one worker, or a sixteenth more to a large gang, of the first shape that fits. Says whether it did.
    fn grow_by_some(&mut self, id: GangId) -> bool {
        let mut misfits = FxHashSet::default();
        let mut count = self.state.gang(id).bindings.len().div_euclid(16).max(1);
        loop {
            let gang = self.state.gang(id);
            let workers = gang.next_workers().filter(|&worker| !misfits.contains(&gang.member(worker).shape));
            let request = self.state.request(id, workers.take(count));
            let Some(&first) = request.shapes.first() else { return false };
            let places = constraints::admits(self.state, &request).then(|| self.find(&request)).flatten();
            if places.is_some_and(|places| self.start_around_reservations(&request, places)) {
                return true;
            }
            if count > 1 {
                count /= 2;
            } else if self.state.gang(id).members.len() > 1 {
                misfits.insert(first);
            } else {
                return false;
            }
        }
    }
}
