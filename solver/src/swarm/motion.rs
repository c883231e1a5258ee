//! How particles move. `swarm.cu` and `swarm.wgsl` do the same, bit for bit.

use super::fitness::Fitness;
use super::space::Axis;
use crate::base::random::Stream;

/// The leader is the best of this many particles drawn at random.
const RIVALS: u32 = 16;
/// In 256ths: 0.6 of the velocity is kept, and each pull is up to 1.4 of the distance.
const INERTIA: i32 = 154;
const PULL: u32 = 359;
/// This many dimensions in 256 get a random kick at each step, so that the swarm never settles.
const KICKS: u32 = 8;

/// Between minus and plus the spread, from the low ten bits.
fn scatter(bits: u32, spread: i32) -> i32 {
    (((bits & 1023) as i32 - 512) * spread) >> 9
}

/// A first position. Particle 0 takes the starting parameters, so the search never ends below them.
pub(super) fn launch(stream: Stream, particle: u32, axes: &[Axis], position: &mut [i32]) {
    for (dimension, (axis, value)) in axes.iter().zip(position).enumerate() {
        let offset = if particle == 0 { 0 } else { scatter(stream.draw(dimension as u32), axis.spread) };
        *value = (axis.start + offset).clamp(axis.least, axis.most);
    }
}

/// The particle whose best position this one follows.
pub(super) fn leader(stream: Stream, particle: usize, best: &[Fitness]) -> usize {
    let rivals = (0..RIVALS).map(|rival| stream.draw(u32::MAX - rival) as usize % best.len());
    rivals.fold(particle, |leader, rival| if best[rival] > best[leader] { rival } else { leader })
}

/// One step, pulled towards the particle's own best position and its leader's.
pub(super) fn advance(
    stream: Stream,
    axes: &[Axis],
    own: &[i32],
    leader: &[i32],
    position: &mut [i32],
    velocity: &mut [i32],
) {
    for (dimension, axis) in axes.iter().enumerate() {
        let (bits, at) = (stream.draw(dimension as u32), position[dimension]);
        let pull = |bits: u32, target: i32| (((bits & 255) * PULL) >> 8) as i32 * (target - at);
        let mut speed =
            (INERTIA * velocity[dimension] + pull(bits, own[dimension]) + pull(bits >> 8, leader[dimension]) + 128)
                >> 8;
        if bits >> 24 < KICKS {
            speed += scatter(bits >> 14, axis.spread);
        }
        position[dimension] = (at + speed).clamp(axis.least, axis.most);
        velocity[dimension] = position[dimension] - at;
    }
}
