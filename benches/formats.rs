//! Reading a million jobs, against serde's derived readers, which check nothing and use floating point.

use std::fmt::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use swarmfit_solver::formats::read_jobs;
use swarmfit_solver::model::limits::MAX_JOBS;

const ROUNDS: usize = 5;

#[derive(serde::Deserialize)]
#[expect(dead_code, reason = "only the time to fill the fields matters")]
struct PlainJob {
    name: String,
    cpu: f64,
    memory_mib: u32,
    gpus: f64,
}

fn main() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut csv, mut objects) = (String::from("name,cpu,memory_mib,gpus\n"), Vec::new());
    for job in 0..MAX_JOBS {
        let (cpu, memory_mib) = (f64::from(random.u32(1..64)) / 2.0, random.u32(1..64) * 1024);
        let gpus = [0.0, 0.25, 0.5, 1.0, 2.0][random.usize(..5)];
        writeln!(csv, "job-{job},{cpu},{memory_mib},{gpus}").unwrap();
        objects.push(format!(r#"{{"name":"job-{job}","cpu":{cpu},"memory_mib":{memory_mib},"gpus":{gpus}}}"#));
    }
    compare("csv", &csv, |path| csv::Reader::from_path(path).unwrap().deserialize().map(Result::unwrap).collect());
    compare("serde_json", &format!("[{}]", objects.join(",\n")), |path| {
        serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
    });
}

fn compare(peer: &str, text: &str, read_plainly: fn(&Path) -> Vec<PlainJob>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let ours = fastest(|| read_jobs(&file).unwrap().value).as_secs_f64();
    let theirs = fastest(|| read_plainly(file.path())).as_secs_f64();
    println!("swarmfit {ours:.2} s, {peer} {theirs:.2} s: {:.1}x its time", ours / theirs);
}

fn fastest<T>(read: impl Fn() -> Vec<T>) -> Duration {
    let round = |_| {
        let started = Instant::now();
        let jobs = read();
        let elapsed = started.elapsed();
        assert_eq!(jobs.len(), MAX_JOBS);
        elapsed
    };
    (0..ROUNDS).map(round).min().unwrap()
}
