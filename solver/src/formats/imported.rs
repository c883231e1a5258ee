//! Tells another scheduler's files from ours by their content, and reads a pair of them.

use std::collections::HashMap;
use std::path::Path;

use super::forecast::Forecast;
use super::import::{Imported, Owner, Take};
use super::lists::Origin;
use super::nodes::NODES;
use super::problem;
use super::slurm::{self, Layout};
use super::source::{Opened, Source, in_file};
use super::{Loaded, kubernetes, slurm_json};
use crate::Result;
use crate::model::{Job, List, Node, Problem, validate_nodes};

/// Whose jobs a snapshot holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scheduler {
    Kubernetes,
    Slurm,
}

/// A cluster and its jobs at one moment.
pub(crate) struct Snapshot {
    pub problem: Problem,
    /// `None` for our own formats.
    pub scheduler: Option<Scheduler>,
    pub lacks_budgets: bool,
    /// Of the first jobs, where they are known.
    pub(super) owners: Vec<Owner>,
}

pub(super) enum Input {
    Ours(Source),
    Slurm(Source, Layout),
    /// It is read as a stream, and so only once.
    Kubernetes(Opened),
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        Self::of(Opened::new(path)?)
    }

    pub fn of(file: Opened) -> Result<Self> {
        let head = file.head();
        if kubernetes::is_json_of_objects(&head) {
            return Ok(Self::Kubernetes(file));
        }
        let mut source = file.into_source()?;
        if kubernetes::is_yaml_of_objects(&head) {
            return Ok(Self::Kubernetes(kubernetes::as_json(&source)?));
        }
        slurm_json::rewrite(&mut source)?;
        Ok(match slurm::layout(&source.text) {
            Some(layout) => Self::Slurm(source, layout),
            None => Self::Ours(source),
        })
    }

    /// The nodes' file, and the jobs' unless it is the same: a pipe can be read only once.
    pub fn open_pair(nodes: &Path, jobs: &Path) -> Result<(Self, Option<Self>)> {
        Ok((Self::open(nodes)?, (jobs != nodes).then(|| Self::open(jobs)).transpose()?))
    }

    fn name(&self) -> Option<String> {
        match self {
            Self::Ours(source) | Self::Slurm(source, _) => source.name().map(str::to_owned),
            Self::Kubernetes(file) => Some(file.name.clone()),
        }
    }

    /// Its nodes, with nothing running on them.
    pub fn nodes(self, warnings: &mut Vec<String>) -> Result<Vec<Node>> {
        let name = self.name();
        let nodes = match self {
            Self::Ours(source) => return our_nodes(&source, warnings),
            Self::Slurm(source, _) => {
                let mut import = slurm::Import::default();
                import.read(&source, Take::Nodes)?;
                import.into_nodes(warnings)
            }
            Self::Kubernetes(file) => {
                let imported = from_kubernetes(Vec::new(), [(file, Take::Nodes)])?;
                warnings.extend(imported.warnings);
                imported.nodes
            }
        };
        validate_nodes(&nodes).map_err(|fault| in_file(name, fault.error))?;
        Ok(nodes)
    }
}

pub(super) fn our_nodes(source: &Source, warnings: &mut Vec<String>) -> Result<Vec<Node>> {
    let nodes = Origin::File(source).nodes(warnings)?;
    validate_nodes(&nodes).map_err(|fault| Origin::File(source).locate(&NODES, *fault))?;
    Ok(nodes)
}

/// Reads nodes and jobs from files of any kinds.
pub(crate) fn read_snapshot(nodes: &Path, jobs: &Path) -> Result<Loaded<Snapshot>> {
    let (nodes, jobs) = Input::open_pair(nodes, jobs)?;
    snapshot(nodes, jobs, None)
}

