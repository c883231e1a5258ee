//! `swarmfit query` and `POST /v1/queries`.

use serde_json::{Value, json};

use crate::support::{Folder, Server};

const QUERIES: &str = "/v1/queries";
const QUERY: &str = "query --nodes nodes.csv --jobs jobs.csv";

fn request(options: Value) -> Value {
    let device = |uuid| json!({"model": "A100", "memory_mib": 40_960, "uuid": uuid});
    let job = |name, gpus| json!({"name": name, "cpu": 4, "memory_mib": 1024, "gpus": gpus});
    json!({
        "nodes": [
            {"name": "large", "cpu": 8, "memory_mib": 2048, "devices": [device("GPU-a"), device("GPU-b")]},
            {"name": "=snug", "cpu": 4, "memory_mib": 1024, "gpus": 1, "model": "A100"},
        ],
        "jobs": [job("first", 1), job("second", 1), job("huge", 4)],
        "options": options,
    })
}

#[test]
fn each_job_gets_its_best_nodes_and_nothing_is_reserved() {
    let server = Server::start("");
    for mode in ["indexed", "exact"] {
        let body = server.post(QUERIES, &request(json!({"k": 5, "mode": mode}))).body;
        let candidates = json!([
            {"node": "=snug", "gpu_indices": [0], "score": 0},
            {"node": "large", "gpu_indices": [0], "gpu_uuids": ["GPU-a"], "score": 8192 * 8192 + 2 * 1024 * 1024},
        ]);
        let matches = json!([{"job": "first", "candidates": candidates}, {"job": "second", "candidates": candidates}]);
        assert_eq!(body["matches"], matches);
        let unplaced = &body["unplaced"][0];
        assert_eq!((&unplaced["job"], &unplaced["reason"]["code"]), (&json!("huge"), &json!("gpu_count")));
        assert_eq!((&body["summary"]["mode"], &body["summary"]["matched_jobs"]), (&json!(mode), &json!(2)));
    }
}

#[test]
fn bad_options_are_problems() {
    let server = Server::start("");
    for options in [json!({"k": 0}), json!({"k": 65}), json!({"k": -1}), json!({"mode": "near"}), json!({"sead": 1})] {
        let response = server.post(QUERIES, &request(options.clone()));
        assert!((400..500).contains(&response.status), "{options}: {response:?}");
        assert!(response.head.contains("application/problem+json"));
    }
    server.get(QUERIES).assert_problem(405, "method_not_allowed");
}

#[test]
fn the_command_writes_a_row_for_each_candidate_and_keeps_names_text() {
    let folder = Folder::new();
    folder.write("both.json", request(json!({})).to_string());
    let run = folder.succeed("query --nodes both.json --jobs both.json -k 1 --out -");
    let rows: Vec<&str> = run.stdout.lines().collect();
    assert_eq!(rows[..3], ["job,rank,node,gpu_indices,score,reason", "first,0,'=snug,0,0,", "second,0,'=snug,0,0,"]);
    assert!(rows.len() == 4 && rows[3].starts_with("huge,,,,,") && rows[3].contains("never (gpu_count)"), "{rows:?}");
    assert!(run.stderr.contains("2 of 3 jobs"));

    folder.succeed(&format!("{QUERY} --mode exact --out best.json"));
    let answer: Value = serde_json::from_str(&folder.read("best.json")).unwrap();
    assert_eq!(answer["matches"][0]["candidates"].as_array().unwrap().len(), 3);
}

#[test]
fn the_command_refuses_bad_flags_and_spares_its_input() {
    let folder = Folder::new();
    folder.refuse(&format!("{QUERY} --out out.csv --k 0"), "give a number from 1 to 64");
    folder.refuse(&format!("{QUERY} --out out.csv --mode near"), "use one of indexed, exact");
    folder.refuse(&format!("{QUERY} --out jobs.csv"), "jobs.csv");
    assert!(!folder.path("out.csv").exists());
}
