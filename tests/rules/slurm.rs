//! Slurm's other resources, its one worker to a node, and its topology.

use serde_json::json;

use super::Answer;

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
