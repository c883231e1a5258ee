//! Finds the parts of a proposal that the changes since its view may have made wrong.
//!
//! It errs towards a conflict, since the scheduler then decides again. A release is never one: it only adds room.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::ledger::Ledger;
use super::{Booking, Proposal};
use crate::model::{Action, Job, Outcome, WHOLE_GPU_MILLI};
use crate::model::{Team, TeamTree};

/// Something that a part relies on to hold no more than the search assumed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Claim<'a> {
    Node(&'a str),
    Job(&'a str),
    Gang(&'a str),
    Group(&'a str),
    /// The labels of all nodes, by which a group's workers are counted.
    Labels,
    /// The topmost team above one that has a parent or a bound on a model.
    Family(&'a str),
}

#[derive(Default)]
struct Part<'a> {
    claims: Vec<Claim<'a>>,
    /// What stays taken if its evictions and moves are not made, and the teams that it stays taken by.
    vacates: Vec<Claim<'a>>,
    victim_teams: Vec<&'a str>,
    /// Its team, and what it adds to that.
    usage: (&'a str, Usage),
}

/// GPUs in thousandths.
#[derive(Clone, Copy, Default)]
struct Usage {
    all: u64,
    not_preemptible: u64,
}

/// What holds more than the search assumed.
#[derive(Default)]
struct Changes<'a> {
    claims: HashSet<Claim<'a>>,
    teams: HashSet<&'a str>,
}

/// For each part, whether it must be decided again.
pub(super) fn find(ledger: &Ledger, proposal: &Proposal) -> Vec<bool> {
    let mut conflicts = vec![false; proposal.freeing_part() + 1];
    let families = &Families::new(&ledger.settings.options.rules.teams);
    let mut changes = Changes::since(proposal, ledger, families);
    if changes.claims.is_empty() {
        return conflicts;
    }
    let (parts, running) = (parts(ledger, proposal, families), usage_of_bounded_teams(ledger));
    // A part may use room that another's victims leave, so one conflict can bring others.
    loop {
        let (mut usage, mut is_settled, has_conflicts) = (running.clone(), true, conflicts.contains(&true));
        for (number, part) in parts.iter().enumerate() {
            let (team, added) = part.usage;
            // A job that is placed again could go to a node that the moves free.
            let is_new_conflict = !conflicts[number]
                && (has_conflicts && number == proposal.freeing_part()
                    || part.claims.iter().any(|claim| changes.claims.contains(claim))
                    || changes.teams.contains(team) && usage.get_mut(team).is_some_and(|team| !team.try_add(added)));
            if is_new_conflict {
                (conflicts[number], is_settled) = (true, false);
                changes.claims.extend(&part.vacates);
                changes.teams.extend(&part.victim_teams);
            }
        }
        if is_settled {
            return conflicts;
        }
    }
}

impl<'a> Changes<'a> {
    fn since(proposal: &'a Proposal, ledger: &'a Ledger, families: &Families<'a>) -> Self {
        let (view, mut changes) = (proposal.view(), Self::default());
        for node in view.nodes.iter().filter(|&node| ledger.node(&node.name).is_none_or(|now| now.1 != node)) {
            changes.claims.extend([Claim::Node(&node.name), Claim::Labels]);
        }
        let mut seen = view.jobs.iter().peekable();
        for (number, booking) in &ledger.jobs {
            while seen.next_if(|old| old.0 < *number).is_some() {}
            let is_same = |old: &Arc<Booking>| Arc::ptr_eq(old, booking) || old.takes_the_same(booking);
            if !seen.peek().is_some_and(|old| old.0 == *number && is_same(&old.1)) {
                changes.claims.extend(booking.seats.iter().map(|seat| Claim::Node(&seat.place.node)));
                changes.claims.extend(names(&booking.job).chain(families.claims(&booking.job)));
                changes.teams.insert(&booking.job.terms().team);
            }
        }
        changes
    }
}

/// The teams whose bounds a sum of their own GPUs cannot judge.
struct Families<'a> {
    teams: &'a [Team],
    tree: TeamTree,
    /// By position, whether a team has children or a bound on a model.
    is_intricate: Vec<bool>,
}

impl<'a> Families<'a> {
    fn new(teams: &'a [Team]) -> Self {
        let (tree, mut is_intricate) =
            (TeamTree::new(teams), Vec::from_iter(teams.iter().map(|team| team.bounded_models().next().is_some())));
        tree.lineages.iter().flat_map(|lineage| &lineage[1..]).for_each(|&parent| is_intricate[parent] = true);
        Self { teams, tree, is_intricate }
    }

    /// What a job counts in, with others.
    fn claims(&self, job: &'a Job) -> impl Iterator<Item = Claim<'a>> + use<'a> {
        let top = self.tree.lineage(&job.terms().team).last().filter(|&&top| self.is_intricate[top]);
        let family = top.map(|&top| Claim::Family(&self.teams[top].name));
        family.into_iter().chain(job.terms().group.as_deref().map(Claim::Group))
    }
}

fn names(job: &Job) -> impl Iterator<Item = Claim<'_>> {
    job.terms().gang.as_deref().map(Claim::Gang).into_iter().chain([Claim::Job(&job.name)])
}

fn parts<'a>(ledger: &'a Ledger, proposal: &'a Proposal, families: &Families<'a>) -> Vec<Part<'a>> {
    let mut parts = Vec::from_iter((0..=proposal.freeing_part()).map(|_| Part::default()));
    for (Booking { job, .. }, answer) in proposal.search.jobs.iter().zip(&proposal.answers) {
        let part = &mut parts[answer.part];
        part.claims.extend(job.terms().gang.as_deref().map(Claim::Gang));
        if let Outcome::Placed(placements) = &answer.outcome {
            part.claims.extend(placements.iter().map(|to| Claim::Node(&proposal.view().nodes[to.node].name)));
            part.claims.extend(
                families
                    .claims(job)
                    .chain((job.terms().group.is_some() || !job.terms().max_per.is_empty()).then_some(Claim::Labels)),
            );
            part.usage.0 = &job.terms().team;
            part.usage.1.add(job, placements.len());
        }
    }
    for (part, step) in proposal.steps.iter().filter(|(_, step)| step.action != Action::Start) {
        let (part, from) = (&mut parts[*part], step.from.as_ref().unwrap_or(&step.seat.place));
        part.claims.extend([Claim::Node(&from.node), Claim::Node(&step.seat.place.node)]);
        if let Some((_, victim)) = ledger.job(&step.job) {
            part.claims.extend(names(&victim.job));
            part.vacates.extend(names(&victim.job).chain([Claim::Node(&from.node)]));
            part.vacates.extend(families.claims(&victim.job));
            part.claims.extend(victim.job.terms().group.as_deref().map(Claim::Group));
            part.victim_teams.push(&victim.job.terms().team);
        }
    }
    parts[proposal.freeing_part()].claims.extend(proposal.freed_nodes.iter().map(|node| Claim::Node(node)));
    parts
}

