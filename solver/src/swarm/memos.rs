//! Where each shape keeps its bounds on a GPU between two of its workers. Shapes that never overlap share a memo.

use std::ops::Range;

/// A memo takes up to 256 bytes for each particle.
const MAX_MEMOS: usize = 512;
/// For the shapes that come once, and those that find all other memos taken.
const COMMON_MEMO: u32 = 0;

pub(super) struct Memos {
    pub count: usize,
    pub of_shape: Vec<u32>,
    /// For each worker, how many stages earlier its shape wrote its memo; zero if the memo may be another shape's.
    pub gaps: Vec<u32>,
}

impl Memos {
    /// The groups cover the workers. A particle takes them in any order, so nothing is remembered across them.
    pub fn new(workers: &[u32], groups: &[Range<usize>], shapes: usize) -> Self {
        let mut memos = Self { count: 1, of_shape: vec![COMMON_MEMO; shapes], gaps: vec![0; workers.len()] };
        memos.assign(workers);
        for group in groups {
            let mut writers: Vec<Option<usize>> = vec![None; memos.count];
            for worker in group.clone() {
                let writer = writers[memos.of_shape[workers[worker] as usize] as usize].replace(worker);
                let own = writer.filter(|&writer| workers[writer] == workers[worker]);
                memos.gaps[worker] = own.map_or(0, |writer| (worker - writer) as u32);
            }
        }
        memos
    }

    /// A shape holds a memo from its first worker to its last.
    fn assign(&mut self, workers: &[u32]) {
        let (mut last_worker, mut has_come) = (vec![0; self.of_shape.len()], vec![false; self.of_shape.len()]);
        workers.iter().enumerate().for_each(|(worker, &shape)| last_worker[shape as usize] = worker);
        let mut free = Vec::new();
        for (worker, shape) in workers.iter().map(|&shape| shape as usize).enumerate() {
            let is_first = !std::mem::replace(&mut has_come[shape], true);
            if worker == last_worker[shape] {
                free.extend(Some(self.of_shape[shape]).filter(|&memo| memo != COMMON_MEMO));
            } else if is_first {
                if free.is_empty() && self.count < MAX_MEMOS {
                    free.push(self.count as u32);
                    self.count += 1;
                }
                self.of_shape[shape] = free.pop().unwrap_or(COMMON_MEMO);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shapes_share_a_memo_only_if_they_do_not_overlap() {
        let memos = Memos::new(&[0, 1, 0, 2, 3, 1, 3, 3], &[0..7, 7..8], 4);
        assert_eq!((memos.count, memos.of_shape), (3, vec![1, 2, COMMON_MEMO, 1]));
        assert_eq!(memos.gaps, [0, 0, 2, 0, 0, 4, 2, 0]);
    }

    #[test]
    fn shapes_beyond_the_last_memo_remember_nothing_across_each_other() {
        let shapes = MAX_MEMOS + 1;
        let workers = Vec::from_iter((0..2 * shapes).map(|worker| (worker % shapes) as u32));
        let memos = Memos::new(&workers, std::slice::from_ref(&(0..workers.len())), shapes);
        assert_eq!(memos.count, MAX_MEMOS);
        assert_eq!(memos.gaps[2 * shapes - 3..], [shapes as u32, 0, 0]);
    }
}
