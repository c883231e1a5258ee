//! Lets the victims stay whose places were not needed after all.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::cycle::Cycle;
use crate::constraints::quota;
use crate::model::Action;
use crate::state::cluster::Event;
use crate::state::gang::{Binding, TeamId};

impl Cycle<'_> {
    /// Binds again whoever still fits, the highest priority first, and leaves the others in `victims`. A team that
    /// `has_grown` must stay within its limit, and each return must be harmless to the newcomer.
    pub(super) fn reprieve(
        &mut self,
        victims: &mut Vec<Binding>,
        has_grown: impl Fn(TeamId) -> bool,
        is_harmless: impl Fn(&mut Self) -> bool,
    ) {
        let mut all = std::mem::take(victims);
        all.sort_unstable_by_key(|victim| {
            (Reverse(self.state.gang(victim.gang).terms.priority), victim.gang, victim.worker)
        });
        for own in all.chunk_by(|a, b| a.gang == b.gang) {
            let (id, team) = (own[0].gang, self.state.gang(own[0].gang).terms.team);
            let still_gone = self.atomically(|cycle| {
                let mut gone = Vec::new();
                for &victim in own {
                    let gpu_milli = cycle.state.gang(id).gpu_milli([victim.worker]);
                    let is_past_limit = gpu_milli > 0
                        && quota::excesses(cycle.state, team, gpu_milli).any(|excess| has_grown(excess.0));
                    let returns = |cycle: &mut Self| {
                        cycle.state.bind(victim);
                        is_harmless(cycle).then_some(())
                    };
                    if is_past_limit || !cycle.state.has_room_for(&victim) || cycle.atomically(returns).is_none() {
                        gone.push(victim);
                    }
                }
                (gone.is_empty() || cycle.state.gang(id).lacking() == 0).then_some(gone)
            });
            victims.extend(still_gone.as_deref().unwrap_or(own));
        }
    }

    /// A later eviction of the cycle can leave room for an earlier victim.
    pub(super) fn spare_needless_victims(&mut self) {
        let (events, is_eviction) = (self.state.events(), |event: &Event| event.action == Action::Evict);
        let Some(first) = events.iter().position(is_eviction) else { return };
        // Such a start was judged with the victims as they were then.
        if events
            .iter()
            .any(|event| event.action == Action::Start && self.state.is_judged_at_start(event.binding.shape))
        {
            return;
        }
        let evicted = Vec::from_iter(events.iter().filter(|event| is_eviction(event)).map(|event| event.binding));
        let starts = events.iter().filter(|event| event.action == Action::Start && event.binding.place.gpus != 0);
        let grown = FxHashSet::from_iter(
            starts.flat_map(|event| self.state.teams()[self.state.gang(event.binding.gang).terms.team].lineage.clone()),
        );
        let mut victims = evicted.clone();
        self.reprieve(&mut victims, |team| grown.contains(&team), |_| true);
        if victims.len() == evicted.len() {
            return;
        }
        let gone = BTreeSet::from_iter(victims.iter().map(|victim| (victim.gang, victim.worker)));
        for id in BTreeSet::from_iter(evicted.iter().map(|victim| victim.gang)) {
            let is_evicted = gone.range((id, (0, 0))..).next().is_some_and(|victim| victim.0 == id);
            self.state.retime(id, |status| status.is_evicted = is_evicted);
        }
        let events = self.state.events_mut();
        events.retain(|event| !is_eviction(event) || gone.contains(&(event.binding.gang, event.binding.worker)));
        // The starts that had a spared victim's room now need that of the later ones.
        events[first..].sort_by_key(|event| !is_eviction(event));
    }
}
