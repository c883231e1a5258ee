//! One replica: fractions, whole GPUs, reasons, credentials and a lost watch.

use serde_json::{Value, json};

use crate::harness::{Client, Cluster, PODS, Replica, SECRET, hami_node, name, node, pod, wait_until};
use crate::kubelet::{self, Kubelet, LOCK};
use crate::proxy::{Link, Proxy};
use crate::{CARD_MIB, HALF};

#[test]
fn a_burst_of_fractions_fills_each_gpu_and_no_more() {
    let Some(cluster) = Cluster::start() else { return };
    let mut abandoned = hami_node("b", 4, CARD_MIB);
    abandoned["metadata"]["annotations"][LOCK] = json!("2020-01-01T00:00:00Z,default,long-gone");
    [hami_node("a", 4, CARD_MIB), abandoned].iter().for_each(|node| cluster.admin.add_node(node));
    let ((replica, _scheduler), _kubelet) = (cluster.switch_on(&["--log-level=debug"]), Kubelet::start(&cluster));

    cluster.admin.add_pods((0..16).map(|number| pod(&format!("half-{number}"), HALF)));
    cluster.await_running("half", 16);
    let load = kubelet::load(&cluster.pods_named(""));
    assert_eq!(load.into_values().collect::<Vec<_>>(), [(CARD_MIB.into(), 100); 8]);

    cluster.admin.add_node(&hami_node("c", 1, 46_068));
    cluster.admin.add_pods((0..24).map(|number| pod(&format!("small-{number}"), &[("gpu", 1), ("gpumem", 2000)])));
    cluster.await_running("small", 23);
    let last = cluster.await_reason("small", "68 MiB");
    let description = cluster.kubectl(&["describe", "pod", "--namespace=default", &last]);
    assert!(description.contains("FailedScheduling") && description.contains("swarmfit: "), "{description}");

    cluster.admin.delete_pod("half-0");
    cluster.await_running("small", 24);
    let log = replica.process.log();
    assert!(!log.contains(SECRET));
    let calls = log.lines().filter(|line| line.contains("/v1/extender/bind"));
    let peers = calls.map(|line| serde_json::from_str::<Value>(line).unwrap()["peer"].to_string());
    assert_eq!(std::collections::BTreeSet::from_iter(peers).len(), 1, "HTTP/2 needs one connection");
}

#[test]
fn whole_gpus_are_packed_with_no_node_cache_and_other_pods_need_no_swarmfit() {
    let Some(cluster) = Cluster::start() else { return };
    ["a", "b", "c"].iter().for_each(|name| cluster.admin.add_node(&node(name, 8)));
    // One at a time, the scheduler would spread the first six and leave no room for the last two.
    for (number, gpus) in [1, 1, 1, 1, 2, 2, 8, 8].into_iter().enumerate() {
        cluster.admin.post(PODS, &pod(&format!("gpu-{number}"), &[("gpu", gpus)]));
    }
    let (replica, _kubelet) = (Replica::start(&cluster, cluster.api_port, &[]), Kubelet::start(&cluster));
    let config = cluster.scheduler_config(replica.port).replace("nodeCacheCapable: true", "nodeCacheCapable: false");
    let _scheduler = cluster.scheduler(&config);
    cluster.await_running("gpu", 8);
    assert_eq!(kubelet::load(&cluster.pods_named("")).len(), 24);

    cluster.admin.delete_pod("gpu-7");
    cluster.admin.add_pods([pod("half", HALF)]);
    cluster.await_reason("half", "HAMi");

    drop(replica);
    cluster.admin.add_pods([pod("late", &[("gpu", 1)]), pod("cpu", &[])]);
    cluster.await_running("cpu", 1);
    cluster.await_reason("late", "connection refused");
}

