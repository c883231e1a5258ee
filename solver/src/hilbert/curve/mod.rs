//! Points to keys and back, in batches.

mod bench_case;
mod cpu;
mod gpu;
mod resident;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use bench_case::Encoding;
#[cfg(feature = "bench-support")]
pub use resident::Resident;

use crate::backend::{Backend, Operation, Processor, Work, or_on_cpu, select};
use crate::{InputError, Result};

const MAX_DIMENSIONS: usize = 8;
/// What one core takes for one coordinate, as `benches/hilbert.rs` measures it.
const CPU_NS_PER_COORDINATE: f64 = 3.0;

/// A Hilbert curve through a grid: consecutive keys are neighbouring cells. The orientation is Skilling's.
///
/// ```
/// use swarmfit_solver::{backend::Backend, hilbert::Curve};
///
/// let curve = Curve::new(2, 1)?;
/// assert_eq!(curve.encode(&[0, 0, 0, 1, 1, 1, 1, 0], Backend::Auto)?, [0, 1, 2, 3]);
/// assert_eq!(curve.decode(&[2], Backend::Auto)?, [1, 1]);
/// # Ok::<(), swarmfit_solver::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Curve {
    dimensions: usize,
    bits: u32,
}

impl Curve {
    /// A curve of 2 to 8 dimensions with `bits` in each coordinate, and so at most 64 in a key.
    pub fn new(dimensions: usize, bits: u32) -> Result<Self, InputError> {
        if !(2..=MAX_DIMENSIONS).contains(&dimensions) {
            return Err(invalid(format!("a curve cannot have {dimensions} dimensions"), "give 2 to 8"));
        }
        let most_bits = u64::BITS / dimensions as u32;
        if !(1..=most_bits).contains(&bits) {
            let remedy = format!("give 1 to {most_bits}, so that a key fits 64 bits");
            return Err(invalid(format!("a curve of {dimensions} dimensions cannot have {bits} bits in each"), remedy));
        }
        Ok(Self { dimensions, bits })
    }

    /// The key of each point. The points' coordinates follow one another: `x0, y0, x1, y1, ...`.
    pub fn encode(self, points: &[u32], backend: Backend) -> Result<Vec<u64>> {
        self.check_points(points)?;
        let work = self.work(points.len() / self.dimensions);
        or_on_cpu(backend, |backend| self.encode_on(points, &select(backend, work)?))
    }

    /// The point of each key, laid out as [`Self::encode`] takes them.
    pub fn decode(self, keys: &[u64], backend: Backend) -> Result<Vec<u32>> {
        check_width("key", keys, self.bits * self.dimensions as u32)?;
        or_on_cpu(backend, |backend| self.decode_on(keys, &select(backend, self.work(keys.len()))?))
    }

    /// One point's key, sooner than a batch of one would give it. For up to 4 dimensions.
    #[inline]
    pub(crate) fn key(self, point: [u32; 4]) -> u64 {
        let [x, y, z, _] = point;
        match self.dimensions {
            2 => table::key(self, [x, y]),
            3 => table::key(self, [x, y, z]),
            _ => table::key(self, point),
        }
    }

    /// Coding this many points, in either direction.
    pub(crate) fn work(self, points: usize) -> Work {
        Work::new(Operation::Hilbert, points, self.dimensions as u64, CPU_NS_PER_COORDINATE)
    }

    pub(crate) fn encode_on(self, points: &[u32], processor: &Processor) -> Result<Vec<u64>> {
        let mut keys = vec![0; points.len() / self.dimensions];
        match processor {
            Processor::Cpu => cpu::encode(self, points, &mut keys),
            Processor::Gpu(device) => gpu::encode(device, self, points, &mut keys)?,
        }
        Ok(keys)
    }

    fn decode_on(self, keys: &[u64], processor: &Processor) -> Result<Vec<u32>> {
        let mut points = vec![0; keys.len() * self.dimensions];
        match processor {
            Processor::Cpu => cpu::decode(self, keys, &mut points),
            Processor::Gpu(device) => gpu::decode(device, self, keys, &mut points)?,
        }
        Ok(points)
    }

    fn check_points(self, points: &[u32]) -> Result<(), InputError> {
        if !points.len().is_multiple_of(self.dimensions) {
            let cause = format!("{} coordinates are no whole number of points", points.len());
            return Err(invalid(cause, format!("give {} for each point", self.dimensions)));
        }
        check_width("coordinate", points, self.bits)
    }
}

fn check_width<T>(what: &str, values: &[T], bits: u32) -> Result<(), InputError>
where
    T: Copy + Default + Into<u64> + std::ops::BitOr<Output = T>,
{
    let most = u64::MAX >> (u64::BITS - bits);
    if values.iter().fold(T::default(), |all, &value| all | value).into() <= most {
        return Ok(());
    }
    let position = values.iter().position(|&value| value.into() > most).unwrap_or_default();
    let cause = format!("the {what} at position {position} is {}", values[position].into());
    Err(invalid(cause, format!("give at most {most}, or use a curve with more bits")))
}

fn invalid(cause: String, remedy: impl Into<String>) -> InputError {
    InputError::new("invalid_curve", cause, remedy)
}
