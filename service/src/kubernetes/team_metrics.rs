//! Each team's use and waits, in `/metrics`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::Mutex;

use super::background::work_on;
use super::ledger::{Ledger, TeamFigures};
use crate::http::Context;

const PERIOD: Duration = Duration::from_secs(1);
/// Further teams are not shown.
const MAX_TEAMS: usize = 1000;

type ByTeam<Metric> = Family<[(&'static str, String); 1], Metric>;

#[derive(Clone, Default)]
pub struct TeamMetrics {
    gauges: [ByTeam<Gauge<f64, AtomicU64>>; GAUGES.len()],
    counters: [ByTeam<Counter<f64, AtomicU64>>; COUNTERS.len()],
}

const GAUGES: [(&str, &str); 3] = [
    ("gpus", "GPUs that the team's bound pods hold"),
    ("waiting_pods", "The team's GPU pods that are not bound"),
    ("longest_wait_seconds", "How long the oldest of those has waited"),
];
const COUNTERS: [(&str, &str); 3] = [
    ("gpu_seconds", "GPU time that the team's pods have held"),
    ("started_pods", "The team's GPU pods that were bound"),
    ("wait_seconds", "How long those had waited"),
];

impl TeamMetrics {
    pub fn register(&self, context: &Context) {
        for ((name, help), gauge) in GAUGES.iter().zip(&self.gauges) {
            context.register(&format!("kubernetes_team_{name}"), help, gauge.clone());
        }
        for ((name, help), counter) in COUNTERS.iter().zip(&self.counters) {
            context.register(&format!("kubernetes_team_{name}"), help, counter.clone());
        }
    }

    pub fn clear_gauges(&self) {
        self.gauges.iter().for_each(Family::clear);
    }

    fn add(&self, team: &str, figures: &TeamFigures, elapsed: Duration) {
        let label = [("team", team.to_owned())];
        let TeamFigures { gpus, waiting_pods, longest_wait_s, new_waits_s } = figures;
        for (gauge, value) in self.gauges.iter().zip([*gpus, *waiting_pods as f64, *longest_wait_s]) {
            gauge.get_or_create(&label).set(value);
        }
        for (counter, value) in
            self.counters.iter().zip([gpus * elapsed.as_secs_f64(), new_waits_s.len() as f64, new_waits_s.iter().sum()])
        {
            counter.get_or_create(&label).inc_by(value);
        }
    }
}

/// Runs until the future is dropped.
pub async fn keep_team_metrics<S: Send + 'static>(
    shared: &Arc<Mutex<S>>,
    ledger: fn(&mut S) -> &mut Ledger,
    metrics: &TeamMetrics,
) {
    let (mut shown, mut last) = (BTreeSet::new(), Instant::now());
    loop {
        tokio::time::sleep(PERIOD).await;
        let Ok(figures) = work_on(shared, move |state| ledger(state).take_figures()).await else { continue };
        let elapsed = std::mem::replace(&mut last, Instant::now()).elapsed();
        for team in figures.keys() {
            shown.extend((shown.len() < MAX_TEAMS && !shown.contains(team)).then(|| team.clone()));
        }
        shown.iter().for_each(|team| metrics.add(team, figures.get(team).unwrap_or(&TeamFigures::default()), elapsed));
    }
}
