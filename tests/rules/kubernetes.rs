//! Pods' rules, other makers' GPUs and shared ones, from exports.

use serde_json::{Value, json};

use super::{Answer, FILES, and, folder_with, job};
use crate::one_scheduler::case;

const HOST: &str = "kubernetes.io/hostname";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub fn node(name: &str, labels: Value, resources: Value) -> Value {
    let allocatable = and(json!({"cpu": "64", "memory": "64Gi", "pods": "110"}), resources);
    json!({"kind": "Node", "metadata": {"name": name, "labels": and(json!({HOST: name}), labels)}, "status": {"allocatable": allocatable}})
}

/// Named by their zones.
fn zones(names: &[&str]) -> Vec<Value> {
    names.iter().map(|name| node(name, json!({"zone": name[..1]}), json!({"nvidia.com/gpu": 2}))).collect()
}

/// Its label `app` is its name without the digits.
pub fn pod(name: &str, spec: Value) -> Value {
    let labels = json!({"app": name.trim_end_matches(char::is_numeric)});
    json!({"kind": "Pod", "metadata": {"name": name, "namespace": "ml", "labels": labels}, "spec": and(asking(json!({"cpu": 1})), spec)})
}

pub fn pods(app: &str, count: u32, spec: Value) -> Vec<Value> {
    (0..count).map(|number| pod(&format!("{app}{number}"), spec.clone())).collect()
}

pub fn asking(limits: Value) -> Value {
    json!({"containers": [{"resources": {"limits": limits}}]})
}

fn term(app: &str, key: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key})
}

fn affinity(kind: &str, term: Value) -> Value {
    json!({"affinity": {kind: {REQUIRED: [term]}}})
}

