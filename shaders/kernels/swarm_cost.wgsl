// What a node costs a job under one particle: the twin of solver/src/engine/rules/tuned.rs.

const NODE_BITS = 11u;
const KINDS = 4u;
const MOST_GPU_COST = 0x7ffe;
const MOST_COST = 0x7fffe;
const CPU_SHIFT = 5u;
const MEMORY_SHIFT = 6u;
// Where a particle's scalars lie.
const STRANDING = 100u;
const BREAK_IDLE = 106u;
const LOOSE_GPU = 107u;
const LOOSE_CPU = 108u;

struct Shape {
    cpu: i32,
    memory: i32,
    count: i32,
    kind: u32,
    share: i32,
    gpu_memory: i32,
    node_row: u32,
    model_row: u32,
    worth: u32,
}

struct Slot {
    level: i32,
    share: i32,
    memory: i32,
}

// The GPUs' cost and the level that they lose; no cost if there are too few.
struct Pick {
    cost: i32,
    lost: i32,
}

fn shape(id: u32) -> Shape {
    let at = args.shapes_at + 8u * id;
    return Shape(
        i32(task[at]), i32(task[at + 1u]), i32(task[at + 2u] & 255u), task[at + 2u] >> 8u,
        i32(task[at + 3u]), i32(task[at + 4u]), task[at + 5u], task[at + 6u], task[at + 7u],
    );
}

fn weight(dimension: u32) -> i32 {
    return swarm[position_at + dimension];
}

fn units(amount: i32, shift: u32) -> i32 {
    return min(max(amount, 0) >> shift, 0xffff);
}

fn in_row(row: u32, item: u32) -> bool {
    return row == 0u || ((task[row + item / 32u] >> (item % 32u)) & 1u) == 1u;
}

// A node's first GPU, and the one after its last.
fn gpus_of(node: u32) -> vec2<u32> {
    let word = task[args.nodes_at + 3u * node];
    return vec2(word & 0xffffu, (word & 0xffffu) + ((word >> 16u) & 255u));
}

fn card_memory(gpu: u32) -> i32 {
    return i32(task[args.cards_at + 4u * gpu] & 0xffffffu);
}

fn level_of(gpu: u32) -> i32 {
    return state[slots_at + 2u * gpu] & 0xffff;
}

fn charge(index: u32, total: i32, free: i32) -> i32 {
    return max(total - ((free * weight(STRANDING + 2u * index)) >> 8u), 0) * weight(STRANDING + 2u * index + 1u);
}

fn stranded(total: i32, cpu: i32, memory: i32) -> i32 {
    let cpu_units = units(cpu, CPU_SHIFT);
    return (charge(0u, total, cpu_units) + charge(1u, total, cpu_units) + charge(2u, total, units(memory, MEMORY_SHIFT))) >> 8u;
}

// What a GPU would have left; a negative level if the shape does not fit.
fn after(gpu: u32, job: Shape) -> Slot {
    let at = slots_at + 2u * gpu;
    let share = (state[at] >> 16u) - job.share;
    if job.gpu_memory == 0 || job.share == WHOLE {
        return Slot(level_of(gpu) - job.share, share, state[at + 1u] - job.share * card_memory(gpu));
    }
    let memory = state[at + 1u] - WHOLE * job.gpu_memory;
    return Slot(select(min(share, max(memory, 0) / max(card_memory(gpu), 1)), -1, memory < 0), share, memory);
}

fn price(gpu: u32, job: Shape) -> Pick {
    let left = after(gpu, job).level;
    let card = args.cards_at + 4u * gpu;
    if left < 0 || job.gpu_memory > card_memory(gpu) || !in_row(job.model_row, task[card + 1u]) {
        return Pick(NO_KEY, 0);
    }
    let level = level_of(gpu);
    let rent = (weight(args.first_price + (task[card] >> 24u)) * (level - left)) >> 10u;
    return Pick(waste[left] - waste[level] + rent, level - left);
}

fn take_gpu(gpu: u32, job: Shape) {
    let left = after(gpu, job);
    state[slots_at + 2u * gpu] = left.level | (left.share << 16u);
    state[slots_at + 2u * gpu + 1u] = left.memory;
}

// One GPU: the cheapest. Several: those already in use, then idle ones.
fn pick(node: u32, job: Shape, take: bool) -> Pick {
    let gpus = gpus_of(node);
    if job.count == 1 {
        var best = Pick(NO_KEY, 0);
        var best_gpu = gpus.x;
        for (var gpu = gpus.x; gpu < gpus.y; gpu++) {
            let one = price(gpu, job);
            if one.cost < best.cost {
                best = one;
                best_gpu = gpu;
            }
        }
        if take {
            take_gpu(best_gpu, job);
        }
        return best;
    }
    var sum = Pick(0, 0);
    var wanted = job.count;
    for (var idle = u32(job.share == WHOLE); idle < 2u && wanted > 0; idle++) {
        for (var gpu = gpus.x; gpu < gpus.y && wanted > 0; gpu++) {
            let one = price(gpu, job);
            if one.cost != NO_KEY && u32(level_of(gpu) == WHOLE) == idle {
                sum = Pick(sum.cost + one.cost, sum.lost + one.lost);
                wanted--;
                if take {
                    take_gpu(gpu, job);
                }
            }
        }
    }
    return Pick(select(NO_KEY, sum.cost, wanted == 0), sum.lost);
}

fn key(node: u32, job: Shape) -> i32 {
    let own = nodes_at + 5u * node;
    let cpu = state[own] - job.cpu;
    let memory = state[own + 1u] - job.memory;
    if cpu < 0 || memory < 0 || !in_row(job.node_row, node) {
        return NO_KEY;
    }
    let gpus = pick(node, job, false);
    if gpus.cost == NO_KEY {
        return NO_KEY;
    }
    let word = task[args.nodes_at + 3u * node];
    let cards = i32((word >> 16u) & 255u);
    let total = state[own + 2u];
    var cost = gpus.cost;
    if gpus.lost > 0 && total == cards * WHOLE {
        cost += (weight(BREAK_IDLE) * cards) >> 3u;
    }
    cost += ((total - gpus.lost) * weight(LOOSE_GPU)) >> 10u;
    cost += weight(args.first_bias + ((word >> 24u) & 127u) * KINDS + job.kind);
    cost = clamp(cost, -MOST_GPU_COST, MOST_GPU_COST) + stranded(total - gpus.lost, cpu, memory) - state[own + 3u];
    cost += (units(cpu, CPU_SHIFT) * weight(LOOSE_CPU)) >> 10u;
    return ((clamp(cost, -MOST_COST, MOST_COST) + MOST_COST) << NODE_BITS) | i32(node);
}
