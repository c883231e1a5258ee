//! Gangs, preemption, quotas and moves: faults that other schedulers have shipped, by command and over HTTP.

use serde_json::{Value, json};
use swarmfit_solver::Policy;

use crate::support::{Folder, Server};

const FILES: &str = "--nodes request.json --jobs request.json";

fn nodes(count: usize) -> Vec<Value> {
    (0..count).map(|n| json!({"name": format!("n{n}"), "cpu": 64, "memory_mib": 65536, "gpus": 8})).collect()
}

/// A small job, with these fields added or replaced.
fn job(name: impl Into<String>, fields: Value) -> Value {
    let mut job = json!({"name": name.into(), "cpu": 1, "memory_mib": 1});
    job.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    job
}

/// The flags that say the same as a request's options.
fn flags(options: &Value) -> String {
    let flag = |(name, value): (&String, &Value)| match value {
        Value::Array(_) => format!(" --{name} request.json"),
        Value::Bool(_) => format!(" --{}", name.replace('_', "-")),
        _ => format!(" --{} {}", name.replace('_', "-"), value.to_string().trim_matches('"')),
    };
    options.as_object().unwrap().iter().map(flag).collect()
}

/// Each policy's answer. The command and the server must give the same, and the checker must pass it.
fn answers(nodes: &[Value], jobs: &[Value], options: Value) -> Vec<Value> {
    let (folder, server, rules) = (Folder::new(), Server::start(""), flags(&options));
    let mut request = json!({"nodes": nodes, "jobs": jobs, "options": options});
    folder.write("request.json", request.to_string());
    let answer = |policy: &Policy| {
        folder.succeed(&format!("solve {FILES} --out out.json --policy {policy} --backend cpu {rules}"));
        folder.succeed(&format!("check {FILES} --placements out.json {rules}"));
        let written: Value = serde_json::from_str(&folder.read("out.json")).unwrap();
        (request["options"]["policy"], request["options"]["backend"]) = (policy.name().into(), "cpu".into());
        let served = server.post("/v1/placements", &request).body;
        for member in ["placements", "unplaced", "steps"] {
            assert_eq!(served[member], written[member], "{policy}: {served}");
        }
        served
    };
    Policy::ALL.iter().map(answer).collect()
}

/// One field of each entry of a list.
fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|entry| entry[field].as_str().unwrap()).collect()
}

#[test]
fn of_two_gangs_that_each_need_all_four_nodes_one_runs_and_one_holds_nothing() {
    let interleaved = (0..8).map(|n| job(format!("g{}-{n}", n % 2), json!({"gpus": 8, "gang": format!("g{}", n % 2)})));
    for answer in answers(&nodes(4), &interleaved.collect::<Vec<_>>(), json!({})) {
        assert_eq!(each(&answer["placements"], "job"), ["g0-0", "g0-2", "g0-4", "g0-6"]);
        assert_eq!(each(&answer["unplaced"], "job"), ["g1-1", "g1-3", "g1-5", "g1-7"]);
        assert!(answer.get("evictions").is_none() && answer.get("moves").is_none(), "{answer}");
    }
}

#[test]
fn a_gang_of_unequal_workers_is_placed_in_either_order() {
    for (free, needs) in [([53, 31], [30, 50]), ([53, 31], [50, 30]), ([31, 53], [30, 50])] {
        let nodes = free.map(|cpu| json!({"name": format!("has-{cpu}"), "cpu": cpu, "memory_mib": 9}));
        let jobs = needs.map(|cpu| job(format!("needs-{cpu}"), json!({"cpu": cpu, "gang": "g"})));
        for answer in answers(&nodes, &jobs, json!({})) {
            assert_eq!(
                each(&answer["placements"], "node"),
                needs.map(|cpu| if cpu == 30 { "has-31" } else { "has-53" })
            );
        }
    }
}

#[test]
fn nobody_is_evicted_when_that_would_not_let_the_job_start() {
    let running = (0..16).map(|n| {
        let priority = if n % 8 < 6 { 10 } else { 1 };
        job(
            format!("r{n}"),
            json!({"gpus": 1, "priority": priority, "node": format!("n{}", n / 8), "gpu_indices": [n % 8]}),
        )
    });
    let jobs: Vec<Value> = running.chain([job("big", json!({"gpus": 8, "priority": 10}))]).collect();
    for answer in answers(&nodes(2), &jobs, json!({"preempt": true})) {
        assert_eq!((&answer["evictions"], &answer["steps"]), (&json!([]), &json!([])));
        assert_eq!(each(&answer["unplaced"], "job"), ["big"]);
    }
}

