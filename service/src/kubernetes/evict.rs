//! Evicts through the Eviction API, which has the last word on disruption budgets.

use std::sync::Arc;
use std::time::Instant;

use axum::http::Method;
use serde_json::json;
use swarmfit_solver::formats::kubernetes::Pod;

use super::api::{self, Fault};
use super::leader::Leader;
use super::ledger::Evictions;

impl Leader {
    /// Rehearses every eviction first, so that nobody goes for room that cannot be had.
    pub async fn evict_all(self: Arc<Self>, evictions: Evictions) {
        let Evictions { victims, reason, why } = evictions;
        let mut refusal = None;
        for victim in &victims {
            if let Err(fault) = self.post_eviction(victim, &["All"]).await {
                refusal = Some((victim, fault, &victims[..]));
                break;
            }
        }
        for (position, victim) in victims.iter().enumerate() {
            if refusal.is_none() {
                refusal =
                    self.evict(victim, reason, &why).await.err().map(|fault| (victim, fault, &victims[position..]));
            }
        }
        if let Some((victim, error, staying)) = refusal {
            tracing::warn!(pod = victim.key(), %error, "a pod could not be evicted");
            let mut ledger = self.ledger.lock().await;
            ledger.eviction_failed(&victim.metadata.uid, staying, Instant::now());
        }
    }

    pub async fn evict(&self, pod: &Pod, reason: &str, why: &str) -> Result<(), Fault> {
        self.post_eviction(pod, &[]).await?;
        self.metrics.evictions.inc();
        tracing::info!(pod = pod.key(), why, "evicted");
        self.record_event(pod, "Evicting", reason, &format!("Evicted, since {why}")).await;
        Ok(())
    }

    /// A pod that is gone already has made its room. One that has taken its name is safe, since its UID differs.
    async fn post_eviction(&self, pod: &Pod, dry_run: &[&str]) -> Result<(), Fault> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.metadata.name, "namespace": pod.metadata.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.metadata.uid}, "dryRun": dry_run},
        });
        match self.write(Method::POST, &format!("{}/eviction", api::pod_path(pod)), &eviction).await {
            Err(fault) if fault.status == Some(404) => Ok(()),
            outcome => outcome,
        }
    }
}
