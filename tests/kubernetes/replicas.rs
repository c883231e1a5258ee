//! Several replicas: forwarding, a leader that dies, one that is cut off, and one that hands over.

use std::fs::File;
use std::io::Write;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::{Cluster, PODS, Replica, hami_node, node, pod, wait_until};
use crate::kills::{Round, kill_leaders};
use crate::kubelet::{self, Kubelet};
use crate::proxy::{Link, Proxy};
use crate::{CARD_MIB, HALF};

const FAILOVER_TIME: Duration = Duration::from_secs(20);

#[test]
fn binding_resumes_after_the_leader_is_killed_in_mid_burst() {
    let Some(cluster) = Cluster::start() else { return };
    ["a", "b", "c"].iter().for_each(|name| cluster.admin.add_node(&hami_node(name, 8, CARD_MIB)));
    let [leader, follower] = [(); 2].map(|()| Replica::start(&cluster, cluster.api_port, &[]));
    assert_eq!((leader.metric("leading"), follower.metric("leading")), (1, 0));
    let stateless = json!({"nodes": [{"name": "n", "cpu": 1, "memory_mib": 1, "gpus": 0}], "jobs": []});
    assert_eq!(follower.client.post("/v1/placements", &stateless)["placements"], json!([]));

    // With no device plugin yet, each node takes one pod, and the others queue for its lock.
    let _scheduler = cluster.scheduler(&cluster.scheduler_config(follower.port));
    cluster.admin.add_pods((0..56).map(|number| pod(&format!("half-{number}"), HALF)));
    wait_until("the burst is under way", || cluster.bound("") == 3);
    assert!(follower.metric("forwarded_calls_total") > 0);
    let _kubelet = Kubelet::start(&cluster);
    wait_until("the locks turn over", || cluster.bound("") > 3);
    drop(leader);
    let killed = Instant::now();
    assert!(cluster.bound("") < 48);

    wait_until("the follower binds", || follower.metric("bindings_total") > 0);
    let gap = killed.elapsed();
    println!("binding resumed after {gap:.1?}");
    assert!(gap < FAILOVER_TIME, "{gap:?}");
    cluster.await_running("half", 48);
    let load = kubelet::load(&cluster.pods_named(""));
    assert_eq!(load.into_values().collect::<Vec<_>>(), [(CARD_MIB.into(), 100); 24]);
}

#[test]
fn a_deposed_leader_cannot_bind_and_a_stopping_one_hands_over() {
    let Some(cluster) = Cluster::start() else { return };
    cluster.admin.add_node(&node("a", 8));
    let proxy = Proxy::to(cluster.api_port);
    let (old, mut new) = (Replica::start(&cluster, proxy.port, &[]), Replica::start(&cluster, cluster.api_port, &[]));
    let [first, second] = ["first", "second"].map(|name| cluster.admin.post(PODS, &pod(name, &[("gpu", 8)])));
    let filter = |replica: &Replica, pod: &Value| {
        replica.client.post("/v1/extender/filter", &json!({"Pod": pod, "NodeNames": ["a"]}))
    };
    let bind = |replica: &Replica, pod: &Value| {
        let call = json!({"PodUID": pod["metadata"]["uid"], "Node": "a"});
        replica.client.post("/v1/extender/bind", &call)["Error"].as_str().unwrap().to_owned()
    };
    assert_eq!(filter(&old, &first)["NodeNames"], json!(["a"]));

    proxy.set(Link::Stalled);
    wait_until("the other replica serves", || new.metric("leading") == 1 && new.is_ready());
    assert!(bind(&old, &first).contains("Lease"));
    wait_until("the second pod has the room", || filter(&new, &second)["NodeNames"] == json!(["a"]));
    assert_eq!(bind(&new, &second), "");

    proxy.set(Link::Up);
    wait_until("the old leader follows", || old.metric("leading") == 0);
    assert_ne!(bind(&old, &first), "");
    assert_eq!((cluster.bound("first"), cluster.bound("second")), (0, 1));

    let lease = "/apis/coordination.k8s.io/v1/namespaces/swarmfit/leases/swarmfit";
    let holder = cluster.admin.get(lease)["spec"]["holderIdentity"].take();
    assert!(new.process.stop());
    assert_ne!(cluster.admin.get(lease)["spec"]["holderIdentity"], holder);
    wait_until("it leads again", || old.metric("leading") == 1 && old.is_ready());
    assert_eq!(filter(&old, &first)["NodeNames"], json!([]));
}

#[test]
fn a_replica_that_does_not_listen_yet_leaves_the_lease_to_others() {
    let Some(cluster) = Cluster::start() else { return };
    let pipe = cluster.path("nodes.csv");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    std::thread::scope(|scope| {
        let slow = scope.spawn(|| {
            let slow = Replica::start(&cluster, cluster.api_port, &[&format!("--nodes={}", pipe.display())]);
            slow.metric("leading")
        });
        // This returns once that replica has begun to read.
        let mut nodes = File::create(&pipe).unwrap();
        let other = Replica::start(&cluster, cluster.api_port, &[]);
        assert_eq!(other.metric("leading"), 1);
        nodes.write_all(b"name,cpu,memory_mib,gpus\na,1,1024,0\n").unwrap();
        drop(nodes);
        assert_eq!(slow.join().unwrap(), 0);
    });
}

#[test]
fn a_killed_leader_leaves_no_device_booked_twice_no_limit_passed_and_no_gang_in_part() {
    for Round { bound_at_kill, bound_in_the_end, gangs_cut, gap } in kill_leaders(1, 1).into_iter().flatten() {
        println!("{gangs_cut} gangs were cut, and a new leader served after {gap:.1?}");
        assert!(bound_in_the_end > bound_at_kill.max(20), "{bound_at_kill} and then {bound_in_the_end}");
    }
}
