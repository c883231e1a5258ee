// Hilbert keys of points, and back. A key is coded one 32-bit word of interleaved levels at a time, from the top.
// Up to four dimensions a table turns such a word into key bits; from five on, Skilling's transform does.
#include "common.cuh"

constexpr u32 THREADS = 256;
constexpr u32 POINTS_PER_GROUP = 8192;
constexpr u32 MAX_TABLE_WORDS = 3072;

struct Args {
    u32 count, dimensions, bits, table_words;
};

// Runs of `run` bits, one set in every `dimensions`.
__host__ __device__ constexpr u32 run_mask(u32 dimensions, u32 run) {
    u32 mask = 0;
    for (u32 bit = 0; bit < 32; bit++) mask |= u32{bit / run % dimensions == 0} << bit;
    return mask;
}

template <u32 D> struct Coder {
    static constexpr bool TABLED = D <= 4;
    static constexpr u32 WORD_LEVELS = D == 2 ? 16 : D <= 4 ? 8 : 4;
    static constexpr u32 STEP_BITS = D == 2 ? 8 : D == 3 ? 6 : 4;
    static constexpr u32 STEP_MASK = (1 << STEP_BITS) - 1;

    // Moves bit i to bit i * D.
    template <u32 RUN = WORD_LEVELS / 2> static __device__ u32 spread(u32 word) {
        constexpr u32 MASK = run_mask(D, RUN);
        word = (word | word << (RUN * (D - 1))) & MASK;
        if constexpr (RUN > 1) word = spread<RUN / 2>(word);
        return word;
    }

    // Moves bit i * D to bit i.
    template <u32 RUN = WORD_LEVELS> static __device__ u32 gather(u32 word) {
        constexpr u32 MASK = run_mask(D, RUN);
        if constexpr (RUN > 1) {
            word = gather<RUN / 2>(word);
            word |= word >> (RUN / 2 * (D - 1));
        }
        return word & MASK;
    }

    static __device__ u32 walk(const u32* table, u32 word, u32& state) {
        u32 result = 0;
#pragma unroll
        for (int shift = WORD_LEVELS * D - STEP_BITS; shift >= 0; shift -= STEP_BITS) {
            state = table[(state & ~STEP_MASK) | (word >> shift & STEP_MASK)];
            result = result << STEP_BITS | (state & STEP_MASK);
        }
        return result;
    }

    // One step of Skilling's transform, which is its own inverse.
    static __device__ void turn(u32* x, u32 axis, u32 bit) {
        u32 below = bit - 1;
        u32 difference = x[axis] & bit ? 0 : (x[0] ^ x[axis]) & below;
        x[0] ^= x[axis] & bit ? below : difference;
        x[axis] ^= difference;
    }

    static __device__ u64 encode(const u32* table, u32 bits, const u32* point) {
        u32 x[D];
        for (u32 axis = 0; axis < D; axis++) x[axis] = point[axis];
#pragma unroll 1
        for (u32 bit = 1u << (bits - 1); !TABLED && bit > 1; bit >>= 1) {
            for (u32 axis = 0; axis < D; axis++) turn(x, axis, bit);
        }
        u64 key = 0;
        u32 state = 0;
#pragma unroll 1
        for (u32 done = 0; done < bits; done += WORD_LEVELS) {
            u32 word = 0, levels = min(WORD_LEVELS, bits - done);
            for (u32 axis = 0; axis < D; axis++) word = word * 2 + spread(x[axis] << (32 - bits + done) >> (32 - WORD_LEVELS));
            if (TABLED) word = walk(table, word, state);
            key = key << (levels * D) | word >> ((WORD_LEVELS - levels) * D);
        }
        for (u32 shift = 1; !TABLED && shift < 64; shift *= 2) key ^= key >> shift;
        return key;
    }

    static __device__ void decode(const u32* table, u32 bits, u64 key, u32* point) {
        if (!TABLED) key ^= key >> 1;
        key <<= 64 - bits * D;
        u32 x[D] = {}, state = 0;
#pragma unroll 1
        for (u32 done = 0; done < bits; done += WORD_LEVELS, key <<= WORD_LEVELS * D) {
            u32 word = key >> (64 - WORD_LEVELS * D), levels = min(WORD_LEVELS, bits - done);
            if (TABLED) word = walk(table, word, state);
            for (u32 axis = 0; axis < D; axis++) x[axis] = x[axis] << levels | gather(word >> (D - 1 - axis)) >> (WORD_LEVELS - levels);
        }
#pragma unroll 1
        for (u32 level = 1; !TABLED && level < bits; level++) {
            for (u32 axis = D; axis-- > 0;) turn(x, axis, 1u << level);
        }
        for (u32 axis = 0; axis < D; axis++) point[axis] = x[axis];
    }
};

template <bool ENCODE, u32 D = 2>
__device__ __forceinline__ void code_group(Args args, const u32* table, const u32* input, u32* output) {
    if constexpr (D < 8) {
        if (args.dimensions > D) return code_group<ENCODE, D + 1>(args, table, input, output);
    }
    u32 first = blockIdx.x * POINTS_PER_GROUP, end = min(first + POINTS_PER_GROUP, args.count);
#pragma unroll 1
    for (u32 index = first + threadIdx.x; index < end; index += THREADS) {
        if (ENCODE) {
            reinterpret_cast<u64*>(output)[index] = Coder<D>::encode(table, args.bits, input + index * D);
        } else {
            Coder<D>::decode(table, args.bits, reinterpret_cast<const u64*>(input)[index], output + index * D);
        }
    }
}

__device__ __forceinline__ const u32* load_table(Args args, const u32* table) {
    __shared__ u32 near[MAX_TABLE_WORDS];
    for (u32 index = threadIdx.x; index < args.table_words; index += THREADS) near[index] = table[index];
    __syncthreads();
    return near;
}

extern "C" __global__ void __launch_bounds__(THREADS)
hilbert_encode(Args args, const u32* __restrict__ table, const u32* __restrict__ points, u32* __restrict__ keys) {
    code_group<true>(args, load_table(args, table), points, keys);
}

extern "C" __global__ void __launch_bounds__(THREADS)
hilbert_decode(Args args, const u32* __restrict__ table, const u32* __restrict__ keys, u32* __restrict__ points) {
    code_group<false>(args, load_table(args, table), keys, points);
}
