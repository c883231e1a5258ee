//! What makes nodes and jobs a problem that can be solved.

mod profiles;
mod rules;
mod teams;
mod terms;

use std::collections::{BTreeMap, HashMap, HashSet};

pub(crate) use profiles::validate_profile_name;
pub(crate) use teams::validate_teams;

use super::limits::{
    MAX_AMOUNTS, MAX_CPU_MILLI, MAX_GPU_MEMORY_MIB, MAX_GPUS_PER_JOB, MAX_GPUS_PER_NODE, MAX_JOBS, MAX_LIST_ENTRIES,
    MAX_MEMORY_MIB, MAX_NODES, MAX_RESOURCE_AMOUNT, MAX_TEXT_BYTES,
};
use super::{GpuRequest, Job, Labels, Node, Resources, Running, WHOLE_GPU_MILLI};
use crate::InputError;

const MAX_QUOTED_CHARS: usize = 60;

/// An error, and the node or job that it is about.
#[derive(Debug)]
pub(crate) struct Fault {
    pub list: List,
    pub index: usize,
    /// The field's name in files.
    pub field: &'static str,
    pub error: InputError,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum List {
    Nodes,
    Jobs,
    Teams,
}

/// The field at fault, and the error.
type Verdict = Result<(), Box<(&'static str, InputError)>>;

/// A user's text for a message: in quotes, with control characters escaped, and cut short.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The error for a list that is past its limit.
pub(crate) fn too_many(things: &str, limit: usize) -> InputError {
    InputError::new("limit_exceeded", format!("there are more than {limit} {things}"), format!("give {limit} at most"))
}

pub(crate) fn validate_nodes(nodes: &[Node]) -> Result<(), Box<Fault>> {
    let mut names = HashSet::with_capacity(nodes.len().min(MAX_NODES));
    let mut uuids = HashSet::new();
    validate_each(
        List::Nodes,
        nodes,
        |node| &node.name,
        |node| {
            unique_name(&mut names, &node.name)?;
            require(names.len() <= MAX_NODES, "name", || too_many("nodes", MAX_NODES))?;
            host_amounts(node.cpu_milli, node.memory_mib)?;
            labels("labels", &node.labels)?;
            resources(&node.resources)?;
            terms::time("cooldown_until", node.cooldown_until_ms)?;
            require(node.devices.len() <= MAX_GPUS_PER_NODE, "gpus", || too_many("GPUs in a node", MAX_GPUS_PER_NODE))?;
            for device in &node.devices {
                short("model", &device.model)?;
                gpu_memory(device.memory_mib)?;
                if let Some(uuid) = &device.uuid {
                    short("uuid", uuid)?;
                    require(uuids.insert(uuid), "devices", || {
                        InputError::new(
                            "duplicate_name",
                            format!("two GPUs have the UUID {}", quoted(uuid)),
                            "list each GPU once",
                        )
                    })?;
                }
            }
            Ok(())
        },
    )
}

pub(crate) fn validate_jobs(jobs: &[Job]) -> Result<(), Box<Fault>> {
    validate_names(jobs)?;
    validate_demands(jobs)
}

pub(crate) fn validate_names(jobs: &[Job]) -> Result<(), Box<Fault>> {
    let mut names = HashSet::with_capacity(jobs.len().min(MAX_JOBS));
    validate_each(List::Jobs, jobs, |job| &job.name, |job| unique_name(&mut names, &job.name))
}

/// Checks what jobs ask for and their terms, whatever their names.
pub(crate) fn validate_demands(jobs: &[Job]) -> Result<(), Box<Fault>> {
    validate_rows(jobs)?;
    terms::of_gangs(jobs)
}

/// The same, for jobs that may be only a part of their gangs.
pub(crate) fn validate_rows(jobs: &[Job]) -> Result<(), Box<Fault>> {
    let mut workers = 0;
    validate_each(
        List::Jobs,
        jobs,
        |job| &job.name,
        |job| {
            require(job.workers > 0, "workers", || {
                InputError::new("invalid_value", "it has no workers", "give 1 or more")
            })?;
            workers += u64::from(job.workers);
            require(workers <= MAX_JOBS as u64, "workers", || too_many("jobs, counting each worker", MAX_JOBS))?;
            host_amounts(job.cpu_milli, job.memory_mib)?;
            gpu_request(job.gpus)?;
            require(job.models.len() <= MAX_LIST_ENTRIES, "models", || too_many("models", MAX_LIST_ENTRIES))?;
            job.models.iter().try_for_each(|model| short("models", model))?;
            labels("selector", &job.selector)?;
            terms::of_job(job)
        },
    )
}

pub(super) fn validate_running(nodes: &[Node], jobs: &[Job]) -> Result<(), Box<Fault>> {
    let by_name: HashMap<&str, &Node> = nodes.iter().map(|node| (node.name.as_str(), node)).collect();
    validate_each(
        List::Jobs,
        jobs,
        |job| &job.name,
        |job| match &job.running {
            Some(running) => running_job(job, running, by_name.get(running.node.as_str()).copied()),
            None => Ok(()),
        },
    )
}

fn validate_each<'a, T>(
    list: List,
    items: &'a [T],
    name: fn(&T) -> &String,
    mut validate: impl FnMut(&'a T) -> Verdict,
) -> Result<(), Box<Fault>> {
    items.iter().enumerate().try_for_each(|(index, item)| {
        validate(item).map_err(|refusal| {
            let (field, mut error) = *refusal;
            let kind = match list {
                List::Nodes => "node",
                List::Jobs => "job",
                List::Teams => "team",
            };
            error.cause = format!("{kind} {}: {}", quoted(name(item)), error.cause);
            Box::new(Fault { list, index, field, error })
        })
    })
}

fn require(holds: bool, field: &'static str, error: impl FnOnce() -> InputError) -> Verdict {
    if holds { Ok(()) } else { Err(Box::new((field, error()))) }
}

fn at_most(field: &'static str, amount: u32, limit: u32, shown_limit: u32) -> Verdict {
    require(amount <= limit, field, || {
        InputError::new("limit_exceeded", format!("{field} is above {shown_limit}"), "check the number and its unit")
    })
}

fn short(field: &'static str, text: &str) -> Verdict {
    require(text.len() <= MAX_TEXT_BYTES, field, || {
        InputError::new(
            "limit_exceeded",
            format!("{field} has a text of more than {MAX_TEXT_BYTES} bytes"),
            "shorten it",
        )
    })
}

fn unique_name<'a>(names: &mut HashSet<&'a str>, name: &'a str) -> Verdict {
    require(!name.trim().is_empty(), "name", || InputError::new("missing_value", "its name is blank", "name it"))?;
    short("name", name)?;
    require(names.insert(name), "name", || {
        InputError::new("duplicate_name", "the name is used twice", "rename or remove one")
    })
}

fn host_amounts(cpu_milli: u32, memory_mib: u32) -> Verdict {
    at_most("cpu", cpu_milli, MAX_CPU_MILLI, MAX_CPU_MILLI / 1000)?;
    at_most("memory_mib", memory_mib, MAX_MEMORY_MIB, MAX_MEMORY_MIB)
}

fn gpu_memory(memory_mib: Option<u32>) -> Verdict {
    require(memory_mib != Some(0), "gpu_memory_mib", || {
        InputError::new("invalid_value", "gpu_memory_mib is zero", "leave it out, or give 1 or more")
    })?;
    at_most("gpu_memory_mib", memory_mib.unwrap_or(0), MAX_GPU_MEMORY_MIB, MAX_GPU_MEMORY_MIB)
}

fn labels(field: &'static str, labels: &Labels) -> Verdict {
    require(labels.len() <= MAX_LIST_ENTRIES, field, || too_many("labels", MAX_LIST_ENTRIES))?;
    labels.iter().try_for_each(|(key, value)| {
        require(!key.is_empty(), field, || InputError::new("invalid_label", "a label has no key", "write key=value"))?;
        short(field, key).and(short(field, value))
    })
}

/// The names of a list of amounts.
fn amounts<T>(field: &'static str, list: &BTreeMap<String, T>) -> Verdict {
    require(list.len() <= MAX_AMOUNTS, field, || too_many(&format!("entries in {field}"), MAX_AMOUNTS))?;
    list.keys().try_for_each(|name| {
        let nameless =
            || InputError::new("invalid_value", format!("an entry of {field} has no name"), "write name=number");
        require(!name.is_empty(), field, nameless).and(short(field, name))
    })
}

fn resources(list: &Resources) -> Verdict {
    amounts("resources", list)?;
    list.iter().try_for_each(|(name, &amount)| {
        require(amount <= MAX_RESOURCE_AMOUNT, "resources", || {
            InputError::new(
                "limit_exceeded",
                format!("{} is above 10^15", quoted(name)),
                "check the number and its unit",
            )
        })
    })
}

fn gpu_request(request: GpuRequest) -> Verdict {
    let invalid = |cause, remedy| move || InputError::new("invalid_gpu_request", cause, remedy);
    let asks_for_part = request.share_milli > 0 || request.memory_mib.is_some();
    at_most("gpus", request.count, MAX_GPUS_PER_JOB, MAX_GPUS_PER_JOB)?;
    gpu_memory(request.memory_mib)?;
    require(
        request.share_milli <= WHOLE_GPU_MILLI,
        "gpu_share",
        invalid("its share is more than a whole GPU", "give a fraction, such as 0.5"),
    )?;
    require(
        request.count > 0 || !asks_for_part,
        "gpus",
        invalid("it asks for a part of no GPU", "give the number of GPUs"),
    )?;
    require(
        request.count == 0 || asks_for_part,
        "gpu_share",
        invalid(
            "it asks for neither compute nor memory of its GPUs",
            "leave the share empty for whole GPUs, or give one above 0",
        ),
    )
}

fn running_job(job: &Job, running: &Running, node: Option<&Node>) -> Verdict {
    let refuse =
        |field, cause: String, remedy| Err(Box::new((field, InputError::new("invalid_running_job", cause, remedy))));
    let indices = &running.gpu_indices;
    let Some(node) = node else {
        let cause = format!("it runs on {}, which is not among the nodes", quoted(&running.node));
        return refuse("node", cause, "add the node, or leave node empty if the job waits");
    };
    if job.workers != 1 {
        return refuse("workers", "a running job has one worker".into(), "list each worker as a job of its own");
    }
    if indices.len() != job.gpus.count as usize {
        let cause = format!("it holds {} GPU(s), but gpu_indices lists {}", job.gpus.count, indices.len());
        return refuse("gpu_indices", cause, "list one index for each GPU");
    }
    for (position, index) in indices.iter().enumerate() {
        if *index as usize >= node.devices.len() {
            let cause = format!("it runs on GPU {index}, but {} has {} GPU(s)", quoted(&node.name), node.devices.len());
            return refuse("gpu_indices", cause, "count indices from 0");
        }
        if indices[..position].contains(index) {
            return refuse("gpu_indices", format!("GPU {index} is listed twice"), "list different GPUs");
        }
    }
    Ok(())
}
