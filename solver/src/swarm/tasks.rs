//! Turns a problem into what the swarm tunes on.

use super::sample;
use super::task::Task;
use crate::base::random::Stream;
use crate::scoring::tuned::costs::Costs;
use crate::scoring::tuned::parameters::Parameters;
use crate::scoring::tuned::workload::Workload;
use crate::state::session::{Entry, Session};

pub(super) struct Tasks<'a> {
    session: &'a Session<'a>,
    pub costs: Costs,
}

impl<'a> Tasks<'a> {
    pub fn new(session: &'a Session<'a>) -> Self {
        Self { session, costs: Costs::new(&session.fleet) }
    }

    pub fn workload<'e>(&self, entries: impl IntoIterator<Item = &'e Entry<'e>>) -> Workload<'a> {
        Workload::new(&self.session.fleet, &self.costs.inventory, self.session.tally(entries))
    }

    /// Where a search starts, given the history, the running jobs and these.
    pub fn untuned(&self, seen: &[Entry]) -> Parameters {
        self.costs.start_of_fill(&self.session.fleet, self.session.known(seen))
    }

    /// The task of tuning on the whole queue.
    pub fn batch_task(&self, start: &Parameters, seed: u64) -> Task {
        let Session { fleet, shapes, waiting, .. } = self.session;
        let sample = sample::of_batch(fleet, waiting, Stream::new(!seed));
        Task::new(fleet, sample, start, Some((&self.workload(waiting), shapes)))
    }

    /// The task of tuning on arrivals like these.
    pub fn online_task(&self, history: &[Entry<'a>], start: &Parameters, seed: u64) -> Task {
        let Session { fleet, free, shapes, .. } = self.session;
        let sample =
            sample::of_history(fleet, free, history, &self.workload(history), |id| shapes.get(id), Stream::new(!seed));
        Task::new(fleet, sample, start, None)
    }
}
