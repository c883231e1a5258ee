use swarmfit_solver::formats::kubernetes::HAMI_ALLOCATED;

use super::super::cycle::PATIENCE;
use super::super::holds::{PLAN_TIME, RESERVATION_TIME};
use super::*;

#[test]
fn filter_calls_that_overlap_binds_never_promise_the_same_room() {
    let mut harness = Harness::new([hami_node("a", 8)]);
    for number in 0..16 {
        harness.add([part(&format!("p{number}"), 50)]);
        assert_eq!(harness.ask(&format!("p{number}")).unwrap(), "a");
    }
    harness.add([part("extra", 50)]);
    assert!(harness.refusal("extra").contains("GPU"));
    assert_eq!(harness.ask("p0").unwrap(), "a", "a pod that is retried keeps its room");
}

#[test]
fn a_reservation_expires_and_its_room_wakes_a_parked_pod() {
    let mut harness = Harness::new([node("a", 8)]);
    harness.add([whole("lost", 8)]);
    harness.ask("lost").unwrap();
    harness.add([whole("next", 8)]);
    harness.refusal("next");
    assert!(harness.wait(RESERVATION_TIME / 2).is_empty());
    assert_eq!(harness.wait(RESERVATION_TIME / 2), ["next"]);
    harness.schedule("next");
    assert!(matches!(harness.ledger.admit("lost", "a", harness.now), Admission::Refused(_)));
}

#[test]
fn a_binding_in_doubt_outlasts_every_timeout_and_a_stale_list() {
    let mut harness = Harness::new([node("a", 8)]);
    harness.add([whole("sent", 8)]);
    assert!(matches!(harness.ledger.admit("sent", "a", harness.now), Admission::Go(_)));
    harness.ledger.replace_pods(vec![Arc::new(whole("sent", 8)), Arc::new(whole("next", 8))]);
    harness.wait(RESERVATION_TIME * 10);
    harness.refusal("next");
    harness.ledger.finish("sent", false);
    assert!(harness.ledger.holds.is_empty());
}

#[test]
fn the_first_pod_leaves_room_for_the_rest_of_its_batch() {
    let mut harness = Harness::new([node("big", 8), node("small", 4)]);
    harness.add([whole("two", 2), whole("other-two", 2), whole("eight", 8)]);
    let nodes = ["two", "other-two", "eight"].map(|name| harness.ask(name).unwrap());
    assert_eq!(nodes, ["small", "small", "big"]);
}

#[test]
fn a_plan_yields_to_a_higher_priority_and_never_to_a_lower() {
    let mut harness = Harness::new([node("a", 8)]);
    harness.add([whole("low-1", 4), whole("low-2", 4)]);
    harness.ask("low-1").unwrap();
    harness.add([ranked(9, whole("high", 4)), ranked(-9, whole("lowest", 4))]);
    harness.refusal("low-2");
    harness.refusal("lowest");
    harness.schedule("high");
}

#[test]
fn a_pod_that_plans_keep_leaving_out_goes_first_in_the_end() {
    let mut harness = Harness::new([node("a", 8)]);
    harness.add([on("a", whole("running", 8)), whole("old", 1)]);
    harness.refusal("old");
    harness.now += PATIENCE;
    harness.add([whole("fills-it", 8)]);
    harness.ledger.remove_pod("running");
    harness.refusal("fills-it");
    harness.schedule("old");
}

#[test]
fn no_room_stays_planned_for_a_pod_that_the_scheduler_passes_over() {
    let mut harness = Harness::new([node("a", 8)]);
    harness.add([ranked(1, whole("lacks-its-volume", 8)), whole("ready", 8)]);
    harness.refusal("ready");
    assert_eq!(harness.wait(PLAN_TIME), ["ready"]);
    harness.schedule("ready");
}

#[test]
fn only_a_candidate_is_chosen_and_other_schedulers_pods_are_not_planned() {
    let mut harness = Harness::new([node("a", 8), node("b", 8)]);
    let mut foreign = ranked(1, whole("foreign", 8));
    foreign.spec.scheduler_name = "default-scheduler".into();
    harness.add([foreign, whole("first", 1), whole("second", 1)]);
    let other = if harness.ask("first").unwrap() == "a" { "b" } else { "a" };
    assert_eq!(harness.ask_among("second", &[other]).unwrap(), other);
    harness.add([whole("third", 1)]);
    assert!(harness.ask_among("third", &["unknown"]).is_err());
    assert!(harness.ask("third").is_ok(), "a refusal says nothing of nodes that were not offered");
}

