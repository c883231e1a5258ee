//! Every way in gets the same decisions. The extender's core is held to them in its own unit tests.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{CHECKOUT, Folder, Response, Server};

const FILES: &str = "--nodes problem.json --jobs problem.json --policy-file policy.json";

#[derive(Debug, Clone, PartialEq)]
enum Verdict {
    /// Each worker's node and GPUs, sorted.
    Starts(Vec<(String, Vec<u64>)>),
    Waits {
        code: String,
        is_permanent: bool,
    },
}

type Verdicts = BTreeMap<String, Verdict>;

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).into()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

/// An idle cluster of mixed cards, and a queue with gangs, racks, priorities and teams.
fn problem(rng: &mut Rng) -> (Vec<Value>, Vec<Value>) {
    let node = |number| {
        let (model, memory_mib) = pick(rng, &[("T4", 16_384), ("A100", 40_960)]);
        json!({"name": format!("n{number}"), "cpu": pick(rng, &[16, 48]), "memory_mib": 65_536, "model": model,
            "gpus": pick(rng, &[2, 4, 8]), "gpu_memory_mib": memory_mib, "labels": {"rack": format!("r{}", number % 3)},
 "resources": {"nic": rng.u32(..4)}})
    };
    let nodes = (0..6).map(node).collect();
    let job = |number| {
        let mut job = json!({"name": format!("j{number}"), "cpu": rng.u32(1..12), "memory_mib": 1024, "priority": rng.u32(..3),
            "gpus": pick(rng, &[0.0, 0.25, 0.6, 1.0, 1.0, 2.0, 4.0, 16.0]), "team": pick(rng, &["a", "b"])});
        match rng.u32(..12) {
            0 => job["workers"] = 3.into(),
            1 => (job["workers"], job["require_same"]) = (rng.u32(2..6).into(), "rack".into()),
            2 => job["models"] = json!([pick(rng, &["T4", "H100"])]),
            3 => job["resources"] = json!({"nic": rng.u32(1..5)}),
            4 => (job["workers"], job["max_per"]) = (rng.u32(2..5).into(), json!({pick(rng, &["node", "rack"]): 1})),
            5 => (job["group"], job["max_per"]) = ("apart".into(), json!({"node": 1})),
            6 => job["prefer"] = json!({"rack": "r1"}),
            _ => {}
        }
        job
    };
    (nodes, (0..24).map(job).collect())
}

fn waits(entry: &Value) -> (String, Verdict) {
    let reason = &entry["reason"];
    (text(&entry["job"]), Verdict::Waits { code: text(&reason["code"]), is_permanent: reason["permanent"] == true })
}

fn starts(workers: impl Iterator<Item = (String, String, Vec<u64>)>) -> Verdicts {
    let mut places: BTreeMap<String, Vec<_>> = BTreeMap::new();
    workers.for_each(|(job, node, gpus)| places.entry(job).or_default().push((node, gpus)));
    places.values_mut().for_each(|places| places.sort());
    places.into_iter().map(|(job, places)| (job, Verdict::Starts(places))).collect()
}

fn verdicts(answer: &Value) -> Verdicts {
    let gpus = |worker: &Value| list(&worker["gpu_indices"]).iter().filter_map(Value::as_u64).collect();
    let mut all =
        starts(list(&answer["placements"]).iter().map(|own| (text(&own["job"]), text(&own["node"]), gpus(own))));
    all.extend(list(&answer["unplaced"]).iter().map(waits));
    all
}

fn without_gpus(mut verdicts: Verdicts) -> Verdicts {
    for verdict in verdicts.values_mut() {
        if let Verdict::Starts(places) = verdict {
            places.iter_mut().for_each(|place| place.1.clear());
        }
    }
    verdicts
}

fn json_of(folder: &Folder, arguments: &str) -> Value {
    serde_json::from_str(&folder.succeed(arguments).stdout).unwrap()
}

fn solve(folder: &Folder, flags: &str) -> Value {
    folder.succeed(&format!("solve {FILES} --out out.json {flags}"));
    serde_json::from_str(&folder.read("out.json")).unwrap()
}

