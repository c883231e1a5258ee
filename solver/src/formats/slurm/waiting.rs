//! Waiting jobs, with a worker for each of their nodes.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use super::entry::{Entry, Part};
use super::host::shared_variant;
use super::running::shard_request;
use super::{PART_MARK, Site, hostlist};
use crate::Result;
use crate::formats::derived::Derived;
use crate::formats::derived::requirement;
use crate::formats::notes::Notes;
use crate::model::limits::MAX_JOBS;
use crate::model::{DeviceFilter, GpuRequest, Job, Node, too_many};
use crate::model::{Hold, Requirement};

/// The most tasks taken of one array.
const MAX_TASKS: usize = 10_000;
/// Up to this many workers that could share a node get a row each.
const MAX_ROWS: u32 = 64;

struct Queue<'a, 'd> {
    site: Site<'a>,

    derived: &'a mut Derived<'d>,
    notes: &'a mut Notes,
    /// The nodes that meet some requirements.
    eligible: HashMap<Vec<Arc<Requirement>>, Rc<[usize]>>,
}

pub(super) fn jobs(site: Site<'_>, entries: &[Entry], derived: &mut Derived, notes: &mut Notes) -> Result<Vec<Job>> {
    let mut running_tasks: HashMap<&str, u32> = HashMap::new();
    for entry in entries.iter().filter(|entry| entry.holdings.is_some()) {
        *running_tasks.entry(&entry.id.job).or_default() += 1;
    }
    let mut waiting: Vec<&Entry> = entries.iter().filter(|entry| entry.holdings.is_none()).collect();
    waiting.sort_by(|a, b| b.priority.total_cmp(&a.priority));
    let mut queue = Queue { site, derived, notes, eligible: HashMap::new() };
    let (mut jobs, mut ranks) = (Vec::new(), HashMap::new());
    for (position, entry) in waiting.iter().enumerate() {
        // Slurm's priorities can be too large for ours, and only their order matters. The parts of a job share one.
        let rank = *ranks.entry(&entry.id.job).or_insert((waiting.len() - position) as i32);
        let rows = queue.rows(entry, rank);
        for (name, is_throttled) in queue.names(entry, running_tasks.get(entry.id.job.as_str()).copied().unwrap_or(0)) {
            if jobs.len() + rows.len() > MAX_JOBS {
                return Err(too_many("jobs, counting each task of an array", MAX_JOBS).into());
            }
            jobs.extend(rows.iter().map(|row| instance(row, entry, &name, rows.len() > 1, is_throttled)));
        }
    }
    Ok(jobs)
}

/// A row as one task's. Its name so far is only the suffix.
fn instance(row: &Job, entry: &Entry, name: &str, is_split: bool, is_throttled: bool) -> Job {
    let mut job = Job { name: format!("{name}{}", row.name), ..row.clone() };
    job.terms_mut().gang = match entry.id.part {
        Part::Component(_) => Some(entry.id.job.clone()),
        _ => is_split.then(|| name.to_owned()),
    };
    // The parts of a heterogeneous job may share a node.
    job.terms_mut().group =
        (!row.terms().max_per.is_empty() && matches!(entry.id.part, Part::Component(_))).then(|| name.to_owned());
    if is_throttled {
        job.imported_mut().hold.get_or_insert_with(|| held("JobArrayTaskLimit"));
    }
    job
}

fn held(reason: &str) -> Hold {
    Hold { rule: "hold", message: format!("Slurm holds it, for the reason {reason}") }
}

impl Queue<'_, '_> {
    /// The job, or each task of an array and whether the array's throttle holds it.
    fn names(&mut self, entry: &Entry, running: u32) -> Vec<(String, bool)> {
        let Part::Tasks(tasks, throttle) = &entry.id.part else { return vec![(entry.id.name(), false)] };
        // Slurm cuts a long list short with dots.
        let listed = if tasks.contains("...") { tasks.rsplit_once(',').map_or("", |(whole, _)| whole) } else { tasks };
        let numbers: Vec<u32> = hostlist::numbers(listed).into_iter().flatten().take(MAX_TASKS + 1).collect();
        if listed != tasks || !(1..=MAX_TASKS).contains(&numbers.len()) {
            self.notes.add(
                "array",
                "cut short by Slurm or past 10,000 tasks, of which the rest are left out",
                &entry.id.job,
            );
        }
        let allowed = throttle.map_or(usize::MAX, |most| most.saturating_sub(running) as usize);
        let name = |(position, task)| (format!("{}_{task}", entry.id.job), position >= allowed);
        numbers.into_iter().take(MAX_TASKS).enumerate().map(name).collect()
    }

    fn rows(&mut self, entry: &Entry, priority: i32) -> Vec<Job> {
        let (site, request, name) = (self.site, &entry.request, entry.id.name());
        let mut job = Job::new("", 0, 0);
        job.models = request.models.clone();
        *job.imported_mut() =
            entry.limits.rules(site, request.nodes, entry.limit_ms, request.gpus + request.shards > 0, self.derived);
        if request.shards > 0 {
            let (name, words) = if request.is_mps { ("gres(mps)", "by MPS") } else { ("gres(shard)", "as shards") };
            let shared = requirement("shards", (name, "present"), format!("shares them {words}"));
            let shares =
                |node: usize| site.hosts[node].shards_per_gpu > 0 && site.hosts[node].has_mps == request.is_mps;
            let rules = job.imported_mut();
            rules.requirements.extend(self.derived.require(shared, true, shares));
            let filter = DeviceFilter {
                variants: vec![shared_variant(request.is_mps)],
                words: format!("that is shared {words}"),
            };
            rules.device_filter = (request.gpus == 0).then(|| Arc::new(filter));
        }
        let eligible = self.eligible(&job);
        self.size(&mut job, entry, &eligible);
        let terms = job.terms_mut();
        (terms.priority, terms.preemptible) = (priority, false);
        (terms.submit_ms, terms.duration_ms) = (entry.submit_ms, entry.limit_ms);

        if entry.limits.has_intricate_features() {
            self.notes.add("job", "whose constraint has counts or brackets, which are read as plain features", &name);
        }
        if entry.limits.required.as_ref().is_some_and(|(_, count)| *count < request.nodes as usize) {
            self.notes.add("job", "that name only some of their nodes, which swarmfit does not model", &name);
        }
        match &entry.hold {
            Some(reason) => {
                job.imported_mut().hold.get_or_insert_with(|| held(reason));
                vec![job]
            }
            None => self.apart(job),
        }
    }

