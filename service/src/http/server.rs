//! Accepts connections up to a bound, and drains them when asked to stop.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use prometheus_client::metrics::gauge::Gauge;
use swarmfit_solver::formats;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use super::connection::Connections;
use super::deadline::parse_timeout;
use super::{Context, Guard, pipeline};
use crate::signals;

/// How long requests in flight have to finish once the server stops accepting, and then how long the hooks have.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);
/// How long a full server waits for one connection to close before it asks another.
const CROWDED_PAUSE: Duration = Duration::from_millis(10);
const BACKLOG: u32 = 4096;

#[derive(clap::Args)]
#[command(next_help_heading = "Connections")]
pub(crate) struct ServerArgs {
    /// The address to listen on; port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080", value_parser = parse_address)]
    pub listen: SocketAddr,
    /// Open connections; a new one then closes the oldest
    #[arg(long, value_name = "N", default_value_t = 4096, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    max_connections: u32,
    /// How long a client may take over its handshake and headers, or pause in a body or in reading an answer
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = parse_timeout)]
    client_timeout: Duration,
    /// How long a connection is kept between requests
    #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = parse_timeout)]
    idle_timeout: Duration,
    /// How long to go on serving after SIGTERM, while /readyz answers 503
    #[arg(long, value_name = "SECONDS", default_value = "0", value_parser = formats::parse_duration)]
    drain_delay: Duration,
}

pub(crate) struct Server {
    listener: TcpListener,
    connections: Arc<Connections>,
    context: Context,
    max_connections: u32,
    drain_delay: Duration,
}

impl Server {
    /// Binds the address, and wraps `routes` in what every request passes through.
    pub fn bind(args: &ServerArgs, guard: Guard, context: Context, routes: Router) -> io::Result<Self> {
        let socket = if args.listen.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // On Windows this would let another process take the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(args.listen)?;
        let guard = Arc::new(guard);
        let connections = Arc::new(Connections {
            routes: pipeline::wrap(routes, Arc::clone(&guard), &context),
            guard,
            client_timeout: args.client_timeout,
            idle_timeout: args.idle_timeout,
            shutdown: context.shutdown.clone(),
            crowded: Notify::new(),
        });
        let ServerArgs { max_connections, drain_delay, .. } = *args;
        Ok(Self { listener: socket.listen(BACKLOG)?, connections, context, max_connections, drain_delay })
    }

    pub fn url(&self) -> io::Result<String> {
        let scheme = if self.connections.guard.tls.is_some() { "https" } else { "http" };
        Ok(format!("{scheme}://{}", self.listener.local_addr()?))
    }

    /// Serves until `stop` resolves, and then drains. A further signal cuts a wait short.
    pub async fn run(self, stop: impl Future<Output = ()>) -> io::Result<()> {
        let Self { listener, connections, context, max_connections, drain_delay } = self;
        let (places, open) = (Arc::new(Semaphore::new(max_connections as usize)), Gauge::default());
        context.register("connections", "Open connections", open.clone());
        let serving = context.condition("server");
        tracing::info!(
            version = env!("CARGO_PKG_VERSION"),
            authenticates = connections.guard.authenticates(),
            "serving"
        );
        let accepting = tokio::spawn(accept(listener, connections, Arc::clone(&places), open));

        stop.await;
        tracing::info!("draining");
        serving.set_unready("it is stopping");
        let _ = timeout(drain_delay, signals::stop_requested()?).await;
        accepting.abort();
        let _ = accepting.await;
        context.gate.stop_searches();
        context.shutdown.cancel();
        let drained = async {
            let _ = places.acquire_many(max_connections).await;
            context.gate.emptied().await;
        };
        within_grace("requests", drained).await?;
        within_grace("shutdown hooks", context.run_hooks()).await?;
        tracing::info!("stopped");
        Ok(())
    }
}

async fn within_grace(what: &str, work: impl Future<Output = ()>) -> io::Result<()> {
    let patience = timeout(SHUTDOWN_GRACE, signals::stop_requested()?);
    tokio::select! {
        biased;
        () = work => {}
        _ = patience => tracing::warn!("stopping with unfinished {what}"),
    }
    Ok(())
}

async fn accept(listener: TcpListener, connections: Arc<Connections>, places: Arc<Semaphore>, open: Gauge) {
    loop {
        let (stream, address) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) if matches!(error.kind(), io::ErrorKind::ConnectionAborted | io::ErrorKind::ConnectionReset) => {
                continue;
            }
            // The process is out of descriptors or memory, which is as good as full.
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                connections.crowded.notify_one();
                sleep(CROWDED_PAUSE).await;
                continue;
            }
        };
        let place = make_room(&connections, &places).await;
        let (connections, open) = (Arc::clone(&connections), open.clone());
        tokio::spawn(async move {
            open.inc();
            connections.serve(stream, address).await;
            open.dec();
            drop(place);
        });
    }
}

/// Old connections give way, so that idle ones cannot keep out a probe. One that is in a request finishes it first.
async fn make_room(connections: &Connections, places: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    loop {
        if places.available_permits() == 0 {
            connections.crowded.notify_one();
        }
        if let Ok(Ok(place)) = timeout(CROWDED_PAUSE, Arc::clone(places).acquire_owned()).await {
            return place;
        }
    }
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let addresses = text.to_socket_addrs().map_err(|error| format!("{error}; write it like 127.0.0.1:8080"))?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the name has no address".into())
}
