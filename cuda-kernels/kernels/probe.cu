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
