// A workgroup of 32 lanes that works on one item, as a CUDA warp does.
//
// An entry point has `@workgroup_size(WARP_LANES)` and starts with `warp_begin`. All its lanes must reach each `warp_`
// function together. A subgroup that holds the whole warp answers by itself. Smaller ones meet in workgroup memory,
// at the cost of a barrier; warp_subgroups.wgsl and warp_no_subgroups.wgsl are the two forms of their part.

const WARP_LANES = 32u;

var<private> lane: u32;
var<private> subgroup_is_warp: bool;
var<private> leads_subgroup: bool;
// Three slots take turns, so that clearing one never races with reading or filling it.
var<workgroup> warp_slots: array<atomic<u32>, 3>;
var<private> warp_turn: u32;

// Takes the `local_invocation_index`, and sets `lane`.
fn warp_begin(index: u32) {
    lane = index;
    subgroup_is_warp = subgroup_holds_warp();
    leads_subgroup = subgroup_first(lane) == lane;
    if lane == 0u {
        atomicStore(&warp_slots[0], 0u);
    }
    workgroupBarrier();
}

// Orders the lanes' accesses to workgroup memory.
fn warp_sync() {
    workgroupBarrier();
}

// Orders those to buffers too. This is a fence for the whole device, so keep it out of inner loops.
fn warp_sync_buffers() {
    storageBarrier();
    workgroupBarrier();
}

fn warp_min(value: i32) -> i32 {
    let part = subgroup_min(value);
    if subgroup_is_warp {
        return part;
    }
    // Flipping these bits reverses the order, so that a cleared slot stands for the greatest value.
    if leads_subgroup {
        atomicMax(&warp_slots[warp_turn], u32(part) ^ 0x7fffffffu);
    }
    return i32(warp_collect() ^ 0x7fffffffu);
}

fn warp_sum(value: i32) -> i32 {
    let part = subgroup_sum(value);
    if subgroup_is_warp {
        return part;
    }
    if leads_subgroup {
        atomicAdd(&warp_slots[warp_turn], u32(part));
    }
    return i32(warp_collect());
}

// A bit for each lane that votes true.
fn warp_ballot(vote: bool) -> u32 {
    if subgroup_is_warp {
        return subgroup_ballot(vote);
    }
    return u32(warp_sum(i32(u32(vote) << lane)));
}

// The value of lane `source`, which all lanes must name alike.
fn warp_broadcast(value: u32, source: u32) -> u32 {
    if subgroup_is_warp {
        return subgroup_shuffle(value, source);
    }
    if lane == source {
        atomicStore(&warp_slots[warp_turn], value);
    }
    return warp_collect();
}

fn warp_collect() -> u32 {
    let filled = warp_turn;
    warp_turn = select(filled + 1u, 0u, filled == 2u);
    if lane == 0u {
        atomicStore(&warp_slots[warp_turn], 0u);
    }
    workgroupBarrier();
    return atomicLoad(&warp_slots[filled]);
}
