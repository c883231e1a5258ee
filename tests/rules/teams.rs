//! Nested teams, bounds on models, past use, and evictions by share.

use serde_json::{Value, json};

use super::{Answer, FILES, and, folder_with, job, node, running};
use crate::one_scheduler::case;
use crate::support::wire::ask;
use crate::support::{Folder, Server};

fn queue(team: &str, count: u32) -> Vec<Value> {
    (0..count).map(|number| job(&format!("{team}{number}"), 1, json!({"team": team}))).collect()
}

fn holding(team: &str, node: &str, gpus: std::ops::Range<u32>) -> Vec<Value> {
    gpus.map(|gpu| running(&format!("{team}-{node}-{gpu}"), node, gpu, json!({"team": team}))).collect()
}

fn count(names: &[&str], team: &str) -> usize {
    names.iter().filter(|name| name.starts_with(team)).count()
}

/// `a` and `b` are in `p`, and `c` is in `q`.
fn departments() -> Value {
    json!([{"name": "p", "quota_gpus": 4}, {"name": "q", "quota_gpus": 4}, {"name": "a", "parent": "p", "quota_gpus": 2},
        {"name": "b", "parent": "p", "quota_gpus": 2}, {"name": "c", "parent": "q", "quota_gpus": 4}])
}

#[test]
fn parents_share_the_cluster_and_their_children_share_that() {
    let teams =
        json!([{"name": "p"}, {"name": "a", "parent": "p", "weight": 3}, {"name": "b", "parent": "p"}, {"name": "c"}]);
    let jobs = [queue("a", 16), queue("b", 16), queue("c", 16)].concat();
    let answer = Answer::of(&[node("x", 16, json!({}))], &jobs, json!({"teams": teams}));
    assert_eq!(["a", "b", "c"].map(|team| count(&answer.started(), team)), [6, 2, 8]);
}

#[test]
fn what_a_team_leaves_idle_goes_to_its_sibling_first_and_comes_back_from_a_cousin() {
    let nodes = [node("x", 8, json!({}))];
    let answer = Answer::of(&nodes, &[queue("c", 8), queue("a", 8)].concat(), json!({"teams": departments()}));
    assert_eq!(count(&answer.started(), "a"), 4);
    let jobs = [holding("c", "x", 0..8), queue("a", 8)].concat();
    let answer = Answer::of(&nodes, &jobs, json!({"teams": departments(), "preempt": true}));
    assert_eq!((answer.started().len(), answer.each("evictions", "job").len()), (4, 4));
    let jobs = [holding("c", "x", 0..4), holding("a", "x", 4..8), queue("b", 8)].concat();
    let answer = Answer::of(&nodes, &jobs, json!({"teams": departments(), "preempt": true}));
    assert_eq!((answer.started().len(), count(&answer.each("evictions", "job"), "a")), (2, 2));
}

