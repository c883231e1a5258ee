//! Claims, with the test as the API server that takes their writes.

use swarmfit_solver::formats::kubernetes::ClaimWrite;

use super::*;

const DRIVER: &str = "gpu.nvidia.com";

fn with_devices(count: u32) -> Harness {
    let mut harness = Harness::new([node("a", 0)]);
    let devices = Vec::from_iter((0..count).map(|index| json!({"name": format!("gpu-{index}")})));
    let spec = json!({"driver": DRIVER, "nodeName": "a", "pool": {"name": "a"}, "devices": devices});
    harness.put("ResourceSlice", json!({"metadata": {"name": "a"}, "spec": spec}));
    harness.put("DeviceClass", json!({"metadata": {"name": DRIVER}}));
    harness
}

fn claim(name: &str) -> Value {
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": DRIVER}});
    json!({"metadata": {"namespace": "ns", "name": name}, "spec": {"devices": {"requests": [request]}}})
}

fn device(claim: &Value) -> &Value {
    &claim["status"]["allocation"]["devices"]["results"][0]["device"]
}

impl Harness {
    fn add_claimant(&mut self, name: &str) {
        let mut pod = pod_with(name, json!({}));
        pod.spec.resource_claims = serde_json::from_value(json!([{"name": "gpu", "resourceClaimName": name}])).unwrap();
        self.put("ResourceClaim", claim(name));
        self.add([pod]);
    }

    /// The pod's claim as it is once the write has landed.
    #[track_caller]
    fn allocated(&mut self, name: &str) -> Value {
        let Verdict::Allocate(writes) = self.verdict(name, &["a"]) else { panic!("nothing is written for {name}") };
        let (ClaimWrite { metadata, status, .. }, mut claim) = (&writes[0], claim(name));
        claim["metadata"]["annotations"] = metadata.as_ref().unwrap()["annotations"].clone();
        claim["status"] = status.clone();
        claim
    }
}

#[test]
fn a_pod_passes_only_once_its_claim_shows_a_device_of_its_own() {
    let mut harness = with_devices(2);
    ["x", "y", "z"].iter().for_each(|name| harness.add_claimant(name));
    let (first, second) = (harness.allocated("x"), harness.allocated("y"));
    assert_ne!(device(&first), device(&second));
    harness.refusal("z");
    assert!(matches!(harness.verdict("x", &["a"]), Verdict::Retry(_)));
    assert!(matches!(harness.ledger.admit("x", "a", harness.now), Admission::Refused(_)));
    harness.put("ResourceClaim", first);
    harness.schedule("x");
}

#[test]
fn a_new_leader_gives_out_no_device_that_a_claim_still_has() {
    let mut old = with_devices(1);
    old.add_claimant("x");
    let (written, mut new) = (old.allocated("x"), with_devices(1));
    ["y", "x"].iter().for_each(|name| new.add_claimant(name));
    new.put("ResourceClaim", written);
    new.refusal("y");
    assert_eq!(new.ledger.tick(new.now).withdrawals[0].name, "x");
    new.put("ResourceClaim", claim("x"));
    assert_eq!(device(&new.allocated("y")), "gpu-0");
}

#[test]
fn swarmfit_gives_way_where_another_scheduler_took_the_same_device() {
    let mut harness = with_devices(2);
    harness.add_claimant("x");
    let (ours, mut theirs) = (harness.allocated("x"), claim("theirs"));
    theirs["status"] = ours["status"].clone();
    [ours, theirs.clone()].into_iter().for_each(|claim| harness.put("ResourceClaim", claim));
    assert!(harness.refusal("x").contains("another claim has taken"));
    assert_eq!(harness.ledger.tick(harness.now).withdrawals[0].name, "x");
    harness.put("ResourceClaim", claim("x"));
    assert_ne!(device(&harness.allocated("x")), device(&theirs));
}

#[test]
fn the_scheduler_picks_devices_for_one_pod_of_a_node_at_a_time() {
    let mut harness = with_devices(2);
    harness
        .put("DeviceClass", json!({"metadata": {"name": DRIVER}, "spec": {"extendedResourceName": "nvidia.com/gpu"}}));
    harness.add([whole("x", 1), whole("y", 1)]);
    harness.ask("x").unwrap();
    assert!(harness.refusal("y").contains("are being allocated"));
    harness.schedule("x");
    assert_eq!(harness.wait(Duration::ZERO), ["y"]);
    harness.schedule("y");
}