#[test]
fn a_hold_ends_when_another_scheduler_or_a_fault_takes_its_room() {
    let mut harness = Harness::new([node("a", 8), node("b", 8)]);
    harness.add([whole("ours", 8), whole("also", 8)]);
    let [first, second] = ["ours", "also"].map(|name| harness.ask(name).unwrap());
    harness.add([on(&first, whole("theirs", 1))]);
    harness.ledger.set_node(Arc::new(node(&second, 7)));
    for (name, node) in [("ours", first), ("also", second)] {
        assert!(matches!(harness.ledger.admit(name, &node, harness.now), Admission::Refused(_)), "{name}");
    }
}

#[test]
fn a_fresh_list_forgets_what_was_deleted_and_so_does_time_for_what_no_watch_showed() {
    let mut harness = Harness::new([node("a", 8)]);
    harness.add([on("a", whole("deleted", 8))]);
    harness.ledger.replace_pods(Vec::new());
    let verdict = harness.ledger.decide(&Arc::new(whole("ghost", 8)), &["a"].into(), harness.now);
    assert!(matches!(verdict, Verdict::Node(_)));
    harness.wait(RESERVATION_TIME);
    assert!(harness.ledger.waiting.is_empty() && harness.ledger.bound.is_empty() && harness.ledger.holds.is_empty());
}

#[test]
fn a_pod_can_replace_one_of_its_name_that_is_still_there() {
    let mut harness = Harness::new([node("a", 8)]);
    let mut successor = whole("web-0", 4);
    successor.metadata.uid = "new".into();
    harness.add([on("a", whole("web-0", 4)), successor]);
    harness.schedule("new");
}

#[test]
fn hamis_decision_has_a_place_for_every_container() {
    let mut harness = Harness::new([hami_node("a", 2)]);
    let (mut pod, idle) = (part("p", 25), pod_with("", json!({})).spec.containers);
    pod.spec.containers = [&pod.spec.containers[..], &idle, &pod.spec.containers].concat();
    pod.spec.init_containers = idle;
    let mut initialises_on_a_gpu = whole("init", 1);
    initialises_on_a_gpu.spec.init_containers = initialises_on_a_gpu.spec.containers.clone();
    harness.add([pod, initialises_on_a_gpu]);
    assert_eq!(
        harness.schedule("p")[0].metadata.annotations[HAMI_ALLOCATED],
        ";a0,NVIDIA,4000,25:;;a1,NVIDIA,4000,25:;"
    );
    assert!(harness.refusal("init").contains("init container"));
}

#[test]
fn the_servers_policy_chooses_the_node() {
    for (name, expected) in [("best-fit", "a"), ("spread", "b")] {
        let mut harness = Harness::under(json!({"policy": name}), [node("a", 8), node("b", 8)]);
        harness.add([on("a", whole("running", 4)), whole("new", 1)]);
        assert_eq!(harness.ask("new").unwrap(), expected);
    }
}

#[test]
fn a_part_of_a_gpu_with_no_count_is_never_bound() {
    let mut harness = Harness::new([hami_node("a", 1)]);
    harness.add([pod_with("p", json!({"nvidia.com/gpumem": "1000"}))]);
    assert!(harness.refusal("p").contains("would never see it"));
}

#[test]
fn room_is_left_for_a_pod_that_another_scheduler_has_nominated() {
    let mut harness = Harness::new([node("a", 8)]);
    let (mut nominee, mut victim) = (whole("nominee", 8), on("a", whole("victim", 4)));
    (nominee.spec.scheduler_name, nominee.status.nominated_node_name) = ("default-scheduler".into(), "a".into());
    victim.metadata.deletion_timestamp = serde_json::from_value(json!("2100-01-01T00:00:00Z")).unwrap();
    harness.add([victim, nominee, whole("ours", 4)]);
    harness.refusal("ours");
    harness.ledger.remove_pod("nominee");
    harness.schedule("ours");
}
