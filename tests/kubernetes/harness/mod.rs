//! A real control plane on loopback, with the manifests or the chart of `deploy/` installed, and no kubelet.

mod chart;
mod client;
mod objects;
mod process;
mod replica;

use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::client::{Client, PODS, RUNTIME};
pub use self::objects::*;
pub use self::process::Process;
pub use self::replica::Replica;

const PROGRAMS: [&str; 5] = ["etcd", "kube-apiserver", "kube-scheduler", "kubectl", "helm"];
pub const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy");
const ADMIN_TOKEN: &str = "admin";
/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// Each control plane needs a core or two of its own.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

pub struct Cluster {
    pub admin: Client,
    pub api_port: u16,
    _control_plane: [Process; 2],
    programs: PathBuf,
    folder: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Cluster {
    /// `None`, and says so, if the programs are missing.
    pub fn start() -> Option<Self> {
        let cluster = Self::empty("")?;
        output(Command::new(format!("{DEPLOY}/make-certificates")).arg(cluster.folder.path()));
        cluster.kubectl(&["apply", "--warnings-as-errors", "-k", DEPLOY]);
        Some(cluster)
    }

    /// With nothing installed.
    fn empty(api_server_flags: &str) -> Option<Self> {
        let (programs, turn, folder) = (find_programs()?, ONE_AT_A_TIME.lock(), TempDir::new().unwrap());
        let signing_key = folder.path().join("accounts.key");
        output(
            Command::new("openssl")
                .args(["ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out"])
                .arg(signing_key),
        );
        fs::write(folder.path().join("tokens.csv"), format!("{ADMIN_TOKEN},admin,1,system:masters\n")).unwrap();
        let [etcd_port, peer_port, api_port] = free_ports();
        let (etcd_url, peer_url) = (format!("http://127.0.0.1:{etcd_port}"), format!("http://127.0.0.1:{peer_port}"));
        let etcd = format!(
            "--data-dir=etcd --unsafe-no-fsync --listen-client-urls={etcd_url} --advertise-client-urls={etcd_url} \
             --listen-peer-urls={peer_url} --initial-advertise-peer-urls={peer_url} --initial-cluster=default={peer_url}"
        );
        let api_server = format!(
            "--etcd-servers={etcd_url} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={api_port} \
             --endpoint-reconciler-type=none --cert-dir=api --token-auth-file=tokens.csv --authorization-mode=RBAC \
             --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key \
             --service-account-issuer=https://127.0.0.1 --service-cluster-ip-range=127.77.0.0/24 {api_server_flags}"
        );
        let control_plane = [("etcd", etcd), ("kube-apiserver", api_server)]
            .map(|(name, flags)| Process::start(&programs.join(name), flags.split_whitespace(), folder.path()));
        let admin = Client::of_api_server(api_port, ADMIN_TOKEN);
        let cluster = Self { admin, api_port, _control_plane: control_plane, programs, folder, _turn: turn };
        wait_until("the API server is ready", || cluster.admin.call("GET", "/readyz", &Value::Null).is_ok());
        cluster.add_default_account("default");
        Some(cluster)
    }

    /// No controller is here to make it.
    pub fn add_default_account(&self, namespace: &str) {
        let (accounts, account) =
            (format!("/api/v1/namespaces/{namespace}/serviceaccounts"), json!({"metadata": {"name": "default"}}));
        wait_until("there is a default account", || self.admin.call("POST", &accounts, &account).is_ok());
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn kubectl(&self, arguments: &[&str]) -> String {
        let mut command = Command::new(self.programs.join("kubectl"));
        command.arg("--kubeconfig").arg(self.kubeconfig(ADMIN_TOKEN, self.api_port));
        output(command.arg("--cache-dir").arg(self.path("kubectl")).args(arguments))
    }

    /// A token of an account in the namespace `swarmfit`.
    pub fn token(&self, account: &str) -> String {
        let path = format!("/api/v1/namespaces/swarmfit/serviceaccounts/{account}/token");
        self.admin.post(&path, &json!({"spec": {}}))["status"]["token"].as_str().unwrap().into()
    }

    pub fn kubeconfig(&self, token: &str, port: u16) -> PathBuf {
        let server = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": self.path("api/apiserver.crt")});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "swarmfit"}}],
        });
        self.write(&config.to_string())
    }

