//! Moves running jobs so that waiting ones start, wherever that gains more than it costs.

use std::collections::VecDeque;
use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};

use super::candidates::{Contender, UNTOLD_WAIT};
use super::cycle::{Consolidation, Cycle, MoveRest};
use super::moves::{gpu_ms, is_movable};
use super::placement::Places;
use super::rearrange::layout::{LAST_STAGE, Layout, Position};
use super::rearrange::task::Task;
use super::rearrange::{groups, rounds};
use crate::Result;
use crate::base::deadline::Deadline;
use crate::constraints::disruption_budget::Spent;
use crate::constraints::{self, reservation};
use crate::model::MoveGroup;
use crate::state::gang::{Binding, GangId};
use crate::state::request::Request;

/// The part of the time left that the search may take. The rest is for trying and explaining what it finds.
const SEARCH_PART: f64 = 0.9;
/// The most ranks that are searched in one cycle.
const MAX_RANKS: usize = 256;
/// A search costs more for each further gang that waits, and so a fruitless one is followed by this much more rest.
const REST_PER_RIVAL_MS: i64 = 2000;

/// What the search has found, and every rule allows.
#[derive(Default)]
pub(crate) struct Proposal {
    /// Gangs that were to start in this cycle, and that get another place or none.
    withdrawn: Vec<GangId>,
    /// The first needs no move.
    groups: Vec<Group>,
    has_changes: bool,
}

struct Group {
    moves: Vec<Binding>,
    starts: Vec<(Request, Places)>,
    account: MoveGroup,
}

impl Proposal {
    /// Whether it changes which jobs start with no move, or where.
    pub fn revises_starts(&self) -> bool {
        !self.withdrawn.is_empty() || self.groups.first().is_some_and(|first| !first.starts.is_empty())
    }
}

