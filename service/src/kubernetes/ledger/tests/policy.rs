//! Teams, reservations, run times and past use.

use super::super::TeamFigures;
use super::*;

const MINUTE: Duration = Duration::from_secs(60);

fn labelled(team: &str, mut pod: Pod) -> Pod {
    pod.metadata.labels.insert("team".into(), team.into());
    pod
}

#[test]
fn a_limit_counts_holds_and_follows_an_edit() {
    let limit = |gpus: u32| json!({"teams": [{"name": "ns", "limit_gpus": gpus}]});
    let mut harness = Harness::under(limit(2), [node("a", 8)]);
    for name in ["x", "y"] {
        harness.add([whole(name, 1)]);
        harness.ask(name).unwrap();
    }
    harness.add([whole("z", 1)]);
    assert!(harness.refusal("z").contains("limit"));
    harness.ledger.set_policy(&policy(limit(3)));
    assert_eq!(harness.wait(Duration::ZERO), ["z"]);
}

#[test]
fn a_pod_cannot_claim_another_namespaces_team() {
    let teams =
        json!([{"name": "vision"}, {"name": "interns", "parent": "vision"}, {"name": "speech"}, {"name": "shared"}]);
    let mut harness = Harness::under(json!({"teams": teams}), []);
    for (name, labels) in [("cv", json!({"team": "vision"})), ("speech", json!({})), ("common", json!({}))] {
        harness.put("Namespace", json!({"metadata": {"name": name, "labels": labels}}));
    }
    for (namespace, claimed, team) in [
        ("cv", "speech", "vision"),
        ("cv", "interns", "interns"),
        ("cv", "shared", "vision"),
        ("speech", "interns", "speech"),
        ("common", "shared", "shared"),
        ("common", "vision", "common"),
        ("common", "made-up", "common"),
    ] {
        let pod = of_team(namespace, labelled(claimed, whole("p", 1)));
        assert_eq!(harness.ledger.team_of(&pod), team, "{claimed} from {namespace}");
    }
}

#[test]
fn a_team_takes_back_what_it_lent() {
    let teams = json!([{"name": "ns", "quota_gpus": 4}, {"name": "owner", "quota_gpus": 4}]);
    let mut harness = Harness::under(json!({"teams": teams, "preempt": true}), [node("a", 8)]);
    harness.run([whole("own", 4), whole("borrowed", 4)]);
    harness.add([of_team("owner", whole("back", 4))]);
    let victims = harness.victims("back");
    assert_eq!(victims.len(), 1);
    harness.ledger.remove_pod(&victims[0]);
    harness.schedule("back");
}

#[test]
fn a_blocked_pod_reserves_and_only_short_pods_pass_it() {
    let mut harness = Harness::under(json!({"preempt": false}), [node("a", 8)]);
    let mut running = whole("running", 4);
    running.spec.active_deadline_seconds = Some(600);
    harness.run([running]);
    harness.add([ranked(1000, whole("wide", 8))]);
    assert!(harness.refusal("wide").contains("expected to start at"));
    harness.add([lasting("1h", whole("long", 1)), whole("untold", 1)]);
    assert!(["long", "untold"].iter().all(|name| harness.refusal(name).contains("reserved")));
    harness.run([lasting("5min", whole("short", 1))]);
    harness.wait(MINUTE);
    assert!(harness.notes.iter().any(|note| note.starts_with("wide: ") && note.contains("expected to start at")));
    ["running", "short"].iter().for_each(|name| harness.ledger.remove_pod(name));
    harness.refusal("long");
    harness.schedule("wide");
}

#[test]
fn one_or_two_ended_pods_let_no_other_into_a_reservation() {
    let mut harness = Harness::under(json!({"preempt": false}), [node("a", 8)]);
    harness.run([lasting("5min", whole("running", 1)), whole("x", 1), whole("y", 1), whole("z", 1)]);
    harness.add([ranked(1000, whole("wide", 8))]);
    harness.refusal("wide");
    harness.add([whole("untold", 1)]);
    harness.wait(Duration::from_secs(2));
    for name in ["x", "y"] {
        harness.ledger.remove_pod(name);
        assert!(harness.refusal("untold").contains("reserved"), "after {name}");
    }
    harness.ledger.remove_pod("z");
    harness.schedule("untold");
}

#[test]
fn a_higher_priority_is_not_passed_although_no_end_is_known() {
    let mut harness = Harness::under(json!({"preempt": false}), [node("a", 8)]);
    harness.run([whole("running", 4)]);
    harness.add([ranked(1000, whole("wide", 8)), whole("small", 1)]);
    assert!(harness.refusal("small").contains("reserved"));
}

#[test]
fn run_times_and_past_use_outlast_a_leader() {
    let options = json!({"usage_half_life": "1h", "teams": [{"name": "ns"}, {"name": "idle"}]});
    let mut old = Harness::under(options.clone(), [node("a", 8)]);
    for number in 0..5 {
        old.run([whole(&format!("train-{number}"), 8)]);
        old.wait(MINUTE * 10);
        old.ledger.remove_pod(&format!("train-{number}"));
    }
    let mut new = Harness::under(options, [node("a", 8)]);
    new.ledger.history.restore(&old.ledger.history.to_json()).unwrap();
    new.wait(MINUTE * 50);
    new.add([whole("train-5", 8), of_team("idle", whole("later", 8))]);
    let Ledger { history, runs, policy, .. } = &new.ledger;
    let expected_ms = history.expected_ms(&runs["train-5"], &policy.options.rules, new.ledger.now_ms()).unwrap();
    assert!((540_000..=900_000).contains(&expected_ms), "{expected_ms}");
    new.refusal("train-5");
    new.schedule("later");
}

#[test]
fn a_teams_figures_count_shares_and_waits() {
    let mut harness = Harness::under(json!({}), [hami_node("a", 1)]);
    harness.add([part("half", 50), whole("waits", 2)]);
    harness.ledger.advance(harness.now);
    harness.now += MINUTE;
    harness.schedule("half");
    let TeamFigures { gpus, waiting_pods, longest_wait_s, new_waits_s } = &harness.ledger.take_figures()["ns"];
    assert_eq!((*gpus, *waiting_pods, longest_wait_s.floor(), new_waits_s[0].floor()), (0.5, 1, 60.0, 60.0));
}

#[test]
fn a_reservation_waits_for_a_pod_that_is_a_little_late() {
    let mut harness = Harness::under(json!({"preempt": false}), [node("a", 8)]);
    harness.run([lasting("2h", whole("late", 4))]);
    harness.add([ranked(1, whole("wide", 8))]);
    harness.now += MINUTE * 120 + Duration::from_secs(5);
    harness.add([lasting("10min", whole("short", 1))]);
    assert!(harness.refusal("short").contains("reserved"));
    assert_eq!(harness.wait(MINUTE), ["short"]);
}
