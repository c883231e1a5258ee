// Decodes and scores particles, one warp for each. solver/src/swarm/image.rs describes the task's tables.
//
// A shape remembers a lower bound on its key in each block of 32 nodes. When it comes again, it scores the nodes that
// have changed since, and then opens a block only while that block's bound beats the best key so far.
//
// Node n belongs to lane n % 32, and the bounds of a page of four blocks to the lane of that number. No vector of
// `state` is touched by two lanes, so they meet only in `bounds`, in workgroup memory.

struct Args {
    particles: u32, step: u32, stream: u32, first_particle: u32, wave_particles: u32, first_stage: u32, end_stage: u32,
    dimensions: u32, axes_at: u32, pages: u32, slots: u32, memos: u32, workers: u32, groups: u32,
    first_price: u32, first_bias: u32, first_key: u32, cpu_only_due: u32,
    waste_at: u32, hardware_at: u32, nodes_at: u32, slots_at: u32, shapes_at: u32, workers_at: u32, groups_at: u32,
}

@group(0) @binding(4) var<storage, read_write> state: array<vec4<i32>>;

const MAX_NODES = 1u << NODE_BITS;
const MAX_BLOCKS = MAX_NODES / WARP_LANES;
const MAX_GROUPS = 256u;
const PAGE_BLOCKS = 4u;
const PAGE_NODES = PAGE_BLOCKS * WARP_LANES;
const STARVED_COST = 1000;
// A node's stamp says when it last changed. An untouched twin sleeps: it loses every tie to the node before it.
const ASLEEP = 0u;
const UNTOUCHED = 1u;
const FIRST_STAMP = 2u;
// A measure is a stamp, some CPU and some GPUs, roughly, each under a guard bit. The sieve holds what each node's
// measure lacks of the largest, so that adding a job's sets a guard wherever the node falls short.
const GUARDS = 0x80008080u;
const LARGEST = ~GUARDS;

var<workgroup> bounds: array<atomic<i32>, MAX_BLOCKS>;
var<workgroup> runs: array<u32, MAX_GROUPS>;

// For each page and lane, the words of that lane's four nodes.
var<private> sieve_at: u32;
// The latest stamp in the page of this lane's number.
var<private> page_stamp: i32;
// The GPU that this lane's best node would give.
var<private> chosen_gpu: u32;

fn measure(stamp: u32, free: Summary) -> u32 {
    let gpus = select(free.largest_share >> 4u, 63 + free.idle, free.idle > 0);
    return (stamp << 16u) | u32((clamp(free.cpu >> 9u, 0, 127) << 8u) | gpus);
}

fn measure_of(node: u32) -> u32 {
    return LARGEST - u32(state[sieve_at + node / PAGE_NODES * WARP_LANES + lane][node / WARP_LANES % PAGE_BLOCKS]);
}

fn set_measure(node: u32, word: u32) {
    state[sieve_at + node / PAGE_NODES * WARP_LANES + lane][node / WARP_LANES % PAGE_BLOCKS] = i32(LARGEST - word);
}

fn block_of(key: i32) -> u32 {
    return u32(key) % MAX_NODES / WARP_LANES;
}

// A group's turn: how many have a lower key, or the same key and a lower index.
fn rank(keys: u32, group: u32) -> u32 {
    var before = 0u;
    for (var other = 0u; other < args.groups; other++) {
        if other != group {
            let lead = swarm[keys + group] - swarm[keys + other];
            before += u32(lead > 0 || (lead == 0 && other < group));
        }
    }
    return before;
}

// A bit for each block in which this lane's node has changed from stamp `since` on, and may have room.
fn sift(job: Job, since: u32) -> vec2<u32> {
    let need = measure(since, Summary(job.cpu, select(job.count, 0, job.kind == SHARE), job.share));
    var passed = vec2(0u);
    for (var pages = warp_ballot(page_stamp >= i32(since)); pages != 0u; pages &= pages - 1u) {
        let page = firstTrailingBit(pages);
        let words = vec4<u32>(state[sieve_at + page * WARP_LANES + lane]);
        let each = select(vec4(0u), vec4(1u, 2u, 4u, 8u), ((words + need) & vec4(GUARDS)) == vec4(0u));
        let bits = (each.x | each.y | each.z | each.w) << (page * PAGE_BLOCKS % 32u);
        passed |= select(vec2(0u, bits), vec2(bits, 0u), page * PAGE_BLOCKS < 32u);
    }
    return passed;
}

