// Decodes and scores particles, one block for each: the twin of solver/src/engine/rules/tuned.rs.
//
// Node n belongs to thread n % THREADS, which alone reads and writes it, so a job needs one barrier. A thread
// sifts its nodes by one word of shared memory each, and scores only those that pass.
#include "common.cuh"

// solver/src/swarm/gpu.rs and image.rs describe these, and the buffers.
struct Args {
    u32 particles, step, stream, first_particle, wave_particles, first_stage, end_stage;
    u32 dimensions, axes_at, nodes, gpus, workers, groups, first_price, first_bias, first_key, cpu_only_due;
    u32 waste_at, nodes_at, cards_at, shapes_at, workers_at, groups_at;
};

#include "swarm_motion.cuh"

constexpr u32 MOST_NODES = 2048, NODE_BITS = 11, MOST_GROUPS = 256, KINDS = 4;
constexpr int WHOLE = 1000, MOST_WASTE = 16000, MOST_GPU_COST = 0x7ffe, MOST_COST = (1 << 19) - 2;
constexpr int NO_KEY = 0x7fffffff, STARVED_COST = 1000;
constexpr u32 CPU_SHIFT = 5, MEMORY_SHIFT = 6;
// A sieve word is: AWAKE, the free CPU roughly, and 16 bits of reach.
constexpr u32 AWAKE = 1u << 31, SIEVE_CPU = 0x7fff0000, SIEVE_REACH = 0xffff;
// Where a particle's scalars lie.
enum { STRANDING = 100, BREAK_IDLE = 106, LOOSE_GPU, LOOSE_CPU };

struct Shape {
    int cpu, memory, count, kind, share, gpu_memory;
    u32 node_row, model_row, worth;
};

struct Slot {
    int level, share, memory;
};

// The GPUs' cost and the level that they lose; no cost if there are too few.
struct Pick {
    int cost, lost;
};

__device__ __forceinline__ int units(int amount, u32 shift) { return min(max(amount, 0) >> shift, 0xffff); }

__device__ __forceinline__ u32 sieve_word(int cpu, int reach) { return min(max(cpu, 0) >> 7, 0x7fff) << 16 | reach; }

struct Decoder {
    const Args& args;
    const u32* __restrict__ task;
    const int* __restrict__ position;
    // For each node: free CPU, free memory, the sum of its levels, its stranding cost, its saved sieve word.
    int* nodes;
    // For each GPU: level | free share << 16, and free memory.
    int* slots;
    const int* waste;
    u32* sieve;

    __device__ __forceinline__ Shape shape(u32 id) const {
        const u32* at = task + args.shapes_at + 8 * id;
        return {int(at[0]), int(at[1]), int(at[2] & 255), int(at[2] >> 8), int(at[3]), int(at[4]), at[5], at[6], at[7]};
    }

    __device__ __forceinline__ bool in_row(u32 row, u32 item) const {
        return row == 0 || (task[row + item / 32] >> item % 32 & 1);
    }

    __device__ __forceinline__ u32 fixed(u32 node) const { return task[args.nodes_at + 3 * node]; }

    __device__ __forceinline__ int card_memory(u32 gpu) const { return task[args.cards_at + 4 * gpu] & 0xffffff; }

    __device__ __forceinline__ int stranded(int total, int cpu, int memory) const {
        int sum = 0;
#pragma unroll
        for (u32 charge = 0; charge < 3; charge++) {
            int free = charge < 2 ? units(cpu, CPU_SHIFT) : units(memory, MEMORY_SHIFT);
            sum += max(total - (free * position[STRANDING + 2 * charge] >> 8), 0) * position[STRANDING + 2 * charge + 1];
        }
        return sum >> 8;
    }

    // What a GPU would have left; a negative level if the shape does not fit. Whatever is unused is never loaded.
    __device__ __forceinline__ Slot after(u32 gpu, const Shape& job) const {
        int word = slots[2 * gpu], share = (word >> 16) - job.share;
        if (job.gpu_memory == 0 || job.share == WHOLE) {
            return {(word & 0xffff) - job.share, share, slots[2 * gpu + 1] - job.share * card_memory(gpu)};
        }
        int memory = slots[2 * gpu + 1] - WHOLE * job.gpu_memory;
        return {memory < 0 ? -1 : min(share, memory / max(card_memory(gpu), 1)), share, memory};
    }

    __device__ __forceinline__ Pick price(u32 gpu, const Shape& job) const {
        int level = slots[2 * gpu] & 0xffff, left = after(gpu, job).level;
        if (left < 0) return {NO_KEY, 0};
        const u32* card = task + args.cards_at + 4 * gpu;
        if (job.gpu_memory > card_memory(gpu) || !in_row(job.model_row, card[1])) return {NO_KEY, 0};
        return {waste[left] - waste[level] + (position[args.first_price + (card[0] >> 24)] * (level - left) >> 10), level - left};
    }

