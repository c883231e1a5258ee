//! One kernel on every back end, size after size: check, time, and leave behind whoever grows too slow.

use std::time::Duration;

use super::sampling::{Sampler, timed};
use super::{Automatic, Crossover, Device, Figure, Kernel, Operation, Plan, Row};
use crate::backend::bench_case::Case;
use crate::backend::{self, Backend, Processor, Work};
use crate::{Error, Result};

pub(super) struct Ladder<'a> {
    /// Those that opened.
    devices: Vec<&'a Device>,
    times_auto: bool,
    sampler: Sampler,
    announce: &'a dyn Fn(&str),
    kernel: Kernel,
}

impl<'a> Ladder<'a> {
    pub fn new(kernel: Operation, plan: &Plan, devices: &'a [Device], announce: &'a dyn Fn(&str)) -> Self {
        Self {
            devices: devices.iter().filter(|device| device.unavailable.is_none()).collect(),
            times_auto: plan.includes(Backend::Auto),
            sampler: Sampler { sampling_time: plan.scale().sampling_time, run_limit: plan.run_limit },
            announce,
            kernel: Kernel { kernel, setting: String::new(), depth: 0, rows: Vec::new(), crossovers: Vec::new() },
        }
    }

    /// `step` builds the case of a size, and has it [measured](Self::measure).
    pub fn climb(mut self, sizes: &[usize], step: impl Fn(&mut Self, usize) -> Result<()>) -> Result<Kernel> {
        for &size in sizes {
            if self.can_afford(Backend::Cpu, size as u64) {
                step(&mut self, size)?;
            } else {
                // With no answer from the CPU, no other could be checked.
                let skipped = self.devices.iter().map(|device| device.backend).collect();
                self.kernel.rows.push(Row { size: size as u64, figures: Vec::new(), skipped, auto: None });
            }
        }
        self.kernel.crossovers = self.crossovers();
        Ok(self.kernel)
    }

    pub fn measure(&mut self, case: &impl Case) -> Result<()> {
        let Work { size, depth, .. } = case.work();
        (self.kernel.setting, self.kernel.depth) = (case.setting(), depth);
        let backends = self.devices.iter().map(|device| device.backend);
        let (running, skipped): (Vec<_>, Vec<_>) = backends.partition(|&backend| self.can_afford(backend, size));

        self.say(size, "checking");
        let (expected, cpu_run) = timed(|| case.run(&Processor::Cpu))?;
        let mut checked = Vec::new();
        for backend in running {
            let processor = backend::select(backend, Work::NONE)?;
            let first_run = if backend == Backend::Cpu { cpu_run } else { self.check(case, &processor, &expected)? };
            checked.push((processor, first_run));
        }
        let figures = checked.iter().map(|(processor, first_run)| self.figure(case, processor, *first_run));
        let figures = figures.collect::<Result<_>>()?;
        self.kernel.rows.push(Row { size, figures, skipped, auto: None });

        self.real_devices().filter_map(|device| self.kernel.timing(device)).for_each(backend::adopt_timing);
        if self.times_auto {
            let at = self.kernel.rows.len() - 1;
            self.kernel.rows[at].auto = Some(self.automatic(case, &self.kernel.rows[at], &expected)?);
        }
        Ok(())
    }

    fn real_devices(&self) -> impl Iterator<Item = &Device> {
        self.devices.iter().copied().filter(|device| !device.software)
    }

    /// The first size always runs. Time grows at most in proportion to the size.
    fn can_afford(&self, backend: Backend, size: u64) -> bool {
        self.kernel.figures(backend).next_back().is_none_or(|(last_size, last)| {
            last.with_transfers.median_s * size as f64 / last_size as f64 <= self.sampler.run_limit.as_secs_f64()
        })
    }

    /// Gives the time of the run.
    fn check<C: Case>(&self, case: &C, processor: &Processor, expected: &C::Output) -> Result<Duration> {
        let (output, took) = timed(|| case.run(processor))?;
        if output != *expected {
            let (kernel, size) = (self.kernel.kernel, case.work().size);
            let cause = format!("its result for the {kernel} kernel at size {size} differs from the CPU's");
            return Err(Error::Backend { backend: processor.backend().name(), cause });
        }
        Ok(took)
    }

    fn figure(&self, case: &impl Case, processor: &Processor, first_run: Duration) -> Result<Figure> {
        let backend = processor.backend();
        self.say(case.work().size, backend.name());
        let with_transfers = self.sampler.time(first_run, || case.run(processor))?;
        let without_transfers = match processor {
            Processor::Cpu => None,
            Processor::Gpu(gpu) => {
                let mut resident = case.resident(gpu)?;
                let ((), first_run) = timed(&mut resident)?;
                Some(self.sampler.time(first_run, resident)?)
            }
        };
        Ok(Figure { backend, first_run_s: first_run.as_secs_f64(), with_transfers, without_transfers })
    }

    fn automatic<C: Case>(&self, case: &C, row: &Row, expected: &C::Output) -> Result<Automatic> {
        self.say(row.size, Backend::Auto.name());
        let choose = || backend::select(Backend::Auto, case.work());
        let chosen = choose()?;
        let rivals = self.real_devices().filter_map(|device| row.figure(device.backend));
        let best = rivals.min_by(|a, b| a.with_transfers.median_s.total_cmp(&b.with_transfers.median_s));
        let best = backend::select(best.map_or(Backend::Cpu, |figure| figure.backend), Work::NONE)?;
        let first_run = self.check(case, &chosen, expected)?;
        let (with_transfers, ratio_to_best) =
            self.sampler.compare(first_run, || case.run(&choose()?), || case.run(&best))?;
        Ok(Automatic { chose: chosen.backend(), with_transfers, ratio_to_best })
    }

    fn crossovers(&self) -> Vec<Crossover> {
        let timings = self.devices.iter().filter_map(|device| self.kernel.timing(device));
        let (cpus, others): (Vec<_>, Vec<_>) = timings.partition(|timing| timing.backend == Backend::Cpu);
        let crossovers = others.iter().zip(cpus.iter().cycle()).map(|(other, cpu)| Crossover {
            backend: other.backend,
            size: other.overtakes(cpu, 0.0),
            size_with_opening: other.overtakes(cpu, other.opening_s),
        });
        crossovers.collect()
    }

    fn say(&self, size: u64, what: &str) {
        (self.announce)(&format!("{}, size {size}: {what}", self.kernel.kernel));
    }
}
