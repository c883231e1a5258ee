// Proves that a newly opened device computes: barriers, shared memory, warp operations and atomics.
#include "common.cuh"

constexpr u32 THREADS = 64;

struct Args {
    u32 count;
};

// Adds the least value of each group to total[0], and the number of odd values to total[1].
extern "C" __global__ void probe(Args args, const u32* values, u32* total) {
    __shared__ u32 least;
    if (threadIdx.x == 0) least = ~0u;
    __syncthreads();

    u32 index = blockIdx.x * THREADS + threadIdx.x;
    u32 value = index < args.count ? values[index] : ~1u;
    u32 warp_least = __reduce_min_sync(ALL_LANES, value);
    u32 odd_lanes = __ballot_sync(ALL_LANES, value & 1);
    if (threadIdx.x % WARP_LANES == 0) {
        atomicMin(&least, warp_least);
        atomicAdd(&total[1], __popc(odd_lanes));
    }
    __syncthreads();
    if (threadIdx.x == 0) atomicAdd(&total[0], least);
}

// For each row of 32 values, each lane adds to its own total: the least, the sum, the ballot of the odd ones,
// and the value of the lane that the row's number names.
extern "C" __global__ void probe_warp(Args args, const u32* values, uint4* total) {
    uint4 answers = {0, 0, 0, 0};
    for (u32 row = 0; row < args.count / WARP_LANES; row++) {
        u32 value = values[row * WARP_LANES + threadIdx.x];
        answers.x += __reduce_min_sync(ALL_LANES, int(value));
        answers.y += __reduce_add_sync(ALL_LANES, int(value) >> 8);
        answers.z += __ballot_sync(ALL_LANES, value & 1);
        answers.w += __shfl_sync(ALL_LANES, value, row % WARP_LANES);
    }
    total[threadIdx.x] = answers;
}