/// What starts at once in a replay in which all come together, and what never runs.
fn replay(folder: &Folder, nodes: &[Value], jobs: &[Value]) -> (Verdicts, u64) {
    let timed = |job: &Value| {
        let mut job = job.clone();
        (job["submit"], job["duration"]) = (0.into(), 100.into());
        job
    };
    folder.write("problem.json", json!({"nodes": nodes, "jobs": Vec::from_iter(jobs.iter().map(timed))}).to_string());
    // With no limits stated, the policy knows as little of run times as the others do.
    let figures = json_of(folder, &format!("simulate {FILES} --run-times requested --out rows.csv --json"));
    let rows = crate::simulate::audit::rows(&folder.read("rows.csv")).into_iter().filter(|row| row.start_ms == 0);
    let started = starts(rows.map(|row| (row.job, row.node, row.gpus.iter().map(|&gpu| gpu as u64).collect())));
    (started, list(&figures["runs"][0]["never_ran"]).len() as u64)
}

#[test]
fn every_driver_gives_the_same_verdicts_and_those_that_book_the_same_places() {
    let (folder, server) = (Folder::new(), Server::start(""));
    for seed in 0..12 {
        println!("seed {seed}");
        let (nodes, jobs) = problem(&mut Rng::with_seed(seed));
        let teams = json!([{"name": "a", "limit_gpus": 9, "parent": "all"}, {"name": "all", "limit_gpus": 20},
            {"name": "b", "weight": 2, "parent": "all", "model_limits": {"A100": 5}}]);
        let policy = ["swarm", "swarm", "swarm", "fgd", "swarm", "best-fit"][seed as usize % 6];
        let mut options = json!({"policy": policy, "backend": "cpu", "teams": teams});
        if seed % 4 > 1 {
            options["topology"] = json!(["rack"]);
        }
        folder.write("problem.json", json!({"nodes": nodes, "jobs": jobs}).to_string());
        if seed % 2 == 0 {
            folder.write("policy.json", options.to_string());
            solve(&folder, "--steps 3 --particles 8 --save-params tuned.json");
            options["parameters"] = serde_json::from_str(&folder.read("tuned.json")).unwrap();
        }
        options["steps"] = 0.into();
        folder.write("policy.json", options.to_string());
        let expected = verdicts(&solve(&folder, ""));
        let is_permanent = |verdict: &&Verdict| matches!(verdict, Verdict::Waits { is_permanent: true, .. });

        let request = json!({"nodes": nodes, "jobs": jobs, "options": options});
        assert_eq!(verdicts(&server.post("/v1/placements", &request).body), expected, "over HTTP");

        let (cluster, description) =
            (format!("/v1/clusters/c{seed}"), json!({"nodes": nodes, "options": options}).to_string());
        let length = format!("Content-Length: {}", description.len());
        assert_eq!(
            Response::read(server.send(&format!("PUT {cluster}"), &[&length], description.as_bytes())).status,
            201
        );
        for mode in ["dry_run", "commit"] {
            let stored = server.post(&format!("{cluster}/placements"), &json!({"jobs": jobs, "mode": mode}));
            assert_eq!(verdicts(&stored.body), expected, "a stored cluster's {mode}");
        }

        let advice = json_of(&folder, &format!("advise {FILES} --json"));
        let workers = |start: &Value| {
            Vec::from_iter(list(&start["nodes"]).iter().map(|node| (text(&start["job"]), text(node), vec![])))
        };
        let mut advised = starts(list(&advice["starts"]).iter().flat_map(workers));
        advised.extend(list(&advice["waiting"]).iter().map(waits));
        assert_eq!(advised, without_gpus(expected.clone()), "advise");

        let queried = server.post("/v1/queries", &request).body;
        let refused = Verdicts::from_iter(list(&queried["unplaced"]).iter().map(waits));
        for job in &jobs {
            let alone = server.post("/v1/placements", &json!({"nodes": nodes, "jobs": [job], "options": options})).body;
            assert_eq!(
                refused.get(&text(&job["name"])),
                alone["unplaced"].get(0).map(waits).map(|own| own.1).as_ref(),
                "{job}"
            );
        }

        let (started, never_ran) = replay(&folder, &nodes, &jobs);
        assert_eq!(never_ran as usize, expected.values().filter(is_permanent).count());
        assert_eq!(
            started,
            expected.into_iter().filter(|own| matches!(own.1, Verdict::Starts(_))).collect(),
            "a replay"
        );
    }
}

