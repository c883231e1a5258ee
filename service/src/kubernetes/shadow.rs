//! Shadow mode: keeps a second cluster in memory, in which swarmfit has placed every GPU pod since it started.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use futures_util::FutureExt;
use serde::Serialize;
use swarmfit_solver::formats::kubernetes::{GPU_INDICES, Pod};
use tokio::sync::{Mutex, watch};
use utoipa::ToSchema;

use super::background::{TICK, keep_training, keep_tuning, work_on};
use super::leader::Settings;
use super::ledger::{Ledger, Setup, Uid, Usage};
use super::policy::Policy;
use super::team_metrics::keep_team_metrics;
use super::watch::{Change, Update, Watches};
use crate::clusters::mirror::Mirror;
use crate::http::{self, Condition, Context, Problem};

const MAX_CHOICES_SHOWN: usize = 1000;
const MAX_TRACED_PODS: usize = 100_000;

struct Shadow {
    real: Ledger,
    own: Ledger,
    /// The pods that were seen waiting, and so are ours to place.
    adopted: HashSet<Uid>,
    /// The latest of them, the oldest first.
    latest: VecDeque<Uid>,
    /// What was last logged of each.
    logged: HashMap<Uid, Choice>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = ShadowReport)]
pub struct Report {
    real: Usage,
    swarmfit: Usage,
    /// The newest first.
    pods: Vec<Choice>,
}

#[derive(Clone, PartialEq, Serialize, ToSchema)]
struct Choice {
    pod: String,
    real_node: Option<String>,
    swarmfit_node: Option<String>,
    swarmfit_gpu_indices: Vec<u32>,
    /// Why it would wait under swarmfit.
    reason: Option<String>,
}

pub fn start(Settings { api, setup, policy, metrics, .. }: Settings, context: &Context) -> (Router, Vec<Mirror>) {
    let ledger =
        |max_runs| Ledger::new(Setup { scheduler_name: None, max_runs, ..setup.clone() }, Arc::clone(&policy.borrow()));
    let shadow = Arc::new(Mutex::new(Shadow {
        real: ledger(MAX_TRACED_PODS),
        own: ledger(setup.max_runs),
        adopted: HashSet::new(),
        latest: VecDeque::new(),
        logged: HashMap::new(),
    }));
    let (watches, readiness) = (Watches::start(&api.client), context.condition("kubernetes"));
    readiness.set_unready(watches.gap().unwrap_or_default());
    let (shared, shutdown) = (Arc::clone(&shadow), context.shutdown.clone());
    tokio::spawn(async move {
        tokio::select! {
            () = shutdown.cancelled() => {}
            () = follow(&shared, watches, policy, readiness) => {}
            () = keep_team_metrics(&shared, |shadow| &mut shadow.real, &metrics.teams) => {}
            () = keep_training(&shared, |shadow| &mut shadow.own) => {}
            () = keep_tuning(&shared, |shadow| &mut shadow.own) => {}
        }
    });
    let mirror = |name: &str, ledger: fn(&Shadow) -> &Ledger| {
        let shadow = Arc::clone(&shadow);
        let source = move || {
            let shadow = Arc::clone(&shadow);
            async move { work_on(&shadow, move |shadow| ledger(shadow).lists()).await.ok() }.boxed()
        };
        Mirror::new(name, Box::new(source))
    };
    let mirrors = vec![mirror("@kubernetes", |shadow| &shadow.real), mirror("@shadow", |shadow| &shadow.own)];
    (Router::new().route("/v1/shadow", get(report)).route("/v1/shadow/trace", get(trace)).with_state(shadow), mirrors)
}

async fn report(State(shadow): State<Arc<Mutex<Shadow>>>) -> Result<Json<Report>, Problem> {
    let report = work_on(&shadow, |shadow| Report {
        real: shadow.real.usage(),
        swarmfit: shadow.own.usage(),
        pods: shadow.latest.iter().rev().filter_map(|uid| shadow.choice(uid)).collect(),
    });
    report.await.map(Json).map_err(|cause| Problem::internal(&cause))
}

async fn trace(State(shadow): State<Arc<Mutex<Shadow>>>) -> Result<Response, Problem> {
    let trace = work_on(&shadow, |shadow| shadow.real.trace()).await.map_err(|cause| Problem::internal(&cause))?;
    Ok(http::json_response(trace.into_bytes()))
}

