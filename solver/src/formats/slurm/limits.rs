//! Which nodes a job may use: partitions, features, named nodes and reservations.

use std::collections::HashSet;
use std::sync::Arc;

use super::host::Host;
use super::records::Record;
use super::{Site, hostlist, partition_label};
use crate::Result;
use crate::formats::derived::Derived;
use crate::formats::derived::requirement;
use crate::formats::notes::Notes;
use crate::model::{Hold, ImportedRules, Requirement};
use crate::model::{Node, too_many};

const MAX_RESERVATIONS: usize = 1000;
/// Stands for whatever reserves a node, when no reservation is listed.
const UNLISTED: &str = "unlisted";

/// What a job says of its nodes.
#[derive(Debug, Clone)]
pub(super) struct Limits {
    partitions: Vec<String>,
    features: Option<String>,
    reservations: Vec<String>,
    /// Each list as written, and how many nodes it names.
    pub required: Option<(String, usize)>,
    excluded: Option<(String, usize)>,
}

#[derive(Debug)]
pub(super) struct Reservation {
    name: String,
    pub nodes: HashSet<String>,
    start_ms: Option<i64>,
    end_ms: Option<i64>,
    is_active: bool,
    /// Its jobs may also run outside it.
    is_flexible: bool,
}

/// What the cluster keeps jobs from.
#[derive(Debug, Default)]
pub(super) struct Barriers {
    stopped_partitions: HashSet<String>,
    reservations: Vec<Reservation>,
    now_ms: Option<i64>,
}

impl Reservation {
    pub fn read(record: &Record<'_>, notes: &mut Notes) -> Result<Self> {
        let name = record.required("ReservationName", Some)?;
        if record.has("CoreIDs") {
            notes.add("reservation", "of cores, taken as their whole nodes", name);
        }
        Ok(Self {
            name: name.into(),
            nodes: record.parse("Nodes", hostlist::names)?.into_iter().flatten().collect(),
            start_ms: record.time_ms("StartTime")?,
            end_ms: record.time_ms("EndTime")?,
            is_active: record.text("State") == Some("ACTIVE"),
            is_flexible: record.list("Flags").iter().any(|flag| flag == "FLEX"),
        })
    }

    /// Whether a job that starts now would still run when it begins. One with no limit would.
    fn meets(&self, now_ms: Option<i64>, limit_ms: Option<i64>) -> bool {
        let Some((now_ms, start_ms)) = now_ms.zip(self.start_ms).filter(|_| !self.is_active) else {
            return self.is_active;
        };
        self.end_ms.is_none_or(|end_ms| now_ms < end_ms) && limit_ms.is_none_or(|limit_ms| now_ms + limit_ms > start_ms)
    }
}

impl Barriers {
    /// A partition that drains still starts the jobs that it has.
    pub fn add_partition(&mut self, record: &Record<'_>) {
        if matches!(record.text("State"), Some("DOWN" | "INACTIVE")) {
            self.stopped_partitions.extend(record.text("PartitionName").map(str::to_owned));
        }
    }

    pub fn add_reservation(&mut self, reservation: Reservation, record: &Record<'_>) -> Result<()> {
        if self.reservations.len() == MAX_RESERVATIONS {
            return Err(record.error("ReservationName", too_many("reservations", MAX_RESERVATIONS)));
        }
        if self.reservations.iter().all(|known| known.name != reservation.name) {
            self.reservations.push(reservation);
        }
        Ok(())
    }

    /// Sets the present, and accounts for reserved nodes if no reservation is listed.
    pub fn settle(&mut self, nodes: &[Node], hosts: &[Host], now_ms: Option<i64>) {
        self.now_ms = now_ms;
        let reserved = nodes.iter().zip(hosts).filter(|(_, host)| host.is_reserved).map(|(node, _)| node.name.clone());
        let nodes: HashSet<String> = reserved.collect();
        if self.reservations.is_empty() && !nodes.is_empty() {
            let name = UNLISTED.into();
            self.reservations.push(Reservation {
                name,
                nodes,
                start_ms: None,
                end_ms: None,
                is_active: true,
                is_flexible: false,
            });
        }
    }

    /// Whether a job that names no reservation is kept off the node now.
    pub fn is_reserved(&self, node: &str) -> bool {
        self.reservations.iter().any(|reservation| reservation.is_active && reservation.nodes.contains(node))
    }
}

impl Limits {
    pub fn read(record: &Record<'_>) -> Result<Self> {
        let nodes = |key| record.parse(key, |text| Some((text.to_owned(), hostlist::names(text)?.len())));
        Ok(Self {
            partitions: record.list("Partition"),
            features: record.text("Features").map(str::to_owned),
            reservations: record.list("Reservation"),
            required: nodes("ReqNodeList")?,
            excluded: nodes("ExcNodeList")?,
        })
    }

    /// Whether its features count nodes or choose among alternatives, which is read as plain "and" and "or".
    pub fn has_intricate_features(&self) -> bool {
        self.features.as_ref().is_some_and(|features| features.contains(['*', '[']))
    }

