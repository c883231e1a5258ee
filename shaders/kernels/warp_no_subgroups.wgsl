// What warp.wgsl asks of a subgroup, on an adapter that has none: each lane is a subgroup of its own.

fn subgroup_holds_warp() -> bool {
    return false;
}

fn subgroup_first(value: u32) -> u32 {
    return value;
}

fn subgroup_min(value: i32) -> i32 {
    return value;
}

fn subgroup_sum(value: i32) -> i32 {
    return value;
}

fn subgroup_ballot(vote: bool) -> u32 {
    return u32(vote);
}

fn subgroup_shuffle(value: u32, source: u32) -> u32 {
    return value;
}
