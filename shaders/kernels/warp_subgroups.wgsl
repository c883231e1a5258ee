// What warp.wgsl asks of a subgroup, on an adapter that has them.

// Whether its first 32 invocations are the lanes, in order. No interface promises that, whatever the size.
fn subgroup_holds_warp() -> bool {
    let is_full = subgroupBallot(true).x == 0xffffffffu;
    return is_full & subgroupAll(subgroupExclusiveAdd(1u) == lane);
}

fn subgroup_first(value: u32) -> u32 {
    return subgroupBroadcastFirst(value);
}

fn subgroup_min(value: i32) -> i32 {
    return subgroupMin(value);
}

fn subgroup_sum(value: i32) -> i32 {
    return subgroupAdd(value);
}

fn subgroup_ballot(vote: bool) -> u32 {
    return subgroupBallot(vote).x;
}

fn subgroup_shuffle(value: u32, source: u32) -> u32 {
    return subgroupShuffle(value, source);
}
