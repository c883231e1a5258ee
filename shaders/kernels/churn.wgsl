// Replays arrivals and departures, one warp for each particle and scenario: the twin of solver/src/swarm/churn/scalar.rs.
//
// Node n belongs to lane n % 32, and so does the place of running request n. No lane reads what another wrote, so an
// event needs one minimum or one broadcast.

struct Args {
    particles: u32, first_replay: u32, first_event: u32, end_event: u32, state_words: u32, dimensions: u32,
    first_bias: u32, waste_at: u32, requests_at: u32,
}

@group(0) @binding(0) var<uniform> args: Args;
@group(0) @binding(1) var<storage, read> model: array<i32>;
@group(0) @binding(2) var<storage, read> positions: array<i32>;
@group(0) @binding(3) var<storage, read> events: array<vec4<u32>>;
@group(0) @binding(4) var<storage, read_write> state: array<i32>;
@group(0) @binding(5) var<storage, read_write> results: array<u32>;

const NODES = 128u;
const SHARED_GPUS = 8u;
const GPU_BITS = 3u;
const PLACE_BITS = 10u;
const KINDS = 4u;
const TENANT_COUNTS = 4u;
const SHARE = 1u;
const DEPARTURE = 0x8000u;
const CPU_SHIFT = 5u;
const MEMORY_SHIFT = 6u;
const LEVEL_BITS = 10u;
const LEVEL_MASK = 0x3ffu;
const WHOLE = 1000;
const KNOT_LEVELS = 50;
const MAX_WASTE = 16000;
const MAX_COST = 0x7fffe;
const NO_KEY = 0x7fffffff;
// Where a particle's weights lie, after its knots.
const WASTE_SCALE = 21u;
const WASTE_LIFT = 22u;
const STRANDING = 23u;
const BREAK_IDLE = 29u;
const LOOSE_GPU = 30u;
const LOOSE_CPU = 31u;
const BY_TENANTS = 32u;
const OUTLAST_NODE = 36u;
const OUTLAST_GPU = 37u;
const PRICES = 38u;
// A replay's saved state has six rows of a word for each node, then the rows of their GPUs, and then the places.
const GPUS_AT = 6u * NODES;
const PLACES_AT = GPUS_AT + SHARED_GPUS * NODES;

struct Weights {
    ratios: vec3<i32>, charges: vec3<i32>,
    break_idle: i32, loose_gpu: i32, loose_cpu: i32, outlast_node: i32, outlast_gpu: i32,
}

struct Request {
    cpu: i32, memory: i32, gpus: i32, kind: u32,
    // Where `model` says what it takes of each GPU, for each node.
    parts_at: u32,
    end: i32, run: i32, reciprocal: i32,
}

struct Node {
    // `total` is the sum of its GPUs' levels, and `end` the latest expected end of its tenants.
    cpu: i32, memory: i32, total: i32, idle: i32, tenants: i32, end: i32,
    // A bit for each of its `gpus` that is in use.
    in_use: u32,
    // The part of any job's cost that is the node's alone.
    own_cost: i32,
    number: u32, cards: i32, price: i32, first_bias: u32,
}

var<workgroup> waste: array<i32, WHOLE + 1>;
var<workgroup> biases: array<i32, 32u * KINDS>;
var<workgroup> by_tenants: array<i32, TENANT_COUNTS>;
// A GPU's expected end, above its level.
var<workgroup> gpus: array<array<u32, NODES>, SHARED_GPUS>;

var<private> weights: Weights;
var<private> position_at: u32;
var<private> saved_at: u32;

fn weight(at: u32) -> i32 {
    return positions[position_at + at];
}

fn units(amount: i32, shift: u32) -> i32 {
    return min(max(amount, 0) >> shift, 0xffff);
}

fn stranded(total: i32, cpu: i32, memory: i32) -> i32 {
    let free = vec3(vec2(units(cpu, CPU_SHIFT)), units(memory, MEMORY_SHIFT));
    let costs = max(total - ((free * weights.ratios) >> vec3(8u)), vec3(0)) * weights.charges;
    return (costs.x + costs.y + costs.z) >> 8u;
}

// The cost of running on after `end`.
fn outlasting(request: Request, end: i32, price: i32) -> i32 {
    let part = (clamp(request.end - end, 0, request.run) * request.reciprocal) >> 22u;
    return (((part * part) >> 8u) * price) >> 8u;
}

fn own_cost(node: Node) -> i32 {
    var among = 0;
    if u32(node.tenants) < TENANT_COUNTS {
        among = (by_tenants[node.tenants] * node.cards) >> 3u;
    }
    return among - stranded(node.total, node.cpu, node.memory);
}

