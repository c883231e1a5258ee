//! One job of the queue, as Slurm states it.

use std::collections::BTreeSet;

use super::gres::{self, Resources};
use super::hostlist;
use super::limits::Limits;
use super::records::Record;
use crate::Result;
use crate::formats::import::Owner;
use crate::formats::notes::Notes;
use crate::model;
use crate::model::limits::MAX_RESOURCE_AMOUNT;
use crate::model::limits::{MAX_CPU_MILLI, MAX_GPUS_PER_JOB, MAX_MEMORY_MIB, MAX_NODES};

const MAX_NODE_COUNTS: usize = 1024;
const RUNNING: [&str; 4] = ["RUNNING", "R", "CONFIGURING", "CF"];
const WAITING: [&str; 10] =
    ["PENDING", "PD", "REQUEUED", "RQ", "REQUEUE_HOLD", "RH", "RESV_DEL_HOLD", "RD", "SPECIAL_EXIT", "SE"];
/// Slurm's reasons that come down to a lack of nodes, which we judge for ourselves. Any other holds the job.
const LACK_OF_ROOM: [&str; 7] =
    ["None", "Priority", "Resources", "ReqNodeNotAvail", "Reservation", "Nodes", "NodeDown"];

#[derive(Debug)]
pub(super) struct Id {
    /// The number that a whole array, or all parts of a heterogeneous job, share.
    pub job: String,
    pub part: Part,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Part {
    Whole,
    Task(u32),
    /// Waiting tasks, such as `1-6`, and how many of the array may run at once.
    Tasks(String, Option<u32>),
    Component(u32),
}

#[derive(Debug)]
pub(super) struct Entry {
    pub id: Id,
    pub owner: Owner,
    /// `None` while it waits.
    pub holdings: Option<Vec<Holding>>,
    pub request: Request,
    pub limits: Limits,
    /// Why Slurm would not start it even on idle nodes.
    pub hold: Option<String>,
    pub priority: f64,
    pub can_requeue: bool,
    pub submit_ms: Option<i64>,
    pub start_ms: Option<i64>,
    /// The latest time that it shows to have passed.
    pub seen_ms: Option<i64>,
    pub limit_ms: Option<i64>,
}

/// What a job asks for, over all its nodes unless a name says otherwise.
#[derive(Debug, Clone)]
pub(super) struct Request {
    pub nodes: u32,
    /// Whether Slurm may spread it over more nodes.
    pub is_flexible: bool,
    /// The counts of nodes that it accepts, ascending, if it lists them.
    pub node_counts: Vec<u32>,
    pub cpus: u32,
    pub least_cpus_per_node: u32,
    pub memory: Memory,
    pub gpus: u32,
    pub shards: u32,
    /// Its shards are percentages of MPS.
    pub is_mps: bool,
    pub models: Vec<String>,
    /// Other generic resources: on each node, and over all.
    others: [model::Resources; 2],
    pub is_exclusive: bool,
    /// What `squeue` says, where nothing else tells whether it is.
    pub oversubscribe_cell: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Memory {
    /// Zero is all that a node has.
    PerNode(u32),
    PerCpu(u32),
    Total(u32),
}

/// What a running job has on one node.
#[derive(Debug)]
pub(super) struct Holding {
    pub node: String,
    /// Only `scontrol -d` tells.
    pub exact: Option<Exact>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Exact {
    pub threads: u32,
    pub memory_mib: u32,
    pub resources: Resources,
}

/// The number of the job that a row belongs to.
pub(super) fn job_number(name: &str) -> &str {
    name.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default()
}

impl Id {
    fn read(record: &Record<'_>) -> Result<Self> {
        let text = match ["ArrayJobId", "ArrayTaskId", "HetJobId", "HetJobOffset"].map(|key| record.text(key)) {
            [Some(job), Some(tasks), ..] => format!("{job}_{tasks}"),
            [_, _, Some(job), Some(offset)] => format!("{job}+{offset}"),
            _ => record.required("JobId", Some)?.to_owned(),
        };
        Self::parse(&text).ok_or_else(|| record.unreadable("JobId", &text))
    }

    fn parse(text: &str) -> Option<Self> {
        let job = Some(job_number(text)).filter(|job| job.parse::<u64>().is_ok())?;
        let part = match text[job.len()..].split_at_checked(1) {
            None if job == text => Part::Whole,
            Some(("+", offset)) => Part::Component(offset.parse().ok()?),
            Some(("_", task)) if task.parse::<u32>().is_ok() => Part::Task(task.parse().ok()?),
            Some(("_", tasks)) => {
                let tasks = tasks.trim_start_matches('[').trim_end_matches(']');
                let (tasks, throttle) =
                    tasks.split_once('%').map_or((tasks, None), |(tasks, most)| (tasks, most.parse().ok()));
                Part::Tasks(tasks.into(), throttle)
            }
            _ => return None,
        };
        Some(Self { job: job.into(), part })
    }

