//! The curve as a state machine, for up to four dimensions. One look-up codes one or more levels.

use std::sync::OnceLock;

use super::Curve;
use super::cpu::spread;

/// Each entry holds the next state's first index, plus the step's result in the bits below that.
pub(super) struct Tables {
    /// By a state's first index plus the interleaved coordinate bits.
    pub encode: Vec<u32>,
    /// By a state's first index plus the key bits.
    pub decode: Vec<u32>,
}

/// As many levels as keep a table within 12 KiB of shared memory. The kernels hold the same figures.
const fn levels_per_step(dimensions: usize) -> u32 {
    [4, 2, 1][dimensions - 2]
}

/// None from five dimensions on, where the states run into thousands.
pub(super) fn tables(curve: Curve) -> Option<&'static Tables> {
    static TABLES: [OnceLock<Tables>; 3] = [const { OnceLock::new() }; 3];
    Some(TABLES.get(curve.dimensions - 2)?.get_or_init(|| build(curve.dimensions)))
}

/// One point's key, as the kernels compute it.
#[inline]
pub(super) fn key<const D: usize>(curve: Curve, point: [u32; D]) -> u64 {
    let table = &tables(curve).expect("up to four dimensions have tables").encode;
    let step_bits = levels_per_step(D) * D as u32;
    let (key_bits, step_mask) = (curve.bits * D as u32, (1 << step_bits) - 1);
    let mut corners = point.iter().fold(0, |word, &coordinate| word << 1 | spread::<D>(coordinate)) << (64 - key_bits);
    let (mut key, mut state, mut done) = (0, 0, 0);
    while done < key_bits {
        state = table[(state & !step_mask) as usize | (corners >> (64 - step_bits)) as usize];
        key |= u64::from(state) << (64 - step_bits) >> done;
        corners <<= step_bits;
        done += step_bits;
    }
    key >> (64 - key_bits)
}

/// How a cell lies: for each of its axes, the grid's axis and whether it is reflected.
#[derive(Clone, PartialEq)]
struct Orientation(Vec<(usize, bool)>);

impl Orientation {
    /// Enters the sub-cell at `corner`, which has a bit for each axis, and returns its place along the curve.
    fn descend(&mut self, corner: u32) -> u32 {
        let last = self.0.len() - 1;
        let gray: Vec<bool> = self.0.iter().map(|&(axis, flip)| (corner >> (last - axis) & 1 == 1) != flip).collect();
        let mut place = 0;
        for (axis, &set) in gray.iter().enumerate() {
            place = place << 1 | (place & 1 ^ u32::from(set));
            if set { self.0[0].1 ^= true } else { self.0.swap(0, axis) }
        }
        // An odd place reverses the sub-curve, which is the same as reflecting its first axis.
        self.0[0].1 ^= place & 1 == 1;
        place
    }
}

fn build(dimensions: usize) -> Tables {
    let (levels, width) = (levels_per_step(dimensions), dimensions as u32);
    let step_bits = levels * width;
    let mut states = vec![Orientation((0..dimensions).map(|axis| (axis, false)).collect())];
    let mut tables = Tables { encode: Vec::new(), decode: Vec::new() };
    while let Some(state) = states.get(tables.encode.len() >> step_bits).cloned() {
        let first = tables.encode.len();
        tables.decode.resize(first + (1 << step_bits), 0);
        for corners in 0..1 << step_bits {
            let mut next = state.clone();
            let corner_at = |level: u32| corners >> (level * width) & ((1 << width) - 1);
            let places = (0..levels).rev().fold(0, |places, level| places << width | next.descend(corner_at(level)));
            let number = states.iter().position(|known| *known == next).unwrap_or(states.len());
            if number == states.len() {
                states.push(next);
            }
            let next_first = (number as u32) << step_bits;
            tables.encode.push(next_first | places);
            tables.decode[first + places as usize] = next_first | corners;
        }
    }
    tables
}
