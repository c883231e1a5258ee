//! Higher priorities get room, within disruption budgets.

use serde_json::{Value, json};

use crate::harness::{Cluster, hami_node, member, node, pod};
use crate::kubelet::Kubelet;
use crate::{CARD_MIB, HALF};

const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";

fn guarded(mut pod: Value) -> Value {
    pod["metadata"]["labels"]["guarded"] = json!("yes");
    pod
}

fn urgent(mut pod: Value) -> Value {
    pod["spec"]["priorityClassName"] = json!("urgent");
    pod
}

fn set_up_priority_and_budget(cluster: &Cluster) {
    cluster
        .admin
        .post("/apis/scheduling.k8s.io/v1/priorityclasses", &json!({"metadata": {"name": "urgent"}, "value": 1000}));
    let spec = json!({"maxUnavailable": 1, "selector": {"matchLabels": {"guarded": "yes"}}});
    cluster.admin.post(BUDGETS, &json!({"metadata": {"name": "guard"}, "spec": spec}));
    allow_disruptions(cluster, 0);
}

/// Does the work of the disruption controller.
fn allow_disruptions(cluster: &Cluster, count: u32) {
    let status =
        json!({"observedGeneration": 1, "disruptionsAllowed": count, "currentHealthy": 1 + count, "desiredHealthy": 1});
    cluster.admin.patch(&format!("{BUDGETS}/guard/status"), &json!({"status": status}));
}

#[test]
fn a_fraction_gets_room_although_only_swarmfit_sees_the_shortage() {
    let Some(cluster) = Cluster::start() else { return };
    cluster.admin.add_node(&hami_node("a", 2, CARD_MIB));
    set_up_priority_and_budget(&cluster);
    let ((replica, _scheduler), _kubelet) = (cluster.switch_on(&[]), Kubelet::start(&cluster));
    cluster.admin.add_pods((0..3).map(|number| guarded(pod(&format!("guarded-{number}"), HALF))));
    cluster.admin.add_pods([pod("plain", HALF)]);
    cluster.await_running("", 4);

    cluster.admin.add_pods([urgent(pod("urgent-0", HALF))]);
    cluster.await_running("urgent", 1);
    assert_eq!((cluster.admin.pod("plain"), cluster.bound("guarded")), (None, 3));
    let events = cluster.admin.get("/api/v1/namespaces/default/events?fieldSelector=reason=Preempted").to_string();
    assert!(events.contains("default/urgent-0 has a higher priority"), "{events}");

    cluster.admin.add_pods([urgent(pod("urgent-1", HALF))]);
    cluster.await_reason("urgent", "PodDisruptionBudget");
    assert_eq!(cluster.bound("guarded"), 3);

    allow_disruptions(&cluster, 1);
    cluster.await_running("urgent", 2);
    assert_eq!((cluster.bound("guarded"), replica.metric("evictions_total")), (2, 2));
}

#[test]
fn the_schedulers_own_preemption_spares_a_budget_and_never_splits_a_gang() {
    let Some(cluster) = Cluster::start() else { return };
    ["a", "b", "c", "d"].iter().for_each(|name| cluster.admin.add_node(&node(name, 8)));
    set_up_priority_and_budget(&cluster);
    let ((_replica, _scheduler), _kubelet) = (cluster.switch_on(&[]), Kubelet::start(&cluster));
    let all = &[("gpu", 8)];
    cluster.admin.add_pods([
        guarded(pod("guarded", all)),
        pod("plain", all),
        member("gang", 0, 2, all),
        member("gang", 1, 2, all),
    ]);
    cluster.await_running("", 4);

    cluster.admin.add_pods([urgent(pod("urgent-0", all))]);
    cluster.await_running("urgent", 1);
    assert_eq!((cluster.admin.pod("plain"), cluster.bound("gang")), (None, 2));

    cluster.admin.add_pods([urgent(pod("urgent-1", all))]);
    cluster.await_running("urgent", 2);
    cluster.await_running("gang", 0);

    // Left to itself, the scheduler breaks a budget when it finds no other victim.
    cluster.admin.add_pods((2..4).map(|number| urgent(pod(&format!("urgent-{number}"), all))));
    cluster.await_running("urgent", 3);
    let last = cluster.await_reason("urgent", "Insufficient nvidia.com/gpu");
    assert!(cluster.admin.pod(&last).unwrap()["status"]["nominatedNodeName"].is_null());
    assert!(cluster.admin.pod("guarded").unwrap()["metadata"]["deletionTimestamp"].is_null());
}