// A cost above the node and the GPU, so that one minimum picks all three.
fn key(cost: i32, number: u32, gpu: u32) -> i32 {
    return ((clamp(cost, -MAX_COST, MAX_COST) + MAX_COST) << PLACE_BITS) | i32((number << GPU_BITS) | gpu);
}

fn least_key(node: Node, request: Request) -> i32 {
    let part = model[request.parts_at + node.number];
    let lost = part * max(request.gpus, 1);
    let cpu = node.cpu - request.cpu;
    let memory = node.memory - request.memory;
    let left = node.total - lost;
    if (cpu | memory | left) < 0 {
        return NO_KEY;
    }

    var cost = node.own_cost + stranded(left, cpu, memory) + biases[node.first_bias + request.kind];
    cost += request.gpus * ((node.price * part) >> 10u);
    cost += ((left * weights.loose_gpu) >> 10u) + ((units(cpu, CPU_SHIFT) * weights.loose_cpu) >> 10u);
    cost += outlasting(request, node.end, (weights.outlast_node * node.cards) >> 3u);
    cost += select(0, (weights.break_idle * node.cards) >> 3u, lost > 0 && node.idle == node.cards);
    if request.kind != SHARE {
        return select(NO_KEY, key(cost, node.number, 0u), node.idle >= request.gpus);
    }

    var least: i32 = NO_KEY;
    let unshared = firstTrailingBit(~node.in_use);
    if node.idle > 0 && unshared < SHARED_GPUS {
        least = key(cost + waste[WHOLE - part] + outlasting(request, 0, weights.outlast_gpu), node.number, unshared);
    }
    for (var rest = select(0u, node.in_use, left >= node.idle * WHOLE); rest != 0u; rest &= rest - 1u) {
        let gpu = firstTrailingBit(rest);
        let word = gpus[gpu][node.number];
        let level = i32(word & LEVEL_MASK);
        if level >= part {
            let overhang = outlasting(request, i32(word >> LEVEL_BITS), weights.outlast_gpu);
            least = min(least, key(cost + waste[level - part] - waste[level] + overhang, node.number, gpu));
        }
    }
    return least;
}

// The node after the request comes to or leaves `place`, which may be on another. `sign` is 1 for a departure, else -1.
fn booked(before: Node, place: u32, request: Request, sign: i32) -> Node {
    var node = before;
    if (place >> GPU_BITS) % NODES != node.number {
        return node;
    }
    let part = model[request.parts_at + node.number];
    node.cpu += sign * request.cpu;
    node.memory += sign * request.memory;
    node.total += sign * part * max(request.gpus, 1);
    node.tenants -= sign;
    node.end = select(max(node.end, request.end), 0, node.tenants == 0);
    if request.kind == SHARE {
        let gpu = place % SHARED_GPUS;
        let word = gpus[gpu][node.number];
        let level = i32(word & LEVEL_MASK) + sign * part;
        let end = select(max(word >> LEVEL_BITS, u32(request.end)), 0u, level == WHOLE);
        gpus[gpu][node.number] = (end << LEVEL_BITS) | u32(level);
        node.idle += i32(level == WHOLE) - i32(word == WHOLE);
        node.in_use = (node.in_use & ~(1u << gpu)) | (u32(level < WHOLE) << gpu);
    } else {
        node.idle += sign * request.gpus;
    }
    node.own_cost = own_cost(node);
    return node;
}

fn read_weights() {
    for (var level = i32(lane); level <= WHOLE; level += i32(WARP_LANES)) {
        let knot = u32(level / KNOT_LEVELS);
        let past = level % KNOT_LEVELS;
        let line = (weight(knot) * (KNOT_LEVELS - past) + weight(knot + 1u) * past) / KNOT_LEVELS;
        let cost = ((model[args.waste_at + u32(level)] * weight(WASTE_SCALE)) >> 8u) + weight(WASTE_LIFT) + line;
        waste[level] = select(clamp(cost, -MAX_WASTE, MAX_WASTE), 0, level % WHOLE == 0);
    }
    for (var at = lane; at < args.dimensions - args.first_bias; at += WARP_LANES) {
        biases[at] = weight(args.first_bias + at);
    }
    if lane < TENANT_COUNTS {
        by_tenants[lane] = weight(BY_TENANTS + lane);
    }
    warp_sync();
    weights = Weights(
        vec3(weight(STRANDING), weight(STRANDING + 2u), weight(STRANDING + 4u)),
        vec3(weight(STRANDING + 1u), weight(STRANDING + 3u), weight(STRANDING + 5u)),
        weight(BREAK_IDLE), weight(LOOSE_GPU), weight(LOOSE_CPU), weight(OUTLAST_NODE), weight(OUTLAST_GPU),
    );
}

