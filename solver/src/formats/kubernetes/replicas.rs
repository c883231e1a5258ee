//! Pods on time-sliced and MPS GPUs. Each takes a share of the real cards, and counts against its node's replicas.
//!
//! A job asks for the same share wherever it goes. So where a pod could use pools that differ in their replicas, it is
//! given the first that has room for it beside the pods before it.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::pools::Pool;
use super::tenants::Claim;
use super::wishes::{Host, Site, Wishes};
use crate::formats::derived::{Derived, requirement};
use crate::formats::notes::Notes;
use crate::model::{self, ImportedRules, Job};

/// A pod, and where to note the replicas of its pool.
pub(super) struct Taker<'a> {
    pub job: &'a mut Job,
    pub wishes: Option<&'a Wishes>,
    pub bound: Option<&'a mut (String, Claim)>,
    pub replicas: &'a mut Option<u32>,
}

pub(super) fn share_out(nodes: &[model::Node], hosts: &[Host], mut pods: Vec<Taker>, notes: &mut Notes) {
    if hosts.iter().all(|host| host.pools.iter().all(|pool| pool.replicas == 1 || host.pool(&pool.resource).is_none()))
    {
        return;
    }
    let positions: FxHashMap<&str, usize> = nodes.iter().map(|node| node.name.as_str()).zip(0..).collect();
    let mut host_left = Vec::from_iter(nodes.iter().map(|node| [node.cpu_milli, node.memory_mib].map(i64::from)));
    let (mut taken, mut allowed) = (FxHashMap::<(usize, &str), u32>::default(), FxHashMap::default());
    pods.sort_by_key(|pod| (pod.bound.is_none(), Reverse(pod.job.terms().priority)));
    for Taker { job, wishes, bound, replicas } in pods {
        let (count, needs) = (job.gpus.count, [job.cpu_milli, job.memory_mib].map(i64::from));
        let resource = wishes.and_then(|wishes| wishes.devices.as_ref()).map_or("", |own| own.0.as_str());
        let node = match (&bound, wishes.filter(|_| count > 0)) {
            (Some(bound), _) => positions.get(bound.0.as_str()).copied(),
            (None, None) => None,
            (None, Some(wishes)) => {
                let (candidates, is_mixed) = allowed
                    .entry(std::ptr::from_ref(wishes))
                    .or_insert_with(|| candidates(nodes, hosts, wishes, resource));
                let total = |node: usize| {
                    hosts[node].pool(resource).map_or(nodes[node].devices.len() as u32, |pool| pool.allocatable)
                };
                let has_room = |&&node: &&usize| {
                    taken.get(&(node, resource)).unwrap_or(&0) + count <= total(node)
                        && needs.iter().zip(host_left[node]).all(|(need, left)| *need <= left)
                };
                if *is_mixed {
                    notes.add(
                        "pod",
                        "that could use GPUs with different numbers of replicas, and were each given one kind",
                        &job.name,
                    );
                }
                let roomy = candidates.iter().filter(|_| *is_mixed).find(has_room);
                roomy.or_else(|| candidates.iter().find(|&&node| count <= total(node))).or(candidates.first()).copied()
            }
        };
        let Some(node) = node else { continue };
        host_left[node].iter_mut().zip(needs).for_each(|(left, need)| *left -= need);
        *taken.entry((node, resource)).or_default() += count;
        *replicas = hosts[node].replicas(resource);
        let Some(pool) = hosts[node].pool(resource) else { continue };
        bound.into_iter().for_each(|bound| bound.1.pool = Some((pool.model.clone(), pool.replicas > 1)));
        if pool.replicas > 1 {
            job.gpus = pool.request(count);
            job.terms_mut().resources.insert(resource.into(), count.into());
        }
    }
}

/// The nodes that offer a resource to a pod, or else to any, and whether they differ in their replicas.
fn candidates(nodes: &[model::Node], hosts: &[Host], wishes: &Wishes, resource: &str) -> (Vec<usize>, bool) {
    let offering = || (0..nodes.len()).filter(|&node| hosts[node].replicas(resource).is_some());
    let allowed = Vec::from_iter(offering().filter(|&node| wishes.allows(&nodes[node], &hosts[node])));
    let is_mixed = BTreeSet::from_iter(allowed.iter().map(|&node| hosts[node].replicas(resource))).len() > 1;
    (if allowed.is_empty() { offering().collect() } else { allowed }, is_mixed)
}

/// A pod's rules and models, within the pools of its resource, and of so many replicas if that is given.
pub(super) fn rules_and_models(
    wishes: &Wishes,
    replicas: Option<u32>,
    site: Site<'_>,
    derived: &mut Derived,
) -> (ImportedRules, Vec<String>) {
    let (mut rules, resource) = (wishes.rules(site, derived), wishes.devices.as_ref().map_or("", |own| own.0.as_str()));
    // One product can be offered under two names, whole and shared.
    let is_renamed = |pool: &Pool| pool.resource.ends_with(".shared");
    if resource.is_empty()
        || replicas.is_none()
            && !resource.ends_with(".shared")
            && !site.hosts.iter().flat_map(|host| &host.pools).any(is_renamed)
    {
        return (rules, wishes.models(site.models, |_| true));
    }
    let is_offered = |node: usize| {
        site.hosts[node].replicas(resource).is_some_and(|own| replicas.is_none_or(|wanted| own == wanted))
    };
    let words = match replicas {
        Some(replicas @ 2..) => format!("offers {resource} in {replicas} replicas"),
        _ => format!("offers {resource} unshared"),
    };
    let own = requirement("replicas", (&format!("replicas({resource} {replicas:?})"), "offered"), words);
    rules.requirements.extend(derived.require(own, true, is_offered));
    let pools = site.hosts.iter().flat_map(|host| host.pools.iter().filter(|pool| host.pool(&pool.resource).is_some()));
    let (ours, others): (Vec<_>, Vec<_>) = pools.partition(|pool| pool.resource == resource);
    let is_among = |pools: &[&Pool], model: &str| pools.iter().any(|pool| pool.model == model);
    (rules, wishes.models(site.models, |model| is_among(&ours, model) || !is_among(&others, model)))
}
