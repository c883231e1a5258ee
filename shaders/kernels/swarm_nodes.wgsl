// One particle's nodes: which GPUs each would give a job, and booking them. solver/src/swarm/image.rs has the formats.
//
// A packed node has its GPUs' levels within its own two vectors. Any other has a slot for each GPU.
//
//   head   free CPU, free memory, the total of the levels | idle GPUs << 16 | a packed node's idle GPUs, as bits, << 24,
//          and the stranding cost
//   gaps   a packed node's GPUs that are partly used have their levels here, in 16 bits each. Any other's `x` is its first slot
//   slot   level | free share << 16, free memory, the card's memory | class << 24, and its model

const PACKED_GPUS = 8;
const HAS_SLOTS = 0x40000000u;
const IS_TWIN = 0x80000000u;

// What the search needs to know of a node that has changed.
struct Summary {
    cpu: i32,
    idle: i32,
    largest_share: i32,
}

// An offer, and what the GPU would have left.
struct SlotOffer {
    offer: Offer,
    slot: vec4<i32>,
}

// False for a task whose nodes are all packed, which leaves out most of the code.
var<private> any_slots: bool;
var<private> records_at: u32;
var<private> slots_at: u32;
// The GPU that the packed node scored last would give a share.
var<private> offered_gpu: u32;

fn task_vector(at: u32) -> vec4<i32> {
    return vec4<i32>(vec4(task[at], task[at + 1u], task[at + 2u], task[at + 3u]));
}

fn hardware(node: u32) -> u32 {
    return task[args.hardware_at + node];
}

fn has_slots(node: u32) -> bool {
    return any_slots && (hardware(node) & HAS_SLOTS) != 0u;
}

fn gap_of(gaps: vec4<i32>, gpu: u32) -> i32 {
    let pair = select(select(gaps.w, gaps.z, gpu < 6u), select(gaps.y, gaps.x, gpu < 2u), gpu < 4u);
    return (pair >> (gpu % 2u * 16u)) & 0xffff;
}

// A bit for each. They are few, so finding them all at once beats a look at each GPU.
fn gaps_of_at_least(gaps: vec4<i32>, level: i32) -> u32 {
    let tops = ((vec4<u32>(gaps) + u32(0x8000 - level) * 0x10001u) & vec4(0x80008000u)) >> vec4(15u, 13u, 11u, 9u);
    let bits = tops.x | tops.y | tops.z | tops.w;
    return (bits | (bits >> 15u)) & 255u;
}

fn packed_offer(gaps: vec4<i32>, idle_bits: u32, gpu_class: u32, job: Job) -> Offer {
    if job.kind != SHARE {
        let fits = i32(countOneBits(idle_bits)) >= job.count;
        return Offer(select(NO_KEY, job.count * rent(gpu_class, WHOLE), fits), job.count * WHOLE);
    }
    var least = select(waste[WHOLE - job.share] * PACKED_GPUS + i32(firstTrailingBit(idle_bits)), NO_KEY, idle_bits == 0u);
    for (var fitting = gaps_of_at_least(gaps, job.share); fitting != 0u; fitting &= fitting - 1u) {
        let gpu = firstTrailingBit(fitting);
        let level = gap_of(gaps, gpu);
        least = min(least, (waste[level - job.share] - waste[level]) * PACKED_GPUS + i32(gpu));
    }
    offered_gpu = u32(least) % PACKED_GPUS;
    return Offer(select((least >> 3u) + rent(gpu_class, job.share), NO_KEY, least == NO_KEY), job.share);
}

fn slot_offer(slot: vec4<i32>, job: Job) -> SlotOffer {
    let level = slot.x & 0xffff;
    let share = (slot.x >> 16u) - job.share;
    let card_memory = slot.z & 0xffffff;
    var memory = slot.y - job.share * card_memory;
    var left = level - job.share;
    if job.gpu_memory > 0 && job.kind == SHARE {
        memory = slot.y - WHOLE * job.gpu_memory;
        left = select(min(share, i32(u32(memory) / u32(max(card_memory, 1)))), -1, memory < 0);
    }
    let model = u32(slot.w);
    let is_refused = job.model_row != 0u && ((task[job.model_row + model / 32u] >> (model % 32u)) & 1u) == 0u;
    if left < 0 || job.gpu_memory > card_memory || is_refused {
        return SlotOffer(Offer(NO_KEY, 0), slot);
    }
    let cost = waste[left] - waste[level] + rent(u32(slot.z) >> 24u, level - left);
    return SlotOffer(Offer(cost, level - left), vec4(left | (share << 16u), memory, slot.zw));
}

fn first_slot(node: u32) -> u32 {
    return slots_at + u32(state[records_at + 2u * node + 1u].x);
}

// One GPU: the cheapest. Several: those already in use, then idle ones.
fn slots_offer(node: u32, cards: u32, job: Job, take: bool) -> Offer {
    let first = first_slot(node);
    if job.count == 1 {
        var best = Offer(NO_KEY, 0);
        var best_gpu = first;
        for (var gpu = first; gpu < first + cards; gpu++) {
            let one = slot_offer(state[gpu], job).offer;
            if one.cost < best.cost {
                best = one;
                best_gpu = gpu;
            }
        }
        if take {
            state[best_gpu] = slot_offer(state[best_gpu], job).slot;
        }
        return best;
    }
    var sum = Offer(0, 0);
    var wanted = job.count;
    for (var idle = u32(job.kind != SHARE); idle < 2u && wanted > 0; idle++) {
        for (var gpu = first; gpu < first + cards && wanted > 0; gpu++) {
            let slot = state[gpu];
            let one = slot_offer(slot, job);
            if one.offer.cost != NO_KEY && u32((slot.x & 0xffff) == WHOLE) == idle {
                sum = Offer(sum.cost + one.offer.cost, sum.lost + one.offer.lost);
                wanted--;
                if take {
                    state[gpu] = one.slot;
                }
            }
        }
    }
    return Offer(select(NO_KEY, sum.cost, wanted == 0), sum.lost);
}

