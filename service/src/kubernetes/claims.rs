//! Writes to ResourceClaims. Each names the version that it is for, so none overwrites what another has written.

use std::time::{Duration, Instant};

use axum::http::Method;
use serde_json::{Value, json};
use swarmfit_solver::formats::kubernetes::ClaimWrite;

use super::api::{self, Fault};
use super::leader::Leader;

/// How long a filter call waits for the watch to show its writes. The scheduler's next call then finds them.
const ECHO_TIME: Duration = Duration::from_millis(500);
const ECHO_PAUSE: Duration = Duration::from_millis(2);

impl Leader {
    pub async fn allocate(&self, writes: &[ClaimWrite]) -> Result<(), String> {
        for write in writes {
            self.write_claim(write)
                .await
                .map_err(|fault| format!("its claim {} cannot be allocated: {fault}", write.name))?;
        }
        let deadline = Instant::now() + ECHO_TIME;
        for write in writes {
            while Instant::now() < deadline && self.ledger.lock().await.is_being_written(write) {
                tokio::time::sleep(ECHO_PAUSE).await;
            }
        }
        Ok(())
    }

    pub async fn write_claim(&self, write: &ClaimWrite) -> Result<(), Fault> {
        let outcome = self.patch_claim(write).await;
        if let Err(fault) = &outcome {
            tracing::warn!(namespace = write.namespace, claim = write.name, error = %fault, "a claim could not be written");
            // After any other fault the write may still land, or would only fail again at once.
            if fault.status == Some(409) {
                self.ledger.lock().await.claim_write_failed(write);
            }
        }
        outcome
    }

    async fn patch_claim(&self, write: &ClaimWrite) -> Result<(), Fault> {
        let path = format!(
            "/apis/resource.k8s.io/v1/namespaces/{}/resourceclaims/{}",
            api::segment(&write.namespace),
            api::segment(&write.name)
        );
        let mut version = json!(write.resource_version);
        if let Some(mut metadata) = write.metadata.clone() {
            metadata["resourceVersion"] = version;
            let claim = self.write_and_read(Method::PATCH, &path, &json!({"metadata": metadata})).await?;
            version = serde_json::from_str::<Value>(&claim).unwrap_or_default()["metadata"]["resourceVersion"].take();
        }
        let version = version.as_str().ok_or_else(|| Fault::unanswered("the claim has no version"))?;
        self.write(
            Method::PATCH,
            &format!("{path}/status"),
            &json!({"metadata": {"resourceVersion": version}, "status": write.status}),
        )
        .await
    }
}
