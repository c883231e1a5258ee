//! Other resources, `max_per`, preferences, the topology and `min_runtime`.

use serde_json::{Value, json};

use super::{Answer, FILES, and, folder_with, job, node, running};
use crate::support::{Folder, Server};

/// Two zones of two racks of two nodes, named as `a10`: zone, rack, node. The racks' names repeat between the zones.
fn tree() -> Vec<Value> {
    let of = |at: usize| {
        let (zone, rack) = (["a", "b"][at % 2], at / 2 % 2);
        node(&format!("{zone}{rack}{}", at / 4), 8, json!({"labels": {"zone": zone, "rack": rack.to_string()}}))
    };
    (0..8).map(of).collect()
}

fn by_topology() -> Value {
    json!({"topology": ["zone", "rack"]})
}

#[test]
fn a_table_gives_resources_with_units_and_a_reason_names_the_one_that_is_short() {
    let folder = Folder::new();
    folder.write(
        "nodes.csv",
        "name,cpu,memory_mib,gpus,resources\nplain,8,64,8,\nfast,8,64,8,rdma/hca=2|hugepages-2Mi=3Gi\n",
    );
    let rows = "a,1,1,1,rdma/hca=1|hugepages-2Mi=2Gi\nb,1,1,1,hugepages-2Mi=2048Mi\nc,1,1,1,fpga=1\n";
    folder.write("jobs.csv", format!("name,cpu,memory_mib,gpus,resources\n{rows}"));
    folder.succeed("solve --nodes nodes.csv --jobs jobs.csv --out answer.json --policy first-fit");
    let answer = Answer(serde_json::from_str(&folder.read("answer.json")).unwrap());
    assert_eq!(answer.nodes_of("a"), ["fast"]);
    answer.assert_waits(
        "b",
        ("resource", "resource", false),
        "hugepages-2Mi now; the nearest, fast, has 1Gi free (needs 2Gi)",
    );
    answer.assert_waits("c", ("resource", "resource", true), "too little fpga");
}

#[test]
fn a_running_jobs_bound_holds_against_newcomers_and_a_higher_priority_evicts_it() {
    let nodes = [node("x", 2, json!({"labels": {"rack": "r"}})), node("y", 8, json!({"labels": {"rack": "r"}}))];
    let old = running("old", "x", 0, json!({"group": "db", "max_per": {"rack": 1}}));
    let jobs = [old, job("new", 8, json!({"group": "db", "priority": 1})), job("other", 1, json!({}))];
    let answer = Answer::of(&nodes, &jobs, json!({}));
    answer.assert_waits("new", ("max_per", "max_per", false), "a running job's max_per allows 1");
    assert_eq!(answer.started(), ["other"]);
    let answer = Answer::of(&nodes, &jobs, json!({"preempt": true}));
    assert_eq!((answer.each("evictions", "job"), answer.nodes_of("new")), (vec!["old"], vec!["y"]));
}

#[test]
fn max_per_counts_the_whole_gang_and_says_never_where_there_are_too_few_domains() {
    let gang = [
        job("driver", 0, json!({"gang": "g"})),
        job("ranks", 1, json!({"gang": "g", "workers": 7, "max_per": {"node": 1}})),
    ];
    assert_eq!(Answer::of(&tree(), &gang, json!({})).workers_by_node().len(), 8);
    let wide = job("wide", 1, json!({"workers": 5, "max_per": {"zone": 2, "node": 1}}));
    Answer::of(&tree(), &[wide], json!({})).assert_waits("wide", ("max_per", "max_per", true), "in each zone");
}

#[test]
fn one_weight_trades_a_preference_against_packing() {
    let nodes = [node("used", 8, json!({})), node("idle", 8, json!({"labels": {"disk": "ssd"}}))];
    let jobs = [running("old", "used", 0, json!({})), job("new", 7, json!({"prefer": {"disk": "ssd"}}))];
    for policy in ["swarm", "fgd", "best-fit", "first-fit", "hilbert", "bfe"] {
        assert_eq!(Answer::of(&nodes, &jobs, json!({"policy": policy})).nodes_of("new"), ["idle"], "{policy}");
    }
    let packing = json!({"policy": "best-fit", "preference_weight": 0.1});
    assert_eq!(Answer::of(&nodes, &jobs, packing).nodes_of("new"), ["used"]);
    let answer = Server::start("").post("/v1/queries", &json!({"nodes": nodes, "jobs": jobs})).body;
    assert_eq!(answer["matches"][0]["candidates"][0]["node"], "idle");
}

#[test]
fn small_jobs_fill_one_rack_and_leave_whole_domains_to_a_gang() {
    let mut jobs = Vec::from_iter((0..4).map(|number| job(&format!("small{number}"), 5, json!({"priority": 1}))));
    jobs.push(job("gang", 8, json!({"workers": 4})));
    let answer = Answer::of(&tree(), &jobs, by_topology());
    assert_eq!(answer.0["spans"], json!([{"job": "gang", "domains": {"zone": 1, "rack": 2}}]));
    assert!(answer.nodes_of("gang").is_sorted(), "consecutive workers are neighbours");
}

