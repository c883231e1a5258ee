//! What Slurm's accounting says a job asked for and used. Each node counts as one worker.

use super::columns::Column;
use super::entry::Entry;
use crate::model::{GpuRequest, Job, WHOLE_GPU_MILLI, quoted};
use crate::predict::Usage;
use crate::{InputError, Result};

const MIB: f64 = 1024.0 * 1024.0;

/// A list of trackable resources, such as `cpu=8,mem=64G,node=1,gres/gpu:a100=1,gres/gpu=1`.
#[derive(Debug, Default)]
struct Tres(Vec<(String, String)>);

impl Tres {
    fn read(entry: &Entry, column: Column) -> Result<Self> {
        let parse = |text: &str, _| {
            if text.ends_with('+') {
                return Err(InputError::new(
                    "invalid_value",
                    format!("{} is cut short", quoted(text)),
                    "run sacct with --parsable2",
                ));
            }
            let pair = |pair: &str| {
                pair.split_once('=').map(|(name, value)| (name.trim().to_ascii_lowercase(), value.trim().to_owned()))
            };
            let pairs = text.split(',').map(pair).collect::<Option<Vec<_>>>().ok_or_else(|| unreadable(text))?;
            let is_read = |name: &str| name == "mem" || name == "node" || name.starts_with("gres/gpu");
            match pairs.iter().find(|(name, value)| is_read(name) && scaled(value, 1.0).is_none()) {
                Some((_, value)) => Err(unreadable(value)),
                None => Ok(Self(pairs)),
            }
        };
        Ok(entry.parse(column, parse)?.unwrap_or_default())
    }

    /// A count, or bytes. A number with no suffix is in units of `plain`.
    fn get(&self, name: &str, plain: f64) -> Option<f64> {
        self.0.iter().find(|(other, _)| other == name).and_then(|(_, value)| scaled(value, plain))
    }

    fn typed_gpus(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().filter_map(|(name, count)| Some((name.strip_prefix("gres/gpu:")?, scaled(count, 1.0)?)))
    }

    /// The typed entries repeat the plain one, and may stand without it.
    fn gpus(&self) -> Option<f64> {
        self.get("gres/gpu", 1.0).or_else(|| self.typed_gpus().map(|(_, count)| count).reduce(|sum, count| sum + count))
    }
}

fn unreadable(text: &str) -> InputError {
    InputError::new(
        "invalid_value",
        format!("{} is not an amount that Slurm writes", quoted(text)),
        "give sacct's output unchanged",
    )
}

/// Slurm's suffixes are powers of 1024, on counts too.
pub(in crate::formats) fn scaled(text: &str, plain: f64) -> Option<f64> {
    let power = ['K', 'M', 'G', 'T', 'P'].iter().position(|&suffix| text.ends_with(suffix));
    let (number, unit) =
        power.map_or((text, plain), |power| (&text[..text.len() - 1], 1024_f64.powi(power as i32 + 1)));
    number.parse::<f64>().ok().filter(|number| (0.0..1e18).contains(number)).map(|number| number * unit)
}

fn amount(entry: &Entry, column: Column) -> Result<Option<f64>> {
    // A waiting job's nodes can be a range.
    entry.parse(column, |text, _| scaled(text.split('-').next().unwrap_or(text), 1.0).ok_or_else(|| unreadable(text)))
}

/// Which amounts count where `sacct` gives both.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Prefer {
    Asked,
    Held,
}

