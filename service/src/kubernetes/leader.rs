//! One term as leader: a ledger that is built from the API server alone, and the tasks that keep it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::Method;
use serde_json::Value;
use tokio::sync::{Mutex, Notify, Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::api::{Api, Fault};
use super::background::{TICK, keep_training, keep_tuning, work_on};
use super::fence::Fence;
use super::ledger::{Ledger, Note, Orders, Setup};
use super::metrics::Metrics;
use super::node_queues::NodeQueues;
use super::policy::Policy;
use super::team_metrics::keep_team_metrics;
use super::watch::Watches;

/// Each holds a connection to the API server.
const MAX_BINDINGS_AT_ONCE: usize = 16;
/// After a change that may let a pod in, the scheduler has this long to ask by itself. That saves a write.
const MIN_TICK: Duration = Duration::from_millis(20);
/// Ticks leave the ledger to the scheduler's calls for at least so many times as long as they take.
const TICK_REST_FACTOR: u32 = 3;

#[derive(Clone)]
pub struct Settings {
    pub api: Api,
    pub setup: Setup,
    pub policy: watch::Receiver<Arc<Policy>>,
    pub history_map: String,
    pub metrics: Metrics,
}

pub struct Leader {
    pub api: Api,
    pub fence: Fence,
    pub metrics: Metrics,
    pub ledger: Arc<Mutex<Ledger>>,
    policy: watch::Receiver<Arc<Policy>>,
    pub history_map: String,
    pub node_queues: NodeQueues,
    pub binding_slots: Semaphore,
    /// Why the ledger is not the whole truth, if it is not.
    gap: parking_lot::Mutex<Option<String>>,
    tick_is_due: Notify,
    pub ended: CancellationToken,
}

impl Leader {
    pub fn start(settings: Settings, fence: Fence) -> Arc<Self> {
        let Settings { api, setup, policy, history_map, metrics } = settings;
        let (watches, ledger) = (Watches::start(&api.client), Ledger::new(setup, Arc::clone(&policy.borrow())));
        metrics.leading.set(1);
        let leader = Arc::new(Self {
            ledger: Arc::new(Mutex::new(ledger)),
            gap: watches.gap().into(),
            node_queues: NodeQueues::default(),
            binding_slots: Semaphore::new(MAX_BINDINGS_AT_ONCE),
            tick_is_due: Notify::new(),
            ended: CancellationToken::new(),
            api,
            fence,
            metrics,
            policy,
            history_map,
        });
        let term = Arc::clone(&leader);
        tokio::spawn(leader.ended.clone().run_until_cancelled_owned(async move {
            let may_save = term.load_history().await;
            tokio::select! {
                () = term.keep_in_step(watches) => {}
                () = term.keep_time() => {}
                () = term.keep_saving_history(), if may_save => {}
                () = keep_team_metrics(&term.ledger, |ledger| ledger, &term.metrics.teams) => {}
                () = keep_training(&term.ledger, |ledger| ledger) => {}
                () = keep_tuning(&term.ledger, |ledger| ledger) => {}
            }
        }));
        leader
    }

    pub fn stop(&self) {
        self.ended.cancel();
        for gauge in [&self.metrics.leading, &self.metrics.held_pods, &self.metrics.waiting_pods] {
            gauge.set(0);
        }
        self.metrics.teams.clear_gauges();
    }

    /// Why it may not decide anything now.
    pub fn obstacle(&self) -> Option<String> {
        let lapse = || (!self.fence.is_open(Instant::now())).then(|| "its Lease has not been renewed".into());
        self.gap.lock().clone().or_else(lapse)
    }

    pub async fn write(&self, method: Method, path: &str, body: &Value) -> Result<(), Fault> {
        self.write_and_read(method, path, body).await.map(drop)
    }

    /// Every change to the cluster goes through here.
    pub async fn write_and_read(&self, method: Method, path: &str, body: &Value) -> Result<String, Fault> {
        self.fence.permit(Instant::now())?;
        self.api.write(method, path, body).await
    }

    /// The policy that is in force.
    pub fn policy(&self) -> Arc<Policy> {
        Arc::clone(&self.policy.borrow())
    }

    /// Sets all but the wakes going, in tasks of their own.
    pub fn carry_out(self: &Arc<Self>, orders: &mut Orders) {
        self.metrics.planned_moves.inc_by(orders.moves as u64);
        orders.evictions.drain(..).for_each(|evictions| _ = tokio::spawn(Arc::clone(self).evict_all(evictions)));
        let (leader, withdrawals, notes) =
            (Arc::clone(self), std::mem::take(&mut orders.withdrawals), std::mem::take(&mut orders.notes));
        if withdrawals.len() + notes.len() > 0 {
            tokio::spawn(async move {
                for write in &withdrawals {
                    _ = leader.write_claim(write).await;
                }
                for Note { pod, reason, text } in &notes {
                    leader.record_event(pod, "Scheduling", reason, text).await;
                }
            });
        }
    }

    async fn keep_in_step(&self, mut watches: Watches) {
        loop {
            let changes = watches.next().await;
            let apply = |ledger: &mut Ledger| {
                ledger.advance(Instant::now());
                changes.into_iter().for_each(|change| change.apply(ledger));
                ledger.is_due()
            };
            match work_on(&self.ledger, apply).await {
                Ok(true) => self.tick_is_due.notify_one(),
                Ok(false) => {}
                Err(error) => {
                    tracing::error!(error, "changes were lost, so the cluster is read again");
                    watches = Watches::start(&self.api.client);
                }
            }
            *self.gap.lock() = watches.gap();
        }
    }

    async fn keep_time(self: &Arc<Self>) {
        let mut rest = MIN_TICK;
        loop {
            _ = timeout(TICK, self.tick_is_due.notified()).await;
            sleep(rest).await;
            if self.obstacle().is_some() {
                continue;
            }
            let policy = self.policy();
            let tick = move |ledger: &mut Ledger| {
                let began = Instant::now();
                ledger.set_policy(&policy);
                (ledger.tick(began), ledger.counts(), began.elapsed())
            };
            let Ok((mut orders, (held, waiting), elapsed)) = work_on(&self.ledger, tick).await else { continue };
            rest = (elapsed * TICK_REST_FACTOR).max(MIN_TICK);
            self.metrics.held_pods.set(held as i64);
            self.metrics.waiting_pods.set(waiting as i64);
            self.carry_out(&mut orders);
            for pod in orders.woken {
                self.wake(&pod).await;
            }
        }
    }
}