#[test]
fn a_query_and_a_stored_cluster_keep_to_the_topology() {
    let (server, mut nodes) = (Server::start(""), tree());
    nodes.retain(|node| !["a00", "a10", "b00"].contains(&node["name"].as_str().unwrap()));
    let (jobs, cluster) = ([job("gang", 8, json!({"workers": 2}))], json!({"nodes": nodes, "options": by_topology()}));
    let found =
        Answer(server.post("/v1/queries", &and(cluster.clone(), json!({"jobs": jobs}))).body["matches"][0].take());
    assert_eq!(found.each("candidates", "node"), ["b10", "b11"]);
    crate::support::wire::ask(&server, "PUT /v1/clusters/c", &[], cluster.to_string());
    for options in [json!({}), json!({"make_room_for": "gang"})] {
        let placed = server.post("/v1/clusters/c/placements", &json!({"jobs": jobs, "options": options})).body;
        assert_eq!(placed["spans"], json!([{"job": "gang", "domains": {"zone": 1, "rack": 1}}]));
    }
}

/// Kueue has left out a node whose name is also that of a domain.
#[test]
fn a_node_with_no_label_or_a_domains_name_is_used_and_is_nobodys_neighbour() {
    let nodes = [node("a", 8, json!({})), node("b", 8, json!({"labels": {"zone": "a", "rack": "a"}}))];
    let answer = Answer::of(&nodes, &[job("gang", 8, json!({"workers": 2}))], by_topology());
    assert_eq!(answer.0["spans"][0]["domains"], json!({"zone": 2, "rack": 2}));
}

#[test]
fn a_job_is_neither_evicted_nor_moved_within_its_min_runtime() {
    let nodes = [node("x", 2, json!({})), node("y", 1, json!({}))];
    let jobs = [
        running("old", "x", 0, json!({"start": 0, "min_runtime": "10m", "movable": true})),
        job("new", 2, json!({"priority": 1})),
    ];
    for means in [json!({"preempt": true}), json!({"make_room_for": "new"})] {
        let started = |now: u32| Answer::of(&nodes, &jobs, and(means.clone(), json!({"now": now}))).started().len();
        assert_eq!([599, 600].map(started), [0, 1]);
    }
    let trace = [
        job("old", 2, json!({"submit": 0, "duration": 9000, "min_runtime": 600})),
        job("new", 2, json!({"submit": 5, "duration": 1, "priority": 1})),
    ];
    let folder = folder_with(json!({"nodes": nodes, "jobs": trace}), &json!({}));
    folder.succeed(&format!("simulate {FILES} --preempt --out rows.csv"));
    let rows = crate::simulate::audit::rows(&folder.read("rows.csv"));
    assert_eq!(rows.iter().find(|row| row.job == "new").unwrap().start_ms, 600_000);
}

#[test]
fn the_checker_catches_each_broken_rule() {
    let nodes = [node("x", 8, json!({"resources": {"nic": 1}}))];
    let teams = json!({"teams": [{"name": "t", "parent": "p"}, {"name": "p", "model_limits": {"A100": 1}}]});
    for (terms, rule) in [
        (json!({"resources": {"nic": 1}}), "overcommit"),
        (json!({"max_per": {"node": 1}}), "peers"),
        (json!({"team": "t"}), "quota"),
    ] {
        let folder =
            folder_with(json!({"nodes": nodes, "jobs": [and(job("j", 1, json!({"workers": 2})), terms)]}), &teams);
        folder.write("answer.csv", "job,worker,node,gpu_indices,reason\nj,0,x,0,\nj,1,x,1,\n");
        let run = folder.run(&format!("check {FILES} --policy-file policy.json --placements answer.csv"));
        assert!(run.stdout.starts_with(&format!("{rule}: job \"j\"")), "{}", run.stdout);
    }
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let too_many = Value::from_iter((0..65).map(|number| (format!("r{number}"), 1)));
    for (terms, flags, cause) in [
        (json!({"resources": {"nic": 0.5}}), "", "no whole amount"),
        (json!({"resources": {"nic": "9Ei"}}), "", "above 10^15"),
        (json!({"resources": too_many}), "", "more than 64 entries in resources"),
        (json!({"max_per": {"node": 0}}), "", "allows no worker"),
        (json!({}), "--topology zone,row", r#"no node has the topology's level "row""#),
        (json!({}), "--topology zone,zone", "given twice"),
        (json!({}), "--usage-half-life 0", "usage_half_life is out of range"),
    ] {
        let folder = folder_with(json!({"nodes": tree(), "jobs": [job("j", 1, terms)]}), &json!({}));
        folder.refuse(&format!("solve {FILES} --out - {flags}"), cause);
    }
}
