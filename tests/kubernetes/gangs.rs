//! Gangs bind whole or not at all.

use serde_json::json;

use crate::harness::{Cluster, PODS, hami_node, labelled, member, name, node, pod, wait_until};
use crate::kubelet::Kubelet;
use crate::{CARD_MIB, HALF};

#[test]
fn of_two_gangs_that_need_every_node_one_runs_and_the_other_holds_nothing() {
    let Some(cluster) = Cluster::start() else { return };
    (0..4).for_each(|number| cluster.admin.add_node(&node(&format!("n{number}"), 8)));
    let ((replica, _scheduler), _kubelet) = (cluster.switch_on(&[]), Kubelet::start(&cluster));
    let both = |number| ["red", "blue"].map(|gang| member(gang, number, 4, &[("gpu", 8)]));

    cluster.admin.add_pods((0..3).flat_map(both));
    cluster.await_reason("red", "of its 4 pods");
    assert_eq!(cluster.bound(""), 0);

    cluster.admin.add_pods(both(3));
    cluster.await_running("", 4);
    let (winner, loser) = if cluster.bound("red") == 4 { ("red", "blue") } else { ("blue", "red") };
    wait_until("nothing is held", || replica.metric("held_pods") == 0);
    assert_eq!((cluster.bound(winner), cluster.bound(loser)), (4, 0));

    cluster.pods_named(winner).iter().for_each(|pod| cluster.admin.delete_pod(name(pod)));
    cluster.await_running(loser, 4);
}

#[test]
fn a_gang_that_cannot_bind_whole_gives_up_its_room() {
    let Some(cluster) = Cluster::start() else { return };
    cluster.admin.add_node(&hami_node("a", 2, CARD_MIB));
    let ((_replica, _scheduler), _kubelet) = (cluster.switch_on(&["--gang-timeout=6"]), Kubelet::start(&cluster));

    // The scheduler itself holds this one back, so swarmfit is never asked about it.
    let mut stuck = member("stuck", 3, 4, HALF);
    stuck["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "unbound"}}]);
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    cluster.admin.post(
        "/api/v1/namespaces/default/persistentvolumeclaims",
        &json!({"metadata": {"name": "unbound"}, "spec": spec}),
    );
    cluster.admin.add_pods([stuck]);
    cluster.admin.add_pods((0..3).map(|number| member("stuck", number, 4, HALF)));
    cluster.await_reason("stuck", "waiting for its gang");

    cluster.admin.add_pods((0..4).map(|number| member("next", number, 4, HALF)));
    cluster.await_running("next", 4);
    assert_eq!(cluster.bound("stuck"), 0);
}

#[test]
fn a_gang_whose_binding_is_refused_is_not_begun_or_is_undone() {
    let Some(cluster) = Cluster::start() else { return };
    ["a", "b", "c", "d"].iter().for_each(|name| cluster.admin.add_node(&node(name, 8)));
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]});
    let allowed = "request.name != 'barred-1' && (request.name != 'undone-1' || request.dryRun)";
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": allowed}]});
    let binding = json!({"policyName": "bar", "validationActions": ["Deny"]});
    for (kind, spec) in [("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)] {
        let path = format!("/apis/admissionregistration.k8s.io/v1/{kind}");
        cluster.admin.post(&path, &json!({"metadata": {"name": "bar"}, "spec": spec}));
    }
    let probe = json!({"metadata": {"name": "barred-1"}, "target": {"name": "a"}});
    let is_denied = |(_, text): (u16, String)| text.contains("denied");
    wait_until("the policy holds", || {
        cluster.admin.call("POST", &format!("{PODS}/barred-1/binding"), &probe).is_err_and(is_denied)
    });
    let ((replica, _scheduler), _kubelet) = (cluster.switch_on(&[]), Kubelet::start(&cluster));

    cluster.admin.add_pods((0..2).map(|number| member("barred", number, 2, &[("gpu", 8)])));
    cluster.await_reason("barred", "denied");
    assert_eq!((cluster.bound(""), replica.metric("bindings_total")), (0, 0));

    cluster.admin.add_pods((0..2).map(|number| member("undone", number, 2, &[("gpu", 8)])));
    wait_until("the bound pod is evicted", || cluster.admin.pod("undone-0").is_none());
    assert_eq!((cluster.bound(""), replica.metric("bindings_total")), (0, 1));
}

#[test]
fn a_pod_group_states_the_size_and_a_gated_member_does_not_count() {
    let Some(cluster) = Cluster::start() else { return };
    cluster.admin.add_node(&node("a", 8));
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": "scheduling.volcano.sh", "scope": "Namespaced", "names": {"plural": "podgroups", "kind": "PodGroup"},
        "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": schema}],
    });
    let definition = json!({"metadata": {"name": "podgroups.scheduling.volcano.sh"}, "spec": spec});
    cluster.admin.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition);
    let group = json!({"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup", "metadata": {"name": "g"}, "spec": {"minMember": 3}});
    let groups = "/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups";
    wait_until("the kind is served", || cluster.admin.call("POST", groups, &group).is_ok());
    let ((_replica, _scheduler), _kubelet) = (cluster.switch_on(&[]), Kubelet::start(&cluster));

    let mut pods =
        ["g-0", "g-1", "g-2"].map(|name| labelled("scheduling.k8s.io/group-name", "g", pod(name, &[("gpu", 2)])));
    pods[2]["spec"]["schedulingGates"] = json!([{"name": "kueue.x-k8s.io/admission"}]);
    cluster.admin.add_pods(pods);
    cluster.await_reason("g", "has 2 of its 3 pods");
    cluster.admin.add_pods([pod("other", &[("gpu", 2)])]);
    cluster.await_running("other", 1);
    assert_eq!(cluster.bound("g"), 0);
    cluster.admin.patch(&format!("{PODS}/g-2"), &json!({"spec": {"schedulingGates": null}}));
    cluster.await_running("g", 3);
}
