//! The ledger, with the test as scheduler, API server and clock.

mod agreement;
mod consolidation;
mod devices;
mod gangs;
mod planning;
mod policy;
mod preemption;
mod random;
mod tuning;

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use swarmfit_solver::formats::OptionSet;
use swarmfit_solver::formats::kubernetes::{DURATION, GANG, GANG_SIZE, HAMI_INVENTORY, KINDS, Node, Pod};

use super::{Admission, Consolidation, Ledger, Orders, Setup, Verdict};
use crate::kubernetes::policy::Policy;

const CARD_MIB: u32 = 16_000;
const GANG_TIMEOUT: Duration = Duration::from_secs(20);

struct Harness {
    ledger: Ledger,
    nodes: Vec<String>,
    now: Instant,
    /// The pods that were evicted, and the text of each event, since they were last taken.
    evicted: Vec<String>,
    notes: Vec<String>,
}

fn node(name: &str, gpus: u32) -> Node {
    let capacity = json!({"cpu": "64", "memory": "512Gi", "nvidia.com/gpu": gpus.to_string()});
    serde_json::from_value(json!({"metadata": {"name": name}, "status": {"allocatable": capacity}})).unwrap()
}

fn hami_node(name: &str, gpus: u32) -> Node {
    let card = |index| json!({"id": format!("{name}{index}"), "index": index, "devmem": CARD_MIB, "type": "T4", "health": true});
    let mut node = node(name, gpus * 10);
    node.metadata.annotations.insert(HAMI_INVENTORY.into(), Value::Array((0..gpus).map(card).collect()).to_string());
    node
}

/// Its UID is its name.
fn pod_with(name: &str, limits: Value) -> Pod {
    let spec = json!({"schedulerName": "swarmfit", "containers": [{"resources": {"limits": limits}}]});
    serde_json::from_value(json!({"metadata": {"name": name, "namespace": "ns", "uid": name}, "spec": spec})).unwrap()
}

fn whole(name: &str, gpus: u32) -> Pod {
    pod_with(name, json!({"nvidia.com/gpu": gpus.to_string()}))
}

fn part(name: &str, percent: u32) -> Pod {
    let memory_mib = (CARD_MIB * percent / 100).to_string();
    pod_with(
        name,
        json!({"nvidia.com/gpu": "1", "nvidia.com/gpumem": memory_mib, "nvidia.com/gpucores": percent.to_string()}),
    )
}

fn ranked(priority: i32, mut pod: Pod) -> Pod {
    pod.spec.priority = priority;
    pod
}

fn on(node: &str, mut pod: Pod) -> Pod {
    pod.spec.node_name = node.into();
    pod
}

fn in_gang(gang: &str, size: usize, mut pod: Pod) -> Pod {
    pod.metadata.labels.extend([(GANG.into(), gang.into()), (GANG_SIZE.into(), size.to_string())]);
    pod
}

fn of_team(namespace: &str, mut pod: Pod) -> Pod {
    pod.metadata.namespace = namespace.into();
    pod
}

fn lasting(duration: &str, mut pod: Pod) -> Pod {
    pod.metadata.annotations.insert(DURATION.into(), duration.into());
    pod
}

fn policy(options: Value) -> Arc<Policy> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), options.to_string()).unwrap();
    Arc::new(Policy::of(OptionSet::read(file.path()).unwrap().value))
}

impl Harness {
    fn new(nodes: impl IntoIterator<Item = Node>) -> Self {
        let nodes: Vec<Arc<Node>> = nodes.into_iter().map(Arc::new).collect();
        let names = nodes.iter().map(|node| node.metadata.name.clone()).collect();
        let setup = Setup {
            scheduler_name: Some("swarmfit".into()),
            gang_timeout: GANG_TIMEOUT,
            team_label: "team".into(),
            consolidation: Consolidation::DryRun,
            max_moves_per_hour: 20,
            max_runs: 100,
        };
        let mut ledger = Ledger::new(setup, Arc::default());
        ledger.replace_nodes(nodes);
        Self { ledger, nodes: names, now: Instant::now(), evicted: Vec::new(), notes: Vec::new() }
    }

    fn under(options: Value, nodes: impl IntoIterator<Item = Node>) -> Self {
        let mut harness = Self::new(nodes);
        harness.ledger.set_policy(&policy(options));
        harness
    }

    fn put(&mut self, kind: &str, object: Value) {
        let kind = KINDS.iter().find(|own| own.name == kind).unwrap();
        self.ledger.put_object(kind.parse(object.to_string().as_bytes()).unwrap(), true);
    }

    fn run(&mut self, pods: impl IntoIterator<Item = Pod>) {
        for pod in pods {
            let name = pod.metadata.name.clone();
            self.add([pod]);
            self.schedule(&name);
        }
    }

    fn take(&mut self, orders: &Orders) {
        self.evicted.extend(orders.evictions.iter().flat_map(|own| &own.victims).map(|pod| pod.metadata.name.clone()));
        self.notes.extend(orders.notes.iter().map(|note| format!("{}: {}", note.pod.metadata.name, note.text)));
    }

    fn add(&mut self, pods: impl IntoIterator<Item = Pod>) {
        pods.into_iter().for_each(|pod| self.ledger.set_pod(Arc::new(pod)));
    }

    fn verdict(&mut self, name: &str, nodes: &[&str]) -> Verdict {
        let pod = Arc::clone(self.ledger.pod(name).unwrap());
        let verdict = self.ledger.decide(&pod, &nodes.iter().copied().collect(), self.now);
        let orders = self.ledger.take_orders();
        self.take(&orders);
        verdict
    }

    fn ask_among(&mut self, name: &str, nodes: &[&str]) -> Result<String, String> {
        match self.verdict(name, nodes) {
            Verdict::Node(node) => Ok(node),
            Verdict::Wait(reason) => Err(reason),
            other => panic!("{name}: {other:?}"),
        }
    }

    fn ask(&mut self, name: &str) -> Result<String, String> {
        let nodes = self.nodes.clone();
        self.ask_among(name, &nodes.iter().map(String::as_str).collect::<Vec<_>>())
    }

    #[track_caller]
    fn refusal(&mut self, name: &str) -> String {
        let reason = self.ask(name).unwrap_err();
        assert_eq!(self.evicted, [""; 0]);
        reason
    }

    #[track_caller]
    fn victims(&mut self, name: &str) -> Vec<String> {
        self.ask(name).unwrap_err();
        std::mem::take(&mut self.evicted)
    }

    /// Filter, bind and the watch's word. Gives the pods that this has bound.
    #[track_caller]
    fn schedule(&mut self, name: &str) -> Vec<Arc<Pod>> {
        let node = self.ask(name).unwrap();
        let pods = match self.ledger.admit(name, &node, self.now) {
            Admission::Go(pods) => pods,
            Admission::Later(_) => Vec::new(),
            other => panic!("{other:?}"),
        };
        for pod in &pods {
            assert!(self.ledger.still_fits(pod));
            self.ledger.finish(&pod.metadata.uid, true);
            self.ledger.set_pod(Arc::clone(pod));
        }
        pods
    }

    /// Gives the names of the pods that are woken.
    fn wait(&mut self, time: Duration) -> Vec<String> {
        self.now += time;
        let orders = self.ledger.tick(self.now);
        self.take(&orders);
        orders.woken.iter().map(|pod| pod.metadata.name.clone()).collect()
    }
}
