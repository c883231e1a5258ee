use serde_json::{Value, json};

use super::quantity::Quantity;
use super::*;
use crate::model::{GpuRequest, Job, Outcome, Problem};
use crate::{Options, Policy, Solver};

fn node(name: &str, labels: Value, spec: Value, resources: Value) -> Node {
    let mut allocatable = json!({"cpu": "32", "memory": "128Gi", "pods": "110"});
    allocatable.as_object_mut().unwrap().extend(resources.as_object().unwrap().clone());
    let node =
        json!({"metadata": {"name": name, "labels": labels}, "spec": spec, "status": {"allocatable": allocatable}});
    serde_json::from_value(node).unwrap()
}

fn gpu_node(name: &str, gpus: u32) -> Node {
    node(name, json!({"nvidia.com/gpu.product": "A100"}), json!({}), json!({"nvidia.com/gpu": gpus}))
}

fn hami_node(name: &str) -> Node {
    let card = |index: u32| json!({"id": format!("GPU-{index}"), "index": index, "count": 10, "devmem": 16000, "devcore": 100, "type": "NVIDIA-Tesla T4", "health": true});
    let mut node = gpu_node(name, 20);
    node.metadata.annotations.insert(HAMI_INVENTORY.into(), json!([card(1), card(0)]).to_string());
    node
}

fn pod(name: &str, spec: Value) -> Pod {
    serde_json::from_value(json!({"metadata": {"name": name, "namespace": "ml"}, "spec": spec})).unwrap()
}

fn asking(name: &str, limits: Value) -> Pod {
    pod(name, json!({"containers": [{"resources": {"limits": limits}}]}))
}

fn bound(mut pod: Pod, node: &str) -> Pod {
    pod.spec.node_name = node.into();
    pod
}

fn import(nodes: &[Node], pods: &[Pod]) -> (Problem, Vec<String>) {
    let mut import = Import::default();
    pods.iter().for_each(|pod| import.add_pod(pod));
    nodes.iter().for_each(|node| import.add_node(node));
    let loaded = import.finish().unwrap();
    (loaded.value, loaded.warnings)
}

/// For each waiting pod, its node or why it waits.
fn answers(nodes: &[Node], pods: &[Pod]) -> Vec<String> {
    let (problem, _) = import(nodes, pods);
    let solution = Solver::new(Options { policy: Policy::FirstFit, ..Options::default() }).solve(&problem).unwrap();
    let answer = |outcome: &Outcome| match outcome {
        Outcome::Placed(places) => Some(problem.nodes()[places[0].node].name.clone()),
        Outcome::Unplaced(reason) => Some(reason.message.clone()),
        _ => None,
    };
    solution.outcomes.iter().filter_map(answer).collect()
}

fn indices(job: &Job) -> &[u32] {
    &job.running.as_ref().unwrap().gpu_indices
}

#[test]
fn quantities_read_as_the_api_server_writes_them() {
    let milli = |text| Quantity::parse(text).map(|quantity| quantity.milli);
    for (text, expected) in [
        ("3k", 3_000_000),
        ("107374182400m", 107_374_182_400),
        ("0.1Gi", 107_374_182_400),
        ("1536Mi", (1536 << 20) * 1000),
        ("1e3", 1_000_000),
        ("129e6", 129_000_000_000),
        ("1G", 1_000_000_000_000),
        ("+1", 1000),
        (".5", 500),
        ("100n", 1),
        ("1e-99999", 1),
        ("0e99999", 0),
        ("1E", u64::MAX),
        ("99999999999999999999999999999Ei", u64::MAX),
    ] {
        assert_eq!(milli(text), Some(expected), "{text}");
    }
    for text in ["1K", "1GB", "", ".", "1.2.3", "-1", "e3", "1e"] {
        assert_eq!(milli(text), None, "{text}");
    }
}

#[test]
fn init_containers_sidecars_and_overhead_add_up_as_in_kubernetes() {
    let cpu = |amount: &str| json!({"resources": {"requests": {"cpu": amount}}});
    let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": "1"}}});
    let cpu_milli = |spec| pod("p", spec).to_job().cpu_milli;
    assert_eq!(cpu_milli(json!({"containers": [cpu("1"), cpu("500m")], "initContainers": [cpu("1")]})), 1500);
    assert_eq!(cpu_milli(json!({"containers": [cpu("1")], "initContainers": [cpu("4"), sidecar]})), 4000);
    assert_eq!(cpu_milli(json!({"containers": [cpu("1")], "initContainers": [sidecar, cpu("4")]})), 5000);
    assert_eq!(
        cpu_milli(json!({"containers": [cpu("2")], "initContainers": [sidecar], "overhead": {"cpu": "250m"}})),
        3250
    );
    assert_eq!(cpu_milli(json!({"containers": [cpu("1")], "resources": {"requests": {"cpu": "3"}}})), 3000);
    assert_eq!(cpu_milli(json!({"containers": [cpu("1")], "resources": {"limits": {"cpu": "3"}}})), 1000);
    assert_eq!(cpu_milli(json!({"containers": [{}], "resources": {"limits": {"cpu": "3"}}})), 3000);
    assert_eq!(asking("p", json!({"memory": "1G"})).to_job().memory_mib, 954);
}

