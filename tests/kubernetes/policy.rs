//! The policy file, live: teams, reservations, preferences, history and consolidation.

use serde_json::{Value, json};

use crate::harness::{Cluster, PODS, Replica, TEAM, labelled, node, node_of, pod, wait_until};
use crate::kubelet::Kubelet;

const ONE: &[(&str, u32)] = &[("gpu", 1)];

fn under(policy: Value) -> Option<Cluster> {
    Cluster::with_chart(json!({"mode": "extender", "policy": policy.to_string()}))
}

fn edit_policy(cluster: &Cluster, text: &str) {
    cluster
        .admin
        .patch("/api/v1/namespaces/swarmfit/configmaps/swarmfit-policy", &json!({"data": {"policy.json": text}}));
    cluster.mount_volumes();
}

fn lasting(duration: &str, mut pod: Value) -> Value {
    pod["metadata"]["annotations"]["swarmfit.io/duration"] = json!(duration);
    pod
}

#[test]
fn a_teams_limit_holds_through_a_bad_edit_and_follows_a_good_one() {
    let limit = |gpus: u32| json!({"teams": [{"name": "vision", "limit_gpus": gpus}, {"name": "speech"}]});
    let Some(cluster) = under(limit(3)) else { return };
    cluster.admin.add_node(&node("a", 8));
    cluster.kubectl(&["label", "namespace", "default", &format!("{TEAM}=vision")]);
    cluster.kubectl(&["create", "namespace", "speech"]);
    let ((replica, _scheduler), _kubelet) = (cluster.switch_on(&[]), Kubelet::start(&cluster));
    cluster.admin.add_pods((0..8).map(|number| labelled(TEAM, "speech", pod(&format!("p-{number}"), ONE))));
    cluster.await_running("p", 3);
    cluster.await_reason("p", "limit");
    let of_vision = |name: &str| replica.metric(&format!("team_{name}{{team=\"vision\"}}"));
    wait_until("the metrics show it", || ["gpus", "waiting_pods", "started_pods_total"].map(of_vision) == [3, 5, 3]);

    edit_policy(&cluster, r#"{"teams": [{"name": "vision", "limit_gpus": "all"}]}"#);
    wait_until("the edit is reported", || {
        replica.metric("policy_valid") == 0 && replica.process.log().contains("last good policy stays")
    });
    assert_eq!(cluster.bound("p"), 3);
    edit_policy(&cluster, &limit(5).to_string());
    cluster.await_running("p", 5);
    assert_eq!(["policy_valid", "policy_reloads_total"].map(|name| replica.metric(name)), [1, 1]);
    assert!(!replica.process.log().contains("cannot be read"));
}

#[test]
fn a_blocked_pod_is_passed_only_by_those_that_end_in_time() {
    let Some(cluster) = under(json!({"preempt": false})) else { return };
    cluster.admin.add_node(&node("a", 8));
    cluster
        .admin
        .post("/apis/scheduling.k8s.io/v1/priorityclasses", &json!({"metadata": {"name": "urgent"}, "value": 1000}));
    let ((_replica, _scheduler), _kubelet) = (cluster.switch_on(&[]), Kubelet::start(&cluster));
    let (mut first, mut wide) = (pod("first", &[("gpu", 4)]), pod("wide", &[("gpu", 8)]));
    (first["spec"]["activeDeadlineSeconds"], wide["spec"]["priorityClassName"]) = (json!(1800), json!("urgent"));
    cluster.admin.add_pods([first]);
    cluster.await_running("first", 1);
    cluster.admin.add_pods([wide]);
    cluster.await_description("wide", "expected to start at");

    cluster.admin.add_pods((0..25).map(|number| pod(&format!("small-{number}"), ONE)));
    cluster.await_reason("small", "reserved");
    cluster.admin.add_pods([lasting("5min", pod("short", ONE))]);
    cluster.await_running("short", 1);
    cluster.admin.delete_pod("first");
    // This one needs the GPUs of `first`, so the small pods have been offered them too.
    cluster.admin.add_pods([lasting("1min", pod("shorter", &[("gpu", 4)]))]);
    cluster.await_running("shorter", 1);
    ["shorter", "short"].iter().for_each(|name| cluster.admin.delete_pod(name));
    cluster.await_running("wide", 1);
    assert_eq!(cluster.bound("small"), 0);
}

#[test]
fn replicas_that_prefer_it_are_spread_and_what_was_learnt_outlasts_the_leader() {
    let Some(cluster) = under(json!({"usage_half_life": "1h", "teams": [{"name": "busy"}, {"name": "idle"}]})) else {
        return;
    };
    ["a", "b", "c", "d"].iter().for_each(|name| cluster.admin.add_node(&node(name, 2)));
    let ((mut first, scheduler), _kubelet) = (cluster.switch_on(&[]), Kubelet::start(&cluster));
    let spread = json!({"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": {TEAM: "busy"}}});
    for number in 0..4 {
        let mut pod = labelled(TEAM, "busy", pod(&format!("web-{number}"), ONE));
        pod["spec"]["topologySpreadConstraints"] = json!([spread]);
        cluster.admin.post(PODS, &pod);
    }
    cluster.await_running("web", 4);
    let pods = cluster.pods_named("web");
    assert_eq!(std::collections::BTreeSet::from_iter(pods.iter().map(node_of)).len(), 4);

    (0..4).for_each(|number| cluster.admin.delete_pod(&format!("web-{number}")));
    let history = || cluster.admin.get("/api/v1/namespaces/swarmfit/configmaps/swarmfit-history");
    wait_until("the history is saved", || history()["binaryData"]["history.json.gz"].is_string());
    drop(scheduler);
    assert!(first.process.stop());
    // Only their past use tells the teams apart, and the busy one comes first.
    for team in ["busy", "idle"] {
        let member = |number| labelled(TEAM, team, crate::harness::member(team, number, 4, &[("gpu", 2)]));
        (0..4).for_each(|number| drop(cluster.admin.post(PODS, &member(number))));
    }
    let _second: (Replica, _) = cluster.switch_on(&[]);
    cluster.await_running("", 4);
    assert_eq!(cluster.bound("idle"), 4);
}