fn spread(app: &str, more: Value) -> Value {
    json!({"topologySpreadConstraints": [and(and(term(app, "zone"), json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"})), more)]})
}

pub fn export(lists: &[Vec<Value>]) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": lists.concat()})
}

#[track_caller]
pub fn solve(lists: &[Vec<Value>]) -> Answer {
    Answer::to(export(lists), json!({}))
}

pub fn advice(cluster: impl ToString) -> Value {
    serde_json::from_str(&folder_with(cluster, &json!({})).succeed(&format!("advise {FILES} --json")).stdout).unwrap()
}

#[test]
fn adapters_and_other_makers_gpus_are_counted() {
    let answer = Answer::to(case("k8s-rdma"), json!({}));
    assert_eq!(answer.started(), ["ml/train-0"]);
    answer.assert_waits("ml/train-1", ("resource", "resource", false), "rdma/hca");
    assert_eq!(advice(case("k8s-rdma"))["stranded"][0]["cause"], "resources");
    assert_eq!(Answer::to(case("k8s-amd"), json!({})).workers_by_node(), [("a", 2)].into());

    let makers = ["amd.com/gpu", "gpu.intel.com/i915", "habana.ai/gaudi", "nvidia.com/gpu"];
    let nodes = makers.map(|maker| node(maker, json!({}), json!({maker: 1}))).to_vec();
    let pods = (0..).zip(makers).map(|(at, maker)| pod(&format!("p{at}"), asking(json!({maker: 1})))).collect();
    let answer = solve(&[nodes, pods]);
    assert_eq!(
        (answer.each("placements", "node"), &answer.0["summary"]["gpu_allocated_percent"]),
        (makers.to_vec(), &json!(100.0))
    );
}

#[test]
fn a_second_kind_of_device_is_given_out_once() {
    let (gpu, slice) = (json!({"nvidia.com/gpu": 1}), json!({"nvidia.com/mig-1g.10gb": 1}));
    let nodes = vec![node("a", json!({}), json!({"nvidia.com/gpu": 4, "nvidia.com/mig-1g.10gb": 2}))];
    let answer = solve(&[nodes, pods("both", 2, asking(and(gpu, slice.clone()))), pods("slice", 2, asking(slice))]);
    assert_eq!(answer.started().len(), 2);
}

#[test]
fn replicas_are_shares_of_the_real_cards() {
    assert_eq!(Answer::to(case("k8s-time-slices"), json!({})).started().len(), 70);
    assert_eq!(advice(case("k8s-time-slices"))["gpus"]["total"], 8.0);
    for (resource, replicas) in [("nvidia.com/gpu", 3), ("nvidia.com/gpu", 48), ("nvidia.com/gpu.shared", 7)] {
        let shared =
            node("shared", json!({"nvidia.com/gpu.replicas": replicas.to_string()}), json!({resource: 2 * replicas}));
        let (nodes, one) =
            (vec![shared, node("whole", json!({}), json!({"nvidia.com/gpu": 2}))], asking(json!({resource: 1})));
        let lists = [
            nodes,
            pods("old", 2, and(one.clone(), json!({"nodeName": "shared"}))),
            pods("new", 2 * replicas + 5, one),
        ];
        let mut expected = std::collections::BTreeMap::from([("shared", 2 * replicas as usize - 2), ("whole", 2)]);
        expected.retain(|&node, _| node == "shared" || resource == "nvidia.com/gpu");
        assert_eq!(solve(&lists).workers_by_node(), expected, "{replicas}");
        assert_eq!(advice(export(&lists))["gpus"]["total"], 4.0);
    }
}

#[test]
fn pods_of_one_answer_count_against_a_nodes_limit() {
    let answer = solve(&[vec![node("a", json!({}), json!({"pods": 2}))], pods("p", 3, json!({}))]);
    answer.assert_waits("ml/p2", ("selector", "pod_limit", false), "has 0 free");
}

/// Volcano has let the pods of one gang, placed together, ignore their anti-affinity.
#[test]
fn anti_affinity_holds_in_both_directions_within_a_gang_and_by_namespace() {
    let mut gang = pods("web", 3, affinity("podAntiAffinity", term("web", HOST)));
    gang.iter_mut().for_each(|pod| pod["metadata"]["labels"]["swarmfit.io/gang"] = "g".into());
    assert_eq!(solve(&[zones(&["a1", "a2", "b1"]), gang.clone()]).workers_by_node().len(), 3);
    solve(&[zones(&["a1", "a2"]), gang]).assert_waits("ml/web0", ("anti_affinity", "anti_affinity", true), "app=web");

    let lone = |term| vec![pod("db", and(affinity("podAntiAffinity", term), json!({"nodeName": "a1"})))];
    let answer = solve(&[zones(&["a1", "a2"]), lone(term("web", "zone")), pods("web", 1, json!({}))]);
    answer.assert_waits("ml/web0", ("anti_affinity", "anti_affinity", false), "a running job's anti-affinity");
    let namespace = vec![json!({"kind": "Namespace", "metadata": {"name": "ml", "labels": {"tier": "gold"}}})];
    for (more, started) in [
        (json!({"namespaces": ["other"]}), 1),
        (json!({"namespaceSelector": {}}), 0),
        (json!({"namespaceSelector": {"matchLabels": {"tier": "gold"}}}), 0),
        (json!({"matchLabelKeys": ["app"]}), 1),
    ] {
        let lists = [
            zones(&["a1"]),
            namespace.clone(),
            lone(and(term("web", "zone"), more.clone())),
            pods("web", 1, json!({})),
        ];
        assert_eq!(solve(&lists).started().len(), started, "{more}");
    }
}

/// Volcano has evicted for a pod on a node that its anti-affinity then refused.
#[test]
fn an_eviction_is_made_only_where_the_rules_then_hold() {
    let on = |node: &str, priority: i32, gpus: u32| {
        and(asking(json!({"nvidia.com/gpu": gpus})), json!({"nodeName": node, "priority": priority}))
    };
    let urgent = and(
        and(asking(json!({"nvidia.com/gpu": 2})), affinity("podAntiAffinity", term("db", "zone"))),
        json!({"priority": 5}),
    );
    let pods = vec![
        pod("db", on("a1", 9, 2)),
        pod("one", on("a2", 0, 2)),
        pod("two1", on("b1", 0, 1)),
        pod("two2", on("b1", 0, 1)),
        pod("urgent", urgent),
    ];
    let answer = Answer::to(export(&[zones(&["a1", "a2", "b1"]), pods]), json!({"preempt": true}));
    assert_eq!((answer.nodes_of("ml/urgent"), answer.each("evictions", "job").len()), (vec!["b1"], 2));
}

#[test]
fn a_pod_follows_its_partner_wherever_that_is_in_the_queue() {
    let follower = and(affinity("podAffinity", term("db", HOST)), json!({"priority": 9}));
    let db = pods("db", 1, json!({"nodeSelector": {"zone": "b"}}));
    assert_eq!(
        solve(&[zones(&["a1", "b1"]), pods("web", 1, follower.clone()), db]).workers_by_node(),
        [("b1", 2)].into()
    );
    solve(&[zones(&["a1"]), pods("web", 1, follower)]).assert_waits(
        "ml/web0",
        ("affinity", "affinity", false),
        "app=db",
    );

    let mut gang =
        pods("ring", 2, and(asking(json!({"nvidia.com/gpu": 2})), affinity("podAffinity", term("ring", "zone"))));
    gang.iter_mut().for_each(|pod| pod["metadata"]["labels"]["swarmfit.io/gang"] = "g".into());
    assert_eq!(solve(&[zones(&["a1", "b1", "b2"]), gang]).workers_by_node(), [("b1", 1), ("b2", 1)].into());
}

/// Kubernetes itself once placed such pods on nodes that lack the key.
#[test]
fn a_spread_keeps_its_skew_over_the_domains_that_the_pod_may_use() {
    let nodes = [zones(&["a1", "b1", "c1"]), vec![node("bare", json!({}), json!({}))]].concat();
    let counts =
        |spec: Value| Vec::from_iter(solve(&[nodes.clone(), pods("web", 6, spec)]).workers_by_node().into_values());
    assert_eq!(counts(spread("web", json!({}))), [2, 2, 2]);
    assert_eq!(counts(spread("web", json!({"minDomains": 4}))), [1, 1, 1]);
    assert_eq!(counts(spread("web", json!({"whenUnsatisfiable": "ScheduleAnyway"}))), [2, 2, 2]);
    let in_a = json!({"nodeSelector": {"zone": "a"}});
    assert_eq!(counts(and(spread("web", json!({})), in_a.clone())), [6]);
    let answer = solve(&[nodes, pods("web", 2, and(spread("web", json!({"nodeAffinityPolicy": "Ignore"})), in_a))]);
    answer.assert_waits("ml/web1", ("spread", "spread", false), "over zone with a skew of 1");
}

#[test]
fn a_host_port_is_taken_once_for_each_protocol_and_address() {
    let port = |more: Value| json!({"containers": [{"ports": [and(json!({"hostPort": 80}), more)]}]});
    let (one, other) = (json!({"hostIP": "192.0.2.1"}), json!({"hostIP": "192.0.2.2"}));
    for (old, new, started) in [
        (json!({}), json!({}), 0),
        (json!({}), json!({"protocol": "UDP"}), 1),
        (one.clone(), other, 1),
        (one.clone(), json!({}), 0),
        (json!({}), one, 0),
    ] {
        let answer = solve(&[
            zones(&["a1"]),
            vec![pod("old", and(port(old), json!({"nodeName": "a1"}))), pod("new", port(new))],
        ]);
        assert_eq!(answer.started().len(), started);
        (started == 0).then(|| answer.assert_waits("ml/new", ("host_port", "host_port", false), "TCP port 80"));
    }
}

#[test]
fn preferences_choose_among_the_places_that_fit() {
    let in_zone = |zone: &str, weight: u32| json!({"weight": weight, "preference": {"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]}});
    let near_db = json!({PREFERRED: [{"weight": 1, "podAffinityTerm": term("db", "zone")}]});
    for (affinity, expected) in [
        (json!({"nodeAffinity": {PREFERRED: [in_zone("a", 10), in_zone("c", 90), in_zone("z", 100)]}}), "c1"),
        (json!({"podAffinity": near_db}), "b1"),
        (json!({"podAntiAffinity": near_db, "nodeAffinity": {PREFERRED: [in_zone("b", 1), in_zone("c", 1)]}}), "c1"),
    ] {
        let pods = vec![pod("db", json!({"nodeName": "b1"})), pod("web", json!({"affinity": affinity}))];
        assert_eq!(solve(&[zones(&["a1", "b1", "c1"]), pods]).nodes_of("ml/web"), [expected]);
    }
}

#[test]
fn a_held_pod_has_a_plain_reason_and_strands_nothing() {
    let gated =
        and(asking(json!({"nvidia.com/gpu": 1})), json!({"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}));
    let mut lists = [zones(&["a1"]), pods("gated", 1, gated), pods("ring", 1, asking(json!({"nvidia.com/gpu": 1})))];
    lists[2][0]["metadata"]["labels"] = json!({"swarmfit.io/gang": "ring", "swarmfit.io/gang-size": "2"});
    let answer = solve(&lists);
    answer.assert_waits(
        "ml/gated0",
        ("selector", "gate", false),
        "it waits for the scheduling gate kueue.x-k8s.io/admission",
    );
    answer.assert_waits("ml/ring0", ("selector", "gang_size", false), "its gang ml/ring has only 1 of its 2 pods");
    assert_eq!(
        (&advice(export(&lists))["gpus"]["stranded"], &answer.0["summary"]["fragmentation_percent"]),
        (&json!(0.0), &json!(0.0))
    );
}

#[test]
fn a_selector_still_finds_the_documented_labels() {
    let mut nodes = zones(&["a1", "b1"]);
    nodes[0]["spec"] = json!({"taints": [{"key": "team", "value": "vision", "effect": "NoSchedule"}]});
    let folder = folder_with(export(&[nodes, pods("p", 1, json!({}))]), &json!({}));
    folder.write(
        "mine.json",
        json!([job("mine", 1, json!({"selector": {"taint(team=vision:NoSchedule)": "absent"}}))]).to_string(),
    );
    assert!(folder.succeed("solve --nodes cluster --jobs mine.json --out -").stdout.contains("mine,0,b1"));
}

#[test]
fn yaml_reads_as_json_does() {
    let yaml = include_str!("../fixtures/cases/k8s-list.yaml");
    for text in [yaml.to_owned(), format!("\u{feff}# saved\n---\n{yaml}").replace('\n', "\r\n")] {
        let answer = Answer::to(text, json!({}));
        assert_eq!(
            (answer.nodes_of("ml/train"), &answer.0["summary"]["gpu_allocated_percent"]),
            (vec!["a"], &json!(25.0))
        );
    }
}

#[test]
fn hami_gives_out_only_the_cards_that_its_own_scheduler_would() {
    let cards = |edit: &dyn Fn(&mut Value)| {
        let mut cluster: Value = serde_json::from_str(&case("k8s-hami-uuid")).unwrap();
        edit(&mut cluster["items"]);
        Answer::to(cluster, json!({})).0["placements"][0]["gpu_indices"].clone()
    };
    let annotated = |item: usize, key: &str, value: &str| {
        cards(&|items| items[item]["metadata"]["annotations"][key] = json!(value))
    };
    assert_eq!(cards(&|_| ()), json!([1]));
    assert_eq!(annotated(1, "nvidia.com/nouse-gpuuuid", "GPU-1"), json!([0]));
    for (item, key, value) in [
        (1, "nvidia.com/use-gpuuuid", "GPU-0,GPU-7"),
        (0, "hami.io/device-cordon", "GPU-1"),
        (0, "hami.io/node-handshake", "Deleted_2026.03.08 08:00:00"),
    ] {
        assert_eq!(annotated(item, key, value), Value::Null, "{key}");
    }
    assert_eq!(cards(&|items| items[0]["status"]["allocatable"]["nvidia.com/gpu"] = json!("0")), Value::Null);
    assert!(Answer::to(case("k8s-hami-uuid").replace("hami-core", "mig"), json!({})).started().is_empty());
}

#[test]
fn a_cordon_is_open_to_the_pods_that_tolerate_it() {
    let mut nodes = zones(&["a1"]);
    nodes[0]["spec"] = json!({"unschedulable": true});
    let tolerant = json!({"tolerations": [{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]});
    assert_eq!(solve(&[nodes, vec![pod("plain", json!({})), pod("tolerant", tolerant)]]).started(), ["ml/tolerant"]);
}

#[test]
fn a_nominated_pods_room_is_held() {
    let gpus = |count: u32| asking(json!({"nvidia.com/gpu": count}));
    let mut pods =
        vec![pod("victim", and(gpus(1), json!({"nodeName": "a1"}))), pod("other", gpus(1)), pod("nominee", gpus(2))];
    pods[0]["metadata"]["deletionTimestamp"] = json!("2026-03-08T08:00:00Z");
    assert_eq!(solve(&[zones(&["a1"]), pods.clone()]).started(), ["ml/other"]);
    pods[2]["status"] = json!({"nominatedNodeName": "a1"});
    assert!(solve(&[zones(&["a1"]), pods]).started().is_empty());
}

#[test]
fn a_pod_goes_where_its_volume_is() {
    let in_b =
        json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "In", "values": ["b"]}]}]});
    let objects = vec![
        json!({"kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": {"nodeAffinity": {"required": in_b}}}),
        json!({"kind": "PersistentVolumeClaim", "metadata": {"name": "data", "namespace": "ml"}, "spec": {"volumeName": "disk"}}),
    ];
    let using = |claim: &str| pod(claim, json!({"volumes": [{"persistentVolumeClaim": {"claimName": claim}}]}));
    let answer = solve(&[zones(&["a1", "b1"]), objects, vec![using("data"), using("missing")]]);
    assert_eq!(answer.nodes_of("ml/data"), ["b1"]);
    answer.assert_waits("ml/missing", ("selector", "volume", false), "does not exist");
}

#[test]
fn a_pod_that_never_preempts_evicts_nobody_and_the_checker_knows() {
    let cluster = |policy: &str| {
        let gpus = asking(json!({"nvidia.com/gpu": 2}));
        let urgent = pod("urgent", and(gpus.clone(), json!({"priority": 9, "preemptionPolicy": policy})));
        export(&[zones(&["a1"]), vec![pod("low", and(gpus, json!({"nodeName": "a1"}))), urgent]])
    };
    let options = json!({"preempt": true});
    assert!(Answer::to(cluster("Never"), options.clone()).started().is_empty());
    let evicting = Answer::to(cluster("PreemptLowerPriority"), options.clone());
    assert_eq!(evicting.each("evictions", "job"), ["ml/low"]);

    let folder = folder_with(cluster("Never"), &options);
    folder.write("answer.json", evicting.0.to_string());
    let run = folder.run(&format!("check {FILES} --policy-file policy.json --placements answer.json"));
    assert!(run.code == Some(1) && (run.stdout.clone() + &run.stderr).contains("which never preempts"), "{run:?}");
}