#[test]
fn an_elastic_job_loses_one_worker_to_a_job_that_needs_the_room_of_one() {
    let node = json!({"name": "n", "cpu": 11, "memory_mib": 99});
    let workers = (0..11).map(|n| job(format!("w{n}"), json!({"gang": "elastic", "min_workers": 1, "node": "n"})));
    let jobs: Vec<Value> = workers.chain([job("urgent", json!({"priority": 1}))]).collect();
    for answer in answers(&[node], &jobs, json!({"preempt": true, "now": 40})) {
        assert_eq!(each(&answer["steps"], "action"), ["evict", "start"]);
        assert_eq!(each(&answer["evictions"], "for_job"), ["urgent"]);
        assert_eq!(answer["cooldowns"], json!([{"node": "n", "cooldown_until": 70.0}]));
    }
}

#[test]
fn a_short_job_backfills_around_a_blocked_gang_and_a_long_one_waits() {
    for (duration, backfills) in [(50, true), (200, false)] {
        let jobs = [
            job(
                "busy",
                json!({"gpus": 8, "node": "n0", "gpu_indices": [0, 1, 2, 3, 4, 5, 6, 7], "start": 0, "duration": 100}),
            ),
            job("gang", json!({"gpus": 8, "workers": 2, "submit": 0, "duration": 100, "priority": 1})),
            job("other", json!({"gpus": 8, "submit": 0, "duration": duration})),
        ];
        // The baselines reserve nothing.
        let answers = answers(&nodes(2), &jobs, json!({}));
        let answer = answers.iter().find(|answer| answer["summary"]["policy"] == "swarm").unwrap();
        assert_eq!(each(&answer["placements"], "job") == ["other"], backfills, "{answer}");
        assert_eq!(
            (&answer["reservation"]["job"], &answer["unplaced"][0]["expected_start"]),
            (&json!("gang"), &json!(100.0))
        );
        assert_eq!(answer["unplaced"][1]["reason"]["code"] == "reserved", !backfills, "{answer}");
    }
}

#[test]
fn sixty_percent_of_two_gpus_is_past_a_quota_of_one_unless_it_can_be_evicted() {
    for preemptible in [false, true] {
        let jobs = [job("a", json!({"gpus": 2, "gpu_share": 0.6, "team": "t", "preemptible": preemptible}))];
        for answer in answers(&nodes(1), &jobs, json!({"teams": [{"name": "t", "quota_gpus": 1}]})) {
            assert_eq!(answer["summary"]["placed_jobs"], usize::from(preemptible));
            let reason = &answer["unplaced"][0]["reason"];
            assert!(
                preemptible || (reason["code"] == "quota" && reason["message"].to_string().contains("1.2")),
                "{reason}"
            );
        }
    }
}

#[test]
fn a_team_takes_back_what_it_lent() {
    let borrowed =
        (0..8).map(|n| job(format!("b{n}"), json!({"gpus": 1, "team": "b", "node": "n0", "gpu_indices": [n]})));
    let jobs: Vec<Value> = borrowed.chain([job("own", json!({"gpus": 2, "team": "a"}))]).collect();
    let teams = json!([{"name": "a", "quota_gpus": 4}, {"name": "b", "quota_gpus": 4}]);
    for answer in answers(&nodes(1), &jobs, json!({"preempt": true, "teams": teams})) {
        assert_eq!(each(&answer["steps"], "action"), ["evict", "evict", "start"]);
    }
}

#[test]
fn one_move_makes_room_or_frees_a_node_and_none_is_made_past_the_budget() {
    let small =
        |n| job(format!("s{n}"), json!({"gpus": 1, "movable": true, "node": format!("n{n}"), "gpu_indices": [0]}));
    let jobs = [small(0), small(1), job("big", json!({"gpus": 8}))];
    for answer in answers(&nodes(2), &jobs, json!({"make_room_for": "big"})) {
        assert_eq!(each(&answer["steps"], "action"), ["move", "start"]);
        assert_eq!(each(&answer["moves"], "from_node"), each(&answer["placements"], "node"));
    }
    for answer in answers(&nodes(2), &jobs[..2], json!({"free_nodes": 2})) {
        assert_eq!(answer["freed_nodes"], json!(each(&answer["moves"], "from_node")));
        assert_eq!(each(&answer["steps"], "action"), ["move"]);
    }
    for answer in answers(&nodes(2), &jobs, json!({"make_room_for": "big", "max_moves": 0})) {
        assert_eq!(answer["moves"], json!([]));
    }
}