fn lower_bound(key: i32) {
    if key != NO_KEY {
        atomicMin(&bounds[block_of(key)], key);
    }
}

fn take_bound(block: u32) -> i32 {
    return atomicExchange(&bounds[block], NO_KEY);
}

// Scores this lane's nodes in these blocks, and gives the warp's least key. Every other key lowers its block's bound.
fn score_changed(job: Job, blocks: vec2<u32>) -> i32 {
    var own: i32 = NO_KEY;
    for (var rest = blocks; (rest.x | rest.y) != 0u; rest &= rest - select(vec2(1u, 0u), vec2(0u, 1u), rest.x == 0u)) {
        let block = select(firstTrailingBit(rest.x), 32u + firstTrailingBit(rest.y), rest.x == 0u);
        let key = node_key(block * WARP_LANES + lane, job);
        lower_bound(max(key, own));
        chosen_gpu = select(chosen_gpu, offered_gpu, key < own);
        own = min(own, key);
    }
    let best = warp_min(own);
    lower_bound(select(own, NO_KEY, own == best));
    return best;
}

// Improves on a key until no bound beats it. The winner stays out of the bounds, since it is about to change.
// Bound b is lane b % 32's alone here.
fn open_blocks(job: Job, eligible: vec2<u32>, best_changed: i32) -> i32 {
    var best = best_changed;
    loop {
        let least = warp_min(min(atomicLoad(&bounds[lane]), atomicLoad(&bounds[lane + WARP_LANES])));
        if least >= best {
            break;
        }
        let block = block_of(least);
        var key: i32 = NO_KEY;
        if ((select(eligible.y, eligible.x, block < 32u) >> (block % 32u)) & 1u) == 1u {
            key = node_key(block * WARP_LANES + lane, job);
        }
        let found = warp_min(key);
        var bound = found;
        if found <= best {
            bound = warp_min(select(key, NO_KEY, key == found));
        }
        if lane == block % WARP_LANES {
            atomicStore(&bounds[block], bound);
        }
        if found < best {
            lower_bound(select(NO_KEY, best, lane == block_of(best) % WARP_LANES));
            best = found;
            chosen_gpu = offered_gpu;
        }
    }
    return best;
}

// Books the job, and wakes the node's twin.
fn book(node: u32, job: Job, stamp: u32) {
    let next = min(node + 1u, args.pages * PAGE_NODES - 1u);
    if lane == node / PAGE_NODES || lane == next / PAGE_NODES {
        page_stamp = i32(stamp);
    }
    if lane == node % WARP_LANES {
        set_measure(node, measure(stamp, book_node(node, job, chosen_gpu)));
    } else if lane == next % WARP_LANES {
        let word = measure_of(next);
        if (word >> 16u) == ASLEEP {
            set_measure(next, word | (stamp << 16u));
        }
    }
}

// The key of the cheapest node for the worker of this stage. `memo` is where its shape keeps its bounds.
fn cheapest(job: Job, eligible: vec2<u32>, memo: u32, since: u32) -> i32 {
    var known = vec4<i32>(NO_KEY);
    if since >= FIRST_STAMP && lane < args.pages {
        known = state[memo + lane];
    }
    let best_changed = score_changed(job, sift(job, since) & eligible);
    let own = PAGE_BLOCKS * lane;
    // What the shape knew comes last, since the memo is slow to load.
    if lane < args.pages {
        atomicMin(&bounds[own], known.x);
        atomicMin(&bounds[own + 1u], known.y);
        atomicMin(&bounds[own + 2u], known.z);
        atomicMin(&bounds[own + 3u], known.w);
    }
    warp_sync();
    let best = open_blocks(job, eligible, best_changed);
    warp_sync();
    if lane < args.pages {
        state[memo + lane] = vec4(take_bound(own), take_bound(own + 1u), take_bound(own + 2u), take_bound(own + 3u));
    }
    warp_sync();
    return best;
}

