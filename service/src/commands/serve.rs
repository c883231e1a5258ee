//! `swarmfit serve`.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use swarmfit_solver::predict::Predictor;
use swarmfit_solver::{InputError, formats};
use tokio::net::TcpListener;

use crate::failure::{Failure, Result};
use crate::http::{self, Gate};
use crate::{signals, terminal};

/// How long requests in flight have to finish once the server is asked to stop.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);
/// These threads only move bytes; all other work runs on blocking threads.
const ASYNC_THREADS: usize = 2;

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on; port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080", value_parser = parse_address)]
    listen: SocketAddr,
    /// Allow an address other than loopback, although the server authenticates nobody
    #[arg(long)]
    allow_unauthenticated: bool,
    /// The longest that one request may search
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = formats::parse_duration)]
    max_time_limit: Duration,
    /// Requests that are worked on at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=256))]
    max_running: u16,
    /// Requests that may wait for their turn; more get 503
    #[arg(long, value_name = "N", default_value_t = 256)]
    max_waiting: u16,
    /// A model from `swarmfit predict train`, for POST /v1/predictions
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result {
    if !args.listen.ip().to_canonical().is_loopback() && !args.allow_unauthenticated {
        let cause = format!("{} is not a loopback address, and the server authenticates nobody", args.listen.ip());
        return Err(
            InputError::new("invalid_option", cause, "listen on 127.0.0.1, or add --allow-unauthenticated").into()
        );
    }
    let predictor = args.model.as_ref().map(formats::read_model).transpose()?;
    let cannot_serve = |error| Failure::Other(format!("cannot serve on {}: {error}", args.listen));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(ASYNC_THREADS).enable_all().build();
    let runtime = runtime.map_err(cannot_serve)?;
    let outcome = runtime.block_on(serve(args, predictor));
    runtime.shutdown_background();
    outcome.map_err(cannot_serve)
}

async fn serve(args: &Args, predictor: Option<Predictor>) -> io::Result<()> {
    let gate = Arc::new(Gate::new(args.max_running.into(), args.max_waiting.into(), args.max_time_limit));
    let stop_requested = signals::stop_requested()?;
    let listener = TcpListener::bind(args.listen).await?;
    terminal::say(&format!("listening on http://{}", listener.local_addr()?));

    let (stop, stopped) = tokio::sync::oneshot::channel();
    let server = axum::serve(listener, http::router(Arc::clone(&gate), predictor)).with_graceful_shutdown(async {
        let _ = stopped.await;
    });
    let grace_is_over = async {
        stop_requested.await;
        gate.stop_searches();
        let _ = stop.send(());
        let _ = tokio::time::timeout(SHUTDOWN_GRACE, signals::stop_requested()?).await;
        Ok(())
    };
    tokio::select! {
        outcome = server => outcome,
        outcome = grace_is_over => outcome,
    }
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let addresses = text.to_socket_addrs().map_err(|error| format!("{error}; write it like 127.0.0.1:8080"))?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the name has no address".into())
}
