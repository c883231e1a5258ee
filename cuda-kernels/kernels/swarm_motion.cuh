// How particles move, one block for each: the twin of solver/src/swarm/motion.rs.
// The module defines `Args` first, and a kernel `swarm_decode` that fills in WORTH and LITTER.
#pragma once

constexpr u32 THREADS = 128;

// One particle's words in `scores`.
enum { STAGES_DONE, WORTH, CPU_ONLY, LITTER, BEST_WORTH, BEST_LITTER, SCORE_WORDS };

__device__ __forceinline__ int clamp(int value, int least, int most) { return min(max(value, least), most); }

constexpr u32 RIVALS = 16, PULL = 359, KICKS = 8;
constexpr int INERTIA = 154;

__device__ u32 mix(u32 word) {
    word = (word ^ word >> 16) * 0x7feb352du;
    word = (word ^ word >> 15) * 0x846ca68bu;
    return word ^ word >> 16;
}

__device__ u32 draw(u32 stream, u32 counter) { return mix(stream ^ mix(counter ^ 0x9e3779b9u)); }

__device__ int scatter(u32 bits, int spread) { return (int(bits & 1023) - 512) * spread >> 9; }

__device__ int pull(u32 bits, int distance) { return int((bits & 255) * PULL >> 8) * distance; }

__device__ bool beats(int worth, int litter, const int* other) {
    return worth > other[BEST_WORTH] || (worth == other[BEST_WORTH] && litter < other[BEST_LITTER]);
}

__device__ u32 leader(Args args, const int* scores, u32 stream, u32 particle) {
    u32 best = particle;
    for (u32 turn = 0; turn < RIVALS; turn++) {
        u32 rival = draw(stream, ~turn) % args.particles;
        const int* own = scores + rival * SCORE_WORDS;
        if (beats(own[BEST_WORTH], own[BEST_LITTER], scores + best * SCORE_WORDS)) best = rival;
    }
    return best;
}

extern "C" __global__ void swarm_move(Args args, const int* task, int* swarm, const int* scores, u32*) {
    u32 particle = blockIdx.x, stream = draw(args.stream, particle);
    int *position = swarm + 3 * particle * args.dimensions, *velocity = position + args.dimensions;
    const int* own = velocity + args.dimensions;
    const int* led = swarm + (3 * leader(args, scores, stream, particle) + 2) * args.dimensions;
    for (u32 dimension = threadIdx.x; dimension < args.dimensions; dimension += THREADS) {
        const int* axis = task + args.axes_at + 4 * dimension;
        int start = axis[0], spread = axis[1], least = axis[2], most = axis[3];
        u32 bits = draw(stream, dimension);
        if (args.step == 0) {
            position[dimension] = clamp(start + (particle == 0 ? 0 : scatter(bits, spread)), least, most);
            continue;
        }
        int at = position[dimension];
        int pulls = pull(bits, own[dimension] - at) + pull(bits >> 8, led[dimension] - at);
        int speed = (INERTIA * velocity[dimension] + pulls + 128) >> 8;
        if (bits >> 24 < KICKS) speed += scatter(bits >> 14, spread);
        position[dimension] = clamp(at + speed, least, most);
        velocity[dimension] = position[dimension] - at;
    }
}

// Keeps each particle's position if it is its best so far.
extern "C" __global__ void swarm_keep(Args args, const int*, int* swarm, int* scores, u32*) {
    int* own = scores + blockIdx.x * SCORE_WORDS;
    bool better = args.step == 0 || beats(own[WORTH], own[LITTER], own);
    __syncthreads();
    if (!better) return;
    int* position = swarm + 3 * blockIdx.x * args.dimensions;
    for (u32 dimension = threadIdx.x; dimension < args.dimensions; dimension += THREADS) {
        position[2 * args.dimensions + dimension] = position[dimension];
    }
    if (threadIdx.x == 0) {
        own[BEST_WORTH] = own[WORTH];
        own[BEST_LITTER] = own[LITTER];
    }
}
