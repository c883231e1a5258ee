use swarmfit_solver::formats::kubernetes::HAMI_ALLOCATED;

use super::super::holds::RESERVATION_TIME;
use super::super::plan::PATIENCE;
use super::super::upkeep::PLAN_TIME;
use super::*;

#[test]
fn filter_calls_that_overlap_binds_never_promise_the_same_room() {
    let mut stand = Stand::new([hami_node("a", 8)]);
    for number in 0..16 {
        stand.add([part(&format!("p{number}"), 50)]);
        assert_eq!(stand.ask(&format!("p{number}")).unwrap(), "a");
    }
    stand.add([part("extra", 50)]);
    assert!(stand.refusal("extra").contains("GPU"));
    assert_eq!(stand.ask("p0").unwrap(), "a", "a pod that is retried keeps its room");
}

#[test]
fn a_reservation_expires_and_its_room_wakes_a_parked_pod() {
    let mut stand = Stand::new([node("a", 8)]);
    stand.add([whole("lost", 8)]);
    stand.ask("lost").unwrap();
    stand.add([whole("next", 8)]);
    stand.refusal("next");
    assert!(stand.wait(RESERVATION_TIME / 2).is_empty());
    assert_eq!(stand.wait(RESERVATION_TIME / 2), ["next"]);
    stand.schedule("next");
    assert!(matches!(stand.ledger.admit("lost", "a", stand.now), Admission::Refused(_)));
}

#[test]
fn a_binding_in_doubt_outlasts_every_timeout_and_a_stale_list() {
    let mut stand = Stand::new([node("a", 8)]);
    stand.add([whole("sent", 8)]);
    assert!(matches!(stand.ledger.admit("sent", "a", stand.now), Admission::Go(_)));
    stand.ledger.replace_pods(vec![Arc::new(whole("sent", 8)), Arc::new(whole("next", 8))]);
    stand.wait(RESERVATION_TIME * 10);
    stand.refusal("next");
    stand.ledger.finish("sent", false);
    assert!(stand.ledger.holds.is_empty());
}

#[test]
fn the_first_pod_leaves_room_for_the_rest_of_its_batch() {
    let mut stand = Stand::new([node("big", 8), node("small", 4)]);
    stand.add([whole("two", 2), whole("other-two", 2), whole("eight", 8)]);
    let nodes = ["two", "other-two", "eight"].map(|name| stand.ask(name).unwrap());
    assert_eq!(nodes, ["small", "small", "big"]);
}

#[test]
fn a_plan_yields_to_a_higher_priority_and_never_to_a_lower() {
    let mut stand = Stand::new([node("a", 8)]);
    stand.add([whole("low-1", 4), whole("low-2", 4)]);
    stand.ask("low-1").unwrap();
    stand.add([ranked(9, whole("high", 4)), ranked(-9, whole("lowest", 4))]);
    stand.refusal("low-2");
    stand.refusal("lowest");
    stand.schedule("high");
}

#[test]
fn a_pod_that_plans_keep_leaving_out_goes_first_in_the_end() {
    let mut stand = Stand::new([node("a", 8)]);
    stand.add([on("a", whole("running", 8)), whole("old", 1)]);
    stand.refusal("old");
    stand.now += PATIENCE;
    stand.add([whole("fills-it", 8)]);
    stand.ledger.remove_pod("running");
    stand.refusal("fills-it");
    stand.schedule("old");
}

#[test]
fn no_room_stays_planned_for_a_pod_that_the_scheduler_passes_over() {
    let mut stand = Stand::new([node("a", 8)]);
    stand.add([ranked(1, whole("lacks-its-volume", 8)), whole("ready", 8)]);
    stand.refusal("ready");
    assert_eq!(stand.wait(PLAN_TIME), ["ready"]);
    stand.schedule("ready");
}

