// Decodes and scores particles, one warp for each. solver/src/swarm/image.rs describes the task's tables.
//
// A shape remembers a lower bound on its key in each block of 32 nodes. When it comes again, it scores the nodes that
// have changed since, and then opens a block only while that block's bound beats the best key so far.
//
// Node n belongs to lane n % 32, and the bounds of a page of four blocks to the lane of that number. No word of
// `state` is touched by two lanes, so they meet only in `bounds`, in shared memory.
#include "common.cuh"

// solver/src/swarm/gpu.rs and image.rs describe these, and the buffers.
struct Args {
    u32 particles, step, stream, first_particle, wave_particles, first_stage, end_stage;
    u32 dimensions, axes_at, pages, slots, memos, workers, groups, first_price, first_bias, first_key, cpu_only_due;
    u32 waste_at, hardware_at, nodes_at, slots_at, shapes_at, workers_at, groups_at;
};

#include "swarm_motion.cuh"

#include "swarm_cost.cuh"
#include "swarm_nodes.cuh"

constexpr u32 MAX_NODES = 1 << NODE_BITS, MAX_BLOCKS = MAX_NODES / WARP_LANES, MAX_GROUPS = 256;
constexpr u32 PAGE_BLOCKS = 4, PAGE_NODES = PAGE_BLOCKS * WARP_LANES;
constexpr int STARVED_COST = 1000;
// A node's stamp says when it last changed. An untouched twin sleeps: it loses every tie to the node before it.
enum { ASLEEP, UNTOUCHED, FIRST_STAMP };
// A measure is a stamp, some CPU and some GPUs, roughly, each under a guard bit. The sieve holds what each node's
// measure lacks of the largest, so that adding a job's sets a guard wherever the node falls short.
constexpr u32 GUARDS = 0x80008080u, LARGEST = ~GUARDS;

__device__ __forceinline__ u32 measure(u32 stamp, Summary free) {
    return stamp << 16 | clamp(free.cpu >> 9, 0, 127) << 8 | (free.idle > 0 ? 63 + free.idle : free.largest_share >> 4);
}

__device__ __forceinline__ u32 block_of(int key) { return u32(key) % MAX_NODES / WARP_LANES; }

// A group's turn: how many have a lower key, or the same key and a lower index.
__device__ __forceinline__ u32 rank(const Args& args, const int* position, u32 group) {
    const int* keys = position + args.first_key;
    u32 before = 0;
    for (u32 other = 0; other < args.groups; other++) {
        if (other != group) before += keys[other] < keys[group] || (keys[other] == keys[group] && other < group);
    }
    return before;
}

