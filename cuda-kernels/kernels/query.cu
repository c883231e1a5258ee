// Scores a range of nodes for every job, and keeps each job's best k. A thread takes one job, so a warp reads
// one node at a time. solver/src/query/gpu.rs describes the buffers.
#include "common.cuh"

constexpr u32 THREADS = 128;
constexpr u32 NO_SCORE = 0x7fffffff;
constexpr u32 WHOLE_GPU_MILLI = 1000;

struct Args {
    u32 job_count, k, first_node, end_node;
};

struct __align__(16) Record {
    int cpu_milli, memory_mib, reach_milli, gpu_memory_mib;
    u32 models;
    u32 point[2];
    u32 details;
};

__device__ __forceinline__ bool covers(const Record& node, const Record& job) {
    return (node.cpu_milli >= job.cpu_milli) & (node.memory_mib >= job.memory_mib) &
           (node.reach_milli >= job.reach_milli) & (node.gpu_memory_mib >= job.gpu_memory_mib) &
           ((node.models & job.models) != 0);
}

__device__ __forceinline__ u32 squared_distance(u32 pair, u32 other) {
    int low = int(pair & 0xffff) - int(other & 0xffff), high = int(pair >> 16) - int(other >> 16);
    return low * low + high * high;
}

__device__ __forceinline__ bool contains(const u32* ascending, u32 count, u32 wanted) {
    for (u32 low = 0, high = count; low < high;) {
        u32 middle = (low + high) / 2;
        if (ascending[middle] == wanted) return true;
        if (ascending[middle] < wanted) low = middle + 1;
        else high = middle;
    }
    return false;
}

// What a record cannot settle: each GPU, and the labels.
__device__ __forceinline__ bool fits(const u32* node, const u32* job) {
    u32 gpus = node[0], share = job[1], memory_mib = job[2], models = job[3], found = 0;
    bool takes_stated_memory = memory_mib > 0 && share < WHOLE_GPU_MILLI;
#pragma unroll 1
    for (u32 gpu = 0; gpu < gpus && found < job[0]; gpu++) {
        const u32* card = node + 2 + 4 * gpu;
        bool has_room = takes_stated_memory ? card[2] >> 16 >= share && card[3] >= WHOLE_GPU_MILLI * memory_mib
                                            : (card[2] & 0xffff) >= share;
        found += has_room && card[1] >= memory_mib && (models == 0 || contains(job + 5, models, card[0]));
    }
#pragma unroll 1
    for (u32 label = 0; label < job[4]; label++) {
        if (!contains(node + 2 + 4 * gpus, node[1], job[5 + models + label])) return false;
    }
    return found == job[0];
}

// Of equal scores the earlier node stays ahead. Returns the score to beat from now on.
__device__ __forceinline__ u32 insert(uint2* best, u32 k, u32 score, u32 node) {
    u32 place = k - 1;
#pragma unroll 1
    for (; place > 0 && best[place - 1].x > score; place--) best[place] = best[place - 1];
    best[place] = make_uint2(score, node);
    return best[k - 1].x;
}

extern "C" __global__ void __launch_bounds__(THREADS)
query_exact(Args args, const Record* __restrict__ nodes, const u32* __restrict__ node_details,
            const Record* __restrict__ jobs, const u32* __restrict__ job_details, uint2* __restrict__ rankings,
            u32* /* unfinished: no CUDA driver cuts a loop short */) {
    u32 index = blockIdx.x * THREADS + threadIdx.x;
    if (index >= args.job_count) return;
    const Record job = jobs[index];
    uint2* best = rankings + index * args.k;
    for (u32 place = 0; args.first_node == 0 && place < args.k; place++) best[place] = make_uint2(NO_SCORE, 0);

    u32 bar = best[args.k - 1].x;
    for (u32 at = args.first_node; at < args.end_node; at++) {
        const Record node = nodes[at];
        u32 score = squared_distance(node.point[0], job.point[0]) + squared_distance(node.point[1], job.point[1]);
        if ((score < bar) & covers(node, job) && fits(node_details + node.details, job_details + job.details)) {
            bar = insert(best, args.k, score, at);
        }
    }
}
