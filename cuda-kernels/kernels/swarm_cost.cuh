// What a node costs a job under one particle: the twin of solver/src/engine/rules/tuned.rs.
#pragma once

constexpr u32 NODE_BITS = 11, KINDS = 4, CPU_SHIFT = 5, MEMORY_SHIFT = 6;
constexpr int WHOLE = 1000, MAX_WASTE = 16000, MAX_GPU_COST = 0x7ffe, MAX_COST = (1 << 19) - 2, NO_KEY = 0x7fffffff;
// A particle's prices and biases together.
constexpr u32 MAX_TABLE_WEIGHTS = 32 + 32 * KINDS;
// Where its scalars lie.
enum { STRANDING = 100, BREAK_IDLE = 106, LOOSE_GPU, LOOSE_CPU };
enum Kind { NO_GPU, SHARE, ONE_GPU, SEVERAL_GPUS };

struct Job {
    int cpu, memory, count, kind, share, gpu_memory;
    u32 model_row;
};

// What a node has free, and what it is.
struct Node {
    // `total` is the sum of its GPUs' levels, and `stranded` its stranding cost now.
    int cpu, memory, total, idle, stranded;
    int cards, type;
};

// The GPUs that a node would give: their cost, or NO_KEY if there are too few, and the level that they lose.
struct Offer {
    int cost, lost;
};

__device__ __forceinline__ int units(int amount, u32 shift) { return min(max(amount, 0) >> shift, 0xffff); }

struct Costs {
    int ratios[3], weights[3], break_idle, loose_gpu, loose_cpu;
    // In shared memory.
    const short *waste, *prices, *biases;

    // Of taking this much of a GPU of a class, apart from the waste.
    __device__ __forceinline__ int rent(u32 gpu_class, int lost) const { return prices[gpu_class] * lost >> 10; }

    __device__ __forceinline__ int stranded(int total, int cpu, int memory) const {
        int sum = 0;
#pragma unroll
        for (u32 charge = 0; charge < 3; charge++) {
            int free = charge < 2 ? units(cpu, CPU_SHIFT) : units(memory, MEMORY_SHIFT);
            sum += max(total - (free * ratios[charge] >> 8), 0) * weights[charge];
        }
        return sum >> 8;
    }

    // The whole cost of a job that fits, above the node's number, so that one minimum picks both.
    __device__ __forceinline__ int key(u32 number, const Node& node, const Job& job, Offer gpus) const {
        int cpu = node.cpu - job.cpu, memory = node.memory - job.memory, left = node.total - gpus.lost, cost = gpus.cost;
        if (gpus.lost > 0 && node.idle == node.cards) cost += break_idle * node.cards >> 3;
        cost += (left * loose_gpu >> 10) + biases[node.type * KINDS + job.kind];
        cost = clamp(cost, -MAX_GPU_COST, MAX_GPU_COST) + stranded(left, cpu, memory) - node.stranded;
        cost += units(cpu, CPU_SHIFT) * loose_cpu >> 10;
        return (clamp(cost, -MAX_COST, MAX_COST) + MAX_COST) << NODE_BITS | number;
    }
};

// The warp reads a particle's weights, and must sync before it uses them.
__device__ __forceinline__ Costs read_costs(const Args& args, const u32* task, const int* position) {
    __shared__ short waste[WHOLE + 1], tables[MAX_TABLE_WEIGHTS];
    for (int level = threadIdx.x; level <= WHOLE; level += WARP_LANES) {
        int cost = int(task[args.waste_at + level]) + position[level / 10];
        waste[level] = level % WHOLE == 0 ? 0 : clamp(cost, -MAX_WASTE, MAX_WASTE);
    }
    for (u32 at = threadIdx.x; at < args.first_key - args.first_price; at += WARP_LANES) {
        tables[at] = position[args.first_price + at];
    }
    const int* charges = position + STRANDING;
    return {{charges[0], charges[2], charges[4]},
            {charges[1], charges[3], charges[5]},
            position[BREAK_IDLE], position[LOOSE_GPU], position[LOOSE_CPU],
            waste, tables, tables + args.first_bias - args.first_price};
}
