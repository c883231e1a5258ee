use super::*;

fn members(gang: &str, size: usize, numbers: std::ops::Range<usize>) -> Vec<Pod> {
    numbers.map(|number| in_gang(gang, size, whole(&format!("{gang}{number}"), 8))).collect()
}

fn nodes(count: usize) -> impl Iterator<Item = Node> {
    (0..count).map(|number| node(&format!("n{number}"), 8))
}

#[test]
fn nobody_binds_until_all_exist_and_all_are_ready() {
    let mut harness = Harness::new(nodes(3));
    harness.add(members("g", 3, 0..2));
    assert_eq!(harness.refusal("g0"), "gang ns/g has 2 of its 3 pods");
    harness.add(members("g", 3, 2..3));
    assert_eq!(harness.wait(Duration::ZERO), ["g0"]);
    assert_eq!(["g2", "g0", "g1"].map(|name| harness.schedule(name).len()), [0, 0, 3]);
}

#[test]
fn two_gangs_that_each_need_everything_do_not_deadlock() {
    let mut harness = Harness::new(nodes(4));
    harness.add((0..4).flat_map(|number| ["a", "b"].map(|gang| members(gang, 4, number..number + 1))).flatten());
    for number in 0..4 {
        harness.refusal(&format!("b{number}"));
        harness.schedule(&format!("a{number}"));
    }
    assert_eq!((harness.ledger.bound.len(), harness.ledger.holds.len()), (4, 0));
}

#[test]
fn a_gang_that_times_out_or_loses_a_pod_holds_nothing() {
    let mut harness = Harness::new(nodes(2));
    harness.add(members("g", 2, 0..2));
    harness.schedule("g0");
    harness.wait(GANG_TIMEOUT);
    assert!(harness.ledger.holds.is_empty() && harness.refusal("g0").contains("gave up its room"));
    assert_eq!(harness.wait(GANG_TIMEOUT), ["g0"]);
    harness.schedule("g0");
    harness.ledger.remove_pod("g1");
    assert!(harness.ledger.holds.is_empty());
}

#[test]
fn a_new_leader_finishes_a_half_bound_gang_first() {
    let mut harness = Harness::new(nodes(2));
    let [begun, rest] = <[Pod; 2]>::try_from(members("g", 2, 0..2)).unwrap();
    let mut rival = ranked(9, whole("rival", 8));
    rival.spec.preemption_policy = "Never".into();
    harness.ledger.replace_pods([on("n0", begun), rival, rest].map(Arc::new).into());
    harness.refusal("rival");
    assert_eq!(harness.schedule("g1").len(), 1);
}

#[test]
fn a_launcher_only_has_to_exist_and_pods_beyond_the_size_follow_alone() {
    let mut harness = Harness::new(nodes(3));
    harness.add([in_gang("g", 3, pod_with("launcher", json!({"cpu": "1"})))]);
    harness.add(members("g", 3, 0..3));
    assert!(harness.refusal("g2").contains("go first"));
    assert_eq!(["g0", "g1", "g2"].map(|name| harness.schedule(name).len()), [0, 2, 1]);
}

#[test]
fn one_pod_moves_when_the_scheduler_rules_out_its_node() {
    let mut harness = Harness::new(nodes(2));
    harness.add(["x", "y"].map(|name| in_gang("apart", 2, whole(name, 1))));
    let other = if harness.ask("x").unwrap() == "n0" { "n1" } else { "n0" };
    harness.schedule("x");
    assert_eq!(harness.ask_among("y", &[other]).unwrap(), other);
    assert_eq!(harness.schedule("y").len(), 2);
}

#[test]
fn a_gang_with_no_size_is_told_so() {
    let mut harness = Harness::new(nodes(1));
    harness.add([in_gang("g", 0, whole("p", 1))]);
    assert!(harness.refusal("p").contains(GANG_SIZE));
}

#[test]
fn a_gangs_size_comes_from_its_own_object() {
    let workers = json!({"Master": {}, "Worker": {"replicas": 2}});
    for (kind, spec, label) in [
        ("PodGroup", json!({"minMember": 3}), "scheduling.k8s.io/group-name"),
        ("PodGroup", json!({"minMember": 3}), "pod-group-name"),
        ("PodGroup", json!({"minMember": 3}), "scheduling.x-k8s.io/pod-group"),
        (
            "JobSet",
            json!({"replicatedJobs": [{}, {"template": {"spec": {"parallelism": 2}}}]}),
            "jobset.sigs.k8s.io/jobset-name",
        ),
        ("LeaderWorkerSet", json!({"leaderWorkerTemplate": {"size": 3}}), "leaderworkerset.sigs.k8s.io/name"),
        ("RayCluster", json!({"workerGroupSpecs": [{"replicas": 1, "numOfHosts": 2}]}), "ray.io/cluster"),
        ("PyTorchJob", json!({"pytorchReplicaSpecs": workers}), "training.kubeflow.org/job-name"),
    ] {
        let member = |name: &str| {
            let mut pod = whole(name, 8);
            pod.metadata.labels.insert(label.into(), "train".into());
            pod
        };
        let mut harness = Harness::new(nodes(3));
        harness.put(kind, json!({"metadata": {"namespace": "ns", "name": "train"}, "spec": spec}));
        harness.add(["x", "y"].map(member));
        assert!(harness.refusal("x").contains("has 2 of its 3 pods"), "{label}");
        harness.add([member("z")]);
        assert_eq!(["x", "y", "z"].map(|name| harness.schedule(name).len()), [0, 0, 3], "{label}");
    }
}

#[test]
fn pods_that_kueue_gates_hold_nothing_and_then_start_together() {
    let member = |name: &str, is_gated: bool| {
        let mut pod = ranked(9, whole(name, 8));
        pod.metadata.labels.insert("kueue.x-k8s.io/pod-group-name".into(), "g".into());
        pod.metadata.annotations.insert("kueue.x-k8s.io/pod-group-total-count".into(), "2".into());
        pod.spec
            .scheduling_gates
            .extend(is_gated.then(|| serde_json::from_value(json!({"name": "kueue.x-k8s.io/admission"})).unwrap()));
        pod
    };
    let mut harness = Harness::under(json!({}), nodes(2));
    harness.add([member("x", true), member("y", true)]);
    harness.run([whole("low", 8)]);
    assert!(harness.wait(GANG_TIMEOUT).is_empty() && harness.ledger.holds.is_empty() && harness.evicted.is_empty());
    harness.ledger.remove_pod("low");
    harness.add([member("x", false), member("y", false)]);
    assert_eq!(["x", "y"].map(|name| harness.schedule(name).len()), [0, 2]);
}
