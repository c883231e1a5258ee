//! The rules that real clusters run under, from the command line. The checker must pass every answer.

mod claims;
mod kubernetes;
mod moves;
mod placement;
mod slurm;
mod teams;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::Folder;

const FILES: &str = "--nodes cluster --jobs cluster";

/// An object with these members added.
fn and(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

fn node(name: &str, gpus: u32, more: Value) -> Value {
    and(json!({"name": name, "cpu": 64, "memory_mib": 65_536, "gpus": gpus, "model": "A100"}), more)
}

fn job(name: &str, gpus: u32, more: Value) -> Value {
    and(json!({"name": name, "cpu": 1, "memory_mib": 1, "gpus": gpus}), more)
}

/// A job on one GPU of a node.
fn running(name: &str, node: &str, gpu: u32, more: Value) -> Value {
    and(job(name, 1, json!({"node": node, "gpu_indices": [gpu]})), more)
}

fn folder_with(cluster: impl ToString, options: &Value) -> Folder {
    let folder = Folder::new();
    folder.write("cluster", cluster.to_string());
    folder.write("policy.json", options.to_string());
    folder
}

struct Answer(Value);

impl Answer {
    #[track_caller]
    fn to(cluster: impl ToString, options: Value) -> Self {
        let folder = folder_with(cluster, &and(json!({"steps": 0, "backend": "cpu"}), options));
        folder.succeed(&format!("solve {FILES} --policy-file policy.json --out answer.json"));
        folder.succeed(&format!("check {FILES} --policy-file policy.json --placements answer.json"));
        Self(serde_json::from_str(&folder.read("answer.json")).unwrap())
    }

    #[track_caller]
    fn of(nodes: &[Value], jobs: &[Value], options: Value) -> Self {
        Self::to(json!({"nodes": nodes, "jobs": jobs}), options)
    }

    /// One member of each entry of a list.
    fn each(&self, list: &str, member: &str) -> Vec<&str> {
        self.0[list].as_array().into_iter().flatten().map(|entry| entry[member].as_str().unwrap()).collect()
    }

    fn started(&self) -> Vec<&str> {
        self.each("placements", "job")
    }

    fn nodes_of(&self, job: &str) -> Vec<&str> {
        let workers = self.started().into_iter().zip(self.each("placements", "node"));
        workers.filter(|worker| worker.0 == job).map(|worker| worker.1).collect()
    }

    fn workers_by_node(&self) -> BTreeMap<&str, usize> {
        let mut counts = BTreeMap::new();
        self.each("placements", "node").into_iter().for_each(|node| *counts.entry(node).or_default() += 1);
        counts
    }

    /// A waiting job has this code and rule, is permanent or not, and says these words.
    #[track_caller]
    fn assert_waits(&self, job: &str, (code, rule, permanent): (&str, &str, bool), words: &str) {
        let at = self.each("unplaced", "job").iter().position(|name| *name == job);
        let reason = &self.0["unplaced"][at.unwrap_or_else(|| panic!("{job} does not wait: {}", self.0))]["reason"];
        assert!(reason["code"] == code && reason["rule"] == rule && reason["permanent"] == permanent, "{reason}");
        assert!(reason["message"].as_str().unwrap().contains(words), "{reason}");
    }
}
