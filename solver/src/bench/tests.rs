use std::cell::Cell;
use std::time::Duration;

use super::*;
use crate::backend::bench_case::{Case, Repeatable};
use crate::backend::testing::{gpus, with_broken_gpu};
use crate::backend::{Backend, Gpu, Processor, Work};

/// Launches nothing, and counts its runs.
struct Fake<'a> {
    size: usize,
    gpu_is_wrong: bool,
    runs: &'a Cell<usize>,
}

impl Case for Fake<'_> {
    type Output = bool;

    fn setting(&self) -> String {
        String::new()
    }

    fn work(&self) -> Work {
        Work::new(Operation::Hilbert, self.size, 1, 1.0)
    }

    fn run(&self, processor: &Processor) -> Result<bool> {
        self.runs.set(self.runs.get() + 1);
        Ok(self.gpu_is_wrong && processor.backend() != Backend::Cpu)
    }

    fn resident<'a>(&'a self, _: &'a Gpu) -> Result<Repeatable<'a>> {
        Ok(Box::new(|| Ok(())))
    }
}

/// The kernel, and the runs in all.
fn climb_fake(sizes: &[usize], gpu_is_wrong: bool) -> (Result<Kernel>, usize) {
    let plan = Plan { kernels: Vec::new(), backends: Some(vec![Backend::Cuda]), quick: true, run_limit: MAX_RUN_LIMIT };
    let runs = &Cell::new(0);
    let kernel = with_broken_gpu(|| {
        let devices = plan.open_devices()?;
        let ladder = Ladder::new(Operation::Hilbert, &plan, &devices, &|_| ());
        ladder.climb(sizes, |ladder, size| ladder.measure(&Fake { size, gpu_is_wrong, runs }))
    });
    (kernel, runs.get())
}

#[test]
fn a_wrong_result_ends_the_run_before_anything_is_timed() {
    let (kernel, runs) = climb_fake(&[7], true);
    let expected = "the cuda back end failed: its result for the hilbert kernel at size 7 differs from the CPU's";
    assert_eq!((kernel.unwrap_err().to_string().as_str(), runs), (expected, 2));
}

#[test]
fn a_size_that_would_take_too_long_is_skipped() {
    let rows = climb_fake(&[1, usize::MAX], false).0.unwrap().rows;
    let has_resident = |backend| rows[0].figure(backend).unwrap().without_transfers.is_some();
    assert_eq!([Backend::Cuda, Backend::Cpu].map(has_resident), [true, false]);
    assert!(rows[0].skipped.is_empty() && rows[1].figures.is_empty());
    assert_eq!(rows[1].skipped, [Backend::Cuda, Backend::Cpu]);
}

#[test]
fn a_spread_is_the_median_and_the_quartiles() {
    let figures = |spread: Spread| [spread.lower_quartile_s, spread.median_s, spread.upper_quartile_s];
    assert_eq!(figures(Spread::of(vec![100.0, 2.0, 1.0, 4.0, 3.0])), [2.0, 3.0, 4.0]);
    assert_eq!(figures(Spread::of(vec![5.0, 1.0])), [2.0, 3.0, 4.0]);
    assert_eq!(figures(Spread::of(vec![7.0])), [7.0; 3]);
}

#[test]
fn the_generated_queue_asks_for_every_gpu() {
    let problem = inputs::full_queue(100);
    let gpus: usize = problem.nodes().iter().map(|node| node.devices.len()).sum();
    let asked_milli: u32 = problem.jobs().iter().map(|job| job.gpus.count * job.gpus.share_milli).sum();
    assert!((gpus..gpus + 4).contains(&(asked_milli as usize / 1_000)), "{asked_milli} of {gpus} GPUs");
}

fn assert_runs_on_every_gpu(case: &impl Case, size: u64) {
    let Work { size: told_size, cpu_time, .. } = case.work();
    assert!(told_size == size && cpu_time > Duration::ZERO, "{:?}", case.work());
    let expected = case.run(&Processor::Cpu).unwrap();
    for gpu in gpus() {
        assert!(case.run(&Processor::Gpu(gpu.clone())).unwrap() == expected, "{gpu:?}: {}", case.setting());
        let mut resident = case.resident(&gpu).unwrap();
        (0..2).for_each(|_| resident().unwrap());
    }
}

#[test]
fn every_case_states_its_size_and_runs_on_every_gpu() {
    let (queue, cluster) = (inputs::full_queue(6), inputs::busy_cluster(20, 400));
    let queue = Session::new(&queue, &[], ScanOrder::Hardware);
    let cluster = Session::new(&cluster, &[], ScanOrder::Input);
    assert_runs_on_every_gpu(&swarm::Steps::new(&queue, 3), 3);
    assert_runs_on_every_gpu(&swarm::churn::Replays::new(&queue, &Costs::new(&queue.fleet), 2), 2);
    assert_runs_on_every_gpu(&hilbert::Encoding::new(500).unwrap(), 500);
    assert_runs_on_every_gpu(&query::ExactScoring::new(&cluster), 400);
    assert_runs_on_every_gpu(&predict::Inference::new(130), 130);
}
