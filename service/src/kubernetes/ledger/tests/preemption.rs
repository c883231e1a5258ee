use super::super::Proposal;
use super::*;

impl Harness {
    pub(super) fn allow(&mut self, disruptions: usize) {
        let metadata = json!({"namespace": "ns", "name": "all"});
        self.put(
            "PodDisruptionBudget",
            json!({"metadata": metadata, "spec": {"selector": {}}, "status": {"disruptionsAllowed": disruptions}}),
        );
    }
}

#[test]
fn room_that_evictions_free_bit_by_bit_is_kept_for_the_urgent_pod() {
    let mut harness = Harness::new([hami_node("a", 1)]);
    harness.run([part("x", 50), part("y", 50)]);
    harness.add([ranked(9, part("urgent", 80))]);
    assert_eq!(harness.victims("urgent"), ["x", "y"]);
    harness.ledger.remove_pod("x");
    harness.add([part("x-again", 50)]);
    harness.refusal("x-again");
    assert_eq!(harness.refusal("urgent"), "waiting for pods to leave a");
    harness.ledger.remove_pod("y");
    assert_eq!(harness.wait(Duration::ZERO), ["urgent"]);
    harness.schedule("urgent");
}

#[test]
fn nobody_is_evicted_in_vain_or_for_a_pod_that_never_preempts() {
    let mut harness = Harness::new([node("a", 8)]);
    harness.run([ranked(9, whole("high", 6)), whole("low", 2)]);
    let mut polite = ranked(9, whole("polite", 2));
    polite.spec.preemption_policy = "Never".into();
    harness.add([ranked(9, whole("wide", 8)), polite, whole("equal", 2)]);
    for name in ["wide", "polite", "equal"] {
        harness.refusal(name);
    }
}

#[test]
fn two_urgent_pods_share_one_victims_room() {
    let mut harness = Harness::new([hami_node("a", 2)]);
    harness.run([whole("x", 1), whole("y", 1)]);
    harness.add(["first", "second"].map(|name| ranked(9, part(name, 50))));
    assert_eq!(["first", "second"].map(|name| harness.victims(name).len()), [1, 0]);
}

#[test]
fn a_budget_counts_all_of_an_evictions_victims() {
    let mut harness = Harness::new([hami_node("a", 1)]);
    harness.run([part("x", 50), part("y", 50)]);
    harness.add([ranked(9, whole("urgent", 1))]);
    harness.allow(1);
    assert!(harness.refusal("urgent").contains("PodDisruptionBudget"));
    harness.allow(2);
    harness.wait(Duration::ZERO);
    assert_eq!(harness.evicted, ["x", "y"]);
}

#[test]
fn a_refused_eviction_is_tried_on_another_pod() {
    let mut harness = Harness::new([hami_node("a", 2)]);
    harness.run([whole("x", 1), whole("y", 1)]);
    harness.add([ranked(9, whole("urgent", 1))]);
    let refused = harness.victims("urgent").remove(0);
    let staying = [Arc::clone(harness.ledger.pod(&refused).unwrap())];
    harness.ledger.eviction_failed(&refused, &staying, harness.now);
    harness.wait(Duration::ZERO);
    assert_eq!(harness.evicted, [if refused == "x" { "y" } else { "x" }]);
}

#[test]
fn the_schedulers_proposal_is_taken_only_if_it_frees_enough_within_budget() {
    let mut harness = Harness::new([hami_node("a", 1)]);
    harness.run([part("x", 30), part("y", 70)]);
    harness.add([ranked(9, part("urgent", 60))]);
    let pod = Arc::clone(harness.ledger.pod("urgent").unwrap());
    let proposal = |victim: &str, budget_violations| Proposal {
        node: "a".into(),
        victims: vec![victim.into()],
        budget_violations,
    };
    let accepted =
        harness.ledger.preempt(&pod, vec![proposal("x", 0), proposal("y", 1), proposal("y", 0)], harness.now);
    assert!(accepted.is_some_and(|accepted| accepted.victims == ["y"] && accepted.budget_violations == 0));
}

#[test]
fn a_gang_evicts_for_all_its_pods_or_not_at_all() {
    let mut harness = Harness::new([node("a", 8), node("b", 8)]);
    harness.run([whole("x", 8), whole("y", 8)]);
    harness.add((0..3).map(|number| ranked(9, in_gang("huge", 3, whole(&format!("huge{number}"), 8)))));
    harness.refusal("huge0");
    harness.add((0..2).map(|number| ranked(9, in_gang("g", 2, whole(&format!("g{number}"), 8)))));
    assert_eq!(harness.victims("g0").len(), 2);
    harness.refusal("g1");
    ["x", "y"].iter().for_each(|name| harness.ledger.remove_pod(name));
    assert_eq!(["g0", "g1"].map(|name| harness.schedule(name).len()), [0, 2]);
}

#[test]
fn a_budget_does_not_protect_a_pod_that_has_not_started() {
    let mut harness = Harness::new([node("a", 8)]);
    let mut pulling = on("a", whole("pulling", 8));
    pulling.status.phase = "Pending".into();
    harness.allow(0);
    harness.add([pulling, ranked(9, whole("urgent", 8))]);
    assert_eq!(harness.victims("urgent"), ["pulling"]);
}