#[test]
fn hami_requests_become_shares() {
    let gpus = |limits| asking("p", limits).to_job().gpus;
    let part = |count, share_milli, memory_mib| GpuRequest { count, share_milli, memory_mib };
    assert_eq!(gpus(json!({"nvidia.com/gpu": 2})), GpuRequest::whole(2));
    assert_eq!(gpus(json!({"nvidia.com/gpu": 0})), GpuRequest::NONE);
    assert_eq!(gpus(json!({"nvidia.com/gpumem": "3k"})), GpuRequest::memory(3000));
    assert_eq!(
        gpus(json!({"nvidia.com/gpu": 2, "nvidia.com/gpumem": 10, "nvidia.com/gpucores": 30})),
        part(2, 300, Some(10))
    );
    assert_eq!(gpus(json!({"nvidia.com/gpu": 1, "nvidia.com/gpumem-percentage": 25})), GpuRequest::share(250));
    assert_eq!(
        gpus(json!({"nvidia.com/gpu": 1, "nvidia.com/gpucores": 30})),
        GpuRequest::whole(1),
        "it gets all the memory"
    );
}

#[test]
fn bound_pods_keep_recorded_gpus_and_others_take_the_lowest_free() {
    let one = |name| bound(asking(name, json!({"nvidia.com/gpu": 1})), "n");
    let mut recorded = one("z");
    recorded.metadata.annotations.insert(GPU_INDICES.into(), "0".into());
    let mut finished = one("done");
    finished.status.phase = "Succeeded".into();
    let (problem, warnings) =
        import(&[gpu_node("n", 4)], &[one("b"), recorded, finished, one("a"), bound(one("c"), "gone")]);
    let held: Vec<_> = problem.jobs().iter().map(|job| (job.name.as_str(), indices(job))).collect();
    assert_eq!(held, [("ml/b", &[2][..]), ("ml/z", &[0]), ("ml/a", &[1])]);
    assert_eq!(warnings, [r#"1 pod bound to a node that is not listed, and so left out: "ml/c""#]);
}

#[test]
fn hami_grants_are_counted_on_their_own_gpus() {
    let mut pod = asking("p", json!({"nvidia.com/gpu": 2, "nvidia.com/gpumem": 3000}));
    let grants = "GPU-1,NVIDIA,3000,10:;,,0,0:;GPU-1,NVIDIA,1000,0:GPU-0,NVIDIA,16000,0:;";
    pod.metadata.annotations.insert(HAMI_ALLOCATED.into(), grants.into());
    let (problem, _) = import(&[hami_node("n")], &[bound(pod, "n")]);
    let jobs = problem.jobs();
    let held: Vec<_> = jobs.iter().map(|job| (job.name.as_str(), job.gpus, indices(job))).collect();
    let part = GpuRequest { count: 1, share_milli: 100, memory_mib: Some(4000) };
    assert_eq!(held, [("ml/p", part, &[1][..]), ("ml/p#2", GpuRequest::whole(1), &[0])]);
}

#[test]
fn the_older_hami_inventory_is_read() {
    let mut node = gpu_node("n", 20);
    let rows = "GPU-a,10,32768,100,NVIDIA-Tesla V100,0,true:GPU-b,10,32768,100,NVIDIA-Tesla V100,0,false:";
    node.metadata.annotations.insert(HAMI_INVENTORY.into(), rows.into());
    let devices = node.hami_cards().unwrap();
    assert_eq!(
        devices.iter().map(|gpu| (gpu.memory_mib, gpu.cordoned)).collect::<Vec<_>>(),
        [(Some(32768), false), (Some(32768), true)]
    );
}

#[test]
fn slices_whole_gpus_and_fractions_each_find_their_own_nodes() {
    let mig = node("mig", json!({}), json!({}), json!({"nvidia.com/mig-1g.10gb": 7}));
    let pods = [
        asking("whole", json!({"nvidia.com/gpu": 1})),
        asking("part", json!({"nvidia.com/gpumem": 100})),
        asking("slice", json!({"nvidia.com/mig-1g.10gb": 2})),
        asking("absent", json!({"nvidia.com/mig-3g.40gb": 1})),
    ];
    let answers = answers(&[mig, gpu_node("plain", 2), hami_node("hami")], &pods);
    assert_eq!(answers[..3], ["plain", "hami", "mig"]);
    assert!(answers[3].contains("mig-3g.40gb"), "{}", answers[3]);
}

#[test]
fn a_reason_names_the_taint_affinity_gate_or_gang() {
    let taint = json!({"taints": [{"key": "team", "value": "vision", "effect": "NoSchedule"}]});
    let nodes = [
        node("cpu", json!({}), json!({}), json!({})),
        node("gpu", json!({"zone": "a"}), taint, json!({"nvidia.com/gpu": 8})),
    ];
    let containers = json!([{"resources": {"limits": {"nvidia.com/gpu": 1}}}]);
    let tolerations = json!([{"key": "team", "operator": "Exists"}]);
    let zone = |zone| json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]}]}}});
    let mut member = asking("member", json!({"cpu": 1}));
    member.metadata.labels.extend([(GANG.into(), "g".into()), (GANG_SIZE.into(), "2".into())]);
    let pods = [
        pod("fits", json!({"containers": containers, "tolerations": tolerations, "affinity": zone("a")})),
        pod("tainted", json!({"containers": containers})),
        pod("elsewhere", json!({"containers": containers, "tolerations": tolerations, "affinity": zone("b")})),
        pod("gated", json!({"schedulingGates": [{"name": "quota"}]})),
        member,
    ];
    let expected = [
        "gpu",
        "free of the taint team=vision:NoSchedule",
        "affinity, zone In [b]",
        "gate quota",
        "ml/g has only 1 of its 2",
    ];
    for (answer, expected) in answers(&nodes, &pods).iter().zip(expected) {
        assert!(answer.contains(expected), "{answer}");
    }
}

