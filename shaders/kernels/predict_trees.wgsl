// Adds up one output's trees for each row. The layouts are described in solver/src/predict/forest.

const TILE_ROWS = 128u;
const MAX_FEATURES = 128u;
const TREE_WORDS = 64u;
const SETS_START_WORD = 31u;
const FIRST_LEAF = 32u;
const TESTS_SET = 1u << 19u;
const MISSING_GOES_RIGHT = 1u << 20u;

struct Args {
    features: u32,
    outputs: u32,
    output: u32,
}

@group(0) @binding(0) var<uniform> args: Args;
@group(0) @binding(1) var<storage, read> trees: array<u32>;
@group(0) @binding(2) var<storage, read> sets: array<u32>;
@group(0) @binding(3) var<storage, read> starts: array<u32>;
@group(0) @binding(4) var<storage, read> bins: array<u32>;
@group(0) @binding(5) var<storage, read_write> sums: array<i32>;

// Four features to a word, and each row's words in a bank of its own: threads that test different features
// never collide. A thread reads only what it wrote, so there is no barrier.
var<workgroup> packed: array<u32, MAX_FEATURES / 4u * TILE_ROWS>;

// One workgroup takes one tile, and one thread one row.
@compute @workgroup_size(TILE_ROWS)
fn predict_trees(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) row: u32) {
    let tile = group.x * args.features * (TILE_ROWS / 4u);
    var word = 0u;
    for (var feature = 0u; feature < args.features; feature++) {
        let bin = (bins[tile + feature * (TILE_ROWS / 4u) + row / 4u] >> (row % 4u * 8u)) & 255u;
        word = select(word, 0u, feature % 4u == 0u) | (bin << (feature % 4u * 8u));
        packed[feature / 4u * TILE_ROWS + row] = word;
    }

    var sum = 0;
    let end = starts[args.output + 1u] * TREE_WORDS;
    for (var tree = starts[args.output] * TREE_WORDS; tree < end; tree += TREE_WORDS) {
        var child = 0u;
        while child < FIRST_LEAF {
            let node = trees[tree + child];
            let feature = (node >> 12u) & 127u;
            let bin = (packed[feature / 4u * TILE_ROWS + row] >> (feature % 4u * 8u)) & 255u;
            let operand = node >> 24u;
            var left = bin <= operand && (bin != 0u || (node & MISSING_GOES_RIGHT) == 0u);
            if (node & TESTS_SET) != 0u {
                left = ((sets[trees[tree + SETS_START_WORD] + operand * 8u + bin / 32u] >> (bin % 32u)) & 1u) != 0u;
            }
            child = select(node >> 6u, node, left) & 63u;
        }
        sum += bitcast<i32>(trees[tree + child]);
    }
    sums[(group.x * TILE_ROWS + row) * args.outputs + args.output] = sum;
}
