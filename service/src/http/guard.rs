//! Decides who is let in, and with what access.

use std::net::SocketAddr;
use std::path::PathBuf;

use axum::extract::Request;
use axum::http::{HeaderMap, Method, StatusCode, header};
use swarmfit_solver::InputError;

use super::tls::{Tls, TlsArgs};
use super::tokens::Tokens;
use super::{Access, Problem, origin};

/// These hold nothing of any cluster, and need no credentials.
const PUBLIC_ROUTES: [&str; 4] = ["/healthz", "/readyz", "/", "/openapi.json"];
const PUBLIC_PREFIX: &str = "/assets/";
/// These only compute on what they are sent, so they answer under any host name.
const STATELESS_ROUTES: [&str; 3] = ["/v1/placements", "/v1/queries", "/v1/predictions"];

#[derive(clap::Args)]
#[command(next_help_heading = "Access")]
pub(crate) struct GuardArgs {
    /// Bearer tokens that may read and write, one on each line; or set SWARMFIT_TOKEN
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Bearer tokens that may only read; or set SWARMFIT_READ_TOKEN
    #[arg(long, value_name = "FILE")]
    read_token_file: Option<PathBuf>,
    /// Allow an address other than loopback, although the server authenticates nobody
    #[arg(long)]
    allow_unauthenticated: bool,
    /// A name of a server that authenticates nobody, besides localhost; may be repeated
    #[arg(long, value_name = "NAME")]
    allowed_host: Vec<String>,
    #[command(flatten)]
    pub tls: TlsArgs,
}

pub(crate) struct Guard {
    tokens: Tokens,
    pub(super) tls: Option<Tls>,
    allowed_hosts: Vec<String>,
    is_loopback: bool,
}

impl Guard {
    /// Reads the credentials, and refuses to leave `address` open by accident.
    pub fn new(args: &GuardArgs, address: SocketAddr, offers_http2: bool) -> Result<Self, InputError> {
        let guard = Self {
            tokens: Tokens::load(args.token_file.as_deref(), args.read_token_file.as_deref())?,
            tls: Tls::load(&args.tls, offers_http2)?,
            allowed_hosts: args.allowed_host.clone(),
            is_loopback: address.ip().to_canonical().is_loopback(),
        };
        if !guard.is_loopback && !guard.authenticates() && !args.allow_unauthenticated {
            let cause = format!("{} is not a loopback address, and the server authenticates nobody", address.ip());
            let remedy = "listen on 127.0.0.1, or add --token-file, --tls-client-ca or --allow-unauthenticated";
            return Err(InputError::new("invalid_option", cause, remedy));
        }
        if !guard.is_loopback && !guard.tokens.is_empty() && guard.tls.is_none() {
            tracing::warn!("tokens cross the network in the clear: add --tls-cert and --tls-key");
        }
        Ok(guard)
    }

    pub(super) fn authenticates(&self) -> bool {
        !self.tokens.is_empty() || self.tls.as_ref().is_some_and(|tls| tls.verifies_clients)
    }

    /// The access of a request for `route`, on a connection whose certificate gives `certified`. None if it needs none.
    pub(super) fn check(
        &self,
        request: &Request,
        route: &str,
        certified: Option<Access>,
    ) -> Result<Option<Access>, Problem> {
        if PUBLIC_ROUTES.contains(&route) || route.starts_with(PUBLIC_PREFIX) {
            return Ok(None);
        }
        let (method, headers) = (request.method(), request.headers());
        if !method.is_safe() {
            origin::require_same_origin(headers)?;
        }
        if !self.authenticates() {
            // On a network, programs use names that the server cannot know. A page that writes always sends Origin.
            if (self.is_loopback || headers.contains_key(header::ORIGIN)) && !STATELESS_ROUTES.contains(&route) {
                origin::require_known_host(headers, &self.allowed_hosts)?;
            }
            return Ok(Some(Access::ReadWrite));
        }
        let access = self.authenticate(headers, certified)?;
        if !method.is_safe() && method != Method::POST {
            access.require_write()?;
        }
        Ok(Some(access))
    }

    /// A token decides if there is one, so that a proxy's certificate lends nothing to its users' tokens.
    fn authenticate(&self, headers: &HeaderMap, certified: Option<Access>) -> Result<Access, Problem> {
        let (access, cause) = match headers.get(header::AUTHORIZATION).filter(|_| !self.tokens.is_empty()) {
            Some(value) => (self.tokens.access(value.as_bytes()), "the token is not one of this server's"),
            None => (certified, "the request has no credentials"),
        };
        let remedy = if self.tokens.is_empty() {
            "use a client certificate"
        } else {
            "send the header Authorization: Bearer TOKEN"
        };
        access.ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, "unauthenticated", cause, remedy))
    }
}