pub(super) fn job(entry: &Entry, prefer: Prefer) -> Result<Job> {
    let (asked, given) = (Tres::read(entry, Column::ReqTres)?, Tres::read(entry, Column::AllocTres)?);
    let [first, second] = if prefer == Prefer::Asked { [&asked, &given] } else { [&given, &asked] };
    let either = |name: &str, plain| first.get(name, plain).or(second.get(name, plain));
    let nodes = either("node", 1.0).or(amount(entry, Column::Nodes)?).unwrap_or(1.0).max(1.0);
    let cpus = either("cpu", 1.0).or(amount(entry, Column::Cpus)?).unwrap_or(0.0);
    let bytes = either("mem", MIB).or(requested_bytes(entry, cpus, nodes)?).unwrap_or(0.0);
    let each = |total: f64| (total / nodes).ceil() as u32;
    let mut job = Job::new(entry.text(Column::JobId)?.unwrap_or_default(), each(cpus * 1000.0), each(bytes / MIB));
    let gpus = first.gpus().or(second.gpus()).or(older_gpus(entry)?.map(|each| each * nodes));
    job.gpus = GpuRequest::whole(each(gpus.unwrap_or(0.0)));
    // The model that a job was given is not known when it is submitted, so a stated request wins even if untyped.
    let typed = if asked.0.is_empty() { &given } else { &asked };
    job.models = typed.typed_gpus().map(|(model, _)| model.to_owned()).collect();
    job.workers = nodes as u32;
    Ok(job)
}

/// Before Slurm 20.11, the GPUs of each node can stand in a column of their own, as `gpu:2` or `gpu:tesla:2`.
fn older_gpus(entry: &Entry) -> Result<Option<f64>> {
    let count = |item: &str| item.rsplit(':').next().and_then(|count| scaled(count, 1.0)).unwrap_or(1.0);
    entry.parse(Column::ReqGres, |text, _| {
        Ok(text.split(',').filter(|item| item.split(':').next() == Some("gpu")).map(count).sum())
    })
}

/// Before Slurm 21.08, `ReqMem` ends in `c` for each CPU or `n` for each node.
fn requested_bytes(entry: &Entry, cpus: f64, nodes: f64) -> Result<Option<f64>> {
    entry.parse(Column::ReqMem, |text, _| {
        let times = if text.ends_with('c') {
            cpus
        } else if text.ends_with('n') {
            nodes
        } else {
            1.0
        };
        Ok(times * scaled(text.trim_end_matches(['c', 'n', '?']), MIB).ok_or_else(|| unreadable(text))?)
    })
}

/// Raises the job's usage to this row's. Slurm writes zero for what it did not measure.
pub(super) fn add_usage(entry: &Entry, job: &Job, ran_s: f64, used: &mut Usage) -> Result<()> {
    let step_nodes = amount(entry, Column::Nodes)?.unwrap_or(job.workers.into()).max(1.0);
    let tasks = amount(entry, Column::Tasks)?.unwrap_or(step_nodes);
    let (total, task) = (Tres::read(entry, Column::TotalUsage)?, Tres::read(entry, Column::TaskUsage)?);
    let tasks_per_node = (tasks / step_nodes).ceil();
    let per_node =
        |name| total.get(name, 1.0).map(|all| all / step_nodes).or(task.get(name, 1.0).map(|one| one * tasks_per_node));
    let per_gpu = |name| per_node(name).filter(|_| job.gpus.count > 0).map(|all| all / f64::from(job.gpus.count));
    let raise = |slot: &mut Option<u32>, amount: Option<f64>| {
        *slot = (*slot).max(amount.filter(|&amount| amount > 0.0).map(|amount| amount.ceil() as u32));
    };

    let cpu_s = entry.seconds(Column::TotalCpu)?.filter(|_| ran_s > 0.0);
    raise(&mut used.cpu_milli, cpu_s.map(|cpu_s| 1000.0 * cpu_s / ran_s / f64::from(job.workers)));
    let bytes = per_node("mem").or(amount(entry, Column::MaxRss)?.map(|one| one * tasks_per_node));
    raise(&mut used.memory_mib, bytes.map(|bytes| bytes / MIB));
    raise(&mut used.gpu_milli, per_gpu("gres/gpuutil").map(|percent| (percent * 10.0).min(WHOLE_GPU_MILLI.into())));
    raise(&mut used.gpu_memory_mib, per_gpu("gres/gpumem").map(|bytes| bytes / MIB));
    Ok(())
}