    /// As `scontrol` takes it.
    pub fn name(&self) -> String {
        match &self.part {
            Part::Whole | Part::Tasks(..) => self.job.clone(),
            Part::Task(task) => format!("{}_{task}", self.job),
            Part::Component(offset) => format!("{}+{offset}", self.job),
        }
    }
}

impl Entry {
    /// `None` for a step, and for a job that neither waits nor runs. What one that is ending holds, its nodes tell.
    pub fn read(record: &Record<'_>, notes: &mut Notes) -> Result<Option<Self>> {
        record.check()?;
        if record.text("JobId").is_some_and(|id| id.contains('.') && !id.contains("...")) {
            return Ok(None);
        }
        let is_word = |state: &&str| state.bytes().next().is_some_and(|first| first.is_ascii_uppercase());
        let state = record.required("JobState", |state| Some(state).filter(is_word))?;
        let is_running = RUNNING.contains(&state);
        if !is_running && !WAITING.contains(&state) {
            return Ok(None);
        }
        let id = Id::read(record)?;
        let (submit_ms, start_ms) =
            (record.time_ms("SubmitTime")?, record.time_ms("StartTime")?.filter(|_| is_running));
        let ran_until_ms = start_ms.zip(record.duration_ms("RunTime")?).map(|(start_ms, ran_ms)| start_ms + ran_ms);
        let user = record.text("UserId").and_then(|user| user.split('(').next());
        Ok(Some(Self {
            owner: Owner {
                user: user.unwrap_or_default().into(),
                project: record.text("Account").unwrap_or_default().into(),
            },
            holdings: is_running.then(|| holdings(record)).transpose()?,
            request: Request::read(record, is_running, &id.name(), notes)?,
            limits: Limits::read(record)?,
            hold: hold(record).filter(|_| !is_running),
            priority: record.parse("Priority", |text| text.parse().ok())?.unwrap_or(0.0),
            can_requeue: record.text("Requeue") == Some("1")
                && record.text("BatchFlag").is_some_and(|flag| flag != "0"),
            seen_ms: submit_ms.max(start_ms).max(ran_until_ms),
            limit_ms: record.duration_ms("TimeLimit")?.filter(|&limit_ms| limit_ms > 0),
            id,
            submit_ms,
            start_ms,
        }))
    }
}

fn hold(record: &Record<'_>) -> Option<String> {
    let reason = record.text("Reason").or(record.text("NodeListOrReason"))?.trim_matches(['(', ')']);
    let is_lack = LACK_OF_ROOM.contains(&reason.split([',', '_', ' ']).next()?);
    (!is_lack).then(|| reason.into())
}

fn holdings(record: &Record<'_>) -> Result<Vec<Holding>> {
    let mut groups: Vec<(&str, Exact)> = Vec::new();
    for &(key, value) in &record.fields {
        let unreadable = || record.unreadable(key, value);
        match (key, groups.last_mut()) {
            ("Nodes", _) => groups.push((value, Exact::default())),
            // Slurm cuts a long list short.
            ("CPU_IDs", Some((_, exact))) if value.contains("..") => exact.threads = 0,
            ("CPU_IDs", Some((_, exact))) => exact.threads = hostlist::count(value).ok_or_else(unreadable)?,
            ("Mem", Some((_, exact))) => exact.memory_mib = gres::mib(value).ok_or_else(unreadable)?,
            ("GRES" | "GRES_IDX", Some((_, exact))) => {
                exact.resources = Resources::parse(value).ok_or_else(unreadable)?
            }
            _ => {}
        }
    }
    if groups.iter().any(|group| group.1.threads == 0) {
        groups.iter_mut().for_each(|group| group.1.threads = 1);
    }
    let mut all = Vec::new();
    for (nodes, exact) in groups {
        let names = hostlist::names(nodes).filter(|names| all.len() + names.len() <= MAX_NODES);
        let names = names.ok_or_else(|| record.unreadable("Nodes", nodes))?;
        all.extend(names.into_iter().map(|node| Holding { node, exact: Some(exact.clone()) }));
    }
    if !all.is_empty() {
        return Ok(all);
    }
    let names = record
        .required(if record.has("NodeListOrReason") { "NodeListOrReason" } else { "NodeList" }, hostlist::names)?;
    Ok(names.into_iter().map(|node| Holding { node, exact: None }).collect())
}

impl Request {
    fn read(record: &Record<'_>, is_running: bool, name: &str, notes: &mut Notes) -> Result<Self> {
        let list = |key| record.parse(key, Resources::parse).map(Option::unwrap_or_default);
        let order = if is_running { ["AllocTRES", "TRES", "ReqTRES"] } else { ["ReqTRES", "TRES", "AllocTRES"] };
        let tres = list(order.into_iter().find(|key| record.text(key).is_some()).unwrap_or(order[0]))?;
        let (per_node, per_job, per_task) =
            (list(if record.has("Gres") { "Gres" } else { "TresPerNode" })?, list("TresPerJob")?, list("TresPerTask")?);
        if tres.0.is_empty() && !record.has("NumCPUs") {
            record.required("NumCPUs", Some)?;
        }
        let least = |key| record.parse(key, |text| gres::count(text.split(['-', ',']).next()?));
        let nodes = least("NumNodes")?.or(tres.total("node")).unwrap_or(1).clamp(1, MAX_NODES as u32);
        let tasks = record.text("NumTasks").and_then(gres::count).unwrap_or(nodes);
        let total = |resource| {
            let times = |list: &Resources, factor: u32| list.total(resource).map(|each| each.saturating_mul(factor));
            let stated =
                [times(&per_node, nodes), per_job.total(resource), times(&per_task, tasks), tres.total(resource)];
            stated.into_iter().flatten().max().unwrap_or(0).min(MAX_GPUS_PER_JOB)
        };
        let (gpus, shards) = (total("gpu"), total("shard"));
        let for_gpus = |key| Ok::<_, crate::Error>(list(key)?.total("gpu").map(|each| each.saturating_mul(gpus)));

        let items = || [&per_node, &per_job, &per_task, &tres].into_iter().flat_map(|list| &list.0);
        let mut others: Vec<&str> = items().map(|item| item.name.as_str()).filter(|name| name.contains('/')).collect();
        others.sort_unstable();
        others.dedup();
        others.extend(record.text("TresPerSocket").map(|_| "GPUs per socket"));
        for other in others.into_iter().filter(|_| !is_running) {
            notes.add("job", &format!("with a request for {other}, which swarmfit does not model"), name);
        }
        let mut models: Vec<String> = items()
            .filter(|item| ["gpu", "shard"].contains(&item.name.as_str()))
            .filter_map(|item| item.model.clone())
            .collect();
        models.sort_unstable();
        models.dedup();

        let cpus = least("NumCPUs")?.max(tres.total("cpu")).max(for_gpus("CpusPerTres")?).unwrap_or(0);
        let range = record.text("NumNodes").and_then(|text| text.split_once('-'));
        let listed = record.text("NumNodes").filter(|text| text.contains([',', ':'])).and_then(hostlist::numbers);
        let node_counts = Vec::from_iter(BTreeSet::from_iter(listed.into_iter().flatten().take(MAX_NODE_COUNTS)));
        let has_fixed_nodes =
            range.is_some_and(|(least, most)| least == most) || !per_node.0.is_empty() && node_counts.is_empty();
        let exclusive = record.text("Exclusive").map(|scope| scope == "NODE");
        let mut in_all = tres.others();
        let of_tasks = per_task.others().into_iter().map(|(name, each)| (name, each.saturating_mul(tasks.into())));
        gres::raise(&mut in_all, per_job.others().into_iter().chain(of_tasks));
        Ok(Self {
            others: [per_node.others(), in_all],
            nodes,
            is_flexible: !has_fixed_nodes,
            node_counts,
            is_mps: items().any(|item| item.is_mps),
            oversubscribe_cell: record.text("OverSubscribeCell").filter(|_| exclusive.is_none()).map(str::to_owned),
            cpus: cpus.min(MAX_CPU_MILLI / 1000),
            least_cpus_per_node: least("MinCPUsNode")?.unwrap_or(0).min(MAX_CPU_MILLI / 1000),
            memory: memory(record, &tres, for_gpus("MemPerTres")?)?,
            is_exclusive: exclusive.unwrap_or(record.text("OverSubscribe") == Some("NO")),
            gpus,
            shards,
            models,
        })
    }

