//! The starting waste table: what it costs to leave a GPU at each level.
//!
//! A gap is wasted if no job fits it, but also if more such gaps arise than jobs come to fill them. A quick
//! rehearsal, with nothing but shares and identical GPUs, shows which gaps pile up.

use super::rule::{LEVELS, WASTED_MILLI};
use super::workload::Workload;
use crate::base::random::Stream;

const WHOLE: usize = LEVELS - 1;
/// With fewer sharing jobs known, their mix is too uncertain to rehearse.
const MIN_JOBS: u64 = 32;
const MAX_ARRIVALS: u64 = 8192;
/// Gaps are counted by the hundredth.
const LEVELS_PER_PILE: usize = 10;
/// A gap costs a whole GPU more when its pile has one for this many arrivals.
const ARRIVALS_PER_GAP: usize = 32;
/// Each rehearsal starts from this many sixteenths of the plain table. Less can pack better, or far worse.
const SIXTEENTHS: [i32; 5] = [8, 6, 4, 3, 2];

pub(crate) fn table(workload: &Workload) -> Vec<i32> {
    let mut jobs_of_size = [0; LEVELS];
    for &(shape, workers) in workload.shapes.iter().filter(|(shape, _)| !shape.demand.is_whole()) {
        jobs_of_size[workload.demand(shape).part_milli as usize] += workers * u64::from(shape.demand.count);
    }
    let (plain, jobs) = (plain_table(&jobs_of_size), jobs_of_size[1..].iter().sum::<u64>());
    if jobs < MIN_JOBS {
        return plain;
    }
    let arrivals = arrivals(&jobs_of_size, (8 * jobs).min(MAX_ARRIVALS) as usize);
    let smallest = jobs_of_size.iter().skip(1).position(|&jobs| jobs > 0).map_or(0, |at| at + 1);
    let rehearsed = SIXTEENTHS.map(|sixteenths| {
        let part = |(level, cost): (usize, &i32)| if level < smallest { *cost } else { cost * sixteenths / 16 };
        rehearse(&arrivals, &plain.iter().enumerate().map(part).collect::<Vec<_>>())
    });
    let gpus_opened = |table: &Vec<i32>| {
        let mut gaps = Gaps::default();
        arrivals.iter().filter(|&&size| gaps.place(size, table) == WHOLE).count()
    };
    std::iter::once(plain).chain(rehearsed).min_by_key(gpus_opened).expect("there are candidates")
}

/// A level is wasted as often as a sharing job is too large for it.
fn plain_table(jobs_of_size: &[u64; LEVELS]) -> Vec<i32> {
    // One imagined job of any size keeps the table sensible while few are known.
    let weights = jobs_of_size.map(|jobs| jobs * LEVELS as u64 + 1);
    let all: u64 = weights.iter().sum();
    let mut too_large = all;
    let cost = |(level, weight): (usize, &u64)| {
        too_large -= weight;
        (level as u64 * WASTED_MILLI as u64 * too_large / all) as i32
    };
    weights.iter().enumerate().map(cost).collect()
}

/// Sizes in the workload's proportions, shuffled.
fn arrivals(jobs_of_size: &[u64; LEVELS], count: usize) -> Vec<usize> {
    let (all, mut passed, mut sizes) = (jobs_of_size[1..].iter().sum::<u64>(), 0, Vec::with_capacity(count));
    for (size, jobs) in jobs_of_size.iter().enumerate().skip(1) {
        passed += jobs;
        sizes.resize((passed * count as u64 / all) as usize, size);
    }
    (1..count).for_each(|at| sizes.swap(at, Stream::new(0).below(at as u32, at + 1)));
    sizes
}

/// Places the arrivals while each gap's cost follows the size of its pile, and gives the costs at the end.
fn rehearse(arrivals: &[usize], base: &[i32]) -> Vec<i32> {
    let (mut table, mut gaps, mut piles) = (base.to_vec(), Gaps::default(), [0; WHOLE / LEVELS_PER_PILE]);
    let whole_cost = WHOLE as i32 * WASTED_MILLI;
    for &size in arrivals {
        let level = gaps.place(size, &table);
        for (level, change) in [(level, -1), (level - size, 1)].into_iter().filter(|(level, _)| level % WHOLE != 0) {
            let pile = level / LEVELS_PER_PILE;
            piles[pile] += change;
            let rise = whole_cost * piles[pile] * ARRIVALS_PER_GAP as i32 / arrivals.len() as i32;
            for level in pile * LEVELS_PER_PILE..(pile + 1) * LEVELS_PER_PILE {
                table[level] = (base[level] + rise).min(level as i32 * WASTED_MILLI);
            }
        }
    }
    table
}

/// The partly used GPUs of an endless cluster: each level, ascending, with how many stand at it.
#[derive(Default)]
struct Gaps(Vec<(usize, u32)>);

impl Gaps {
    /// Places one job where the cost rises least, and gives the level that it took from.
    fn place(&mut self, size: usize, table: &[i32]) -> usize {
        let mut best = (table[WHOLE - size], self.0.len());
        for (at, &(level, _)) in self.0.iter().enumerate().rev().take_while(|(_, gap)| gap.0 >= size) {
            best = best.min((table[level - size] - table[level], at));
        }
        let level = self.0.get(best.1).map_or(WHOLE, |gap| gap.0);
        match self.0.get_mut(best.1) {
            Some((_, 1)) => drop(self.0.remove(best.1)),
            Some((_, gpus)) => *gpus -= 1,
            None => {}
        }
        match self.0.binary_search_by_key(&(level - size), |gap| gap.0) {
            Ok(at) => self.0[at].1 += 1,
            Err(at) => self.0.insert(at, (level - size, 1)),
        }
        level
    }
}