#[test]
fn consolidation_first_tells_and_then_evicts_and_steers_the_replacement() {
    let Some(cluster) = under(json!({"defragment": true})) else { return };
    ["a", "b"].iter().for_each(|name| cluster.admin.add_node(&node(name, 8)));
    let replica_of_web = |name: &str| {
        let mut pod = pod(name, ONE);
        pod["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1"}]);
        pod
    };
    for name in ["a", "b"] {
        let mut pod = replica_of_web(name);
        pod["spec"]["nodeName"] = json!(name);
        cluster.admin.post(PODS, &pod);
    }
    let ((mut dry, scheduler), _kubelet) = (cluster.switch_on(&[]), Kubelet::start(&cluster));
    cluster.admin.add_pods([pod("wide", &[("gpu", 8)])]);
    cluster.await_description("wide", "It would start if these pods moved");
    assert_eq!((dry.metric("planned_moves_total"), dry.metric("evictions_total"), cluster.bound("")), (1, 0, 2));

    drop(scheduler);
    assert!(dry.process.stop());
    let (replica, _scheduler) = cluster.switch_on(&["--consolidation=evict"]);
    cluster.await_running("wide", 1);
    cluster.admin.add_pods([pod("intruder", &[("gpu", 7)])]);
    cluster.await_reason("intruder", "swarmfit: ");
    cluster.admin.add_pods([replica_of_web("again")]);
    cluster.await_running("again", 1);
    assert_eq!((replica.metric("evictions_total"), cluster.bound("intruder")), (1, 0));
}
