//! What the routes do to a cluster.

use serde_json::{Value, json};

use super::{Client, and, eventually, job, nodes};
use crate::support::{Folder, Server};

const NONE: [&str; 0] = [];

#[test]
fn sixteen_callers_at_once_put_two_halves_on_each_gpu() {
    let server = Server::start("");
    let client = &Client::create(&server, &[8]);
    let placed: usize = std::thread::scope(|scope| {
        let callers =
            Vec::from_iter((0..20).map(|n| scope.spawn(move || client.place("commit", &[job(&format!("j{n}"), 0.5)]))));
        callers.into_iter().map(|caller| caller.join().unwrap().len()).sum()
    });
    let cluster = client.get("");
    let workers = cluster["nodes"][0]["devices"].as_array().unwrap().iter().map(|gpu| gpu["workers"].as_u64().unwrap());
    assert_eq!((placed, Vec::from_iter(workers)), (16, vec![2; 8]));
    assert_eq!(
        (&cluster["summary"]["gpu_allocated_percent"], &cluster["summary"]["waiting_jobs"]),
        (&json!(100.0), &json!(4))
    );
    assert_eq!(cluster["waiting"][0]["reason"]["code"], "gpu_share");
}

#[test]
fn a_dry_run_books_nothing_and_a_hold_books_until_it_expires_or_is_committed() {
    let server = Server::start("");
    let client = Client::create(&server, &[2]);
    assert_eq!(client.place("dry_run", &[job("a", 2.0)]), ["a"]);
    assert_eq!(client.get("")["version"], 1);

    client.ok("POST", "/placements", &json!({"mode": "hold", "hold_for": 0.05, "jobs": [job("brief", 2.0)]}));
    eventually("the hold expire", || client.place("dry_run", &[job("a", 2.0)]) == ["a"]);
    client.call("POST", "/commits", &json!({"jobs": ["brief"]})).assert_problem(409, "not_held");

    let held = client.ok(
        "POST",
        "/placements",
        &json!({"mode": "hold", "hold_for": "1h", "jobs": [job("a", 1.0), job("b", 1.0)]}),
    );
    assert_eq!(client.place("commit", &[job("c", 1.0)]), NONE);
    assert_eq!(client.get("/jobs/a")["state"], "held");
    client
        .call("POST", "/placements", &json!({"mode": "commit", "jobs": [job("b", 0.5)]}))
        .assert_problem(409, "job_exists");
    let by_name = client.ok("POST", "/commits", &json!({"jobs": ["a", "a"]}));
    assert_eq!(by_name["placements"].as_array().unwrap().len(), 1);
    let by_request = client.ok("POST", "/placements", &json!({"mode": "commit", "jobs": [job("b", 1.0)]}));
    assert_eq!(json!([by_name["placements"][0], by_request["placements"][0]]), held["placements"]);
    assert_eq!(client.get("")["summary"]["running_jobs"], 2);

    let released = client.ok("POST", "/releases", &json!({"jobs": ["a", "never"]}));
    assert_eq!((&released["released_jobs"], &released["unknown"]), (&json!(1), &json!(["never"])));
    assert_eq!(client.place("commit", &[job("c", 1.0)]), ["c"]);
    assert_eq!(client.get("")["waiting"], json!([]));
}

#[test]
fn a_retry_gets_the_first_answer_and_a_stale_view_is_refused() {
    let server = Server::start("");
    let client = Client::create(&server, &[2]);
    let request = json!({"mode": "commit", "jobs": [job("a", 1.0)]});
    let first = client.with("Idempotency-Key: k", "POST", "/placements", &request);
    client.ok("DELETE", "/jobs/a", &Value::Null);
    let again = client.with("Idempotency-Key: k", "POST", "/placements", &request);
    assert_eq!((again.status, &again.body), (200, &first.body));
    assert!(again.head.contains("idempotent-replayed: true") && again.head.contains("etag: \"2\""), "{again:#?}");
    assert_eq!(client.get("/jobs")["jobs"], json!([]));
    let other = json!({"mode": "commit", "jobs": [job("b", 1.0)]});
    client.with("Idempotency-Key: k", "POST", "/placements", &other).assert_problem(422, "idempotency_key_reused");

    client.with("If-Match: \"2\"", "POST", "/placements", &other).assert_problem(412, "stale_version");
    assert_eq!(client.with("If-Match: \"3\"", "POST", "/placements", &other).body["version"], 4);
    client.with("If-None-Match: *", "PUT", "", &json!({"nodes": []})).assert_problem(412, "stale_version");

    client.ok("DELETE", "", &Value::Null);
    client.call("GET", "", &Value::Null).assert_problem(404, "unknown_cluster");
    assert_eq!(server.get("/v1/clusters").body, json!({"clusters": []}));
    assert!(client.call("PUT", "", &json!({"nodes": []})).body["version"].as_u64() > Some(4));
}

