//! One cycle of the scheduler on a live cluster's pods, as a snapshot of them would be read.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::PODS;
use super::catalogue::Catalogue;
use super::import::{Extra, Import, shared};
use super::objects::{Node, Pod};
use super::pod_rules::{Identity, PodRules};
use super::wishes::Wishes;
use super::workloads::Gang;
use crate::base::deadline::Deadline;
use crate::base::time::NEVER_MS;
use crate::formats::import::Imported;
use crate::model::limits::MAX_TIME_MS;
use crate::model::{self, GpuRequest, Job, Outcome, Placement, Problem, Running};
use crate::scheduler::Scheduler;
use crate::scoring::policy::scan_order;
use crate::solver::Resumption;
use crate::state::capacity::FreeCapacity;
use crate::state::figures;
use crate::state::fleet::Fleet;
use crate::swarm::budget::Budget;
use crate::{Options, Parameters, Policy, Result, Solution, Solver};

/// For the searches of one cycle, during which kube-scheduler waits.
const CYCLE_TIME_LIMIT: Duration = Duration::from_millis(500);
const FORECAST_TIME_LIMIT: Duration = Duration::from_millis(100);

/// What is known of a pod besides its own fields.
#[derive(Debug, Clone, Default)]
pub struct Standing {
    pub team: String,
    pub gang: Option<String>,
    pub submit_ms: Option<i64>,
    pub start_ms: Option<i64>,
    pub duration_ms: Option<i64>,
    /// Its place is only a plan, whatever its claims have been given.
    pub is_assumed: bool,
    /// It is neither evicted nor moved.
    pub is_protected: bool,
    pub may_move: bool,
    pub may_evict: bool,
    /// Its gang is partly bound.
    pub is_begun: bool,
    /// The swarm does not put it behind its equals.
    pub is_overdue: bool,
    /// Its reservation's position after the last cycle, and when that was to start.
    pub reserved: Option<(usize, Option<i64>)>,
    /// The only nodes that it may use.
    pub among: Option<Arc<BTreeSet<String>>>,
}

/// How to run a cycle.
pub struct Cycle<'a> {
    /// A time limit is for the swarm alone.
    pub options: Options,
    pub parameters: Option<&'a Parameters>,
    /// The nodes that are spared evictions, and until when.
    pub cooldowns_ms: &'a HashMap<String, i64>,
    pub evicts_by_priority_alone: bool,
    pub trusts_run_times: bool,
    pub reserves_for_untold_ends: bool,
    pub forecasts: bool,
}

/// Collects the nodes, and then pods that wait or are bound to them. A pod's job is at the position at which it came.
pub struct LiveCluster<'a> {
    catalogue: &'a Catalogue,
    import: Import,
    names: HashSet<String>,
    resumption: Resumption,
    holders: Vec<(usize, usize, i64)>,
}

pub struct Plan {
    pub problem: Problem,
    pub solution: Solution,
    /// Set if every waiting pod starts in room that is free.
    pub planner: Option<Planner>,
}

/// What a pod's translation depends on. Its labels count only where some pod has a rule about others.
type Template = (Arc<Wishes>, Option<Arc<Identity>>);

/// The scheduler after a cycle. For as long as nothing else changes, it takes pods like those that it knows.
pub struct Planner {
    scheduler: Scheduler,
    /// For each, a job that has it.
    templates: FxHashMap<Template, usize>,
    heeds_labels: bool,
}

impl Standing {
    fn apply(&self, job: &mut Job) {
        let (terms, within_limits) = (job.terms_mut(), |time_ms: i64| time_ms.clamp(0, MAX_TIME_MS));
        terms.team.clone_from(&self.team);
        (terms.submit_ms, terms.start_ms) = (
            self.submit_ms.map(within_limits).or(terms.submit_ms),
            self.start_ms.map(within_limits).or(terms.start_ms),
        );
        terms.duration_ms = self.duration_ms.map(within_limits);
        terms.movable &= self.may_move;
        terms.min_runtime_ms = self.is_protected.then_some(MAX_TIME_MS);
    }
}

