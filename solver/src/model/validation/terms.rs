//! What makes a job's terms, and those of a gang's rows together, consistent.

use std::collections::HashMap;

use super::{Fault, List, Verdict, amounts, labels, quoted, require, resources, short, validate_each};
use crate::InputError;
use crate::model::limits::{MAX_CPU_MILLI, MAX_SLOWDOWN_MILLI, MAX_TIME_MS};
use crate::model::{Job, Terms};

pub(super) fn time(field: &'static str, time_ms: Option<i64>) -> Verdict {
    within(field, time_ms, -MAX_TIME_MS)
}

fn within(field: &'static str, value_ms: Option<i64>, least_ms: i64) -> Verdict {
    require(value_ms.is_none_or(|value_ms| (least_ms..=MAX_TIME_MS).contains(&value_ms)), field, || {
        let remedy = format!("give seconds from {} to {}", least_ms / 1000, MAX_TIME_MS / 1000);
        InputError::new("out_of_range", format!("{field} is out of range"), remedy)
    })
}

/// What can be told from one row.
pub(super) fn of_job(job: &Job) -> Verdict {
    let Some(terms) = job.terms.as_deref() else { return Ok(()) };
    short("team", &terms.team)?;
    for (field, name) in [
        ("gang", &terms.gang),
        ("require_same", &terms.require_same),
        ("prefer_same", &terms.prefer_same),
        ("profile", &terms.profile),
        ("group", &terms.group),
    ] {
        let Some(name) = name else { continue };
        short(field, name)?;
        require(!name.trim().is_empty(), field, || {
            InputError::new("invalid_value", format!("{field} is blank"), "name it, or leave it out")
        })?;
    }
    require(terms.max_cpu_milli.is_none_or(|most| (job.cpu_milli..=MAX_CPU_MILLI).contains(&most)), "max_cpu", || {
        InputError::new("out_of_range", "max_cpu is below cpu, or too large", "give from its cpu to a million cores")
    })?;
    time("submit", terms.submit_ms)?;
    time("start", terms.start_ms)?;
    time("deadline", terms.deadline_ms)?;
    within("duration", terms.duration_ms, 0)?;
    within("min_runtime", terms.min_runtime_ms, 0)?;
    resources(&terms.resources)?;
    labels("prefer", &terms.prefer)?;
    amounts("max_per", &terms.max_per)?;
    require(terms.max_per.values().all(|&workers| workers > 0), "max_per", || {
        InputError::new("out_of_range", "max_per allows no worker", "give 1 or more")
    })?;
    let is_a_bound = |milli: u32| (1000..=MAX_SLOWDOWN_MILLI).contains(&milli);
    require(terms.max_slowdown_milli.is_none_or(is_a_bound), "max_slowdown", || {
        let remedy = format!("give a factor from 1 to {}: 1.2 allows a fifth more time", MAX_SLOWDOWN_MILLI / 1000);
        InputError::new("out_of_range", "max_slowdown is out of range", remedy)
    })?;
    if terms.gang.is_none() { min_workers(terms, job.workers.into()) } else { Ok(()) }
}

/// The rows of each gang agree, and have as many workers as it needs.
pub(super) fn of_gangs(jobs: &[Job]) -> Result<(), Box<Fault>> {
    let mut gangs: HashMap<&str, (&Job, u64)> = HashMap::new();
    for job in jobs {
        if let Some(name) = &job.terms().gang {
            gangs.entry(name).or_insert((job, 0)).1 += u64::from(job.workers);
        }
    }
    validate_each(
        List::Jobs,
        jobs,
        |job| &job.name,
        |job| {
            let Some(name) = &job.terms().gang else { return Ok(()) };
            let (first, workers) = gangs[name.as_str()];
            if let Some(field) = disagreement(first.terms(), job.terms()) {
                let cause =
                    format!("its {field} is not that of {}, also of gang {}", quoted(&first.name), quoted(name));
                let remedy = format!("give every row of a gang the same {field}");
                return Err(Box::new((field, InputError::new("conflicting_fields", cause, remedy))));
            }
            min_workers(job.terms(), workers)
        },
    )
}

fn disagreement(first: &Terms, other: &Terms) -> Option<&'static str> {
    [
        ("team", first.team == other.team),
        ("priority", first.priority == other.priority),
        ("preemptible", first.preemptible == other.preemptible),
        ("min_workers", first.min_workers == other.min_workers),
        ("require_same", first.require_same == other.require_same),
        ("prefer_same", first.prefer_same == other.prefer_same),
    ]
    .into_iter()
    .find_map(|(field, agrees)| (!agrees).then_some(field))
}

fn min_workers(terms: &Terms, workers: u64) -> Verdict {
    let Some(least) = terms.min_workers else { return Ok(()) };
    require((1..=workers).contains(&least.into()), "min_workers", || {
        let whole = if terms.gang.is_some() { "its gang" } else { "it" };
        let cause = format!("min_workers is {least}, and {whole} has {workers} worker(s)");
        InputError::new("invalid_value", cause, format!("give a number from 1 to {workers}"))
    })
}
