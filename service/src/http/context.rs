//! What the parts of a server share.

use std::sync::Arc;

use axum::extract::FromRef;
use futures_util::future::BoxFuture;
use parking_lot::{Mutex, RwLock};
use prometheus_client::collector::Collector;
use prometheus_client::registry::{Metric, Registry};
use swarmfit_solver::formats::OptionSet;
use swarmfit_solver::predict::Predictor;
use tokio_util::sync::CancellationToken;

use super::Gate;
use super::merge::Merger;
use super::metrics::Fallbacks;

/// A cheap handle to the gate, the metrics, readiness and shutdown.
#[derive(Clone)]
pub(crate) struct Context(Arc<Shared>);

pub(crate) struct Shared {
    pub gate: Arc<Gate>,
    pub merger: Merger,
    /// The model of `--model`.
    pub model: Option<Arc<Predictor>>,
    /// The options of `--policy-file`, which those of a request or a cluster override.
    pub defaults: OptionSet,
    /// Is cancelled when the server stops accepting connections.
    pub shutdown: CancellationToken,
    pub(super) registry: RwLock<Registry>,
    conditions: Mutex<Vec<(&'static str, Condition)>>,
    hooks: Mutex<Vec<BoxFuture<'static, ()>>>,
}

/// One thing that must hold for `/readyz` to answer 200.
#[derive(Clone, Default)]
pub(crate) struct Condition(Arc<Mutex<Option<String>>>);

impl Context {
    pub fn new(gate: Gate, model: Option<Predictor>, defaults: OptionSet) -> Self {
        let (gate, mut registry) = (Arc::new(gate), Registry::with_prefix("swarmfit"));
        let context = Self(Arc::new(Shared {
            merger: Merger::new(&gate, &mut registry),
            gate,
            model: model.map(Arc::new),
            defaults,
            shutdown: CancellationToken::new(),
            registry: RwLock::new(registry),
            conditions: Mutex::default(),
            hooks: Mutex::default(),
        }));
        context.register_collector(Arc::clone(&context.gate));
        context.register("gpu_fallbacks", "Times that the CPU took over from a failed GPU", Fallbacks);
        context
    }

    /// Adds a metric to `/metrics`, under the prefix `swarmfit_`.
    pub fn register(&self, name: &str, help: &str, metric: impl Metric) {
        self.registry.write().register(name, help, metric);
    }

    /// Adds metrics that are worked out at each scrape.
    pub fn register_collector(&self, collector: impl Collector) {
        self.registry.write().register_collector(Box::new(collector));
    }

    /// Adds a condition of readiness, which holds until it is told otherwise.
    pub fn condition(&self, name: &'static str) -> Condition {
        let condition = Condition::default();
        self.conditions.lock().push((name, condition.clone()));
        condition
    }

    /// Has `hook` run once the last request has ended. The last one added runs first.
    pub fn on_shutdown(&self, hook: impl Future<Output = ()> + Send + 'static) {
        self.hooks.lock().push(Box::pin(hook));
    }

    /// The conditions that do not hold, each with its cause.
    pub(super) fn obstacles(&self) -> Vec<String> {
        let obstacle =
            |(name, condition): &(&str, Condition)| Some(format!("{name}: {}", condition.0.lock().as_ref()?));
        self.conditions.lock().iter().filter_map(obstacle).collect()
    }

    pub(super) async fn run_hooks(&self) {
        let hooks = std::mem::take(&mut *self.hooks.lock());
        for hook in hooks.into_iter().rev() {
            hook.await;
        }
    }
}

impl std::ops::Deref for Context {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl FromRef<Context> for Arc<Gate> {
    fn from_ref(context: &Context) -> Self {
        Arc::clone(&context.gate)
    }
}

impl Condition {
    pub fn set_ready(&self) {
        *self.0.lock() = None;
    }

    /// Anyone who can reach the server can read `cause`.
    pub fn set_unready(&self, cause: impl Into<String>) {
        *self.0.lock() = Some(cause.into());
    }
}
