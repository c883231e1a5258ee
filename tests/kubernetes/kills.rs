//! Kills the leader in mid-burst, and audits GPUs, devices, limits and gangs with none of swarmfit's code.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use axum::http::Request;
use futures_util::StreamExt;
use kube::core::WatchEvent;
use serde_json::{Value, json};

use crate::harness::{self, CLAIMS, Cluster, DRA, PODS, RUNTIME, Replica, TEAM, labelled, name, node_of, wait_until};
use crate::kubelet::Kubelet;
use crate::proxy::Proxy;

const TEAMS: [&str; 3] = ["red", "green", "blue"];
/// Of 64 GPUs, half of which a device plugin serves.
const LIMIT_GPUS: u64 = 20;
const GANG_SIZE: usize = 3;
const GANG: &str = "swarmfit.io/gang";
/// More than the scheduler's longest backoff.
const QUIET_TIME: Duration = Duration::from_secs(5);

/// What one kill saw.
#[derive(Debug)]
pub struct Round {
    pub bound_at_kill: usize,
    pub bound_in_the_end: usize,
    /// The gangs of which only a part was bound when the leader died.
    pub gangs_cut: usize,
    pub gap: Duration,
}

/// Lone pods and gangs, each by a plain request or a claim, well beyond every limit.
fn burst(cluster: &Cluster, random: &mut fastrand::Rng, round: usize) -> Vec<Value> {
    let mut pods = Vec::new();
    for number in 0..36 {
        let (group, gpus, has_claim) = (format!("r{round}-{number}"), random.u32(1..=2), random.bool());
        let limits: &[(&str, u32)] = if has_claim { &[] } else { &[("gpu", gpus)] };
        let size = if random.bool() { GANG_SIZE } else { 1 };
        for mut pod in (0..size)
            .map(|at| if size > 1 { harness::member(&group, at, size, limits) } else { harness::pod(&group, limits) })
        {
            if has_claim {
                cluster.admin.post(CLAIMS, &harness::add_claim(&mut pod, gpus, ""));
            }
            pods.push(labelled("gpus", &gpus.to_string(), labelled(TEAM, TEAMS[number % 3], pod)));
        }
    }
    pods
}

/// Gives how many pods are bound, and how many gangs are bound in part. The mock kubelet audits the GPUs' indices.
fn audit(cluster: &Cluster) -> (usize, usize) {
    let (pods, claims) = (cluster.admin.list(PODS), cluster.admin.list(CLAIMS));
    let devices = Vec::from_iter(claims.iter().flat_map(harness::devices_of));
    assert_eq!(BTreeSet::from_iter(&devices).len(), devices.len(), "a device is allocated twice: {devices:?}");
    let (mut gpus, mut gangs) = (BTreeMap::<&str, u64>::new(), BTreeMap::<&str, usize>::new());
    for labels in pods.iter().filter(|pod| node_of(pod).is_some()).map(|pod| &pod["metadata"]["labels"]) {
        *gpus.entry(labels[TEAM].as_str().unwrap()).or_default() +=
            labels["gpus"].as_str().unwrap().parse::<u64>().unwrap();
        labels[GANG].as_str().into_iter().for_each(|gang| *gangs.entry(gang).or_default() += 1);
    }
    assert!(gpus.values().all(|&gpus| gpus <= LIMIT_GPUS), "a limit is passed: {gpus:?}");
    (pods.iter().filter_map(node_of).count(), gangs.values().filter(|&&bound| bound < GANG_SIZE).count())
}

/// Returns as the first pod of the last of so many gangs is bound, which is the worst moment to die.
fn await_begun_gangs(cluster: &Cluster, count: usize) {
    let request =
        Request::get(format!("{PODS}?watch=1&timeoutSeconds=120&labelSelector={GANG}")).body(Vec::new()).unwrap();
    RUNTIME.block_on(async {
        let (mut events, mut begun) =
            (std::pin::pin!(cluster.admin.0.request_events::<Value>(request).await.unwrap()), BTreeSet::new());
        while begun.len() < count {
            if let WatchEvent::Added(pod) | WatchEvent::Modified(pod) =
                events.next().await.expect("too few gangs were begun").unwrap()
            {
                begun.extend(node_of(&pod).map(|_| pod["metadata"]["labels"][GANG].to_string()));
            }
        }
    });
}

/// Does the work of the claims' controller too.
fn clear(cluster: &Cluster) {
    cluster.admin.call("DELETE", &format!("{PODS}?gracePeriodSeconds=0"), &Value::Null).unwrap();
    cluster.admin.call("DELETE", CLAIMS, &Value::Null).unwrap();
    wait_until("no claim is left", || {
        let claims = cluster.admin.list(CLAIMS);
        let release = |claim| {
            cluster.admin.call(
                "PATCH",
                &format!("{CLAIMS}/{}", name(claim)),
                &json!({"metadata": {"finalizers": null}}),
            )
        };
        claims.iter().map(release).count() == 0
    });
}

/// Panics at the first fault.
pub fn kill_leaders(kills: usize, seed: u64) -> Option<Vec<Round>> {
    let teams = TEAMS.map(|name| json!({"name": name, "limit_gpus": LIMIT_GPUS}));
    let cluster = Cluster::with_chart(json!({"mode": "extender", "dra": true, "policy": {"teams": teams}}))?;
    let mut class = harness::device_class();
    class["spec"]["extendedResourceName"] = Value::Null;
    cluster.admin.post(&format!("{DRA}/deviceclasses"), &class);
    for number in 0..4 {
        let (node, slice) = harness::node_and_slice(&format!("dra-{number}"), &["H100"; 8]);
        [node, harness::node(&format!("plugin-{number}"), 8)].iter().for_each(|node| cluster.admin.add_node(node));
        cluster.admin.post(&format!("{DRA}/resourceslices"), &slice);
    }
    let mut leader = Replica::start(&cluster, cluster.api_port, &[]);
    let (service, _kubelet) = (Proxy::to(leader.port), Kubelet::start(&cluster));
    let (_scheduler, mut random) =
        (cluster.scheduler(&cluster.scheduler_config(service.port)), fastrand::Rng::with_seed(seed));
    let mut rounds = Vec::new();
    for round in 0..kills {
        let (follower, pods) = (Replica::start(&cluster, cluster.api_port, &[]), burst(&cluster, &mut random, round));
        let fatal_gang = random.usize(1..4);
        std::thread::scope(|scope| {
            scope.spawn(|| cluster.admin.add_pods(pods));
            await_begun_gangs(&cluster, fatal_gang);
            drop(std::mem::replace(&mut leader, follower));
            service.redirect(leader.port);
        });
        let (killed, (bound_at_kill, gangs_cut)) = (Instant::now(), audit(&cluster));
        wait_until("the follower leads", || leader.metric("leading") == 1 && leader.is_ready());
        let (gap, mut last) = (killed.elapsed(), (bound_at_kill, Instant::now()));
        wait_until("all is quiet, and no gang is left in part", || {
            let (bound, partial_gangs) = audit(&cluster);
            last = if bound == last.0 { last } else { (bound, Instant::now()) };
            partial_gangs == 0 && last.1.elapsed() > QUIET_TIME && leader.metric("held_pods") == 0
        });
        rounds.push(Round { bound_at_kill, bound_in_the_end: last.0, gangs_cut, gap });
        clear(&cluster);
    }
    Some(rounds)
}
