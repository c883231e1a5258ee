//! The order in which a cluster learned things. Training and testing both follow it, so neither sees the future.

use super::PastJob;
use crate::Result;

#[derive(Debug, Clone, Copy)]
pub(super) enum Event {
    Submitted(usize),
    Ended(usize),
}

/// The jobs that started, by submit time and then in the order given.
pub(super) fn started_in_order(history: &[PastJob]) -> Result<Vec<&PastJob>> {
    history.iter().try_for_each(PastJob::validate)?;
    let mut jobs: Vec<&PastJob> = history.iter().filter(|job| job.started()).collect();
    jobs.sort_by(|a, b| a.submit_s().total_cmp(&b.submit_s()));
    Ok(jobs)
}

/// Both events of every job, given in submit order. A submission sees only what ended strictly before it.
pub(super) fn events(jobs: &[&PastJob]) -> Vec<Event> {
    let mut ends: Vec<(f64, usize)> = jobs.iter().map(|job| job.end_s()).zip(0..).collect();
    ends.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut ends = ends.into_iter().peekable();
    let mut events = Vec::with_capacity(2 * jobs.len());
    for (index, job) in jobs.iter().enumerate() {
        while let Some((_, ended)) = ends.next_if(|&(end_s, _)| end_s < job.submit_s()) {
            events.push(Event::Ended(ended));
        }
        events.push(Event::Submitted(index));
    }
    events.extend(ends.map(|(_, ended)| Event::Ended(ended)));
    events
}
