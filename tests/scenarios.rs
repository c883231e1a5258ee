//! Faults that other GPU schedulers have shipped, under every policy.

use serde_json::{Value, json};
use swarmfit_solver::Policy;

use crate::support::Server;

/// Each policy's answer to `count` equal jobs on one node.
fn answers(node: Value, job: Value, count: usize) -> Vec<Value> {
    let named = |mut entry: Value, name: String| {
        entry["name"] = name.into();
        entry
    };
    let jobs: Vec<Value> = (0..count).map(|index| named(job.clone(), format!("job-{index}"))).collect();
    let nodes = [named(node, "node".into())];
    let server = Server::start("");
    let answer = |policy: &Policy| {
        let response =
            server.post("/v1/placements", &json!({"nodes": nodes, "jobs": jobs, "options": {"policy": policy.name()}}));
        assert_eq!(response.status, 200, "{response:#?}");
        response.body
    };
    Policy::ALL.iter().map(answer).collect()
}

fn placed_and_waiting(answer: &Value) -> (usize, usize) {
    (answer["placements"].as_array().unwrap().len(), answer["unplaced"].as_array().unwrap().len())
}

#[test]
fn a_burst_of_half_gpu_jobs_puts_two_on_each_gpu() {
    let node = json!({"cpu": 64, "memory_mib": 65536, "gpus": 8, "model": "A100"});
    for answer in answers(node, json!({"cpu": 1, "memory_mib": 1024, "gpus": 0.5}), 16) {
        let mut jobs_on_gpu = [0; 8];
        for placement in answer["placements"].as_array().unwrap() {
            jobs_on_gpu[placement["gpu_indices"][0].as_u64().unwrap() as usize] += 1;
        }
        assert_eq!(jobs_on_gpu, [2; 8]);
    }
}

#[test]
fn gpu_memory_holds_23_jobs_and_the_24th_waits() {
    let node = json!({"cpu": 64, "memory_mib": 65536, "devices": [{"model": "L40S", "memory_mib": 46068}]});
    for answer in answers(node, json!({"cpu": 1, "memory_mib": 1024, "gpu_memory_mib": 2000}), 24) {
        assert_eq!(placed_and_waiting(&answer), (23, 1));
        let reason = &answer["unplaced"][0]["reason"];
        assert_eq!((&reason["code"], &reason["permanent"]), (&json!("gpu_memory"), &json!(false)));
        assert!(reason["message"].as_str().unwrap().contains(" 68 "), "{reason}");
    }
}

#[test]
fn gibibytes_in_a_field_of_mebibytes_are_understood() {
    let node = json!({"cpu": 64, "memory_mib": 65536, "gpus": 1, "gpu_memory_mib": 32768});
    for answer in answers(node, json!({"cpu": 1, "memory_mib": "16Gi", "gpu_memory_mib": "16Gi"}), 3) {
        assert_eq!(placed_and_waiting(&answer), (2, 1));
    }
}

#[test]
fn ten_tenths_fill_a_gpu() {
    let node = json!({"cpu": 1.1, "memory_mib": 11, "gpus": 1, "gpu_memory_mib": 46068});
    for answer in answers(node, json!({"cpu": 0.1, "memory_mib": 1, "gpus": 0.1}), 11) {
        assert_eq!(placed_and_waiting(&answer), (10, 1));
    }
}

#[test]
fn of_two_gangs_that_each_need_everything_one_runs_and_one_holds_nothing() {
    let node = json!({"cpu": 64, "memory_mib": 65536, "gpus": 4});
    for answer in answers(node, json!({"cpu": 1, "memory_mib": 1, "gpus": 1, "workers": 4}), 2) {
        assert_eq!(placed_and_waiting(&answer), (4, 1));
        assert!(
            answer["placements"].as_array().unwrap().iter().all(|worker| worker["job"] != answer["unplaced"][0]["job"])
        );
    }
}
