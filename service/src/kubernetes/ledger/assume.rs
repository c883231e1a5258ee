//! Carries a plan out in the ledger alone, as the shadow does.

use std::sync::Arc;
use std::time::Instant;

use swarmfit_solver::formats::kubernetes::{GPU_INDICES, HAMI_ALLOCATED, Pod, PodStatus};

use super::state::{Ledger, Stage};

impl Ledger {
    /// Binds every waiting pod that fits. One that is evicted or moved waits again, as its replacement would.
    pub fn assume_bindings(&mut self, now: Instant) {
        self.advance(now);
        self.expire_marks();
        let has_new_pods = self.unheld().any(|waiting| waiting.refused_since.is_none());
        self.needs_replan |= has_new_pods;
        if self.unheld().next().is_some() {
            self.plan_or_review();
        }
        for victim in self.take_orders().evictions.into_iter().flat_map(|own| own.victims) {
            let mut pod = Pod { status: PodStatus::default(), ..Pod::clone(&victim) };
            pod.spec.node_name.clear();
            pod.metadata.annotations.retain(|key, _| ![GPU_INDICES, HAMI_ALLOCATED].contains(&key.as_str()));
            self.remove_pod(&pod.metadata.uid);
            self.assumed.insert(pod.metadata.uid.clone());
            self.enqueue(Arc::new(pod));
        }
        self.holds.values_mut().for_each(|hold| hold.stage = Stage::Bound);
        for (uid, pod) in Vec::from_iter(self.holds.iter().map(|(uid, hold)| (uid.clone(), Arc::clone(&hold.pod)))) {
            if self.waiting.contains_key(&uid) {
                self.assumed.insert(uid);
                self.set_pod(pod);
            } else {
                self.release(&uid);
            }
        }
        if self.unheld().next().is_some() {
            self.retuner.job_waited();
        }
        self.waiting.values_mut().for_each(|waiting| waiting.refused_since = waiting.refused_since.or(Some(now)));
        self.starts_ms.clear();
    }

    /// Whether this ledger has placed or evicted a pod by itself.
    pub fn has_assumed(&self, uid: &str) -> bool {
        self.assumed.contains(uid)
    }
}