/// Volcano has let children together pass their parent's bound.
#[test]
fn children_stay_within_their_parents_limit() {
    let teams = json!([{"name": "p", "limit_gpus": 3}, {"name": "a", "parent": "p"}, {"name": "b", "parent": "p"}]);
    let answer =
        Answer::of(&[node("x", 8, json!({}))], &[queue("a", 3), queue("b", 3)].concat(), json!({"teams": teams}));
    assert_eq!(answer.started().len(), 3);
    answer.assert_waits("b2", ("quota", "limit", false), r#"team "p" holds 3 of its limit of 3"#);
}

#[test]
fn a_team_at_its_limit_of_one_model_takes_another_and_reclaims_its_quota_of_it() {
    let nodes = [node("fast", 4, json!({"model": "H100"})), node("slow", 2, json!({}))];
    let teams = json!([{"name": "a", "model_quotas": {"H100": 2}, "model_limits": {"H100": 2}}, {"name": "b", "model_quotas": {"H100": 2}}]);
    let mut jobs = queue("a", 5);
    jobs.push(job("large", 3, json!({"team": "a"})));
    let answer = Answer::of(&nodes, &jobs, json!({"teams": teams}));
    assert_eq!(answer.workers_by_node(), [("fast", 2), ("slow", 2)].into());
    answer.assert_waits("large", ("quota", "model_limit", true), "limit of 2 GPUs of model H100");
    let jobs = [holding("b", "fast", 0..4), holding("b", "slow", 0..2), queue("a", 4)].concat();
    let answer = Answer::of(&nodes, &jobs, json!({"teams": teams, "preempt": true}));
    assert_eq!(answer.workers_by_node(), [("fast", 2)].into());
}

#[test]
fn a_team_under_its_share_reclaims_by_weight() {
    let (server, mut request) = (Server::start(""), serde_json::from_str::<Value>(&case("reclaim-by-weight")).unwrap());
    let evictions = |request: &Value| {
        let answer = Answer(server.post("/v1/placements", request).body);
        assert_eq!(answer.started().len(), answer.each("evictions", "job").len());
        answer.started().len()
    };
    assert_eq!(evictions(&request), 0);
    request["options"]["preempt_fair"] = true.into();
    assert_eq!(evictions(&request), 4);
    request["options"]["teams"][1]["weight"] = 3.into();
    assert_eq!(evictions(&request), 6);
}

#[test]
fn two_busy_teams_get_gpu_time_by_their_weights() {
    // Each team's queue never empties, and no job waits out its patience.
    let arrivals = |team: &'static str, every_s: u32| {
        (0..30 * 86_400 / every_s).map(move |n| {
            job(
                &format!("{team}{n}"),
                8,
                json!({"team": team, "duration": 3600, "submit": n.saturating_sub(9) * every_s}),
            )
        })
    };
    let jobs = Vec::from_iter(arrivals("a", 4500).chain(arrivals("b", 12_600)));
    let teams = json!({"teams": [{"name": "a", "weight": 3}, {"name": "b"}]});
    let folder = folder_with(json!({"nodes": [node("x", 8, json!({}))], "jobs": jobs}), &teams);
    for policy in ["swarm --run-times oracle", "swarm", "fgd"] {
        folder.succeed(&format!(
            "simulate {FILES} --policy-file policy.json --usage-half-life 7d --policy {policy} --out rows.csv"
        ));
        let rows = crate::simulate::audit::rows(&folder.read("rows.csv"));
        let hours =
            |team| rows.iter().filter(|row| row.job.starts_with(team) && row.start_ms < 14 * 86_400_000).count() as f64;
        assert!((hours("a") / hours("b") / 3.0 - 1.0).abs() < 0.05, "{policy}: {} to {}", hours("a"), hours("b"));
    }
}

#[test]
fn a_stored_cluster_remembers_past_use_and_the_new_fields_across_a_restart() {
    let folder = Folder::new();
    let start = || Server::start(&format!("--data-dir {}", folder.path("data").display()));
    let (server, nodes) = (start(), [node("x", 1, json!({"resources": {"nic": 2}}))]);
    let terms = json!({"resources": {"nic": 1}, "max_per": {"node": 1}, "group": "g", "prefer": {"a": "b"}, "min_runtime": 5.0});
    let stays = and(job("stays", 0, json!({"node": "x"})), terms.clone());
    let jobs = [running("old", "x", 0, json!({"team": "a", "start": 0})), stays];
    ask(
        &server,
        "PUT /v1/clusters/c",
        &[],
        json!({"nodes": nodes, "jobs": jobs, "options": {"usage_half_life": "7d"}}).to_string(),
    );
    server.post("/v1/clusters/c/releases", &json!({"jobs": ["old"]}));
    drop(server);

    let server = start();
    let snapshot = server.get("/v1/clusters/c/snapshot").body;
    assert_eq!(and(snapshot["jobs"][0].clone(), terms), snapshot["jobs"][0]);
    assert!((0.99..=1.0).contains(&snapshot["options"]["past_use"]["a"].as_f64().unwrap()), "{snapshot}");
    assert_eq!(ask(&server, "PUT /v1/clusters/copy", &[], snapshot.to_string()).status, 201);
    for cluster in ["c", "copy"] {
        let jobs = [queue("a", 1), queue("b", 1), vec![job("second", 0, json!({"group": "g"}))]].concat();
        let answer = Answer(server.post(&format!("/v1/clusters/{cluster}/placements"), &json!({"jobs": jobs})).body);
        assert_eq!(answer.started(), ["b0"], "{cluster}");
    }
}

#[test]
fn a_bad_tree_of_teams_is_refused_with_its_cause() {
    let folder = folder_with(json!({"nodes": [node("x", 1, json!({}))], "jobs": []}), &json!({}));
    for (rows, cause) in [
        ("a,b\nb,a", r#"cycle: "a" in "b" in "a""#),
        ("a,a", "cycle"),
        ("a,nobody", r#"parent "nobody" is not listed"#),
        ("p,,4\nmiddle,p\na,middle,3\nb,p,2", "add up to 5, above its own quota of 4"),
        ("p,,,H100=1\na,p,,H100=2", r#"quotas of "H100" add up to 2"#),
        ("a,,,H100=2,H100=1", r#"quota of "H100" is above its limit"#),
    ] {
        folder.write("teams.csv", format!("name,parent,quota_gpus,model_quotas,model_limits\n{rows}\n"));
        folder.refuse(&format!("solve {FILES} --teams teams.csv --out -"), cause);
    }
}
