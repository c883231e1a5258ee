// The cost of an order of jobs over time, one thread for each: the twin of solver/src/swarm/sequence/decode.rs.
// sequence/plan.rs describes the task's tables.

struct Args {
    particles: u32, step: u32, stream: u32, first_particle: u32, wave_particles: u32, first_stage: u32, end_stage: u32,
    dimensions: u32, axes_at: u32, nodes: u32, gpus: u32, weight: u32,
    jobs_at: u32, terms_at: u32, starts_at: u32, slots_at: u32,
}

@group(0) @binding(4) var<storage, read_write> state: array<i32>;

const WHOLE = 1000;
const MISSED_DEADLINE = 0x1000000;
const NO_END = 0x7fffffff;
const NO_JOB = 0xffffffffu;

struct Job {
    gpus: i32,
    share: i32,
    workers: i32,
    deadline: i32,
}

struct Slot {
    until: i32,
    open: i32,
    level: i32,
}

struct Offer {
    end: i32,
    left: i32,
    node: u32,
    slot: u32,
}

var<private> keys_at: u32;
var<private> place_in_wave: u32;

// The wave's particles lie side by side: a bit for each job that starts now, the last job taken, then the slots.
fn word(index: u32) -> u32 {
    return index * args.wave_particles + place_in_wave;
}

fn slot(gpu: u32) -> Slot {
    return Slot(state[word(2u + 3u * gpu)], state[word(3u + 3u * gpu)], state[word(4u + 3u * gpu)]);
}

fn set_slot(gpu: u32, own: Slot) {
    state[word(2u + 3u * gpu)] = own.until;
    state[word(3u + 3u * gpu)] = own.open;
    state[word(4u + 3u * gpu)] = own.level;
}

fn first(node: u32) -> u32 {
    return task[args.starts_at + node];
}

fn job(id: u32) -> Job {
    let at = args.jobs_at + 4u * id;
    return Job(i32(task[at]), i32(task[at + 1u]), i32(task[at + 2u]), i32(task[at + 3u]));
}

// A job's run time on a node (x), and its least wait (y).
fn terms(id: u32, node: u32) -> vec2<i32> {
    let at = args.terms_at + 2u * (id * args.nodes + node);
    return vec2(i32(task[at]), i32(task[at + 1u]));
}

fn reset() {
    state[word(0u)] = 0;
    state[word(1u)] = -1;
    for (var gpu = 0u; gpu < args.gpus; gpu++) {
        let at = args.slots_at + 3u * gpu;
        set_slot(gpu, Slot(i32(task[at]), i32(task[at + 1u]), i32(task[at + 2u])));
    }
}

fn precedes(a: u32, b: u32) -> bool {
    return swarm[keys_at + a] < swarm[keys_at + b] || (swarm[keys_at + a] == swarm[keys_at + b] && a < b);
}

fn take_next_job() -> u32 {
    let last = u32(state[word(1u)]);
    var next = NO_JOB;
    for (var id = 0u; id < args.dimensions; id++) {
        if (last == NO_JOB || precedes(last, id)) && (next == NO_JOB || precedes(id, next)) {
            next = id;
        }
    }
    state[word(1u)] = i32(next);
    return next;
}

// The workers that could start now (x), and the capacity that they could draw on (y).
fn open_now(id: u32) -> vec2<i32> {
    let wanted = job(id);
    var sum = vec2(0, 0);
    for (var node = 0u; node < args.nodes; node++) {
        var room = vec2(0, 0);
        for (var gpu = first(node); gpu < first(node + 1u); gpu++) {
            let level = slot(gpu).level;
            room += select(vec2(0, 0), vec2(level / wanted.share, level), level >= wanted.share);
        }
        if terms(id, node).x > 0 && terms(id, node).y == 0 && room.x >= wanted.gpus {
            sum += vec2(room.x / wanted.gpus, room.y);
        }
    }
    return sum;
}

fn start_on(own: Slot, wanted: Job) -> i32 {
    return select(max(own.until, 1), own.open, own.level >= wanted.share);
}