#[test]
fn only_a_candidate_is_chosen_and_other_schedulers_pods_are_not_planned() {
    let mut stand = Stand::new([node("a", 8), node("b", 8)]);
    let mut foreign = ranked(1, whole("foreign", 8));
    foreign.spec.scheduler_name = "default-scheduler".into();
    stand.add([foreign, whole("first", 1), whole("second", 1)]);
    let other = if stand.ask("first").unwrap() == "a" { "b" } else { "a" };
    assert_eq!(stand.ask_among("second", &[other]).unwrap(), other);
    stand.add([whole("third", 1)]);
    assert!(stand.ask_among("third", &["unknown"]).is_err());
    assert!(stand.ask("third").is_ok(), "a refusal says nothing of nodes that were not offered");
}

#[test]
fn a_hold_ends_when_another_scheduler_or_a_fault_takes_its_room() {
    let mut stand = Stand::new([node("a", 8), node("b", 8)]);
    stand.add([whole("ours", 8), whole("also", 8)]);
    let [first, second] = ["ours", "also"].map(|name| stand.ask(name).unwrap());
    stand.add([on(&first, whole("theirs", 1))]);
    stand.ledger.set_node(Arc::new(node(&second, 7)));
    for (name, node) in [("ours", first), ("also", second)] {
        assert!(matches!(stand.ledger.admit(name, &node, stand.now), Admission::Refused(_)), "{name}");
    }
}

#[test]
fn a_fresh_list_forgets_what_was_deleted_and_so_does_time_for_what_no_watch_showed() {
    let mut stand = Stand::new([node("a", 8)]);
    stand.add([on("a", whole("deleted", 8))]);
    stand.ledger.replace_pods(Vec::new());
    let verdict = stand.ledger.decide(&Arc::new(whole("ghost", 8)), &["a"].into(), stand.now);
    assert!(matches!(verdict, Verdict::Node(_)));
    stand.wait(RESERVATION_TIME);
    assert!(stand.ledger.waiting.is_empty() && stand.ledger.bound.is_empty() && stand.ledger.holds.is_empty());
}

#[test]
fn a_pod_can_replace_one_of_its_name_that_is_still_there() {
    let mut stand = Stand::new([node("a", 8)]);
    let mut successor = whole("web-0", 4);
    successor.metadata.uid = "new".into();
    stand.add([on("a", whole("web-0", 4)), successor]);
    stand.schedule("new");
}

#[test]
fn hamis_decision_has_a_place_for_every_container() {
    let mut stand = Stand::new([hami_node("a", 2)]);
    let (mut pod, idle) = (part("p", 25), pod_with("", json!({})).spec.containers);
    pod.spec.containers = [&pod.spec.containers[..], &idle, &pod.spec.containers].concat();
    pod.spec.init_containers = idle;
    let mut initialises_on_a_gpu = whole("init", 1);
    initialises_on_a_gpu.spec.init_containers = initialises_on_a_gpu.spec.containers.clone();
    stand.add([pod, initialises_on_a_gpu]);
    assert_eq!(stand.schedule("p")[0].metadata.annotations[HAMI_ALLOCATED], ";a0,NVIDIA,4000,25:;;a1,NVIDIA,4000,25:;");
    assert!(stand.refusal("init").contains("init container"));
}

#[test]
fn tuned_parameters_come_from_the_latest_pods() {
    let mut stand = Stand::new([hami_node("a", 8), hami_node("b", 8)]);
    assert!(stand.ledger.lesson().is_none());
    stand.add((0..64).map(|number| part(&format!("p{number}"), 10 + number % 5 * 10)));
    let parameters = stand.ledger.lesson().unwrap().learn().unwrap();
    stand.ledger.set_parameters(parameters);
    stand.ledger.replace_pods(vec![Arc::new(part("p", 30))]);
    stand.schedule("p");
}

#[test]
fn the_servers_policy_chooses_the_node() {
    for (policy, expected) in [(swarmfit_solver::Policy::BestFit, "a"), (swarmfit_solver::Policy::Spread, "b")] {
        let mut stand = Stand::new([node("a", 8), node("b", 8)]);
        stand.ledger.options.policy = policy;
        stand.add([on("a", whole("running", 4)), whole("new", 1)]);
        assert_eq!(stand.ask("new").unwrap(), expected);
    }
}
