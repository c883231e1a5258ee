//! Judges the jobs left out, against the cluster as it ends up and as it would be if empty.

use std::collections::BTreeMap;

use super::accounts::{Account, Accounts};
use super::ledger::{Ledger, gpus_of, matches_selector};
use super::peers::Census;
use super::search::{self, Cluster};
use super::slowdown::conduct;
use super::{Audit, Excuse, Fate, Rule};
use crate::model::{Job, ReasonCode, Rules, quoted};

/// The rows of one gang that wait.
struct Claim<'g> {
    gang: &'g [usize],
    /// Where those rows lie in the list of all that wait.
    rows: std::ops::Range<usize>,
    /// The fewest workers that could start.
    least: u32,
    /// Whether others of the gang run, or did.
    is_growth: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Room {
    None,
    /// Whether workers of different shapes fit is bin packing, which no scheduler is held to solve.
    Perhaps,
    /// With some of its workers on this node.
    On(usize),
}

/// A job that waits, and the fewest of its workers that could start.
type Row<'a> = (usize, Excuse<'a>, u32);

impl<'a> Audit<'a> {
    pub(super) fn check_waiting(&mut self, gangs: &[&[usize]], holds_reservation: &dyn Fn(usize) -> bool) {
        let mut rows = Vec::new();
        let claims: Vec<Claim> = gangs.iter().filter_map(|gang| self.claim(gang, &mut rows)).collect();
        let shapes = search::group(rows.iter().map(|&(row, _, workers)| (self.job(row), workers)));
        let idle: Vec<Ledger> =
            self.problem.nodes().iter().map(|node| Ledger::ideal(node, self.bounds.as_ref())).collect();
        let [alone_now, alone_ever] = [&self.ledgers, &idle].map(|ledgers| Cluster::new(ledgers).room_for(&shapes));
        let is_scheduled = *self.rules != Rules::default() || self.problem.jobs().iter().any(|job| job.terms.is_some());
        let holders: Vec<usize> =
            rows.iter().map(|row| row.0).filter(|&row| is_scheduled && holds_reservation(row)).take(2).collect();
        let (mut now_census, idle_accounts) = (self.census.take(), Accounts::new(self.problem, self.rules));
        let mut idle_census = now_census.as_ref().map(Census::idle);
        for claim in claims {
            let (span, rows) = (claim.rows.clone(), &rows[claim.rows.clone()]);
            let now = self.room(&claim, rows, &alone_now[span.clone()], &self.ledgers);
            let ever = if claim.is_growth { Room::Perhaps } else { self.room(&claim, rows, &alone_ever[span], &idle) };
            let [quota_now, quota_ever] = self.quota_forbids(&claim, rows);
            let is_held = rows.iter().any(|row| self.job(row.0).hold().is_some());
            let (now, ever) = match is_held {
                true => (Room::Perhaps, Room::Perhaps),
                false => (
                    self.under_rules(
                        now,
                        &claim,
                        rows,
                        (&self.ledgers, &self.accounts),
                        now_census.as_mut().map(|census| (census, true)),
                    ),
                    self.under_rules(
                        ever,
                        &claim,
                        rows,
                        (&idle, &idle_accounts),
                        idle_census.as_mut().map(|census| (census, false)),
                    ),
                ),
            };
            for &(row, excuse, _) in rows {
                let says = |code: ReasonCode| excuse.code == Some(code.name());
                let is_excused = (says(ReasonCode::Quota) && quota_now)
                    || (says(ReasonCode::Reserved) && holders.iter().any(|&holder| holder != row));
                let ever = if says(ReasonCode::Quota) && quota_ever { Room::Perhaps } else { ever };
                self.judge(row, excuse, if is_excused { Room::Perhaps } else { now }, ever);
            }
        }
    }

