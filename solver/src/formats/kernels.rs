//! Kernels, and the times of their blocks.

use std::collections::HashMap;
use std::collections::btree_map::{BTreeMap, Entry};
use std::path::Path;

use super::cells;
use super::quantity::Unit;
use super::source::Loaded;
use super::source::Source;
use super::table::{Row, Table};
use crate::model::limits::MAX_TEXT_BYTES;
use crate::model::{quoted, too_many};
use crate::staircase::{BlockShape, BlockTime, GpuLimits, Kernel, MAX_BLOCKS};
use crate::{InputError, Result};

const MAX_KERNELS: usize = 10_000;
/// A thousand seconds.
const MAX_KERNEL_NS: u64 = 1_000_000_000_000;
const KERNEL_COLUMNS: [&[&str]; 5] = [
    &["kernel", "name"],
    &["blocks", "full_blocks", "grid_size"],
    &["threads", "block_size"],
    &["registers"],
    &["shared_bytes"],
];
const BLOCK_COLUMNS: [&str; 4] = ["kernel", "block", "start_ns", "end_ns"];
const UNUSED: &[&str] = &["sm", "pair_blocks", "pair_alone_us", "full_us"];

/// Reads kernels that ran on this GPU, and the times of as many of their blocks as have ended.
pub fn read_kernels(
    kernels: impl AsRef<Path>,
    blocks: impl AsRef<Path>,
    gpu: GpuLimits,
) -> Result<Loaded<Vec<Kernel>>> {
    let mut warnings = Vec::new();
    let mut value = kernel_list(&Source::read(kernels.as_ref())?, gpu, &mut warnings)?;
    add_times(&Source::read(blocks.as_ref())?, &mut value, &mut warnings)?;
    Ok(Loaded { value, warnings })
}

fn kernel_list(source: &Source, gpu: GpuLimits, warnings: &mut Vec<String>) -> Result<Vec<Kernel>> {
    let mut table =
        Table::open(source, &[KERNEL_COLUMNS.map(|names| names[0]).as_slice(), &KERNEL_COLUMNS.concat()].concat())?;
    let [name, blocks, threads, registers, shared] = KERNEL_COLUMNS.map(|names| cells::required(&mut table, names));
    let [name, blocks, threads, registers, shared] = [name?, blocks?, threads?, registers?, shared?];
    let (sms, resident) = (table.column(&["sms"])?, table.column(&["resident_blocks_per_sm"])?);
    table.ignore(UNUSED);
    let (mut kernels, mut gridless): (Vec<Kernel>, usize) = Default::default();
    table.for_each_row(|row| {
        if row.verbatim(blocks).is_some() && row.cell(Some(blocks)).is_none() {
            gridless += 1;
            return Ok(());
        }
        let name = cells::parse(row, name, |text, _| new_name(text, &kernels))?;
        let shape = BlockShape::new(count(row, threads)?, count(row, registers)?, count(row, shared)?);
        let kernel = Kernel::new(name, count(row, blocks)?, shape, gpu).map_err(|error| row.error(None, error))?;
        confirm(row, sms, gpu.sms(), gpu)?;
        confirm(row, resident, kernel.occupancy().blocks_per_sm, gpu)?;
        kernels.push(kernel);
        Ok(())
    })?;
    warnings.extend(table.warnings());
    warnings.extend(
        (gridless > 0).then(|| source.warning(&format!("{gridless} kernel(s) with no count of blocks left out"))),
    );
    if kernels.is_empty() {
        return Err(source.error_at(
            0,
            None,
            InputError::new("missing_value", "there is no kernel", "add a row for each"),
        ));
    }
    Ok(kernels)
}

fn new_name(text: &str, kernels: &[Kernel]) -> Result<String, InputError> {
    if kernels.len() == MAX_KERNELS {
        return Err(too_many("kernels", MAX_KERNELS));
    }
    if text.len() > MAX_TEXT_BYTES {
        return Err(too_many("bytes in the name", MAX_TEXT_BYTES));
    }
    if kernels.iter().any(|kernel| kernel.name == text) {
        return Err(InputError::new("duplicate_name", format!("two kernels are named {}", quoted(text)), "rename one"));
    }
    Ok(text.into())
}

