// Hilbert keys of points, and back. A key is coded one 32-bit word of interleaved levels at a time, from the top.
// Up to four dimensions a table turns such a word into key bits; from five on, Skilling's transform does.
// Up to four, the dimensions `d` are a literal in each call, so that the compiler can specialise.

const THREADS = 256u;
const POINTS_PER_GROUP = 8192u;
const MAX_TABLE_WORDS = 3072u;

struct Args {
    count: u32,
    dimensions: u32,
    bits: u32,
    table_words: u32,
}

@group(0) @binding(0) var<uniform> args: Args;
@group(0) @binding(1) var<storage, read> table: array<u32>;
@group(0) @binding(2) var<storage, read> input: array<u32>;
@group(0) @binding(3) var<storage, read_write> output: array<u32>;

var<workgroup> near: array<u32, MAX_TABLE_WORDS>;
var<private> x: array<u32, 8>;

fn word_levels(d: u32) -> u32 {
    return select(select(4u, 8u, d <= 4u), 16u, d == 2u);
}

// For runs of 1, 2, 4 and 8 bits: one run set in every `d`, as far as a word's levels reach.
fn run_masks(d: u32) -> vec4<u32> {
    if d == 2u {
        return vec4(0x55555555u, 0x33333333u, 0x0f0f0f0fu, 0x00ff00ffu);
    }
    let twos = 1u + (1u << (2u * d));
    let fours = select(1u, 1u + (1u << (4u * min(d, 4u))), d <= 4u);
    return vec4((1u + (1u << d)) * twos * fours, 3u * twos * fours, 15u * fours, 255u);
}

// Moves bit i to bit i * d.
fn spread(d: u32, bits: u32) -> u32 {
    let masks = run_masks(d);
    var word = bits;
    if d == 2u {
        word = (word | (word << 8u)) & masks.w;
    }
    word = (word | (word << (4u * (d - 1u)))) & masks.z;
    word = (word | (word << (2u * (d - 1u)))) & masks.y;
    return (word | (word << (d - 1u))) & masks.x;
}

// Moves bit i * d to bit i.
fn gather(d: u32, bits: u32) -> u32 {
    let masks = run_masks(d);
    var word = bits & masks.x;
    word = (word | (word >> (d - 1u))) & masks.y;
    word = (word | (word >> (2u * (d - 1u)))) & masks.z;
    word = (word | (word >> (4u * (d - 1u)))) & masks.w;
    return select(word, (word | (word >> 8u)) & 0xffffu, d == 2u);
}

fn walk(d: u32, word: u32, state: ptr<function, u32>) -> u32 {
    if d > 4u {
        return word;
    }
    let step_bits = 12u - 2u * d;
    let step_mask = (1u << step_bits) - 1u;
    var result = 0u;
    for (var left = word_levels(d) * d; left > 0u; left -= step_bits) {
        *state = near[(*state & ~step_mask) | ((word >> (left - step_bits)) & step_mask)];
        result = (result << step_bits) | (*state & step_mask);
    }
    return result;
}

// One step of Skilling's transform, which is its own inverse.
fn turn(axis: u32, bit: u32) {
    let is_set = (x[axis] & bit) != 0u;
    let difference = select((x[0] ^ x[axis]) & (bit - 1u), 0u, is_set);
    x[0] ^= select(difference, bit - 1u, is_set);
    x[axis] ^= difference;
}

// A key is its low word, then its high one. This shifts by 0 to 63.
fn shift_left(key: vec2<u32>, by: u32) -> vec2<u32> {
    let part = by % 32u;
    let shifted = vec2(key.x << part, (key.y << part) | ((key.x >> 1u) >> (31u - part)));
    return select(shifted, vec2(0u, shifted.x), by >= 32u);
}

fn from_gray(gray: vec2<u32>) -> vec2<u32> {
    var key = gray;
    for (var shift = 1u; shift < 32u; shift *= 2u) {
        key ^= key >> vec2(shift);
    }
    return vec2(select(key.x, ~key.x, (key.y & 1u) == 1u), key.y);
}

fn encode(d: u32, index: u32) {
    for (var axis = 0u; axis < d; axis++) {
        x[axis] = input[index * d + axis];
    }
    for (var bit = 1u << (args.bits - 1u); d > 4u && bit > 1u; bit >>= 1u) {
        for (var axis = 0u; axis < d; axis++) {
            turn(axis, bit);
        }
    }
    var key = vec2(0u);
    var state = 0u;
    for (var done = 0u; done < args.bits; done += word_levels(d)) {
        let levels = min(word_levels(d), args.bits - done);
        var word = 0u;
        for (var axis = 0u; axis < d; axis++) {
            word = word * 2u + spread(d, (x[axis] << (32u - args.bits + done)) >> (32u - word_levels(d)));
        }
        key = shift_left(key, levels * d);
        key.x |= walk(d, word, &state) >> ((word_levels(d) - levels) * d);
    }
    if d > 4u {
        key = from_gray(key);
    }
    output[2u * index] = key.x;
    output[2u * index + 1u] = key.y;
}

fn decode(d: u32, index: u32) {
    var key = vec2(input[2u * index], input[2u * index + 1u]);
    if d > 4u {
        key ^= vec2((key.x >> 1u) | (key.y << 31u), key.y >> 1u);
    }
    key = shift_left(key, 64u - args.bits * d);
    x = array<u32, 8>();
    var state = 0u;
    for (var done = 0u; done < args.bits; done += word_levels(d)) {
        let levels = min(word_levels(d), args.bits - done);
        let word = walk(d, key.y >> (32u - word_levels(d) * d), &state);
        for (var axis = 0u; axis < d; axis++) {
            x[axis] = (x[axis] << levels) | (gather(d, word >> (d - 1u - axis)) >> (word_levels(d) - levels));
        }
        key = shift_left(key, word_levels(d) * d);
    }
    for (var level = 1u; d > 4u && level < args.bits; level++) {
        for (var axis = d; axis > 0u; axis--) {
            turn(axis - 1u, 1u << level);
        }
    }
    for (var axis = 0u; axis < d; axis++) {
        output[index * d + axis] = x[axis];
    }
}

// Loads the table, and returns this thread's first point and the group's end.
fn prepare(group: u32, thread: u32) -> vec2<u32> {
    for (var index = thread; index < args.table_words; index += THREADS) {
        near[index] = table[index];
    }
    workgroupBarrier();
    return vec2(group * POINTS_PER_GROUP + thread, min((group + 1u) * POINTS_PER_GROUP, args.count));
}

@compute @workgroup_size(THREADS)
fn hilbert_encode(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let range = prepare(group.x, thread);
    for (var index = range.x; index < range.y; index += THREADS) {
        switch args.dimensions {
            case 2u: { encode(2u, index); }
            case 3u: { encode(3u, index); }
            case 4u: { encode(4u, index); }
            default: { encode(args.dimensions, index); }
        }
    }
}

@compute @workgroup_size(THREADS)
fn hilbert_decode(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let range = prepare(group.x, thread);
    for (var index = range.x; index < range.y; index += THREADS) {
        switch args.dimensions {
            case 2u: { decode(2u, index); }
            case 3u: { decode(3u, index); }
            case 4u: { decode(4u, index); }
            default: { decode(args.dimensions, index); }
        }
    }
}
