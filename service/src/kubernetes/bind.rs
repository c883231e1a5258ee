//! Creates the Bindings of a pod or of a whole gang.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::Method;
use futures_util::{StreamExt, stream};
use serde_json::json;
use swarmfit_solver::formats::kubernetes::{GPU_INDICES, Pod};
use tokio::time::{sleep, timeout, timeout_at};

use super::api::{self, CALL_TIME, Fault};
use super::background::work_on;
use super::hami;
use super::leader::Leader;
use super::ledger::Admission;

/// The scheduler gives a call five seconds unless it is told otherwise.
const ANSWER_TIME: Duration = Duration::from_secs(4);
/// How long a pod may wait for its node's lock, after the call has been answered if need be.
const LOCK_WAIT: Duration = Duration::from_secs(30);
const PROGRESS_PAUSE: Duration = Duration::from_millis(25);
const RETRY_PAUSE: Duration = Duration::from_millis(500);
const MAX_ATTEMPTS: usize = 3;
const MAX_NODES_AT_ONCE: usize = 16;
const MAX_THROTTLE: Duration = Duration::from_secs(1);

impl Leader {
    /// Answers a bind call. The work goes on in a task of its own, which a caller that leaves does not cut short.
    pub async fn bind(self: Arc<Self>, uid: String, node: String) -> Result<(), String> {
        tokio::spawn(self.answer_bind(uid, node)).await.map_err(|_| "binding failed".to_owned())?
    }

    /// Slows the scheduler to the API server's pace. It filters faster than pods can be bound, and the bind calls
    /// that piled up would time out.
    pub async fn let_bindings_catch_up(&self) {
        let _ = timeout(MAX_THROTTLE, self.binding_slots.acquire()).await;
    }

    async fn answer_bind(self: Arc<Self>, uid: String, node: String) -> Result<(), String> {
        let (deadline, call) = (Instant::now() + ANSWER_TIME, (uid.clone(), node.clone()));
        let admit = work_on(&self.ledger, move |ledger| {
            // Only while the scheduler waits does it keep other pods from breaking a rule that we do not know.
            let needs_scheduler = ledger.pod(&call.0).is_some_and(|pod| ledger.catalogue().lacks_rules_of(pod));
            (ledger.admit(&call.0, &call.1, Instant::now()), needs_scheduler)
        });
        let (mut admission, needs_scheduler) = admit.await?;
        let mut first_reason = None;
        loop {
            match admission {
                Admission::Done => return Ok(()),
                Admission::Refused(reason) => return Err(reason),
                Admission::Go(pods) => {
                    let is_hurried = needs_scheduler && pods.len() == 1;
                    let lock_wait =
                        if is_hurried { deadline.saturating_duration_since(Instant::now()) } else { LOCK_WAIT };
                    return match timeout_at(deadline.into(), tokio::spawn(self.bind_all(pods, lock_wait))).await {
                        Ok(outcome) => outcome.map_err(|_| "binding failed".to_owned())?,
                        Err(_) => Err("its binding is waiting for the node's lock or the API server".into()),
                    };
                }
                Admission::Later(reason) => drop(first_reason.get_or_insert(reason)),
            }
            sleep(PROGRESS_PAUSE).await;
            let mut ledger = self.ledger.lock().await;
            admission = ledger.progress(&uid, &node);
            if Instant::now() >= deadline && matches!(admission, Admission::Later(_)) {
                if needs_scheduler {
                    ledger.withdraw(&uid);
                }
                return Err(first_reason.unwrap_or_default());
            }
        }
    }

    /// Kubernetes binds one pod at a time, so a gang is rehearsed first, and undone if it fails all the same.
    async fn bind_all(self: Arc<Self>, pods: Vec<Arc<Pod>>, lock_wait: Duration) -> Result<(), String> {
        let mut by_node: BTreeMap<String, Vec<Arc<Pod>>> = BTreeMap::new();
        pods.iter().for_each(|pod| by_node.entry(pod.spec.node_name.clone()).or_default().push(Arc::clone(pod)));
        let (mut bound, mut failure) = (Vec::new(), None);
        if pods.len() > 1 {
            let rehearsals = by_node.values().cloned().map(|pods| self.rehearse(pods, lock_wait)).collect::<Vec<_>>();
            let outcomes: Vec<_> = stream::iter(rehearsals).buffer_unordered(MAX_NODES_AT_ONCE).collect().await;
            failure = outcomes.into_iter().find_map(Result::err);
        }
        if failure.is_none() {
            let queues = by_node.into_values().map(|pods| self.bind_in_turn(pods, lock_wait)).collect::<Vec<_>>();
            for (done, outcome) in stream::iter(queues).buffer_unordered(MAX_NODES_AT_ONCE).collect::<Vec<_>>().await {
                bound.extend(done);
                failure = failure.or(outcome.err());
            }
        }
        self.metrics.bindings.inc_by(bound.len() as u64);
        let mut ledger = self.ledger.lock().await;
        bound.iter().chain(&pods).enumerate().for_each(|(at, pod)| ledger.finish(&pod.metadata.uid, at < bound.len()));
        drop(ledger);
        let Some(error) = failure else { return Ok(()) };
        self.metrics.failed_bindings.inc();
        tracing::warn!(pod = pods[0].key(), pods = pods.len(), error, "binding failed");
        // With no Lease, these fail too, and the next leader binds the rest of the gang before anything else.
        for pod in &bound {
            let _ = self.evict(pod, "Preempted", "the rest of its gang could not be bound").await;
        }
        Err(error)
    }