fn count(row: &Row, column: usize) -> Result<u32> {
    cells::amount(row, column, Unit::Count, 0..=u32::MAX.into()).map(|count| count as u32)
}

/// A figure that the file states must be the GPU's own, or the wrong GPU was named.
fn confirm(row: &Row, column: Option<usize>, own: u32, gpu: GpuLimits) -> Result<()> {
    match column.filter(|_| row.cell(column).is_some()).map(|column| count(row, column)).transpose()? {
        Some(stated) if stated != own => {
            let cause = format!("it is {stated}, and would be {own} on the {}", gpu.name());
            Err(row.error(column, InputError::new("conflicting_fields", cause, "name the GPU that ran the kernels")))
        }
        _ => Ok(()),
    }
}

fn add_times(source: &Source, kernels: &mut [Kernel], warnings: &mut Vec<String>) -> Result<()> {
    let mut table = Table::open(source, &BLOCK_COLUMNS)?;
    let [name, block, start, end] = BLOCK_COLUMNS.map(|name| cells::required(&mut table, &[name]));
    let [name, block, start, end] = [name?, block?, start?, end?];
    table.ignore(UNUSED);
    let positions: HashMap<&str, usize> = kernels.iter().enumerate().map(|(at, kernel)| (kernel.name(), at)).collect();
    let (mut records, mut rows) = (vec![Timings::default(); kernels.len()], 0);
    table.for_each_row(|row| {
        rows += 1;
        if rows > MAX_BLOCKS {
            return Err(row.error(None, too_many("blocks", MAX_BLOCKS as usize)));
        }
        let unknown = |text| {
            InputError::new(
                "unknown_kernel",
                format!("no kernel is named {text}"),
                "give it a row in the file of kernels, with its count of blocks",
            )
        };
        let at = cells::parse(row, name, |text, _| positions.get(text).copied().ok_or_else(|| unknown(quoted(text))))?;
        let number = cells::amount(row, block, Unit::Count, 0..=u64::from(kernels[at].blocks) - 1)?;
        let time_ns = |column| cells::amount(row, column, Unit::Count, 0..=u64::MAX);
        let still_runs = row.verbatim(end).is_some() && row.cell(Some(end)).is_none();
        let (start_ns, end_ns) = (time_ns(start)?, (!still_runs).then(|| time_ns(end)).transpose()?);
        records[at].add(number as u32, start_ns, end_ns).map_err(|error| row.error(None, error))
    })?;
    kernels.iter_mut().zip(records).for_each(|(kernel, record)| kernel.times = record.ended());
    warnings.extend(table.warnings());
    Ok(())
}

/// One kernel's blocks, on any clock.
#[derive(Clone, Default)]
struct Timings {
    blocks: BTreeMap<u32, (u64, Option<u64>)>,
    span_ns: Option<(u64, u64)>,
}

impl Timings {
    fn add(&mut self, block: u32, start_ns: u64, end_ns: Option<u64>) -> Result<(), InputError> {
        let last_ns = end_ns.unwrap_or(start_ns);
        let (first_ns, latest_ns) =
            self.span_ns.map_or((start_ns, last_ns), |span| (span.0.min(start_ns), span.1.max(last_ns)));
        if last_ns < start_ns {
            return Err(InputError::new(
                "invalid_value",
                "the block ends before it starts",
                "leave end_ns empty while it runs",
            ));
        }
        if latest_ns - first_ns > MAX_KERNEL_NS {
            return Err(InputError::new(
                "out_of_range",
                "the kernel's blocks span over 1,000 s",
                "give one launch's blocks",
            ));
        }
        let Entry::Vacant(entry) = self.blocks.entry(block) else {
            return Err(InputError::new(
                "duplicate_name",
                format!("block {block} has two rows"),
                "give one launch's blocks",
            ));
        };
        entry.insert((start_ns, end_ns));
        self.span_ns = Some((first_ns, latest_ns));
        Ok(())
    }

    fn ended(self) -> Vec<BlockTime> {
        let zero_ns = self.span_ns.map_or(0, |span| span.0);
        let time = |(start_ns, end_ns): (u64, Option<u64>)| {
            Some(BlockTime { start_ns: start_ns - zero_ns, end_ns: end_ns? - zero_ns })
        };
        self.blocks.into_values().filter_map(time).collect()
    }
}
