//! Keeps what a leader has learnt in a ConfigMap, where its successor finds it.

use std::io::{Read, Write};
use std::time::Duration;

use axum::http::Method;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::api;
use super::background::work_on;
use super::leader::Leader;
use super::ledger::Ledger;

/// So many take well under a ConfigMap's 1 MiB.
pub const MAX_RUNS: usize = 4096;
const KEY: &str = "history.json.gz";
const MAX_JSON_BYTES: u64 = 16 << 20;
const PAUSE: Duration = Duration::from_secs(1);
/// A larger history is saved less often, which bounds the load on etcd.
const BYTES_PER_S: f64 = 16_384.0;
const PAUSE_AFTER_FAULT: Duration = Duration::from_secs(30);

impl Leader {
    fn history_path(&self) -> String {
        api::namespaced_path(self.api.client.default_namespace(), "configmaps", &self.history_map)
    }

    /// Says whether the ConfigMap may be written. One that cannot be understood is left as it is.
    pub async fn load_history(&self) -> bool {
        let outcome = loop {
            match self.api.get::<Value>(&self.history_path()).await {
                Ok(Some(map)) => {
                    let restore = move |ledger: &mut Ledger| match map["binaryData"][KEY].as_str() {
                        Some(text) => ledger
                            .history
                            .restore(&unpack(text).ok_or("it is not gzip in Base64")?)
                            .map_err(|error| error.to_string()),
                        None => Ok(()),
                    };
                    break work_on(&self.ledger, restore).await.and_then(|outcome| outcome);
                }
                Ok(None) => break Err("it does not exist".into()),
                Err(fault) if fault.is_refusal() => break Err(fault.to_string()),
                Err(_) => sleep(PAUSE).await,
            }
        };
        if let Err(error) = &outcome {
            tracing::warn!(
                config_map = self.history_map,
                error,
                "the history cannot be read, so run times and past use will not outlast this leader"
            );
        }
        outcome.is_ok()
    }

    pub async fn keep_saving_history(&self) {
        let mut saved_changes = 0;
        loop {
            sleep(PAUSE).await;
            let read = work_on(&self.ledger, move |ledger| {
                (ledger.history.changes != saved_changes).then(|| (ledger.history.changes, ledger.history.to_json()))
            });
            let Ok(Some((changes, json))) = read.await else { continue };
            let Ok(Some(text)) = tokio::task::spawn_blocking(move || pack(&json)).await else { continue };
            match self.write(Method::PATCH, &self.history_path(), &json!({"binaryData": {KEY: text}})).await {
                Ok(()) => {
                    saved_changes = changes;
                    sleep(Duration::from_secs_f64(text.len() as f64 / BYTES_PER_S)).await;
                }
                Err(error) => {
                    tracing::warn!(config_map = self.history_map, %error, "the history could not be saved");
                    sleep(if error.is_refusal() { PAUSE_AFTER_FAULT } else { PAUSE }).await;
                }
            }
        }
    }
}

fn pack(json: &[u8]) -> Option<String> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(json).ok()?;
    Some(BASE64_STANDARD.encode(encoder.finish().ok()?))
}

fn unpack(text: &str) -> Option<Vec<u8>> {
    let mut json = Vec::new();
    GzDecoder::new(&BASE64_STANDARD.decode(text).ok()?[..]).take(MAX_JSON_BYTES).read_to_end(&mut json).ok()?;
    Some(json)
}
