// Adds up one output's trees for each row. The layouts are described in solver/src/predict/forest.
#include "common.cuh"

constexpr u32 TILE_ROWS = 128;
constexpr u32 MAX_FEATURES = 128;
constexpr u32 TREE_WORDS = 64;
constexpr u32 SETS_START_WORD = 31;
constexpr u32 FIRST_LEAF = 32;
constexpr u32 TESTS_SET = 1u << 19;
constexpr u32 MISSING_GOES_RIGHT = 1u << 20;

struct Args {
    u32 features;
    u32 outputs;
    u32 output;
};

// One block takes one tile, and one thread one row.
extern "C" __global__ void predict_trees(Args args, const u32* __restrict__ trees, const u32* __restrict__ sets,
                                         const u32* __restrict__ starts, const u32* __restrict__ bins,
                                         u32* __restrict__ sums) {
    // Four features to a word, and each row's words in a bank of its own: threads that test different features
    // never collide. A thread reads only what it wrote, so there is no barrier.
    __shared__ u32 packed[MAX_FEATURES / 4 * TILE_ROWS];
    u32 row = threadIdx.x;
    const u32* tile = bins + blockIdx.x * args.features * (TILE_ROWS / 4);
    u32 word = 0;
    for (u32 feature = 0; feature < args.features; feature++) {
        u32 bin = (tile[feature * (TILE_ROWS / 4) + row / 4] >> (row % 4 * 8)) & 255;
        word = (feature % 4 == 0 ? 0 : word) | (bin << (feature % 4 * 8));
        packed[feature / 4 * TILE_ROWS + row] = word;
    }

    // Leaves are signed. Unsigned addition gives the same bits.
    u32 sum = 0;
    const u32* end = trees + starts[args.output + 1] * TREE_WORDS;
    for (const u32* tree = trees + starts[args.output] * TREE_WORDS; tree < end; tree += TREE_WORDS) {
        u32 child = 0;
        while (child < FIRST_LEAF) {
            u32 node = tree[child];
            u32 feature = (node >> 12) & 127;
            u32 bin = (packed[feature / 4 * TILE_ROWS + row] >> (feature % 4 * 8)) & 255;
            u32 operand = node >> 24;
            bool left = bin <= operand && (bin != 0 || (node & MISSING_GOES_RIGHT) == 0);
            if (node & TESTS_SET) left = (sets[tree[SETS_START_WORD] + operand * 8 + bin / 32] >> (bin % 32)) & 1;
            child = (left ? node : node >> 6) & 63;
        }
        sum += tree[child];
    }
    sums[(blockIdx.x * TILE_ROWS + row) * args.outputs + args.output] = sum;
}
