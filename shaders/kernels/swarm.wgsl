// Decodes and scores particles, one workgroup for each. solver/src/swarm/image.rs describes the task's tables.
//
// Node n belongs to thread n % THREADS, which alone reads and writes it, so a job needs one barrier. A thread
// sifts its nodes by one word of workgroup memory each, and scores only those that pass.

struct Args {
    particles: u32, step: u32, stream: u32, first_particle: u32, wave_particles: u32, first_stage: u32, end_stage: u32,
    dimensions: u32, axes_at: u32, nodes: u32, gpus: u32, workers: u32, groups: u32,
    first_price: u32, first_bias: u32, first_key: u32, cpu_only_due: u32,
    waste_at: u32, nodes_at: u32, cards_at: u32, shapes_at: u32, workers_at: u32, groups_at: u32,
}

const STARVED_COST = 1000;
const MOST_NODES = 2048u;
const MOST_GROUPS = 256u;
const WHOLE = 1000;
const MOST_WASTE = 16000;
const NO_KEY = 0x7fffffff;
// A sieve word is: AWAKE, the free CPU roughly, and 16 bits of reach.
const AWAKE = 0x80000000u;
const SIEVE_CPU = 0x7fff0000u;
const SIEVE_REACH = 0xffffu;

var<workgroup> waste: array<i32, WHOLE + 1>;
var<workgroup> sieve: array<u32, MOST_NODES>;
var<workgroup> runs: array<u32, MOST_GROUPS>;
var<workgroup> winners: array<atomic<i32>, 3>;
var<workgroup> all_litter: atomic<i32>;

var<private> position_at: u32;
// For each node: free CPU, free memory, the sum of its levels, its stranding cost, its saved sieve word.
var<private> nodes_at: u32;
// For each GPU: level | free share << 16, and free memory.
var<private> slots_at: u32;

fn sieve_word(cpu: i32, reach: i32) -> u32 {
    return u32((min(max(cpu, 0) >> 7u, 0x7fff) << 16u) | reach);
}

// The least key among this thread's nodes. Sifting first keeps neighbouring threads busy together.
fn least_key(thread: u32, job: Shape) -> i32 {
    let need = sieve_word(job.cpu, select(job.share, job.count * WHOLE, job.share == WHOLE));
    // Twins can differ in their labels.
    let awake = select(0u, AWAKE, job.node_row == 0u);
    var passed = 0u;
    for (var node = thread; node < args.nodes; node += THREADS) {
        let word = sieve[node];
        let roomy = ((word & SIEVE_REACH) >= (need & SIEVE_REACH)) & ((word & SIEVE_CPU) >= (need & SIEVE_CPU));
        passed |= u32(roomy & (word >= awake)) << (node / THREADS);
    }
    var least: i32 = NO_KEY;
    for (; passed != 0u; passed &= passed - 1u) {
        least = min(least, key(firstTrailingBit(passed) * THREADS + thread, job));
    }
    return least;
}

// Sets a node's free CPU and memory, and all that follows from them and from its GPUs.
fn set_node(node: u32, cpu: i32, memory: i32, awake: u32) {
    var total = 0;
    var idle = 0;
    var share = 0;
    let gpus = gpus_of(node);
    for (var gpu = gpus.x; gpu < gpus.y; gpu++) {
        total += level_of(gpu);
        idle += select(0, WHOLE, level_of(gpu) == WHOLE);
        share = max(share, state[slots_at + 2u * gpu] >> 16u);
    }
    let own = nodes_at + 5u * node;
    state[own] = cpu;
    state[own + 1u] = memory;
    state[own + 2u] = total;
    state[own + 3u] = stranded(total, cpu, memory);
    sieve[node] = awake | sieve_word(cpu, max(idle, share));
}

fn reset_node(node: u32) {
    let gpus = gpus_of(node);
    for (var gpu = gpus.x; gpu < gpus.y; gpu++) {
        state[slots_at + 2u * gpu] = i32(task[args.cards_at + 4u * gpu + 2u]);
        state[slots_at + 2u * gpu + 1u] = i32(task[args.cards_at + 4u * gpu + 3u]);
    }
    let start = args.nodes_at + 3u * node;
    set_node(node, i32(task[start + 1u]), i32(task[start + 2u]), ~task[start] & AWAKE);
}

fn node_litter(node: u32) -> i32 {
    let gpus = gpus_of(node);
    let total = state[nodes_at + 5u * node + 2u];
    var sum = select(0, total, total < i32(gpus.y - gpus.x) * WHOLE);
    for (var gpu = gpus.x; gpu < gpus.y; gpu++) {
        sum += i32(task[args.waste_at + u32(level_of(gpu))]);
    }
    return sum;
}

