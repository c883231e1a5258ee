//! Counts each group's workers in each domain, and each team's GPUs of each model.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::fleet::{Fleet, GpuSet};
use super::worker_rules::{ModelBound, WorkerRules};
use crate::base::bits::members;
use crate::model::{PeerTest, ReasonCode, Spacing, Wish};

/// The domain of a node that is in none.
const OUTSIDE: u32 = u32::MAX;

/// A worker that has rules, and its GPUs.
pub(crate) type Resident = (Arc<WorkerRules>, GpuSet);

/// One way to divide the nodes.
#[derive(Debug)]
struct Level {
    domain_of: Vec<u32>,
    domains: u32,
}

/// One group on one level.
#[derive(Debug, Clone)]
pub(crate) struct Counter {
    pub spacing: Spacing,
    level: Arc<Level>,
    workers: FxHashMap<u32, u32>,
    /// How many domains have each number of workers above zero.
    domains_by_workers: BTreeMap<u32, u32>,
    /// By domain, the bound of each worker that runs there and has one.
    bounds: FxHashMap<u32, SmallVec<[(u32, ReasonCode); 2]>>,
}

#[derive(Debug, Clone, Default)]
struct Group {
    workers_by_node: FxHashMap<u32, u32>,
    counters: Vec<Counter>,
}

/// A label's key, and a scope.
type LevelName = (Option<Arc<str>>, Option<Arc<(String, String)>>);

#[derive(Debug, Clone)]
pub(crate) struct Peers {
    groups: FxHashMap<Arc<str>, Group>,
    levels: FxHashMap<LevelName, Arc<Level>>,
    /// By team and model: all that it holds, and what cannot be evicted.
    model_milli: FxHashMap<(usize, u32), [u64; 2]>,
    /// By node.
    residents: Vec<Vec<Resident>>,
}

/// A rule that keeps a worker off a node.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Objection<'a> {
    pub spacing: &'a Spacing,
    pub test: PeerTest,
    /// The rule is that of a worker which runs.
    pub is_anothers: bool,
}

