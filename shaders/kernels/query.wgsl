// Scores a range of nodes for every job, and keeps each job's best k. A thread takes one job, so a group reads
// one node at a time. solver/src/query/gpu.rs describes the buffers.

const NO_SCORE = 0x7fffffffu;
const WHOLE_GPU_MILLI = 1000u;

struct Args {
    job_count: u32,
    k: u32,
    first_node: u32,
    end_node: u32,
}

struct Record {
    amounts: vec4<i32>,
    models: u32,
    point: array<u32, 2>,
    details: u32,
}

@group(0) @binding(0) var<uniform> args: Args;
@group(0) @binding(1) var<storage, read> nodes: array<Record>;
@group(0) @binding(2) var<storage, read> node_details: array<u32>;
@group(0) @binding(3) var<storage, read> jobs: array<Record>;
@group(0) @binding(4) var<storage, read> job_details: array<u32>;
@group(0) @binding(5) var<storage, read_write> rankings: array<vec2<u32>>;
@group(0) @binding(6) var<storage, read_write> unfinished: atomic<u32>;

fn covers(node: Record, job: Record) -> bool {
    return all(node.amounts >= job.amounts) & ((node.models & job.models) != 0u);
}

fn squared_distance(pair: u32, other: u32) -> u32 {
    let gap = vec2<i32>(vec2(pair & 0xffffu, pair >> 16u)) - vec2<i32>(vec2(other & 0xffffu, other >> 16u));
    return u32(gap.x * gap.x + gap.y * gap.y);
}

// Searches an ascending list among the nodes' details or the jobs'.
fn contains(of_node: bool, start: u32, count: u32, wanted: u32) -> bool {
    var low = start;
    var high = start + count;
    while low < high {
        let middle = (low + high) / 2u;
        var entry: u32;
        if of_node { entry = node_details[middle]; } else { entry = job_details[middle]; }
        if entry == wanted { return true; }
        if entry < wanted { low = middle + 1u; } else { high = middle; }
    }
    return false;
}

// What a record cannot settle: each GPU, and the labels.
fn fits(node: u32, job: u32) -> bool {
    let gpus = node_details[node];
    let count = job_details[job];
    let share = job_details[job + 1u];
    let memory_mib = job_details[job + 2u];
    let models = job_details[job + 3u];
    let takes_stated_memory = memory_mib > 0u && share < WHOLE_GPU_MILLI;
    var found = 0u;
    for (var gpu = 0u; gpu < gpus && found < count; gpu++) {
        let card = node + 2u + 4u * gpu;
        let parts = node_details[card + 2u];
        let has_stated = (parts >> 16u) >= share && node_details[card + 3u] >= WHOLE_GPU_MILLI * memory_mib;
        let has_room = select((parts & 0xffffu) >= share, has_stated, takes_stated_memory);
        if has_room && node_details[card + 1u] >= memory_mib {
            found += u32(models == 0u || contains(false, job + 5u, models, node_details[card]));
        }
    }
    for (var label = 0u; label < job_details[job + 4u]; label++) {
        if !contains(true, node + 2u + 4u * gpus, node_details[node + 1u], job_details[job + 5u + models + label]) {
            return false;
        }
    }
    return found == count;
}

// Of equal scores the earlier node stays ahead. Returns the score to beat from now on.
fn insert(best: u32, score: u32, node: u32) -> u32 {
    var place = best + args.k - 1u;
    for (; place > best && rankings[place - 1u].x > score; place--) {
        rankings[place] = rankings[place - 1u];
    }
    rankings[place] = vec2(score, node);
    return rankings[best + args.k - 1u].x;
}

@compute @workgroup_size(128)
fn query_exact(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= args.job_count {
        return;
    }
    let job = jobs[id.x];
    let best = id.x * args.k;
    for (var place = 0u; args.first_node == 0u && place < args.k; place++) {
        rankings[best + place] = vec2(NO_SCORE, 0u);
    }

    var bar = rankings[best + args.k - 1u].x;
    var at = args.first_node;
    for (; at < args.end_node; at++) {
        let node = nodes[at];
        let score = squared_distance(node.point[0], job.point[0]) + squared_distance(node.point[1], job.point[1]);
        if ((score < bar) & covers(node, job)) && fits(node.details, job.details) {
            bar = insert(best, score, at);
        }
    }
    if at != args.end_node {
        atomicAdd(&unfinished, 1u);
    }
}
