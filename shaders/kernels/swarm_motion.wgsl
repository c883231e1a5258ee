// How particles move, one workgroup for each: the twin of solver/src/swarm/motion.rs.
// The module defines `Args`, its `state` at binding 4, and an entry point `swarm_decode` that fills in `worth` and `litter`.

struct Scores {
    stages_done: u32,
    worth: i32,
    cpu_only: u32,
    litter: i32,
    best_worth: i32,
    best_litter: i32,
}

@group(0) @binding(0) var<uniform> args: Args;
@group(0) @binding(1) var<storage, read> task: array<u32>;
@group(0) @binding(2) var<storage, read_write> swarm: array<i32>;
@group(0) @binding(3) var<storage, read_write> scores: array<Scores>;

const THREADS = 128u;
const RIVALS = 16u;
const PULL = 359u;
const KICKS = 8u;
const INERTIA = 154;

fn scramble(input: u32) -> u32 {
    var word = (input ^ (input >> 16u)) * 0x7feb352du;
    word = (word ^ (word >> 15u)) * 0x846ca68bu;
    return word ^ (word >> 16u);
}

fn draw(stream: u32, counter: u32) -> u32 {
    return scramble(stream ^ scramble(counter ^ 0x9e3779b9u));
}

fn scatter(bits: u32, spread: i32) -> i32 {
    return ((i32(bits & 1023u) - 512) * spread) >> 9u;
}

fn pull(bits: u32, gap: i32) -> i32 {
    return i32(((bits & 255u) * PULL) >> 8u) * gap;
}

fn beats(worth: i32, litter: i32, other: u32) -> bool {
    return worth > scores[other].best_worth || (worth == scores[other].best_worth && litter < scores[other].best_litter);
}

fn leader(stream: u32, particle: u32) -> u32 {
    var best = particle;
    for (var turn = 0u; turn < RIVALS; turn++) {
        let rival = draw(stream, ~turn) % args.particles;
        if beats(scores[rival].best_worth, scores[rival].best_litter, best) {
            best = rival;
        }
    }
    return best;
}

@compute @workgroup_size(THREADS)
fn swarm_move(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let stream = draw(args.stream, group.x);
    let led = (3u * leader(stream, group.x) + 2u) * args.dimensions;
    for (var dimension = thread; dimension < args.dimensions; dimension += THREADS) {
        let axis = args.axes_at + 4u * dimension;
        let spread = i32(task[axis + 1u]);
        let least = i32(task[axis + 2u]);
        let most = i32(task[axis + 3u]);
        let position = 3u * group.x * args.dimensions + dimension;
        let velocity = position + args.dimensions;
        let bits = draw(stream, dimension);
        if args.step == 0u {
            swarm[position] = clamp(i32(task[axis]) + select(scatter(bits, spread), 0, group.x == 0u), least, most);
            continue;
        }
        let at = swarm[position];
        let pulls = pull(bits, swarm[velocity + args.dimensions] - at) + pull(bits >> 8u, swarm[led + dimension] - at);
        var speed = (INERTIA * swarm[velocity] + pulls + 128) >> 8u;
        if (bits >> 24u) < KICKS {
            speed += scatter(bits >> 14u, spread);
        }
        swarm[position] = clamp(at + speed, least, most);
        swarm[velocity] = swarm[position] - at;
    }
}

var<workgroup> improved: bool;

// Keeps each particle's position if it is its best so far.
@compute @workgroup_size(THREADS)
fn swarm_keep(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    if thread == 0u {
        let own = scores[group.x];
        improved = args.step == 0u || beats(own.worth, own.litter, group.x);
        if improved {
            scores[group.x].best_worth = own.worth;
            scores[group.x].best_litter = own.litter;
        }
    }
    workgroupBarrier();
    let position = 3u * group.x * args.dimensions;
    for (var dimension = thread; improved && dimension < args.dimensions; dimension += THREADS) {
        swarm[position + 2u * args.dimensions + dimension] = swarm[position + dimension];
    }
}