    /// The configuration in the manifests, for an extender on this port.
    pub fn scheduler_config(&self, port: u16) -> String {
        let map = self.admin.get("/api/v1/namespaces/swarmfit/configmaps/swarmfit-scheduler");
        let config = map["data"]["config.yaml"].as_str().unwrap();
        self.localised(&config.replace("swarmfit.swarmfit.svc:8443", &format!("127.0.0.1:{port}")))
    }

    /// kube-scheduler with the account and the flags that the manifests give it.
    pub fn scheduler(&self, config: &str) -> Process {
        let pod = self.pod_template("swarmfit-scheduler");
        let flags = pod["containers"][0]["command"].as_array().unwrap().iter().skip(2).filter_map(Value::as_str);
        self.start_scheduler(config, &self.token("swarmfit-scheduler"), flags.collect())
    }

    /// Stands in for the cluster's own.
    pub fn scheduler_as_admin(&self, config: &str) -> Process {
        self.start_scheduler(config, ADMIN_TOKEN, Vec::new())
    }

    /// With no limit on its calls a second.
    fn start_scheduler(&self, config: &str, token: &str, flags: Vec<&str>) -> Process {
        let kubeconfig = self.kubeconfig(token, self.api_port);
        let connection = json!({"kubeconfig": kubeconfig, "qps": 10_000, "burst": 10_000});
        let config = format!("--config={}", self.write(&format!("{config}clientConnection: {connection}\n")).display());
        Process::start(
            &self.programs.join("kube-scheduler"),
            flags.into_iter().chain(["--secure-port=0", &config]),
            self.folder.path(),
        )
    }

    /// One replica that leads, and a scheduler that calls it.
    pub fn switch_on(&self, flags: &[&str]) -> (Replica, Process) {
        let replica = Replica::start(self, self.api_port, flags);
        let scheduler = self.scheduler(&self.scheduler_config(replica.port));
        (replica, scheduler)
    }

    /// The spec of a Deployment's pods.
    pub fn pod_template(&self, name: &str) -> Value {
        self.admin.get(&format!("/apis/apps/v1/namespaces/swarmfit/deployments/{name}"))["spec"]["template"]["spec"]
            .take()
    }

    /// With the files that the manifests mount where they are here.
    fn localised(&self, text: &str) -> String {
        text.replace("/etc/swarmfit", &self.folder.path().display().to_string())
    }

    fn write(&self, text: &str) -> PathBuf {
        let (mut file, path) = tempfile::NamedTempFile::new_in(self.folder.path()).unwrap().keep().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        path
    }
}

/// kube-scheduler with no extender, for the same pods.
pub const STOCK: &str = "
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection: {leaderElect: false}
percentageOfNodesToScore: 100
podMaxBackoffSeconds: 4
profiles:
  - schedulerName: swarmfit
";

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

pub fn free_ports<const N: usize>() -> [u16; N] {
    let listeners = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.each_ref().map(|listener| listener.local_addr().unwrap().port())
}

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Looks where it is told to, then where `.ci/run` installs them, and then on the path.
fn find_programs() -> Option<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let path: Vec<PathBuf> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let folders = match env::var_os("SWARMFIT_KUBERNETES_BIN") {
        Some(folder) => vec![folder.into()],
        None => cache.map(|cache| cache.join("swarmfit/kubernetes/bin")).into_iter().chain(path.clone()).collect(),
    };
    let has = |folder: &Path, program: &str| folder.join(program).is_file();
    let found = folders.into_iter().find(|folder| PROGRAMS.iter().all(|program| has(folder, program)));
    let found = found.filter(|_| path.iter().any(|folder| has(folder, "openssl")));
    if found.is_none() {
        let cause = format!("it needs openssl, and {} in SWARMFIT_KUBERNETES_BIN", PROGRAMS.join(", "));
        assert!(env::var_os("SWARMFIT_REQUIRE_TOOLS").is_none_or(|value| value != "1"), "{cause}");
        // Written past the test harness, which would hide it.
        std::io::stderr().write_all(format!("skipped: a run against Kubernetes, since {cause}\n").as_bytes()).unwrap();
    }
    found
}
