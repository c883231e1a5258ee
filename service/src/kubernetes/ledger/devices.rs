//! Allocates a pod's ResourceClaims before the scheduler may go on with it.
//!
//! The API server does not check that a device is used once. So swarmfit writes a claim only while nobody else is known
//! to be picking devices on that node, looks again before the pod may pass, and gives way in any clash.

use std::sync::Arc;
use std::time::Duration;

use swarmfit_solver::formats::kubernetes::{Allocation, ClaimWrite, Pod};

use super::filter::Verdict;
use super::orders::Evictions;
use super::state::{Devices, Hold, Ledger};

/// More than a write takes to fail, or to show in the watch.
const WRITE_TIME: Duration = Duration::from_secs(8);
/// Another scheduler that picked a device before it saw our write has written its own by then.
const RIVAL_TIME: Duration = Duration::from_secs(2);

/// Another scheduler counts as active for this long after one of its pods has waited, since the watch can lag its next.
const RIVAL_MEMORY: Duration = Duration::from_secs(600);

impl Ledger {
    /// The verdict on a pod whose room is reserved.
    pub(super) fn settle_devices(&mut self, uid: &str, node: String) -> Verdict {
        let Some((allocation, own)) = self.allocation_of(uid).zip(self.holds.get(uid).map(|hold| hold.devices)) else {
            return Verdict::Node(node);
        };
        let neighbours =
            || self.holds.iter().filter(|other| other.0 != uid && other.1.node() == node).map(|other| other.1);
        let is_unsettled = || {
            let mut bound = self.nodes.get(&node).into_iter().flat_map(|own| own.pods());
            neighbours().any(|other| other.devices == Devices::LeftToScheduler)
                || bound.any(|pod| pod.status.start_time.is_none() && self.catalogue.lacks_allocation_of(pod))
        };
        let has_rivals = || {
            self.rival_seen.is_some_and(|seen| self.now < seen + RIVAL_MEMORY)
                || self.waiting.values().any(|other| self.is_rival(&other.pod))
        };
        // kube-scheduler 1.34.3 can pick a device again just as it writes the claim that has it. A gang's pods are not
        // waited for, since they may be waiting for this one.
        let is_being_picked =
            || neighbours().any(|other| other.devices == Devices::LeftToScheduler && other.gang.is_none());
        let busy = || format!("devices of {node} are being allocated");
        let (devices, verdict) = match allocation {
            Allocation::NotNeeded => (own, Verdict::Node(node)),
            Allocation::ByScheduler
                if own != Devices::LeftToScheduler && is_being_picked()
                    || neighbours().any(|other| matches!(other.devices, Devices::Written(_))) =>
            {
                (own, Verdict::Wait(busy()))
            }
            Allocation::ByScheduler => (Devices::LeftToScheduler, Verdict::Node(node)),
            Allocation::Due(writes) if is_unsettled() || writes.iter().any(|write| self.is_being_written(write)) => {
                (own, Verdict::Retry(busy()))
            }
            Allocation::Due(writes) => {
                self.claim_writes.extend(writes.iter().map(|write| (write.clone(), self.now + WRITE_TIME)));
                (Devices::Written(self.now), Verdict::Allocate(writes))
            }
            Allocation::Done
                if self.withdraws_beside(uid)
                    || matches!(own, Devices::Written(at) if self.now < at + RIVAL_TIME && has_rivals()) =>
            {
                (own, Verdict::Retry(busy()))
            }
            Allocation::Done => (Devices::Passed, Verdict::Node(node)),
            Allocation::Blocked => (Devices::Untouched, Verdict::Wait(busy())),
            Allocation::Taken => {
                self.release_with_gang(uid);
                return Verdict::Wait(format!("another claim has taken its devices on {node}"));
            }
        };
        self.holds.entry(uid.into()).and_modify(|hold| hold.devices = devices);
        verdict
    }

