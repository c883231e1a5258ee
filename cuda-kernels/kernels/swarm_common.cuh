// What the swarm's kernels share. solver/src/swarm/image.rs describes the tables, and gpu.rs the other buffers.
#pragma once
#include "common.cuh"

constexpr u32 THREADS = 128;

struct Args {
    u32 nodes, gpus, workers, groups, dimensions, first_price, first_bias, first_key, cpu_only_due;
    u32 axes_at, waste_at, nodes_at, cards_at, shapes_at, workers_at, groups_at;
    u32 particles, step, stream, first_particle, first_worker, end_worker;
};

// One particle's words in `scores`.
enum { WORKERS_DONE, WORTH, CPU_ONLY, LITTER, BEST_WORTH, BEST_LITTER, SCORE_WORDS };

__device__ __forceinline__ int clamp(int value, int least, int most) { return min(max(value, least), most); }
