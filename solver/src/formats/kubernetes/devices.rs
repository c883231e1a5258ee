//! Gives nodes the GPUs of their ResourceSlices, and pods those of their claims or of their choice.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::CLAIMED;
use super::catalogue::DRA_CLAIMS;
use super::claims::Dra;
use super::import::{Import, shared};
use super::requests::Devices;
use super::slices::{DeviceId, Listed};
use super::tenants::Claim;
use super::wishes::{Pick, Wishes};
use crate::model::{DeviceFilter, GpuRequest, Job};

/// For each node, the GPUs that it has through ResourceSlices.
pub(super) type Listings<'a> = Vec<Vec<Listed<'a>>>;
type Filters = FxHashMap<*const Wishes, Arc<DeviceFilter>>;

impl Import {
    /// Where a device plugin advertises GPUs too, they are the same cards, and it counts.
    pub(super) fn add_listed_gpus<'a>(&mut self, dra: &'a Dra) -> Listings<'a> {
        let mut listings = Vec::from_iter(self.nodes.iter().map(|node| dra.slices.on(&node.name)));
        for (node, listed) in self.nodes.iter_mut().zip(&mut listings).filter(|own| !own.1.is_empty()) {
            if !node.devices.is_empty() {
                self.notes.add(
                    "node",
                    "with GPUs from both a device plugin and ResourceSlices, of which the plugin's count",
                    &node.name,
                );
                listed.clear();
            } else if !listed.iter().all(Listed::is_plain) {
                self.notes.add(
                    "node",
                    "with devices that overlap or are shared, which each count as a whole GPU",
                    &node.name,
                );
            }
            node.devices.extend(listed.iter().map(|gpu| gpu.to_model()));
        }
        let mut uuids = FxHashSet::default();
        for node in &mut self.nodes {
            for device in &mut node.devices {
                if device.uuid.take_if(|uuid| !uuids.insert(uuid.clone())).is_some() {
                    self.notes.add("GPU", "with the UUID of another, which is ignored", &node.name);
                }
            }
        }
        listings
    }

    /// A claim that is allocated and counts for no pod here holds its GPUs as a job of its own.
    pub(super) fn resolve_claims(&mut self, dra: &Dra, listings: &Listings) {
        let gpus = listings
            .iter()
            .enumerate()
            .flat_map(|(node, listed)| (0..).zip(listed).map(move |(index, gpu)| (gpu, (node, index))));
        let places: FxHashMap<DeviceId, (usize, u32)> =
            gpus.take_while(|_| !dra.claims.is_empty()).map(|(gpu, place)| (gpu.id(), place)).collect();
        let mut counted = FxHashSet::default();
        for (job, extra) in self.jobs.iter_mut().zip(&mut self.extras) {
            let (Some(claims), Some(wishes)) = (extra.claims.as_deref(), extra.wishes.as_mut()) else { continue };
            let (ask, mut own) = (dra.ask(claims), Wishes::clone(wishes));
            let is_unsure =
                |selection: &Vec<String>| listings.iter().flatten().any(|gpu| gpu.meets(selection).is_none());
            if extra.bound.is_none() && (ask.is_approximate || ask.selections.iter().any(is_unsure))
                || ask.has_others && (extra.bound.is_none() || dra.claims.is_empty())
            {
                self.notes.add("pod", &format!("with {DRA_CLAIMS}, which swarmfit does not model in full"), &job.name);
            }
            if own.devices.is_none() && ask.count > 0 {
                (job.gpus, own.devices) = (GpuRequest::whole(ask.count), Some((CLAIMED.into(), Devices::Claimed)));
                own.pick.selections.clone_from(&ask.selections);
                extra.bound.iter_mut().for_each(|bound| bound.1.accept_any());
            }
            if let Some(&(node, _)) = ask.shared.and_then(|id| places.get(id)) {
                let name = &self.nodes[node].name;
                own.among = Some((name.clone(), Arc::new([name.clone()].into())));
            }
            *wishes = shared(&mut self.wishes, own);
            let own_claims = Vec::from_iter(
                ask.claims.into_iter().chain(claims.for_request.as_ref().and_then(|key| dra.claims.get(key))),
            );
            counted.extend(own_claims.iter().map(|&claim| std::ptr::from_ref(claim)));
            let mut indices = Vec::from_iter(
                own_claims.iter().flat_map(|claim| claim.devices()).filter_map(|id| Some(places.get(id)?.1)),
            );
            indices.sort_unstable();
            indices.dedup();
            if let Some(bound) = extra.bound.as_mut().filter(|_| !indices.is_empty() && !extra.is_assumed) {
                (job.gpus, bound.1) = (GpuRequest::whole(indices.len() as u32), Claim::on(indices));
            }
        }
        for (key, claim) in dra.claims.iter().filter(|own| !counted.contains(&std::ptr::from_ref(own.1))) {
            let held = Vec::from_iter(claim.devices().filter_map(|id| places.get(id)));
            if let Some(&&(node, _)) = held.first() {
                let indices = Vec::from_iter(held.iter().filter(|own| own.0 == node).map(|own| own.1));
                let job = Job::new(format!("{key} (claim)"), 0, 0).with_gpus(GpuRequest::whole(indices.len() as u32));
                self.add_fixture(job, self.nodes[node].name.clone(), Claim::on(indices));
            }
        }
    }

    /// Gives a variant to each set of GPUs that all pods accept alike, and a filter to the pods that refuse some.
    pub(super) fn tell_gpus_apart(&mut self, dra: &Dra, listings: &Listings) -> Filters {
        let has_listings = listings.iter().any(|listed| !listed.is_empty());
        let (mut picks, mut positions, mut of_wishes) = (Vec::new(), FxHashMap::default(), FxHashMap::default());
        for wishes in self.extras.iter().flat_map(|extra| &extra.wishes) {
            let Some((resource, _)) = &wishes.devices else { continue };
            if (has_listings || resource == CLAIMED || wishes.pick != Pick::default())
                && let Entry::Vacant(place) = of_wishes.entry(Arc::as_ptr(wishes))
            {
                place.insert(*positions.entry((resource, &wishes.pick)).or_insert_with(|| {
                    let selections = if resource == CLAIMED {
                        wishes.pick.selections.clone()
                    } else {
                        Vec::from_iter(dra.selection_for(resource))
                    };
                    picks.push((resource, &wishes.pick, selections));
                    picks.len() - 1
                }));
            }
        }
        let mut variants: FxHashMap<Vec<bool>, u32> = FxHashMap::default();
        for (node, listed) in self.nodes.iter_mut().zip(listings).filter(|_| !picks.is_empty()) {
            for (index, device) in node.devices.iter_mut().enumerate() {
                let accepts = |(resource, pick, selections): &(&String, &Pick, Vec<Vec<String>>)| {
                    let is_selected =
                        |gpu: &Listed| selections.iter().any(|selection| gpu.meets(selection) != Some(false));
                    pick.uuids.accepts(device.uuid.as_deref().unwrap_or_default())
                        && listed.get(index).map_or(*resource != CLAIMED, is_selected)
                };
                let (verdicts, next) = (picks.iter().map(accepts).collect(), variants.len() as u32);
                device.variant = *variants.entry(verdicts).or_insert(next);
            }
        }
        let filters = Vec::from_iter(picks.iter().enumerate().map(|(at, (resource, pick, _))| {
            let mut accepted = Vec::from_iter(variants.iter().filter(|own| own.0[at]).map(|own| *own.1));
            accepted.sort_unstable();
            let words = match pick.uuids != Default::default() {
                true => "whose UUID it accepts".into(),
                false if *resource == CLAIMED => "that its ResourceClaims select".into(),
                false => format!("that is offered as {resource}"),
            };
            (accepted.len() < variants.len()).then(|| Arc::new(DeviceFilter { variants: accepted, words }))
        }));
        of_wishes.into_iter().filter_map(|(wishes, at)| Some((wishes, filters[at].clone()?))).collect()
    }
}