// The key of a node that is eligible for the job, or NO_KEY if it lacks the room.
fn node_key(node: u32, job: Job) -> i32 {
    let head = state[records_at + 2u * node];
    let gaps = state[records_at + 2u * node + 1u];
    let fixed = hardware(node);
    let is_roomy = (head.x >= job.cpu) & (head.y >= job.memory);
    var gpus = Offer(NO_KEY, 0);
    if !has_slots(node) {
        gpus = packed_offer(gaps, u32(head.z) >> 24u, (fixed >> 16u) & 255u, job);
    } else if is_roomy {
        gpus = slots_offer(node, fixed & 255u, job, false);
    }
    if !is_roomy | (gpus.cost == NO_KEY) {
        return NO_KEY;
    }
    let free = Node(head.x, head.y, head.z & 0xffff, (head.z >> 16u) & 255, head.w, i32(fixed & 255u), (fixed >> 8u) & 255u);
    return key_of(node, free, job, gpus);
}

// Stores a packed node whose GPUs have changed.
fn store_packed(node: u32, cpu: i32, memory: i32, total: i32, idle_bits: u32, gaps: vec4<i32>) -> Summary {
    let idle = countOneBits(idle_bits);
    let sums = total | i32((idle << 16u) | (idle_bits << 24u));
    state[records_at + 2u * node] = vec4(cpu, memory, sums, stranded(total, cpu, memory));
    state[records_at + 2u * node + 1u] = gaps;
    let larger = max(gaps & vec4(0xffff), gaps >> vec4(16u));
    return Summary(cpu, i32(idle), max(max(larger.x, larger.y), max(larger.z, larger.w)));
}

// The same for a node with slots.
fn store_with_slots(node: u32, cpu: i32, memory: i32) -> Summary {
    var summary = Summary(cpu, 0, 0);
    var total = 0;
    let first = first_slot(node);
    for (var gpu = first; gpu < first + (hardware(node) & 255u); gpu++) {
        let amounts = state[gpu].x;
        total += amounts & 0xffff;
        summary.idle += i32((amounts & 0xffff) == WHOLE);
        summary.largest_share = max(summary.largest_share, amounts >> 16u);
    }
    state[records_at + 2u * node] = vec4(cpu, memory, total | (summary.idle << 16u), stranded(total, cpu, memory));
    return summary;
}

// `gpu` is what `node_key` offered.
fn book_node(node: u32, job: Job, gpu: u32) -> Summary {
    let head = state[records_at + 2u * node];
    if has_slots(node) {
        slots_offer(node, hardware(node) & 255u, job, true);
        return store_with_slots(node, head.x - job.cpu, head.y - job.memory);
    }
    var idle_bits = u32(head.z) >> 24u;
    var gaps = state[records_at + 2u * node + 1u];
    if job.kind == SHARE {
        let change = (select(0, WHOLE, ((idle_bits >> gpu) & 1u) == 1u) - job.share) * select(1, 0x10000, gpu % 2u == 1u);
        gaps += select(vec4(0), vec4(change), vec4(gpu / 2u) == vec4(0u, 1u, 2u, 3u));
        idle_bits &= ~(1u << gpu);
    } else {
        for (var taken = 0; taken < job.count; taken++) {
            idle_bits &= idle_bits - 1u;
        }
    }
    return store_packed(node, head.x - job.cpu, head.y - job.memory, (head.z & 0xffff) - job.count * job.share, idle_bits, gaps);
}

fn reset_node(node: u32) -> Summary {
    let head = task_vector(args.nodes_at + 8u * node);
    let gaps = task_vector(args.nodes_at + 8u * node + 4u);
    if !has_slots(node) {
        return store_packed(node, head.x, head.y, head.z & 0xffff, u32(head.z) >> 24u, gaps);
    }
    state[records_at + 2u * node + 1u] = gaps;
    for (var slot = u32(gaps.x); slot < u32(gaps.x) + (hardware(node) & 255u); slot++) {
        state[slots_at + slot] = task_vector(args.slots_at + 4u * slot);
    }
    return store_with_slots(node, head.x, head.y);
}

fn node_fragmentation(node: u32) -> i32 {
    let sums = u32(state[records_at + 2u * node].z);
    let gaps = state[records_at + 2u * node + 1u];
    let cards = hardware(node) & 255u;
    var sum = select(0u, sums & 0xffffu, (sums & 0xffffu) < cards * WHOLE);
    for (var gpu = 0u; gpu < cards; gpu++) {
        var level: i32 = WHOLE;
        if has_slots(node) {
            level = state[slots_at + u32(gaps.x) + gpu].x & 0xffff;
        } else if ((sums >> (24u + gpu)) & 1u) == 0u {
            level = gap_of(gaps, gpu);
        }
        sum += task[args.waste_at + u32(level)];
    }
    return i32(sum);
}