impl<'a> LiveCluster<'a> {
    pub fn new(catalogue: &'a Catalogue) -> Self {
        Self {
            catalogue,
            import: Import::default(),
            names: HashSet::new(),
            resumption: Resumption::default(),
            holders: Vec::new(),
        }
    }

    pub fn add_node(&mut self, node: &Node) {
        self.import.add_node(node);
    }

    pub fn add_pod(&mut self, pod: &Pod, standing: &Standing) {
        let (import, at) = (&mut self.import, self.names.len());
        import.add(pod, standing.gang.clone().map(|name| Gang { name, size: None, is_labelled: true, object: None }));
        let (job, extra) = (&mut import.jobs[at], &mut import.extras[at]);
        // A pod that is made again can meet its former self.
        if !self.names.insert(job.name.clone()) {
            job.name = format!("{} ({at})", job.name);
            self.names.insert(job.name.clone());
        }
        standing.apply(job);
        (extra.is_assumed, extra.never_evicts) =
            (standing.is_assumed, extra.bound.is_none() && (extra.never_evicts || !standing.may_evict));
        if let Some(wishes) = extra.wishes.as_mut().filter(|_| standing.among.is_some() || pod.initialises_on_gpus()) {
            let among = standing.among.clone().map(|nodes| (job.name.clone(), nodes));
            let mut own = Wishes::clone(wishes);
            (own.among, own.avoids_hami) = (among, pod.initialises_on_gpus());
            *wishes = shared(&mut import.wishes, own);
        }
        self.resumption.begun.extend(standing.is_begun.then_some(at));
        self.resumption.overdue.extend(standing.is_overdue.then_some(at));
        self.holders.extend(standing.reserved.map(|(position, start_ms)| (position, at, start_ms.unwrap_or(NEVER_MS))));
    }

    pub fn into_lists(self) -> (Vec<model::Node>, Vec<Job>) {
        let Imported { nodes, jobs, .. } = self.import.translate(self.catalogue).0;
        (nodes, jobs)
    }

    /// Whether the bound pods fit together.
    pub fn has_room(self) -> bool {
        let (nodes, jobs) = self.into_lists();
        Problem::new(nodes, jobs).is_ok_and(|problem| {
            let fleet = Fleet::new(&problem, scan_order(Policy::FirstFit));
            figures::overcommit_warnings(&fleet, &FreeCapacity::new(&fleet)).is_empty()
        })
    }

    pub fn plan(mut self, cycle: Cycle) -> Result<Plan> {
        let (Imported { mut nodes, jobs, .. }, extras) = self.import.translate(self.catalogue);
        nodes.iter_mut().for_each(|node| node.cooldown_until_ms = cycle.cooldowns_ms.get(&node.name).copied());
        self.holders.sort_unstable();
        let resumption = Resumption {
            holders: self.holders.iter().map(|own| (own.1, own.2)).collect(),
            trusts_run_times: cycle.trusts_run_times,
            reserves_for_untold_ends: cycle.reserves_for_untold_ends,
            ..self.resumption
        };
        let (problem, mut options, began) = (Problem::new(nodes, jobs)?, cycle.options, Instant::now());
        options.rules.evicts_by_priority_alone = cycle.evicts_by_priority_alone;
        let solver = Solver::new(options.clone()).resuming(&resumption);
        let solver = if let Some(parameters) = cycle.parameters { solver.parameters(parameters) } else { solver };
        let budget =
            Budget { options: &options, deadline: options.time_limit.map(|limit| began + limit), observer: None };
        let (mut scheduler, mut solution) =
            solver.schedule(&problem, budget, within(CYCLE_TIME_LIMIT + options.time_limit.unwrap_or_default()))?;
        scheduler.state.carry_out();
        let mut planner = None;
        if solution.outcomes.iter().all(|outcome| matches!(outcome, Outcome::Running | Outcome::Placed(_))) {
            planner = Planner::new(scheduler, &extras);
        } else if let Some(plan) = solution.plan.as_mut().filter(|_| cycle.forecasts) {
            scheduler.forecast(&solution.outcomes, plan, within(FORECAST_TIME_LIMIT))?;
        }
        Ok(Plan { problem, solution, planner })
    }
}

