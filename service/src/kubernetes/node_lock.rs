//! The lock on a node that HAMi's device plugin expects of a scheduler.
//!
//! The kubelet does not tell a device plugin which pod it asks for. The plugin reads that from the node's lock, and
//! releases the lock when it has served the pod. So a node takes one pod at a time.

use std::time::{Duration, Instant};

use axum::http::Method;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use swarmfit_solver::formats::kubernetes::{Node, Pod};

use super::api::{self, Fault};
use super::hami::{ALLOCATING, BIND_PHASE};
use super::leader::Leader;

const LOCK: &str = "hami.io/mutex.lock";
/// Whoever takes the lock binds its pod, and the plugin lets go after serving it, well within this.
const HANDOVER_TIME: SignedDuration = SignedDuration::from_secs(10);
/// HAMi's own limit, for a lock that names no pod.
const LOCK_TIME: SignedDuration = SignedDuration::from_mins(5);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const MAX_PAUSE: Duration = Duration::from_millis(320);

impl Leader {
    /// Waits for the lock of the pod's node and, if it `takes`, writes the pod into it.
    pub async fn await_lock(&self, pod: &Pod, takes: bool, deadline: Instant) -> Result<(), String> {
        let mut pause = FIRST_PAUSE;
        loop {
            let cause = match self.try_lock(pod, takes).await {
                Ok(None) => return Ok(()),
                Ok(Some(lock)) => format!("HAMi's device plugin has not released the node's lock ({lock})"),
                Err(fault) if fault.is_refusal() => return Err(format!("the node cannot be locked: {fault}")),
                Err(fault) => format!("the node cannot be locked: {fault}"),
            };
            if Instant::now() + pause >= deadline || self.ended.is_cancelled() {
                return Err(cause);
            }
            tokio::time::sleep(pause).await;
            pause = MAX_PAUSE.min(pause * 2);
        }
    }

    /// For a pod that was not bound after all. If this fails, the next pod finds the lock abandoned.
    pub async fn unlock(&self, pod: &Pod) {
        if let Ok(Some(node)) = self.api.get::<Node>(&node_path(pod)).await
            && node.metadata.annotations.get(LOCK).is_some_and(|lock| lock.ends_with(&owner(pod)))
        {
            let _ = self.set_lock(pod, &node, Value::Null).await;
        }
    }

    /// Gives the lock that stands in the way, if one does.
    async fn try_lock(&self, pod: &Pod, takes: bool) -> Result<Option<String>, Fault> {
        let node: Node = self.api.get(&node_path(pod)).await?.ok_or_else(|| Fault::unanswered("the node is gone"))?;
        if let Some(lock) = node.metadata.annotations.get(LOCK).filter(|lock| !lock.ends_with(&owner(pod)))
            && !self.is_abandoned(lock, &node).await?
        {
            return Ok(Some(lock.clone()));
        }
        if takes {
            self.set_lock(pod, &node, json!(format!("{:.0}{}", Timestamp::now(), owner(pod)))).await?;
        }
        Ok(None)
    }

    /// A lock is never taken from a pod that the plugin has yet to serve, however old: it would get the next one's GPUs.
    async fn is_abandoned(&self, lock: &str, node: &Node) -> Result<bool, Fault> {
        let parts: Vec<&str> = lock.split(',').collect();
        let age = parts[0].parse().map_or(SignedDuration::MAX, |taken| Timestamp::now().duration_since(taken));
        let [_, namespace, name] = parts[..] else { return Ok(age >= LOCK_TIME) };
        let holder = self.api.get::<Pod>(&api::namespaced_path(namespace, "pods", name)).await?;
        let Some(holder) = holder.filter(|holder| !holder.is_finished()) else { return Ok(true) };
        let awaits_plugin = holder.spec.node_name == node.metadata.name
            && holder.status.phase == "Pending"
            && holder.metadata.annotations.get(BIND_PHASE).is_some_and(|phase| phase == ALLOCATING);
        Ok(!awaits_plugin && age >= HANDOVER_TIME)
    }

    async fn set_lock(&self, pod: &Pod, node: &Node, lock: Value) -> Result<(), Fault> {
        let patch =
            json!({"metadata": {"resourceVersion": node.metadata.resource_version, "annotations": {LOCK: lock}}});
        self.write(Method::PATCH, &node_path(pod), &patch).await
    }
}

fn owner(pod: &Pod) -> String {
    format!(",{},{}", pod.metadata.namespace, pod.metadata.name)
}

fn node_path(pod: &Pod) -> String {
    format!("/api/v1/nodes/{}", api::segment(&pod.spec.node_name))
}
