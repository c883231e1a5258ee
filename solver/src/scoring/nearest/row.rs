//! A node or a job in a few words, and the best nodes found for a job.

use bytemuck::{Pod, Zeroable};

use super::space::Point;
use crate::state::capacity::FreeCapacity;
use crate::state::fleet::Fleet;
use crate::state::shapes::Shape;

/// In every node's models, and in those of a job that accepts any.
const ANY_MODEL: i32 = i32::MIN;

/// What a node has, or what a job needs. A job fits only where its row is covered, though not everywhere there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Row {
    /// CPU, memory, the [reach](crate::state::capacity::Summary::reach_milli) and the memory of one GPU.
    pub amounts: [i32; 4],
    /// A bit for each model. Models can share one.
    pub models: i32,
    pub point: Point,
}

impl Row {
    /// Covers no job.
    pub const CLOSED: Self = Self { amounts: [-1; 4], models: 0, point: [0; 4] };

    pub fn of_node(fleet: &Fleet, free: &FreeCapacity, node: usize, point: Point) -> Self {
        let summary = free.summary(fleet, node);
        Self {
            amounts: [free.cpu_milli[node], free.memory_mib[node], summary.reach_milli, summary.gpu_memory_mib],
            models: ANY_MODEL | model_bits(fleet.cards_of(node).iter().map(|card| card.model)),
            point,
        }
    }

    #[inline]
    pub fn of_job(shape: Shape, point: Point) -> Self {
        let demand = shape.demand;
        Self {
            amounts: [shape.cpu_milli, shape.memory_mib, demand.reach_milli() as i32, demand.memory_mib as i32],
            models: demand.models.as_ref().map_or(ANY_MODEL, |ids| model_bits(ids.iter().copied())),
            point,
        }
    }

    pub fn is_closed(&self) -> bool {
        self.amounts[0] < 0
    }

    /// The squared distance.
    pub fn score(&self, other: &Self) -> i32 {
        self.point.iter().zip(other.point).map(|(&a, b)| i32::from(a - b).pow(2)).sum()
    }
}

fn model_bits(models: impl Iterator<Item = u32>) -> i32 {
    models.fold(0, |bits, model| bits | 1 << (model % 31))
}

/// A node and its score.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Hit {
    pub score: i32,
    pub node: u32,
}

impl Hit {
    /// An empty place in a list of the best, which every node beats.
    pub const NONE: Self = Self { score: i32::MAX, node: 0 };

    pub fn is_some(&self) -> bool {
        self.score != Self::NONE.score
    }
}

/// One job's search. It keeps the lowest scores in order; of equal ones, those offered first.
pub(crate) struct Ranking<'a, F> {
    pub job: &'a Row,
    best: &'a mut [Hit],
    fits: F,
    /// The score to beat.
    pub bar: i32,
}

impl<'a, F: Fn(usize) -> bool> Ranking<'a, F> {
    #[inline(always)]
    pub fn new(job: &'a Row, best: &'a mut [Hit], fits: F) -> Self {
        best.fill(Hit::NONE);
        Self { job, best, fits, bar: Hit::NONE.score }
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.bar != Hit::NONE.score
    }

    #[inline(always)]
    pub fn offer(&mut self, hit: Hit) {
        if hit.score >= self.bar || !(self.fits)(hit.node as usize) {
            return;
        }
        let last = self.best.len() - 1;
        let mut place = last;
        while place > 0 && self.best[place - 1].score > hit.score {
            self.best[place] = self.best[place - 1];
            place -= 1;
        }
        self.best[place] = hit;
        self.bar = self.best[last].score;
    }

    /// Offers each of these nodes, of which `rows` holds all.
    pub fn offer_each(&mut self, rows: &[Row], nodes: &[u32]) {
        for &node in nodes {
            self.offer(Hit { score: self.job.score(&rows[node as usize]), node });
        }
    }
}
