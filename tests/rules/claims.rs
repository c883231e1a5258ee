//! Dynamic resource allocation, from exports.

use serde_json::{Value, json};

use super::kubernetes::{advice, asking, export, node, pod, pods, solve};

const DRIVER: &str = "gpu.nvidia.com";

/// A node with no device plugin, whose GPUs are two T4s and then two H100s.
fn cluster() -> Vec<Value> {
    let device = |(index, (product, memory)): (usize, (&str, &str))| {
        let attributes = json!({"productName": {"string": product}, "index": {"int": index}, "driverVersion": {"version": "570.1.0"}});
        json!({"name": format!("gpu-{index}"), "attributes": attributes, "capacity": {"memory": {"value": memory}}})
    };
    let cards = [("T4", "16Gi"), ("T4", "16Gi"), ("H100", "80Gi"), ("H100", "80Gi")];
    let slice = json!({"driver": DRIVER, "nodeName": "a", "pool": {"name": "a"}, "devices": Vec::from_iter(cards.into_iter().enumerate().map(device))});
    let class = json!({"selectors": selectors(&format!("device.driver == '{DRIVER}'")), "extendedResourceName": "nvidia.com/gpu"});
    vec![
        node("a", json!({}), json!({})),
        json!({"kind": "ResourceSlice", "metadata": {"name": "a"}, "spec": slice}),
        json!({"kind": "DeviceClass", "metadata": {"name": DRIVER}, "spec": class}),
    ]
}

fn selectors(expression: &str) -> Value {
    json!([{"cel": {"expression": expression}}])
}

/// A claim, and a pod of the same name that uses it.
fn claimant(name: &str, count: u32, expression: &str) -> Vec<Value> {
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": DRIVER, "count": count, "selectors": selectors(expression)}});
    vec![
        json!({"kind": "ResourceClaim", "metadata": {"name": name, "namespace": "ml"}, "spec": {"devices": {"requests": [request]}}}),
        pod(name, json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": name}]})),
    ]
}

#[test]
fn selectors_choose_single_devices() {
    for (expression, count, indices) in [
        ("device.attributes['gpu.nvidia.com'].productName.lowerAscii().matches('h1.*')", 2, json!([2, 3])),
        ("device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('20Gi')) < 0", 2, json!([0, 1])),
        ("device.attributes['gpu.nvidia.com'].index == 3", 1, json!([3])),
        ("device.attributes['gpu.nvidia.com'].driverVersion.isGreaterThan(semver('560.0.0'))", 4, json!([0, 1, 2, 3])),
        ("device.attributes['gpu.nvidia.com'].index in [0, 1]", 3, Value::Null),
        ("device.attributes['gpu.nvidia.com'].profile == '1g.10gb'", 1, Value::Null),
    ] {
        assert_eq!(
            solve(&[cluster(), claimant("p", count, expression)]).0["placements"][0]["gpu_indices"],
            indices,
            "{expression}"
        );
    }
}

#[test]
fn plain_requests_get_the_devices_that_no_claim_has() {
    let mut held = claimant("held", 1, "true");
    held.pop();
    let result = json!({"request": "gpu", "driver": DRIVER, "pool": "a", "device": "gpu-2"});
    held[0]["status"] = json!({"allocation": {"devices": {"results": [result]}}});
    let answer = solve(&[cluster(), held, pods("plain", 4, asking(json!({"nvidia.com/gpu": 1})))]);
    let mut indices =
        Vec::from_iter(answer.0["placements"].as_array().unwrap().iter().map(|own| own["gpu_indices"][0].as_u64()));
    indices.sort();
    assert_eq!(indices, [0, 1, 3].map(Some));
}

#[test]
fn a_selector_that_cannot_be_evaluated_is_a_warning() {
    for expression in ["device.attributes[", &"(".repeat(5000), "unknown(device)"] {
        let advice = advice(export(&[cluster(), claimant("p", 1, expression)]));
        assert!(advice["warnings"].to_string().contains("does not model in full"), "{advice}");
    }
}