    pub fn others_on_each(&self, nodes: u32) -> model::Resources {
        let [mut each, in_all] = self.others.clone();
        gres::raise(
            &mut each,
            in_all.into_iter().map(|(name, all)| (name, all.div_ceil(nodes.into()).min(MAX_RESOURCE_AMOUNT))),
        );
        each
    }

    /// CPUs and memory on each of so many nodes. No memory stands for all of a node's.
    pub fn on_each(&self, nodes: u32) -> (u32, Option<u32>) {
        let cpus = self.cpus.div_ceil(nodes).max(self.least_cpus_per_node);
        let memory_mib = match self.memory {
            Memory::PerNode(0) => None,
            Memory::PerNode(mib) => Some(mib),
            Memory::PerCpu(mib) => Some(mib.saturating_mul(cpus)),
            Memory::Total(mib) => Some(mib.div_ceil(nodes)),
        };
        (cpus, memory_mib.map(|mib| mib.min(MAX_MEMORY_MIB)))
    }
}

/// `squeue` does not say whether its `MIN_MEMORY` is for a node or a CPU, so that comes last.
fn memory(record: &Record<'_>, tres: &Resources, for_gpus: Option<u32>) -> Result<Memory> {
    let stated = |key| record.parse(key, gres::mib);
    let (per_node, per_cpu, either) = (stated("MinMemoryNode")?, stated("MinMemoryCPU")?, stated("MinMemory")?);
    Ok((for_gpus.map(Memory::Total))
        .or(per_node.map(Memory::PerNode))
        .or(per_cpu.map(Memory::PerCpu))
        .or(tres.total("mem").map(Memory::Total))
        .or(either.map(Memory::PerNode))
        .unwrap_or(Memory::Total(0)))
}