/// The pods that came within one tick are a batch.
async fn follow(
    shadow: &Arc<Mutex<Shadow>>,
    mut watches: Watches,
    policy: watch::Receiver<Arc<Policy>>,
    readiness: Condition,
) {
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let outcome = tokio::select! {
            changes = watches.next() => {
                work_on(shadow, |shadow| changes.into_iter().for_each(|change| shadow.apply(change))).await
            }
            _ = ticks.tick(), if watches.gap().is_none() => {
                let policy = Arc::clone(&policy.borrow());
                work_on(shadow, move |shadow| shadow.place(&policy)).await
            }
        };
        if let Err(error) = outcome {
            tracing::error!(error, "the shadow has lost changes");
        }
        watches.gap().map_or_else(|| readiness.set_ready(), |gap| readiness.set_unready(gap));
    }
}

impl Shadow {
    fn apply(&mut self, change: Change) {
        [&mut self.real, &mut self.own].into_iter().for_each(|ledger| ledger.advance(Instant::now()));
        change.clone().apply(&mut self.real);
        match change {
            Change::Pods(Update::All(pods)) => {
                let pods = pods.into_iter().map(|pod| self.own_view(pod)).collect();
                self.own.replace_pods(pods);
                self.adopted.retain(|uid| self.own.pod(uid).is_some());
            }
            Change::Pods(Update::Set(pod)) => {
                let pod = self.own_view(pod);
                self.own.set_pod(pod);
            }
            Change::Pods(Update::Gone(pod)) => {
                self.own.remove_pod(&pod.metadata.uid);
                self.adopted.remove(&pod.metadata.uid);
            }
            other => other.apply(&mut self.own),
        }
    }

    /// An adopted pod is where swarmfit put it, or waits, wherever it really is.
    fn own_view(&mut self, pod: Arc<Pod>) -> Arc<Pod> {
        let uid = &pod.metadata.uid;
        if pod.is_waiting()
            && (pod.requests_gpus() || !pod.spec.resource_claims.is_empty())
            && self.adopted.insert(uid.clone())
        {
            if self.latest.len() == MAX_CHOICES_SHOWN {
                self.latest.pop_front().map(|oldest| self.logged.remove(&oldest));
            }
            self.latest.push_back(uid.clone());
        }
        let is_adopted = |own: &&Arc<Pod>| {
            self.own.has_assumed(uid) || self.adopted.contains(uid) && self.own.catalogue().wants_gpus(own)
        };
        match self.own.pod(uid).filter(is_adopted) {
            Some(own) if !(pod.is_waiting() && own.is_waiting()) => Arc::clone(own),
            _ => pod,
        }
    }

    fn place(&mut self, policy: &Arc<Policy>) {
        self.real.advance(Instant::now());
        [&mut self.real, &mut self.own].into_iter().for_each(|ledger| ledger.set_policy(policy));
        self.own.assume_bindings(Instant::now());
        for uid in &self.latest {
            let Some(choice) = self.choice(uid) else { continue };
            let nodes = |choice: &Choice| (choice.real_node.clone(), choice.swarmfit_node.clone());
            if self.logged.get(uid).map(nodes) != Some(nodes(&choice)) {
                let Choice { pod, real_node, swarmfit_node, reason, .. } = &choice;
                tracing::info!(pod, real_node, swarmfit_node, reason, "shadow");
                self.logged.insert(uid.clone(), choice);
            }
        }
    }

    fn choice(&self, uid: &str) -> Option<Choice> {
        let (real, own) = (self.real.pod(uid)?, self.own.pod(uid)?);
        let node = |pod: &Pod| Some(pod.spec.node_name.clone()).filter(|name| !name.is_empty());
        let indices = own.metadata.annotations.get(GPU_INDICES).filter(|_| !own.is_waiting());
        Some(Choice {
            pod: real.key(),
            real_node: node(real),
            swarmfit_node: node(own),
            swarmfit_gpu_indices: indices.iter().flat_map(|text| text.split(',')).flat_map(str::parse).collect(),
            reason: own.is_waiting().then(|| self.own.reason(own)).flatten(),
        })
    }
}
