use super::*;

fn replica(name: &str) -> Pod {
    let mut pod = whole(name, 1);
    pod.metadata.owner_references = serde_json::from_value(json!([{"kind": "ReplicaSet", "name": "web"}])).unwrap();
    pod
}

/// A pod waits for a whole node, and each node has a replica.
fn fragmented(consolidation: Consolidation) -> Harness {
    let mut harness = Harness::under(json!({"defragment": true}), [node("a", 8), node("b", 8)]);
    harness.ledger.setup.consolidation = consolidation;
    harness.add([on("a", replica("a")), on("b", replica("b")), whole("wide", 8)]);
    harness.refusal("wide");
    harness
}

#[test]
fn a_dry_run_only_tells() {
    let mut harness = fragmented(Consolidation::DryRun);
    (0..5).for_each(|_| _ = harness.wait(Duration::from_secs(10)));
    assert_eq!(harness.notes.iter().filter(|note| note.contains("would start if these pods moved")).count(), 1);
    assert!(harness.evicted.is_empty() && harness.ledger.holds.is_empty());
}

#[test]
fn freed_room_is_held_and_the_replacement_goes_where_it_was_planned() {
    let mut harness = fragmented(Consolidation::Evict);
    harness.wait(Duration::from_secs(1));
    let [freed] = &std::mem::take(&mut harness.evicted)[..] else { panic!() };
    harness.ledger.remove_pod(freed);
    harness.add([whole("intruder", 7)]);
    harness.refusal("intruder");
    harness.add([replica("again")]);
    assert_ne!(harness.schedule("again")[0].spec.node_name, *freed);
    assert_eq!(harness.schedule("wide")[0].spec.node_name, *freed);
}

#[test]
fn nothing_moves_beyond_a_budget_or_the_rate() {
    let mut harness = fragmented(Consolidation::Evict);
    harness.allow(0);
    harness.wait(Duration::from_secs(10));
    harness.ledger.history.note_moves(20, harness.ledger.now_ms());
    harness.allow(1);
    harness.wait(Duration::from_secs(3599));
    assert_eq!(harness.evicted, [""; 0]);
    harness.wait(Duration::from_secs(60));
    assert_eq!(harness.evicted.len(), 1);
}

#[test]
fn the_rate_outlasts_a_leader() {
    let [mut old, mut new] = [Consolidation::Evict; 2].map(fragmented);
    old.wait(Duration::from_secs(1));
    assert_eq!(old.evicted.len(), 1);
    new.ledger.setup.max_moves_per_hour = 1;
    new.ledger.history.restore(&old.ledger.history.to_json()).unwrap();
    new.wait(Duration::from_secs(1800));
    assert_eq!(new.evicted, [""; 0]);
    new.wait(Duration::from_secs(3600));
    assert_eq!(new.evicted.len(), 1);
}

#[test]
fn a_member_of_a_pod_group_never_moves_alone_whatever_is_known_of_its_size() {
    for (groups, min_member, moves) in [(["g", "g"], None, 0), (["g", "g"], Some(1), 0), (["g", "h"], Some(1), 1)] {
        let mut harness = Harness::under(json!({"defragment": true}), [node("a", 8), node("b", 8)]);
        harness.ledger.setup.consolidation = Consolidation::Evict;
        for (name, group) in ["a", "b"].into_iter().zip(groups) {
            if let Some(size) = min_member {
                let metadata = json!({"namespace": "ns", "name": group});
                harness.put("PodGroup", json!({"metadata": metadata, "spec": {"minMember": size}}));
            }
            let mut member = replica(name);
            member.metadata.annotations.insert("scheduling.k8s.io/group-name".into(), group.into());
            harness.add([on(name, member)]);
        }
        harness.add([whole("wide", 8)]);
        harness.refusal("wide");
        harness.wait(Duration::from_secs(10));
        assert_eq!(harness.evicted.len(), moves, "{groups:?} of size {min_member:?}");
    }
}

#[test]
fn a_group_of_moves_stays_within_one_budget() {
    for (allowed, moves) in [(1, 0), (2, 2)] {
        let mut harness = Harness::under(json!({"defragment": true}), [node("a", 8), node("b", 8)]);
        harness.ledger.setup.consolidation = Consolidation::Evict;
        harness.allow(allowed);
        harness.add([("a", "p"), ("a", "q"), ("b", "r"), ("b", "s")].map(|(node, name)| on(node, replica(name))));
        harness.add([whole("wide", 8)]);
        harness.refusal("wide");
        harness.wait(Duration::from_secs(10));
        assert_eq!(harness.evicted.len(), moves, "{allowed} allowed");
    }
}
