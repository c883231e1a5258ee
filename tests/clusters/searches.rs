//! Placements that are searched for without the cluster's lock.

use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::{Client, and, job};
use crate::http::endless;
use crate::operation::await_metric;
use crate::support::wire::{receive, request};
use crate::support::{Response, Server};

const RUNNING_LONG: &str = r#"requests_running{lane="long"}"#;
const WAITING_LONG: &str = r#"requests_waiting{lane="long"}"#;

/// A server whose one long turn is taken until the connection is dropped, and a cluster with one GPU free.
fn with_the_long_turn_taken() -> (Server, Client, TcpStream) {
    let server = Server::start("--max-running 1 --max-time-limit 1h");
    let client = Client::create(&server, &[1; 501]);
    client.place("commit", &Vec::from_iter((0..500).map(|n| job(&format!("low-{n}"), 1.0))));
    let blocker = server.send_json("/v1/placements", &endless());
    await_metric(&server, RUNNING_LONG, 1.0);
    (server, client, blocker)
}

/// Sends a small body that asks for long work.
fn send_evictions(server: &Server, mode: &str, headers: &[&str]) -> TcpStream {
    let jobs = Vec::from_iter((0..200).map(|n| and(job(&format!("high-{n}"), 1.0), json!({"priority": 9}))));
    let body = json!({"mode": mode, "jobs": jobs, "options": {"preempt": true}}).to_string();
    let mut stream = server.connect();
    std::io::Write::write_all(&mut stream, &request("POST /v1/clusters/c/placements", headers, body)).unwrap();
    stream
}

#[test]
fn a_long_placement_holds_up_nobody_and_keeps_its_conditions() {
    let (server, client, blocker) = with_the_long_turn_taken();
    let headers = ["If-Match: \"2\"", "Idempotency-Key: k", "Idempotency-Key: k"];
    let streams = headers.map(|header| send_evictions(&server, "commit", &[header]));
    await_metric(&server, WAITING_LONG, 3.0);
    assert_eq!(client.place("commit", &[job("small", 1.0)]), ["small"]);

    drop(blocker);
    let [stale, first, second] = streams.map(|stream| receive(stream).0);
    stale.assert_problem(412, "stale_version");
    assert_eq!((&first.body, &first.body["version"]), (&second.body, &json!(4)));
    let is_replay = |answer: &Response| answer.head.contains("idempotent-replayed");
    assert_ne!(is_replay(&first), is_replay(&second));
    assert_eq!(first.body["evictions"].as_array().unwrap().len(), 200);
    assert_eq!(client.get("")["summary"]["running_jobs"], 501);
}

#[test]
fn a_long_placement_whose_caller_has_gone_changes_nothing() {
    let (server, client, blocker) = with_the_long_turn_taken();
    let caller = send_evictions(&server, "commit", &[]);
    await_metric(&server, WAITING_LONG, 1.0);
    drop(caller);
    await_metric(&server, WAITING_LONG, 0.0);
    drop(blocker);
    let foretold = receive(send_evictions(&server, "dry_run", &[])).0.body;
    assert_eq!((&foretold["version"], foretold["evictions"].as_array().unwrap().len()), (&json!(2), 199));
    let cluster = client.get("");
    assert_eq!((&cluster["version"], &cluster["waiting"]), (&json!(2), &json!([])));
}

#[test]
fn a_stream_of_small_changes_neither_keeps_out_an_urgent_job_nor_shares_its_gpus() {
    let server = Server::start("");
    let client = &Client::of(&server);
    client.call("PUT", "", &json!({"nodes": super::nodes(&[2; 4]), "options": {"cooldown": 0}}));
    client.place("commit", &Vec::from_iter((0..4).map(|n| job(&format!("base-{n}"), 2.0))));
    let is_over = &AtomicBool::new(false);
    let stream = |writer: u32| {
        for n in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
            client.place("commit", &[job(&format!("{writer}-{n}"), 0.5)]);
            client.ok("POST", "/releases", &json!({"jobs": [format!("{writer}-{}", n - 3)]}));
        }
    };
    let urgent = json!({"mode": "commit", "options": {"preempt": true},
        "jobs": [and(job("urgent", 2.0), json!({"priority": 9, "workers": 4}))]});
    let rounds: Vec<(Value, Value)> = std::thread::scope(|scope| {
        (0..3).for_each(|writer| drop(scope.spawn(move || stream(writer))));
        let round = |_| {
            let (answer, cluster) = (client.call("POST", "/placements", &urgent), client.call("GET", "", &Value::Null));
            client.call("DELETE", "/jobs/urgent", &Value::Null);
            (answer.body, cluster.body)
        };
        let rounds = (0..30).map(round).collect();
        is_over.store(true, Ordering::Relaxed);
        rounds
    });
    for (answer, cluster) in rounds {
        assert_eq!(answer["placements"].as_array().map(Vec::len), Some(4), "{answer}");
        assert_eq!((&cluster["summary"]["running_jobs"], &cluster["warnings"]), (&json!(1), &json!([])), "{cluster}");
    }
}
