//! One term as leader: a ledger that is built from the API server alone, and the tasks that keep it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::Method;
use serde_json::{Value, json};
use swarmfit_solver::formats::kubernetes::Pod;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::api::{self, Api, Fault};
use super::background::{TICK, keep_tuning, work_on};
use super::fence::Fence;
use super::ledger::Ledger;
use super::metrics::Metrics;
use super::node_queues::NodeQueues;
use super::watch::Watches;

/// Each bind call in flight holds one of the scheduler's connections, and it keeps only two for reuse.
const MAX_BINDINGS_AT_ONCE: usize = 16;
/// Any change to a waiting pod makes the scheduler try it again.
const WOKEN: &str = "swarmfit.io/woken";

#[derive(Clone)]
pub struct Settings {
    pub api: Api,
    pub scheduler_name: String,
    pub gang_timeout: Duration,
    pub options: swarmfit_solver::Options,
    pub metrics: Metrics,
}

pub struct Leader {
    pub api: Api,
    pub fence: Fence,
    pub metrics: Metrics,
    pub ledger: Arc<Mutex<Ledger>>,
    pub node_queues: NodeQueues,
    pub binding_slots: Semaphore,
    /// Why the ledger is not the whole truth, if it is not.
    gap: parking_lot::Mutex<Option<String>>,
    pub ended: CancellationToken,
}

impl Leader {
    pub fn start(settings: Settings, fence: Fence) -> Arc<Self> {
        let Settings { api, scheduler_name, gang_timeout, options, metrics } = settings;
        let watches = Watches::start(&api.client, true);
        metrics.leading.set(1);
        let leader = Arc::new(Self {
            ledger: Arc::new(Mutex::new(Ledger::new(Some(scheduler_name), gang_timeout, options))),
            gap: watches.gap().into(),
            node_queues: NodeQueues::default(),
            binding_slots: Semaphore::new(MAX_BINDINGS_AT_ONCE),
            ended: CancellationToken::new(),
            api,
            fence,
            metrics,
        });
        let term = Arc::clone(&leader);
        tokio::spawn(async move {
            tokio::select! {
                () = term.ended.cancelled() => {}
                () = term.keep_in_step(watches) => {}
                () = term.keep_time() => {}
                () = keep_tuning(&term.ledger, |ledger| ledger) => {}
            }
        });
        leader
    }

    pub fn stop(&self) {
        self.ended.cancel();
        for gauge in [&self.metrics.leading, &self.metrics.held_pods, &self.metrics.waiting_pods] {
            gauge.set(0);
        }
    }

    /// Why it may not decide anything now.
    pub fn obstacle(&self) -> Option<String> {
        let lapse = || (!self.fence.is_open(Instant::now())).then(|| "its Lease has not been renewed".into());
        self.gap.lock().clone().or_else(lapse)
    }

    /// Every change to the cluster goes through here.
    pub async fn write(&self, method: Method, path: &str, body: &Value) -> Result<(), Fault> {
        self.fence.permit(Instant::now())?;
        self.api.write(method, path, body).await
    }

    async fn keep_in_step(&self, mut watches: Watches) {
        loop {
            let changes = watches.next().await;
            let applied = work_on(&self.ledger, |ledger| changes.into_iter().for_each(|change| change.apply(ledger)));
            if let Err(error) = applied.await {
                tracing::error!(error, "changes were lost, so the cluster is read again");
                watches = Watches::start(&self.api.client, true);
            }
            *self.gap.lock() = watches.gap();
        }
    }

    async fn keep_time(&self) {
        loop {
            sleep(TICK).await;
            if self.obstacle().is_some() {
                continue;
            }
            let ticked = work_on(&self.ledger, |ledger| (ledger.tick(Instant::now()), ledger.counts())).await;
            let Ok((woken, (held, waiting))) = ticked else { continue };
            self.metrics.held_pods.set(held as i64);
            self.metrics.waiting_pods.set(waiting as i64);
            for pod in woken {
                self.wake(&pod).await;
            }
        }
    }

    /// Goes through the status, since the right to patch a pod itself is the right to change its image.
    async fn wake(&self, pod: &Pod) {
        let patch = json!({"metadata": {"uid": pod.metadata.uid, "annotations": {WOKEN: api::micro_time()}}});
        match self.write(Method::PATCH, &format!("{}/status", api::pod_path(pod)), &patch).await {
            Err(error) if error.status != Some(404) => {
                tracing::warn!(pod = pod.key(), %error, "the scheduler could not be told that a pod now fits");
            }
            _ => {}
        }
    }
}