template <bool ANY_SLOTS> struct Search {
    const Nodes<ANY_SLOTS>& nodes;
    // For each page and lane, the words of that lane's four nodes.
    uint4* sieve;
    int* bounds;
    // The latest stamp in the page of this lane's number.
    int page_stamp;
    // The GPU that this lane's best node would give.
    u32 gpu;

    __device__ __forceinline__ u32& sieve_of(u32 node) const {
        return reinterpret_cast<u32*>(sieve + node / PAGE_NODES * WARP_LANES + threadIdx.x)[node / WARP_LANES % PAGE_BLOCKS];
    }

    // A bit for each block in which this lane's node has changed from stamp `since` on, and may have room.
    __device__ __forceinline__ u64 sift(const Job& job, u32 since) const {
        u32 need = measure(since, {job.cpu, job.kind == SHARE ? 0 : job.count, job.share});
        u64 passed = 0;
        for (u32 pages = __ballot_sync(ALL_LANES, page_stamp >= int(since)); pages != 0;) {
            u32 page = 31 - __clz(pages);
            pages ^= 1u << page;
            uint4 words = sieve[page * WARP_LANES + threadIdx.x];
            auto bit = [&](u32 word, u32 place) { return (word + need) & GUARDS ? 0 : place; };
            u32 bits = bit(words.x, 1) + bit(words.y, 2) + bit(words.z, 4) + bit(words.w, 8);
            passed |= u64(bits) << page * PAGE_BLOCKS;
        }
        return passed;
    }

    // Scores this lane's nodes in these blocks, and gives the warp's least key. Every other key lowers its block's bound.
    __device__ __forceinline__ int score_changed(const Job& job, u64 blocks) {
        int own = NO_KEY;
        for (; blocks != 0; blocks &= blocks - 1) {
            u32 offered = 0;
            int key = nodes.key((__ffsll(blocks) - 1) * WARP_LANES + threadIdx.x, job, offered), loser = max(key, own);
            if (key < own) own = key, gpu = offered;
            if (loser != NO_KEY) atomicMin(&bounds[block_of(loser)], loser);
        }
        int best = __reduce_min_sync(ALL_LANES, own);
        if (own != best && own != NO_KEY) atomicMin(&bounds[block_of(own)], own);
        return best;
    }

    // Brings in what the shape knew of this lane's page. That comes last, since the memo is slow to load.
    __device__ __forceinline__ void lower_page(int4 known) const {
        int* own = bounds + PAGE_BLOCKS * threadIdx.x;
        atomicMin(own, known.x), atomicMin(own + 1, known.y), atomicMin(own + 2, known.z), atomicMin(own + 3, known.w);
    }

    // Improves on `best` until no bound beats it. The winner stays out of the bounds, since it is about to change.
    // Bound b is lane b % 32's alone here.
    __device__ __forceinline__ int open_blocks(const Job& job, u64 eligible, int best) {
        while (true) {
            int least = __reduce_min_sync(ALL_LANES, min(bounds[threadIdx.x], bounds[threadIdx.x + WARP_LANES]));
            if (least >= best) return best;
            u32 block = block_of(least), offered = 0;
            int key = eligible >> block & 1 ? nodes.key(block * WARP_LANES + threadIdx.x, job, offered) : NO_KEY;
            int found = __reduce_min_sync(ALL_LANES, key), bound = found;
            if (found <= best) bound = __reduce_min_sync(ALL_LANES, key == found ? NO_KEY : key);
            if (threadIdx.x == block % WARP_LANES) bounds[block] = bound;
            if (found < best) {
                if (threadIdx.x == block_of(best) % WARP_LANES) bounds[block_of(best)] = min(bounds[block_of(best)], best);
                best = found, gpu = offered;
            }
        }
    }

    // Books the job, and wakes the node's twin.
    __device__ __forceinline__ void book(u32 node, const Job& job, u32 stamp) {
        u32 next = min(node + 1, nodes.args.pages * PAGE_NODES - 1);
        if (threadIdx.x == node / PAGE_NODES || threadIdx.x == next / PAGE_NODES) page_stamp = stamp;
        u32 word = threadIdx.x == next % WARP_LANES ? sieve_of(next) : 0;
        if (threadIdx.x == node % WARP_LANES) {
            sieve_of(node) = LARGEST - measure(stamp, nodes.book(node, job, gpu));
        } else if ((LARGEST - word) >> 16 == ASLEEP) {
            sieve_of(next) = word - (stamp << 16);
        }
    }
};