pub(super) fn snapshot(nodes: Input, jobs: Option<Input>, forecast: Option<Forecast<'_>>) -> Result<Loaded<Snapshot>> {
    let (nodes_name, jobs_name) = (nodes.name(), jobs.as_ref().unwrap_or(&nodes).name());
    let scheduler = match jobs.as_ref().unwrap_or(&nodes) {
        Input::Ours(_) => None,
        Input::Slurm(..) => Some(Scheduler::Slurm),
        Input::Kubernetes(_) => Some(Scheduler::Kubernetes),
    };
    let mut warnings = Vec::new();
    let mut imported = match (nodes, jobs) {
        (Input::Ours(nodes), None) => return ours(&nodes, &nodes, forecast),
        (Input::Ours(nodes), Some(Input::Ours(jobs))) => return ours(&nodes, &jobs, forecast),
        (Input::Kubernetes(both), None) => from_kubernetes(Vec::new(), [(both, Take::Both)])?,
        (Input::Kubernetes(nodes), Some(Input::Kubernetes(pods))) => {
            from_kubernetes(Vec::new(), [(nodes, Take::Nodes), (pods, Take::Jobs)])?
        }
        (Input::Slurm(both, _), None) => from_slurm(Vec::new(), [(both, Take::Both)], false)?,
        (Input::Slurm(nodes, _), Some(Input::Slurm(jobs, _))) => {
            from_slurm(Vec::new(), [(nodes, Take::Nodes), (jobs, Take::Jobs)], false)?
        }
        (nodes, Some(Input::Kubernetes(pods))) => from_kubernetes(nodes.nodes(&mut warnings)?, [(pods, Take::Jobs)])?,
        (nodes, Some(Input::Slurm(jobs, _))) => from_slurm(nodes.nodes(&mut warnings)?, [(jobs, Take::Jobs)], false)?,
        (Input::Kubernetes(cluster), Some(Input::Ours(jobs))) => {
            from_kubernetes(Vec::new(), [(cluster, Take::Both)])?.with_our_jobs(&jobs, "taints", forecast)?
        }
        (Input::Slurm(cluster, _), Some(Input::Ours(jobs))) => {
            from_slurm(Vec::new(), [(cluster, Take::Both)], true)?.with_our_jobs(&jobs, "partitions", forecast)?
        }
    };
    if let Some(forecast) = forecast.filter(|_| scheduler.is_some()) {
        forecast.fill_imported(&mut imported.jobs, &imported.owners)?;
    }
    warnings.extend(imported.warnings);
    let problem = Problem::checked(imported.nodes, imported.jobs).map_err(|fault| {
        in_file(if matches!(fault.list, List::Nodes) { nodes_name } else { jobs_name }, fault.error)
    })?;
    Ok(Loaded {
        value: Snapshot { problem, scheduler, lacks_budgets: imported.lacks_budgets, owners: imported.owners },
        warnings,
    })
}

fn ours(nodes: &Source, jobs: &Source, forecast: Option<Forecast<'_>>) -> Result<Loaded<Snapshot>> {
    let mut warnings = Vec::new();
    let problem = problem::problem(Origin::File(nodes), Origin::File(jobs), forecast, &mut warnings)?;
    warnings.dedup();
    Ok(Loaded { value: Snapshot { problem, scheduler: None, lacks_budgets: false, owners: Vec::new() }, warnings })
}

fn from_kubernetes<const N: usize>(nodes: Vec<Node>, files: [(Opened, Take); N]) -> Result<Imported> {
    let mut import = kubernetes::Import::default();
    import.add_nodes(nodes);
    files.into_iter().try_for_each(|(file, take)| import.read(file, take))?;
    Ok(import.into_lists())
}

fn from_slurm<const N: usize>(nodes: Vec<Node>, files: [(Source, Take); N], closes_reserved: bool) -> Result<Imported> {
    let mut import = slurm::Import::default();
    import.add_nodes(nodes);
    files.into_iter().try_for_each(|(source, take)| import.read(&source, take))?;
    if closes_reserved {
        import.close_reserved_nodes();
    }
    import.finish()
}

impl Imported {
    /// What runs stays, and the jobs of our own file take the place of the queue.
    fn with_our_jobs(mut self, source: &Source, unheeded: &str, forecast: Option<Forecast<'_>>) -> Result<Self> {
        self.jobs.retain(|job| job.running.is_some());
        self.jobs.iter_mut().filter_map(|job| job.terms.as_mut()).for_each(|terms| terms.min_workers = None);
        self.owners.clear();
        let note = format!("these jobs replace the cluster's own queue, and {unheeded} do not bar them from any node");
        self.warnings.push(source.warning(&note));
        let mut jobs = problem::jobs(Origin::File(source), forecast, &mut self.warnings)?;
        if self.nodes.iter().any(|node| node.resources.contains_key(kubernetes::PODS)) {
            jobs.iter_mut().for_each(|job| _ = job.terms_mut().resources.entry(kubernetes::PODS.into()).or_insert(1));
        }
        self.jobs.extend(jobs);
        Ok(self)
    }
}

/// Takes the running jobs that `is_fixture` picks out of the list, and what they hold out of their nodes.
///
/// They must hold no GPU. A node that they overcommit is closed.
pub(crate) fn fold_into_nodes(nodes: &mut [Node], jobs: &mut Vec<Job>, is_fixture: impl Fn(&Job, &Node) -> bool) {
    let positions: HashMap<String, usize> = nodes.iter().map(|node| node.name.clone()).zip(0..).collect();
    jobs.retain(|job| {
        let node = job.running.as_ref().and_then(|at| positions.get(&at.node)).map(|&position| &mut nodes[position]);
        let Some(node) = node.filter(|node| job.gpus.count == 0 && is_fixture(job, node)) else { return true };
        node.cordoned |= job.cpu_milli > node.cpu_milli || job.memory_mib > node.memory_mib;
        node.cpu_milli = node.cpu_milli.saturating_sub(job.cpu_milli);
        node.memory_mib = node.memory_mib.saturating_sub(job.memory_mib);
        for (name, &amount) in &job.terms().resources {
            node.resources.entry(name.clone()).and_modify(|has| *has = has.saturating_sub(amount));
        }
        false
    });
}