#[test]
fn tables_give_the_plan_the_expected_start_and_a_summary_of_every_eviction() {
    let folder = Folder::new();
    folder.write("nodes.csv", "name,cpu,memory_mib,gpus\nn,8,64,1\n");
    let jobs = "name,cpu,memory_mib,gpus,priority,duration,node,gpu_indices\n=low,1,1,1,0,,n,0\nhigh,1,1,1,2,90\nnext,1,1,1,1,5\n";
    folder.write("jobs.csv", jobs);
    let files = "--nodes nodes.csv --jobs jobs.csv --now 10";
    let run = folder.succeed(&format!("solve {files} --out out.csv --plan plan.csv --preempt"));
    assert!(run.stdout.contains("evict          =low from n GPU [0], for high"), "{run:#?}");
    assert_eq!(
        folder.read("plan.csv"),
        "action,job,worker,node,gpu_indices,for_job\nevict,'=low,0,n,0,high\nstart,high,0,n,0,\n"
    );
    let out = folder.read("out.csv");
    assert!(out.starts_with("job,worker,node,gpu_indices,reason\nhigh,0,n,0,\nnext,,,,"), "{out}");
    assert!(out.contains("expected to start at 100, in 90 s"), "{out}");

    folder.succeed(&format!("solve {files} --out out.csv --plan plan.json --preempt"));
    let check = |flags: &str| folder.run(&format!("check {files} --placements out.csv {flags}")).stdout;
    for (flags, verdict) in [
        ("--preempt --plan plan.csv", "valid"),
        ("--preempt --plan plan.json", "valid"),
        ("--plan plan.csv", "eviction"),
        ("--preempt", "overcommit"),
    ] {
        assert!(check(flags).starts_with(verdict), "{flags}: {}", check(flags));
    }
}

#[test]
fn a_model_gives_durations_by_command_and_over_http() {
    let folder = Folder::new();
    folder.succeed("predict train --history trace.csv --out model --features framework");
    let jobs = ["a", "b"].map(|name| job(name, json!({"gpus": 8, "user": "team-1", "framework": "pytorch"})));
    let request = json!({"nodes": nodes(1), "jobs": jobs, "options": {"predict": true}});
    folder.write("request.json", request.to_string());
    let run = folder.succeed(&format!("solve {FILES} --out - --format json --model model"));
    let written: Value = serde_json::from_str(&run.stdout).unwrap();
    assert!(written["unplaced"][0]["expected_start"].as_f64() > Some(0.0), "{written}");
    let server = Server::start(&format!("--model {}", folder.path("model").display()));
    assert_eq!(server.post("/v1/placements", &request).body["unplaced"], written["unplaced"]);
}

#[test]
fn bad_rules_are_refused_and_unknown_names_earn_a_warning() {
    let folder = Folder::new();
    folder.write("teams.csv", "name,quota_gpus\na,1\n");
    folder.write("jobs.csv", "name,cpu,memory_mib,gpus,team\nj,1,1,1,b\n");
    let solve = "solve --nodes nodes.csv --jobs jobs.csv --out out.csv";
    for (flags, message) in [
        ("--make-room-for k", "\"k\", is not among the jobs"),
        ("--make-room-for j --free-nodes 1", "cannot be used with"),
        ("--speed H100", "write MODEL=FACTOR"),
        ("--speed H100=1 --speed H100=2", "two speeds"),
        ("--checkpoint 0", "checkpoint is out of range"),
        ("--cooldown -1", "not a length of time"),
        ("--teams nodes.json", "cannot be read"),
        ("--teams teams.csv --plan teams.csv", "already uses this file"),
        ("--plan out.csv", "already uses this file"),
    ] {
        folder.refuse(&format!("{solve} {flags}"), message);
    }
    let run = folder.succeed(&format!("{solve} --teams teams.csv --speed B200=3 --speed H100=2"));
    assert!(run.stderr.contains("no quota: \"b\"\n") && run.stderr.contains("no node has: \"B200\"\n"), "{run:#?}");
}
