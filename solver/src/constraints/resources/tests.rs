use crate::model::{Device, GpuRequest, Job, Node, Outcome, Problem, Running};
use crate::{Options, Solver};

fn node(name: &str, cores: u32, gpus: usize) -> Node {
    Node::new(name, cores * 1000, 8_000).with_devices(vec![Device::new("T4").with_memory_mib(16_000); gpus])
}

fn asking(gpus: GpuRequest) -> Job {
    Job::new("asking", 0, 0).with_gpus(gpus)
}

fn running(cores: u32, gpus: GpuRequest) -> Job {
    let place = Running::new("a", (0..gpus.count).collect());
    Job { running: Some(place), ..Job::new("running", cores * 1000, 0).with_gpus(gpus) }
}

/// The last job's reason as "code, for how long: message".
fn why(nodes: &[Node], jobs: &[Job]) -> String {
    let problem = Problem::new(nodes.to_vec(), jobs.to_vec()).unwrap();
    let options = Options { window: Some(1), ..Options::default() };
    match Solver::new(options).solve(&problem).unwrap().outcomes.pop() {
        Some(Outcome::Unplaced(reason)) => {
            format!(
                "{}, {}: {}",
                reason.code.name(),
                if reason.permanent { "never" } else { "not now" },
                reason.message
            )
        }
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_busy_cluster_names_the_nearest_node_and_what_it_lacks() {
    let nodes = [node("a", 8, 2), node("cpu-only", 2, 0)];
    let lead = "not now: no node has room now; the nearest, a, has";
    let pair = |gpus| GpuRequest { count: 2, ..gpus };
    for (held, asked, code, lack) in [
        (running(0, GpuRequest::share(100)), asking(GpuRequest::whole(2)), "gpu_count", "1 idle GPU (needs 2)"),
        (
            running(0, pair(GpuRequest::share(750))),
            asking(GpuRequest::share(300)),
            "gpu_share",
            "0.25 of a GPU free (needs 0.3)",
        ),
        (
            running(0, pair(GpuRequest::memory(15_000))),
            asking(GpuRequest::memory(2_000)),
            "gpu_memory",
            "1000 MiB of GPU memory free (needs 2000)",
        ),
        (
            running(0, pair(GpuRequest::memory(15_000))),
            asking(GpuRequest::share(500)),
            "gpu_memory",
            "1000 MiB of GPU memory free (needs 8000)",
        ),
        (running(5, GpuRequest::NONE), Job::new("asking", 3_500, 0), "cpu", "3 cores free (needs 3.5)"),
    ] {
        assert_eq!(why(&nodes, &[held, asked]), format!("{code}, {lead} {lack}"));
    }
}

#[test]
fn a_job_that_can_never_fit_says_so() {
    let nodes = [node("b", 4, 1), node("a", 8, 2)];
    let lead = "never: no node is large enough; the nearest,";
    assert_eq!(why(&nodes, &[asking(GpuRequest::whole(3))]), format!("gpu_count, {lead} a, has 2 GPUs (needs 3)"));
    assert_eq!(
        why(&nodes, &[Job::new("j", 6_000, 9_000)]),
        format!("memory, {lead} a, has 8000 MiB of memory (needs 9000)")
    );
    assert_eq!(
        why(&nodes, &[asking(GpuRequest::memory(20_000))]),
        format!("gpu_memory, {lead} b, has 16000 MiB of GPU memory (needs 20000)")
    );
    assert_eq!(why(&[], &[asking(GpuRequest::NONE)]), "no_nodes, never: the cluster has no nodes");
}

#[test]
fn each_job_hears_of_its_own_missing_model_or_label() {
    let model = |name: &str| Job { name: name.into(), models: vec![name.into()], ..asking(GpuRequest::whole(1)) };
    let zone = |name: &str| Job { selector: [("zone".into(), name.into())].into(), ..Job::new(name, 0, 0) };
    let nodes = [node("a", 8, 2)];
    assert_eq!(
        why(&nodes, &[model("V100"), model("H100")]),
        "gpu_model, never: no node has a GPU of model H100; the cluster has T4"
    );
    assert_eq!(why(&nodes, &[zone("x"), zone("y")]), "selector, never: no node has the label zone=y");
}

#[test]
fn gpus_that_a_job_does_not_accept_are_not_said_to_be_busy_or_missing() {
    let nodes = [Node::new("a", 8000, 8000).with_devices(vec![Device::new("H100"), Device::new("T4")])];
    let of_h100 = |gpus| Job { models: vec!["H100".into()], ..asking(gpus) };
    for (asked, lack) in [
        (GpuRequest::whole(1), "has 0 idle suitable GPUs (needs 1)"),
        (GpuRequest::share(500), "has 0.25 of a suitable GPU free (needs 0.5)"),
        (GpuRequest::whole(2), "has 1 suitable GPU (needs 2)"),
    ] {
        let reason = why(&nodes, &[running(0, GpuRequest::share(750)), of_h100(asked)]);
        assert!(reason.ends_with(lack), "{reason}");
    }
}

#[test]
fn a_closed_node_is_not_for_ever() {
    let (small, job) = (node("b", 8, 1), asking(GpuRequest::whole(2)));
    let cordoned = Node { cordoned: true, ..node("a", 8, 2) };
    assert!(why(&[small.clone(), cordoned], std::slice::from_ref(&job)).starts_with("cordoned, not now"));
    let mut one_gpu_cordoned = node("a", 8, 2);
    one_gpu_cordoned.devices[1].cordoned = true;
    assert!(why(&[small.clone(), one_gpu_cordoned], std::slice::from_ref(&job)).starts_with("cordoned, not now"));
    assert!(why(&[small, node("a", 8, 2)], &[running(9, GpuRequest::NONE), job]).starts_with("overcommitted, not now"));
}

#[test]
fn a_gang_hears_how_many_workers_fit() {
    let nodes = [node("a", 8, 2), node("b", 8, 2)];
    let gang = |workers| [running(0, GpuRequest::whole(1)), Job { workers, ..asking(GpuRequest::whole(1)) }];
    assert_eq!(why(&nodes, &gang(4)), "gang, not now: needs 4 workers at once; the cluster has room for 3 now");
    assert_eq!(why(&nodes, &gang(5)), "gang, never: needs 5 workers at once; even idle, the cluster has room for 4");
}

#[test]
fn a_repeated_reason_quotes_what_is_free_now() {
    let cores = |name: &str, cores: u32| Job::new(name, cores * 1000, 0);
    let jobs = [cores("first", 4), cores("large", 6), cores("small", 1), cores("large again", 6)];
    assert!(why(&[node("a", 8, 0)], &jobs).ends_with("3 cores free (needs 6)"));
}
