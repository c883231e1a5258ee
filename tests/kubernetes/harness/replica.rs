//! swarmfit, with the arguments and the account that the manifests give it.

use std::path::Path;

use serde_json::Value;

use super::{Client, Cluster, Process, free_ports, wait_until};

pub struct Replica {
    pub process: Process,
    pub port: u16,
    /// With the scheduler's certificate.
    pub client: Client,
}

impl Replica {
    /// Reaches the API server through `api_port`. Returns once it is ready.
    pub fn start(cluster: &Cluster, api_port: u16, flags: &[&str]) -> Self {
        Self::start_as(cluster, "swarmfit", api_port, flags)
    }

    /// A flag here replaces the manifests' flag of the same name.
    pub fn start_as(cluster: &Cluster, account: &str, api_port: u16, flags: &[&str]) -> Self {
        let pod = cluster.pod_template("swarmfit");
        let arguments = pod["containers"][0]["args"].as_array().unwrap();
        let serves_tls = arguments.iter().any(|argument| argument.as_str().unwrap().starts_with("--tls-cert"));
        let [port] = free_ports();
        let address = format!("127.0.0.1:{port}");
        let is_replaced =
            |argument: &str| flags.iter().any(|flag| flag.split('=').next() == argument.split('=').next());
        let arguments = arguments.iter().filter_map(Value::as_str).filter(|argument| !is_replaced(argument));
        let mut arguments: Vec<String> = arguments
            .map(|argument| argument.replace("0.0.0.0:8443", &address).replace("$(POD_IP):8443", &address))
            .map(|argument| cluster.localised(&argument.replace("0.0.0.0:8080", &address)))
            .collect();
        arguments.extend(flags.iter().map(|&flag| flag.to_owned()));
        arguments.push(format!("--kubeconfig={}", cluster.kubeconfig(&cluster.token(account), api_port).display()));
        let binary = std::env::var_os("SWARMFIT_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_swarmfit").into());
        let process = Process::start(Path::new(&binary), arguments, &cluster.path(""));
        let client = match serves_tls {
            true => Client::of_replica(port, &cluster.path("scheduler"), true),
            false => Client::of_shadow(port, &std::fs::read_to_string(cluster.path("token/token")).unwrap()),
        };
        let replica = Self { process, port, client };
        wait_until("swarmfit is ready", || replica.is_ready());
        replica
    }

    pub fn is_ready(&self) -> bool {
        self.client.call("GET", "/readyz", &Value::Null).is_ok()
    }

    /// The whole part of `swarmfit_kubernetes_<name>`, or 0 if there is none yet.
    pub fn metric(&self, name: &str) -> u64 {
        let (metrics, prefix) = (self.client.get("/metrics"), format!("swarmfit_kubernetes_{name} "));
        let value = metrics.as_str().unwrap().lines().find_map(|line| line.strip_prefix(&prefix));
        assert!(value.is_some() || name.contains('{'), "there is no {name}");
        value.map_or(0.0, |value| value.parse::<f64>().unwrap()) as u64
    }
}
