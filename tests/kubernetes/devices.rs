//! Dynamic resource allocation.

use serde_json::json;

use crate::harness::{
    CLAIMS, Cluster, DRA, STOCK, add_claim, device_class, devices_of, node_and_slice, pod, wait_until,
};
use crate::kubelet::Kubelet;

fn with_devices(nodes: &[&str], products: &[&str]) -> Option<Cluster> {
    let cluster = Cluster::with_chart(json!({"mode": "extender", "dra": true}))?;
    cluster.admin.post(&format!("{DRA}/deviceclasses"), &device_class());
    for (node, slice) in nodes.iter().map(|name| node_and_slice(name, products)) {
        cluster.admin.add_node(&node);
        cluster.admin.post(&format!("{DRA}/resourceslices"), &slice);
    }
    Some(cluster)
}

impl Cluster {
    fn add_claimant(&self, name: &str, scheduler: &str, count: u32, product: &str) {
        let mut pod = pod(name, &[]);
        pod["spec"]["schedulerName"] = json!(scheduler);
        self.admin.post(CLAIMS, &add_claim(&mut pod, count, product));
        self.admin.add_pods([pod]);
    }

    /// Sorted, and as often as each is allocated.
    fn allocated_devices(&self) -> Vec<String> {
        let mut devices = Vec::from_iter(self.admin.list(CLAIMS).iter().flat_map(devices_of));
        devices.sort();
        devices
    }
}

#[test]
fn claims_get_the_devices_that_they_select_and_plain_requests_the_rest() {
    let Some(cluster) = with_devices(&["a"], &["T4", "T4", "H100", "H100"]) else { return };
    let ((_replica, _scheduler), _kubelet) = (cluster.switch_on(&[]), Kubelet::start(&cluster));
    cluster.add_claimant("fast", "swarmfit", 2, "H100");
    cluster.await_running("fast", 1);
    let claim = cluster.admin.get(&format!("{CLAIMS}/fast"));
    assert_eq!(devices_of(&claim), ["a/gpu-2", "a/gpu-3"]);
    assert_eq!(claim["metadata"]["annotations"]["swarmfit.io/allocated-for"], claim["status"]["reservedFor"][0]["uid"]);

    cluster.add_claimant("late", "swarmfit", 1, "H100");
    cluster.await_description("late", "no node has room now");
    cluster.admin.add_pods(["plain-0", "plain-1", "plain-2"].map(|name| pod(name, &[("gpu", 1)])));
    cluster.admin.add_pods([pod("cpu", &[])]);
    cluster.await_running("plain", 2);
    cluster.await_running("cpu", 1);
    assert_eq!(cluster.allocated_devices(), ["a/gpu-0", "a/gpu-1", "a/gpu-2", "a/gpu-3"]);
}

#[test]
fn no_device_is_given_out_twice_beside_another_scheduler() {
    let Some(cluster) = with_devices(&["a", "b"], &["H100"; 8]) else { return };
    let (_ours, _kubelet) = (cluster.switch_on(&[]), Kubelet::start(&cluster));
    let _theirs = cluster.scheduler_as_admin(&STOCK.replace("schedulerName: swarmfit", "schedulerName: other"));
    cluster.add_claimant("first", "other", 1, "");
    cluster.await_running("first", 1);
    for number in 0..15 {
        cluster.add_claimant(&format!("p-{number}"), ["swarmfit", "other"][number % 2], 1, "");
    }
    // The other scheduler is known to clash with itself at times, so only swarmfit's own claims are judged.
    wait_until("all are bound", || {
        let mut claims = cluster.admin.list(CLAIMS);
        claims.retain(|claim| !claim["status"]["reservedFor"].is_null());
        let devices = Vec::from_iter(claims.iter().flat_map(devices_of));
        let ours =
            claims.iter().filter(|claim| claim["metadata"]["annotations"]["swarmfit.io/allocated-for"].is_string());
        let shared =
            ours.clone().flat_map(devices_of).find(|own| devices.iter().filter(|&device| device == own).count() > 1);
        assert_eq!(shared, None);
        ours.count() == 8 && cluster.bound("") == 16
    });
}
