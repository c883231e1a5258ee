//! The decision that HAMi's device plugin expects to find on a pod.

use jiff::Timestamp;
use swarmfit_solver::formats::kubernetes::{HAMI_ALLOCATED, Pod};
use swarmfit_solver::model::{Device, Labels};

pub const BIND_PHASE: &str = "hami.io/bind-phase";
pub const ALLOCATING: &str = "allocating";

/// What each container gets, init containers first. `None` if none asks HAMi for anything.
pub fn decision(pod: &Pod, cards: &[Device], gpu_indices: &[u32]) -> Option<String> {
    let mut cards = gpu_indices.iter().filter_map(|&index| cards.get(index as usize));
    let mut text = ";".repeat(pod.spec.init_containers.len());
    for gpus in pod.container_gpus() {
        for card in cards.by_ref().take(gpus.count as usize) {
            let (uuid, memory_mib) = (card.uuid.as_deref()?, gpus.memory_on(card.memory_mib.unwrap_or(0)));
            text += &format!("{uuid},NVIDIA,{memory_mib},{}:", gpus.cores());
        }
        text.push(';');
    }
    text.contains(':').then_some(text)
}

pub fn has_decision(pod: &Pod) -> bool {
    pod.metadata.annotations.contains_key(HAMI_ALLOCATED)
}

/// The annotations that hand a pod with a decision to the plugin.
pub fn annotations(pod: &Pod) -> Labels {
    let Some(decision) = pod.metadata.annotations.get(HAMI_ALLOCATED) else { return Labels::new() };
    let now = Timestamp::now().as_second().to_string();
    let all = [
        (HAMI_ALLOCATED, decision.as_str()),
        ("hami.io/vgpu-devices-to-allocate", decision),
        ("hami.io/vgpu-node", &pod.spec.node_name),
        ("hami.io/vgpu-time", &now),
        ("hami.io/bind-time", &now),
        (BIND_PHASE, ALLOCATING),
    ];
    all.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}
