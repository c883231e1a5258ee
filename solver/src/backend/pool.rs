//! Freed buffers, kept for the next request.

use std::collections::VecDeque;

const MAX_IDLE_WORDS: usize = 64 << 20;
const MAX_IDLE_BUFFERS: usize = 256;

/// Idle allocations with their sizes, oldest first.
pub(super) struct Pool<T> {
    idle: VecDeque<(usize, T)>,
    idle_words: usize,
}

/// Rounds up by at most a quarter, so that requests of similar size share allocations.
pub(super) fn size_class(words: usize) -> usize {
    words.next_multiple_of((words.next_power_of_two() / 8).max(64))
}

impl<T> Pool<T> {
    pub fn new() -> Self {
        Self { idle: VecDeque::new(), idle_words: 0 }
    }

    pub fn take(&mut self, words: usize) -> Option<T> {
        let position = self.idle.iter().rposition(|&(size, _)| size == words)?;
        self.idle_words -= words;
        self.idle.remove(position).map(|(_, memory)| memory)
    }

    pub fn put(&mut self, words: usize, memory: T) {
        if words > MAX_IDLE_WORDS {
            return;
        }
        self.idle.push_back((words, memory));
        self.idle_words += words;
        while self.idle_words > MAX_IDLE_WORDS || self.idle.len() > MAX_IDLE_BUFFERS {
            self.idle_words -= self.idle.pop_front().map_or(0, |(size, _)| size);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reuses_by_size_and_drops_the_oldest_when_full() {
        let mut pool = Pool::new();
        let half = MAX_IDLE_WORDS / 2;
        for name in ["a", "b", "c"] {
            pool.put(half, name);
        }
        assert_eq!(pool.take(64), None);
        assert_eq!([pool.take(half), pool.take(half), pool.take(half)], [Some("c"), Some("b"), None]);
    }

    #[test]
    fn size_classes_waste_little() {
        assert_eq!([1, 64, 65, 1025, 1 << 20].map(size_class), [64, 64, 128, 1280, 1 << 20]);
    }
}
