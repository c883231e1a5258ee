//! Single calls of the API server. None is retried here, since a late write may no longer be allowed.

use std::fmt::{self, Write};
use std::path::Path;
use std::time::Duration;

use axum::http::{Method, Request, header};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde::de::DeserializeOwned;
use serde_json::Value;
use swarmfit_solver::InputError;
use swarmfit_solver::formats::kubernetes::Pod;

use crate::text_file;

/// The API server gives a call up after this, and so does the caller.
pub const CALL_TIME: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Api {
    pub client: Client,
}

#[derive(Debug)]
pub struct Fault {
    /// `None` if no answer came.
    pub status: Option<u16>,
    message: String,
}

impl Fault {
    pub fn unanswered(message: impl Into<String>) -> Self {
        Self { status: None, message: message.into() }
    }

    /// Whether the same call would fail again, and surely did nothing.
    pub fn is_refusal(&self) -> bool {
        self.status.is_some_and(|status| (400..500).contains(&status) && ![408, 409, 429].contains(&status))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<kube::Error> for Fault {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { status: Some(status.code), message: status.message },
            kube::Error::SerdeError(_) => Self::unanswered("the answer is not the JSON that was expected"),
            error => {
                let first: &dyn std::error::Error = &error;
                let root = std::iter::successors(Some(first), |error| error.source()).last();
                Self::unanswered(root.map(ToString::to_string).unwrap_or_default())
            }
        }
    }
}

impl Api {
    /// Only a file that is named is read, so that nobody schedules on their current context by accident.
    pub async fn connect(kubeconfig: Option<&Path>) -> Result<Self, InputError> {
        let unusable = |cause: String| {
            let error = InputError::new("invalid_kubeconfig", cause, "give --kubeconfig a file that kubectl can use");
            kubeconfig
                .into_iter()
                .fold(error, |error, path| text_file::located(error, &path.display().to_string(), None))
        };
        let config = match kubeconfig {
            Some(path) => {
                text_file::read(path)?;
                // The parser's own errors can quote the file, credentials and all.
                let file = Kubeconfig::read_from(path).map_err(|_| unusable("it is not a kubeconfig".into()))?;
                let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
                config.map_err(|error| unusable(error.to_string()))?
            }
            None => Config::incluster().map_err(|_| unusable("swarmfit does not run in a pod".into()))?,
        };
        Self::with_config(config).map_err(|fault| unusable(fault.message))
    }

    pub fn with_config(mut config: Config) -> Result<Self, Fault> {
        config.default_retry = false;
        config.connect_timeout = Some(CALL_TIME);
        Ok(Self { client: Client::try_from(config)? })
    }

    /// `None` if there is no such object.
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Fault> {
        match self.call(Method::GET, path, Vec::new()).await {
            Ok(text) => Ok(Some(serde_json::from_str(&text).map_err(kube::Error::SerdeError)?)),
            Err(fault) if fault.status == Some(404) => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    /// PATCH sends a merge patch. Gives the answer's text.
    pub async fn write(&self, method: Method, path: &str, body: &Value) -> Result<String, Fault> {
        self.call(method, path, body.to_string().into_bytes()).await
    }

    async fn call(&self, method: Method, path: &str, body: Vec<u8>) -> Result<String, Fault> {
        let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let uri = format!("{path}{}timeout={}s", if path.contains('?') { '&' } else { '?' }, CALL_TIME.as_secs());
        let request = Request::builder().method(method).uri(uri).header(header::CONTENT_TYPE, content_type).body(body);
        let request = request.map_err(|error| Fault::unanswered(error.to_string()))?;
        let answer = tokio::time::timeout(CALL_TIME, self.client.request_text(request)).await;
        Ok(answer.map_err(|_| Fault::unanswered("the API server did not answer in time"))??)
    }
}

pub fn pod_path(pod: &Pod) -> String {
    namespaced_path(&pod.metadata.namespace, "pods", &pod.metadata.name)
}

pub fn namespaced_path(namespace: &str, resource: &str, name: &str) -> String {
    format!("/api/v1/namespaces/{}/{resource}/{}", segment(namespace), segment(name))
}

/// A name as one part of a path, whatever it holds.
pub fn segment(name: &str) -> String {
    name.bytes().fold(String::new(), |mut text, byte| {
        if byte.is_ascii_alphanumeric() || byte == b'-' || (byte == b'.' && !name.starts_with('.')) {
            text.push(byte.into());
        } else {
            let _ = write!(text, "%{byte:02X}");
        }
        text
    })
}

/// The present, to the microsecond, which is the only form that a Lease takes.
pub fn micro_time() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}