// Places the workers from first_stage to end_stage, in the particle's order, and keeps the state.
fn decode(place_in_wave: u32) {
    let particle = args.first_particle + place_in_wave;
    let position = 3u * particle * args.dimensions;
    let node_count = args.pages * PAGE_NODES;
    let resumes = args.first_stage > 0u;
    // The nodes, the slots, the sieve, each page's stamp, and each memo's bounds.
    records_at = place_in_wave * (2u * node_count + args.slots + args.pages * (WARP_LANES + 1u + args.memos));
    slots_at = records_at + 2u * node_count;
    sieve_at = slots_at + args.slots;
    let stamps_at = sieve_at + args.pages * WARP_LANES;

    read_costs(position);
    page_stamp = -1;
    if lane < args.pages {
        page_stamp = select(i32(UNTOUCHED), state[stamps_at + lane].x, resumes);
    }
    for (var node = lane; node < node_count && !resumes; node += WARP_LANES) {
        set_measure(node, measure(select(UNTOUCHED, ASLEEP, (hardware(node) & IS_TWIN) != 0u), reset_node(node)));
    }
    for (var group = lane; group < args.groups; group += WARP_LANES) {
        runs[rank(position + args.first_key, group)] = task[args.groups_at + group];
    }
    atomicStore(&bounds[lane], NO_KEY);
    atomicStore(&bounds[lane + WARP_LANES], NO_KEY);
    warp_sync();

    var turn = 0u;
    var into_run = args.first_stage;
    var stage = args.first_stage;
    var worth = 0u;
    var cpu_only = 0u;
    for (; stage < args.end_stage; stage++) {
        for (; into_run >= (runs[turn] & 0xffffu); turn++) {
            into_run -= runs[turn] & 0xffffu;
        }
        let worker = task[args.workers_at + (runs[turn] >> 16u) + into_run];
        into_run++;
        let asks = task_vector(args.shapes_at + 8u * (worker & 0xffffu));
        let more = vec4<u32>(task_vector(args.shapes_at + 8u * (worker & 0xffffu) + 4u));
        let job = Job(asks.x, asks.y, asks.z & 255, (u32(asks.z) >> 8u) & 3u, asks.w, i32(more.x), more.z);
        let eligible = vec2(task[more.y + 2u * lane], task[more.y + 2u * lane + 1u]);
        let memo = stamps_at + args.pages * (1u + (u32(asks.z) >> 16u));
        let gap = worker >> 16u;
        // Twins can differ in their labels.
        let since = select(select(UNTOUCHED, ASLEEP, (asks.z & 0x8000) != 0), stage - gap + FIRST_STAMP, gap > 0u);
        let best = cheapest(job, eligible, memo, since);
        if best != NO_KEY {
            book(u32(best) % MAX_NODES, job, stage + FIRST_STAMP);
            worth += more.w;
            cpu_only += u32(job.kind == NO_GPU);
        }
    }

    if lane < args.pages {
        state[stamps_at + lane].x = page_stamp;
    }
    let ends = args.end_stage == args.workers;
    var own_fragmentation = 0;
    for (var node = lane; node < node_count && ends; node += WARP_LANES) {
        own_fragmentation += node_fragmentation(node);
    }
    let fragmentation = warp_sum(own_fragmentation);
    if lane == 0u {
        scores[particle].stages_done = stage - args.first_stage + u32(resumes) * scores[particle].stages_done;
        scores[particle].worth = i32(worth) + i32(resumes) * scores[particle].worth;
        scores[particle].cpu_only = cpu_only + u32(resumes) * scores[particle].cpu_only;
        scores[particle].litter = fragmentation;
        if ends {
            scores[particle].worth -= STARVED_COST * max(i32(args.cpu_only_due) - i32(scores[particle].cpu_only), 0);
        }
    }
}

@compute @workgroup_size(WARP_LANES)
fn swarm_decode(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) index: u32) {
    warp_begin(index);
    any_slots = false;
    decode(group.x);
}

@compute @workgroup_size(WARP_LANES)
fn swarm_decode_slots(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) index: u32) {
    warp_begin(index);
    any_slots = true;
    decode(group.x);
}
