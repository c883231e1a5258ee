//! The policy that a live cluster runs under. It follows its file, which a ConfigMap can hold.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use swarmfit_solver::backend::Backend;
use swarmfit_solver::formats::{Consumer, OptionSet};
use swarmfit_solver::model::Team;
use swarmfit_solver::model::limits::{MAX_TEAM_DEPTH, MAX_TIME_MS};
use swarmfit_solver::simulate::RunTimes;
use swarmfit_solver::{Options, Parameters};
use tokio::sync::watch::{self, Receiver, Sender};

use crate::failure::Result;
use crate::http::Context;

const POLL_PERIOD: Duration = Duration::from_secs(1);

#[derive(Debug, Clone)]
pub struct Policy {
    /// With no search, and no moves.
    pub options: Options,
    pub parameters: Option<Arc<Parameters>>,
    /// It comes from a file. Without one there are no teams, run times or reservations.
    pub is_stated: bool,
    /// It says nothing of evictions, so a higher priority evicts as it does under kube-scheduler.
    pub evicts_by_default: bool,
    pub predicts: bool,
    pub consolidates: bool,
}

impl Default for Policy {
    fn default() -> Self {
        let mut policy = Self { is_stated: false, ..Self::of(OptionSet::default()) };
        policy.options.rules.patience_ms = MAX_TIME_MS;
        policy
    }
}

impl Policy {
    /// Warns of the options that have no effect.
    pub fn of(mut set: OptionSet) -> Self {
        set.restrict_to(Consumer::Kubernetes).iter().for_each(|warning| tracing::warn!("{warning}"));
        let mut options = set.solver;
        (options.backend, options.particles, options.steps, options.time_limit) = (Backend::Cpu, None, Some(0), None);
        let evicts_by_default = !options.rules.evicts() && !set.given.contains_key("preempt");
        if evicts_by_default && !set.given.contains_key("cooldown") {
            options.rules.cooldown_ms = 0;
        }
        Self {
            consolidates: options.rules.defragment.take().is_some(),
            options,
            parameters: set.parameters,
            is_stated: true,
            evicts_by_default,
            predicts: set.run_times == RunTimes::Predicted,
        }
    }

    /// A listed team, and then those that it is part of.
    pub fn lineage<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Team> + use<'a> {
        let find = |name: &str| self.options.rules.teams.iter().find(|team| team.name == name);
        std::iter::successors(find(name), move |team| find(team.parent.as_ref()?)).take(MAX_TEAM_DEPTH)
    }

    fn read(path: &Path) -> Result<Self, swarmfit_solver::Error> {
        OptionSet::read(path).map(|loaded| Self::of(loaded.value))
    }
}

/// The policy, and each good edit of it from now on.
pub fn follow(path: Option<&Path>, context: &Context) -> Result<Receiver<Arc<Policy>>> {
    // A pipe can be read only once, and the server has done so.
    let file = path.filter(|path| path.is_file());
    let content = file.and_then(|path| std::fs::read(path).ok());
    let policy = file.map(Policy::read).transpose()?.or_else(|| path.map(|_| Policy::of(context.defaults.clone())));
    let (sender, receiver) = watch::channel(Arc::new(policy.unwrap_or_default()));
    let (valid, reloads) = (Gauge::default(), Counter::default());
    valid.set(1);
    context.register("kubernetes_policy_valid", "0 while the policy file cannot be used", valid.clone());
    context.register("kubernetes_policy_reloads", "Edits of the policy file that took effect", reloads.clone());
    if let Some(path) = file {
        let polling = poll(path.into(), content, sender, valid, reloads);
        tokio::spawn(context.shutdown.clone().run_until_cancelled_owned(polling));
    }
    Ok(receiver)
}

/// Kubelet swaps a link and keeps no useful times, so only the content tells of a change.
async fn poll(
    path: PathBuf,
    mut content: Option<Vec<u8>>,
    policies: Sender<Arc<Policy>>,
    valid: Gauge,
    reloads: Counter,
) {
    loop {
        tokio::time::sleep(POLL_PERIOD).await;
        let (path, before) = (path.clone(), content.clone());
        let read = move || {
            let now = std::fs::read(&path).ok();
            (now != before).then(|| (now, Policy::read(&path)))
        };
        let Ok(Some((now, policy))) = tokio::task::spawn_blocking(read).await else { continue };
        content = now;
        valid.set(policy.is_ok().into());
        match policy {
            Ok(policy) => {
                policies.send_replace(Arc::new(policy));
                reloads.inc();
                tracing::info!("the policy was reloaded");
            }
            Err(error) => tracing::error!(%error, "the policy file cannot be used, so the last good policy stays"),
        }
    }
}
