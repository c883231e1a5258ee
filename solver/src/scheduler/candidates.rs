//! Puts the cluster to the search for moves: who could start, who may move, and what each is worth.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Bound;

use rustc_hash::FxHashMap;

use super::cycle::Cycle;
use super::moves::{cost_gpu_ms, gpu_ms, is_movable};
use super::rearrange::task::{Access, Candidate, Role, Task, Worker, Worth};
use crate::constraints::disruption_budget::Spent;
use crate::constraints::{quota, topology};
use crate::model::Action;
use crate::state::capacity::FreeCapacity;
use crate::state::cluster::{ClusterState, Event};
use crate::state::fleet::Choice;
use crate::state::gang::{Binding, GangId, Member};
use crate::state::queue::{QueueKey, QueueOrder};
use crate::state::request::Request;

/// The worth of a thousandth of a GPU whose wait no duration tells. It outweighs all costs, which then only break ties.
pub(super) const UNTOLD_WAIT: Worth = 1 << 80;
/// Where the user names the job, each move costs this more, so that the fewest win.
const ORDERED_MOVE: Worth = 1 << 64;
/// So many of the first in the queue win a tie. As a cost, it is a quarter of a GPU-second.
const QUEUE_PRECEDENCE: u32 = 256;
/// The search takes on the first of the queue, up to this many for each move that it may make.
const CONTENDERS_PER_MOVE: usize = 16;
/// The most starts of this cycle that it may revise, for each gang that waits.
const REVISIONS_PER_CONTENDER: usize = 2;
const MIN_REVISIONS: usize = 64;

/// Where cycles recur, a move must gain so many times its cost, and so many restarts of one GPU besides.
const COST_MARGIN: Worth = 2;
const FEE_RESTARTS: i64 = 10;

/// A gang that the search may start.
pub(super) struct Contender {
    pub request: Request,
    /// How long it would wait if nothing moved, where durations tell.
    pub wait_ms: Option<i64>,
    /// Where this cycle has already started it.
    pub place: Option<Choice>,
    /// That start gives way to no gang of its own priority.
    pub is_firm: bool,
    /// It is to start whatever that costs.
    is_ordered: bool,
}

impl Contender {
    fn blocked(request: Request, wait_ms: Option<i64>) -> Self {
        Self { request, wait_ms, place: None, is_firm: false, is_ordered: false }
    }

    pub fn ordered(request: Request, wait_ms: Option<i64>) -> Self {
        Self { is_ordered: true, ..Self::blocked(request, wait_ms) }
    }

    /// Lower goes first: those out of patience, the higher priority, and those whose wait has no known end.
    fn rank(&self, state: &ClusterState) -> impl Ord + use<> {
        let gang = state.gang(self.request.gang);
        (!state.queue().is_aged(gang), Reverse(gang.terms.priority), self.wait_ms.is_some())
    }

    /// What it is worth to the search. Between equal capacities at equal costs, the earlier in the queue starts.
    fn worth(&self, position: u32) -> Worth {
        let precedence = QUEUE_PRECEDENCE.saturating_sub(if self.place.is_some() { 0 } else { position + 1 });
        self.gain() + if self.wait_ms.is_none() { Worth::from(precedence) } else { 0 }
    }

    fn gain(&self) -> Worth {
        match self.wait_ms.filter(|_| !self.is_ordered) {
            Some(wait_ms) => gpu_ms(self.request.gpu_milli, wait_ms).into(),
            None => UNTOLD_WAIT * Worth::from(self.request.gpu_milli.max(1)),
        }
    }
}

