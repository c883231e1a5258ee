//! Slurm's other resources, its one worker to a node, and its topology.

use serde_json::{Value, json};

use super::{Answer, and, folder_with};

fn node(name: &str, gres: &str, in_use: &str) -> String {
    format!(
        "NodeName={name} CPUTot=16 RealMemory=64000 State=IDLE Gres=gpu:4{gres} GresUsed=gpu:0{in_use} Partitions=p\n"
    )
}

fn job(id: u32, fields: &str) -> String {
    format!("JobId={id} JobState=PENDING Partition=p NumCPUs=1 MinMemoryNode=1G Priority={} {fields}\n", 100 - id)
}

#[test]
fn generic_resources_are_counted_by_type_and_with_what_is_in_use() {
    let cluster = [
        node("a", ",nic:mlx:2,nic:efa:1,scratch:no_consume:1", ",nic:mlx:1"),
        job(1, "TresPerNode=gres/nic:mlx:1,gres/scratch:1"),
        job(2, "TresPerNode=gres/nic:mlx:1"),
        job(3, "TresPerNode=gres/nic:1,gres/scratch:1"),
    ];
    let answer = Answer::to(cluster.concat(), json!({"policy": "first-fit"}));
    assert_eq!(answer.started(), ["1", "3"]);
    answer.assert_waits("2", ("resource", "resource", false), "nic");
}

#[test]
fn workers_keep_their_rows_and_find_different_nodes_wherever_those_are() {
    let nodes = [node("a", ",nic:8", ""), node("b", "", ""), node("c", ",nic:8", ""), node("d", "", "")];
    let answer = Answer::to(nodes.concat() + &job(7, "NumNodes=2-2 TresPerNode=gres/gpu:1,gres/nic:1"), json!({}));
    assert_eq!((answer.started(), answer.workers_by_node()), (vec!["7@1", "7@2"], [("a", 1), ("c", 1)].into()));
}

#[test]
fn a_job_keeps_under_one_switch_or_in_one_block() {
    let switches = "SwitchName=s0 Level=0 LinkSpeed=1 Nodes=n1\nSwitchName=s1 Level=0 LinkSpeed=1 Nodes=n[2,4]\n\
        SwitchName=s2 Level=0 LinkSpeed=1 Nodes=n3\nSwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-4] Switches=s[0-2]\n";
    let blocks = "BlockName=b0 BlockIndex=0 Nodes=n1\nBlockName=b1 BlockIndex=1 Nodes=n[2,4]\n";
    for (topology, domains) in
        [(switches, json!({"slurm/switch-1": 1, "slurm/switch-0": 1})), (blocks, json!({"slurm/block": 1}))]
    {
        let nodes = ["n1", "n2", "n3", "n4"].map(|name| node(name, "", "")).concat();
        let answer = Answer::to(nodes + topology + &job(1, "NumNodes=2-2 TresPerNode=gres/gpu:4"), json!({}));
        assert_eq!((answer.nodes_of("1"), &answer.0["spans"][0]["domains"]), (vec!["n2", "n4"], &domains));
    }
}

#[test]
fn a_dependency_and_a_partition_are_told_in_plain_words() {
    let cluster = node("a", "", "") + &job(1, "Reason=Dependency") + &job(2, "").replace("=p ", "=other ");
    let answer = Answer::to(cluster, json!({}));
    answer.assert_waits("1", ("selector", "hold", false), "Slurm holds it, for the reason Dependency");
    answer.assert_waits(
        "2",
        ("selector", "partition", true),
        "it needs a node that is in the partition other, and there is none",
    );
}

#[test]
fn output_as_real_sites_print_it_is_read_whole() {
    for (cluster, started) in [
        (include_str!("../fixtures/cases/slurm-memory-not-tracked.txt"), 3),
        (include_str!("../fixtures/cases/slurm-node-count-list.txt"), 2),
        (include_str!("../fixtures/cases/slurm-cut-cpu-ids.txt"), 1),
        (include_str!("../fixtures/cases/slurm-indented-node.txt"), 2),
    ] {
        assert_eq!(Answer::to(cluster, json!({})).started().len(), started, "{cluster}");
    }
}

fn printed(list: &str, entries: Value) -> String {
    format!("{:#}\n", json!({"meta": {"plugin": {"type": ""}}, list: entries, "errors": []}))
}

