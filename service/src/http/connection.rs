//! One connection, from its handshake to its close.

use std::error::Error;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::header::{HOST, HeaderValue};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::Guard;
use super::socket::{Peer, Socket};
use super::tls::HTTP2;

/// The most that a connection buffers of what it reads, and so the largest head.
const MAX_BUFFER_BYTES: usize = 64 << 10;

/// A client with more requests in flight opens another connection.
const MAX_HTTP2_STREAMS: u32 = 100;

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

/// What all connections share.
pub struct Connections {
    pub routes: Router,
    pub guard: Arc<Guard>,
    pub client_timeout: Duration,
    pub idle_timeout: Duration,
    pub shutdown: CancellationToken,
    /// Asks the oldest connection to make room for a new one.
    pub crowded: Notify,
}

impl Connections {
    pub async fn serve(&self, stream: TcpStream, address: SocketAddr) {
        let _ = stream.set_nodelay(true);
        let peer = Arc::new(Peer::new(address, self.client_timeout));
        if let Err(error) = self.secure_and_converse(Socket::new(stream, Arc::clone(&peer)), &peer).await {
            tracing::debug!(peer = %address, %error, "a connection failed");
        }
    }

    async fn secure_and_converse(&self, socket: Socket, peer: &Arc<Peer>) -> Outcome {
        let Some(tls) = &self.guard.tls else { return self.converse(socket, peer).await };
        let (stream, access) = tokio::select! {
            shaken = tls.accept(socket) => shaken?,
            () = self.asked_to_close() => return Ok(()),
        };
        if let Some(access) = access {
            peer.certified.get_or_init(|| access);
        }
        match stream.get_ref().1.alpn_protocol() {
            Some(HTTP2) => self.converse_in_http2(stream, peer).await,
            _ => self.converse(stream, peer).await,
        }
    }

    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin, peer: &Arc<Peer>) -> Outcome {
        let service = service_fn(|mut request: Request<Incoming>| {
            request.extensions_mut().insert(Arc::clone(peer));
            peer.advance();
            async {
                let response = self.routes.clone().oneshot(request).await;
                peer.advance();
                response
            }
        });
        let mut builder = http1::Builder::new();
        // Hyper's clock for a head starts when the connection falls idle. The socket times the head itself.
        builder.timer(TokioTimer::new()).header_read_timeout(self.idle_timeout).max_buf_size(MAX_BUFFER_BYTES);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            biased;
            outcome = &mut connection => return Ok(outcome?),
            () = self.asked_to_close() => {}
        }
        if peer.has_sent_a_request() {
            connection.as_mut().graceful_shutdown();
            connection.await?;
        }
        Ok(())
    }

    async fn converse_in_http2(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: &Arc<Peer>,
    ) -> Outcome {
        // Frames are no heads, so the socket must not time them.
        peer.advance();
        // Each request rings it on arrival, and holds a copy until its answer is ready.
        let activity = Arc::new(Notify::new());
        let service = service_fn(|mut request: Request<Incoming>| {
            let host = request.uri().authority().and_then(|authority| HeaderValue::from_str(authority.as_str()).ok());
            request.headers_mut().extend(host.map(|host| (HOST, host)));
            request.extensions_mut().insert(Arc::clone(peer));
            activity.notify_one();
            let (answer, activity) = (self.routes.clone().oneshot(request), Arc::clone(&activity));
            async move { answer.await.inspect(|_| activity.notify_one()) }
        });
        let falls_idle = async {
            let mut patience = self.client_timeout;
            while timeout(patience, activity.notified()).await.is_ok() || Arc::strong_count(&activity) > 1 {
                patience = self.idle_timeout;
            }
        };
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.max_concurrent_streams(MAX_HTTP2_STREAMS).max_header_list_size(MAX_BUFFER_BYTES as u32);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
         biased;
         outcome = &mut connection => return Ok(outcome?),
         () = self.asked_to_close() => {}
         () = falls_idle => {}
        }
        // A client can put off the end for ever, by not reading an answer.
        connection.as_mut().graceful_shutdown();
        loop {
            match timeout(self.client_timeout, &mut connection).await {
                Err(_) if Arc::strong_count(&activity) > 1 => {}
                outcome => return Ok(outcome??),
            }
        }
    }

    async fn asked_to_close(&self) {
        tokio::select! {
            biased;
            () = self.shutdown.cancelled() => {}
            () = self.crowded.notified() => {}
        }
    }
}
