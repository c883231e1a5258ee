//! What each team holds.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::fleet::Fleet;
use super::gang::{GangId, GangTerms, TeamId};
use super::shapes::Shape;
use crate::model::{Node, Rules, Team, WHOLE_GPU_MILLI};

pub(crate) struct Account {
    pub team: Team,
    pub gpu_milli: u64,
    /// The GPUs of its jobs that cannot be evicted.
    pub pinned_gpu_milli: u64,
    /// Its running gangs that may be evicted, by priority. Kept only for a team with a limit.
    pub preemptible: BTreeSet<(i32, GangId)>,
    cpu_milli: u64,
    memory_mib: u64,
}

pub(crate) struct Teams {
    accounts: Vec<Account>,
    ids: FxHashMap<String, TeamId>,
    /// The cluster's GPUs in thousandths, CPU and memory.
    capacity: [u64; 3],
}

impl Teams {
    pub fn new(fleet: &Fleet, rules: &Rules) -> Self {
        let sum = |amount: fn(&Node) -> u32| fleet.nodes().map(|node| u64::from(amount(node))).sum();
        let gpu_milli = fleet.cards.len() as u64 * u64::from(WHOLE_GPU_MILLI);
        let capacity = [gpu_milli, sum(|node| node.cpu_milli), sum(|node| node.memory_mib)];
        let mut teams = Self { accounts: Vec::new(), ids: FxHashMap::default(), capacity };
        teams.open_account("");
        for team in &rules.teams {
            let id = teams.id(&team.name);
            teams[id].team = team.clone();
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
        let (id, team, preemptible) = (TeamId(self.accounts.len() as u32), Team::new(name), BTreeSet::new());
        self.accounts.push(Account {
            team,
            gpu_milli: 0,
            pinned_gpu_milli: 0,
            preemptible,
            cpu_milli: 0,
            memory_mib: 0,
        });
        self.ids.insert(name.into(), id);
        id
    }

    /// Counts one worker in (`sign` 1) or out (-1).
    pub fn count(&mut self, terms: &GangTerms, gpu_milli: u32, shape: Shape, sign: i64) {
        let account = &mut self[terms.team];
        let add = |held: &mut u64, amount: i64| *held = held.wrapping_add_signed(sign * amount);
        add(&mut account.gpu_milli, gpu_milli.into());
        add(&mut account.pinned_gpu_milli, if terms.preemptible { 0 } else { gpu_milli.into() });
        add(&mut account.cpu_milli, shape.cpu_milli.into());
        add(&mut account.memory_mib, shape.memory_mib.into());
    }

    pub fn gpu_capacity_milli(&self) -> u64 {
        self.capacity[0]
    }

    /// The largest part of any resource that a team holds, over its weight. Only the order means anything.
    pub fn dominant_share(&self, team: TeamId) -> u128 {
        let Account { team, gpu_milli, cpu_milli, memory_mib, .. } = &self[team];
        let part = |(&held, all): (&u64, u64)| (u128::from(held) << 64) / u128::from(all.max(1));
        [gpu_milli, cpu_milli, memory_mib].into_iter().zip(self.capacity).map(part).max().unwrap_or(0)
            / u128::from(team.weight_milli.max(1))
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