    fn eligible(&mut self, job: &Job) -> Rc<[usize]> {
        let matching = |requirements: &Vec<Arc<Requirement>>| self.derived.matching(requirements).into();
        self.eligible.entry(job.requirements().to_vec()).or_insert_with_key(matching).clone()
    }

    /// Sets the workers and what each needs.
    fn size(&mut self, job: &mut Job, entry: &Entry, eligible: &[usize]) {
        let (site, request) = (self.site, &entry.request);
        let nodes = || eligible.iter().map(|&node| &site.nodes[node]);
        let fewest = |total: u32, of: fn(&Node) -> u32| match nodes().map(of).max() {
            Some(most @ 1..) if request.is_flexible => total.div_ceil(most).min(eligible.len() as u32),
            _ => 1,
        };
        job.workers = (request.nodes)
            .max(fewest(request.gpus, |node| node.devices.len() as u32))
            .max(fewest(request.cpus, |node| node.cpu_milli / 1000));
        job.workers = request.node_counts.iter().copied().find(|&count| count >= job.workers).unwrap_or(job.workers);
        let (cpus, memory_mib) = request.on_each(job.workers);
        (job.cpu_milli, job.memory_mib) = (cpus * 1000, memory_mib.unwrap_or(0));
        job.gpus = GpuRequest::whole(request.gpus.div_ceil(job.workers));
        job.terms_mut().resources = request.others_on_each(job.workers);
        if request.gpus == 0 && request.shards > 0 {
            let coarsest =
                eligible.iter().map(|&node| site.hosts[node].shards_per_gpu).filter(|&shards| shards > 0).min();
            job.gpus = shard_request(request.shards.div_ceil(job.workers), coarsest.unwrap_or(1));
        }
        if request.is_exclusive || memory_mib.is_none() {
            self.take_whole_nodes(job, eligible, request.is_exclusive);
        }
    }

    /// All of a node is no fixed amount, so the job keeps to the commonest size that would do, and takes that.
    fn take_whole_nodes(&mut self, job: &mut Job, eligible: &[usize], is_exclusive: bool) {
        let nodes = self.site.nodes;
        let amount = |node: usize| if is_exclusive { nodes[node].cpu_milli } else { nodes[node].memory_mib };
        let mut sizes: BTreeMap<u32, usize> = BTreeMap::new();
        for &node in eligible.iter().filter(|&&node| !nodes[node].cordoned && capacity(&nodes[node], job) > 0) {
            *sizes.entry(amount(node)).or_default() += 1;
        }
        let Some((size, _)) = sizes.into_iter().max_by_key(|&(_, count)| count) else { return };
        let (rule, words, taken) = if is_exclusive {
            (
                format!("exclusive({} CPUs)", size / 1000),
                format!("has {} CPUs, all of which it takes", size / 1000),
                &mut job.cpu_milli,
            )
        } else {
            (format!("all-memory({size} MiB)"), format!("has {size} MiB, all of which it takes"), &mut job.memory_mib)
        };
        *taken = size;
        let of_size =
            self.derived.require(requirement("whole_node", (&rule, "met"), words), false, |node| amount(node) == size);
        job.imported_mut().requirements.extend(of_size);
    }

    /// Slurm's workers never share a node.
    fn apart(&mut self, mut job: Job) -> Vec<Job> {
        let (nodes, workers) = (self.site.nodes, job.workers);
        let eligible = if workers > 1 { self.eligible(&job) } else { Rc::default() };
        if eligible.iter().all(|&node| capacity(&nodes[node], &job) < 2) {
            return vec![job];
        }
        job.terms_mut().max_per.insert("node".into(), 1);
        let has_models = |&&node: &&usize| {
            job.models.is_empty() || nodes[node].devices.iter().any(|gpu| job.models.contains(&gpu.model))
        };
        let count = eligible.iter().filter(has_models).count();
        if count < workers as usize {
            let (text, words) = (
                format!("nodes({workers} needed, {count} eligible)"),
                format!("adds to the {count} that it may use, since it asks for {workers}"),
            );
            job.imported_mut().requirements.push(Arc::new(requirement("node_count", (&text, "enough"), words)));
        }
        if count < workers as usize || workers > MAX_ROWS {
            return vec![job];
        }
        (1..=workers).map(|number| Job { name: format!("{PART_MARK}{number}"), workers: 1, ..job.clone() }).collect()
    }
}

/// How many of its workers the node would hold if idle.
fn capacity(node: &Node, job: &Job) -> u32 {
    let gpus =
        node.devices.iter().filter(|gpu| job.models.is_empty() || job.models.contains(&gpu.model)).count() as u32;
    let amounts = [
        (node.cpu_milli, job.cpu_milli),
        (node.memory_mib, job.memory_mib),
        (gpus * 1000, job.gpus.count * job.gpus.share_milli),
    ];
    amounts.into_iter().filter_map(|(has, needs)| has.checked_div(needs)).min().unwrap_or(u32::MAX)
}