#[test]
fn nodes_come_and_go_and_no_job_is_lost_unasked() {
    let server = Server::start("");
    let client = Client::create(&server, &[2]);
    client.place("commit", &[job("team/a b", 2.0)]);
    for shrunk in [json!([]), json!(nodes(&[1]))] {
        client.call("PUT", "", &json!({ "nodes": shrunk })).assert_problem(409, "node_in_use");
    }
    client.call("DELETE", "/nodes/n0", &Value::Null).assert_problem(409, "node_in_use");
    client.call("DELETE", "/nodes/n9", &Value::Null).assert_problem(404, "unknown_node");
    assert_eq!(client.get("")["version"], 2);

    assert_eq!(client.ok("POST", "/nodes", &json!({"nodes": nodes(&[4, 1])}))["node_count"], 2);
    assert_eq!(client.ok("POST", "/nodes/n0/drain", &Value::Null)["jobs"], json!(["team/a b"]));
    assert_eq!(client.place("dry_run", &[job("b", 2.0)]), NONE);
    client.ok("DELETE", "/nodes/n0/drain", &Value::Null);
    assert_eq!(client.place("dry_run", &[job("b", 2.0)]), ["b"]);

    let starved = client.ok("POST", "/nodes", &json!({"nodes": [and(nodes(&[4]).remove(0), json!({"cpu": 0.5}))]}));
    assert!(starved["warnings"][0].as_str().unwrap().contains("overcommitted"));
    assert_eq!(client.get("/jobs/team%2Fa%20b")["placements"][0]["node"], "n0");
    assert_eq!(client.ok("DELETE", "/nodes/n0?evict=true", &Value::Null)["evicted"], json!(["team/a b"]));
    assert_eq!(client.get("")["summary"]["gpus"], 1);
}

#[test]
fn a_bad_batch_places_none_of_its_jobs_and_names_the_fault() {
    let server = Server::start("");
    let client = Client::create(&server, &[8]);
    let faults = [
        (job("good", 1.0), "duplicate_name"),
        (job("a#1", 1.0), "invalid_value"),
        (job("b", 1.5), "invalid_gpu_request"),
        (and(job("b", 1.0), json!({"node": "n0", "gpu_indices": [0]})), "invalid_running_job"),
        (and(job("b", 1.0), json!({"gang": "g", "min_workers": 2})), "invalid_value"),
        (and(job("b", 1.0), json!({"colour": "red"})), "unknown_field"),
    ];
    for (bad, code) in faults {
        client
            .call("POST", "/placements", &json!({"mode": "commit", "jobs": [job("good", 1.0), bad]}))
            .assert_problem(422, code);
    }
    client.call("POST", "/placements", &json!({"mode": "book", "jobs": []})).assert_problem(422, "invalid_option");
    client.call("GET", "/jobs?limit=0", &Value::Null).assert_problem(400, "invalid_query");
    server.get("/v1/clusters/a%22b").assert_problem(400, "invalid_path");
    assert_eq!(client.get("")["version"], 1);
}

#[test]
fn evictions_happen_only_when_asked_for_and_are_carried_out() {
    let server = Server::start("");
    let client = Client::create(&server, &[1]);
    client.place("commit", &[job("low", 1.0)]);
    let jobs = [and(job("high", 1.0), json!({"priority": 9}))];
    assert_eq!(client.place("commit", &jobs), NONE);
    for (mode, left) in [("dry_run", "low"), ("commit", "high")] {
        let answer =
            client.ok("POST", "/placements", &json!({"mode": mode, "jobs": jobs, "options": {"preempt": true}}));
        assert_eq!((&answer["evictions"][0]["job"], &answer["placements"][0]["job"]), (&json!("low"), &json!("high")));
        assert_eq!(client.get("/jobs")["jobs"][0]["job"]["name"], left);
    }
}

#[test]
fn questions_see_the_bookings_and_change_nothing() {
    let server = Server::start("");
    let client = Client::create(&server, &[2, 1]);
    client.place("commit", &[and(job("a", 2.0), json!({"duration": "1h"}))]);
    let query = client.ok("POST", "/queries", &json!({"jobs": [job("one", 1.0), job("two", 2.0)]}));
    assert_eq!(
        (&query["matches"][0]["candidates"][0]["node"], &query["unplaced"][0]["job"]),
        (&json!("n1"), &json!("two"))
    );

    let what_if = |change| client.ok("POST", "/what-if", &and(json!({"jobs": [job("two", 2.0)]}), change));
    let started_s = client.get("/jobs/a")["job"]["start"].as_f64().unwrap();
    assert!((what_if(json!({}))["unplaced"][0]["expected_start"].as_f64().unwrap() - started_s - 3600.0).abs() < 0.01);
    assert_eq!(what_if(json!({"release": ["a"]}))["placements"][0]["node"], "n0");
    assert_eq!(what_if(json!({"nodes": nodes(&[2, 2])}))["placements"][0]["node"], "n1");
    assert_eq!(what_if(json!({"remove_nodes": ["n0"]}))["summary"]["unplaced_jobs"], 2);
    assert_eq!(client.get("")["version"], 2);
}

