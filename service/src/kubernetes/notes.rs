//! What swarmfit tells users and the scheduler about a pod.

use axum::http::Method;
use serde_json::json;
use swarmfit_solver::formats::kubernetes::{Metadata, Pod};

use super::api;
use super::leader::Leader;

/// Any change to a waiting pod makes the scheduler try it again.
const WOKEN: &str = "swarmfit.io/woken";
/// The API server's limit.
const MAX_NOTE_BYTES: usize = 1024;

impl Leader {
    pub async fn record_event(&self, pod: &Pod, action: &str, reason: &str, note: &str) {
        let Metadata { name, namespace, uid, .. } = &pod.metadata;
        let ends = note.char_indices().map(|(at, character)| at + character.len_utf8());
        let event = json!({
            "metadata": {"generateName": "swarmfit-"},
            "regarding": {"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": name, "uid": uid},
            "type": "Normal",
            "action": action,
            "reason": reason,
            "note": note[..ends.take_while(|&end| end <= MAX_NOTE_BYTES).last().unwrap_or(0)],
            "eventTime": api::micro_time(),
            "reportingController": "swarmfit.io/extender",
            "reportingInstance": "swarmfit",
        });
        let path = format!("/apis/events.k8s.io/v1/namespaces/{}/events", api::segment(namespace));
        if let Err(error) = self.write(Method::POST, &path, &event).await {
            tracing::warn!(pod = pod.key(), %error, "an event could not be recorded");
        }
    }

    /// Goes through the status, since the right to patch a pod itself is the right to change its image.
    pub async fn wake(&self, pod: &Pod) {
        let patch = json!({"metadata": {"uid": pod.metadata.uid, "annotations": {WOKEN: api::micro_time()}}});
        match self.write(Method::PATCH, &format!("{}/status", api::pod_path(pod)), &patch).await {
            Err(error) if error.status != Some(404) => {
                tracing::warn!(pod = pod.key(), %error, "the scheduler could not be told that a pod now fits");
            }
            _ => {}
        }
    }
}