impl Cycle<'_> {
    pub(super) fn consolidate(&mut self) -> Result<()> {
        let mut proposal = self.propose_moves();
        self.start_before_moves(&mut proposal);
        self.carry_out_moves(proposal)
    }

    /// Starts a gang that does not compete yet, after the fewest moves found, whatever they cost.
    pub fn make_room_for(&mut self, id: GangId) {
        self.memory.favoured = Some(id);
        let Some(request) = self.admitted_request(id) else { return };
        let free_places = self.trial(|cycle| {
            reservation::close(cycle.state, id);
            cycle.find(&request)
        });
        if let Some(places) = free_places {
            self.state.start(id, &request.workers, &places);
        } else if self.moves_left() > 0 && !self.is_out_of_time() {
            let wait_ms = self.waits_ms(std::slice::from_ref(&request))[0];
            let proposal = self.search(&[Contender::ordered(request, wait_ms)]).unwrap_or_default();
            self.make_groups(proposal.groups);
        }
    }

    /// Whether a gang's victims may move in place of being evicted.
    pub(super) fn may_move_for(&self, id: GangId) -> bool {
        (self.policy.consolidation == Some(Consolidation::StartWaiting) || self.memory.favoured == Some(id))
            && self.moves_left() > 0
    }

    pub(super) fn admitted_request(&self, id: GangId) -> Option<Request> {
        self.state
            .requests(id)
            .into_iter()
            .find(|request| !request.workers.is_empty() && constraints::admits(self.state, request))
    }

    /// Nothing changes.
    pub fn propose_moves(&mut self) -> Proposal {
        let state = &*self.state;
        if state.queue().len() == 0
            || self.moves_left() == 0
            || !state.running().iter().any(|end| is_movable(state, end.1))
        {
            return Proposal::default();
        }
        let requests = self.blocked_requests();
        let (classes, now_ms) =
            (FxHashSet::from_iter(requests.iter().map(|own| self.state.class_of(own.gang))), self.state.now_ms);
        let rest = &mut self.memory.move_rest;
        rest.is_owed = !classes.is_empty() && now_ms < rest.until_ms && classes.is_subset(&rest.classes);
        if rest.is_owed || classes.is_empty() {
            return Proposal::default();
        }
        let until_ms = now_ms + REST_PER_RIVAL_MS * (requests.len() as i64 - 1);
        let (proposal, rest) = (self.propose_for(requests), &mut self.memory.move_rest);
        if self.policy.move_effort.recurs && !proposal.has_changes {
            rest.until_ms = until_ms;
            rest.classes.extend(classes);
        } else {
            *rest = MoveRest::default();
        }
        proposal
    }

    fn propose_for(&mut self, requests: Vec<Request>) -> Proposal {
        let mut contenders = self.contenders_of(requests);
        if contenders.is_empty() || self.is_out_of_time() {
            return Proposal::default();
        }
        let blocked = contenders.len();
        self.add_revisable_starts(&mut contenders);
        self.search(&contenders).or_else(|| self.search(&contenders[..blocked])).unwrap_or_default()
    }

    /// Makes the part of a proposal that needs no move.
    pub fn start_before_moves(&mut self, proposal: &mut Proposal) {
        let withdrawn = FxHashSet::from_iter(&proposal.withdrawn);
        self.state.events_mut().retain(|event| !withdrawn.contains(&event.binding.gang));
        proposal.withdrawn.iter().for_each(|&id| self.withdraw_start(id));
        self.make_groups(proposal.groups.drain(..proposal.groups.len().min(1)).collect());
    }

    /// Makes the rest, and then offers the queue what is left.
    pub fn carry_out_moves(&mut self, proposal: Proposal) -> Result<()> {
        let (first_event, has_changes) = (self.state.events().len(), proposal.has_changes);
        self.make_groups(proposal.groups);
        if has_changes {
            self.allocate(false)?;
            self.grow();
            self.follow_up(first_event, false)?;
        }
        Ok(())
    }

    /// Takes back a start of one worker. Its event is the caller's to drop.
    pub(super) fn withdraw_start(&mut self, id: GangId) {
        if let Some(old) = self.state.unbind_last(id) {
            self.state.note_gain(old.place.node);
            self.state.retime(id, |status| status.is_new = false);
        }
    }

    /// `None` if the rules refuse so much of what it finds that a gang would lose its start for nothing.
    fn search(&mut self, contenders: &[Contender]) -> Option<Proposal> {
        let (starts, effort) =
            (Vec::from_iter(contenders.iter().filter(|own| own.place.is_some())), self.policy.move_effort);
        let (mut groups, owed) = self.trial(|cycle| {
            starts.iter().for_each(|own| _ = cycle.state.unbind_last(own.request.gang));
            let deadline = cycle.deadline;
            cycle.with_task(contenders, |task, free, movers| {
                let mut layout = Layout::new(task, free);
                for (contender, candidate) in contenders.iter().zip(&task.candidates) {
                    let position = |place| Position::at(LAST_STAGE, place, contender.request.shapes[0]);
                    contender
                        .place
                        .into_iter()
                        .for_each(|place| layout.set(task, candidate.workers.start, position(place)));
                }
                search_each_rank(task, &mut layout, effort, deadline);
                let groups = groups::cut(task, &mut layout);
                let owed =
                    (0..).zip(contenders).filter(|(at, own)| own.place.is_some() && layout.has_started(task, *at));
                let owed = Vec::from_iter(owed.map(|(_, own)| own.request.gang));
                (Vec::from_iter(groups.iter().map(|group| resolve(group, (task, &layout), contenders, movers))), owed)
            })
        });
        self.give_to_first_in_queue(&mut groups, contenders);
        // A start that keeps its place and needs no move stands as it is.
        let first_places = FxHashMap::from_iter(starts.iter().map(|own| (own.request.gang, own.place)));
        let stands =
            |(request, places): &mut (Request, Places)| first_places.get(&request.gang) == Some(&Some(places[0]));
        let standing = FxHashSet::from_iter(groups[0].starts.extract_if(.., stands).map(|start| start.0.gang));
        let withdrawn = Vec::from_iter(starts.iter().map(|own| own.request.gang).filter(|id| !standing.contains(id)));
        if groups.len() == 1 && groups[0].starts.is_empty() {
            return Some(Proposal::default());
        }
        for group in &mut groups {
            let jobs = group.starts.iter().flat_map(|start| self.jobs_of(&start.0));
            group.account = MoveGroup {
                starts: jobs.collect(),
                moves: self.group_of(&group.moves).moves,
                ..std::mem::take(&mut group.account)
            };
        }
        let is_fair = self.trial(|cycle| {
            withdrawn.iter().for_each(|&id| cycle.withdraw_start(id));
            let mut spent = Spent::so_far(cycle.state);
            for group in &mut groups {
                if cycle.atomically(|cycle| cycle.make_group(group, &mut spent)).is_none() {
                    (group.moves, group.starts) = Default::default();
                }
            }
            owed.iter().all(|&id| cycle.state.gang(id).lacking() == 0)
        });
        is_fair.then_some(Proposal { withdrawn, groups, has_changes: true })
    }

    /// The search cannot tell gangs that ask for the same apart, so the queue's order decides which of them start.
    fn give_to_first_in_queue(&self, groups: &mut [Group], contenders: &[Contender]) {
        let kind = |id: GangId| self.state.queue().get(id).map(|entry| (entry.class, entry.key.priority));
        let mut in_order: FxHashMap<_, VecDeque<&Request>> = FxHashMap::default();
        contenders.iter().for_each(|own| in_order.entry(kind(own.request.gang)).or_default().push_back(&own.request));
        for (request, _) in groups.iter_mut().flat_map(|group| &mut group.starts) {
            let first = kind(request.gang).and_then(|kind| in_order.get_mut(&Some(kind))?.pop_front());
            first.into_iter().for_each(|first| request.clone_from(first));
        }
    }

    fn make_groups(&mut self, groups: Vec<Group>) {
        let mut spent = Spent::so_far(self.state);
        for group in groups {
            if self.atomically(|cycle| cycle.make_group(&group, &mut spent)).is_some() && !group.moves.is_empty() {
                self.memory.move_groups.push(group.account);
            }
        }
    }

    fn make_group(&mut self, group: &Group, spent: &mut Spent) -> Option<()> {
        self.make_moves(&group.moves, group.starts.first().map(|start| start.0.gang), spent)?;
        group.starts.iter().try_for_each(|(request, places)| self.start_at(request, places))?;
        let places = || group.moves.iter().map(|to| &to.place).chain(group.starts.iter().flat_map(|start| &start.1));
        let touched =
            self.state.reservations().iter().filter(|held| places().any(|place| !held.on(place.node).is_empty()));
        Vec::from_iter(touched.cloned()).iter().all(|held| reservation::is_kept(self.state, held)).then_some(())
    }
}

