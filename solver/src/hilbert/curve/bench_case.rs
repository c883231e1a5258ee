//! Encoding as `swarmfit bench` times it.

use super::Curve;
use super::resident::Resident;
use crate::Result;
use crate::backend::bench_case::{Case, Repeatable};
use crate::backend::{Gpu, Processor, Work};

const DIMENSIONS: usize = 3;
const BITS: u32 = 16;

/// Random points.
pub(crate) struct Encoding {
    curve: Curve,
    points: Vec<u32>,
}

impl Encoding {
    pub fn new(count: usize) -> Result<Self> {
        let mut rng = fastrand::Rng::with_seed(1);
        let points = (0..count * DIMENSIONS).map(|_| rng.u32(..1 << BITS)).collect();
        Ok(Self { curve: Curve::new(DIMENSIONS, BITS)?, points })
    }
}

impl Case for Encoding {
    type Output = Vec<u64>;

    fn setting(&self) -> String {
        format!("the keys of points in {DIMENSIONS} dimensions of {BITS} bits")
    }

    fn work(&self) -> Work {
        self.curve.work(self.points.len() / DIMENSIONS)
    }

    fn run(&self, processor: &Processor) -> Result<Self::Output> {
        self.curve.encode_on(&self.points, processor)
    }

    fn resident<'a>(&'a self, gpu: &'a Gpu) -> Result<Repeatable<'a>> {
        let resident = Resident::on(gpu.clone(), self.curve, &self.points)?;
        Ok(Box::new(move || resident.encode(1)))
    }
}