    fn judge(&mut self, row: usize, excuse: Excuse, now: Room, ever: Room) {
        let nodes = self.problem.nodes();
        let on = |node: usize| format!("on node {}", quoted(&nodes[node].name));
        if !excuse.has_words {
            self.report(Rule::Reason, row, "is left out with no reason");
        }
        if let Room::On(node) = now {
            self.report(Rule::LeftOut, row, &format!("is left out, although it fits {}", on(node)));
        }
        match (excuse.permanent, ever) {
            (Some(true), Room::On(node)) => {
                self.report(Rule::Reason, row, &format!("is said never to fit, but would {} once free", on(node)));
            }
            (Some(false), Room::None) => self.report(Rule::Reason, row, "is said to fit later, but never would"),
            _ => {}
        }
    }

    /// Appends the gang's waiting rows, if it has any.
    fn claim<'g>(&self, gang: &'g [usize], rows: &mut Vec<Row<'a>>) -> Option<Claim<'g>> {
        let (first, min_workers) = (rows.len(), self.job(gang[0]).terms().min_workers);
        rows.extend(gang.iter().filter_map(|&row| match self.fates[row] {
            Fate::Waits(excuse) => Some((row, excuse, self.job(row).workers)),
            _ => None,
        }));
        let waiting = Some(&mut rows[first..]).filter(|waiting| !waiting.is_empty())?;
        let least = match min_workers {
            Some(least) => least.saturating_sub(self.nodes_after(gang).count() as u32).max(1),
            None => waiting.iter().map(|row| row.2).sum(),
        };
        if min_workers.is_some() {
            let workers = if gang.len() == 1 { least } else { 1 };
            waiting.iter_mut().for_each(|row| row.2 = workers);
        }
        let is_growth = waiting.len() < gang.len();
        Some(Claim { gang, rows: first..rows.len(), least, is_growth })
    }

    /// `alone` says where each row fits if the others and the labels are forgotten.
    fn room(&self, claim: &Claim, rows: &[Row], alone: &[Option<usize>], ledgers: &[Ledger]) -> Room {
        let terms = self.job(rows[0].0).terms();
        let misfits = alone.iter().filter(|node| node.is_none()).count();
        if misfits == rows.len() || (misfits > 0 && terms.min_workers.is_none()) {
            return Room::None;
        }
        if claim.gang.iter().any(|&row| matches!(self.fates[row], Fate::Evicted)) {
            return Room::Perhaps;
        }
        if let ([Some(node)], [_], None) = (alone, claim.gang, &terms.require_same) {
            return Room::On(*node);
        }
        let mut shapes: BTreeMap<_, (&Job, u32)> = BTreeMap::new();
        for job in rows.iter().map(|row| self.job(row.0)) {
            let shape = (
                gpus_of(job),
                job.cpu_milli,
                job.memory_mib,
                &job.models,
                job.device_filter(),
                &job.selector,
                conduct(job),
                &job.terms().resources,
                Vec::from_iter(job.needed_marks()),
            );
            shapes.entry(shape).or_insert((job, 0)).1 += job.workers;
        }
        let shapes: Vec<(&Job, u32)> = shapes.into_values().collect();
        let domains = self.domains(claim, ledgers);
        domains.iter().map(|nodes| room_among(nodes, ledgers, &shapes, claim.least)).max().unwrap_or(Room::None)
    }