/// From 23.02 on, a state is a list and most numbers are objects.
#[test]
fn json_gives_the_same_answer_as_text() {
    let running =
        "JobId=9 JobState=RUNNING Partition=p NumCPUs=2 NodeList=a Nodes=a CPU_IDs=0-1 Mem=1024 GRES=gpu:2(IDX:0,2)\n";
    let text = [
        node("a", "", ""),
        node("b", "", "").replace("IDLE", "IDLE+DRAIN"),
        running.into(),
        job(1, "TresPerNode=gres/gpu:2"),
        job(2, "TresPerNode=gres/gpu:1"),
    ];
    let expected = Answer::to(text.concat(), json!({})).0;
    assert_eq!(expected["placements"][0]["gpu_indices"], json!([1, 3]));
    for is_new in [false, true] {
        let number = |number: u32| {
            if is_new { json!({"set": true, "infinite": false, "number": number}) } else { json!(number) }
        };
        let state = |state: &str| if is_new { json!([state]) } else { json!(state) };
        let node = |name: &str, flags: Value| {
            let states = if is_new {
                json!({"state": ([&[json!("IDLE")], &flags.as_array().unwrap()[..]].concat())})
            } else {
                json!({"state": "idle", "state_flags": flags})
            };
            and(
                json!({"name": name, "cpus": 16, "real_memory": 64_000, "gres": "gpu:4", "gres_used": "gpu:0", "partitions": ["p"]}),
                states,
            )
        };
        let job = |id: u32, gpus: u32| {
            json!({
                "job_id": id, "name": "a b\nJobId=7", "job_state": state("PENDING"), "partition": "p", "cpus": number(1), "node_count": number(1),
                "memory_per_node": number(1024), "priority": number(100 - id), "tres_per_node": format!("gres/gpu:{gpus}"),
            })
        };
        let resources = match is_new {
            true => {
                json!({"nodes": {"allocation": [{"name": "a", "cpus": {"count": 2}, "memory": {"allocated": 1024}}]}})
            }
            false => json!({"allocated_nodes": [{"nodename": "a", "cpus": 2, "memory_allocated": 1024}]}),
        };
        let running = json!({"job_state": state("RUNNING"), "nodes": "a", "job_resources": resources, "gres_detail": ["gpu:2(IDX:0,2)"]});
        let nodes = printed("nodes", json!([node("a", json!([])), node("b", json!(["DRAIN"]))]));
        let answer =
            Answer::to(nodes + &printed("jobs", json!([and(job(9, 2), running), job(1, 2), job(2, 1)])), json!({})).0;
        assert_eq!([&answer["placements"], &answer["unplaced"]], [&expected["placements"], &expected["unplaced"]]);
    }
}

#[test]
fn json_keeps_a_list_of_node_counts() {
    let job = json!({"job_id": 1, "job_state": ["PENDING"], "partition": "p", "cpus": 1, "node_count": 1, "job_size_str": ["1", "3"], "tres_per_job": "gres/gpu:6"});
    let node = |name| json!({"name": name, "cpus": 16, "real_memory": 64_000, "state": ["IDLE"], "gres": "gpu:4", "partitions": ["p"]});
    let cluster = printed("nodes", json!(["a", "b", "c"].map(node))) + &printed("jobs", json!([job]));
    assert_eq!(Answer::to(cluster, json!({})).workers_by_node().len(), 3);
}

#[test]
fn sacct_json_replays() {
    let tres = json!([{"type": "cpu", "name": "", "count": 2}, {"type": "mem", "name": "", "count": 1024}, {"type": "node", "name": "", "count": 1}, {"type": "gres", "name": "gpu", "count": 4}]);
    let job = |id: u32| {
        json!({
            "job_id": id, "user": "u", "partition": "p", "state": {"current": ["COMPLETED"]}, "tres": {"requested": tres, "allocated": tres},
            "time": {"submission": 1_772_956_800, "start": 1_772_956_800, "end": 1_772_957_400, "elapsed": 600},
            "steps": [{"nodes": {"count": 1}, "tasks": {"count": 1}}],
        })
    };
    let folder = folder_with(node("a", "", ""), &json!({}));
    folder.write("sacct.json", printed("jobs", json!([job(1), job(2)])));
    let rows = folder.succeed("simulate --nodes cluster --jobs sacct.json --out -").stdout;
    assert!(rows.lines().count() == 3 && rows.contains(",1772957400,1772958000,a,0|1|2|3"), "{rows}");
}
