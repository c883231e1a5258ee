//! Gangs start and stop whole, or within their bounds, and keep together.

use std::collections::HashMap;

use super::{Audit, Fate, Rule};
use crate::model::{Placement, Problem, quoted};

/// The jobs' positions, gang by gang. A job with no `gang` is one by itself.
pub(super) struct Gangs {
    rows: Vec<usize>,
    /// For each job, the first row of its gang.
    leaders: Vec<usize>,
}

pub(super) fn rows_of_each(problem: &Problem) -> Gangs {
    let mut first_rows = HashMap::new();
    let leaders: Vec<usize> = (problem.jobs().iter().enumerate())
        .map(|(row, job)| job.terms().gang.as_ref().map_or(row, |name| *first_rows.entry(name).or_insert(row)))
        .collect();
    let mut rows: Vec<usize> = (0..leaders.len()).collect();
    rows.sort_by_key(|&row| leaders[row]);
    Gangs { rows, leaders }
}

impl Gangs {
    pub fn iter(&self) -> impl Iterator<Item = &[usize]> {
        self.rows.chunk_by(|&a, &b| self.leaders[a] == self.leaders[b])
    }
}

impl<'a> Audit<'a> {
    pub(super) fn check_gang(&mut self, rows: &[usize]) {
        let is_changed = rows.iter().any(|&row| self.fates[row].action().is_some());
        if is_changed && !rows.iter().any(|&row| matches!(self.fates[row], Fate::Unknown)) {
            match self.job(rows[0]).terms().min_workers {
                Some(least) => self.check_elastic(rows, least as usize),
                None => self.check_rigid(rows),
            }
            self.check_together(rows);
        }
    }

    /// The node of each of its workers, once the answer is carried out.
    pub(super) fn nodes_after(&self, rows: &[usize]) -> impl Iterator<Item = usize> {
        rows.iter().flat_map(|&row| {
            let home = self.home(row).filter(|_| matches!(self.fates[row], Fate::Stays)).map(|(node, _)| node);
            self.new_places(row).iter().map(|placement| placement.node).chain(home)
        })
    }

    pub(super) fn label(&self, node: usize, key: &str) -> Option<&'a String> {
        self.problem.nodes().get(node)?.labels.get(key)
    }

    pub(super) fn new_places(&self, row: usize) -> &[Placement] {
        match &self.fates[row] {
            Fate::Starts(placements) => placements,
            Fate::Moves(placement) => std::slice::from_ref(placement),
            _ => &[],
        }
    }

    fn check_rigid(&mut self, rows: &[usize]) {
        for &row in rows {
            let (workers, placed) = (self.job(row).workers as usize, self.new_places(row).len());
            if matches!(self.fates[row], Fate::Starts(_)) && placed != workers {
                self.report(Rule::Gang, row, &format!("has {workers} worker(s), but {placed} are placed"));
            }
        }
        let find = |wanted: fn(&Fate) -> bool| rows.iter().copied().find(|&row| wanted(&self.fates[row]));
        let (evicted, waiting) =
            (find(|fate| matches!(fate, Fate::Evicted)), find(|fate| matches!(fate, Fate::Waits(_))));
        let starts = find(|fate| matches!(fate, Fate::Starts(_))).is_some();
        if let Some(row) = evicted.filter(|_| self.nodes_after(rows).count() > 0) {
            self.report(Rule::Gang, row, "is evicted, while others of its gang run");
        }
        if let Some(row) = waiting.filter(|_| starts) {
            self.report(Rule::Gang, row, "waits, while others of its gang start");
        }
    }

    fn check_elastic(&mut self, rows: &[usize], least: usize) {
        for &row in rows {
            let (workers, placed) = (self.job(row).workers as usize, self.new_places(row).len());
            if matches!(self.fates[row], Fate::Starts(_)) && !(1..=workers).contains(&placed) {
                self.report(Rule::Elastic, row, &format!("has {workers} worker(s), but {placed} are placed"));
            }
        }
        let workers = self.nodes_after(rows).count();
        if (1..least).contains(&workers) {
            self.report(Rule::Elastic, rows[0], &format!("is left with {workers} worker(s), and needs {least}"));
        }
    }

    /// Rows that already run apart are not the answer's fault: new workers need only join one of them.
    fn check_together(&mut self, rows: &[usize]) {
        let Some(key) = &self.job(rows[0]).terms().require_same else { return };
        let new = rows.iter().flat_map(|&row| self.new_places(row)).map(|placement| self.label(placement.node, key));
        let mut values: Vec<_> = new.collect();
        values.dedup();
        let staying = rows.iter().filter(|&&row| matches!(self.fates[row], Fate::Stays));
        let old: Vec<_> = staying.filter_map(|&row| self.home(row)).map(|(node, _)| self.label(node, key)).collect();
        let is_together = match values[..] {
            [] => true,
            [value] => value.is_some() && (old.is_empty() || old.contains(&value)),
            _ => false,
        };
        if !is_together {
            self.report(Rule::Topology, rows[0], &format!("has workers that do not share one {}", quoted(key)));
        }
    }
}
