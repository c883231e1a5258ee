use std::sync::Arc;

use super::validation::{Fault, validate_jobs, validate_nodes, validate_running};
use super::{Job, Node};
use crate::Result;

/// A cluster and its jobs, known to be consistent and within the [limits](super::limits). Clones share the lists.
#[derive(Debug, Clone)]
pub struct Problem {
    nodes: Arc<Vec<Node>>,
    jobs: Arc<Vec<Job>>,
}

impl Problem {
    /// Checks the limits, that names are unique, that a gang's rows agree, and that running jobs name GPUs that exist.
    pub fn new(nodes: Vec<Node>, jobs: Vec<Job>) -> Result<Self> {
        Self::checked(nodes, jobs).map_err(|fault| fault.error.into())
    }

    /// The same, for a reader that can turn the fault's index into a position.
    pub(crate) fn checked(nodes: Vec<Node>, jobs: Vec<Job>) -> Result<Self, Box<Fault>> {
        validate_nodes(&nodes)?;
        validate_jobs(&jobs)?;
        validate_running(&nodes, &jobs)?;
        Ok(Self { nodes: nodes.into(), jobs: jobs.into() })
    }

    /// For an amount within the job's own maximum, which keeps the problem valid.
    pub(crate) fn set_cpu(&mut self, job: usize, cpu_milli: u32) {
        Arc::make_mut(&mut self.jobs)[job].cpu_milli = cpu_milli;
    }

    pub(crate) fn into_lists(self) -> (Vec<Node>, Vec<Job>) {
        (Arc::unwrap_or_clone(self.nodes), Arc::unwrap_or_clone(self.jobs))
    }

    /// The nodes, in input order.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The jobs, in input order.
    pub fn jobs(&self) -> &[Job] {
        &self.jobs
    }
}
