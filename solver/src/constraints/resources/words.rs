//! A reason in words.

use std::cmp::Reverse;

use super::gap::{Gap, Obstacle, Shortfall};
use crate::base::text::decimal;
use crate::model::{Hold, Job, Reason, ReasonCode, quoted};
use crate::state::capacity::FreeCapacity;
use crate::state::fleet::Fleet;
use crate::state::shapes::Shape;

/// The most entries of a user's list that a message repeats.
const MAX_LISTED: usize = 8;

pub(super) fn no_nodes() -> Reason {
    Reason::new(ReasonCode::NoNodes, true, "the cluster has no nodes")
}

/// For a job that another scheduler holds, or else for the others of its gang.
pub(crate) fn held(job: &Job, is_own: bool) -> Option<Reason> {
    let Hold { rule, message } = job.hold()?;
    let message =
        if is_own { message.clone() } else { format!("{} of its gang is held: {message}", quoted(&job.name)) };
    Some(Reason { rule, ..Reason::new(ReasonCode::Selector, false, message) })
}

pub(super) fn no_match(fleet: &Fleet, job: &Job) -> Reason {
    held(job, true).or_else(|| unmet_requirement(fleet, job)).unwrap_or_else(|| no_labels(fleet, job))
}

/// The first requirement that no node meets, or else all that no one node does.
fn unmet_requirement(fleet: &Fleet, job: &Job) -> Option<Reason> {
    let is_absent = |(key, value): (&String, &String)| fleet.label_id(key, value).is_none();
    let requirements = Some(job.requirements()).filter(|_| !job.selector.iter().any(is_absent))?;
    let (rule, wanted) = match requirements.iter().find(|own| is_absent((&own.label.0, &own.label.1))) {
        Some(unmet) => (unmet.rule, unmet.words.clone()),
        None => {
            let labels = job.selector.iter().map(|(key, value)| format!("has the label {key}={value}"));
            (requirements.last()?.rule, list(labels.chain(requirements.iter().map(|own| own.words.clone())), " and "))
        }
    };
    Some(Reason {
        rule,
        ..Reason::new(ReasonCode::Selector, true, format!("it needs a node that {wanted}, and there is none"))
    })
}

fn no_labels(fleet: &Fleet, job: &Job) -> Reason {
    let absent = job.selector.iter().filter(|(key, value)| fleet.label_id(key, value).is_none());
    let message = match list(absent.map(|(key, value)| format!("{key}={value}")), ", nor ") {
        absent if absent.is_empty() => {
            let all = list(job.selector.iter().map(|(key, value)| format!("{key}={value}")), " and ");
            format!("no one node has the labels {all}, though each is on some node")
        }
        absent => format!("no node has the label {absent}"),
    };
    Reason::new(ReasonCode::Selector, true, message)
}

pub(super) fn gang(workers: u32, fit_now: u32, fit_when_idle: u32) -> Reason {
    let permanent = fit_when_idle < workers;
    let message = if permanent {
        format!("needs {workers} workers at once; even idle, the cluster has room for {fit_when_idle}")
    } else {
        format!("needs {workers} workers at once; the cluster has room for {fit_now} now")
    };
    Reason::new(ReasonCode::Gang, permanent, message)
}

/// Why a job does not fit, given the node that came nearest.
pub(super) fn nearest(fleet: &Fleet, free: &FreeCapacity, node: usize, job: &Job, shape: Shape, gap: &Gap) -> Reason {
    let name = &fleet.node(node).name;
    let (code, message) = match gap.obstacle {
        Obstacle::Selector => return no_match(fleet, job),
        Obstacle::Model => return no_model(fleet, job),
        Obstacle::Closed if free.overcommitted.binary_search_by_key(&node, |entry| entry.0).is_ok() => {
            (ReasonCode::Overcommitted, format!("no open node is large enough; {name} is, but arrived overcommitted"))
        }
        Obstacle::Closed if free.is_open(node) => {
            (ReasonCode::Cordoned, format!("no node has enough open GPUs; {name} would, but for its cordoned ones"))
        }
        Obstacle::Closed => (ReasonCode::Cordoned, format!("no open node is large enough; {name} is, but is cordoned")),
        Obstacle::Busy | Obstacle::TooSmall => {
            let mut lacking: Vec<Shortfall> = gap.shortfalls.iter().flatten().copied().collect();
            lacking.sort_by_key(|shortfall| Reverse(shortfall.missing_ppm()));
            let busy = gap.obstacle == Obstacle::Busy;
            let suits_all = fleet.cards_of(node).iter().all(|card| shape.demand.accepts_model(card));
            let gpu = if suits_all { "GPU" } else { "suitable GPU" };
            let lacks = list(lacking.iter().map(|&shortfall| has(shortfall, busy, gpu)), " and ");
            let lead = if busy { "no node has room now" } else { "no node is large enough" };
            let code = lacking.first().map_or(ReasonCode::GpuCount, |shortfall| shortfall.code);
            (code, format!("{lead}; the nearest, {name}, has {lacks}"))
        }
    };
    Reason { nearest_node: Some(name.clone()), ..Reason::new(code, gap.obstacle == Obstacle::TooSmall, message) }
}

fn no_model(fleet: &Fleet, job: &Job) -> Reason {
    let nodes = if job.needed_marks().next().is_none() { "no node" } else { "no node that it may use" };
    if let Some(filter) = job.device_filter() {
        let of_model = if job.models.is_empty() {
            String::new()
        } else {
            format!(" of model {}", list(job.models.iter().cloned(), " or "))
        };
        return Reason::new(ReasonCode::GpuModel, true, format!("{nodes} has a GPU{of_model} {}", filter.words));
    }
    let names = fleet.models.chunk_by(String::eq).map(|variants| variants[0].clone());
    let named = list(names.filter(|model| !model.is_empty()), ", ");
    let present = if named.is_empty() { "no named model" } else { &named };
    let wanted = list(job.models.iter().cloned(), " or ");
    Reason::new(ReasonCode::GpuModel, true, format!("{nodes} has a GPU of model {wanted}; the cluster has {present}"))
}

/// What a node has of one resource, beside what the job needs. `gpu` is the word for those that were counted.
fn has(Shortfall { code, need, have }: Shortfall, busy: bool, gpu: &str) -> String {
    let free = if busy { " free" } else { "" };
    let plural = |amount: u32, one: u32| if amount == one { "" } else { "s" };
    match code {
        ReasonCode::Cpu => format!("{} core{}{free} (needs {})", decimal(have), plural(have, 1000), decimal(need)),
        ReasonCode::Memory => format!("{have} MiB of memory{free} (needs {need})"),
        ReasonCode::GpuShare => format!("{} of a {gpu}{free} (needs {})", decimal(have), decimal(need)),
        ReasonCode::GpuMemory if have == 0 && !busy => format!("{gpu}s of unknown memory (needs {need} MiB)"),
        ReasonCode::GpuMemory => format!("{have} MiB of {gpu} memory{free} (needs {need})"),
        _ => format!("{have} {}{gpu}{} (needs {need})", if busy { "idle " } else { "" }, plural(have, 1)),
    }
}

fn list(entries: impl Iterator<Item = String>, joint: &str) -> String {
    let mut entries: Vec<String> = entries.take(MAX_LISTED + 1).collect();
    if let Some(rest) = entries.get_mut(MAX_LISTED) {
        *rest = "others".into();
    }
    entries.join(joint)
}