/// One worker's rules, each with its counter, to try on many nodes.
pub(crate) struct Probe<'a> {
    /// Each with whether the worker is one of the group.
    own: SmallVec<[(&'a Counter, PeerTest, u32); 2]>,
    /// The counters of its groups on which others have bounds.
    guarded: SmallVec<[&'a Counter; 2]>,
    wishes: SmallVec<[(u32, Wanted<'a>); 2]>,
}

enum Wanted<'a> {
    Label(u32),
    Beside(&'a Counter),
    /// A domain with no more workers than this.
    Few(&'a Counter, u32),
}

impl Level {
    fn new(fleet: &Fleet, Spacing { key, scope, .. }: &Spacing) -> Self {
        let mut domain_of =
            Vec::from_iter((0..fleet.len() as u32).map(|node| if key.is_some() { OUTSIDE } else { node }));
        for label in key.iter().flat_map(|key| fleet.labels_with_key(key)) {
            fleet.holders(label).iter().for_each(|&node| domain_of[node as usize] = label);
        }
        if let Some(label) = scope.as_deref().map(|(key, value)| fleet.label_id(key, value)) {
            let is_outside = |node: &usize| label.is_none_or(|label| !fleet.carries(*node, &[label]));
            (0..fleet.len()).filter(is_outside).for_each(|node| domain_of[node] = OUTSIDE);
        }
        let domains = rustc_hash::FxHashSet::from_iter(domain_of.iter().filter(|&&domain| domain != OUTSIDE)).len();
        Self { domain_of, domains: domains as u32 }
    }

    fn lies_within(&self, wider: &Self) -> bool {
        let mut above = FxHashMap::default();
        let mut pairs = self.domain_of.iter().zip(&wider.domain_of).filter(|pair| *pair.0 != OUTSIDE);
        pairs.all(|(own, wide)| *above.entry(own).or_insert(wide) == wide)
    }
}

impl Counter {
    fn domain(&self, node: usize) -> Option<u32> {
        Some(self.level.domain_of[node]).filter(|&domain| domain != OUTSIDE)
    }

    /// The group's workers in a node's domain, if it is in one.
    fn around(&self, node: usize) -> Option<u32> {
        self.domain(node).map(|domain| self.workers.get(&domain).copied().unwrap_or(0))
    }

    fn fewest(&self, min_domains: u32) -> u32 {
        let is_everywhere = self.workers.len() as u32 == self.level.domains && self.level.domains >= min_domains;
        self.domains_by_workers.keys().next().copied().filter(|_| is_everywhere).unwrap_or(0)
    }

    fn add(&mut self, node: usize, workers: i32) {
        let Some(domain) = self.domain(node) else { return };
        let after = add(&mut self.workers, domain, workers);
        for (count, change) in [(after.wrapping_add_signed(-workers), -1), (after, 1)] {
            let domains = self.domains_by_workers.remove(&count).unwrap_or(0).wrapping_add_signed(change);
            self.domains_by_workers.extend((count > 0 && domains > 0).then_some((count, domains)));
        }
    }

    fn tightest_bound(&self, node: usize) -> Option<(u32, ReasonCode)> {
        self.bounds.get(&self.domain(node)?)?.iter().copied().min_by_key(|bound| bound.0)
    }
}

/// Keeps no zeros, and gives the new count.
fn add(counts: &mut FxHashMap<u32, u32>, key: u32, change: i32) -> u32 {
    let count = counts.remove(&key).unwrap_or(0).wrapping_add_signed(change);
    counts.extend((count > 0).then_some((key, count)));
    count
}

impl Peers {
    pub fn new(fleet: &Fleet) -> Box<Self> {
        let (groups, levels, model_milli) = Default::default();
        Box::new(Self { groups, levels, model_milli, residents: vec![Vec::new(); fleet.len()] })
    }

    pub fn is_counted(&self, group: &str) -> bool {
        self.groups.get(group).is_some_and(|group| !group.counters.is_empty())
    }

    /// Starts the counts that these rules ask about. It must come before any other use of them.
    pub fn track(&mut self, fleet: &Fleet, rules: &WorkerRules) {
        for spacing in rules.spacings() {
            let group = self.groups.entry(spacing.group.clone()).or_default();
            if group.counters.iter().all(|counter| counter.spacing != *spacing) {
                let level = self.levels.entry((spacing.key.clone(), spacing.scope.clone()));
                let level = level.or_insert_with(|| Arc::new(Level::new(fleet, spacing))).clone();
                let (workers, domains_by_workers, bounds) = Default::default();
                let mut counter = Counter { spacing: spacing.clone(), level, workers, domains_by_workers, bounds };
                group.workers_by_node.iter().for_each(|(&node, &workers)| counter.add(node as usize, workers as i32));
                group.counters.push(counter);
            }
        }
    }

    pub fn residents(&self, node: usize) -> &[Resident] {
        &self.residents[node]
    }

    pub fn set_residents(&mut self, fleet: &Fleet, node: usize, residents: &[Resident]) {
        let kept = self.residents[node].iter().zip(residents).take_while(|(old, new)| old == new).count();
        for old in self.residents[node].split_off(kept) {
            self.count(fleet, node, &old, -1);
        }
        residents[kept..].iter().for_each(|(rules, gpus)| self.arrive(fleet, node, rules, *gpus));
    }

    pub fn arrive(&mut self, fleet: &Fleet, node: usize, rules: &Arc<WorkerRules>, gpus: GpuSet) {
        let resident = (rules.clone(), gpus);
        self.count(fleet, node, &resident, 1);
        self.residents[node].push(resident);
    }

    /// `gpus` may leave out those of the worker's GPUs that are closed.
    pub fn leave(&mut self, fleet: &Fleet, node: usize, rules: &Arc<WorkerRules>, gpus: GpuSet) {
        let last = |is_it: &dyn Fn(GpuSet) -> bool| {
            self.residents[node].iter().rposition(|own| is_it(own.1) && own.0 == *rules)
        };
        if let Some(at) = last(&|own| own == gpus).or_else(|| last(&|own| own & gpus == gpus)) {
            let resident = self.residents[node].swap_remove(at);
            self.count(fleet, node, &resident, -1);
        }
    }

    fn count(&mut self, fleet: &Fleet, node: usize, (rules, gpus): &Resident, sign: i32) {
        for name in &rules.groups {
            let group = self.groups.entry(name.clone()).or_default();
            add(&mut group.workers_by_node, node as u32, sign);
            group.counters.iter_mut().for_each(|counter| counter.add(node, sign));
        }
        for rule in &rules.peer_rules {
            let PeerTest::AtMost { workers, code } = rule.test else { continue };
            let mut counters =
                self.groups.get_mut(&rule.spacing.group).into_iter().flat_map(|group| &mut group.counters);
            let counter = counters.find(|counter| counter.spacing == rule.spacing).expect("its rules are tracked");
            let Some(domain) = counter.domain(node) else { continue };
            let bounds = counter.bounds.entry(domain).or_default();
            match bounds.iter().rposition(|&bound| bound == (workers, code)).filter(|_| sign < 0) {
                Some(at) => _ = bounds.swap_remove(at),
                None => bounds.push((workers, code)),
            }
        }
        for bound in &rules.model_bounds {
            let cards = members(*gpus).filter(|&gpu| bound.covers(fleet.cards_of(node)[gpu].model)).count();
            let [all, pinned] = self.model_milli.entry((bound.team, bound.model)).or_default();
            let change = i64::from(sign) * cards as i64 * i64::from(rules.each_milli);
            (*all, *pinned) =
                (all.wrapping_add_signed(change), pinned.wrapping_add_signed(change * i64::from(rules.is_pinned)));
        }
    }

    /// What the team at this position in the rules holds of a model that it has a bound on, and the part that cannot
    /// be evicted.
    pub fn model_milli(&self, team: usize, model: u32) -> [u64; 2] {
        self.model_milli.get(&(team, model)).copied().unwrap_or_default()
    }

    /// The bound that so many GPUs of a model would break. With `may_borrow`, a quota binds only what cannot be evicted.
    pub fn broken_bound<'r>(
        &self,
        rules: &'r WorkerRules,
        model: u32,
        gpus: u32,
        may_borrow: bool,
    ) -> Option<&'r ModelBound> {
        let need_milli = u64::from(gpus) * u64::from(rules.each_milli);
        let exceeds = |most: Option<u64>, held: u64| most.is_some_and(|most| held + need_milli > most);
        rules.model_bounds.iter().filter(|bound| bound.covers(model)).find(|bound| {
            let [all, pinned] = self.model_milli(bound.team, bound.model);
            exceeds(bound.limit_milli, all)
                || rules.is_pinned && exceeds(bound.quota_milli, pinned)
                || !may_borrow && exceeds(bound.quota_milli, all)
        })
    }

    fn counters_of<'a>(&'a self, group: &str) -> &'a [Counter] {
        self.groups.get(group).map_or(&[], |group| &group.counters)
    }

    /// Whether a worker's fit on a node depends on that node alone, and only ever lessens as others start.
    pub fn is_local(&self, rules: &WorkerRules) -> bool {
        let mut counters = rules.groups.iter().flat_map(|group| self.counters_of(group));
        !rules.is_judged_at_start()
            && rules.peer_rules.iter().all(|rule| rule.spacing.key.is_none())
            && counters.all(|counter| counter.spacing.key.is_none())
    }

    /// Whether equal workers that fit at all also fit when each in turn takes any place. That is so if the domains of
    /// their bounds nest.
    pub fn is_order_free(&self, rules: &WorkerRules) -> bool {
        let bounded = rules
            .groups
            .iter()
            .flat_map(|group| self.counters_of(group))
            .filter(|counter| counter.spacing.key.is_some());
        let levels = Vec::from_iter(bounded.map(|counter| &*counter.level));
        let nest = |(at, one): (usize, &&Level)| {
            levels[..at].iter().all(|other| one.lies_within(other) || other.lies_within(one))
        };
        !rules.awaits_others()
            && (levels.is_empty() || rules.model_bounds.is_empty())
            && levels.iter().enumerate().all(nest)
    }

    /// Whether nothing depends on where a worker with these rules runs.
    pub fn is_indifferent(&self, rules: &WorkerRules) -> bool {
        rules.peer_rules.is_empty()
            && rules.preferences.is_empty()
            && rules.model_bounds.is_empty()
            && rules.groups.iter().all(|group| !self.is_counted(group))
    }

    pub fn probe<'a>(&'a self, fleet: &Fleet, rules: &WorkerRules) -> Probe<'a> {
        let counter = |spacing: &Spacing| {
            self.counters_of(&spacing.group).iter().find(|own| own.spacing == *spacing).expect("its rules are tracked")
        };
        let is_member = |spacing: &Spacing| u32::from(rules.groups.contains(&spacing.group));
        let wanted = |wish: &Wish| match wish {
            Wish::Label((key, value)) => Wanted::Label(fleet.label_id(key, value).unwrap_or(OUTSIDE)),
            Wish::Beside(spacing) => Wanted::Beside(counter(spacing)),
            Wish::Apart(spacing) => Wanted::Few(counter(spacing), 0),
            Wish::Even(spacing) => Wanted::Few(counter(spacing), counter(spacing).fewest(0)),
        };
        let counters = rules.groups.iter().flat_map(|group| self.counters_of(group));
        Probe {
            own: rules
                .peer_rules
                .iter()
                .map(|rule| (counter(&rule.spacing), rule.test, is_member(&rule.spacing)))
                .collect(),
            guarded: counters.filter(|counter| !counter.bounds.is_empty()).collect(),
            wishes: rules.preferences.iter().map(|preference| (preference.weight, wanted(&preference.wish))).collect(),
        }
    }
}

