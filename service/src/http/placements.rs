//! `POST /v1/placements`.

use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::response::Response;
use swarmfit_solver::formats::{self, Request};
use swarmfit_solver::{Options, Policy, Progress, Solver, backend};

use super::answer::bounded;
use super::{Context, JsonBody, Problem, Turn, json_response};

/// A search is short if it has this little time, or tries this few placements of a worker: as long, on one core.
const MAX_SHORT_TIME: Duration = Duration::from_millis(200);
const MAX_SHORT_DECODES: f64 = 500_000.0;
/// A search with only a time limit has up to 256 particles, and ends after 30 to 400 steps with no gain.
const OPEN_ENDED_PARTICLES: f64 = 256.0;
const OPEN_ENDED_STEPS: f64 = 100.0;
/// The solver's defaults: the particles for given steps, and the passes for each worker with no budget at all.
const DEFAULT_PARTICLES: f64 = 24.0;
const DEFAULT_PASSES_PER_WORKER: f64 = 4.0;
/// What the final placement costs, with its reasons and its text.
const FINAL_PASSES: f64 = 10.0;
/// What a round of local search costs for each node.
const DECODES_PER_REFINED_NODE: f64 = 100.0;

pub async fn post(State(context): State<Context>, body: JsonBody) -> Result<Response, Problem> {
    let (gate, received) = (Arc::clone(&context.gate), Instant::now());
    let max_time_limit = gate.max_time_limit;
    let read = move |bytes| Search::read(bytes, &context, received);
    let answer = move |search: Search, turn: &Turn| search.answer_in(turn, max_time_limit);
    gate.run_by_estimate(body, read, Search::is_short, answer).await.map(json_response)
}

/// A request for placements, read but not yet answered.
pub(crate) struct Search {
    request: Request,
    /// Its `time_limit` counts from here.
    received: Instant,
    reading_time: Duration,
}

impl Search {
    pub fn new(request: Request, received: Instant) -> Self {
        Self { request, received, reading_time: Duration::ZERO }
    }

    pub fn read(body: Vec<u8>, context: &Context, received: Instant) -> Result<Self, Problem> {
        let reading = Instant::now();
        let read = || Request::from_json_over(body, context.model.as_deref(), &context.defaults);
        let (request, fallback) = backend::watch_for_fallback(read);
        let mut request = request?;
        request.warnings.extend(fallback);
        Ok(Self { request, received, reading_time: reading.elapsed() })
    }

    /// An estimate, from the problem's size and the search's budget.
    fn is_short(&self) -> bool {
        let Request { problem, options, history, .. } = &self.request;
        let Options { policy, particles, steps, refine, time_limit, .. } = *options;
        let waiting = problem.jobs().iter().filter(|job| job.running.is_none());
        let workers: f64 = waiting.chain(history).map(|job| f64::from(job.workers)).sum();
        let one_pass = workers + problem.nodes().len() as f64 / 8.0 + 1.0;
        if time_limit.is_some_and(|limit| limit <= MAX_SHORT_TIME) {
            return FINAL_PASSES * one_pass <= MAX_SHORT_DECODES;
        }
        let passes = match (particles.map(f64::from), steps.map(f64::from), time_limit) {
            _ if policy != Policy::Swarm => 0.0,
            (particles, Some(steps), _) => particles.unwrap_or(DEFAULT_PARTICLES) * steps,
            (particles, None, Some(_)) => particles.unwrap_or(OPEN_ENDED_PARTICLES) * OPEN_ENDED_STEPS,
            (particles, None, None) => particles.unwrap_or(0.0) + DEFAULT_PASSES_PER_WORKER * workers,
        };
        let refining = f64::from(refine) * problem.nodes().len() as f64 * DECODES_PER_REFINED_NODE;
        (passes + FINAL_PASSES) * one_pass + refining <= MAX_SHORT_DECODES
    }

    pub fn answer_in(self, turn: &Turn, max_time_limit: Duration) -> Result<Vec<u8>, Problem> {
        self.answer(max_time_limit, &|_| turn.reason_to_stop())
    }

    /// Searches until the request's budget is spent or `watch` gives a reason to stop, and writes the answer.
    pub fn answer(
        self,
        max_time_limit: Duration,
        watch: &(dyn Fn(Progress) -> Option<&'static str> + Sync),
    ) -> Result<Vec<u8>, Problem> {
        let Request { problem, mut options, history, parameters, return_parameters, warnings, .. } = self.request;
        let stopped_early = OnceLock::new();
        if options.time_limit > Some(max_time_limit) {
            stopped_early.get_or_init(|| "time_limit is above the server's limit");
        }
        // The caller's clock covers waiting, reading and writing, which takes no longer than reading did.
        let overhead = self.received.elapsed() + self.reading_time;
        options.time_limit = options.time_limit.map(|limit| limit.saturating_sub(overhead).min(max_time_limit));
        let observer = |progress| match watch(progress) {
            Some(reason) => {
                stopped_early.get_or_init(|| reason);
                ControlFlow::Break(())
            }
            None => ControlFlow::Continue(()),
        };
        let mut solver = Solver::new(options.clone()).history(&history).observer(&observer);
        if let Some(parameters) = &parameters {
            solver = solver.parameters(parameters);
        }
        let mut solution = solver.solve(&problem)?;
        solution.warnings.extend(warnings);
        solution
            .warnings
            .extend(stopped_early.get().map(|reason| format!("{reason}, so this is the best answer so far")));
        solution.parameters.take_if(|_| !return_parameters);
        bounded(|answer| formats::write_json(answer, &problem, &options.rules, &solution))
    }
}
