//! A whole problem from nodes and pods, which are reduced as they come so that a large cluster fits in memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::catalogue::{Catalogue, Entry, VOLUMES};
use super::claims::PodClaims;
use super::constraints::Taint;
use super::objects::{Node, Pod};
use super::pod_rules::{GroupIndex, Identity, PodRules};
use super::tenants::{self, Claim};
use super::wishes::{Host, Site, Wishes};
use super::workloads::{Gang, ObjectKey};
use super::{PODS, pools, replicas};
use crate::Result;
use crate::formats::Loaded;
use crate::formats::derived::{Derived, requirement};
use crate::formats::import::Imported;
use crate::formats::notes::Notes;
use crate::model::limits::{MAX_RESOURCE_AMOUNT, MAX_TIME_MS};
use crate::model::{self, DeviceFilter, GpuRequest, Hold, ImportedRules, Job, Problem, Spacing};

/// Its values are usually the nodes themselves.
const HOSTNAME: &str = "kubernetes.io/hostname";

/// Collects nodes and pods, in any order.
#[derive(Debug, Default)]
pub struct Import {
    pub(super) nodes: Vec<model::Node>,
    hosts: Vec<Host>,
    pub(super) jobs: Vec<Job>,
    /// One for each job.
    pub(super) extras: Vec<Extra>,
    pub(super) wishes: FxHashSet<Arc<Wishes>>,
    identities: FxHashSet<Arc<Identity>>,
    pod_rules: FxHashSet<Arc<PodRules>>,
    catalogue: Catalogue,
    entries: usize,
    /// The size that each gang's pods state, and its own object, whose size goes before that.
    gangs: HashMap<String, (u32, Option<ObjectKey>)>,
    /// How many pods of each gang have done their work, and so count towards its size.
    succeeded: HashMap<String, u32>,
    /// The warnings about what could not be read, and the nodes that this closes.
    pub(super) odd_objects: Vec<String>,
    pub(super) closed_nodes: FxHashSet<String>,
    pub(super) notes: Notes,
}

#[derive(Debug)]
pub(super) struct Extra {
    /// Of a pod that waits, could move or may hold GPUs.
    pub wishes: Option<Arc<Wishes>>,
    pub identity: Arc<Identity>,
    pub pod_rules: Arc<PodRules>,
    /// The node's name, for a bound pod.
    pub bound: Option<Box<(String, Claim)>>,
    pub claims: Option<Box<PodClaims>>,
    /// The keys of a waiting pod's PersistentVolumeClaims.
    volumes: Box<[String]>,
    /// Where its resource is shared anywhere, the replicas of each device in the pool that it uses.
    pub replicas: Option<u32>,
    asks_to_stay: bool,
    counts_in_budgets: bool,
    pub never_evicts: bool,
    /// Its place is only swarmfit's plan, whatever its claims have been given.
    pub is_assumed: bool,
}

/// The one copy of a value.
pub(super) fn shared<T: Eq + Hash>(known: &mut FxHashSet<Arc<T>>, value: T) -> Arc<T> {
    known.get(&value).cloned().unwrap_or_else(|| {
        let value = Arc::new(value);
        known.insert(value.clone());
        value
    })
}

impl Import {
    pub fn add_node(&mut self, node: &Node) {
        let pools = node.pools();
        node.caveats(&pools).for_each(|caveat| self.notes.add("node", caveat, &node.metadata.name));
        self.nodes.push(node.to_full_model(&pools));
        let (closing, taints): (Vec<_>, _) = node.spec.taints.iter().cloned().partition(Taint::closes_node);
        let is_only_cordoned = closing.iter().all(|taint| taint.key == Taint::cordon().key);
        self.hosts.push(Host { taints, inventory: node.inventory(), pools, is_only_cordoned });
    }

    /// Adds a pod that waits or is bound, and skips any other.
    pub fn add_pod(&mut self, pod: &Pod) {
        if pod.is_waiting() || !pod.is_finished() && !pod.spec.node_name.is_empty() {
            self.add(pod, pod.gang());
        } else if let Some(gang) = pod.gang().filter(|_| pod.status.phase == "Succeeded") {
            *self.succeeded.entry(gang.name).or_default() += 1;
        }
    }

    pub(super) fn add_entry(&mut self, entry: Entry) {
        self.catalogue.put(entry, true);
        self.entries += 1;
    }

