// Proves that a newly opened device computes: barriers, workgroup memory, atomics and the operations of warp.wgsl.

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

// For each row of 32 values, each lane adds to its own total: the least, the sum, the ballot of the odd ones,
// and the value of the lane that the row's number names.
@compute @workgroup_size(WARP_LANES)
fn probe_warp(@builtin(local_invocation_index) index: u32) {
    warp_begin(index);
    var answers = vec4<u32>();
    for (var row = 0u; row < args.count / WARP_LANES; row++) {
        let value = values[row * WARP_LANES + lane];
        answers.x += u32(warp_min(i32(value)));
        answers.y += u32(warp_sum(i32(value) >> 8u));
        answers.z += warp_ballot((value & 1u) == 1u);
        answers.w += warp_broadcast(value, row % WARP_LANES);
    }
    for (var answer = 0u; answer < 4u; answer++) {
        atomicStore(&total[4u * lane + answer], answers[answer]);
    }
}