// The idle node in a replay's first launch, and else the saved one.
fn load(number: u32) -> Node {
    let cards = model[4u * number + 2u];
    let tags = u32(model[4u * number + 3u]);
    var node = Node(
        model[4u * number], model[4u * number + 1u], cards * WHOLE, cards, 0, 0, 0u, 0,
        number, cards, weight(PRICES + (tags >> 16u)), (tags & 0xffffu) * KINDS,
    );
    let at = saved_at + number;
    if args.first_event > 0u {
        node.cpu = state[at];
        node.memory = state[at + NODES];
        node.total = state[at + 2u * NODES];
        node.idle = state[at + 3u * NODES];
        node.tenants = state[at + 4u * NODES];
        node.end = state[at + 5u * NODES];
    }
    for (var gpu = 0u; gpu < SHARED_GPUS; gpu++) {
        gpus[gpu][number] = select(WHOLE, u32(state[at + GPUS_AT + gpu * NODES]), args.first_event > 0u);
        node.in_use |= u32(gpus[gpu][number] != WHOLE) << gpu;
    }
    node.own_cost = own_cost(node);
    return node;
}

fn save(node: Node) {
    let at = saved_at + node.number;
    state[at] = node.cpu;
    state[at + NODES] = node.memory;
    state[at + 2u * NODES] = node.total;
    state[at + 3u * NODES] = node.idle;
    state[at + 4u * NODES] = node.tenants;
    state[at + 5u * NODES] = node.end;
    for (var gpu = 0u; gpu < SHARED_GPUS; gpu++) {
        state[at + GPUS_AT + gpu * NODES] = i32(gpus[gpu][node.number]);
    }
}

@compute @workgroup_size(WARP_LANES)
fn churn_replay(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) index: u32) {
    warp_begin(index);
    let replay = args.first_replay + group.x;
    let scenario = events[replay / args.particles];
    let end_event = min(args.end_event, scenario.y);
    if args.first_event >= end_event {
        return;
    }
    position_at = replay % args.particles * args.dimensions;
    saved_at = group.x * args.state_words;
    read_weights();
    // Four variables stay in registers on any driver, which an array might not.
    var first = load(lane);
    var second = load(WARP_LANES + lane);
    var third = load(2u * WARP_LANES + lane);
    var fourth = load(3u * WARP_LANES + lane);

    var loss = 0u;
    var seen = args.first_event;
    for (; seen < end_event; seen++) {
        let event = events[scenario.x + seen];
        let row = args.requests_at + 4u * (event.x & (DEPARTURE - 1u));
        let ask = u32(model[row + 2u]);
        let request = Request(
            model[row], model[row + 1u], i32(ask & 0xffu), (ask >> 8u) & 0xfu, u32(model[row + 3u]),
            i32(event.y), i32(event.z), i32(event.w),
        );
        let place_at = saved_at + PLACES_AT + (event.x >> 16u);
        let keeper = (event.x >> 16u) % WARP_LANES;
        let departs = (event.x & DEPARTURE) != 0u;
        var chosen: i32 = NO_KEY;
        if departs {
            if lane == keeper {
                chosen = state[place_at];
            }
            chosen = i32(warp_broadcast(u32(chosen), keeper));
        } else {
            chosen = min(least_key(first, request), least_key(second, request));
            chosen = warp_min(min(chosen, min(least_key(third, request), least_key(fourth, request))));
            if lane == keeper {
                state[place_at] = chosen;
            }
            loss += select(0u, ask >> 12u, chosen == NO_KEY);
        }
        if chosen != NO_KEY {
            let sign = select(-1, 1, departs);
            first = booked(first, u32(chosen), request, sign);
            second = booked(second, u32(chosen), request, sign);
            third = booked(third, u32(chosen), request, sign);
            fourth = booked(fourth, u32(chosen), request, sign);
        }
    }

    if end_event < scenario.y {
        save(first);
        save(second);
        save(third);
        save(fourth);
    }
    if lane == 0u {
        results[2u * replay] = loss + select(0u, results[2u * replay], args.first_event > 0u);
        // A device that cut a loop short leaves the count behind for good.
        results[2u * replay + 1u] = seen - args.first_event + select(0u, results[2u * replay + 1u], args.first_event > 0u);
    }
}
