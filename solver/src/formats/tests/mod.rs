mod documents;
mod output;
mod quantities;
mod tables;
mod terms;

use proptest::test_runner::{Config, RngSeed};

use super::lists::Origin;
use super::problem;
use super::source::Source;
use crate::model::Problem;
use crate::{Error, InputError, Result};

const NODES: &str = "name,cpu,memory_mib,gpus,model\nn1,8,65536,2,H100\n";

fn read(nodes: impl AsRef<[u8]>, jobs: impl AsRef<[u8]>) -> Result<(Problem, Vec<String>)> {
    let nodes = Source::decode(nodes.as_ref().into(), Some("nodes".into()))?;
    let jobs = Source::decode(jobs.as_ref().into(), Some("jobs".into()))?;
    let mut warnings = Vec::new();
    Ok((problem::problem(Origin::File(&nodes), Origin::File(&jobs), None, &mut warnings)?, warnings))
}

fn refusal<T: std::fmt::Debug>(result: Result<T>) -> InputError {
    match result {
        Err(Error::Input(error)) => *error,
        other => panic!("expected an input error, got {other:?}"),
    }
}

/// The code, the line and the column.
fn position(error: &InputError) -> (&str, u64, &str) {
    (error.code, error.line.unwrap_or(0), error.column.as_deref().unwrap_or(""))
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
