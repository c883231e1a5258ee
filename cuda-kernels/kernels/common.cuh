// What every module shares.
#pragma once

typedef unsigned int u32;
typedef unsigned long long u64;

constexpr u32 WARP_LANES = 32;
constexpr u32 ALL_LANES = 0xffffffffu;

// Cards before compute capability 8.0 lack these instructions. The stand-ins need a full warp.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
template <class T, class Combine>
__device__ __forceinline__ T reduce_by_shuffles(T value, Combine combine) {
    for (u32 step = WARP_LANES / 2; step > 0; step /= 2) {
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, step));
    }
    return value;
}
#define __reduce_min_sync(lanes, value) reduce_by_shuffles(value, [](auto a, auto b) { return min(a, b); })
#define __reduce_max_sync(lanes, value) reduce_by_shuffles(value, [](auto a, auto b) { return max(a, b); })
#define __reduce_add_sync(lanes, value) reduce_by_shuffles(value, [](auto a, auto b) { return a + b; })
#endif
