// Replays arrivals and departures, one warp for each particle and scenario: the twin of solver/src/swarm/churn/scalar.rs.
//
// Node n belongs to lane n % 32, which keeps it in registers, and so does the place of running request n. No lane
// reads what another wrote, so an event needs one minimum or one shuffle, and no barrier.
#include "common.cuh"

struct Args {
    u32 particles, first_replay, first_event, end_event, state_words, dimensions, first_bias, waste_at, requests_at;
};

constexpr u32 NODES = 128, LANE_NODES = NODES / WARP_LANES, SHARED_GPUS = 8, GPU_BITS = 3, PLACE_BITS = 10;
constexpr u32 KINDS = 4, MAX_BIASES = 32 * KINDS, TENANT_COUNTS = 4, SHARE = 1, DEPARTURE = 1 << 15;
constexpr u32 CPU_SHIFT = 5, MEMORY_SHIFT = 6, LEVEL_BITS = 10, LEVEL_MASK = (1 << LEVEL_BITS) - 1;
constexpr int WHOLE = 1000, KNOT_LEVELS = 50, MAX_WASTE = 16000, MAX_COST = (1 << 19) - 2, NO_KEY = 0x7fffffff;
// As many on each multiprocessor as fit with no registers spilt.
constexpr u32 RESIDENT_WARPS = 28;
// Where a particle's weights lie, after its knots.
enum { WASTE_SCALE = 21, WASTE_LIFT, STRANDING, BREAK_IDLE = STRANDING + 6, LOOSE_GPU, LOOSE_CPU, BY_TENANTS,
       OUTLAST_NODE = BY_TENANTS + TENANT_COUNTS, OUTLAST_GPU, PRICES };
// The rows of a replay's saved state. Each has a word for each node, and the places follow.
enum { CPU, MEMORY, TOTAL, IDLE, TENANTS, END, GPUS, PLACES = GPUS + SHARED_GPUS };

struct Tables {
    short waste[WHOLE + 1], biases[MAX_BIASES], by_tenants[TENANT_COUNTS];
    // A GPU's expected end, above its level.
    u32 gpus[SHARED_GPUS][NODES];
};

struct Weights {
    int ratios[3], charges[3], break_idle, loose_gpu, loose_cpu, outlast_node, outlast_gpu;
};

struct Request {
    int cpu, memory, gpus;
    u32 kind;
    int end, run, reciprocal;
};

struct Node {
    // `total` is the sum of its GPUs' levels, and `end` the latest expected end of its tenants.
    int cpu, memory, total, idle, tenants, end;
    // A bit for each of its `Tables::gpus` that is in use.
    u32 shared;
    // The part of any job's cost that is the node's alone.
    int own_cost;
    int cards, price, first_bias;
};

#define INLINE __device__ __forceinline__

INLINE int within(int value, int most) { return min(max(value, -most), most); }

INLINE int units(int amount, u32 shift) { return min(max(amount, 0) >> shift, 0xffff); }

INLINE int stranded(const Weights& weights, int total, int cpu, int memory) {
    int sum = 0;
#pragma unroll
    for (u32 charge = 0; charge < 3; charge++) {
        int free = charge < 2 ? units(cpu, CPU_SHIFT) : units(memory, MEMORY_SHIFT);
        sum += max(total - (free * weights.ratios[charge] >> 8), 0) * weights.charges[charge];
    }
    return sum >> 8;
}

// The cost of running on after `end`.
INLINE int outlasting(const Request& request, int end, int weight) {
    int part = min(max(request.end - end, 0), request.run) * request.reciprocal >> 22;
    return (part * part >> 8) * weight >> 8;
}

INLINE void reprice(Node& node, const Tables& tables, const Weights& weights) {
    int among = u32(node.tenants) < TENANT_COUNTS ? tables.by_tenants[node.tenants] * node.cards >> 3 : 0;
    node.own_cost = among - stranded(weights, node.total, node.cpu, node.memory);
}

// A cost above the node and the GPU, so that one minimum picks all three.
INLINE int key(int cost, u32 number, u32 gpu) {
    return (within(cost, MAX_COST) + MAX_COST) << PLACE_BITS | number << GPU_BITS | gpu;
}