    __device__ __forceinline__ void take_gpu(u32 gpu, const Shape& job) const {
        Slot left = after(gpu, job);
        slots[2 * gpu] = left.level | left.share << 16;
        slots[2 * gpu + 1] = left.memory;
    }

    // One GPU: the cheapest. Several: those already in use, then idle ones.
    template <bool TAKE> __device__ __forceinline__ Pick pick(u32 node, const Shape& job) const {
        u32 first = fixed(node) & 0xffff, end = first + (fixed(node) >> 16 & 255);
        if (job.count == 1) {
            Pick best = {NO_KEY, 0};
            u32 best_gpu = first;
            for (u32 gpu = first; gpu < end; gpu++) {
                Pick one = price(gpu, job);
                if (one.cost < best.cost) best = one, best_gpu = gpu;
            }
            if (TAKE) take_gpu(best_gpu, job);
            return best;
        }
        Pick all = {0, 0};
        int wanted = job.count;
        for (u32 idle = job.share == WHOLE; idle < 2; idle++) {
            for (u32 gpu = first; gpu < end && wanted > 0; gpu++) {
                Pick one = price(gpu, job);
                if (one.cost == NO_KEY || ((slots[2 * gpu] & 0xffff) == WHOLE) != idle) continue;
                all = {all.cost + one.cost, all.lost + one.lost};
                wanted--;
                if (TAKE) take_gpu(gpu, job);
            }
        }
        return wanted == 0 ? all : Pick{NO_KEY, 0};
    }

    __device__ __forceinline__ int key(u32 node, const Shape& job) const {
        const int* own = nodes + 5 * node;
        int cpu = own[0] - job.cpu, memory = own[1] - job.memory, total = own[2];
        if (cpu < 0 || memory < 0 || !in_row(job.node_row, node)) return NO_KEY;
        Pick gpus = pick<false>(node, job);
        if (gpus.cost == NO_KEY) return NO_KEY;
        int cards = fixed(node) >> 16 & 255, cost = gpus.cost;
        if (gpus.lost > 0 && total == cards * WHOLE) cost += position[BREAK_IDLE] * cards >> 3;
        cost += (total - gpus.lost) * position[LOOSE_GPU] >> 10;
        cost += position[args.first_bias + (fixed(node) >> 24 & 127) * KINDS + job.kind];
        cost = clamp(cost, -MOST_GPU_COST, MOST_GPU_COST) + stranded(total - gpus.lost, cpu, memory) - own[3];
        cost += units(cpu, CPU_SHIFT) * position[LOOSE_CPU] >> 10;
        return (clamp(cost, -MOST_COST, MOST_COST) + MOST_COST) << NODE_BITS | node;
    }

    // The least key among this thread's nodes. Sifting first keeps the lanes of a warp busy together.
    __device__ __forceinline__ int least_key(const Shape& job) const {
        u32 need = sieve_word(job.cpu, job.share == WHOLE ? job.count * WHOLE : job.share);
        // Twins can differ in their labels.
        u32 awake = job.node_row == 0 ? AWAKE : 0, passed = 0;
#pragma unroll
        for (u32 turn = 0; turn < MOST_NODES / THREADS; turn++) {
            if (turn * THREADS >= args.nodes) break;
            u32 word = sieve[turn * THREADS + threadIdx.x];
            bool roomy = (word & SIEVE_REACH) >= (need & SIEVE_REACH) && (word & SIEVE_CPU) >= (need & SIEVE_CPU);
            passed |= u32(roomy && word >= awake && turn * THREADS + threadIdx.x < args.nodes) << turn;
        }
        int least = NO_KEY;
        for (; passed != 0; passed &= passed - 1) least = min(least, key((__ffs(passed) - 1) * THREADS + threadIdx.x, job));
        return least;
    }

    // Sets a node's free CPU and memory, and all that follows from them and from its GPUs.
    __device__ __forceinline__ void set_node(u32 node, int cpu, int memory, u32 awake) const {
        int total = 0, idle = 0, share = 0;
        for (u32 gpu = fixed(node) & 0xffff, end = gpu + (fixed(node) >> 16 & 255); gpu < end; gpu++) {
            int level = slots[2 * gpu] & 0xffff;
            total += level;
            idle += level == WHOLE ? WHOLE : 0;
            share = max(share, slots[2 * gpu] >> 16);
        }
        int* own = nodes + 5 * node;
        own[0] = cpu, own[1] = memory, own[2] = total, own[3] = stranded(total, cpu, memory);
        sieve[node] = awake | sieve_word(cpu, max(idle, share));
    }

    __device__ __forceinline__ void reset_node(u32 node) const {
        for (u32 gpu = fixed(node) & 0xffff, end = gpu + (fixed(node) >> 16 & 255); gpu < end; gpu++) {
            slots[2 * gpu] = task[args.cards_at + 4 * gpu + 2];
            slots[2 * gpu + 1] = task[args.cards_at + 4 * gpu + 3];
        }
        const u32* start = task + args.nodes_at + 3 * node;
        set_node(node, start[1], start[2], ~start[0] & AWAKE);
    }