#[test]
fn a_pod_deleted_while_the_watch_is_down_leaks_nothing() {
    let Some(cluster) = Cluster::start() else { return };
    cluster.admin.add_node(&hami_node("a", 8, CARD_MIB));
    let (proxy, _kubelet) = (Proxy::to(cluster.api_port), Kubelet::start(&cluster));
    let replica = Replica::start(&cluster, proxy.port, &[]);
    let _scheduler = cluster.scheduler(&cluster.scheduler_config(replica.port));
    cluster.admin.add_pods([pod("first", &[("gpu", 8)])]);
    cluster.await_running("first", 1);

    // A break that is noticed, and then one that is not: the scheduler is refused, and nothing tells it to ask again.
    for (link, old, new) in [(Link::Cut, "first", "second"), (Link::Stalled, "second", "third")] {
        proxy.set(link);
        cluster.admin.delete_pod(old);
        cluster.admin.add_pods([pod(new, &[("gpu", 8)])]);
        cluster.await_reason(new, "swarmfit: ");
        proxy.set(Link::Up);
        cluster.await_running(new, 1);
    }
    assert!(replica.process.log().contains("the watch is lost"));
    wait_until("nothing is held", || replica.metric("held_pods") + replica.metric("waiting_pods") == 0);
}

fn recorded(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn recorded_requests_are_answered_and_bad_ones_refused() {
    let Some(cluster) = Cluster::start() else { return };
    ["n0", "n1", "n2"].iter().for_each(|name| cluster.admin.add_node(&node(name, 8)));
    let replica = Replica::start(&cluster, cluster.api_port, &["--client-timeout=2"]);
    let call = |verb: &str, body: &Value| replica.client.call("POST", &format!("/v1/extender/{verb}"), body);

    let filter = recorded(include_str!("requests/cache-filter.request.json"));
    let chosen = call("filter", &filter).unwrap()["NodeNames"].take();
    assert_eq!(chosen.as_array().unwrap().len(), 1);
    for score in call("prioritize", &filter).unwrap().as_array().unwrap() {
        assert_eq!(score["Score"], if score["Host"] == chosen[0] { 10 } else { 0 });
    }
    let whole = recorded(include_str!("requests/nocache-filter.request.json"));
    let [passed] = &call("filter", &whole).unwrap()["Nodes"]["items"].as_array().unwrap().clone()[..] else { panic!() };
    assert!(whole["Nodes"]["items"].as_array().unwrap().contains(passed), "{}", name(passed));
    let bind = call("bind", &recorded(include_str!("requests/cache-bind.request.json"))).unwrap();
    assert!(bind["Error"].as_str().unwrap().contains("not found"), "{bind}");
    for text in [
        include_str!("requests/cache-preemption-preempt.request.json"),
        include_str!("requests/nocache-preemption-preempt.request.json"),
    ] {
        let answer = call("preempt", &recorded(text)).unwrap();
        let victims: Vec<&Value> = answer["NodeNameToMetaVictims"].as_object().unwrap().values().collect();
        assert!(victims.len() == 1 && text.contains(victims[0]["Pods"][0]["UID"].as_str().unwrap()), "{answer}");
    }

    for body in [json!([]), json!({"Pod": {}}), json!({"Pod": {"spec": {"priority": SECRET}}})] {
        for verb in ["filter", "prioritize", "bind", "preempt"] {
            let (status, text) = call(verb, &body).unwrap_err();
            assert!(status == 400 && !text.contains(SECRET), "{verb}: {status} {text}");
        }
    }
    // A client that asks for HTTP/2 and then says nothing is dropped.
    let mut silent = std::process::Command::new("openssl");
    silent.args(["s_client", "-ign_eof", "-alpn", "h2", "-connect", &format!("127.0.0.1:{}", replica.port)]);
    assert!(String::from_utf8_lossy(&silent.output().unwrap().stdout).contains("ALPN protocol: h2"));

    let stranger = Client::of_replica(replica.port, &cluster.path("scheduler"), false);
    assert_eq!(stranger.call("POST", "/v1/extender/filter", &filter).unwrap_err().0, 401);

    let account = Client::of_api_server(cluster.api_port, &cluster.token("swarmfit"));
    let other_lease = "/apis/coordination.k8s.io/v1/namespaces/swarmfit/leases/swarmfit-scheduler";
    let any_pod = format!("{PODS}/p");
    for (method, path) in [("GET", "/api/v1/secrets"), ("GET", other_lease), ("DELETE", &any_pod), ("PATCH", &any_pod)]
    {
        assert_eq!(account.call(method, path, &Value::Null).unwrap_err().0, 403, "{method} {path}");
    }
}
