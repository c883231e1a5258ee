//! `swarmfit sample`.

use std::fs;
use std::path::{Path, PathBuf};

use swarmfit_solver::InputError;
use swarmfit_solver::formats::OutputFile;

use crate::failure::{Result, written};
use crate::terminal;

/// Links into `datasets/`, so that a packaged crate carries the files too.
const SAMPLES: &[(&str, &str)] = &[
    ("nodes.csv", include_str!("../../samples/nodes.csv")),
    ("jobs.csv", include_str!("../../samples/jobs.csv")),
    ("history.csv", include_str!("../../samples/history.csv")),
    ("week-1.csv", include_str!("../../samples/week-1.csv")),
    ("week-2.csv", include_str!("../../samples/week-2.csv")),
    ("trace.csv", include_str!("../../samples/trace.csv")),
    ("kernels.csv", include_str!("../../samples/kernels.csv")),
    ("blocks.csv", include_str!("../../samples/blocks.csv")),
    ("iterations.csv", include_str!("../../samples/iterations.csv")),
    ("starving.csv", include_str!("../../samples/starving.csv")),
    ("queue.csv", include_str!("../../samples/queue.csv")),
    ("kubernetes.json", include_str!("../../samples/kubernetes.json")),
    ("slurm.txt", include_str!("../../samples/slurm.txt")),
    ("request.json", include_str!("../../samples/request.json")),
    ("policy.json", include_str!("../../samples/policy.json")),
    ("profiles.json", include_str!("../../samples/profiles.json")),
    ("pairs.csv", include_str!("../../samples/pairs.csv")),
    ("counters.csv", include_str!("../../samples/counters.csv")),
    ("shared-nodes.csv", include_str!("../../samples/shared-nodes.csv")),
    ("shared-jobs.csv", include_str!("../../samples/shared-jobs.csv")),
];

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write to; it is created if need be
    dir: PathBuf,
}

pub fn run(args: &Args) -> Result {
    fs::create_dir_all(&args.dir)
        .map_err(|error| refusal(&args.dir, &format!("the folder cannot be created: {error}")))?;
    let mut files = Vec::new();
    for &(name, content) in SAMPLES {
        let path = args.dir.join(name);
        let is_sample = || path.is_file() && fs::read(&path).is_ok_and(|existing| existing == content.as_bytes());
        if path.exists() && !is_sample() {
            return Err(refusal(&path, "the file exists and differs from the sample").into());
        }
        files.push((OutputFile::new(&path, &[])?, path, content));
    }
    for (file, path, content) in files {
        written(&path, file.write(|writer| writer.write_all(content.as_bytes())))?;
        terminal::say(&format!("wrote {}", path.display()));
    }
    terminal::say("In that folder, try: swarmfit solve --nodes nodes.csv --jobs jobs.csv --out placements.csv");
    Ok(())
}

fn refusal(path: &Path, cause: &str) -> InputError {
    let mut error = InputError::new("unwritable_file", cause, "choose another folder");
    error.file = Some(path.display().to_string());
    error
}