/// Each rank gets its part of the time. A shape that found no room for one rank is not tried for a later one.
fn search_each_rank(task: &Task, layout: &mut Layout, effort: rounds::MoveEffort, deadline: Deadline) {
    let from_now = |part: f64, at: Instant| Instant::now() + at.saturating_duration_since(Instant::now()).mul_f64(part);
    let (own, end) = (|at: u32| &task.candidates[at as usize], deadline.at.map(|at| from_now(SEARCH_PART, at)));
    let mut open = Vec::from_iter((0..task.candidates.len() as u32).filter(|&at| !own(at).is_firm));
    open.sort_by_key(|&at| own(at).rank);
    let shapes = |at: u32| Vec::from_iter(own(at).workers.clone().map(|worker| task.shape(worker).id));
    let (mut left, mut refused, mut searched) = (open.len(), FxHashSet::default(), 0);
    for peers in open.chunk_by(|&a, &b| own(a).rank == own(b).rank) {
        let part = peers.len() as f64 / left as f64;
        left -= peers.len();
        let peers = Vec::from_iter(peers.iter().copied().filter(|&at| !refused.contains(&shapes(at))));
        if layout.moves == task.max_moves
            || searched == MAX_RANKS
            || searched > 0 && (Deadline { at: end, ..deadline }).has_passed()
        {
            break;
        } else if peers.iter().any(|&at| !layout.has_started(task, at)) {
            rounds::improve(
                task,
                layout,
                &peers,
                effort,
                Deadline { at: end.map(|end| from_now(part, end)), ..deadline },
            );
            // One whose gain is small may have been left out for that alone.
            let waiting = peers.iter().filter(|&&at| !layout.has_started(task, at) && own(at).gain >= UNTOLD_WAIT);
            refused.extend(
                waiting.filter(|&&at| own(at).charges.is_empty() && own(at).domains.is_none()).map(|&at| shapes(at)),
            );
            searched += 1;
        }
    }
}

/// A group of the search, in the scheduler's terms. Its account has only the gain so far.
fn resolve(
    group: &groups::Group,
    (task, layout): (&Task, &Layout),
    contenders: &[Contender],
    movers: &[Binding],
) -> Group {
    let place = |worker: u32| layout.position(worker).place.expect("it moves or starts");
    let moved = |&worker: &u32| {
        let from = movers[worker as usize];
        Binding::new(from.gang, from.worker, from.shape, place(worker))
    };
    let start = |&at: &u32| {
        (contenders[at as usize].request.clone(), task.candidates[at as usize].workers.clone().map(place).collect())
    };
    let gaining = || group.candidates.iter().map(|&at| &contenders[at as usize]).filter(|own| !own.is_firm);
    let add_gain = |sum: u64, own: &Contender| Some(sum.saturating_add(gpu_ms(own.request.gpu_milli, own.wait_ms?)));
    let account = MoveGroup {
        gain_gpu_milli: gaining().map(|own| own.request.gpu_milli).sum(),
        gain_gpu_ms: gaining().try_fold(0, add_gain),
        ..MoveGroup::default()
    };
    Group {
        moves: group.moves.iter().map(moved).collect(),
        starts: group.candidates.iter().map(start).collect(),
        account,
    }
}
