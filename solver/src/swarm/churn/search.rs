//! Runs the search on a back end until its budget is spent.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::centre::Centre;
use super::cpu::Replayer;
use super::gpu::GpuReplayer;
use super::load;
use super::model::{Model, Run};
use super::scenario::{self, Arrival, Scenario};
use super::space::Space;
use crate::Result;
use crate::backend::arbiter::{Outlook, Turns};
use crate::backend::{self, Backend, Operation, Processor, Work};
use crate::base::random::Stream;
use crate::model::limits::MAX_STEPS;
use crate::scoring::tuned::costs::Costs;
use crate::scoring::tuned::parameters::Parameters;
use crate::state::fleet::Fleet;
use crate::swarm::budget::{Budget, Progress, Search};

const CPU_PARTICLES: u32 = 32;
/// With their scenarios, enough warps to fill a large GPU.
const GPU_PARTICLES: u32 = 512;
const DEFAULT_STEPS: u32 = 200;
/// What one core takes for one event, roughly.
const EVENT_TIME_NS: f64 = 50.0;
/// Separate random streams.
const OF_LOAD: u32 = 0;
const OF_SCENARIOS: u32 = 1;
const OF_PARTICLES: u32 = 2;
const OF_JUDGE: u32 = 3;

/// A cluster and its history, ready to tune on.
pub(crate) struct Study<'a> {
    costs: &'a Costs,
    pub(super) model: Model,
    pub(super) space: Space,
    stream: Stream,
    /// The work that the scenarios ask for, over the capacity of the scarcest resource.
    pub load: f64,
    /// The same for the history itself, where its times tell.
    pub own_load: Option<f64>,
    rate_per_s: f64,
}

/// The end of a search.
pub(crate) struct Found {
    /// `None` if no step was finished.
    pub parameters: Option<Parameters>,
    pub search: Search,
    pub backend: Backend,
}

