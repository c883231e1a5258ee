//! Watches the pods, and notes when each is bound.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::Request;
use futures_util::StreamExt;
use kube::core::WatchEvent;
use parking_lot::Mutex;
use serde::Deserialize;
use swarmfit_solver::formats::kubernetes::{Metadata, Pod, PodSpec};
use tokio::task::JoinHandle;

use crate::harness::{Cluster, PODS, RUNTIME, wait_until};

/// More than the scheduler's longest backoff.
const QUIET_TIME: Duration = Duration::from_secs(5);

pub struct Tally {
    seen: Arc<Mutex<Seen>>,
    watching: JoinHandle<()>,
}

#[derive(Default)]
struct Seen {
    /// When, and with how many GPUs.
    bound: BTreeMap<String, (Instant, u32)>,
    /// Bound, or told why not.
    tried: BTreeSet<String>,
}

#[derive(Clone, Deserialize)]
struct Watched {
    metadata: Metadata,
    spec: PodSpec,
    status: Status,
}

#[derive(Clone, Deserialize)]
struct Status {
    conditions: Option<serde::de::IgnoredAny>,
}

impl Tally {
    pub fn start(cluster: &Cluster) -> Self {
        let (client, seen) = (cluster.admin.0.clone(), Arc::new(Mutex::new(Seen::default())));
        let shared = Arc::clone(&seen);
        let watching = RUNTIME.spawn(async move {
            // The API server ends a watch that falls behind. The next one begins with every pod as it is.
            loop {
                let request =
                    Request::get(format!("{PODS}?watch=1&resourceVersion=0")).body(Vec::new()).expect("a request");
                let mut events = pin!(client.request_events::<Watched>(request).await.expect("a watch"));
                while let Some(event) = events.next().await {
                    if let Ok(WatchEvent::Added(pod) | WatchEvent::Modified(pod)) = event {
                        shared.lock().note(pod);
                    }
                }
                eprintln!("the watch was begun again");
            }
        });
        Self { seen, watching }
    }

    /// When the pod `namespace/name` was bound.
    pub fn start_of(&self, key: &str) -> Option<Instant> {
        self.seen.lock().bound.get(key).map(|own| own.0)
    }

    /// Waits until nothing more is bound. Gives the GPUs, and the pods a second from the first binding to the last.
    pub fn finish(self, pods: usize) -> (u32, f64) {
        wait_until("the scheduler is done", || {
            assert!(!self.watching.is_finished(), "the watch has ended");
            let seen = self.seen.lock();
            seen.tried.len() == pods && seen.bound.values().all(|(time, _)| time.elapsed() > QUIET_TIME)
        });

        let seen = self.seen.lock();
        let times = || seen.bound.values().map(|(time, _)| *time);
        let span = times().max().zip(times().min()).map(|(last, first)| last - first).expect("a binding");
        (seen.bound.values().map(|(_, gpus)| gpus).sum(), (seen.bound.len() - 1) as f64 / span.as_secs_f64())
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        self.watching.abort();
    }
}

impl Seen {
    fn note(&mut self, Watched { metadata, spec, status }: Watched) {
        let pod = Pod { metadata, spec, ..Pod::default() };
        let gpus = pod.to_job().gpus.count;
        if gpus > 0 && status.conditions.is_some() {
            self.tried.insert(pod.key());
        }
        if gpus > 0 && !pod.spec.node_name.is_empty() {
            self.bound.entry(pod.key()).or_insert((Instant::now(), gpus));
        }
    }
}
