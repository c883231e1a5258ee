//! Kubernetes: a kube-scheduler extender that runs as several replicas, and a shadow that only watches.

mod api;
mod background;
mod bind;
mod claims;
mod evict;
mod fence;
mod forward;
mod hami;
mod history_map;
mod leader;
mod lease;
mod ledger;
mod metrics;
mod node_lock;
mod node_queues;
mod notes;
pub mod openapi;
mod policy;
mod protocol;
mod routes;
mod shadow;
mod team_metrics;
mod watch;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::uri::Authority;
use futures_util::FutureExt;
use swarmfit_solver::{InputError, formats};

use self::api::Api;
use self::forward::Forwarder;
use self::lease::{Election, Role};
use self::ledger::{Consolidation, Setup};
use crate::clusters::mirror::Mirror;
use crate::failure::Result;
use crate::http::{Context, TlsFiles};

const MAX_GANG_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
#[group(id = "kubernetes-flags")]
#[command(next_help_heading = "Kubernetes")]
pub struct Args {
    /// Work with a Kubernetes cluster
    #[arg(long, value_name = "MODE")]
    kubernetes: Option<Mode>,
    /// How to reach the API server; without it, swarmfit must run in a pod
    #[arg(long, value_name = "FILE", requires = "kubernetes")]
    kubeconfig: Option<PathBuf>,
    /// The schedulerName of the pods to plan for before the scheduler asks
    #[arg(long, value_name = "NAME", default_value = "swarmfit")]
    scheduler_name: String,
    /// The Lease that elects the replica that binds, in the namespace of the pod or the kubeconfig
    #[arg(long, value_name = "NAME", default_value = "swarmfit")]
    lease: String,
    /// Where the other replicas reach this one while it leads
    #[arg(long, value_name = "HOST:PORT", requires = "kubernetes", value_parser = parse_peer_address)]
    peer_address: Option<Authority>,
    /// The name in the other replicas' certificates; by default, the host of their address
    #[arg(long, value_name = "NAME", requires = "kubernetes")]
    peer_name: Option<String>,
    /// How long a gang may hold room before all its pods are ready to bind
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = parse_gang_timeout)]
    gang_timeout: Duration,
    /// The label by which a namespace, or within that a pod, names its team
    #[arg(long, value_name = "KEY", default_value = "swarmfit.io/team", requires = "kubernetes")]
    team_label: String,
    /// The ConfigMap, beside the Lease, in which run times, teams' past use and recent moves outlast a leader
    #[arg(long, value_name = "NAME", default_value = "swarmfit-history", requires = "kubernetes")]
    history_map: String,
    /// What the extender does about the moves that a policy with `defragment` finds
    #[arg(long, value_name = "MODE", default_value = "dry-run", requires = "kubernetes")]
    consolidation: Consolidation,
    /// The most pods that consolidation evicts in an hour
    #[arg(long, value_name = "N", default_value = "20", requires = "kubernetes", value_parser = clap::value_parser!(u16).range(1..))]
    max_moves_per_hour: u16,
}

impl Args {
    pub fn is_on(&self) -> bool {
        self.kubernetes.is_some()
    }

    pub fn is_extender(&self) -> bool {
        matches!(self.kubernetes, Some(Mode::Extender))
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Mode {
    /// Watch, change nothing, and show swarmfit's choices beside the real ones
    Shadow,
    /// Place and bind the pods that a kube-scheduler sends
    Extender,
}

/// What Kubernetes mode adds to a server.
#[derive(Default)]
pub struct Parts {
    pub routes: Router,
    /// What the dashboard shows of it.
    pub mirrors: Vec<Mirror>,
    /// To be started once the server listens, since a leader that cannot be called holds up every pod.
    pub election: Option<Arc<Election>>,
}

pub async fn prepare(
    args: &Args,
    tls: Option<TlsFiles>,
    policy_file: Option<&Path>,
    context: &Context,
) -> Result<Parts> {
    let Some(mode) = args.kubernetes else { return Ok(Parts::default()) };
    let api = Api::connect(args.kubeconfig.as_deref()).await?;
    let metrics = metrics::Metrics::register(context);
    let setup = Setup {
        scheduler_name: Some(args.scheduler_name.clone()),
        gang_timeout: args.gang_timeout,
        team_label: args.team_label.clone(),
        consolidation: args.consolidation,
        max_moves_per_hour: args.max_moves_per_hour.into(),
        max_runs: history_map::MAX_RUNS,
    };
    let policy = policy::follow(policy_file, context)?;
    if args.consolidation == Consolidation::Evict && (matches!(mode, Mode::Shadow) || !policy.borrow().consolidates) {
        tracing::warn!("--consolidation evict has no effect in shadow mode, or until the policy has `defragment`");
    }
    let settings = leader::Settings { api, setup, policy, history_map: args.history_map.clone(), metrics };
    if let Mode::Shadow = mode {
        let (routes, mirrors) = shadow::start(settings, context);
        return Ok(Parts { routes, mirrors, election: None });
    }
    if args.peer_address.is_some() && tls.as_ref().is_some_and(|tls| tls.client_ca.is_none()) {
        let cause = "replicas that serve TLS cannot verify each other without an authority";
        return Err(InputError::new("invalid_option", cause, "add --tls-client-ca").into());
    }
    let election = Arc::new(Election::new(settings, &args.lease, args.peer_address.as_ref()));
    let shown = Arc::clone(&election);
    let source = move || {
        let role = shown.role();
        async move {
            let Role::Leading(leader) = role else { return None };
            background::work_on(&leader.ledger, |ledger| ledger.lists()).await.ok()
        }
        .boxed()
    };
    let routes = routes::router(Arc::clone(&election), Forwarder::new(tls, args.peer_name.clone()), context);
    Ok(Parts { routes, mirrors: vec![Mirror::new("@kubernetes", Box::new(source))], election: Some(election) })
}

/// An IPv6 address may come without brackets, as it does from a pod's `status.podIP`.
fn parse_peer_address(text: &str) -> Result<Authority, &'static str> {
    let bracketed = match text.rsplit_once(':') {
        Some((host, port)) if host.parse::<std::net::Ipv6Addr>().is_ok() => format!("[{host}]:{port}"),
        _ => text.to_owned(),
    };
    let is_whole = |address: &Authority| address.port().is_some() && !address.host().is_empty() && !text.contains('@');
    bracketed.parse().ok().filter(is_whole).ok_or("write it like 10.0.0.7:8443")
}

fn parse_gang_timeout(text: &str) -> Result<Duration, String> {
    let timeout = formats::parse_duration(text).map_err(|error| error.to_string())?;
    let is_in_range = (Duration::from_secs(1)..=MAX_GANG_TIMEOUT).contains(&timeout);
    is_in_range.then_some(timeout).ok_or_else(|| format!("give from 1 to {} seconds", MAX_GANG_TIMEOUT.as_secs()))
}
