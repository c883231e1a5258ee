//! What the benchmarks time. It is not part of the stable interface.

use crate::Parameters;
pub use crate::backend::arbiter::{Discipline, set_discipline};
use crate::model::Problem;
use crate::scoring::cache::ScoreCache;
use crate::scoring::cost::{Scan, Scorer};
use crate::scoring::tuned::costs::Costs;
use crate::scoring::tuned::rule::Tuned;
use crate::state::fleet::ScanOrder;
use crate::state::session::Session;

/// One pass over a problem's jobs, in input order, with tuned parameters. Each pass gives the nodes that it chose.
pub struct Decode<'a> {
    session: Session<'a>,
    costs: Costs,
    parameters: &'a Parameters,
}

impl<'a> Decode<'a> {
    /// Compiles the problem.
    pub fn new(problem: &'a Problem, parameters: &'a Parameters) -> Self {
        let session = Session::new(problem, &[], ScanOrder::Hardware);
        Self { costs: Costs::new(&session.fleet), session, parameters }
    }

    /// As the solver does it, from empty caches.
    pub fn cached(&self) -> Vec<usize> {
        self.with(ScoreCache::new(&self.session.fleet, &self.session.free, self.rule()))
    }

    /// By scoring every node for every job.
    pub fn scanning(&self) -> Vec<usize> {
        self.with(Scan(self.rule()))
    }

    fn rule(&self) -> Tuned {
        self.costs.rule(&self.session.fleet, &self.session.free, self.parameters)
    }

    fn with(&self, mut scorer: impl Scorer) -> Vec<usize> {
        let Session { fleet, free, shapes, waiting, .. } = &self.session;
        let (mut free, mut refused) = (free.clone(), vec![false; shapes.len()]);
        let place = |shape: u32| {
            let refused = &mut refused[shape as usize];
            let choice = if *refused { None } else { scorer.place(fleet, &mut free, shapes.get(shape)) };
            *refused = choice.is_none();
            choice.map(|choice| choice.node)
        };
        waiting
            .iter()
            .flat_map(|entry| std::iter::repeat_n(entry.shape, entry.workers as usize))
            .filter_map(place)
            .collect()
    }
}
