//! Calls, events and time in a random order.

use std::collections::{BTreeMap, HashMap};

use swarmfit_solver::formats::kubernetes::HAMI_ALLOCATED;

use super::*;

fn random_pod(random: &mut fastrand::Rng, number: usize) -> Pod {
    let name = format!("p{number:03}");
    let pod = if random.bool() { part(&name, random.u32(1..10) * 10) } else { whole(&name, random.u32(1..=2)) };
    if number % 8 < 2 { in_gang(&format!("g{}", number / 8), 2, pod) } else { ranked(random.i32(0..3), pod) }
}

#[track_caller]
fn audit<'a>(pods: impl Iterator<Item = &'a Arc<Pod>>, seed: u64) {
    let mut percents: HashMap<&str, u32> = HashMap::new();
    let grants =
        pods.filter_map(|pod| pod.metadata.annotations.get(HAMI_ALLOCATED)).flat_map(|text| text.split([':', ';']));
    for cells in grants.filter(|grant| !grant.is_empty()).map(|grant| grant.split(',').collect::<Vec<_>>()) {
        *percents.entry(cells[0]).or_default() += cells[3].parse::<u32>().unwrap();
    }
    assert!(percents.values().all(|&percent| percent <= 100), "seed {seed}: {percents:?}");
}

#[test]
fn no_order_of_events_overbooks_a_gpu_or_leaves_anything_behind() {
    let mut bindings = 0;
    for seed in 0..20 {
        let (mut random, mut harness) =
            (fastrand::Rng::with_seed(seed), Harness::new([hami_node("a", 2), hami_node("b", 3)]));
        // What the API server has, and the Bindings on their way to it.
        let (mut truth, mut sent): (BTreeMap<String, Arc<Pod>>, Vec<Arc<Pod>>) = Default::default();
        for number in 0..300 {
            let any = random.choice(truth.values()).cloned();
            match (random.u8(0..12), any) {
                (0..3, _) | (_, None) => {
                    let pod = Arc::new(random_pod(&mut random, number));
                    truth.insert(pod.metadata.uid.clone(), Arc::clone(&pod));
                    harness.ledger.set_pod(pod);
                }
                (3..8, Some(pod)) if pod.is_waiting() => match harness.ask(&pod.metadata.uid) {
                    Ok(node) if random.u8(0..4) > 0 => {
                        if let Admission::Go(pods) = harness.ledger.admit(&pod.metadata.uid, &node, harness.now) {
                            sent.extend(pods);
                        }
                    }
                    _ => {}
                },
                (8 | 9, Some(pod)) => {
                    truth.remove(&pod.metadata.uid);
                    harness.ledger.remove_pod(&pod.metadata.uid);
                }
                (10, _) => drop(harness.wait(Duration::from_secs(random.u64(0..15)))),
                (11, _) => harness.ledger.replace_pods(truth.values().cloned().collect()),
                _ => {}
            }
            if let Some(pod) = sent.pop_if(|_| random.bool()) {
                let lands = truth.contains_key(&pod.metadata.uid) && random.u8(0..8) > 0;
                harness.ledger.finish(&pod.metadata.uid, lands);
                bindings += usize::from(lands);
                truth.extend(lands.then(|| (pod.metadata.uid.clone(), pod)));
            }
            audit(truth.values(), seed);
        }
        harness.ledger.replace_pods(Vec::new());
        harness.wait(GANG_TIMEOUT * 2);
        let Ledger { nodes, holds, gangs, gang_backoffs, evicted, refusals, .. } = &harness.ledger;
        assert_eq!(holds.len() + gangs.len() + gang_backoffs.len() + evicted.len() + refusals.len(), 0, "seed {seed}");
        assert!(
            nodes.values().all(|node_state| node_state.pods().chain(node_state.held()).next().is_none()),
            "seed {seed}"
        );
    }
    assert!(bindings > 100, "{bindings}");
}