impl Plan {
    pub fn place(&self, placement: &Placement) -> Running {
        place(&self.problem, placement)
    }
}

impl Planner {
    /// `None` where a pod's request depends on the other pods, as on time-sliced GPUs.
    fn new(mut scheduler: Scheduler, extras: &[Extra]) -> Option<Self> {
        let is_device = |name: &String| super::pools::is_device(name);
        if extras.iter().any(|extra| extra.replicas.is_some())
            || scheduler.state.fleet.resource_names.iter().any(is_device)
        {
            return None;
        }
        (scheduler.policy.evicts, scheduler.policy.order_search) = (false, None);
        let heeds_labels = extras.iter().any(|extra| extra.pod_rules.groups().next().is_some());
        let plain = extras
            .iter()
            .enumerate()
            .filter(|(_, extra)| extra.claims.is_none() && *extra.pod_rules == PodRules::default());
        let distinct = FxHashMap::from_iter(plain.filter_map(|(at, extra)| {
            let template = (extra.wishes.as_ref()?, heeds_labels.then_some(&extra.identity));
            Some(((Arc::as_ptr(template.0), template.1.map(Arc::as_ptr)), (template, at)))
        }));
        let templates =
            distinct.into_values().map(|((wishes, identity), at)| ((wishes.clone(), identity.cloned()), at)).collect();
        Some(Self { scheduler, templates, heeds_labels })
    }

    /// The places of these pods, which are in no gang. After `None`, the planner is of no more use.
    pub fn extend(&mut self, pods: &[(&Pod, Standing)], now_ms: i64) -> Option<Vec<Running>> {
        let jobs: Vec<Job> = pods.iter().map(|(pod, standing)| self.translate(pod, standing)).collect::<Option<_>>()?;
        let scheduler = &mut self.scheduler;
        scheduler.state.now_ms = now_ms.max(scheduler.state.now_ms);
        let gangs = Vec::from_iter(jobs.iter().enumerate().map(|row| scheduler.state.add(&[row])));
        scheduler.scoring.learn(&mut scheduler.state, &gangs);
        scheduler.submit(&gangs);
        scheduler.cycle(within(CYCLE_TIME_LIMIT)).decide().ok()?;
        scheduler.state.carry_out();
        gangs.iter().for_each(|&id| scheduler.observe_running(id));
        scheduler.scoring.unlearn();
        let (state, fleet) = (&scheduler.state, &scheduler.state.fleet);
        gangs
            .iter()
            .map(|&id| Some(place(fleet.problem(), &fleet.placement(state.gang(id).places().next()?))))
            .collect()
    }

    fn translate(&self, pod: &Pod, standing: &Standing) -> Option<Job> {
        let resources = pod.other_resources();
        let is_plain = standing.among.is_none()
            && pod.spec.resource_claims.is_empty()
            && pod.volume_claims().is_empty()
            && !pod.has_rules_about_pods()
            && !pod.initialises_on_gpus()
            && !resources.keys().any(|name| super::pools::is_device(name));
        let identity = self.heeds_labels.then(|| Arc::new(Identity::of(pod)));
        let like = &self.scheduler.state.fleet.problem().jobs()
            [*self.templates.get(&(Arc::new(Wishes::of(pod)), identity)).filter(|_| is_plain)?];
        let mut job = Job { selector: like.selector.clone(), models: like.models.clone(), ..pod.to_job() };
        job.gpus = if job.gpus.count > 0 { job.gpus } else { GpuRequest::whole(pod.device_request()?.1) };
        standing.apply(&mut job);
        let terms = job.terms_mut();
        (terms.resources, terms.imported) = (resources, like.terms().imported.clone());
        terms.resources.extend(like.terms().resources.get_key_value(PODS).map(|(name, &one)| (name.clone(), one)));
        Some(job)
    }
}

fn place(problem: &Problem, placement: &Placement) -> Running {
    Running::new(&problem.nodes()[placement.node].name, placement.gpu_indices.clone())
}

fn within(limit: Duration) -> Deadline<'static> {
    Deadline { at: Some(Instant::now() + limit), is_cancelled: None }
}
