//! What each team holds, and has held.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::fleet::Fleet;
use super::gang::{GangId, GangTerms, TeamId};
use super::shapes::Shape;
use crate::model::{Node, Rules, Team, TeamTree, WHOLE_GPU_MILLI};

/// Its amounts include those of the teams that are part of it.
pub(crate) struct Account {
    pub team: Team,
    /// Its position in the rules, if it is listed.
    pub position: Option<usize>,
    /// Itself, and then the teams that it is part of.
    pub lineage: SmallVec<[TeamId; 2]>,
    /// Its quota or else, to lend among them first, the sum of its children's.
    pub pooled_quota_milli: Option<u64>,
    pub gpu_milli: u64,
    /// The GPUs of its jobs that cannot be evicted.
    pub pinned_gpu_milli: u64,
    /// Its running gangs that may be evicted, by priority. Kept only for a team with a limit.
    pub preemptible: BTreeSet<(i32, GangId)>,
    cpu_milli: u64,
    memory_mib: u64,
    /// The faded mean of its GPUs in thousandths, and when that was so.
    past: (f64, Option<i64>),
}

pub(crate) struct Teams {
    pub tree: TeamTree,
    accounts: Vec<Account>,
    ids: FxHashMap<String, TeamId>,
    /// The cluster's GPUs in thousandths, CPU and memory.
    capacity: [u64; 3],
}

impl Account {
    fn past_milli(&self, rules: &Rules, now_ms: i64) -> f64 {
        let unfaded = self.past.1.map_or(1.0, |since_ms| rules.unfaded(now_ms - since_ms));
        self.past.0 * unfaded + self.gpu_milli as f64 * (1.0 - unfaded)
    }
}

impl Teams {
    pub fn new(fleet: &Fleet, rules: &Rules) -> Self {
        let sum = |amount: fn(&Node) -> u32| fleet.nodes().map(|node| u64::from(amount(node))).sum();
        let gpu_milli = fleet.cards.len() as u64 * u64::from(WHOLE_GPU_MILLI);
        let capacity = [gpu_milli, sum(|node| node.cpu_milli), sum(|node| node.memory_mib)];
        let mut teams =
            Self { tree: TeamTree::new(&rules.teams), accounts: Vec::new(), ids: FxHashMap::default(), capacity };
        teams.open_account("");
        let ids = Vec::from_iter(rules.teams.iter().map(|team| teams.id(&team.name)));
        for (position, (team, &id)) in rules.teams.iter().zip(&ids).enumerate() {
            teams[id].lineage = teams.tree.lineages[position].iter().map(|&at| ids[at]).collect();
            (teams[id].team, teams[id].position) = (team.clone(), Some(position));
            teams[id].pooled_quota_milli = teams.tree.pooled_quotas_milli[position];
        }
        for (name, &past_nano) in rules.past_use_nano.iter().filter(|_| rules.usage_half_life_ms.is_some()) {
            let id = teams.id(name);
            teams.for_lineage(id, |account| account.past.0 += past_nano as f64 / 1e6);
        }
        teams
    }

    pub fn len(&self) -> usize {
        self.accounts.len()
    }

    pub fn id(&mut self, name: &str) -> TeamId {
        // glibc compares two empty strings very slowly on AVX-512.
        if name.is_empty() { TeamId(0) } else { self.ids.get(name).copied().unwrap_or_else(|| self.open_account(name)) }
    }

    fn open_account(&mut self, name: &str) -> TeamId {
        let id = TeamId(self.accounts.len() as u32);
        self.accounts.push(Account {
            team: Team::new(name),
            position: None,
            lineage: smallvec![id],
            pooled_quota_milli: None,
            gpu_milli: 0,
            pinned_gpu_milli: 0,
            preemptible: BTreeSet::new(),
            cpu_milli: 0,
            memory_mib: 0,
            past: (0.0, None),
        });
        self.ids.insert(name.into(), id);
        id
    }

