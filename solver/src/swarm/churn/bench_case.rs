//! The replay as `swarmfit bench` times it.

use fastrand::Rng;

use super::centre::Centre;
use super::gpu::GpuReplayer;
use super::model::Run;
use super::scenario::Scenario;
use super::search::{Study, work};
use crate::Result;
use crate::backend::arbiter::{Outlook, Turns};
use crate::backend::bench_case::{Case, Repeatable};
use crate::backend::{Gpu, Processor, Work};
use crate::base::random::Stream;
use crate::scoring::tuned::costs::Costs;
use crate::state::session::Session;

/// One step of a tuning, on one scenario.
pub(crate) struct Replays<'a> {
    study: Study<'a>,
    positions: Vec<i32>,
    scenarios: Vec<Scenario>,
    particles: u32,
}

impl<'a> Replays<'a> {
    /// The scene's jobs get random run times, known to a factor of two.
    pub fn new(session: &Session, costs: &'a Costs, particles: usize) -> Self {
        let rng = &mut Rng::with_seed(1);
        let run = |entry: &crate::state::session::Entry| {
            let duration_s = 60.0 * 2_f64.powf(8.0 * rng.f64());
            let expected_s = Some(duration_s * 2_f64.powf(2.0 * rng.f64() - 1.0));
            Run { shape: session.shapes.get(entry.shape), workers: entry.workers, duration_s, expected_s }
        };
        let history = Vec::from_iter(session.waiting.iter().map(run));
        let start = costs.untuned(&session.fleet, session.tally(&session.waiting));
        let study = Study::new((&session.fleet, costs), &history, None, &start, 0).expect("the jobs take room");
        let (particles, mut scenarios) = (particles as u32, study.scenarios(1, 0));
        scenarios.truncate(1);
        Self { positions: Centre::new(&study.space).scatter(Stream::new(0), particles), study, scenarios, particles }
    }

    fn on_gpu(&self, replayer: &GpuReplayer, gpu: &Gpu) -> Result<Vec<u64>> {
        let turns = Turns::on_gpu(gpu, Outlook::of_steps(1));
        let queued = replayer.queue(&self.positions, &self.scenarios, (&turns, true), &|| true)?;
        queued.map_or(Ok(Vec::new()), |queued| queued.losses())
    }

    fn replayer<'g>(&self, gpu: &'g Gpu) -> Result<GpuReplayer<'g>> {
        GpuReplayer::new(std::slice::from_ref(gpu), &self.study.model, &self.study.space)
    }
}

impl Case for Replays<'_> {
    /// Each particle's loss.
    type Output = Vec<u64>;

    fn setting(&self) -> String {
        let arrivals = self.scenarios[0].events.iter().filter(|event| !event.is_departure()).count();
        format!("each particle replaying {arrivals} jobs that come and go on {} nodes", self.study.nodes().len())
    }

    fn work(&self) -> Work {
        work(self.particles, &self.scenarios, 1)
    }

    fn run(&self, processor: &Processor) -> Result<Self::Output> {
        match processor {
            Processor::Cpu => {
                let turns = Turns::on_cpu(self.particles as usize, Outlook::of_steps(1));
                Ok(self.study.losses_on_cpu(&self.positions, &self.scenarios, &turns, &|| true).unwrap_or_default())
            }
            Processor::Gpu(gpu) => self.on_gpu(&self.replayer(gpu)?, gpu),
        }
    }

    /// A step's particles and scenarios are new, so they travel all the same.
    fn resident<'a>(&'a self, gpu: &'a Gpu) -> Result<Repeatable<'a>> {
        let replayer = self.replayer(gpu)?;
        Ok(Box::new(move || self.on_gpu(&replayer, gpu).map(drop)))
    }
}
