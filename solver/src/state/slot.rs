//! What one GPU has free.

use super::fleet::{Card, Fleet};
use super::shapes::Demand;
use crate::model::{Job, WHOLE_GPU_MILLI};

const WHOLE: u32 = WHOLE_GPU_MILLI;

/// What one GPU has free.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Slot {
    /// The largest fraction of both compute and memory that it can still give, in thousandths.
    pub level: u16,
    pub share_milli: u16,
    /// In thousandths of a MiB, so that any share of any card is exact.
    pub memory_milli_mib: u32,
}

impl Slot {
    fn new(card: &Card, share_milli: u32, memory_milli_mib: u32) -> Self {
        let level = memory_milli_mib.checked_div(card.memory_mib).map_or(share_milli, |part| part.min(share_milli));
        Self { level: level as u16, share_milli: share_milli as u16, memory_milli_mib }
    }

    pub fn idle(card: &Card) -> Self {
        Self::new(card, WHOLE, WHOLE * card.memory_mib)
    }

    /// What is left once a demand has its part, if it fits. The card's model and size are the caller's to check.
    #[inline(always)]
    pub fn after(self, card: &Card, demand: &Demand) -> Option<Self> {
        let share = demand.share_milli as u16;
        if demand.takes_stated_memory() {
            let memory = self.memory_milli_mib.checked_sub(WHOLE * demand.memory_mib)?;
            return Some(Self::new(card, self.share_milli.checked_sub(share)?.into(), memory));
        }
        Some(Self {
            level: self.level.checked_sub(share)?,
            share_milli: self.share_milli - share,
            memory_milli_mib: self.memory_milli_mib - demand.share_milli * card.memory_mib,
        })
    }

    pub fn before(self, card: &Card, demand: &Demand) -> Self {
        Self::new(card, u32::from(self.share_milli) + demand.share_milli, self.memory_milli_mib + takes(card, demand))
    }
}

/// The memory that a demand takes on a card, in thousandths of a MiB.
fn takes(card: &Card, demand: &Demand) -> u32 {
    if demand.takes_stated_memory() { WHOLE * demand.memory_mib } else { demand.share_milli * card.memory_mib }
}

/// What a card has free under the jobs that run on its node, or `None` if they overcommit it.
pub(super) fn slot_under(fleet: &Fleet, node: usize, card: &Card) -> Option<Slot> {
    let on_card = |job: &&Job| job.running.as_ref().is_some_and(|at| at.gpu_indices.contains(&card.index.into()));
    let (mut slot, mut unmeasured) = (Slot::idle(card), false);
    for job in fleet.running_on(node).filter(on_card) {
        let mut demand = Demand::new(fleet, job);
        if card.memory_mib == 0 {
            // Stated memory is an unknown part of such a card, so a job with no share may be using all of it.
            unmeasured |= demand.share_milli == 0;
            demand.memory_mib = 0;
        }
        slot = slot.after(card, &demand).filter(|_| demand.memory_mib <= card.memory_mib)?;
    }
    Some(if unmeasured { Slot::default() } else { slot })
}