    /// What its nodes must meet, and what holds it. It keeps to the nodes that it names if they are enough for it.
    pub fn rules(
        &self,
        site: Site<'_>,
        nodes: u32,
        limit_ms: Option<i64>,
        for_gpus: bool,
        derived: &mut Derived,
    ) -> ImportedRules {
        let mut rules = ImportedRules::default();
        let mut add = |found: Found| match found {
            Ok(requirement) => rules.requirements.extend(requirement),
            Err(hold) => _ = rules.hold.get_or_insert(hold),
        };
        add(self.partition(site, derived));
        if let Some(features) = &self.features {
            let own = requirement(
                "features",
                (&format!("constraint({features})"), "met"),
                format!("has the features {features}"),
            );
            add(Ok(derived.require(own, false, |node| satisfies(features, &site.hosts[node].features))));
        }
        let required = self.required.as_ref().filter(|(_, count)| *count >= nodes as usize);
        for (list, name, wanted) in [(required, "nodelist", true), (self.excluded.as_ref(), "exclude", false)] {
            let Some((list, _)) = list else { continue };
            let named: HashSet<String> = hostlist::names(list).into_iter().flatten().collect();
            let words = format!("is {} {list}", if wanted { "one of" } else { "none of" });
            let own = requirement("node_list", (&format!("{name}({list})"), "met"), words);
            add(Ok(derived.require(own, false, |node| named.contains(&site.nodes[node].name) == wanted)));
        }
        add(self.reservations(site, limit_ms, for_gpus, derived));
        rules
    }

    fn partition(&self, site: Site<'_>, derived: &mut Derived) -> Found {
        let names = self.partitions.iter().map(String::as_str);
        let open: Vec<&str> = names.filter(|name| !site.barriers.stopped_partitions.contains(*name)).collect();
        if open.is_empty() {
            let message = format!("its partition {} is not up", self.partitions.join(" or "));
            return if self.partitions.is_empty() { Ok(None) } else { Err(Hold { rule: "partition", message }) };
        }
        let (key, value) = partition_label(&open.join(","));
        let is_member = |node: usize| {
            site.hosts[node].partitions.as_ref().is_none_or(|own| own.iter().any(|name| open.contains(&name.as_str())))
        };
        let words = format!("is in the partition {}", open.join(" or "));
        Ok(derived.require(
            Requirement { label: (key, value), ..requirement("partition", ("", ""), words) },
            false,
            is_member,
        ))
    }

    fn reservations(&self, site: Site<'_>, limit_ms: Option<i64>, for_gpus: bool, derived: &mut Derived) -> Found {
        const RULE: &str = "reservation";
        let Barriers { reservations, now_ms, .. } = site.barriers;
        let holds = |reservation: &Reservation, node: usize| reservation.nodes.contains(&site.nodes[node].name);
        let is_own = |reservation: &&Reservation| {
            self.reservations.iter().any(|own| *own == reservation.name || reservation.name == UNLISTED)
        };
        let own = Vec::from_iter(reservations.iter().filter(is_own));
        let active = Vec::from_iter(own.iter().filter(|own| own.is_active));
        match own.first().filter(|_| own.iter().all(|own| !own.is_flexible && !own.nodes.is_empty())) {
            Some(_) if !active.is_empty() => {
                let names = Vec::from_iter(active.iter().map(|own| own.name.as_str()));
                let words = format!("is in its reservation {}", names.join(" or "));
                let inside = requirement(RULE, (&format!("reservation({})", names.join(",")), "inside"), words);
                Ok(derived.require(inside, false, |node| active.iter().any(|own| holds(own, node))))
            }
            Some(own) => Err(Hold { rule: RULE, message: format!("its reservation {} has not begun", own.name) }),
            None => {
                let barring: Vec<&Reservation> =
                    reservations.iter().filter(|other| !is_own(other) && other.meets(*now_ms, limit_ms)).collect();
                let names: Vec<&str> = barring.iter().map(|reservation| reservation.name.as_str()).collect();
                let words = format!("is not reserved for {}", names.join(" or "));
                let outside = requirement(RULE, (&format!("reservation({})", names.join(",")), "outside"), words);
                Ok(derived
                    .require(outside, for_gpus, |node| !barring.iter().any(|reservation| holds(reservation, node))))
            }
        }
    }
}

/// A requirement, if one bars any node, or else what holds the job.
type Found = std::result::Result<Option<Arc<Requirement>>, Hold>;

/// Slurm reads `&` and `|` from left to right, with parentheses first.
fn satisfies(expression: &str, features: &[String]) -> bool {
    // For each open group, its value so far and whether "or" joins what comes next.
    let mut groups = vec![(true, false)];
    let join = |groups: &mut Vec<(bool, bool)>, next: bool| {
        if let Some((value, is_or)) = groups.last_mut() {
            *value = if *is_or { *value || next } else { *value && next };
        }
    };
    for piece in expression.split_inclusive(['&', ',', '|', '(', ')', '[', ']']) {
        let word = piece.trim_end_matches(['&', ',', '|', '(', ')', '[', ']']);
        if let Some(name) = word.split('*').next().filter(|name| !name.is_empty()) {
            join(&mut groups, features.iter().any(|feature| feature == name));
        }
        match &piece[word.len()..] {
            "(" | "[" => groups.push((true, false)),
            ")" | "]" if groups.len() > 1 => {
                let inner = groups.pop().is_some_and(|group| group.0);
                join(&mut groups, inner);
            }
            mark => groups.last_mut().into_iter().for_each(|group| group.1 = mark == "|"),
        }
    }
    groups[0].0
}