// `part` is what the request takes of each GPU here.
INLINE int least_key(const Node& node, u32 number, const Request& request, int part, const Tables& tables,
                     const Weights& weights) {
    int lost = part * max(request.gpus, 1);
    int cpu = node.cpu - request.cpu, memory = node.memory - request.memory, left = node.total - lost;
    if ((cpu | memory | left) < 0) return NO_KEY;

    int cost = node.own_cost + stranded(weights, left, cpu, memory) + tables.biases[node.first_bias + request.kind];
    cost += request.gpus * (node.price * part >> 10);
    cost += (left * weights.loose_gpu >> 10) + (units(cpu, CPU_SHIFT) * weights.loose_cpu >> 10);
    cost += outlasting(request, node.end, weights.outlast_node * node.cards >> 3);
    if (lost > 0 && node.idle == node.cards) cost += weights.break_idle * node.cards >> 3;
    if (request.kind != SHARE) return node.idle >= request.gpus ? key(cost, number, 0) : NO_KEY;

    int least = NO_KEY;
    u32 unshared = __ffs(~node.shared) - 1;
    if (node.idle > 0 && unshared < SHARED_GPUS) {
        least = key(cost + tables.waste[WHOLE - part] + outlasting(request, 0, weights.outlast_gpu), number, unshared);
    }
    for (u32 rest = left >= node.idle * WHOLE ? node.shared : 0; rest != 0; rest &= rest - 1) {
        u32 gpu = __ffs(rest) - 1, word = tables.gpus[gpu][number];
        int level = word & LEVEL_MASK;
        if (level < part) continue;
        int waste = tables.waste[level - part] - tables.waste[level];
        least = min(least, key(cost + waste + outlasting(request, word >> LEVEL_BITS, weights.outlast_gpu), number, gpu));
    }
    return least;
}

// `sign` is 1 for a departure, and -1 for an arrival.
INLINE void book(Node& node, u32& gpu_word, u32 gpu, const Request& request, int part, int sign) {
    node.cpu += sign * request.cpu;
    node.memory += sign * request.memory;
    node.total += sign * part * max(request.gpus, 1);
    node.tenants -= sign;
    node.end = node.tenants == 0 ? 0 : max(node.end, request.end);
    if (request.kind != SHARE) {
        node.idle += sign * request.gpus;
        return;
    }
    int before = gpu_word & LEVEL_MASK, level = before + sign * part;
    u32 end = level == WHOLE ? 0 : max(gpu_word >> LEVEL_BITS, u32(request.end));
    gpu_word = end << LEVEL_BITS | level;
    node.idle += int(level == WHOLE) - int(before == WHOLE);
    node.shared = (node.shared & ~(1u << gpu)) | u32(level < WHOLE) << gpu;
}

INLINE Weights read_weights(const Args& args, const u32* model, const int* position, Tables& tables) {
    for (int level = threadIdx.x; level <= WHOLE; level += WARP_LANES) {
        int knot = level / KNOT_LEVELS, past = level % KNOT_LEVELS;
        int line = (position[knot] * (KNOT_LEVELS - past) + position[knot + 1] * past) / KNOT_LEVELS;
        int cost = (int(model[args.waste_at + level]) * position[WASTE_SCALE] >> 8) + position[WASTE_LIFT] + line;
        tables.waste[level] = level % WHOLE == 0 ? 0 : within(cost, MAX_WASTE);
    }
    for (u32 at = threadIdx.x; at < args.dimensions - args.first_bias; at += WARP_LANES) {
        tables.biases[at] = position[args.first_bias + at];
    }
    if (threadIdx.x < TENANT_COUNTS) tables.by_tenants[threadIdx.x] = position[BY_TENANTS + threadIdx.x];
    __syncthreads();
    const int* stranding = position + STRANDING;
    return {{stranding[0], stranding[2], stranding[4]}, {stranding[1], stranding[3], stranding[5]},
            position[BREAK_IDLE], position[LOOSE_GPU], position[LOOSE_CPU], position[OUTLAST_NODE], position[OUTLAST_GPU]};
}

// The idle node in a replay's first launch, and else the saved one.
INLINE Node load(const Args& args, uint4 spec, const int* position, const u32* saved, u32 number, Tables& tables) {
    int cards = spec.z;
    Node node = {int(spec.x), int(spec.y), cards * WHOLE, cards, 0, 0, 0, 0,
                 cards, position[PRICES + (spec.w >> 16)], int((spec.w & 0xffff) * KINDS)};
    auto row = [&](u32 row) { return saved[row * NODES + number]; };
    if (args.first_event > 0) {
        node.cpu = row(CPU), node.memory = row(MEMORY), node.total = row(TOTAL);
        node.idle = row(IDLE), node.tenants = row(TENANTS), node.end = row(END);
    }
    for (u32 gpu = 0; gpu < SHARED_GPUS; gpu++) {
        tables.gpus[gpu][number] = args.first_event > 0 ? row(GPUS + gpu) : WHOLE;
        node.shared |= u32(tables.gpus[gpu][number] != WHOLE) << gpu;
    }
    return node;
}