    __device__ __forceinline__ int litter(u32 node) const {
        int cards = fixed(node) >> 16 & 255, total = nodes[5 * node + 2], sum = total < cards * WHOLE ? total : 0;
        for (u32 gpu = fixed(node) & 0xffff, end = gpu + cards; gpu < end; gpu++) {
            sum += int(task[args.waste_at + (slots[2 * gpu] & 0xffff)]);
        }
        return sum;
    }

    // A group's turn: how many have a lower key, or the same key and a lower index.
    __device__ __forceinline__ u32 rank(u32 group) const {
        const int* keys = position + args.first_key;
        u32 before = 0;
        for (u32 other = 0; other < args.groups; other++) {
            if (other != group) before += keys[other] < keys[group] || (keys[other] == keys[group] && other < group);
        }
        return before;
    }
};

// Places the workers from first_stage to end_stage, in the particle's order, and keeps the state.
extern "C" __global__ void __launch_bounds__(THREADS, 8)
swarm_decode(Args args, const u32* __restrict__ task, const int* __restrict__ swarm, int* scores, int* state) {
    __shared__ int waste[WHOLE + 1], winners[3], litter;
    __shared__ u32 sieve[MOST_NODES], runs[MOST_GROUPS];
    u32 thread = threadIdx.x, particle = args.first_particle + blockIdx.x;
    int* nodes = state + blockIdx.x * (5 * args.nodes + 2 * args.gpus);
    const Decoder decoder = {args, task, swarm + 3 * particle * args.dimensions, nodes, nodes + 5 * args.nodes, waste, sieve};

    for (int level = thread; level <= WHOLE; level += THREADS) {
        int cost = int(task[args.waste_at + level]) + decoder.position[level / 10];
        waste[level] = level % WHOLE == 0 ? 0 : clamp(cost, -MOST_WASTE, MOST_WASTE);
    }
    for (u32 group = thread; group < args.groups; group += THREADS) runs[decoder.rank(group)] = task[args.groups_at + group];
    for (u32 node = thread; node < MOST_NODES; node += THREADS) {
        sieve[node] = node < args.nodes && args.first_stage > 0 ? nodes[5 * node + 4] : 0;
        if (node < args.nodes && args.first_stage == 0) decoder.reset_node(node);
    }
    if (thread < 3) winners[thread] = NO_KEY;
    if (thread == 0) litter = 0;
    __syncthreads();

    u32 run = 0, into_run = args.first_stage, done = 0, worth = 0, cpu_only = 0, previous = ~0u;
    int least = NO_KEY;
    bool changed = true;
    for (; done < args.end_stage - args.first_stage; done++, into_run++) {
        for (; into_run >= (runs[run] & 0xffff); run++) into_run -= runs[run] & 0xffff;
        u32 id = task[args.workers_at + (runs[run] >> 16) + into_run];
        Shape job = decoder.shape(id);
        // Within a run of equal jobs, only a thread whose node changed has anything new to say.
        if (changed || id != previous) least = decoder.least_key(job);
        previous = id;

        // Three slots take turns, so that clearing one never races with reading or filling it.
        int warp_least = __reduce_min_sync(ALL_LANES, least);
        if (thread % WARP_LANES == 0 && warp_least != NO_KEY) atomicMin(&winners[done % 3], warp_least);
        if (thread == 0) winners[(done + 1) % 3] = NO_KEY;
        __syncthreads();
        int winner = winners[done % 3];
        changed = false;
        if (winner == NO_KEY) continue;

        u32 node = winner % MOST_NODES, next = node + 1;
        worth += job.worth;
        cpu_only += job.count == 0;
        if (node % THREADS == thread) {
            decoder.pick<true>(node, job);
            decoder.set_node(node, nodes[5 * node] - job.cpu, nodes[5 * node + 1] - job.memory, AWAKE);
            changed = true;
        } else if (next % THREADS == thread && next < args.nodes && sieve[next] < AWAKE) {
            sieve[next] |= AWAKE;
            changed = true;
        }
    }

    int own_litter = 0;
    for (u32 node = thread; node < args.nodes; node += THREADS) {
        nodes[5 * node + 4] = sieve[node];
        if (args.end_stage == args.workers) own_litter += decoder.litter(node);
    }
    atomicAdd(&litter, own_litter);
    __syncthreads();
    if (thread == 0) {
        int* own = scores + particle * SCORE_WORDS;
        bool resumed = args.first_stage > 0;
        own[STAGES_DONE] = done + (resumed ? own[STAGES_DONE] : 0);
        own[WORTH] = worth + (resumed ? own[WORTH] : 0);
        own[CPU_ONLY] = cpu_only + (resumed ? own[CPU_ONLY] : 0);
        own[LITTER] = litter;
        if (args.end_stage == args.workers) own[WORTH] -= STARVED_COST * max(int(args.cpu_only_due) - own[CPU_ONLY], 0);
    }
}