#[derive(Clone, Copy)]
struct BoundedUsage {
    used: Usage,
    max: Usage,
}

fn usage_of_bounded_teams(ledger: &Ledger) -> HashMap<&str, BoundedUsage> {
    let mut usage = HashMap::new();
    for team in &ledger.settings.options.rules.teams {
        if team.limit_gpu_milli.or(team.quota_gpu_milli).is_some() {
            let [all, not_preemptible] =
                [team.limit_gpu_milli, team.quota_gpu_milli].map(|max| max.unwrap_or(u64::MAX));
            usage.insert(&*team.name, BoundedUsage { used: Usage::default(), max: Usage { all, not_preemptible } });
        }
    }
    if !usage.is_empty() {
        for Booking { job, seats, .. } in ledger.jobs.values().map(Arc::as_ref) {
            usage.get_mut(&*job.terms().team).into_iter().for_each(|team| team.used.add(job, seats.len()));
        }
    }
    usage
}

impl Usage {
    /// Counts a request by memory as a whole GPU, which is the most that it can be.
    fn add(&mut self, job: &Job, workers: usize) {
        let is_whole = job.terms().exclusive || job.gpus.memory_mib.is_some();
        let share_milli = if is_whole { WHOLE_GPU_MILLI } else { job.gpus.share_milli };
        let gpu_milli = u64::from(job.gpus.count * share_milli) * workers as u64;
        self.all += gpu_milli;
        self.not_preemptible += if job.terms().preemptible { 0 } else { gpu_milli };
    }
}

impl BoundedUsage {
    fn try_add(&mut self, added: Usage) -> bool {
        let (all, not_preemptible) = (self.used.all + added.all, self.used.not_preemptible + added.not_preemptible);
        let fits = (added.all == 0 || all <= self.max.all)
            && (added.not_preemptible == 0 || not_preemptible <= self.max.not_preemptible);
        if fits {
            self.used = Usage { all, not_preemptible };
        }
        fits
    }
}