impl<'a> Study<'a> {
    /// `None` if the history has no job that takes room on the cluster. It was submitted over `span_s`.
    pub fn new(
        (fleet, costs): (&Fleet, &'a Costs),
        history: &[Run],
        span_s: Option<f64>,
        start: &Parameters,
        seed: u64,
    ) -> Option<Self> {
        Self::of_model(Model::new(fleet, &costs.classes.tags, history), costs, (history, span_s), start, seed)
    }

    pub(super) fn of_model(
        model: Model,
        costs: &'a Costs,
        (history, span_s): (&[Run], Option<f64>),
        start: &Parameters,
        seed: u64,
    ) -> Option<Self> {
        let full_rate_per_s = Some(model.full_rate_per_s()).filter(|&rate| rate > 0.0)?;
        let (space, stream) = (Space::new(&model, &start.weights(&costs.classes)), Stream::new(seed));
        let sampled_jobs = history.len() as f64 * model.arrivals_part(history);
        let own_load = span_s.filter(|&span_s| span_s > 0.0).map(|span_s| sampled_jobs / span_s / full_rate_per_s);
        let seeds = [0, 1].map(|scenario| stream.branch(OF_LOAD).draw(scenario).into());
        let load = load::choose(&model, &Replayer::new(&model, space.weights(&space.start())), own_load, seeds);
        Some(Self { costs, model, space, stream, load, own_load, rate_per_s: load * full_rate_per_s })
    }

    /// The positions in the fleet of the nodes that scenarios run on.
    pub fn nodes(&self) -> &[usize] {
        &self.model.sampled
    }

    /// How many of the history's jobs scenarios draw from.
    pub fn jobs(&self) -> usize {
        self.model.jobs.len()
    }

    /// A scenario that no search sees.
    pub fn unseen_scenario(&self, number: u32) -> Vec<Arrival> {
        scenario::arrivals(&self.model, self.rate_per_s, self.stream.branch(OF_JUDGE).draw(number).into())
    }

    /// Some of those, as the kernels replay them.
    pub(super) fn trial(&self, scenarios: u32) -> Vec<Scenario> {
        let stream = self.stream.branch(OF_JUDGE);
        let draw = |number| Scenario::draw(&self.model, self.rate_per_s, stream.draw(number).into());
        (0..scenarios).into_par_iter().map(draw).collect()
    }

    /// What these parameters drop in each scenario.
    pub(super) fn losses(&self, parameters: &Parameters, scenarios: &[Scenario]) -> Vec<f64> {
        let space = Space::new(&self.model, &parameters.weights(&self.costs.classes));
        let replayer = Replayer::new(&self.model, space.weights(&space.start()));
        scenarios.par_iter().map(|scenario| replayer.loss(scenario).into()).collect()
    }

    /// Moves the start of the search. The load stays.
    pub(super) fn start_from(&mut self, start: &Parameters) {
        self.space = Space::new(&self.model, &start.weights(&self.costs.classes));
    }

    /// More particles can use a steadier judge.
    pub(super) fn scenarios(&self, particles: u32, step: u32) -> Vec<Scenario> {
        let stream = self.stream.branch(OF_SCENARIOS).branch(step);
        let draw = |number| Scenario::draw(&self.model, self.rate_per_s, stream.draw(number).into());
        (0..(particles / 32).clamp(2, 8)).into_par_iter().map(draw).collect()
    }

    /// Where a search within this budget should run.
    pub fn processor(&self, Budget { options, deadline, .. }: Budget) -> Result<Processor> {
        let time_limit = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let particles = options.particles.unwrap_or(if deadline.is_some() { GPU_PARTICLES } else { CPU_PARTICLES });
        let work = work(particles, &self.scenarios(particles, 0), options.steps.unwrap_or(DEFAULT_STEPS));
        backend::select(options.backend, Work { time_limit, ..work })
    }

    pub fn search(&self, processor: &Processor, budget: Budget) -> Result<Found> {
        let Budget { options, deadline, .. } = budget;
        let steps = options.steps.unwrap_or(if deadline.is_some() { MAX_STEPS } else { DEFAULT_STEPS });
        let (particles, gpus) = match processor {
            Processor::Cpu => {
                let threads = rayon::current_num_threads() as u32;
                (options.particles.unwrap_or(CPU_PARTICLES.max(8 * threads).min(GPU_PARTICLES)), Vec::new())
            }
            Processor::Gpu(gpu) => {
                let particles = options.particles.unwrap_or(GPU_PARTICLES);
                let time_limit = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
                let work = Work { time_limit, ..work(particles, &self.scenarios(particles, 0), steps) };
                (particles, backend::with_peers(gpu, &work))
            }
        };
        let on_gpus = (!gpus.is_empty()).then(|| GpuReplayer::new(&gpus, &self.model, &self.space)).transpose()?;
        let turns = match gpus.first() {
            Some(gpu) => Turns::on_gpu(gpu, Outlook::of_steps(1)),
            None => Turns::on_cpu(particles as usize, Outlook::of_steps(1)),
        };

        let (started, is_stopped, mut step_time) = (Instant::now(), AtomicBool::new(false), Duration::MAX);
        let (mut centre, mut scenarios) = (Centre::new(&self.space), self.scenarios(particles, 0));
        while centre.steps < steps {
            let progress = Progress { steps: centre.steps, spent: f64::from(centre.steps) / f64::from(steps) };
            let go_on = || {
                is_stopped.fetch_or(!budget.allows(started, progress), Ordering::Relaxed);
                !is_stopped.load(Ordering::Relaxed)
            };
            turns.expect((steps - centre.steps).into(), deadline);
            let (began, stream) = (Instant::now(), self.stream.branch(OF_PARTICLES).branch(centre.steps));
            let positions = centre.scatter(stream, particles);
            let draw_next = || self.scenarios(particles, centre.steps + 1);
            let (next, losses) = match &on_gpus {
                Some(gpus) => {
                    let all_at_once = step_time < turns.time_to_queue();
                    let Some(queued) = gpus.queue(&positions, &scenarios, (&turns, all_at_once), &go_on)? else {
                        break;
                    };
                    // The next scenarios are drawn while the devices work.
                    (draw_next(), queued.losses()?)
                }
                None => {
                    let Some(losses) = self.losses_on_cpu(&positions, &scenarios, &turns, &go_on) else { break };
                    (draw_next(), losses)
                }
            };
            centre.advance(stream, &losses);
            (scenarios, step_time) = (next, began.elapsed());
            turns.step_ended();
        }
        let parameters = (centre.steps > 0).then(|| self.costs.parameters(&self.space.weights(&centre.result())));
        let search = Search { seed: options.seed, particles, steps: centre.steps, refine: 0 };
        Ok(Found { parameters, search, backend: processor.backend() })
    }

    /// Each particle's loss, summed over the scenarios. `None` if `go_on` turned false.
    pub(super) fn losses_on_cpu(
        &self,
        positions: &[i32],
        scenarios: &[Scenario],
        turns: &Turns,
        go_on: &(dyn Fn() -> bool + Sync),
    ) -> Option<Vec<u64>> {
        let mut losses = vec![0; positions.len() / self.space.axes.len()];
        let is_whole =
            turns.run_all(positions.chunks(self.space.axes.len()).zip(&mut losses), go_on, |(position, loss)| {
                let replayer = Replayer::new(&self.model, self.space.weights(position));
                scenarios.iter().all(|scenario| go_on().then(|| *loss += u64::from(replayer.loss(scenario))).is_some())
            });
        is_whole.then_some(losses)
    }
}

pub(super) fn work(particles: u32, scenarios: &[Scenario], steps: u32) -> Work {
    let events = scenarios.iter().map(|scenario| scenario.events.len()).sum::<usize>() / scenarios.len();
    Work::new(Operation::Replay, particles as usize * scenarios.len(), events as u64 * u64::from(steps), EVENT_TIME_NS)
}
