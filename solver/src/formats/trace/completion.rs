//! How one job of a stored cluster ended, in the words of a history.

use super::columns::Column;
use super::line::Phase;
use crate::cluster::Ending;
use crate::formats::json::Json;
use crate::formats::members::scalar;
use crate::formats::quantity::{self, Notation, Rounding, Unit};
use crate::formats::time::parse_duration_ms;
use crate::model::{WHOLE_GPU_MILLI, quoted};
use crate::predict::{State, Usage};
use crate::{InputError, Result};

/// Reads a job's name, or an object with its name and what is known of its end.
pub(in crate::formats) fn completion(entry: Json<'_>) -> Result<(String, Ending)> {
    if !entry.is_object() {
        return Ok((entry.text()?.into_owned(), Ending::default()));
    }
    let [used_cpu, used_memory, used_gpu, used_gpu_memory] =
        [Column::CpuUsed, Column::MemoryUsed, Column::GpuUsed, Column::GpuMemoryUsed].map(Column::name);
    let [name, ended, duration, cpu, memory, gpu, gpu_memory] =
        entry.members(["name", "state", "duration", used_cpu, used_memory, used_gpu, used_gpu_memory])?;
    let used = Usage {
        cpu_milli: scalar(cpu, |text| amount(text, Unit::Thousandths, u32::MAX))?,
        memory_mib: scalar(memory, |text| amount(text, Unit::Mib, u32::MAX))?,
        gpu_milli: scalar(gpu, |text| amount(text, Unit::Thousandths, WHOLE_GPU_MILLI))?,
        gpu_memory_mib: scalar(gpu_memory, |text| amount(text, Unit::Mib, u32::MAX))?,
    };
    let (state, duration_ms) = (scalar(ended, state)?.unwrap_or_default(), scalar(duration, parse_duration_ms)?);
    Ok((name.ok_or_else(|| entry.missing("name"))?.text()?.into_owned(), Ending { state, duration_ms, used }))
}

fn state(text: &str) -> Result<State, InputError> {
    match Phase::of(text) {
        Phase::Ended(state) => Ok(state),
        _ => {
            let cause = format!("{} is not a way to end", quoted(text));
            Err(InputError::new("invalid_value", cause, "use completed, failed, cancelled or timeout"))
        }
    }
}

fn amount(text: &str, unit: Unit, most: u32) -> Result<u32, InputError> {
    let amount = u32::try_from(quantity::parse(text, unit, Rounding::Up, Notation::Strict)?).ok();
    let too_large = || InputError::new("out_of_range", format!("{} is too large", quoted(text)), "check its unit");
    amount.filter(|&amount| amount <= most).ok_or_else(too_large)
}
