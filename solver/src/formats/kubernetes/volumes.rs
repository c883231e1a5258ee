//! The nodes from which a pod's persistent volumes can be reached.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::constraints::NodeSelector;
use super::objects::Pod;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct VolumeSpec {
    node_affinity: Reach,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Reach {
    required: Option<NodeSelector>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct VolumeClaimSpec {
    volume_name: String,
}

#[derive(Debug, Default)]
pub(super) struct Volumes {
    pub by_name: BTreeMap<String, VolumeSpec>,
    pub claims: BTreeMap<String, VolumeClaimSpec>,
}

impl Volumes {
    /// `None` unless the claim and its volume are both known. The inner one if every node can reach it.
    pub fn reach_of(&self, claim: &str) -> Option<Option<&NodeSelector>> {
        Some(self.by_name.get(&self.claims.get(claim)?.volume_name)?.node_affinity.required.as_ref())
    }
}

impl Pod {
    /// The keys of its PersistentVolumeClaims.
    pub(super) fn volume_claims(&self) -> Vec<String> {
        let names = self.spec.volumes.iter().filter_map(|volume| {
            let generated = volume.ephemeral.as_ref().map(|_| format!("{}-{}", self.metadata.name, volume.name));
            volume.persistent_volume_claim.as_ref().map(|source| source.claim_name.clone()).or(generated)
        });
        names.map(|name| format!("{}/{name}", self.namespace())).collect()
    }
}