    /// Notes whether a pod that waits for another scheduler could take a device.
    pub(super) fn note_rival(&mut self, pod: &Pod) {
        if self.is_rival(pod) {
            self.rival_seen = Some(self.now);
        }
    }

    fn is_rival(&self, pod: &Pod) -> bool {
        !self.names_our_scheduler(pod)
            && pod.spec.scheduling_gates.is_empty()
            && (pod.requests_gpus() || !pod.spec.resource_claims.is_empty())
    }

    /// Whether a held pod may be bound, as far as its claims go.
    pub(super) fn has_devices(&mut self, uid: &str) -> bool {
        let devices = match self.allocation_of(uid) {
            None | Some(Allocation::NotNeeded) => return true,
            Some(Allocation::ByScheduler) => Devices::LeftToScheduler,
            Some(Allocation::Done) if !self.withdraws_beside(uid) => Devices::Passed,
            _ => return false,
        };
        self.holds.entry(uid.into()).and_modify(|hold| hold.devices = devices);
        true
    }

    /// Whether one of a pod's claims could be about to lose its allocation.
    fn withdraws_beside(&self, uid: &str) -> bool {
        self.pod(uid).is_some_and(|pod| {
            self.pending_writes().any(|write| write.metadata.is_none() && write.namespace == pod.metadata.namespace)
        })
    }

    /// `None` on a node that a device plugin serves.
    fn allocation_of(&self, uid: &str) -> Option<Allocation> {
        let hold =
            self.holds.get(uid).filter(|hold| self.nodes.get(hold.node()).is_some_and(|own| !own.has_plugin_gpus))?;
        Some(self.catalogue.allocation(&hold.pod, &hold.gpu_indices, |other| self.is_withdrawn(other)))
    }

    /// Whether what was allocated for the pod of this UID is of no more use, as after a change of leader.
    fn is_withdrawn(&self, uid: &str) -> bool {
        let is_wanted = |hold: &Hold| hold.stage.is_final() || hold.devices != Devices::Untouched;
        !self.bound.contains_key(uid) && !self.holds.get(uid).is_some_and(is_wanted)
    }

    fn pending_writes(&self) -> impl Iterator<Item = &ClaimWrite> {
        self.claim_writes
            .iter()
            .filter(|(write, until)| self.now < *until && !self.catalogue.shows(write))
            .map(|own| &own.0)
    }

    pub fn is_being_written(&self, write: &ClaimWrite) -> bool {
        self.pending_writes().any(|other| other.conflicts_with(write))
    }

    /// The API server has surely not taken this write.
    pub fn claim_write_failed(&mut self, write: &ClaimWrite) {
        self.claim_writes.retain(|(other, _)| (&other.namespace, &other.name) != (&write.namespace, &write.name));
    }

    /// Forgets the writes that have come to an end, so that a later change cannot make them seem pending again.
    pub(super) fn settle_claim_writes(&mut self) {
        self.claim_writes.retain(|(write, until)| self.now < *until && !self.catalogue.shows(write));
    }

    /// Withdraws the allocations that no pod needs, and gives up any device that another scheduler has given out too.
    pub(super) fn tidy_claims(&mut self) {
        self.settle_claim_writes();
        for uid in Vec::from_iter(self.catalogue.doubly_allocated().into_iter().cloned()) {
            self.release_with_gang(&uid);
            let is_staying = |pod: &&Arc<Pod>| !self.is_terminating(pod) && !self.must_stay(pod);
            if let Some(pod) = self.bound.get(&uid).filter(is_staying).cloned() {
                let why = "another scheduler has given out one of its devices as well".into();
                self.order_evictions(Evictions { victims: vec![pod], reason: "DeviceConflict", why });
            }
        }
        let mut withdrawals = self.catalogue.withdrawals(|uid| self.is_withdrawn(uid));
        withdrawals.retain(|write| !self.is_being_written(write));
        self.claim_writes.extend(withdrawals.iter().map(|write| (write.clone(), self.now + WRITE_TIME)));
        self.orders.withdrawals.extend(withdrawals);
    }
}