    async fn rehearse(&self, pods: Vec<Arc<Pod>>, lock_wait: Duration) -> Result<(), String> {
        if let Some(pod) = pods.iter().find(|pod| hami::has_decision(pod)) {
            self.await_lock(pod, false, Instant::now() + lock_wait).await?;
        }
        for pod in &pods {
            self.check(pod).await?;
            self.post_binding(pod, "?dryRun=All").await.map_err(|fault| format!("{}: {fault}", pod.key()))?;
        }
        Ok(())
    }

    /// Binds the pods of one node until one fails. Gives those that are bound.
    async fn bind_in_turn(&self, pods: Vec<Arc<Pod>>, lock_wait: Duration) -> (Vec<Arc<Pod>>, Result<(), String>) {
        let mut bound = Vec::new();
        for pod in pods {
            if let Err(error) = self.bind_one(&pod, Instant::now() + lock_wait).await {
                return (bound, Err(error));
            }
            bound.push(pod);
        }
        (bound, Ok(()))
    }

    async fn bind_one(&self, pod: &Pod, lock_deadline: Instant) -> Result<(), String> {
        if !hami::has_decision(pod) {
            return self.send(pod).await;
        }
        let turn = timeout_at(lock_deadline.into(), self.node_queues.take(&pod.spec.node_name)).await;
        let _turn = turn.map_err(|_| "other pods are waiting for the node's lock".to_owned())?;
        self.await_lock(pod, true, lock_deadline).await?;
        let outcome = self.send(pod).await;
        if outcome.is_err() {
            self.unlock(pod).await;
        }
        outcome
    }

    /// Fails only when the pod is known not to be bound, or the term is over, so that no room is freed in doubt.
    async fn send(&self, pod: &Pod) -> Result<(), String> {
        let mut error = String::new();
        for _ in 0..MAX_ATTEMPTS {
            let slot = self.binding_slots.acquire().await;
            self.check(pod).await?;
            let began = Instant::now();
            let Err(fault) = self.post_binding(pod, "").await else { return Ok(()) };
            drop(slot);
            error = fault.to_string();
            if fault.is_refusal() {
                break;
            }
            let may_still_land = fault.status.is_none_or(|status| status >= 500);
            sleep(if may_still_land { CALL_TIME.saturating_sub(began.elapsed()) + RETRY_PAUSE } else { RETRY_PAUSE })
                .await;
            match self.look_up(pod).await? {
                Some(found) if found.spec.node_name == pod.spec.node_name => return Ok(()),
                Some(found) if found.is_waiting() => {}
                _ => break,
            }
        }
        Err(error)
    }

    /// Waits out a short gap in the watch, rather than leave a gang half bound.
    async fn check(&self, pod: &Pod) -> Result<(), String> {
        let deadline = Instant::now() + LOCK_WAIT;
        while let Some(obstacle) = self.obstacle() {
            if self.ended.is_cancelled() || Instant::now() >= deadline {
                return Err(obstacle);
            }
            sleep(RETRY_PAUSE).await;
        }
        let fits = self.ledger.lock().await.still_fits(pod);
        fits.then_some(()).ok_or_else(|| format!("{} is gone, or another pod has taken its room", pod.key()))
    }

    async fn look_up(&self, pod: &Pod) -> Result<Option<Pod>, String> {
        loop {
            match self.api.get::<Pod>(&api::pod_path(pod)).await {
                Ok(found) => return Ok(found.filter(|found| found.metadata.uid == pod.metadata.uid)),
                Err(fault) if self.ended.is_cancelled() => return Err(fault.to_string()),
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        }
    }

    /// The API server copies the annotations to the pod in the same write, so no pod is bound without its GPUs.
    async fn post_binding(&self, pod: &Pod, query: &str) -> Result<(), Fault> {
        let mut annotations = hami::annotations(pod);
        annotations
            .extend(pod.metadata.annotations.get(GPU_INDICES).map(|indices| (GPU_INDICES.into(), indices.clone())));
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": pod.metadata.name, "uid": pod.metadata.uid, "annotations": annotations},
            "target": {"kind": "Node", "name": pod.spec.node_name},
        });
        self.write(Method::POST, &format!("{}/binding{query}", api::pod_path(pod)), &binding).await
    }
}
