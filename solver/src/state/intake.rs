//! Turns jobs into gangs, and forgets those that are gone.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::cluster::ClusterState;
use super::fleet::Choice;
use super::gang::{Binding, Gang, GangId, GangTerms, Member, Status, Worker};
use super::gpu_tenants::GpuTenants;
use super::shapes::Shape;
use super::speeds::FULL_RATE;
use crate::base::bits::members;
use crate::model::{Job, Terms};

/// Jobs with their numbers.
pub(crate) type Rows<'a> = SmallVec<[(usize, &'a Job); 1]>;

/// The jobs, numbered by position, with those of one gang together, by first appearance.
pub(crate) fn group_gangs<'a>(jobs: impl Iterator<Item = &'a Job>) -> Vec<Rows<'a>> {
    let (mut gangs, mut named): (Vec<Rows>, FxHashMap<&str, usize>) = Default::default();
    for (number, job) in jobs.enumerate() {
        let at = job.terms().gang.as_deref().map_or(gangs.len(), |gang| *named.entry(gang).or_insert(gangs.len()));
        gangs.resize_with(gangs.len().max(at + 1), Rows::new);
        gangs[at].push((number, job));
    }
    gangs
}

impl ClusterState {
    /// Makes the gangs of these jobs, among which are all that the fleet has running. None competes yet.
    pub fn load<'a>(&mut self, jobs: impl Iterator<Item = &'a Job>) -> Vec<GangId> {
        let (fleet, gangs) = (self.fleet.clone(), group_gangs(jobs));
        let nodes: FxHashMap<&str, usize> = fleet.nodes().map(|node| node.name.as_str()).zip(0..).collect();
        self.gangs.reserve(gangs.len());
        self.teams.start_clock(self.now_ms);
        let load = |rows: &Rows| {
            let id = self.add(rows);
            for (member, (_, job)) in (0..).zip(rows) {
                if let Some(node) = job.running.as_ref().map(|running| nodes[running.node.as_str()]) {
                    self.adopt(id, (member, 0), Choice { node, gpus: fleet.gpus_of(node, job) });
                }
            }
            if !self.gang(id).bindings.is_empty() {
                let start_ms = rows.iter().filter_map(|(_, job)| job.terms().start_ms).fold(self.now_ms, i64::min);
                let mut protected_until_ms = i64::MIN;
                for (own, (_, job)) in
                    self.gangs[id.index()].members.iter().zip(rows).filter(|(_, row)| row.1.running.is_some())
                {
                    let (terms, team) = (job.terms(), self.gangs[id.index()].terms.team);
                    let ran_ms = terms.start_ms.map_or(0, |start_ms| (self.now_ms - start_ms).max(0));
                    self.teams.add_past(team, own.gpu_milli.into(), ran_ms, &self.rules);
                    protected_until_ms =
                        terms.min_runtime_ms.map_or(i64::MIN, |ms| self.now_ms - ran_ms + ms).max(protected_until_ms);
                }
                self.resume(id, start_ms, protected_until_ms);
            }
            id
        };
        gangs.iter().map(load).collect()
    }

    /// Takes a gang's bound workers to have run since this time.
    pub fn resume(&mut self, id: GangId, start_ms: i64, protected_until_ms: i64) {
        let now_ms = std::mem::replace(&mut self.now_ms, start_ms);
        self.retime(id, |status| {
            (status.start_ms, status.waited_ms) = (start_ms, (start_ms - status.queued_ms).max(0));
            status.protected_until_ms = protected_until_ms;
        });
        self.protections_ms.extend((protected_until_ms > now_ms).then_some(protected_until_ms));
        (self.now_ms, self.has_turnover) = (now_ms, true);
    }

    /// Counts against its team what a gang has held since its start.
    pub fn count_past_use(&mut self, id: GangId) {
        let gang = &self.gangs[id.index()];
        self.teams.add_past(gang.terms.team, gang.held_gpu_milli(), self.now_ms - gang.status.start_ms, &self.rules);
    }

    /// Makes a gang with no places, which does not compete yet. It is there when its last job is, and runs as long
    /// as its longest.
    pub fn add(&mut self, rows: &[(usize, &Job)]) -> GangId {
        let latest = |time_ms: fn(&Terms) -> Option<i64>| rows.iter().filter_map(|(_, job)| time_ms(job.terms())).max();
        self.add_as(rows, latest(|terms| terms.submit_ms).unwrap_or(self.now_ms), latest(|terms| terms.duration_ms))
    }

    /// The same with these times.
    pub fn add_as(&mut self, rows: &[(usize, &Job)], submit_ms: i64, work_ms: Option<i64>) -> GangId {
        let (terms, numbered) = (rows[0].1.terms(), || (0..rows.len() as u32).zip(rows.iter().map(|row| row.1)));
        let workers = numbered().flat_map(|(member, job)| (0..job.workers).map(move |worker| (member, worker)));
        let unbound: SmallVec<[Worker; 2]> = workers.rev().collect();
        let bounded = numbered().filter(|(_, job)| job.terms().max_slowdown_milli.is_some());
        self.free.track_gangs(&self.fleet, rows.iter().map(|row| row.1));
        let gang = Gang {
            terms: GangTerms {
                team: self.teams.id(&terms.team),
                priority: terms.priority,
                preemptible: terms.preemptible,
                movable: terms.movable && terms.gang.is_none() && unbound.len() == 1,
                may_evict: !rows.iter().any(|row| row.1.never_evicts()),
                budget: rows[0].1.budget().cloned(),
                submit_ms,
                deadline_ms: terms.deadline_ms,
                require_same: terms.require_same.as_deref().map(Arc::from),
                prefer_same: terms.prefer_same.as_deref().map(Arc::from),
                min_runtime_ms: rows.iter().filter_map(|(_, job)| job.terms().min_runtime_ms).max().unwrap_or(0),
            },
            status: Status {
                competes: false,
                is_running: false,
                is_new: false,
                is_evicted: false,
                reserved_as: None,
                batch_rank: 0,
                queued_ms: submit_ms,
                waited_ms: 0,
                start_ms: self.now_ms,
                protected_until_ms: i64::MIN,
                work_ms,
                since_ms: self.now_ms,
                rate_milli: 0,
                fed_rate_milli: FULL_RATE,
            },
            members: rows.iter().map(|&(number, job)| self.member(number, job)).collect(),
            bindings: SmallVec::new(),
            min_workers: terms.min_workers.map_or(unbound.len(), |least| (least as usize).clamp(1, unbound.len())),
            unbound,
            bounded: bounded.map(|(member, job)| (member, job.name.clone())).collect(),
        };
        let Some(Reverse(id)) = self.unused_ids.pop() else {
            self.gangs.push(gang);
            return GangId(self.gangs.len() as u32 - 1);
        };
        self.gangs[id.index()] = gang;
        id
    }

    /// Ends a gang, and frees its id for another. No transaction may be open.
    pub fn remove(&mut self, id: GangId) {
        self.finish(id);
        let gang = &mut self.gangs[id.index()];
        (gang.members, gang.bindings, gang.unbound) = Default::default();
        self.unused_ids.push(Reverse(id));
    }

    /// From here on a running gang is its bound workers alone, as it would be in a snapshot. No transaction may be open.
    pub fn forget_unbound(&mut self, id: GangId) {
        if !std::mem::take(&mut self.gangs[id.index()].unbound).is_empty() {
            self.retime(id, |status| status.competes = false);
        }
    }

    /// The id of a job's shape, with its profile and its bound. The first job that has either starts the tracking of
    /// who shares each GPU.
    pub fn shape_of(&mut self, job: &Job) -> u32 {
        if self.free.gpu_tenants.is_none() && GpuTenants::is_needed_for(&self.rules.profiles, job) {
            self.track_gpu_tenants();
        }
        let demand = self.free.demand_of(&self.fleet, (&self.rules, &self.teams.tree), job);
        self.shapes.id(job.cpu_milli, job.memory_mib, demand)
    }

    pub fn track_gpu_tenants(&mut self) {
        self.free.gpu_tenants = Some(GpuTenants::new(&self.fleet, &self.rules.profiles));
        self.tenants.concat().into_iter().for_each(|binding| self.count_tenant(binding));
    }

    fn count_tenant(&mut self, Binding { shape, place, booked, .. }: Binding) {
        if let Some(gpus) = booked.filter(|_| self.free.gpu_tenants.is_some()) {
            self.change(place.node, |free, fleet, shapes| {
                free.count_tenant(fleet, place.node, gpus, shapes.get(shape).demand, true);
            });
        }
    }

    fn member(&mut self, number: usize, job: &Job) -> Member {
        let id = self.shape_of(job);
        let Shape { demand_id, demand, .. } = self.shapes.get(id);
        let gpu_milli = *self.quota_milli.entry(demand_id).or_insert_with(|| demand.quota_milli(&self.fleet));
        Member { job: number, shape: id, gpu_milli }
    }

    /// Lists a worker that the fleet has running there. Its capacity is booked.
    pub fn adopt(&mut self, id: GangId, worker: Worker, Choice { node, gpus }: Choice) {
        let (fleet, cards) = (&self.fleet, self.fleet.cards_of(node));
        // A closed GPU stays closed, and so does one whose memory is in use but unknown.
        let is_unmeasured = |gpu: usize| {
            let states_memory = |job: &Job| job.gpus.memory_mib.is_some() && fleet.gpus_of(node, job) >> gpu & 1 == 1;
            cards[gpu].memory_mib == 0 && fleet.running_on(node).any(states_memory)
        };
        let open = members(gpus).filter(|&gpu| !cards[gpu].cordoned && !is_unmeasured(gpu));
        let booked = self.free.is_open(node).then(|| open.fold(0, |set, gpu| set | 1 << gpu));
        let shape = self.gang(id).member(worker).shape;
        let binding = Binding { gang: id, worker, shape, place: Choice { node, gpus }, booked };
        self.count_tenant(binding);
        self.free.count_peer(&self.fleet, node, gpus, self.shapes.get(shape).demand, true);
        self.list(binding);
    }
}