    /// What is left of `by_amounts` under the rules between jobs and the bounds on models. Room is sure only if one
    /// job's workers find it one by one. The census comes with whether affinity and spread count.
    fn under_rules(
        &self,
        by_amounts: Room,
        claim: &Claim,
        rows: &[Row],
        (ledgers, accounts): (&[Ledger], &Accounts<'a>),
        census: Option<(&mut Census<'a>, bool)>,
    ) -> Room {
        let jobs = || rows.iter().map(|row| self.job(row.0));
        let mut census = census.filter(|(census, _)| jobs().any(|job| census.concerns(job)));
        if !matches!(by_amounts, Room::On(_)) || census.is_none() && !jobs().any(|job| accounts.bounds_models(job)) {
            return by_amounts;
        }
        let job = self.job(rows[0].0);
        for nodes in self.domains(claim, ledgers).into_iter().filter(|_| rows.len() == 1) {
            let mut places = Vec::new();
            for node in nodes.into_iter().filter(|&node| matches_selector(ledgers[node].node, job)) {
                let mut models = self.problem.nodes()[node].devices.iter().map(|device| device.model.as_str());
                let is_allowed =
                    !accounts.bounds_models(job) || models.all(|model| accounts.allows_model(job, model, claim.least));
                for _ in
                    (0..ledgers[node].workers_that_fit(job, claim.least - places.len() as u32)).filter(|_| is_allowed)
                {
                    if let Some((census, awaits)) = &mut census {
                        if census.broken_bound(job, node).is_some() || *awaits && census.unmet_rule(job, node).is_some()
                        {
                            break;
                        }
                        census.count(job, node, 1);
                    }
                    places.push(node);
                }
                if places.len() == claim.least as usize {
                    break;
                }
            }
            census.iter_mut().for_each(|(census, _)| places.iter().for_each(|&node| census.count(job, node, -1)));
            if places.len() == claim.least as usize {
                return Room::On(places[0]);
            }
        }
        Room::Perhaps
    }

    /// The sets of open nodes within one of which the gang's new workers must lie.
    fn domains(&self, claim: &Claim, ledgers: &[Ledger]) -> Vec<Vec<usize>> {
        let open = (0..ledgers.len()).filter(|&node| ledgers[node].is_open());
        let Some(key) = &self.job(claim.gang[0]).terms().require_same else { return vec![open.collect()] };
        let taken: Vec<_> = self.nodes_after(claim.gang).map(|node| self.label(node, key)).collect();
        let mut by_value: BTreeMap<&String, Vec<usize>> = BTreeMap::new();
        for (node, value) in open.filter_map(|node| Some((node, self.label(node, key)?))) {
            by_value.entry(value).or_default().push(node);
        }
        by_value.retain(|value, _| taken.iter().all(|taken| *taken == Some(*value)));
        by_value.into_values().collect()
    }

    /// Whether the team's bounds could keep the gang waiting at some step, and whether they always would.
    fn quota_forbids(&self, claim: &Claim, rows: &[Row]) -> [bool; 2] {
        let first = self.job(rows[0].0);
        let accounts = self.accounts.of(first, None);
        let each = rows.iter().map(|&(row, _, workers)| (self.accounts.gpu_milli(self.job(row)), u64::from(workers)));
        let gpu_milli = match first.terms().min_workers {
            Some(_) => each.map(|(gpu_milli, _)| gpu_milli).max().unwrap_or(0) * u64::from(claim.least),
            None => each.map(|(gpu_milli, workers)| gpu_milli * workers).sum(),
        };
        [1, 0].map(|is_held| {
            let after = |own: &Account| [own.holding.peak, own.holding.firm].map(|held| held * is_held + gpu_milli);
            gpu_milli > 0 && accounts.iter().any(|own| own.broken_bound(first, after(own)[0], after(own)[1]).is_some())
        })
    }
}

/// Room is sure if there is one shape, or if every shape has a node for each worker, whatever the others take.
fn room_among(nodes: &[usize], ledgers: &[Ledger], shapes: &[(&Job, u32)], least: u32) -> Room {
    let (mut most, mut is_ample, mut example) = (0, true, None);
    for &(job, workers) in shapes {
        let allowed = nodes.iter().filter(|&&node| matches_selector(ledgers[node].node, job));
        let fits = allowed.map(|&node| (node, ledgers[node].workers_that_fit(job, workers))).filter(|fit| fit.1 > 0);
        let fits: Vec<(usize, u32)> = fits.take(least.max(workers) as usize).collect();
        most += fits.iter().fold(0, |sum, fit| workers.min(sum + fit.1));
        is_ample &= fits.len() >= least as usize;
        example = example.or(fits.first().map(|fit| fit.0));
    }
    match example.filter(|_| most >= least) {
        Some(node) if is_ample || shapes.len() == 1 => Room::On(node),
        Some(_) => Room::Perhaps,
        None => Room::None,
    }
}
