//! `swarmfit serve`.

use std::io;
use std::num::NonZero;
use std::path::PathBuf;

use swarmfit_solver::formats::{self, Consumer};

use super::flags::policy_file::PolicyFileFlag;
use crate::failure::{Failure, Result};
use crate::http::{self, Context, Gate, GateArgs, Guard, GuardArgs, Server, ServerArgs, TaskArgs};
use crate::logging::{Log, LogArgs};
use crate::{kubernetes, signals, terminal};

/// These threads move bytes and do only the briefest work; the rest runs on blocking threads.
const MAX_ASYNC_THREADS: usize = 8;

#[derive(clap::Args)]
#[command(
    mut_arg("policy_file", |flag| {
        flag.help("A policy with its teams and rules; the options of a request or a cluster override it")
    }),
    after_help = "Each flag can also be a variable, as in SWARMFIT_MAX_RUNNING=8, or a key in the --config file."
)]
pub struct Args {
    /// A TOML file whose keys are these flags' names; variables and flags override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A model from `swarmfit predict train`, for POST /v1/predictions
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    #[command(flatten)]
    policy_file: PolicyFileFlag,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    guard: GuardArgs,
    #[command(flatten)]
    gate: GateArgs,
    #[command(flatten)]
    tasks: TaskArgs,
    #[command(flatten)]
    kubernetes: kubernetes::Args,
    #[command(flatten)]
    log: LogArgs,
    #[command(flatten)]
    clusters: crate::clusters::Args,
}

pub fn run(args: &Args, warnings: &[String]) -> Result {
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get).clamp(2, MAX_ASYNC_THREADS);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build();
    let runtime = runtime.map_err(|error| cannot_serve(args, &error))?;
    let log = Log::start(&args.log).map_err(|error| cannot_serve(args, &error))?;
    log_warnings(warnings);
    let outcome = runtime.block_on(serve(args, &log));
    runtime.shutdown_background();
    log.finish();
    outcome
}

async fn serve(args: &Args, log: &Log) -> Result {
    // kube-scheduler keeps only two HTTP/1.1 connections, and would shake hands again for a third of its bind calls.
    let guard = Guard::new(&args.guard, args.server.listen, args.kubernetes.is_extender())?;
    let (mut defaults, warnings) = args.policy_file.load()?;
    // The server has no use for it, but Kubernetes mode has.
    defaults.given.retain(|&option, _| option != "run_times" || !args.kubernetes.is_on());
    log_warnings(&[warnings, defaults.restrict_to(Consumer::Server)].concat());
    let model = args.model.as_ref().map(formats::read_model).transpose()?;
    let context = Context::new(Gate::new(&args.gate), model, defaults);
    context.register("lost_log_lines", "Log lines dropped because nobody read them", log.lost_lines.clone());

    let routes = http::router(args.tasks, &context).merge(crate::dashboard::router()).merge(crate::openapi::router());
    signals::survive_file_size_limit().map_err(|error| cannot_serve(args, &error))?;
    let kubernetes::Parts { routes: of_kubernetes, mirrors, election } =
        kubernetes::prepare(&args.kubernetes, args.guard.tls.files(), args.policy_file.path(), &context).await?;
    let routes = routes.merge(of_kubernetes).merge(crate::clusters::router(&args.clusters, mirrors, &context)?);

    let listening = async {
        let stop_requested = signals::stop_requested()?;
        let server = Server::bind(&args.server, guard, context.clone(), routes)?;
        if let Some(election) = election {
            election.start(&context);
        }
        terminal::say(&format!("listening on {}", server.url()?));
        server.run(stop_requested).await
    };
    listening.await.map_err(|error| cannot_serve(args, &error))
}

fn log_warnings(warnings: &[String]) {
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
}

fn cannot_serve(args: &Args, error: &io::Error) -> Failure {
    Failure::Other(format!("cannot serve on {}: {error}", args.server.listen))
}