INLINE void save(const Node& node, u32* saved, u32 number, const Tables& tables) {
    auto row = [&](u32 row) -> u32& { return saved[row * NODES + number]; };
    row(CPU) = node.cpu, row(MEMORY) = node.memory, row(TOTAL) = node.total;
    row(IDLE) = node.idle, row(TENANTS) = node.tenants, row(END) = node.end;
    for (u32 gpu = 0; gpu < SHARED_GPUS; gpu++) row(GPUS + gpu) = tables.gpus[gpu][number];
}

extern "C" __global__ void __launch_bounds__(WARP_LANES, RESIDENT_WARPS)
churn_replay(Args args, const u32* __restrict__ model, const int* __restrict__ positions,
             const uint4* __restrict__ events, u32* __restrict__ state, u32* __restrict__ results) {
    __shared__ Tables tables;
    u32 lane = threadIdx.x, replay = args.first_replay + blockIdx.x;
    uint4 scenario = events[replay / args.particles];
    u32 end_event = min(args.end_event, scenario.y);
    if (args.first_event >= end_event) return;

    const uint4* rows = reinterpret_cast<const uint4*>(model);
    const int* position = positions + replay % args.particles * args.dimensions;
    u32 *saved = state + blockIdx.x * args.state_words, *places = saved + PLACES * NODES;
    Weights weights = read_weights(args, model, position, tables);
    Node nodes[LANE_NODES];
#pragma unroll
    for (u32 at = 0; at < LANE_NODES; at++) {
        u32 number = at * WARP_LANES + lane;
        nodes[at] = load(args, rows[number], position, saved, number, tables);
        reprice(nodes[at], tables, weights);
    }

    u32 loss = 0;
    uint4 next = events[scenario.x + args.first_event];
    for (u32 seen = args.first_event; seen < end_event; seen++) {
        // Asking for the next event now hides the time that it takes to come.
        uint4 event = next, ask = rows[args.requests_at / 4 + (event.x & (DEPARTURE - 1))];
        next = events[scenario.x + min(seen + 1, end_event - 1)];
        Request request = {int(ask.x), int(ask.y), int(ask.z & 0xff), ask.z >> 8 & 0xf,
                           int(event.y), int(event.z), int(event.w)};
        const int* parts = reinterpret_cast<const int*>(model) + ask.w;
        u32 entry = event.x >> 16, keeper = entry % WARP_LANES;
        int chosen = NO_KEY;
        if (event.x & DEPARTURE) {
            chosen = __shfl_sync(ALL_LANES, lane == keeper ? places[entry] : 0u, keeper);
        } else {
#pragma unroll
            for (u32 at = 0; at < LANE_NODES; at++) {
                u32 number = at * WARP_LANES + lane;
                chosen = min(chosen, least_key(nodes[at], number, request, parts[number], tables, weights));
            }
            chosen = __reduce_min_sync(ALL_LANES, chosen);
            if (lane == keeper) places[entry] = chosen;
            if (chosen == NO_KEY) loss += ask.z >> 12;
        }
        if (chosen == NO_KEY) continue;
        u32 number = (chosen >> GPU_BITS) % NODES, gpu = chosen % SHARED_GPUS;
#pragma unroll
        for (u32 at = 0; at < LANE_NODES; at++) {
            if (number != at * WARP_LANES + lane) continue;
            book(nodes[at], tables.gpus[gpu][number], gpu, request, parts[number], event.x & DEPARTURE ? 1 : -1);
            reprice(nodes[at], tables, weights);
        }
    }

    if (end_event < scenario.y) {
#pragma unroll
        for (u32 at = 0; at < LANE_NODES; at++) save(nodes[at], saved, at * WARP_LANES + lane, tables);
    }
    if (lane == 0) {
        results[2 * replay] = loss + (args.first_event > 0 ? results[2 * replay] : 0);
        results[2 * replay + 1] = end_event;
    }
}