#[test]
fn jobs_are_listed_a_page_at_a_time() {
    let server = Server::start("");
    let client = Client::create(&server, &[8]);
    client.place("commit", &["a", "b", "c"].map(|name| job(name, 1.0)));
    let first = client.get("/jobs?limit=2&node=n0");
    let rest = client.get(&format!("/jobs?after={}", first["next"]));
    assert_eq!(
        (first["jobs"].as_array().unwrap().len(), &rest["jobs"][0]["job"]["name"], &rest["next"]),
        (2, &json!("c"), &Value::Null)
    );
}

#[test]
fn a_snapshot_is_solved_replayed_and_restored() {
    let (server, folder) = (Server::start(""), Folder::new());
    let client = Client::of(&server);
    client.call(
        "PUT",
        "",
        &json!({"nodes": nodes(&[2, 2, 1]), "options": {"teams": [{"name": "t", "limit_gpus": 4}]}}),
    );
    client.place("commit", &[and(job("train", 2.0), json!({"workers": 2, "team": "t", "user": "u", "duration": 600}))]);
    client.place("hold", &[job("held", 0.25), and(job("waits", 2.0), json!({"duration": 60}))]);
    let snapshot = client.get("/snapshot");
    folder.write("snapshot.json", snapshot.to_string());

    folder.succeed("solve --nodes snapshot.json --jobs snapshot.json --out placed.csv");
    assert!(folder.read("placed.csv").contains("waits,,,,"));
    folder.succeed("simulate --nodes snapshot.json --jobs snapshot.json --out replay.csv");
    assert_eq!(folder.read("replay.csv").lines().count(), 5);
    assert_eq!(server.post("/v1/placements", &snapshot).body["unplaced"][0]["job"], "waits");

    let other_server = Server::start("");
    let restored = Client::of(&other_server);
    assert_eq!(restored.call("PUT", "", &snapshot).status, 201);
    assert_eq!(restored.stored(), client.stored());
    assert_eq!(restored.get("/jobs/waits")["state"], "waiting");
    restored.ok("DELETE", "/jobs/train", &Value::Null);
    assert_eq!(restored.place("commit", &[job("a", 2.0), job("b", 2.0)]), ["a", "b"]);
}

#[test]
fn a_read_only_token_may_ask_and_may_not_change() {
    let folder = Folder::new();
    folder.write("write", "a-token-that-may-write");
    folder.write("read", "a-token-that-may-read");
    let [write, read] = ["write", "read"].map(|name| folder.path(name).display().to_string());
    let server = Server::start(&format!("--token-file {write} --read-token-file {read}"));
    let client = Client::of(&server);
    client.with("Authorization: Bearer a-token-that-may-write", "PUT", "", &json!({"nodes": nodes(&[1])}));
    let as_reader = |path, body| client.with("Authorization: Bearer a-token-that-may-read", "POST", path, &body);
    for (path, body) in [
        ("/placements", json!({"mode": "dry_run", "jobs": []})),
        ("/queries", json!({"jobs": []})),
        ("/what-if", json!({})),
    ] {
        assert_eq!(as_reader(path, body).status, 200, "{path}");
    }
    for mode in ["hold", "commit"] {
        as_reader("/placements", json!({"mode": mode, "jobs": [job("a", 1.0)]})).assert_problem(403, "read_only");
    }
    for path in ["/commits", "/releases", "/completions", "/progress", "/nodes", "/nodes/n0/drain"] {
        as_reader(path, json!({"jobs": []})).assert_problem(403, "read_only");
    }
}

#[test]
fn a_starving_job_is_booked_with_the_cpu_that_it_is_granted() {
    let server = Server::start("");
    let client = Client::create(&server, &[2]);
    let pipeline = json!({"batch_size": 100, "produce_fixed_ms": 0, "produce_item_ms": 8, "serve_fixed_ms": 0, "serve_item_ms": 1});
    let starving = and(job("a", 1.0), json!({"pipeline": pipeline, "max_cpu": 16, "duration": 800}));
    for mode in ["hold", "commit"] {
        assert_eq!(
            client.ok("POST", "/placements", &json!({"mode": mode, "jobs": [starving]}))["placements"][0]["cpu"],
            8.0
        );
    }
    assert_eq!(
        (&client.get("")["nodes"][0]["cpu_used"], &client.get("/jobs/a")["job"]["duration"]),
        (&json!(8.0), &json!(100.0))
    );
    let flagged = and(job("b", 1.0), json!({ "pipeline": pipeline }));
    let answer = client.ok("POST", "/placements", &json!({"mode": "commit", "jobs": [flagged]}));
    assert!(answer["warnings"][0].as_str().unwrap().contains("idle 88%"), "{answer}");

    let (other_server, snapshot) = (Server::start(""), client.get("/snapshot"));
    Client::of(&other_server).call("PUT", "", &snapshot);
    assert_eq!(Client::of(&other_server).stored(), client.stored());
}