    /// The problem, with the nodes and the waiting jobs in the order in which they came.
    pub fn finish(self) -> Result<Loaded<Problem>> {
        let Imported { nodes, jobs, warnings, .. } = self.into_lists();
        Ok(Loaded { value: Problem::new(nodes, jobs)?, warnings })
    }

    /// Nodes from another kind of file.
    pub(in crate::formats) fn add_nodes(&mut self, nodes: Vec<model::Node>) {
        self.hosts.extend(nodes.iter().map(|_| Host::default()));
        self.nodes.extend(nodes);
    }

    /// The nodes so far, and the other objects.
    pub(super) fn counts(&self) -> (usize, usize) {
        (self.nodes.len(), self.jobs.len() + self.succeeded.len() + self.entries)
    }

    pub(in crate::formats) fn into_lists(mut self) -> Imported {
        let catalogue = std::mem::take(&mut self.catalogue);
        self.translate(&catalogue).0
    }

    /// The pods keep their order, and all other jobs follow them. Also gives what is known of each.
    pub(super) fn translate(mut self, catalogue: &Catalogue) -> (Imported, Vec<Extra>) {
        self.settle_cordons();
        let listings = self.add_listed_gpus(&catalogue.dra);
        self.resolve_claims(&catalogue.dra, &listings);
        self.resolve_volumes(catalogue);
        let nominees = self.hold_nominated_room();
        self.count_devices_and_pods();
        let further_parts = self.seat_bound_pods();
        let filters = self.tell_gpus_apart(&catalogue.dra, &listings);
        self.derive_rules(catalogue, &filters);
        nominees.into_iter().for_each(|(at, hold)| self.jobs[at].imported_mut().hold = Some(hold));
        let sizes = self.gang_sizes(catalogue);
        let mut extras = self.extras.iter();
        self.jobs.retain(|job| job.running.is_some() == extras.next().is_some_and(|extra| extra.bound.is_some()));
        settle_gangs(&mut self.jobs, &sizes);
        self.jobs.extend(further_parts);
        let (lacks_budgets, warnings) =
            (!catalogue.knows("PodDisruptionBudget"), [self.odd_objects, self.notes.into_warnings()].concat());
        (Imported { nodes: self.nodes, jobs: self.jobs, owners: Vec::new(), lacks_budgets, warnings }, self.extras)
    }

    /// The pod waits, or is bound.
    pub(super) fn add(&mut self, pod: &Pod, gang: Option<Gang>) {
        let bound = (!pod.spec.node_name.is_empty()).then(|| (pod.spec.node_name.clone(), Claim::of(pod)));
        let mut job = pod.to_job();
        if job.gpus.count == 0 {
            job.gpus = GpuRequest::whole(pod.device_request().map_or(0, |request| request.1));
        }
        if let Some(resources) = Some(pod.other_resources()).filter(|resources| !resources.is_empty()) {
            job.terms_mut().resources = resources;
        }
        let unmodelled = if bound.is_some() { Vec::from_iter(pod.unmodelled_holdings()) } else { pod.unmodelled() };
        for feature in unmodelled {
            self.notes.add("pod", &format!("with {feature}, which swarmfit does not model"), &job.name);
        }
        if bound.is_none() && pod.lacks_gpu_count() {
            self.notes.add(
                "pod",
                "with a part of a GPU and no nvidia.com/gpu, which only HAMi's webhook adds",
                &job.name,
            );
        }
        if let Some(Gang { name, size, object, .. }) = gang {
            let known = self.gangs.entry(name.clone()).or_default();
            *known = (size.unwrap_or(0).max(known.0), object);
            job.terms_mut().gang = Some(name);
        }
        if let Some(time) = pod.status.start_time.or(pod.metadata.creation_timestamp).filter(|_| bound.is_some()) {
            job.terms_mut().start_ms = Some(time.ms.clamp(-MAX_TIME_MS, MAX_TIME_MS));
        }
        let stated_ms = pod.stated_duration_ms();
        if let Some(Err(_)) = stated_ms {
            self.notes.add("pod", "whose annotation swarmfit.io/duration cannot be read", &job.name);
        }
        if let Some(duration_ms) = stated_ms.and_then(Result::ok).or(pod.time_limit_ms()) {
            job.terms_mut().duration_ms = Some(duration_ms);
        }
        let bound_asks_to_stay = bound.is_some() && pod.asks_to_stay();
        let movable = bound.is_some() && pod.is_replaceable();
        if movable {
            job.terms_mut().movable = true;
        }
        let may_be_placed = bound.is_none() || movable;
        let claims = PodClaims::of(pod).map(Box::new);
        self.extras.push(Extra {
            wishes: (may_be_placed || job.gpus.count > 0 || claims.is_some())
                .then(|| shared(&mut self.wishes, Wishes::of(pod))),
            identity: shared(&mut self.identities, Identity::of(pod)),
            pod_rules: shared(&mut self.pod_rules, PodRules::of(pod, may_be_placed)),
            volumes: if bound.is_none() { pod.volume_claims().into() } else { Box::default() },
            never_evicts: bound.is_none() && pod.spec.preemption_policy == "Never",
            bound: bound.map(Box::new),
            claims,
            replicas: None,
            asks_to_stay: bound_asks_to_stay,
            counts_in_budgets: pod.counts_in_budgets(),
            is_assumed: false,
        });
        self.jobs.push(job);
    }

