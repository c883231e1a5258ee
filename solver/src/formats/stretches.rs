//! Writing what a replay did.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::grants::cores;
use super::spreadsheet::as_text;
use super::spreadsheet::{indices_cell, write_row};
use crate::base::time::seconds;
use crate::model::Node;
use crate::predict::PastJob;
use crate::simulate::{Replay, Stretch};

/// Writes a row for each worker and each stretch that it held its place, by job and then by time.
/// If any job was granted CPU, a last column holds it.
pub fn write_stretches_csv(writer: impl Write, nodes: &[Node], trace: &[PastJob], replay: &Replay) -> io::Result<()> {
    let mut stretches: Vec<&Stretch> = replay.stretches.iter().collect();
    stretches.sort_by_key(|stretch| (stretch.job, stretch.start_ms, stretch.worker));
    let mut csv = csv::Writer::from_writer(writer);
    let grants: BTreeMap<_, _> =
        replay.cpu_grants.iter().map(|&(time_ms, grant)| ((grant.job, time_ms), grant)).collect();
    let width = if grants.is_empty() { 7 } else { 8 };
    write_row(&mut csv, &["job", "worker", "submit_s", "start_s", "end_s", "node", "gpu_indices", "cpu"][..width])?;
    let mut gpus = String::new();
    for &Stretch { job, worker, start_ms, end_ms, ref placement } in stretches {
        let (name, node) = (as_text(&trace[job].submission.job.name), as_text(&nodes[placement.node].name));
        let [submit, start, end] = [replay.jobs[job].submit_ms, start_ms, end_ms].map(|ms| seconds(ms).to_string());
        let gpus = indices_cell(&mut gpus, &placement.gpu_indices);
        let grant = grants.range((job, i64::MIN)..=(job, start_ms)).next_back();
        let cpu = grant.map(|(_, grant)| cores(grant.cpu_milli).to_string()).unwrap_or_default();
        write_row(&mut csv, &[&*name, &worker.to_string(), &submit, &start, &end, &node, gpus, &cpu][..width])?;
    }
    csv.flush()
}