// A group's turn: how many have a lower key, or the same key and a lower index.
fn rank(group: u32) -> u32 {
    var before = 0u;
    for (var other = 0u; other < args.groups; other++) {
        if other != group {
            let lead = weight(args.first_key + group) - weight(args.first_key + other);
            before += u32(lead > 0 || (lead == 0 && other < group));
        }
    }
    return before;
}

// Fills the workgroup's memory, from the start or from where the last launch stopped.
fn prepare(thread: u32) {
    for (var level = thread; level <= WHOLE; level += THREADS) {
        let cost = i32(task[args.waste_at + level]) + weight(level / 10u);
        waste[level] = select(clamp(cost, -MOST_WASTE, MOST_WASTE), 0, level % WHOLE == 0u);
    }
    for (var group = thread; group < args.groups; group += THREADS) {
        runs[rank(group)] = task[args.groups_at + group];
    }
    for (var node = thread; node < args.nodes; node += THREADS) {
        if args.first_stage == 0u {
            reset_node(node);
        } else {
            sieve[node] = u32(state[nodes_at + 5u * node + 4u]);
        }
    }
    if thread < 3u {
        atomicStore(&winners[thread], NO_KEY);
    }
    if thread == 0u {
        atomicStore(&all_litter, 0);
    }
}

// Books a job on the node that won, wakes that node's twin, and says whether this thread's nodes changed.
fn book(thread: u32, node: u32, job: Shape) -> bool {
    if node % THREADS == thread {
        pick(node, job, true);
        set_node(node, state[nodes_at + 5u * node] - job.cpu, state[nodes_at + 5u * node + 1u] - job.memory, AWAKE);
        return true;
    }
    let next = node + 1u;
    if next % THREADS == thread && next < args.nodes && sieve[next] < AWAKE {
        sieve[next] |= AWAKE;
        return true;
    }
    return false;
}

// Places the workers from first_stage to end_stage, in the particle's order, and keeps the state.
@compute @workgroup_size(THREADS)
fn swarm_decode(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let particle = args.first_particle + group.x;
    position_at = 3u * particle * args.dimensions;
    nodes_at = group.x * (5u * args.nodes + 2u * args.gpus);
    slots_at = nodes_at + 5u * args.nodes;
    prepare(thread);
    workgroupBarrier();

    var run = 0u;
    var into_run = args.first_stage;
    var done = 0u;
    var worth = 0u;
    var cpu_only = 0u;
    var previous = ~0u;
    var least: i32 = NO_KEY;
    var changed = true;
    for (; done < args.end_stage - args.first_stage; done++) {
        for (; into_run >= (runs[run] & 0xffffu); run++) {
            into_run -= runs[run] & 0xffffu;
        }
        let id = task[args.workers_at + (runs[run] >> 16u) + into_run];
        let job = shape(id);
        into_run++;
        // Within a run of equal jobs, only a thread whose node changed has anything new to say.
        if changed || id != previous {
            least = least_key(thread, job);
        }
        previous = id;

        // Three slots take turns, so that clearing one never races with reading or filling it.
        if least != NO_KEY {
            atomicMin(&winners[done % 3u], least);
        }
        if thread == 0u {
            atomicStore(&winners[(done + 1u) % 3u], NO_KEY);
        }
        workgroupBarrier();
        let winner = atomicLoad(&winners[done % 3u]);
        changed = false;
        if winner != NO_KEY {
            worth += job.worth;
            cpu_only += u32(job.count == 0);
            changed = book(thread, u32(winner) % MOST_NODES, job);
        }
    }

    for (var node = thread; node < args.nodes; node += THREADS) {
        state[nodes_at + 5u * node + 4u] = i32(sieve[node]);
        if args.end_stage == args.workers {
            atomicAdd(&all_litter, node_litter(node));
        }
    }
    workgroupBarrier();
    if thread == 0u {
        let resumed = u32(args.first_stage > 0u);
        scores[particle].stages_done = done + resumed * scores[particle].stages_done;
        scores[particle].worth = i32(worth) + i32(resumed) * scores[particle].worth;
        scores[particle].cpu_only = cpu_only + resumed * scores[particle].cpu_only;
        scores[particle].litter = atomicLoad(&all_litter);
        if args.end_stage == args.workers {
            scores[particle].worth -= STARVED_COST * max(i32(args.cpu_only_due) - i32(scores[particle].cpu_only), 0);
        }
    }
}
