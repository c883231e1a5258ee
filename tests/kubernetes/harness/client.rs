//! A blocking JSON client, for the API server and for swarmfit.

use std::path::Path;
use std::sync::LazyLock;

use axum::http::Request;
use kube::Config;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub const PODS: &str = "/api/v1/namespaces/default/pods";

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Clone)]
pub struct Client(pub kube::Client);

impl Client {
    /// The API server has not yet made its certificate when this is first needed.
    pub fn of_api_server(port: u16, token: &str) -> Self {
        let mut config = Config::new(format!("https://127.0.0.1:{port}").parse().unwrap());
        (config.accept_invalid_certs, config.root_cert) = (true, Some(Vec::new()));
        config.auth_info.token = Some(token.into());
        Self::new(config)
    }

    /// For the chart's shadow, which serves plain HTTP.
    pub fn of_shadow(port: u16, token: &str) -> Self {
        let mut config = Config::new(format!("http://127.0.0.1:{port}").parse().unwrap());
        (config.root_cert, config.auth_info.token) = (Some(Vec::new()), Some(token.into()));
        Self::new(config)
    }

    /// With the authority in this folder, and with its certificate if `is_certified`.
    pub fn of_replica(port: u16, folder: &Path, is_certified: bool) -> Self {
        let mut config = Config::new(format!("https://127.0.0.1:{port}").parse().unwrap());
        config.root_cert = Some(vec![CertificateDer::from_pem_file(folder.join("ca.crt")).unwrap().to_vec()]);
        config.tls_server_name = Some("swarmfit.swarmfit.svc".into());
        let file = |name| is_certified.then(|| folder.join(name).display().to_string());
        (config.auth_info.client_certificate, config.auth_info.client_key) = (file("tls.crt"), file("tls.key"));
        Self::new(config)
    }

    fn new(mut config: Config) -> Self {
        let _context = RUNTIME.enter();
        config.default_retry = false;
        Self(config.try_into().unwrap())
    }

    /// An answer that is not JSON comes as a string. An error is the status, or 0 if no answer came, and the body.
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value, (u16, String)> {
        let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = Request::builder().method(method).uri(path).header("content-type", content_type);
        RUNTIME.block_on(async {
            let response =
                self.0.send(request.body(body.into()).unwrap()).await.map_err(|error| (0, error.to_string()))?;
            let status = response.status();
            let bytes = response.into_body().collect_bytes().await.map_err(|error| (0, error.to_string()))?;
            let text = String::from_utf8_lossy(&bytes).into_owned();
            match status.is_success() {
                true => Ok(serde_json::from_str(&text).unwrap_or(Value::String(text))),
                false => Err((status.as_u16(), text)),
            }
        })
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, &Value::Null).unwrap()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Value {
        self.call("POST", path, body).unwrap()
    }

    #[track_caller]
    pub fn patch(&self, path: &str, body: &Value) -> Value {
        self.call("PATCH", path, body).unwrap()
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path)["items"].take()).unwrap()
    }

    /// The API server taints a new node as not ready, and no controller is here to lift that.
    pub fn add_node(&self, node: &Value) {
        self.post("/api/v1/nodes", node);
        self.patch(&format!("/api/v1/nodes/{}", super::name(node)), &json!({"spec": {"taints": null}}));
    }

    /// Creates them from many clients at once.
    pub fn add_pods(&self, pods: impl IntoIterator<Item = Value>) {
        let pods: Vec<Value> = pods.into_iter().collect();
        std::thread::scope(|scope| {
            for chunk in pods.chunks(pods.len().div_ceil(16)) {
                scope.spawn(move || chunk.iter().for_each(|pod| drop(self.post(PODS, pod))));
            }
        });
    }

    pub fn pod(&self, name: &str) -> Option<Value> {
        self.call("GET", &format!("{PODS}/{name}"), &Value::Null).ok()
    }

    /// There is no kubelet to end a grace period.
    pub fn delete_pod(&self, name: &str) {
        let _ = self.call("DELETE", &format!("{PODS}/{name}?gracePeriodSeconds=0"), &Value::Null);
    }
}
