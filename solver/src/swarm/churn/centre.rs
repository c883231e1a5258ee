//! How the swarm moves: an evolution strategy. Each step scatters the particles about a centre, in opposite pairs, and
//! moves the centre towards those that drop least.
//!
//! Particles that remembered their own best would keep whatever was lucky on one scenario. Nothing here depends on the
//! clock or on the steps to come, so a count of steps repeats a timed search.

use rayon::prelude::*;

use super::space::Space;
use crate::base::random::Stream;
use crate::swarm::space::Axis;

/// How far the centre goes towards the best of 32 particles, in reaches.
const STRIDE: f32 = 0.7;
/// The result is an average over about the latest one in this many steps.
const AVERAGED_PART: f32 = 5.0;
/// The reach narrows noticeably after this many steps.
const SETTLING_STEPS: f32 = 32.0;

pub(super) struct Centre<'a> {
    axes: &'a [Axis],
    position: Vec<f32>,
    /// Of the positions so far, the later ones weighing more. It evens out the luck of single steps.
    average: Vec<f32>,
    pub steps: u32,
}

impl<'a> Centre<'a> {
    pub fn new(space: &'a Space) -> Self {
        let position: Vec<f32> = space.axes.iter().map(|axis| axis.start as f32).collect();
        Self { axes: &space.axes, average: position.clone(), position, steps: 0 }
    }

    /// The particles' positions, one after another.
    pub fn scatter(&self, stream: Stream, particles: u32) -> Vec<i32> {
        let (mut positions, reach) = (vec![0; particles as usize * self.axes.len()], self.reach());
        positions.par_chunks_mut(self.axes.len()).with_min_len(64).enumerate().for_each(|(particle, position)| {
            for (at, (axis, offset)) in self.axes.iter().zip(offsets(stream, particle)).enumerate() {
                let value = self.position[at] + reach * axis.spread as f32 * offset;
                position[at] = (value.round() as i32).clamp(axis.least, axis.most);
            }
        });
        positions
    }

    /// Takes the losses of the particles that this stream scattered. Only their order counts.
    pub fn advance(&mut self, stream: Stream, losses: &[u64]) {
        let mut ranked = losses.to_vec();
        ranked.sort_unstable();
        let half = losses.len() as f32 / 2.0;
        let merit = |loss: &u64| (half - ranked.partition_point(|other| other < loss) as f32).max(0.0).powi(2);
        let all_merit: f32 = losses.iter().map(merit).sum();
        let mut direction = vec![0.0; self.axes.len()];
        for (pair, [first, second]) in losses.as_chunks().0.iter().enumerate() {
            let weight = (merit(first) - merit(second)) / all_merit;
            direction.iter_mut().zip(offsets(stream, 2 * pair)).for_each(|(sum, offset)| *sum += weight * offset);
        }
        // More particles point more surely, so the centre goes further.
        let stride = self.reach() * STRIDE * (losses.len() as f32 / 32.0).sqrt().sqrt();
        self.steps += 1;
        let newest = AVERAGED_PART / (self.steps as f32 + AVERAGED_PART - 1.0);
        for (at, axis) in self.axes.iter().enumerate() {
            let moved = self.position[at] + stride * axis.spread as f32 * direction[at];
            self.position[at] = moved.clamp(axis.least as f32, axis.most as f32);
            self.average[at] += newest * (self.position[at] - self.average[at]);
        }
    }

    pub fn result(&self) -> Vec<i32> {
        self.average.iter().map(|value| value.round() as i32).collect()
    }

    /// How far particles scatter, in spreads. It narrows as the centre settles.
    fn reach(&self) -> f32 {
        1.0 / (1.0 + self.steps as f32 / SETTLING_STEPS).sqrt().sqrt()
    }
}

/// A particle's offset in each dimension: nearly normal, as the sum of four bytes.
fn offsets(stream: Stream, particle: usize) -> impl Iterator<Item = f32> {
    const MEAN: f32 = 510.0;
    const DEVIATION: f32 = 147.8;
    let (pair, sign) = (stream.branch(particle as u32 / 2), if particle.is_multiple_of(2) { 1.0 } else { -1.0 });
    (0..).map(move |at| sign * (pair.draw(at).to_le_bytes().map(f32::from).iter().sum::<f32>() - MEAN) / DEVIATION)
}