    /// Adds a job that is no pod, and that nothing moves or evicts.
    pub(super) fn add_fixture(&mut self, mut job: Job, node: String, claim: Claim) {
        self.add(&Pod::default(), None);
        let at = self.jobs.len() - 1;
        job.terms_mut().preemptible = false;
        (self.jobs[at], self.extras[at].wishes, self.extras[at].bound) = (job, None, Some(Box::new((node, claim))));
    }

    /// A cordon that a waiting pod tolerates becomes a taint, which keeps the others off.
    fn settle_cordons(&mut self) {
        let waiting = self.extras.iter().filter(|extra| extra.bound.is_none()).flat_map(|extra| &extra.wishes);
        let waiting = Vec::from_iter(FxHashMap::from_iter(waiting.map(|own| (Arc::as_ptr(own), own))).into_values());
        for (node, host) in self.nodes.iter_mut().zip(&mut self.hosts) {
            if self.closed_nodes.contains(&node.name) {
                node.cordoned = true;
            } else if node.cordoned && host.is_only_cordoned && waiting.iter().any(|own| own.ignores_cordon_of(node)) {
                node.cordoned = false;
                host.taints.push(Taint::cordon());
            }
        }
    }

    fn resolve_volumes(&mut self, catalogue: &Catalogue) {
        for (job, Extra { wishes, volumes, .. }) in
            self.jobs.iter().zip(&mut self.extras).filter(|own| !own.1.volumes.is_empty())
        {
            let Some(wishes) = wishes else { continue };
            let (mut own, reaches) =
                (Wishes::clone(wishes), Vec::from_iter(volumes.iter().map(|claim| catalogue.volumes.reach_of(claim))));
            own.volumes = reaches.iter().flatten().flatten().map(|&selector| selector.clone()).collect();
            let missing = volumes.iter().find(|&claim| !catalogue.volumes.claims.contains_key(claim));
            own.missing_volume = missing.filter(|_| catalogue.knows("PersistentVolumeClaim")).cloned();
            if reaches.contains(&None) && own.missing_volume.is_none() {
                self.notes.add(
                    "pod",
                    &format!("with {VOLUMES} that are unbound or not listed, and so bar no node"),
                    &job.name,
                );
            }
            *wishes = shared(&mut self.wishes, own);
        }
    }

    /// Each gang's size less the pods that have succeeded, and whether its own object asks for one pod at most.
    fn gang_sizes(&mut self, catalogue: &Catalogue) -> HashMap<String, (u32, bool)> {
        let mut sizes = HashMap::new();
        for (name, (of_pods, object)) in BTreeMap::from_iter(&self.gangs) {
            let of_object = object.as_ref().and_then(|object| catalogue.size_of(object));
            if of_object.is_none() && *of_pods == 0 && object.as_ref().is_some_and(|object| object.0 == "podgroup") {
                self.notes.add(
                    "gang",
                    "of a PodGroup that the export lacks, so that its listed pods count as all of it",
                    name,
                );
            }
            let size = of_object.unwrap_or(*of_pods).saturating_sub(self.succeeded.get(name).copied().unwrap_or(0));
            sizes.insert(name.clone(), (size, of_object.is_some_and(|size| size <= 1)));
        }
        sizes
    }

