//! Nodes, pods and their devices, as JSON.

use serde_json::{Value, json};

/// In every pod's environment, and never to be seen in a log.
pub const SECRET: &str = "not-for-logs";
/// HAMi's device plugin advertises each GPU as many times as it may be shared.
const SHARERS: usize = 32;

pub const TEAM: &str = "swarmfit.io/team";
pub const DRA: &str = "/apis/resource.k8s.io/v1";
pub const CLAIMS: &str = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims";
const DRIVER: &str = "gpu.nvidia.com";

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub fn node_of(pod: &Value) -> Option<&str> {
    pod["spec"]["nodeName"].as_str()
}

pub fn node(name: &str, gpus: usize) -> Value {
    json!({
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, "nvidia.com/gpu.product": "A40"}},
        "status": {"capacity": {"cpu": "96", "memory": "768Gi", "pods": "110", "nvidia.com/gpu": gpus.to_string()}},
    })
}

/// Its GPUs' UUIDs are `GPU-<name>-<index>`.
pub fn hami_node(name: &str, gpus: usize, memory_mib: u32) -> Value {
    let card = |index| {
        let id = format!("GPU-{name}-{index}");
        json!({"id": id, "index": index, "count": SHARERS, "devmem": memory_mib, "devcore": 100, "type": "NVIDIA-A40", "health": true})
    };
    let mut node = node(name, gpus * SHARERS);
    let inventory = Value::Array((0..gpus).map(card).collect()).to_string();
    node["metadata"]["annotations"] = json!({"hami.io/node-nvidia-register": inventory});
    node
}

/// A pod for the second scheduler, with limits such as `[("gpu", 1), ("gpumem", 3000)]`.
pub fn pod(name: &str, limits: &[(&str, u32)]) -> Value {
    let mut container = json!({"name": "main", "image": "none", "env": [{"name": "KEY", "value": SECRET}]});
    container["resources"]["limits"]["cpu"] = json!("1");
    for (resource, amount) in limits {
        container["resources"]["limits"][format!("nvidia.com/{resource}")] = json!(amount.to_string());
    }
    json!({"metadata": {"name": name}, "spec": {"schedulerName": "swarmfit", "containers": [container]}})
}

pub fn labelled(key: &str, value: &str, mut object: Value) -> Value {
    object["metadata"]["labels"][key] = json!(value);
    object
}

pub fn member(gang: &str, number: usize, size: usize, limits: &[(&str, u32)]) -> Value {
    let pod = labelled("swarmfit.io/gang", gang, pod(&format!("{gang}-{number}"), limits));
    labelled("swarmfit.io/gang-size", &size.to_string(), pod)
}

/// It also serves plain requests, where the API server has that feature.
pub fn device_class() -> Value {
    let selectors = json!([{"cel": {"expression": format!("device.driver == '{DRIVER}'")}}]);
    json!({"metadata": {"name": DRIVER}, "spec": {"selectors": selectors, "extendedResourceName": "nvidia.com/gpu"}})
}

/// A node with no device plugin, and the slice that lists its GPUs as `gpu-<index>`.
pub fn node_and_slice(name: &str, products: &[&str]) -> (Value, Value) {
    let device =
        |(index, product)| json!({"name": format!("gpu-{index}"), "attributes": {"productName": {"string": product}}});
    let (devices, mut node) = (Vec::from_iter(products.iter().enumerate().map(device)), node(name, 0));
    node["status"]["capacity"].as_object_mut().unwrap().remove("nvidia.com/gpu");
    let pool = json!({"name": name, "generation": 1, "resourceSliceCount": 1});
    (
        node,
        json!({"metadata": {"name": name}, "spec": {"driver": DRIVER, "nodeName": name, "pool": pool, "devices": devices}}),
    )
}

/// Gives the pod a claim of its own name, for GPUs whose product matches, and returns that claim.
pub fn add_claim(pod: &mut Value, count: u32, product: &str) -> Value {
    let expression = format!("device.attributes['{DRIVER}'].productName.matches('{product}')");
    let terms = json!({"deviceClassName": DRIVER, "count": count, "selectors": [{"cel": {"expression": expression}}]});
    pod["spec"]["resourceClaims"] = json!([{"name": "gpu", "resourceClaimName": name(pod)}]);
    json!({"metadata": {"name": name(pod)}, "spec": {"devices": {"requests": [{"name": "gpu", "exactly": terms}]}}})
}

/// Each as `<node>/gpu-<index>`.
pub fn devices_of(claim: &Value) -> Vec<String> {
    let results = claim["status"]["allocation"]["devices"]["results"].as_array().into_iter().flatten();
    results.map(|own| format!("{}/{}", own["pool"].as_str().unwrap(), own["device"].as_str().unwrap())).collect()
}