// Places the workers from first_stage to end_stage, in the particle's order, and keeps the state.
template <bool ANY_SLOTS> __device__ __forceinline__ void
decode(const Args& args, const u32* __restrict__ task, const int* __restrict__ swarm, int* scores, int4* state) {
    __shared__ int4 bounds[MAX_BLOCKS / PAGE_BLOCKS];
    __shared__ unsigned char order[MAX_GROUPS];
    const u32 lane = threadIdx.x, particle = args.first_particle + blockIdx.x, node_count = args.pages * PAGE_NODES;
    const bool resumes = args.first_stage > 0, has_page = lane < args.pages;
    const int* position = swarm + 3 * particle * args.dimensions;
    // The nodes, the slots, the sieve, each page's stamp, and each memo's bounds.
    const u32 sieve_at = 2 * node_count + args.slots, stamps_at = sieve_at + args.pages * WARP_LANES;
    int4* own = state + size_t(blockIdx.x) * (stamps_at + args.pages * (1 + args.memos));
    int4* memos = own + stamps_at + args.pages;

    const Costs costs = read_costs(args, task, position);
    const Nodes<ANY_SLOTS> nodes = {args, task, costs, reinterpret_cast<Record*>(own), reinterpret_cast<Slot*>(own + 2 * node_count)};
    Search<ANY_SLOTS> search = {nodes, reinterpret_cast<uint4*>(own + sieve_at), reinterpret_cast<int*>(bounds), -1, 0};
    if (has_page) search.page_stamp = resumes ? own[stamps_at + lane].x : UNTOUCHED;
    for (u32 node = lane; node < node_count && !resumes; node += WARP_LANES) {
        search.sieve_of(node) = LARGEST - measure(nodes.hardware(node) & IS_TWIN ? ASLEEP : UNTOUCHED, nodes.reset(node));
    }
    for (u32 group = lane; group < args.groups; group += WARP_LANES) order[rank(args, position, group)] = group;
    const int4 no_bounds = {NO_KEY, NO_KEY, NO_KEY, NO_KEY};
    if (lane < MAX_BLOCKS / PAGE_BLOCKS) bounds[lane] = no_bounds;
    __syncwarp();

    u32 turn = 0, run = 0, into_run = args.first_stage, stage = args.first_stage, worth = 0, cpu_only = 0;
    for (; stage < args.end_stage; stage++, into_run++) {
        while (into_run >= (run & 0xffff)) into_run -= run & 0xffff, run = task[args.groups_at + order[turn++]];
        const u32 worker = task[args.workers_at + (run >> 16) + into_run], gap = worker >> 16;
        const uint4* shape = reinterpret_cast<const uint4*>(task + args.shapes_at) + 2 * (worker & 0xffff);
        const uint4 asks = shape[0], more = shape[1];
        const Job job = {int(asks.x), int(asks.y), int(asks.z & 255), int(asks.z >> 8 & 3), int(asks.w), int(more.x), more.z};
        const u64 eligible = reinterpret_cast<const u64*>(task + more.y)[lane];
        int4* memo = memos + (asks.z >> 16) * args.pages;
        int4 known = no_bounds;
        if (gap > 0 && has_page) known = memo[lane];

        // Twins can differ in their labels.
        const u32 since = gap > 0 ? stage - gap + FIRST_STAMP : asks.z >> 15 & 1 ? ASLEEP : UNTOUCHED;
        int best = search.score_changed(job, search.sift(job, since) & eligible);
        if (has_page) search.lower_page(known);
        __syncwarp();
        best = search.open_blocks(job, eligible, best);
        __syncwarp();
        if (has_page) memo[lane] = bounds[lane], bounds[lane] = no_bounds;
        __syncwarp();
        if (best == NO_KEY) continue;
        search.book(u32(best) % MAX_NODES, job, stage + FIRST_STAMP);
        worth += more.w, cpu_only += job.kind == NO_GPU;
    }

    if (has_page) own[stamps_at + lane].x = search.page_stamp;
    const bool ends = args.end_stage == args.workers;
    int fragmentation = 0;
    for (u32 node = lane; node < node_count && ends; node += WARP_LANES) fragmentation += nodes.fragmentation(node);
    fragmentation = __reduce_add_sync(ALL_LANES, fragmentation);
    if (lane == 0) {
        int* score = scores + particle * SCORE_WORDS;
        score[STAGES_DONE] = stage - args.first_stage + (resumes ? score[STAGES_DONE] : 0);
        score[WORTH] = worth + (resumes ? score[WORTH] : 0);
        score[CPU_ONLY] = cpu_only + (resumes ? score[CPU_ONLY] : 0);
        score[LITTER] = fragmentation;
        if (ends) score[WORTH] -= STARVED_COST * max(int(args.cpu_only_due) - score[CPU_ONLY], 0);
    }
}

// A multiprocessor holds 32 blocks at most, which leaves each thread 64 registers.
extern "C" __global__ void __launch_bounds__(WARP_LANES, 32)
swarm_decode(Args args, const u32* __restrict__ task, const int* __restrict__ swarm, int* scores, int4* state) {
    decode<false>(args, task, swarm, scores, state);
}

extern "C" __global__ void __launch_bounds__(WARP_LANES, 32)
swarm_decode_slots(Args args, const u32* __restrict__ task, const int* __restrict__ swarm, int* scores, int4* state) {
    decode<true>(args, task, swarm, scores, state);
}