#[test]
fn a_node_at_its_pod_limit_takes_no_more() {
    let nodes = [node("full", json!({}), json!({}), json!({"pods": 1})), node("open", json!({}), json!({}), json!({}))];
    assert_eq!(answers(&nodes, &[bound(pod("a", json!({})), "full"), pod("b", json!({}))]), ["open"]);
}

#[test]
fn what_is_not_modelled_is_named() {
    let spec = json!({
        "containers": [{"ports": [{"hostPort": 80}], "resources": {"limits": {"amd.com/gpu": 1}}}],
        "resourceClaims": [{"name": "gpu"}],
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]}},
        "topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule"}],
        "volumes": [{"persistentVolumeClaim": {"claimName": "data"}}],
    });
    let (_, warnings) = import(&[], &[pod("p", spec)]);
    assert!(
        warnings.len() == 2 && warnings[0].contains("DRA claims") && warnings[1].contains("persistent volumes"),
        "{warnings:?}"
    );
}

#[test]
fn environment_values_are_not_kept() {
    let text = r#"{"metadata": {"name": "p", "creationTimestamp": null,
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2", "hami.io/bind-phase": "success"}},
        "spec": {"containers": [{"env": [{"name": "PASSWORD", "value": "hunter2"}]}]}}"#;
    let shown = format!("{:?}", serde_json::from_str::<Pod>(text).unwrap());
    assert!(shown.contains("bind-phase") && !shown.contains("hunter2"));
}

#[test]
fn a_percentage_of_zero_is_all_of_the_memory() {
    let pod = asking("p", json!({"nvidia.com/gpu": 1, "nvidia.com/gpumem-percentage": 0}));
    assert_eq!(pod.container_gpus().into_iter().next().unwrap().memory_on(16_000), 16_000);
}

#[test]
fn an_infeasible_resize_is_left_out() {
    let cpu_milli = |reason: &str| {
        let mut pod = pod("p", json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": "99"}}}]}));
        let status = json!({
            "containerStatuses": [{"name": "main", "allocatedResources": {"cpu": "2"}}],
            "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
        });
        pod.status = serde_json::from_value(status).unwrap();
        pod.to_job().cpu_milli
    };
    assert_eq!(["Infeasible", "Deferred"].map(cpu_milli), [2000, 99_000]);
}

#[test]
fn a_history_of_each_version_opens_whole_and_a_later_one_is_refused() {
    for stored in [
        include_str!("../../../fixtures/kubernetes-history-v1.json"),
        include_str!("../../../fixtures/kubernetes-history-v2.json"),
    ] {
        let (mut history, mut expected) = (History::new(10), serde_json::from_str::<Value>(stored).unwrap());
        history.restore(stored.as_bytes()).unwrap();
        expected["version"] = json!(2);
        expected.as_object_mut().unwrap().entry("moves_ms").or_insert(json!([]));
        assert_eq!(serde_json::from_slice::<Value>(&history.to_json()).unwrap(), expected);
        assert!(history.restore(&stored.as_bytes()[..99]).is_err());
    }
    assert!(History::new(10).restore(br#"{"version": 3}"#).unwrap_err().to_string().contains("version 3"));
}
