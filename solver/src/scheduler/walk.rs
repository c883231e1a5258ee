//! One walk through the queue. It visits the first gang of each class, and others only where it is told to.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Bound;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::constraints::quota;
use crate::state::cluster::ClusterState;
use crate::state::gang::{GangId, TeamId};
use crate::state::queue::{Queue, QueueKey};

/// What decides between teams: age, how far it would borrow, priority, a reservation, and then the fair share.
type Turn = Reverse<(i64, u8, Reverse<i32>, u8, SmallVec<[u128; 1]>, QueueKey, TeamId)>;

#[derive(Default)]
struct Cursor {
    /// The last of the classes' first gangs that has had its turn.
    after: Option<QueueKey>,
    /// Other gangs that are to have one.
    followers: BinaryHeap<Reverse<QueueKey>>,
    /// Gangs that take the team's next turns, the first last.
    promoted: Vec<GangId>,
}

/// Gangs may leave the queue meanwhile, but none may join it.
pub(super) struct Walk {
    turns: BinaryHeap<Turn>,
    cursors: FxHashMap<TeamId, Cursor>,
    /// The teams whose next turns are yet to be listed.
    unlisted: SmallVec<[TeamId; 4]>,
    followed: FxHashSet<GangId>,
}

impl Walk {
    pub fn new(state: &ClusterState) -> Self {
        let (turns, cursors, followed) = Default::default();
        Self { turns, cursors, followed, unlisted: state.queue().teams().collect() }
    }

    /// The team and the key whose turn is next.
    pub fn peek(&mut self, state: &ClusterState) -> Option<(TeamId, QueueKey)> {
        // With one team there is nothing to weigh.
        let is_alone = self.turns.is_empty() && self.unlisted.len() == 1;
        for team in self.unlisted.drain(..) {
            let Some(key) = self.cursors.entry(team).or_default().next(state.queue(), team) else { continue };
            self.turns.push(if is_alone {
                Reverse((0, 0, key.priority, 0, SmallVec::new(), key, team))
            } else {
                turn(state, team, key)
            });
        }
        // A start also changes the standing of its team's siblings.
        while let Some(first @ &Reverse((.., key, team))) = self.turns.peek()
            && !is_alone
            && state.teams()[team].lineage.len() > 1
            && let now = turn(state, team, key)
            && now != *first
        {
            self.turns.pop();
            self.turns.push(now);
        }
        self.turns.peek().map(|Reverse((.., key, team))| (*team, *key))
    }

    /// Takes the turn just peeked at, and gives its gang.
    pub fn take(&mut self) -> Option<GangId> {
        let Reverse((.., key, team)) = self.turns.pop()?;
        self.unlisted.push(team);
        let cursor = self.cursors.get_mut(&team)?;
        if let Some(id) = cursor.promoted.pop() {
            return Some(id);
        }
        if cursor.followers.peek() == Some(&Reverse(key)) {
            cursor.followers.pop();
        } else {
            cursor.after = Some(key);
        }
        Some(key.gang)
    }

    /// Gives a turn to a gang that is not the first of its class. It gets only one, since two can lead to each other.
    pub fn follow(&mut self, team: TeamId, key: Option<QueueKey>) {
        let key = key.filter(|key| self.followed.insert(key.gang));
        self.cursors.entry(team).or_default().followers.extend(key.map(Reverse));
    }

    /// Lets these gangs take a team's next turns, in this order.
    pub fn promote(&mut self, team: TeamId, gangs: Vec<GangId>) {
        self.cursors.entry(team).or_default().promoted = gangs.into_iter().rev().collect();
    }
}

fn turn(state: &ClusterState, team: TeamId, key: QueueKey) -> Turn {
    // Past use decides who is next, and so who reserves. A reservation must not decide that in turn.
    let reserved_as = if state.rules.usage_half_life_ms.is_some() { 0 } else { key.reserved_as };
    let (distance, shares) =
        (quota::borrowing_distance(state, key.gang), state.teams().shares(team, &state.rules, state.now_ms));
    Reverse((key.aged_ms, distance, key.priority, reserved_as, shares, key, team))
}

impl Cursor {
    fn next(&mut self, queue: &Queue, team: TeamId) -> Option<QueueKey> {
        let head = queue.heads(team, self.after.map_or(Bound::Unbounded, Bound::Excluded)).next();
        head.into_iter().chain(self.followers.peek().map(|follower| follower.0)).min()
    }
}
