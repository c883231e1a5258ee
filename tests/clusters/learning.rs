//! What a cluster learns from its jobs.

use serde_json::{Value, json};

use super::{Client, and, eventually, job, nodes};
use crate::support::{Folder, Server};

#[test]
fn finished_jobs_teach_the_predictor_for_good() {
    let folder = Folder::new();
    let flags = format!("--data-dir {}", folder.path("data").display());
    let server = Server::start(&flags);
    let client = Client::of(&server);
    client.call("PUT", "", &json!({"nodes": nodes(&[1]), "options": {"predict": true}}));
    let nightly = and(job("nightly", 1.0), json!({"user": "vision"}));
    for _ in 0..5 {
        client.place("commit", std::slice::from_ref(&nightly));
        client.ok(
            "POST",
            "/completions",
            &json!({"jobs": [{"name": "nightly", "duration": "1h", "state": "COMPLETED"}]}),
        );
    }
    let median_s = |client: &Client| {
        let answer = client.ok("POST", "/predictions", &json!({"jobs": [nightly]}));
        answer["predictions"][0]["run_time_s"]["p50"].as_f64().unwrap_or_else(|| panic!("{answer}")).round()
    };
    assert_eq!(median_s(&client), 3600.0);

    drop(server);
    let server = Server::start(&flags);
    let client = Client::of(&server);
    assert_eq!(median_s(&client), 3600.0);
    client.place("commit", std::slice::from_ref(&nightly));
    assert!(client.get("/jobs/nightly")["job"]["duration"].as_f64() > Some(1800.0));
}

#[test]
fn progress_reports_set_a_running_jobs_expected_end() {
    let server = Server::start("");
    let client = Client::create(&server, &[1]);
    client.place("commit", &[job("train", 1.0)]);
    let started_s = client.get("/jobs/train")["job"]["start"].as_f64().unwrap();
    let report = |done: u32| json!({"name": "train", "done": done, "total": 1000, "at": started_s - 1000.0 + f64::from(done) * 10.0});
    let answer = client.ok(
        "POST",
        "/progress",
        &json!({"jobs": [report(0), report(50), report(100), and(report(0), json!({"name": "x"}))]}),
    );
    assert_eq!((&answer["jobs"][0]["remaining_s"], &answer["unknown"]), (&Value::Null, &json!(["x"])));

    let forecast = client.ok("POST", "/what-if", &json!({"jobs": [job("next", 1.0)]}));
    let expected_start_s = forecast["unplaced"][0]["expected_start"].as_f64().unwrap();
    assert!((expected_start_s - started_s - 9000.0).abs() < 150.0, "900 steps of 10 s are left: {answer} {forecast}");
    client.call("POST", "/progress", &json!({"jobs": [report(1001)]})).assert_problem(422, "out_of_range");
}

#[test]
fn the_swarm_retunes_on_arrivals_and_its_parameters_are_stored() {
    let folder = Folder::new();
    let flags = format!("--data-dir {}", folder.path("data").display());
    let server = Server::start(&flags);
    let client = Client::of(&server);
    client.call(
        "PUT",
        "",
        &json!({"nodes": nodes(&[8; 20]), "options": {"particles": 4, "steps": 2, "backend": "cpu"}}),
    );
    client.place("commit", &Vec::from_iter((0..300).map(|n| job(&format!("j{n}"), [0.25, 0.3, 0.7][n % 3]))));
    eventually("tuned parameters", || client.get("")["summary"]["tuned"] == true);
    let before = client.stored();
    assert_eq!((&before["options"]["parameters"]["version"], &client.get("")["version"]), (&json!(2), &json!(2)));

    drop(server);
    let server = Server::start(&flags);
    assert_eq!(Client::of(&server).stored(), before);
}

#[test]
fn a_cluster_places_with_the_parameters_of_tune_and_stores_them() {
    places_with_and_stores(include_str!("../../solver/fixtures/parameters-v2.json"));
}

#[test]
fn parameters_that_a_released_server_tuned_still_serve() {
    places_with_and_stores(include_str!("../../solver/fixtures/parameters-v1.json"));
}

fn places_with_and_stores(parameters: &str) {
    let tuned: Value = serde_json::from_str(parameters).unwrap();
    let folder = Folder::new();
    let flags = format!("--data-dir {}", folder.path("data").display());
    let server = Server::start(&flags);
    let client = Client::of(&server);
    client.call("PUT", "", &json!({"nodes": nodes(&[8; 20]), "options": {"parameters": tuned}}));
    client.place("commit", &Vec::from_iter((0..30).map(|n| job(&format!("j{n}"), [0.25, 0.3, 0.7][n % 3]))));
    assert_eq!(client.get("")["summary"]["tuned"], true);

    drop(server);
    let server = Server::start(&flags);
    assert_eq!(Client::of(&server).stored()["options"]["parameters"], tuned);
}
