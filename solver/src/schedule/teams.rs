//! What each team holds, against its quota and its fair share.

use rustc_hash::FxHashMap;

use super::unit::{Member, Unit};
use crate::engine::fleet::Fleet;
use crate::model::{Rules, Team, WHOLE_GPU_MILLI};

pub(super) struct Account {
    pub team: Team,
    /// GPUs in thousandths, CPU and memory.
    pub held: [u64; 3],
    /// The GPUs of its jobs that cannot be evicted.
    pub pinned_gpu_milli: u64,
}

/// The rule that keeps a team from taking more: its name, its amount, and what already counts against it.
pub(super) struct Ceiling {
    pub name: &'static str,
    pub gpu_milli: u64,
    pub held_milli: u64,
}

impl Account {
    /// What stops these GPUs being added, if anything does.
    pub fn ceiling(&self, gpu_milli: u64, preemptible: bool) -> Option<Ceiling> {
        let quota = self.team.quota_gpu_milli.filter(|_| !preemptible);
        let ceilings = [("limit", self.team.limit_gpu_milli, self.held[0]), ("quota", quota, self.pinned_gpu_milli)];
        let ceilings = ceilings
            .into_iter()
            .filter_map(|(name, most, held_milli)| Some(Ceiling { name, gpu_milli: most?, held_milli }));
        // One that the request alone exceeds says more.
        ceilings
            .filter(|ceiling| gpu_milli > 0 && ceiling.held_milli + gpu_milli > ceiling.gpu_milli)
            .min_by_key(|ceiling| ceiling.gpu_milli >= gpu_milli)
    }

    /// Whether it would be past its quota with these GPUs added; `None` with no quota.
    pub fn borrows(&self, gpu_milli: u64) -> Option<bool> {
        self.team.quota_gpu_milli.map(|quota| self.held[0] + gpu_milli > quota)
    }
}

pub(super) struct Teams<'a> {
    pub accounts: Vec<Account>,
    /// No team is `None`: glibc compares two empty strings very slowly on AVX-512.
    ids: FxHashMap<Option<&'a str>, usize>,
    capacity: [u64; 3],
}

impl<'a> Teams<'a> {
    pub fn new(fleet: &Fleet, rules: &'a Rules) -> Self {
        let sum = |amount: fn(&crate::model::Node) -> u32| fleet.nodes.iter().map(|node| u64::from(amount(node))).sum();
        let gpu_milli = fleet.cards.len() as u64 * u64::from(WHOLE_GPU_MILLI);
        let capacity = [gpu_milli, sum(|node| node.cpu_milli), sum(|node| node.memory_mib)];
        let mut teams = Self { accounts: Vec::new(), ids: FxHashMap::default(), capacity };
        for team in &rules.teams {
            let id = teams.id(&team.name);
            teams.accounts[id].team = team.clone();
        }
        teams
    }

    pub fn id(&mut self, name: &'a str) -> usize {
        *self.ids.entry(Some(name).filter(|name| !name.is_empty())).or_insert_with(|| {
            self.accounts.push(Account { team: Team::new(name), held: [0; 3], pinned_gpu_milli: 0 });
            self.accounts.len() - 1
        })
    }

    /// Counts one worker in (`sign` 1) or out (-1).
    pub fn count(&mut self, unit: &Unit, member: &Member, sign: i64) {
        let account = &mut self.accounts[unit.team];
        let add = |held: &mut u64, amount: u64| *held = held.wrapping_add_signed(sign * amount as i64);
        account.held.iter_mut().zip(member.amounts).for_each(|(held, amount)| add(held, amount));
        if !unit.terms.preemptible {
            add(&mut account.pinned_gpu_milli, member.amounts[0]);
        }
    }

    pub fn gpu_capacity_milli(&self) -> u64 {
        self.capacity[0]
    }

    /// The largest part of any resource that a team holds, over its weight. Only the order means anything.
    pub fn dominant_share(&self, team: usize) -> u128 {
        let account = &self.accounts[team];
        let part = |(&held, all): (&u64, u64)| (u128::from(held) << 64) / u128::from(all.max(1));
        account.held.iter().zip(self.capacity).map(part).max().unwrap_or(0)
            / u128::from(account.team.weight_milli.max(1))
    }
}