    /// Makes countable resources of the pods on a node, of replicas, and of any device that is some pod's second kind.
    fn count_devices_and_pods(&mut self) {
        let second_kinds =
            self.jobs.iter().flat_map(|job| job.terms().resources.keys()).filter(|name| pools::is_device(name));
        let second_kinds: BTreeSet<String> = second_kinds.cloned().collect();
        let has_pod_limits = self.nodes.iter().any(|node| node.resources.contains_key(PODS));
        for (node, host) in self.nodes.iter_mut().zip(&self.hosts) {
            let counted = host.pools.iter().filter(|pool| pool.replicas > 1 || second_kinds.contains(&pool.resource));
            node.resources.extend(counted.map(|pool| (pool.resource.clone(), pool.allocatable.into())));
            has_pod_limits.then(|| node.resources.entry(PODS.into()).or_insert(MAX_RESOURCE_AMOUNT));
        }
        let pods = self.jobs.iter_mut().zip(&mut self.extras).map(|(job, Extra { wishes, bound, replicas, .. })| {
            has_pod_limits.then(|| job.terms_mut().resources.insert(PODS.into(), 1));
            let wishes = wishes.as_deref();
            if let Some((resource, _)) =
                wishes.and_then(|own| own.devices.as_ref()).filter(|own| second_kinds.contains(&own.0))
            {
                let count = job.gpus.count.into();
                job.terms_mut().resources.insert(resource.clone(), count);
            }
            replicas::Taker { job, wishes, bound: bound.as_deref_mut(), replicas }
        });
        replicas::share_out(&self.nodes, &self.hosts, pods.collect(), &mut self.notes);
    }

    fn seat_bound_pods(&mut self) -> Vec<Job> {
        let positions: FxHashMap<&str, usize> = self.nodes.iter().map(|node| node.name.as_str()).zip(0..).collect();
        let mut tenants: Vec<Vec<(&mut Job, &Claim)>> = self.nodes.iter().map(|_| Vec::new()).collect();
        for (job, extra) in self.jobs.iter_mut().zip(&self.extras) {
            let Some((node, claim)) = extra.bound.as_deref() else { continue };
            match positions.get(node.as_str()) {
                Some(&position) => tenants[position].push((job, claim)),
                None => self.notes.add("pod", "bound to a node that is not listed, and so left out", &job.name),
            }
        }
        let mut further_parts = Vec::new();
        for ((node, host), pods) in self.nodes.iter_mut().zip(&self.hosts).zip(tenants) {
            let seated = tenants::seat(node, pods);
            for (device, card) in node.devices.iter_mut().zip(host.inventory.iter().flatten()) {
                device.cordoned |=
                    seated.sharers.get(&card.id).is_some_and(|&sharers| card.count > 0 && sharers >= card.count);
            }
            for pod in &seated.cut_short {
                self.notes.add("pod", "with more GPUs than their node shows, of which the rest are left out", pod);
            }
            further_parts.extend(seated.further_parts);
        }
        further_parts
    }

