//! Shadow mode, under an account that can only watch.

use serde_json::json;

use crate::harness::{Cluster, PODS, Replica, SECRET, STOCK, labelled, node, pod, wait_until};

#[test]
fn the_shadow_shows_a_better_packing_beside_the_real_one() {
    let Some(cluster) = Cluster::start() else { return };
    ["a", "b"].iter().for_each(|name| cluster.admin.add_node(&node(name, 8)));
    cluster.kubectl(&["create", "serviceaccount", "shadow"]);
    cluster.kubectl(&[
        "create",
        "clusterrolebinding",
        "shadow",
        "--clusterrole=swarmfit-watch",
        "--serviceaccount=swarmfit:shadow",
    ]);
    let shadow = Replica::start_as(&cluster, "shadow", cluster.api_port, &["--kubernetes=shadow"]);
    let _scheduler = cluster.scheduler(STOCK);

    for (name, gpus) in [("small-0", 4), ("small-1", 4), ("wide", 8)] {
        let mut pod = pod(name, &[("gpu", gpus)]);
        pod["spec"]["containers"][0]["resources"]["limits"]["cpu"] = json!("32");
        cluster.admin.post(PODS, &pod);
    }
    cluster.await_reason("wide", "Insufficient nvidia.com/gpu");
    let report = || shadow.client.get("/v1/shadow");
    wait_until("the shadow has seen all", || {
        let report = report();
        report["swarmfit"]["gpus_allocated"] == 16.0 && report["real"]["gpus_allocated"] == 8.0
    });
    let seen = report();
    assert_eq!(seen["real"], json!({"gpus": 16, "gpus_allocated": 8.0, "idle_nodes": 0, "waiting_pods": 1}));
    let [wide, second, first] = &seen["pods"].as_array().unwrap()[..] else { panic!("{seen}") };
    assert!(wide["real_node"].is_null() && wide["swarmfit_gpu_indices"] == json!([0, 1, 2, 3, 4, 5, 6, 7]), "{seen}");
    assert!(first["real_node"] != second["real_node"] && first["swarmfit_node"] == second["swarmfit_node"], "{seen}");

    let shown = |name: &str| shadow.client.get(&format!("/v1/clusters/@{name}"));
    wait_until("the dashboard has both", || {
        shown("shadow")["summary"]["gpu_allocated_percent"] == 100.0
            && shown("kubernetes")["waiting"][0]["job"]["name"] == "default/wide"
    });
    assert_eq!(shadow.client.get("/v1/clusters/@kubernetes/advice")["gpus"]["stranded"], 8.0);
    assert_eq!(shadow.client.get("/v1/clusters")["views"][1]["name"], "@shadow");
    assert_eq!(shadow.client.call("POST", "/v1/clusters/@shadow/releases", &json!({"jobs": []})).unwrap_err().0, 403);

    cluster.admin.delete_pod("wide");
    wait_until("the shadow has freed a node", || report()["swarmfit"]["idle_nodes"] == 1);
    let log = shadow.process.log();
    assert!(log.contains("default/wide") && !log.contains("forbidden") && !log.contains(SECRET), "{log}");
    assert_eq!(shadow.client.call("POST", "/v1/extender/filter", &json!({})).unwrap_err().0, 404);
}

#[test]
fn the_shadow_keeps_to_the_pods_rules_and_its_history_replays() {
    let Some(cluster) = Cluster::with_chart(json!({})) else { return };
    ["a", "b"].iter().for_each(|name| cluster.admin.add_node(&node(name, 8)));
    let (shadow, _scheduler) = (Replica::start(&cluster, cluster.api_port, &[]), cluster.scheduler_as_admin(STOCK));
    let apart = json!({"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"});
    for number in 0..4 {
        let mut pod = labelled("app", "web", pod(&format!("web-{number}"), &[("gpu", 4)]));
        pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] = json!([apart]);
        cluster.admin.post(PODS, &pod);
    }
    let usage = json!({"gpus": 16, "gpus_allocated": 8.0, "idle_nodes": 0, "waiting_pods": 2});
    wait_until("both clusters run two", || {
        let report = shadow.client.get("/v1/shadow");
        report["swarmfit"] == usage
            && report["real"] == usage
            && report.to_string().matches("anti-affinity").count() == 2
    });
    wait_until("the team's use shows", || shadow.metric("team_gpus{team=\"default\"}") == 8);
    cluster.admin.delete_pod("web-0");
    wait_until("a third has run for a while", || {
        shadow.client.get("/v1/shadow/trace")["jobs"][2]["duration"].as_f64() > Some(0.0)
    });

    std::fs::write(cluster.path("trace.json"), shadow.client.get("/v1/shadow/trace").to_string()).unwrap();
    for (command, shown) in [
        ("simulate --jobs trace.json --json", "\"finished_jobs\": 3"),
        ("tune --history trace.json --out tuned.json --steps 1", "kept"),
        ("capacity --jobs trace.json --target mean-wait=1h", "node"),
    ] {
        let mut binary = std::process::Command::new(env!("CARGO_BIN_EXE_swarmfit"));
        let arguments = format!("{command} --nodes trace.json --backend cpu");
        let run = binary.current_dir(cluster.path("")).args(arguments.split(' ')).output().unwrap();
        assert!(run.status.success() && String::from_utf8_lossy(&run.stdout).contains(shown), "{run:?}");
    }
    assert!(!shadow.process.log().contains("cannot be read"));
}