fn offer(id: u32, node: u32, only_now: bool) -> Offer {
    let wanted = job(id);
    let is_whole = wanted.share == WHOLE;
    var chosen = first(node);
    var start = select(NO_END, start_on(slot(chosen + u32(wanted.gpus) - 1u), wanted), is_whole);
    var left = -WHOLE * wanted.gpus;
    for (var gpu = first(node); gpu < first(node + 1u); gpu++) {
        let own = slot(gpu);
        let own_start = start_on(own, wanted);
        let own_left = select(WHOLE, own.level, own.level >= wanted.share) - wanted.share;
        if is_whole {
            left += select(0, WHOLE, own.until <= start);
        } else if own_start < start || (own_start == start && own_left < left) {
            start = own_start;
            left = own_left;
            chosen = gpu;
        }
    }
    start = max(start, terms(id, node).y);
    return Offer(select(start + terms(id, node).x, NO_END, only_now && start > 0), left, node, chosen);
}

fn book(wanted: Job, best: Offer) {
    for (var gpu = best.slot; gpu < best.slot + u32(wanted.gpus); gpu++) {
        let own = slot(gpu);
        if own.level >= wanted.share {
            set_slot(gpu, Slot(max(own.until, best.end), own.open, own.level - wanted.share));
        } else {
            set_slot(gpu, Slot(best.end, own.until, WHOLE - wanted.share));
        }
    }
    for (var gpu = first(best.node) + 1u; gpu < first(best.node + 1u); gpu++) {
        let own = slot(gpu);
        var at = gpu;
        for (; at > first(best.node) && slot(at - 1u).until > own.until; at--) {
            set_slot(at, slot(at - 1u));
        }
        set_slot(at, own);
    }
}

// Books a job's workers, and gives its part of the cost.
fn place(id: u32, only_now: bool) -> i32 {
    let wanted = job(id);
    var end = 0;
    for (var worker = 0; worker < wanted.workers; worker++) {
        var best = Offer(NO_END, 0, 0u, 0u);
        for (var node = 0u; node < args.nodes; node++) {
            if terms(id, node).x > 0 {
                let own = offer(id, node, only_now);
                if own.end < best.end || (own.end == best.end && own.left < best.left) {
                    best = own;
                }
            }
        }
        if best.end != NO_END {
            book(wanted, best);
            end = max(end, best.end);
        }
    }
    return end + select(0, MISSED_DEADLINE, end > wanted.deadline);
}

fn fragmentation() -> i32 {
    var free = 0;
    for (var gpu = 0u; gpu < args.gpus; gpu++) {
        free += slot(gpu).level;
    }
    var useless = 0;
    for (var id = 0u; id < args.dimensions; id++) {
        useless += free - open_now(id).y;
    }
    return (useless >> 6u) * i32(args.weight);
}

// The stages are: reset, each job now, fragmentation, each job later.
fn cost_of(stage: u32) -> i32 {
    if stage == 0u {
        reset();
        return 0;
    }
    if stage == args.dimensions + 1u {
        state[word(1u)] = -1;
        return fragmentation();
    }
    let id = take_next_job();
    let only_now = stage <= args.dimensions;
    let started = u32(state[word(0u)]);
    if ((started >> id) & 1u) == 1u || (only_now && open_now(id).x < job(id).workers) {
        return 0;
    }
    state[word(0u)] = i32(started | (1u << id));
    return place(id, only_now);
}

@compute @workgroup_size(THREADS)
fn swarm_decode(@builtin(global_invocation_id) thread: vec3<u32>) {
    if thread.x >= args.wave_particles {
        return;
    }
    let particle = args.first_particle + thread.x;
    place_in_wave = thread.x;
    keys_at = 3u * particle * args.dimensions;
    if args.first_stage == 0u {
        scores[particle].stages_done = 0u;
        scores[particle].worth = 0;
    }
    for (var stage = args.first_stage; stage < args.end_stage; stage++) {
        let cost = cost_of(stage);
        scores[particle].worth -= cost;
        scores[particle].stages_done++;
    }
}