    fn derive_rules(&mut self, catalogue: &Catalogue, filters: &FxHashMap<*const Wishes, Arc<DeviceFilter>>) {
        let models = &self.nodes.iter().flat_map(|node| &node.devices).map(|device| device.model.as_str()).collect();
        let site = Site {
            nodes: &self.nodes,
            hosts: &self.hosts,
            taints: &self.hosts.iter().flat_map(|host| &host.taints).collect(),
            models,
        };
        let (mut derived, index) =
            (Derived::new(&self.nodes), GroupIndex::new(self.pod_rules.iter().flat_map(|own| own.groups())));
        mark_free_pod_slots(site, &self.jobs, &mut derived);
        let hostnames: FxHashSet<&String> = self.nodes.iter().filter_map(|node| node.labels.get(HOSTNAME)).collect();
        let (mut groups_of, mut budget_of, mut of_nodes, mut known) =
            (FxHashMap::default(), FxHashMap::default(), FxHashMap::default(), FxHashMap::default());
        for (job, Extra { wishes, identity, pod_rules, replicas, asks_to_stay, counts_in_budgets, never_evicts, .. }) in
            self.jobs.iter_mut().zip(&self.extras)
        {
            let own_nodes = (wishes.as_ref().map(Arc::as_ptr), *replicas);
            let (rules, models): &(ImportedRules, Vec<String>) = of_nodes.entry(own_nodes).or_insert_with(|| {
                wishes
                    .as_ref()
                    .map(|wishes| replicas::rules_and_models(wishes, *replicas, site, &mut derived))
                    .unwrap_or_default()
            });
            let groups = groups_of
                .entry(Arc::as_ptr(identity))
                .or_insert_with(|| index.groups_of(identity, &catalogue.namespaces));
            let budget = job.running.as_ref().filter(|_| *counts_in_budgets).and_then(|_| {
                budget_of
                    .entry(Arc::as_ptr(identity))
                    .or_insert_with(|| catalogue.budget_for(&identity.namespace, &identity.labels))
                    .clone()
            });
            let rules = known
                .entry((
                    own_nodes,
                    Arc::as_ptr(pod_rules),
                    groups.clone(),
                    budget.clone(),
                    *asks_to_stay,
                    *never_evicts,
                ))
                .or_insert_with(|| {
                    let mut rules = ImportedRules {
                        groups: groups.clone(),
                        budget,
                        is_pinned: *asks_to_stay,
                        never_evicts: *never_evicts,
                        device_filter: own_nodes.0.and_then(|own| filters.get(&own)).cloned(),
                        ..rules.clone()
                    };
                    pod_rules.translate(
                        (&mut rules.groups, &mut rules.peer_rules, &mut rules.preferences),
                        |group, key, scope| Spacing {
                            group,
                            key: (key != HOSTNAME || hostnames.len() < site.nodes.len()).then(|| key.into()),
                            scope: scope
                                .zip(wishes.as_ref())
                                .and_then(|(scope, wishes)| wishes.scope(scope, site, &mut derived))
                                .map(Arc::new),
                        },
                    );
                    (rules != ImportedRules::default() || job.terms().resources.contains_key(PODS))
                        .then(|| Arc::new(rules))
                });
            (job.selector, job.models) =
                (wishes.as_ref().map(|own| own.selector.clone()).unwrap_or_default(), models.clone());
            rules.iter().for_each(|rules| job.terms_mut().imported = Some(rules.clone()));
            if catalogue.namespaces.is_empty() && pod_rules.needs_namespaces() {
                self.notes.add(
                    "pod",
                    "that select namespaces by their labels, which are known only if the export has `namespaces`",
                    &job.name,
                );
            }
        }
        derived.into_holders().attach(&mut self.nodes);
    }
}

/// No pod needs these, but a selector may name them.
fn mark_free_pod_slots(site: Site<'_>, jobs: &[Job], derived: &mut Derived) {
    let mut pods: FxHashMap<&String, u64> = FxHashMap::default();
    jobs.iter().flat_map(|job| &job.running).for_each(|running| *pods.entry(&running.node).or_default() += 1);
    let has_room = |at: usize| {
        site.nodes[at].resources.get(PODS).is_none_or(|limit| pods.get(&site.nodes[at].name).unwrap_or(&0) < limit)
    };
    for for_gpus in [false, true] {
        derived.require(requirement("pod_limit", ("pod-limit", "not-reached"), String::new()), for_gpus, has_room);
    }
}

/// Makes each gang's pods agree, and holds back those of a gang that has too few.
fn settle_gangs(jobs: &mut [Job], sizes: &HashMap<String, (u32, bool)>) {
    let mut gangs: BTreeMap<String, Vec<&mut Job>> = BTreeMap::new();
    for job in jobs {
        if let Some(name) = job.terms().gang.clone() {
            gangs.entry(name).or_default().push(job);
        }
    }
    for (name, mut members) in gangs {
        let (size, may_be_alone) = sizes.get(&name).copied().unwrap_or_default();
        // Volcano and KAI make a PodGroup for every pod.
        if let ([only], true) = (&mut members[..], may_be_alone) {
            only.terms_mut().gang = None;
            continue;
        }
        let (present, team) = (members.len() as u32, members[0].terms().team.clone());
        let priority = members.iter().map(|job| job.terms().priority).max().unwrap_or(0);
        let preemptible = members.iter().all(|job| job.terms().preemptible);
        for job in members {
            if present < size && job.running.is_none() {
                let message = format!("its gang {name} has only {present} of its {size} pods");
                job.imported_mut().hold.get_or_insert(Hold { rule: "gang_size", message });
            }
            let terms = job.terms_mut();
            (terms.priority, terms.preemptible) = (priority, preemptible);
            terms.movable = false;
            terms.team.clone_from(&team);
            terms.min_workers = (1..present).contains(&size).then_some(size);
        }
    }
}
