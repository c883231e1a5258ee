//! Where could each of these jobs go? Every job is answered alone, and nothing is reserved.
//!
//! ```
//! use swarmfit_solver::model::{Job, Node, Problem};
//! use swarmfit_solver::query::{self, Answer, Options};
//!
//! let nodes = vec![Node::new("large", 64_000, 65_536), Node::new("snug", 4_000, 8_192)];
//! let problem = Problem::new(nodes, vec![Job::new("a", 4_000, 8_192)])?;
//!
//! let answers = query::answer(&problem, &Options::default())?;
//! let Answer::Fits(best) = &answers.answers[0] else { panic!() };
//! assert_eq!((best[0].node, best[0].score, best[1].node), (1, 0, 0));
//! # Ok::<(), swarmfit_solver::Error>(())
//! ```

mod bench_case;
mod candidates;
mod cpu;
mod gpu;
mod merged;
mod options;
mod picks;
mod rank;
mod scoring;
#[cfg(test)]
mod tests;
mod verdicts;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use self::bench_case::ExactScoring;
use self::candidates::Lists;
pub(crate) use self::options::check_k;
pub use self::options::{MAX_CANDIDATES, MAX_K, Mode, Options};
use self::scoring::Batch;
use self::verdicts::Verdicts;
use crate::Result;
use crate::backend::{self, Backend, Processor};
use crate::model::{Job, Problem, Reason};
use crate::scoring::nearest::row::Hit;
use crate::scoring::nearest::scorer::tightest_gpus;
use crate::state::capacity::FreeCapacity;
use crate::state::fleet::{Fleet, ScanOrder};
use crate::state::session::Session;
use crate::state::shapes::Shape;

#[doc(hidden)]
pub use self::merged::answer_each;

/// A node where one worker of a job fits.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Candidate {
    /// The node's position in the problem's list.
    pub node: usize,
    /// The GPUs that it would take there, ascending.
    pub gpu_indices: Vec<u32>,
    /// The squared distance between what the job asks for and what the node has free. Lower is tighter.
    pub score: u32,
}

/// Where one job could go.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// It runs already.
    Running,
    /// It could start now. These are its best nodes, best first; equal jobs share the list.
    Fits(Arc<[Candidate]>),
    /// It could not.
    Unplaced(Arc<Reason>),
}

/// The answer to a bulk query.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Answers {
    /// One for each job, in input order.
    pub answers: Vec<Answer>,
    /// What the caller should know, such as a node that arrived overcommitted.
    pub warnings: Vec<String>,
    /// How the nodes were found.
    pub mode: Mode,
    /// Where the kernels ran; never [`Backend::Auto`].
    pub backend: Backend,
    /// Time spent finding the nodes and their GPUs, with the index's building or the GPU's transfers.
    pub scoring: Duration,
    /// Time in all.
    pub elapsed: Duration,
}

impl Candidate {
    /// None for an empty place in a ranking, or a node where the shape does not fit.
    pub(crate) fn new(fleet: &Fleet, free: &FreeCapacity, shape: Shape, hit: &Hit) -> Option<Self> {
        let node = Some(hit.node as usize).filter(|&node| hit.is_some() && node < fleet.len())?;
        let gpu_indices = fleet.gpu_indices(node, tightest_gpus(fleet, free, node, shape)?);
        Some(Self { node: fleet.input_index[node], gpu_indices, score: hit.score as u32 })
    }
}

/// For each waiting job, its best nodes or the reason why it fits nowhere.
pub fn answer(problem: &Problem, options: &Options) -> Result<Answers> {
    Ok(answer_unless(problem, options, &|| false)?.expect("nothing stopped it"))
}

/// The same, unless `stop` turns true and stays so. It is asked often, from any thread.
pub fn answer_unless(
    problem: &Problem,
    options: &Options,
    stop: &(dyn Fn() -> bool + Sync),
) -> Result<Option<Answers>> {
    options.validate_for(problem)?;
    answer_by(problem, options, stop, |batch| score_or_fall_back(batch, options))
}

fn answer_by(
    problem: &Problem,
    options: &Options,
    stop: &(dyn Fn() -> bool + Sync),
    score: impl FnOnce(&Batch) -> Result<Option<Scored>>,
) -> Result<Option<Answers>> {
    let began = Instant::now();
    let mut session = Session::new(problem, &[], ScanOrder::Input);
    // Most queries have no terms, and are spared further passes over their jobs.
    let with_terms = Vec::from_iter(problem.jobs().iter().filter(|job| job.terms.is_some()));
    let rules = options.rules();
    rules.check_levels(problem.nodes().iter())?;
    if !with_terms.is_empty() {
        session.heed(&rules);
    }
    let batch = Batch::new(&session, options.k, stop);
    let Some(Scored { mut candidates, backend, time, warnings }) = score(&batch)? else { return Ok(None) };

    let mut verdicts = Verdicts::new(&batch, options, &session.waiting);
    let mut waiting = session.waiting.iter().enumerate().peekable();
    // By address, which spares reading every job again.
    let answer = |job: &Job| {
        let next = waiting.next_if(|(_, entry)| std::ptr::eq(entry.job, job));
        next.map_or(Answer::Running, |(at, _)| verdicts.answer(at, &mut candidates))
    };
    let answers = problem.jobs().iter().map(answer).collect();
    let warnings = [
        session.warnings(),
        Vec::from_iter(
            rules
                .unlisted_teams(with_terms.iter().copied())
                .into_iter()
                .chain(options.profiles.review(with_terms.into_iter())),
        ),
        warnings,
    ]
    .concat();
    Ok(Some(Answers { answers, warnings, mode: options.mode, backend, scoring: time, elapsed: began.elapsed() }))
}

/// The best nodes of each shape in a batch, and how they were found.
struct Scored {
    candidates: Lists,
    backend: Backend,
    time: Duration,
    warnings: Vec<String>,
}

fn score_or_fall_back(batch: &Batch, options: &Options) -> Result<Option<Scored>> {
    let score_on = |backend| score(batch, options.mode, &backend::select(backend, batch.work(options.mode))?);
    let (scored, warning) = backend::watch_for_fallback(|| backend::or_on_cpu(options.backend, score_on));
    let mut scored = scored?;
    scored.iter_mut().for_each(|scored| scored.warnings.extend(warning.clone()));
    Ok(scored)
}

/// None if the batch was stopped.
fn score(batch: &Batch, mode: Mode, processor: &Processor) -> Result<Option<Scored>> {
    let Session { free, shapes, .. } = batch.session;
    let has_rules =
        free.gpu_tenants.is_some() || shapes.demands.iter().any(|own| own.rules.is_some() || !own.resources.is_empty());
    if has_rules && mode == Mode::Exact && processor.backend() != Backend::Cpu {
        let warning = "the kernel that scores nodes knows no bounds on slowdown, other resources or rules between jobs, so the CPU scored them";
        return Ok(
            score(batch, mode, &Processor::Cpu)?.map(|scored| Scored { warnings: vec![warning.into()], ..scored })
        );
    }
    let began = Instant::now();
    let picks = batch.score(mode, processor)?;
    let (time, backend) = (began.elapsed(), processor.backend());
    if (batch.stop)() {
        return Ok(None);
    }
    Ok(Some(Scored { candidates: Lists::new(batch, &picks), backend, time, warnings: Vec::new() }))
}
