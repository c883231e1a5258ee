//! A job's iteration log.

use std::path::Path;

use super::cells;
use super::quantity::{self, Notation, Rounding, Unit};
use super::source::Loaded;
use super::source::Source;
use super::table::{Row, Table};
use crate::model::limits::MAX_CPU_MILLI;
use crate::model::{MAX_BATCH_SIZE, MAX_ITERATION_NS, quoted, too_many};
use crate::starvation::{Iteration, Log, MAX_ITERATIONS};
use crate::{InputError, Result};

const BATCH: &[&str] = &["batch_size", "batch"];
const CPU: &[&str] = &["cpu", "workers", "num_workers"];
/// A time's names in milliseconds, and in seconds.
const LOAD: [&[&str]; 2] = [&["load_ms", "loading_ms", "data_ms"], &["load_s", "loading_s", "data_s"]];
const GPU: [&[&str]; 2] = [&["gpu_ms", "compute_ms"], &["gpu_s", "compute_s"]];
const UNUSED: &[&str] = &["iteration", "step", "epoch", "loss"];

/// Reads a number of cores, such as `4`, `0.5` or `500m`, to thousandths.
pub fn parse_cpu_milli(text: &str) -> Result<u32, InputError> {
    let cpu_milli = quantity::parse(text, Unit::Thousandths, Rounding::Up, Notation::Strict)?;
    u32::try_from(cpu_milli).ok().filter(|cpu_milli| (1..=MAX_CPU_MILLI).contains(cpu_milli)).ok_or_else(|| {
        InputError::new("out_of_range", format!("{} cores is out of range", quoted(text)), "give 0.001 to a million")
    })
}

/// Reads an iteration log. `cpu_milli` stands for the CPU of the rows that give none.
pub fn read_iteration_log(path: impl AsRef<Path>, cpu_milli: Option<u32>) -> Result<Loaded<Log>> {
    let source = Source::read(path.as_ref())?;
    let mut table =
        Table::open(&source, &[&[BATCH[0], LOAD[0][0], GPU[0][0]], CPU, &LOAD.concat(), &GPU.concat()].concat())?;
    let (batch, cpu) = (cells::required(&mut table, BATCH)?, table.column(CPU)?);
    let (load, gpu) = (time_column(&mut table, LOAD)?, time_column(&mut table, GPU)?);
    table.ignore(UNUSED);
    let mut rows = Vec::new();
    table.for_each_row(|row| {
        if rows.len() == MAX_ITERATIONS {
            return Err(row.error(None, too_many("iterations", MAX_ITERATIONS)));
        }
        let stated = cpu.filter(|_| row.cell(cpu).is_some());
        let stated =
            stated.map(|cpu| cells::amount(row, cpu, Unit::Thousandths, 0..=MAX_CPU_MILLI.into())).transpose()?;
        // With no workers, the job's own process loads.
        let stated = stated.map(|milli| if milli == 0 { 1000 } else { milli as u32 });
        let unknown =
            || InputError::new("missing_value", "the job's CPU is not stated", "fill in a column cpu, or give --cpu");
        rows.push(Iteration {
            batch_size: cells::amount(row, batch, Unit::Count, 1..=MAX_BATCH_SIZE.into())? as u32,
            cpu_milli: stated.or(cpu_milli).ok_or_else(|| row.error(cpu, unknown()))?.max(1),
            load_ns: time_ns(row, load, 0)?,
            gpu_ns: time_ns(row, gpu, 1)?,
        });
        Ok(())
    })?;
    if rows.is_empty() {
        return Err(source.error_at(
            0,
            None,
            InputError::new("missing_value", "the log has no rows", "log some iterations"),
        ));
    }
    Ok(Loaded { value: Log(rows), warnings: table.warnings() })
}

/// The column, and whether it is in milliseconds.
fn time_column(table: &mut Table, [in_ms, in_s]: [&[&str]; 2]) -> Result<(usize, bool)> {
    match table.column(in_ms)? {
        Some(column) => Ok((column, true)),
        None => Ok((table.column(in_s)?.ok_or_else(|| table.missing_column(in_ms[0]))?, false)),
    }
}

fn time_ns(row: &Row, (column, is_in_ms): (usize, bool), least_ns: u64) -> Result<f64> {
    cells::parse(row, column, |text, notation| match cells::nanoseconds(text, notation, is_in_ms)? {
        time_ns if (least_ns..=MAX_ITERATION_NS).contains(&time_ns) => Ok(time_ns as f64),
        0 => Err(InputError::new("out_of_range", "the GPU took no time", "wait for the GPU before reading the clock")),
        _ => Err(InputError::new("out_of_range", format!("{} is over an hour", quoted(text)), "check its unit")),
    })
}
