//! What Kubernetes mode adds to `/metrics`.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;

use super::team_metrics::TeamMetrics;
use crate::http::Context;

#[derive(Clone, Default)]
pub struct Metrics {
    pub leading: Gauge,
    pub held_pods: Gauge,
    pub waiting_pods: Gauge,
    pub bindings: Counter,
    pub failed_bindings: Counter,
    pub evictions: Counter,
    pub forwarded_calls: Counter,
    pub planned_moves: Counter,

    pub teams: TeamMetrics,
}

impl Metrics {
    pub fn register(context: &Context) -> Self {
        let metrics = Self::default();
        metrics.teams.register(context);
        for (name, help, gauge) in [
            ("leading", "1 while this replica holds the Lease", &metrics.leading),
            ("held_pods", "Unbound pods for which room is held", &metrics.held_pods),
            ("waiting_pods", "Unbound GPU pods with no room", &metrics.waiting_pods),
        ] {
            context.register(&format!("kubernetes_{name}"), help, gauge.clone());
        }
        for (name, help, counter) in [
            ("bindings", "Pods bound", &metrics.bindings),
            ("failed_bindings", "Pods and gangs whose binding was begun and given up", &metrics.failed_bindings),
            ("evictions", "Pods evicted through the Eviction API", &metrics.evictions),
            ("forwarded_calls", "Calls passed on to the leader", &metrics.forwarded_calls),
            ("planned_moves", "Moves that consolidation made, or would have made", &metrics.planned_moves),
        ] {
            context.register(&format!("kubernetes_{name}"), help, counter.clone());
        }
        metrics
    }
}
