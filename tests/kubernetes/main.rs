//! swarmfit behind a real kube-scheduler, API server and etcd. A mock stands in for the kubelets.

mod devices;
mod extender;
mod gangs;
mod harness;
mod installing;
mod kills;
mod kubelet;
mod policy;
mod preemption;
mod proxy;
mod replicas;
mod shadow;

use serde_json::Value;

use self::harness::{Cluster, PODS, name, node_of, wait_until};

/// Half of a 16,000 MiB card.
const HALF: &[(&str, u32)] = &[("gpu", 1), ("gpumem", 8000), ("gpucores", 50)];
const CARD_MIB: u32 = 16_000;

impl Cluster {
    fn pods_named(&self, prefix: &str) -> Vec<Value> {
        self.admin.list(PODS).into_iter().filter(|pod| name(pod).starts_with(prefix)).collect()
    }

    fn bound(&self, prefix: &str) -> usize {
        self.pods_named(prefix).iter().filter_map(node_of).count()
    }

    /// Under HAMi, a pod runs only once the device plugin has found it in its node's lock.
    #[track_caller]
    fn await_running(&self, prefix: &str, count: usize) {
        let running = || self.pods_named(prefix).iter().filter(|pod| pod["status"]["phase"] == "Running").count();
        wait_until(&format!("{count} of {prefix}* run"), || running() == count);
    }

    /// Waits until `kubectl describe` shows this of a pod.
    #[track_caller]
    fn await_description(&self, pod: &str, words: &str) {
        let description = || self.kubectl(&["describe", "pod", "--namespace=default", pod]);
        wait_until(&format!("{pod} is described with {words:?}"), || description().contains(words));
    }

    /// Waits until a pod that still waits has this in its status, and gives its name.
    #[track_caller]
    fn await_reason(&self, prefix: &str, reason: &str) -> String {
        let has_it = |pod: &Value| node_of(pod).is_none() && pod["status"]["conditions"].to_string().contains(reason);
        let mut found = None;
        wait_until(&format!("one of {prefix}* is told {reason:?}"), || {
            found = self.pods_named(prefix).into_iter().find(has_it);
            found.is_some()
        });
        name(&found.unwrap()).into()
    }
}