    /// A team's account, and then those of the teams that it is part of.
    pub fn lineage(&self, team: TeamId) -> impl DoubleEndedIterator<Item = &Account> + Clone {
        self[team].lineage.iter().map(|&id| &self[id])
    }

    pub(super) fn for_lineage(&mut self, team: TeamId, mut change: impl FnMut(&mut Account)) {
        for at in 0..self[team].lineage.len() {
            let id = self[team].lineage[at];
            change(&mut self[id]);
        }
    }

    /// The lineages of two teams, without the teams that both are in.
    pub fn branches(&self, one: TeamId, other: TeamId) -> [&[TeamId]; 2] {
        let lineages = [one, other].map(|team| self[team].lineage.as_slice());
        let shared = lineages[0].iter().rev().zip(lineages[1].iter().rev()).take_while(|(a, b)| a == b).count();
        lineages.map(|lineage| &lineage[..lineage.len() - shared])
    }

    /// Counts one worker in (`sign` 1) or out (-1).
    pub fn count(
        &mut self,
        terms: &GangTerms,
        (gpu_milli, shape): (u32, Shape),
        sign: i64,
        (rules, now_ms): (&Rules, i64),
    ) {
        let add = |held: &mut u64, amount: i64| *held = held.wrapping_add_signed(sign * amount);
        self.for_lineage(terms.team, |account| {
            if rules.usage_half_life_ms.is_some() {
                account.past = (account.past_milli(rules, now_ms), Some(now_ms));
            }
            add(&mut account.gpu_milli, gpu_milli.into());
            add(&mut account.pinned_gpu_milli, if terms.preemptible { 0 } else { gpu_milli.into() });
            add(&mut account.cpu_milli, shape.cpu_milli.into());
            add(&mut account.memory_mib, shape.memory_mib.into());
        });
    }

    /// Counts what a team has held for this long, up to the time at which it was counted in.
    pub fn add_past(&mut self, team: TeamId, gpu_milli: u64, held_ms: i64, rules: &Rules) {
        self.for_lineage(team, |account| account.past.0 += gpu_milli as f64 * (1.0 - rules.unfaded(held_ms)));
    }

    /// The past use that the rules gave is as of the first time that is known.
    pub fn start_clock(&mut self, now_ms: i64) {
        let unstarted = self.accounts.iter_mut().filter(|account| account.past.1.is_none());
        unstarted.for_each(|account| account.past.1 = Some(now_ms));
    }

    pub fn gpu_capacity_milli(&self) -> u64 {
        self.capacity[0]
    }

    /// From a team's topmost parent down to itself: the largest part of any resource that each holds, plus the part of
    /// the GPUs that it has held, over its weight. Only the order means anything.
    pub fn shares(&self, team: TeamId, rules: &Rules, now_ms: i64) -> SmallVec<[u128; 1]> {
        let part = |(held, all): (u64, u64)| (u128::from(held) << 64) / u128::from(all.max(1));
        let share = |account @ Account { team, gpu_milli, cpu_milli, memory_mib, .. }: &Account| {
            let held =
                [*gpu_milli, *cpu_milli, *memory_mib].into_iter().zip(self.capacity).map(part).max().unwrap_or(0);
            let past = account.past_milli(rules, now_ms) / self.capacity[0].max(1) as f64 * 2_f64.powi(64);
            held.saturating_add(past as u128) / u128::from(team.weight_milli.max(1))
        };
        self.lineage(team).rev().map(share).collect()
    }
}

impl std::ops::Index<TeamId> for Teams {
    type Output = Account;

    fn index(&self, team: TeamId) -> &Account {
        &self.accounts[team.0 as usize]
    }
}

impl std::ops::IndexMut<TeamId> for Teams {
    fn index_mut(&mut self, team: TeamId) -> &mut Account {
        &mut self.accounts[team.0 as usize]
    }
}
