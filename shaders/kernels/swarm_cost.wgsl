// What a node costs a job under one particle: the twin of solver/src/engine/rules/tuned.rs.

const NODE_BITS = 11u;
const KINDS = 4u;
const CPU_SHIFT = 5u;
const MEMORY_SHIFT = 6u;
const WHOLE = 1000;
const MAX_WASTE = 16000;
const MAX_GPU_COST = 0x7ffe;
const MAX_COST = 0x7fffe;
const NO_KEY = 0x7fffffff;
// A particle's prices and biases together.
const MAX_TABLE_WEIGHTS = 32u + 32u * KINDS;
// Where its scalars lie.
const STRANDING = 100u;
const BREAK_IDLE = 106u;
const LOOSE_GPU = 107u;
const LOOSE_CPU = 108u;
// Two of the kinds of job. The others take whole GPUs.
const NO_GPU = 0u;
const SHARE = 1u;

struct Job {
    cpu: i32,
    memory: i32,
    count: i32,
    kind: u32,
    share: i32,
    gpu_memory: i32,
    model_row: u32,
}

// What a node has free, and what it is.
struct Node {
    cpu: i32,
    memory: i32,
    // The sum of its GPUs' levels.
    total: i32,
    idle: i32,
    // Its stranding cost now.
    stranded: i32,
    cards: i32,
    node_type: u32,
}

// The GPUs that a node would give: their cost, or NO_KEY if there are too few, and the level that they lose.
struct Offer {
    cost: i32,
    lost: i32,
}

var<workgroup> waste: array<i32, WHOLE + 1>;
// The prices, and then the biases.
var<workgroup> tables: array<i32, MAX_TABLE_WEIGHTS>;
var<private> ratios: vec3<i32>;
var<private> weights: vec3<i32>;
var<private> break_idle: i32;
var<private> loose_gpu: i32;
var<private> loose_cpu: i32;

fn units(amount: i32, shift: u32) -> i32 {
    return min(max(amount, 0) >> shift, 0xffff);
}

// The cost of taking this much of a GPU of a class, apart from the waste.
fn rent(gpu_class: u32, lost: i32) -> i32 {
    return (tables[gpu_class] * lost) >> 10u;
}

fn stranded(total: i32, cpu: i32, memory: i32) -> i32 {
    let free = vec3(vec2(units(cpu, CPU_SHIFT)), units(memory, MEMORY_SHIFT));
    let charges = max(total - ((free * ratios) >> vec3(8u)), vec3(0)) * weights;
    return (charges.x + charges.y + charges.z) >> 8u;
}

// The whole cost of a job that fits, above the node's number, so that one minimum picks both.
fn key_of(number: u32, node: Node, job: Job, gpus: Offer) -> i32 {
    let cpu = node.cpu - job.cpu;
    let left = node.total - gpus.lost;
    var cost = gpus.cost + select(0, (break_idle * node.cards) >> 3u, (gpus.lost > 0) & (node.idle == node.cards));
    cost += ((left * loose_gpu) >> 10u) + tables[args.first_bias - args.first_price + node.node_type * KINDS + job.kind];
    cost = clamp(cost, -MAX_GPU_COST, MAX_GPU_COST) + stranded(left, cpu, node.memory - job.memory) - node.stranded;
    cost += (units(cpu, CPU_SHIFT) * loose_cpu) >> 10u;
    return ((clamp(cost, -MAX_COST, MAX_COST) + MAX_COST) << NODE_BITS) | i32(number);
}

// The warp reads the weights of the particle at this place in `swarm`, and must sync before it uses them.
fn read_costs(position: u32) {
    for (var level = lane; level <= WHOLE; level += WARP_LANES) {
        let cost = i32(task[args.waste_at + level]) + swarm[position + level / 10u];
        waste[level] = select(clamp(cost, -MAX_WASTE, MAX_WASTE), 0, level % WHOLE == 0u);
    }
    for (var at = lane; at < args.first_key - args.first_price; at += WARP_LANES) {
        tables[at] = swarm[position + args.first_price + at];
    }
    let charges = position + STRANDING;
    ratios = vec3(swarm[charges], swarm[charges + 2u], swarm[charges + 4u]);
    weights = vec3(swarm[charges + 1u], swarm[charges + 3u], swarm[charges + 5u]);
    break_idle = swarm[position + BREAK_IDLE];
    loose_gpu = swarm[position + LOOSE_GPU];
    loose_cpu = swarm[position + LOOSE_CPU];
}
