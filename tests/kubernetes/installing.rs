//! The chart's modes and their rights, the kustomize files' policy, and the rights of the first release.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{Client, Cluster, DEPLOY, Replica, node, pod, wait_until};
use crate::kubelet::Kubelet;

/// What the API server lets swarmfit do beyond any account, as `verb resource`.
fn rights(cluster: &Cluster) -> BTreeSet<String> {
    let of = |account: &str| {
        let client = Client::of_api_server(cluster.api_port, &cluster.token(account));
        let review = client
            .post("/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", &json!({"spec": {"namespace": "swarmfit"}}));
        let words = |list: &Value| serde_json::from_value::<Vec<String>>(list.clone()).unwrap();
        let mut rights = BTreeSet::new();
        for rule in review["status"]["resourceRules"].as_array().unwrap() {
            for verb in words(&rule["verbs"]) {
                rights.extend(words(&rule["resources"]).iter().map(|resource| format!("{verb} {resource}")));
            }
        }
        rights
    };
    &of("swarmfit") - &of("default")
}

fn beyond_watching(cluster: &Cluster) -> String {
    Vec::from_iter(rights(cluster).into_iter().filter(|own| !own.starts_with("list ") && !own.starts_with("watch ")))
        .join(", ")
}

#[test]
fn the_chart_goes_from_the_shadow_to_the_extender_and_back_with_the_least_rights() {
    let Some(cluster) = Cluster::with_chart(json!({})) else { return };
    cluster.add_default_account("swarmfit");
    assert_eq!(beyond_watching(&cluster), "");
    assert!(!rights(&cluster).iter().any(|own| own.ends_with("secrets") || own.contains('*')));

    cluster.install_chart(&json!({"mode": "extender"}));
    let expected = "create events, create pods/binding, create pods/eviction, get configmaps, get leases, get pods, patch configmaps, patch pods/status, update leases";
    wait_until("the extender has its rights", || beyond_watching(&cluster) == expected);
    let (certificate, map) = (
        || std::fs::read(cluster.path("extender/tls.crt")).unwrap(),
        "/api/v1/namespaces/swarmfit/configmaps/swarmfit-history",
    );
    let first = certificate();
    cluster.admin.patch(map, &json!({"binaryData": {"kept": "eWVz"}}));
    cluster.install_chart(&json!({"mode": "extender", "hami": true, "policy": {"preempt": true}}));
    wait_until("it may take HAMi's lock", || rights(&cluster).contains("patch nodes"));
    assert!(
        certificate() == first
            && std::fs::read_to_string(cluster.path("policy/policy.json")).unwrap().contains("preempt")
    );

    cluster.install_chart(&json!({"mode": "shadow"}));
    wait_until("it may only watch", || beyond_watching(&cluster).is_empty());
    assert_eq!(cluster.admin.get(map)["binaryData"]["kept"], "eWVz");
}

#[test]
fn with_the_first_releases_rights_both_modes_work_and_warn() {
    let Some(cluster) = Cluster::start() else { return };
    let only = |resources: Value| json!([{"apiGroups": [""], "resources": resources, "verbs": ["list", "watch"]}]);
    let roles = "/apis/rbac.authorization.k8s.io/v1";
    cluster
        .admin
        .patch(&format!("{roles}/clusterroles/swarmfit-watch"), &json!({"rules": only(json!(["nodes", "pods"]))}));
    let lease = json!([{"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "update"]}]);
    cluster.admin.patch(&format!("{roles}/namespaces/swarmfit/roles/swarmfit"), &json!({"rules": lease}));
    cluster.admin.add_node(&node("a", 8));
    let shadow = Replica::start(&cluster, cluster.api_port, &["--kubernetes=shadow"]);
    let ((extender, _scheduler), _kubelet) = (cluster.switch_on(&[]), Kubelet::start(&cluster));
    cluster.admin.add_pods([pod("p", &[("gpu", 2)])]);
    cluster.await_running("p", 1);
    wait_until("the shadow has it", || shadow.client.get("/v1/shadow")["swarmfit"]["gpus_allocated"] == 2.0);
    for log in [&shadow, &extender].map(|own| own.process.log()) {
        assert!(log.contains("these objects cannot be read") && log.contains("resourceslices"), "{log}");
    }
    assert!(extender.process.log().contains("the history cannot be read"));

    // The same files, with the policy's component.
    let overlay = cluster.path("overlay");
    std::fs::create_dir(&overlay).unwrap();
    assert!(
        std::process::Command::new("cp").arg("-R").arg(format!("{DEPLOY}/.")).arg(&overlay).status().unwrap().success()
    );
    let base = std::fs::read_to_string(overlay.join("kustomization.yaml")).unwrap();
    std::fs::write(overlay.join("kustomization.yaml"), base.replace("# components:", "components:")).unwrap();
    cluster.kubectl(&["apply", "--warnings-as-errors", "-k", overlay.to_str().unwrap()]);
    assert!(cluster.pod_template("swarmfit").to_string().contains("--policy-file=/etc/swarmfit/policy/policy.json"));
    assert!(
        cluster.admin.get("/api/v1/namespaces/swarmfit/configmaps/swarmfit-policy")["data"]["policy.json"].is_string()
    );
}
