//! TLS, and client certificates as credentials.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{RootCertStore, ServerConfig};
use swarmfit_solver::InputError;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::Access;
use super::socket::Socket;
use crate::text_file;

pub const HTTP2: &[u8] = b"h2";

#[derive(clap::Args)]
pub struct TlsArgs {
    /// Serve HTTPS with this certificate, and any intermediates after it, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Take a client certificate that one of these authorities signed as a credential
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,
    /// Only client certificates with this subject alternative name may write; may be repeated
    #[arg(long, value_name = "NAME", requires = "tls_client_ca", value_parser = parse_name)]
    tls_client_writer: Vec<ServerName<'static>>,
}

/// What a replica needs to call another.
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub client_ca: Option<PathBuf>,
}

impl TlsArgs {
    pub fn files(&self) -> Option<TlsFiles> {
        let (certificate, key) = self.tls_cert.clone().zip(self.tls_key.clone())?;
        Some(TlsFiles { certificate, key, client_ca: self.tls_client_ca.clone() })
    }
}

pub struct Tls {
    acceptor: TlsAcceptor,
    writers: Vec<ServerName<'static>>,
    pub verifies_clients: bool,
}

impl Tls {
    /// None if the flags ask for plain HTTP.
    pub fn load(args: &TlsArgs, offers_http2: bool) -> Result<Option<Self>, InputError> {
        let (Some(chain), Some(key)) = (&args.tls_cert, &args.tls_key) else { return Ok(None) };
        let verifier = args.tls_client_ca.as_deref().map(verifier).transpose()?;
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(|error| unusable(chain, error))?
            .with_client_cert_verifier(verifier.unwrap_or_else(WebPkiClientVerifier::no_client_auth))
            .with_single_cert(certificates(chain)?, private_key(key)?)
            .map_err(|error| unusable(key, format!("it is no key for {}: {error}", chain.display())))?;
        config.alpn_protocols =
            Vec::from_iter(offers_http2.then(|| HTTP2.to_vec()).into_iter().chain([b"http/1.1".to_vec()]));
        Ok(Some(Self {
            acceptor: Arc::new(config).into(),
            writers: args.tls_client_writer.clone(),
            verifies_clients: args.tls_client_ca.is_some(),
        }))
    }

    /// Shakes hands, and says what the client's certificate allows.
    pub async fn accept(&self, socket: Socket) -> io::Result<(TlsStream<Socket>, Option<Access>)> {
        let stream = self.acceptor.accept(socket).await?;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let access = certificate.map(|certificate| self.access(certificate));
        Ok((stream, access))
    }

    fn access(&self, verified: &CertificateDer) -> Access {
        let is_writer = |parsed: ParsedCertificate| {
            self.writers.iter().any(|name| rustls::client::verify_server_name(&parsed, name).is_ok())
        };
        if self.writers.is_empty() || ParsedCertificate::try_from(verified).is_ok_and(is_writer) {
            Access::ReadWrite
        } else {
            Access::ReadOnly
        }
    }
}

/// It has X25519MLKEM768, for which kube-scheduler sends its first key. With *ring*, each of the scheduler's
/// connections would take a second round trip and the much slower P-384.
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

/// A client may come with no certificate, since probes have none and others have a token.
fn verifier(authorities: &Path) -> Result<Arc<dyn ClientCertVerifier>, InputError> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(authorities)? {
        roots.add(certificate).map_err(|error| unusable(authorities, error))?;
    }
    let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
    builder.allow_unauthenticated().build().map_err(|error| unusable(authorities, error))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, InputError> {
    let text = text_file::read(path)?;
    let found = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| unusable(path, "it holds no whole certificate"))
}

/// The parser's own errors can quote the file, so they are not passed on.
fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, InputError> {
    PrivateKeyDer::from_pem_slice(text_file::read(path)?.as_bytes())
        .map_err(|_| unusable(path, "it holds no private key, or only an encrypted one"))
}

fn unusable(path: &Path, cause: impl Display) -> InputError {
    let error = InputError::new("invalid_tls", cause.to_string(), "check that it is the right file, in PEM");
    text_file::located(error, &path.display().to_string(), None)
}

fn parse_name(text: &str) -> Result<ServerName<'static>, &'static str> {
    ServerName::try_from(text.to_owned()).map_err(|_| "give a DNS name or an IP address")
}