impl<'a> Probe<'a> {
    pub fn objection(&self, node: usize) -> Option<Objection<'a>> {
        let is_broken = |&&(counter, test, itself): &&(&Counter, PeerTest, u32)| match (test, counter.around(node)) {
            (PeerTest::AtMost { workers, .. }, around) => around.is_some_and(|around| around + itself > workers),
            (_, None) => true,
            (PeerTest::Beside, Some(around)) => around == 0 && (itself == 0 || !counter.workers.is_empty()),
            (PeerTest::Spread { max_skew, min_domains }, Some(around)) => {
                around + itself - counter.fewest(min_domains) > max_skew
            }
        };
        // A rule for a wide domain explains more than one for a node.
        let own = self.own.iter().filter(is_broken).min_by_key(|own| own.0.spacing.key.is_none());
        own.map(|&(counter, test, _)| Objection { spacing: &counter.spacing, test, is_anothers: false }).or_else(|| {
            self.guarded.iter().find_map(|&counter| {
                let (workers, code) =
                    counter.tightest_bound(node).filter(|bound| counter.around(node) >= Some(bound.0))?;
                Some(Objection {
                    spacing: &counter.spacing,
                    test: PeerTest::AtMost { workers, code },
                    is_anothers: true,
                })
            })
        })
    }

    /// How many such workers the bounds, its own and others', let a node take.
    pub fn headroom(&self, node: usize) -> u32 {
        let own = self.own.iter().filter_map(|&(counter, test, itself)| match (test, counter.around(node)?) {
            (PeerTest::AtMost { workers, .. }, around) if itself > 0 || around > workers => {
                Some(workers.saturating_sub(around))
            }
            _ => None,
        });
        let others = self
            .guarded
            .iter()
            .filter_map(|counter| Some(counter.tightest_bound(node)?.0.saturating_sub(counter.around(node)?)));
        own.chain(others).min().unwrap_or(u32::MAX)
    }

    /// The part of its preferences that a node misses, in thousandths.
    pub fn missed_milli(&self, fleet: &Fleet, node: usize) -> u32 {
        let missed = |wanted: &Wanted| match *wanted {
            Wanted::Label(label) => 1000 * u32::from(!fleet.carries(node, &[label])),
            Wanted::Beside(counter) => 1000 * u32::from(counter.around(node) < Some(1) && !counter.workers.is_empty()),
            // Each further neighbour adds less, so that the fewest always win.
            Wanted::Few(counter, ideal) => {
                counter.around(node).map_or(1000, |around| 1000 - 1000 / (around - ideal + 1))
            }
        };
        let sum = |(missed_sum, all): (u32, u32), (weight, wanted): &(u32, Wanted)| {
            (missed_sum + weight * missed(wanted), all + weight)
        };
        let (missed_sum, all) = self.wishes.iter().fold((0, 0), sum);
        missed_sum.div_ceil(all.max(1))
    }
}
