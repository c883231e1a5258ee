// Proves that a newly opened device computes: barriers, workgroup memory and atomics.

struct Args {
    count: u32,
}

@group(0) @binding(0) var<uniform> args: Args;
@group(0) @binding(1) var<storage, read> values: array<u32>;
@group(0) @binding(2) var<storage, read_write> total: array<atomic<u32>>;

var<workgroup> least: atomic<u32>;

// Adds the least value of each group to total[0], and the number of odd values to total[1].
@compute @workgroup_size(64)
fn probe(@builtin(global_invocation_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    if thread == 0u {
        atomicStore(&least, 0xffffffffu);
    }
    workgroupBarrier();

    if id.x < args.count {
        atomicMin(&least, values[id.x]);
        atomicAdd(&total[1], values[id.x] & 1u);
    }
    workgroupBarrier();
    if thread == 0u {
        atomicAdd(&total[0], atomicLoad(&least));
    }
}
