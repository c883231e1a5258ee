//! What `swarmfit bench` measures: each kernel on each back end, on generated inputs. It is no stable interface.

mod allocation;
pub mod inputs;
mod ladder;
mod plan;
mod report;
mod sampling;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use self::ladder::Ladder;
use self::plan::Scale;
pub use self::plan::{MAX_RUN_LIMIT, Plan};
pub use self::report::{Allocation, Automatic, Crossover, Device, Figure, Kernel, Report, Row, Spread};
pub use crate::backend::{Host, Operation};
use crate::scoring::tuned::costs::Costs;
use crate::state::fleet::ScanOrder;
use crate::state::session::Session;
use crate::{Result, backend, hilbert, predict, query, swarm};

/// Measures what the plan asks for, and tells `announce` of each part as it starts.
///
/// From then on, `auto` chooses by these timings in this process.
pub fn run(plan: &Plan, announce: &dyn Fn(&str)) -> Result<Report> {
    plan.validate()?;
    announce("opening the devices");
    let devices = plan.open_devices()?;
    let (scale, mut kernels, mut allocation) = (plan.scale(), Vec::new(), Vec::new());
    for &operation in Operation::ALL.iter().filter(|operation| plan.kernels.contains(operation)) {
        let kernel = climb(operation, scale, Ladder::new(operation, plan, &devices, announce))?;
        if operation == Operation::Swarm {
            allocation = allocation::measure(plan, &kernel, announce)?;
        }
        kernels.push(kernel);
    }
    Ok(Report { host: Host::this(), devices, kernels, allocation })
}

/// Has `auto` choose by a report's timings in later processes too. Gives the file's path, or why it was not written.
pub fn save(report: &Report) -> Result<PathBuf, String> {
    let real = report.devices.iter().filter(|device| !device.software);
    let timings = real.flat_map(|device| report.kernels.iter().filter_map(|kernel| kernel.timing(device)));
    backend::save_timings(&Vec::from_iter(timings))
}

/// Builds the input of each size in turn.
fn climb(operation: Operation, scale: &Scale, ladder: Ladder) -> Result<Kernel> {
    let sizes = scale.sizes(operation);
    match operation {
        Operation::Swarm => {
            let problem = inputs::full_queue(scale.swarm_nodes);
            let session = Session::new(&problem, &[], ScanOrder::Hardware);
            ladder.climb(sizes, |ladder, particles| ladder.measure(&swarm::Steps::new(&session, particles)))
        }
        Operation::Replay => {
            let problem = inputs::full_queue(scale.swarm_nodes);
            let session = Session::new(&problem, &[], ScanOrder::Hardware);
            let costs = Costs::new(&session.fleet);
            ladder.climb(sizes, |ladder, particles| {
                ladder.measure(&swarm::churn::Replays::new(&session, &costs, particles))
            })
        }
        Operation::Hilbert => ladder.climb(sizes, |ladder, points| ladder.measure(&hilbert::Encoding::new(points)?)),
        Operation::Queries => ladder.climb(sizes, |ladder, jobs| {
            let problem = inputs::busy_cluster(scale.query_nodes, jobs);
            let session = Session::new(&problem, &[], ScanOrder::Input);
            ladder.measure(&query::ExactScoring::new(&session))
        }),
        Operation::Predict => ladder.climb(sizes, |ladder, rows| ladder.measure(&predict::Inference::new(rows))),
    }
}