#[test]
fn a_term_that_changes_nothing_changes_no_answer() {
    let folder = Folder::new();
    folder.write("policy.json", json!({"backend": "cpu", "steps": 3, "particles": 8}).to_string());
    for (seed, flags) in
        (0..).zip(["", "--refine 5", "--window 1", "--window 7", "--steps 0", "--policy fgd", "--policy bfe"])
    {
        let (nodes, mut jobs) = problem(&mut Rng::with_seed(seed));
        let terms = ["priority", "team", "require_same", "resources", "max_per", "group", "prefer"];
        jobs.iter_mut().for_each(|job| job.as_object_mut().unwrap().retain(|name, _| !terms.contains(&name.as_str())));
        let answer = |term: Value, more_flags: &str| {
            let mut jobs = jobs.clone();
            jobs.iter_mut().for_each(|job| job.as_object_mut().unwrap().extend(term.as_object().unwrap().clone()));
            folder.write("problem.json", json!({"nodes": nodes, "jobs": jobs}).to_string());
            let answer = solve(&folder, &format!("{flags} {more_flags}"));
            [answer["placements"].clone(), answer["unplaced"].clone()]
        };
        let plain = answer(json!({}), "");
        for term in [
            json!({"priority": 1}),
            json!({"team": "all"}),
            json!({"submit": 5}),
            json!({"movable": true}),
            json!({"group": "g"}),
            json!({"min_runtime": 60}),
            json!({"prefer": {"rack": "none"}}),
        ] {
            assert_eq!(answer(term.clone(), ""), plain, "{flags} {term}");
        }
        assert_eq!(answer(json!({}), "--max-moves 11 --preempt"), plain, "{flags}");
    }
}

pub fn case(name: &str) -> String {
    std::fs::read_to_string(format!("{CHECKOUT}/tests/fixtures/cases/{name}.json")).unwrap()
}

#[test]
fn a_team_at_its_limit_makes_way_for_its_own_urgent_job() {
    let answer = Server::start("").post("/v1/placements", &case("evict-at-team-limit")).body;
    assert_eq!((&answer["evictions"][0]["job"], &answer["placements"][0]["job"]), (&json!("low"), &json!("high")));
}

#[test]
fn a_gang_finds_the_one_rack_of_twelve_that_can_be_cleared() {
    let answer = Server::start("").post("/v1/placements", &case("twelfth-rack")).body;
    assert_eq!(
        verdicts(&answer)["gang"],
        Verdict::Starts(["n11-0", "n11-1"].map(|node| (node.into(), vec![0])).into())
    );
}

#[test]
fn a_query_offers_a_gang_only_racks_that_hold_it() {
    let (server, mut request) = (Server::start(""), serde_json::from_str::<Value>(&case("query-one-rack")).unwrap());
    let never = Verdict::Waits { code: "topology".into(), is_permanent: true };
    assert_eq!(waits(&server.post("/v1/queries", &request).body["unplaced"][0]).1, never);

    (request["nodes"][2]["labels"]["rack"], request["jobs"][0]["workers"]) = ("r3".into(), 2.into());
    for k in [1, 4] {
        request["options"] = json!({ "k": k });
        let answer = server.post("/v1/queries", &request).body;
        let nodes = Vec::from_iter(list(&answer["matches"][0]["candidates"]).iter().map(|own| text(&own["node"])));
        assert!(nodes.len() == k.min(2) && nodes.iter().all(|node| ["n2", "n3"].contains(&node.as_str())), "{answer}");
    }
}
