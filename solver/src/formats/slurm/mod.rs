//! What `scontrol show`, `squeue` and `sacct` say of a Slurm cluster's present.

mod entry;
mod gres;
mod host;
mod hostlist;
mod limits;
mod records;
mod running;
mod settings;
mod tables;
#[cfg(test)]
mod tests;
mod topology;
mod waiting;

use std::collections::HashMap;

use self::entry::Entry;
use self::host::Host;
use self::limits::{Barriers, Reservation};
pub(super) use self::records::layout;
use self::records::{Kind, Record};
pub(super) use self::tables::Layout;
use self::topology::Network;
use super::derived::{self, Derived, Label};
use super::import::{Imported, Take};
use super::notes::Notes;
use super::source::Source;
use crate::model::limits::{MAX_JOBS, MAX_NODES};
use crate::model::{Node, quoted, too_many};
use crate::{Error, InputError, Result};

/// Ends a job's id in the name of one of its rows: `12@gpu01` runs there, and `12@2` is its second node.
pub(crate) const PART_MARK: char = '@';

/// With more records than this that cannot be read, the file is refused.
const MAX_ODD_RECORDS: usize = 1000;

/// Collects the records of one or two files.
#[derive(Default)]
pub(super) struct Import {
    nodes: Vec<Node>,
    /// One for each node.
    hosts: Vec<Host>,
    entries: Vec<Entry>,
    barriers: Barriers,
    network: Network,
    /// The names that lists of nodes have expanded to. A short list can stand for very many.
    expanded_names: usize,
    odd_records: Vec<String>,
    notes: Notes,
}

impl Import {
    /// Partitions, reservations and the topology are taken from either file.
    pub fn read(&mut self, source: &Source, take: Take) -> Result<()> {
        // Where no node or no job can be read, the fault is the file's and not one record's.
        let (mut first_faults, mut are_read, mut faults) = ([None, None], [false; 2], 0);
        records::for_each(source, |record| {
            let list = [(Kind::Node, Take::Jobs), (Kind::Job, Take::Nodes)]
                .iter()
                .position(|own| own.0 == record.kind && own.1 != take);
            match self.add(record, take) {
                Ok(()) => list.into_iter().for_each(|list| are_read[list] = true),
                Err(Error::Input(error)) if faults < MAX_ODD_RECORDS => {
                    self.note_odd(record, &error);
                    faults += 1;
                    list.into_iter().for_each(|list| _ = first_faults[list].get_or_insert(error.clone()));
                }
                Err(error) => return Err(error),
            }
            self.check_limits(record)
        })?;
        if let Some(error) =
            first_faults.into_iter().zip(are_read).find_map(|(fault, is_read)| fault.filter(|_| !is_read))
        {
            return Err(Error::Input(error));
        }
        if take != Take::Jobs && self.nodes.is_empty() {
            let error =
                InputError::new("missing_value", "it lists no node", "add the output of `scontrol -d show node`");
            return Err(source.error(error));
        }
        Ok(())
    }

    /// Nodes from another kind of file, which are in every partition.
    pub fn add_nodes(&mut self, nodes: Vec<Node>) {
        self.hosts.extend(nodes.iter().map(|_| Host::default()));
        self.nodes.extend(nodes);
    }

    /// The nodes alone, with nothing running.
    pub fn into_nodes(mut self, warnings: &mut Vec<String>) -> Vec<Node> {
        warnings.append(&mut self.odd_records);
        self.network.label(&mut self.nodes);
        self.nodes
    }

    /// Closes the nodes that are reserved now, for jobs that know nothing of reservations.
    pub fn close_reserved_nodes(&mut self) {
        self.barriers.settle(&self.nodes, &self.hosts, None);
        self.nodes.iter_mut().for_each(|node| node.cordoned |= self.barriers.is_reserved(&node.name));
    }

    pub fn finish(mut self) -> Result<Imported> {
        let now_ms = self.entries.iter().filter_map(|entry| entry.seen_ms).max();
        self.barriers.settle(&self.nodes, &self.hosts, now_ms);
        settings::infer(&self.hosts, &mut self.entries, &mut self.notes);
        self.network.label(&mut self.nodes);
        let mut derived = Derived::new(&self.nodes);
        let site = Site { nodes: &self.nodes, hosts: &self.hosts, barriers: &self.barriers };
        let mut jobs = running::jobs(site, &self.entries, &mut derived, &mut self.notes);
        jobs.extend(waiting::jobs(site, &self.entries, &mut derived, &mut self.notes)?);
        derived.into_holders().attach(&mut self.nodes);
        let owners: HashMap<String, _> = self.entries.into_iter().map(|entry| (entry.id.job, entry.owner)).collect();
        let owners = jobs.iter().map(|job| owners.get(entry::job_number(&job.name)).cloned().unwrap_or_default());
        Ok(Imported {
            owners: owners.collect(),
            nodes: self.nodes,
            jobs,
            lacks_budgets: false,
            warnings: [self.odd_records, self.notes.into_warnings()].concat(),
        })
    }

    fn add(&mut self, record: &Record<'_>, take: Take) -> Result<()> {
        match record.kind {
            Kind::Node if take != Take::Jobs => {
                let (node, host) = host::read(record, &mut self.notes)?;
                self.nodes.push(node);
                self.hosts.push(host);
            }
            Kind::Job if take != Take::Nodes => {
                let entry = Entry::read(record, &mut self.notes)?;
                self.expanded_names += entry.iter().flat_map(|entry| &entry.holdings).map(Vec::len).sum::<usize>();
                self.entries.extend(entry);
            }
            Kind::Switch | Kind::Block => self.expanded_names += self.network.add(record)?,
            Kind::Partition => self.barriers.add_partition(record),
            Kind::Reservation => {
                let reservation = Reservation::read(record, &mut self.notes)?;
                self.expanded_names += reservation.nodes.len();
                self.barriers.add_reservation(reservation, record)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// A node stays in the cluster, closed. What a job holds, its nodes still tell.
    fn note_odd(&mut self, record: &Record<'_>, error: &InputError) {
        let (name, is_node) = (record.name(), record.kind == Kind::Node);
        let outcome = if is_node { "takes no job" } else { "is left out" };
        let (kind, key) = (
            format!("{:?}", record.kind).to_lowercase(),
            error.column.as_ref().map_or(String::new(), |key| format!("{key}: ")),
        );
        self.odd_records.push(format!("{kind} {} cannot be read, and {outcome} ({key}{})", quoted(&name), error.cause));
        if is_node {
            self.nodes.push(Node { cordoned: true, ..Node::new(name, 0, 0) });
            self.hosts.push(Host::default());
        }
    }

    fn check_limits(&self, record: &Record<'_>) -> Result<()> {
        match (self.nodes.len() > MAX_NODES, self.entries.len() > MAX_JOBS) {
            (true, _) => Err(record.error("NodeName", too_many("nodes", MAX_NODES))),
            (_, true) => Err(record.error("JobId", too_many("jobs", MAX_JOBS))),
            _ if self.expanded_names > MAX_JOBS => {
                Err(record.error("NodeList", too_many("nodes in running jobs, reservations and switches", MAX_JOBS)))
            }
            _ => Ok(()),
        }
    }
}

/// The cluster, once every record is in.
#[derive(Clone, Copy)]
struct Site<'a> {
    nodes: &'a [Node],
    hosts: &'a [Host],
    barriers: &'a Barriers,
}

/// The label of the nodes of a partition.
pub(super) fn partition_label(name: &str) -> Label {
    derived::label(&format!("partition({name})"), "member")
}