impl Cycle<'_> {
    /// The waiting gangs that ask for GPUs, and for no more than are free in all.
    pub(super) fn blocked_requests(&self) -> Vec<Request> {
        let queue = self.state.queue();
        let most = if queue.order == QueueOrder::Strict { 1 } else { CONTENDERS_PER_MOVE * self.moves_left() };
        // The starts of this cycle may give way.
        let started = self
            .state
            .events()
            .iter()
            .map(|event| self.state.gang(event.binding.gang).gpu_milli([event.binding.worker]));
        let room_milli = self.state.free_milli() + started.sum::<u64>() as i64;
        let could_fit = |id: GangId| {
            let gang = self.state.gang(id);
            let is_held = |member: &Member| {
                self.state.shapes.get(member.shape).demand.candidates(&self.state.fleet).is_some_and(<[u32]>::is_empty)
            };
            let sure_milli = self.state.min_gpu_milli(&Vec::from_iter(
                gang.next_workers().take(gang.lacking()).map(|own| gang.member(own).shape),
            ));
            gang.lacking_gpu_milli() > 0 && sure_milli <= room_milli && !gang.members.iter().all(is_held)
        };
        let heads = queue.teams().flat_map(|team| queue.heads(team, Bound::Unbounded));
        let heads = heads.filter(|head| queue.order == QueueOrder::Strict || could_fit(head.gang));
        let with_followers = |head: QueueKey| {
            let followers = queue.get(head.gang).into_iter().flat_map(move |entry| queue.behind(entry.class, head));
            [head].into_iter().chain(followers).take(most)
        };
        let mut keys = Vec::from_iter(heads.flat_map(with_followers));
        keys.sort_unstable();
        Vec::from_iter(keys.iter().filter_map(|key| self.admitted_request(key.gang)).take(most))
    }

    /// Those of them that have something to gain.
    pub(super) fn contenders_of(&mut self, requests: Vec<Request>) -> Vec<Contender> {
        let (waits_ms, least_gain) = (self.waits_ms(&requests), self.hurdle(0) - 1);
        let contenders =
            requests.into_iter().zip(waits_ms).map(|(request, wait_ms)| Contender::blocked(request, wait_ms));
        contenders.filter(|own| own.request.gpu_milli > 0 && own.gain() > least_gain).collect()
    }

    /// What a move of this cost must gain. Where cycles recur, a gain is a forecast that later arrivals wear away.
    fn hurdle(&self, cost_gpu_ms: u64) -> Worth {
        let cost = Worth::from(cost_gpu_ms);
        let fee = Worth::from(FEE_RESTARTS * self.state.rules.restart_ms);
        1 + if self.policy.move_effort.recurs { COST_MARGIN * cost + fee } else { cost }
    }

    /// Adds this cycle's last starts of one plain worker. One with no duration gives way to more capacity of its own team.
    pub(super) fn add_revisable_starts(&self, contenders: &mut Vec<Contender>) {
        let state = &*self.state;
        if !self.policy.move_effort.may_revise || state.events().iter().any(|event| event.action != Action::Start) {
            return;
        }
        let teams = BTreeSet::from_iter(contenders.iter().map(|own| state.gang(own.request.gang).terms.team));
        let most = MIN_REVISIONS.max(REVISIONS_PER_CONTENDER * contenders.len());
        let revisable = state.events().iter().rev().filter_map(|&Event { binding, .. }| {
            let gang = state.gang(binding.gang);
            let is_plain =
                gang.workers() == 1 && state.rules_of(binding.shape).is_none() && gang.terms.require_same.is_none();
            let is_firm = gang.status.work_ms.is_some()
                || binding.place.gpus == 0
                || state.queue().order == QueueOrder::Strict
                || teams.iter().any(|&team| team != gang.terms.team);
            let request = || state.request(binding.gang, [binding.worker]);
            (is_plain && !state.queue().is_aged(gang) && self.memory.favoured != Some(binding.gang))
                .then(|| Contender { place: Some(binding.place), is_firm, ..Contender::blocked(request(), None) })
        });
        contenders.extend(revisable.take(most));
    }

    /// Gives the task, what is free, and the bindings of its first workers, which are those that run.
    pub(super) fn with_task<T>(
        &mut self,
        contenders: &[Contender],
        search: impl FnOnce(&Task, &FreeCapacity, &[Binding]) -> T,
    ) -> T {
        let (state, max_moves) = (&*self.state, self.moves_left());
        let tenants = (0..state.fleet.len()).flat_map(|node| state.tenants(node)).copied();
        let tenants =
            Vec::from_iter(tenants.filter(|own| is_movable(state, own.gang) && own.booked == Some(own.place.gpus)));
        let (movers, shapes): (Vec<Binding>, Vec<u32>) =
            tenants.into_iter().filter_map(|own| Some((own, topology::staying_under(self.state, &own)?))).unzip();
        let ways = Vec::from_iter(
            contenders
                .iter()
                .map(|own| own.request.require_same.as_ref().map(|_| topology::ways(self.state, &own.request))),
        );

        let (state, spent) = (&*self.state, Spent::so_far(self.state));
        let (mut allowances, mut positions) = (Vec::new(), FxHashMap::default());
        let mut allowance = |name: (&str, &str), left: i64| {
            *positions.entry((name.0.to_owned(), name.1.to_owned())).or_insert_with(|| {
                allowances.push(left);
                allowances.len() - 1
            })
        };
        let surcharge = if contenders.iter().any(|own| own.is_ordered) { ORDERED_MOVE } else { 0 };
        let mut workers = Vec::from_iter(movers.iter().zip(shapes).map(|(own, shape)| {
            let budget = state.gang(own.gang).terms.budget.as_ref();
            let budget = budget.map(|budget| (allowance((&budget.name, "budget"), spent.left(budget).into()), 1));
            Worker {
                shape,
                role: Role::Running { home: own.place, cost: surcharge + self.hurdle(cost_gpu_ms(state, own)), budget },
            }
        }));
        let ranks = Vec::from_iter(BTreeSet::from_iter(contenders.iter().map(|own| own.rank(state))));
        let candidates = Vec::from_iter((0..).zip(contenders).zip(ways).map(|((at, own), ways)| {
            let (first, request) = (workers.len() as u32, &own.request);
            workers.extend(request.shapes.iter().map(|&shape| Worker { shape, role: Role::Waiting(at) }));
            let bounds = quota::headrooms(state, request).filter(|_| request.gpu_milli > 0);
            Candidate {
                workers: first..workers.len() as u32,
                domains: ways.map(|ways| ways.into_iter().map(|shapes| shapes.to_vec()).collect()),
                gain: own.worth(at),
                charges: bounds.map(|(name, left)| (allowance(name, left), request.gpu_milli as i64)).collect(),
                rank: ranks.partition_point(|rank| *rank < own.rank(state)) as u32,
                is_firm: own.is_firm,
            }
        }));
        let access = access(state, contenders);
        search(
            &Task { fleet: &state.fleet, shapes: &state.shapes, workers, candidates, allowances, access, max_moves },
            state.free(),
            &movers,
        )
    }
}

fn access(state: &ClusterState, contenders: &[Contender]) -> Vec<Access> {
    let mut access = vec![Access::Open; state.fleet.len()];
    for held in state.reservations() {
        let holder = contenders.iter().position(|own| own.request.gang == held.gang);
        for node in held.nodes() {
            access[node] = holder
                .filter(|_| access[node] == Access::Open)
                .map_or(Access::Closed, |at| Access::Reserved(at as u32));
        }
    }
    access
}
