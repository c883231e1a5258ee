//! Whole lists of nodes and jobs, with the model's faults traced back to the record at fault.

use super::field::{Field, Schema};
use super::jobs::{HISTORY, JOBS, job, past_job};
use super::json::Json;
use super::nodes::{NODES, node};
use super::record::{Record, for_each_object, for_each_record};
use super::source::Source;
use crate::model::{Fault, Job, List, Node, Problem, quoted, validate_demands};
use crate::{Error, InputError, Result};

/// What a spreadsheet calls the row that sums the others.
const TOTAL_NAMES: [&str; 4] = ["total", "totals", "grand total", "sum"];

/// Where a list is written.
#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    File(&'a Source),
    Member(Json<'a>),
}

impl Origin<'_> {
    pub fn nodes(self, warnings: &mut Vec<String>) -> Result<Vec<Node>> {
        let nodes = self.collect(&NODES, node, warnings)?;
        self.refuse_totals_row(&NODES, nodes.iter().map(|node| (node.name.as_str(), node.memory_mib)))?;
        Ok(nodes)
    }

    pub fn jobs(self, warnings: &mut Vec<String>) -> Result<Vec<Job>> {
        let jobs = self.collect(&JOBS, job, warnings)?;
        self.refuse_totals_row(&JOBS, jobs.iter().map(|job| (job.name.as_str(), job.memory_mib)))?;
        Ok(jobs)
    }

    pub fn history(self, warnings: &mut Vec<String>) -> Result<Vec<Job>> {
        let jobs = self.collect(&HISTORY, past_job, warnings)?;
        validate_demands(&jobs).map_err(|fault| self.locate(&HISTORY, *fault))?;
        self.refuse_totals_row(&HISTORY, jobs.iter().map(|job| (job.name.as_str(), job.memory_mib)))?;
        Ok(jobs)
    }

    /// Reads the list again as far as the fault, which spares good input from keeping positions.
    pub fn locate(self, schema: &Schema, fault: Fault) -> Error {
        let field = schema.fields.iter().copied().find(|field| field.name() == fault.field).unwrap_or(Field::Name);
        let mut index = 0;
        let found = self.visit(schema, |record| {
            index += 1;
            if index <= fault.index {
                return Ok(());
            }
            let field = match field {
                Field::Cpu => record.cpu_field(),
                Field::GpuShare if record.has(Field::GpuMilli) => Field::GpuMilli,
                field => field,
            };
            Err(record.error(field, fault.error.clone()))
        });
        found.err().unwrap_or_else(|| fault.error.into())
    }

    fn visit(self, schema: &Schema, visit: impl FnMut(&Record<'_>) -> Result<()>) -> Result<Vec<String>> {
        match self {
            Self::File(source) => for_each_record(source, schema, visit),
            Self::Member(list) => for_each_object(list, schema, visit).map(|()| Vec::new()),
        }
    }

    fn collect<T>(
        self,
        schema: &Schema,
        read: fn(&Record<'_>) -> Result<T>,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        warnings.extend(self.visit(schema, |record| read(record).map(|item| items.push(item)))?);
        items.shrink_to_fit();
        Ok(items)
    }

    /// A last row of sums would otherwise pass for one huge node or job.
    fn refuse_totals_row<'n>(
        self,
        schema: &Schema,
        mut names_and_memory: impl DoubleEndedIterator<Item = (&'n str, u32)> + ExactSizeIterator,
    ) -> Result<()> {
        let Some((name, memory_mib)) = names_and_memory.next_back() else { return Ok(()) };
        let index = names_and_memory.len();
        if matches!(self, Self::File(source) if !source.is_json())
            && index > 1
            && TOTAL_NAMES.iter().any(|total| name.trim_end_matches(':').eq_ignore_ascii_case(total))
            && names_and_memory.fold(0u32, |sum, (_, memory_mib)| sum.saturating_add(memory_mib)) == memory_mib
        {
            let error =
                InputError::new("totals_row", format!("the row {} sums the rows above", quoted(name)), "remove it");
            return Err(self.locate(schema, Fault { list: List::Jobs, index, field: "name", error }));
        }
        Ok(())
    }
}

/// Reads both lists and checks them against each other.
pub(super) fn problem(nodes: Origin<'_>, jobs: Origin<'_>, warnings: &mut Vec<String>) -> Result<Problem> {
    Problem::checked(nodes.nodes(warnings)?, jobs.jobs(warnings)?).map_err(|fault| match fault.list {
        List::Nodes => nodes.locate(&NODES, *fault),
        List::Jobs => jobs.locate(&JOBS, *fault),
    })
}
