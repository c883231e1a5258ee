//! Every timing here is made up.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use super::Presence::{Open, Unopened, Unusable};
use super::store::{MAX_RECORDS, path, read, write};
use super::{Presence, Timing, Verdict, decide, useful_gpus};
use crate::backend::Backend::{self, Cpu, Cuda, Wgpu};
use crate::backend::{Host, Operation, Work};

const FIXTURE: &str = include_str!("fixtures/timings_v1.json");
const GPU: &str = "Made-up GPU";
const ON_CPU: Verdict = Verdict::RunOn(Cpu);

fn host() -> Host {
    Host { cpu: "Made-up CPU".into(), threads: 16, build: "0.1.0".into() }
}

fn timing(backend: Backend, opening_s: f64, seconds: [f64; 3]) -> Timing {
    let device = if backend == Cpu { host().cpu } else { GPU.into() };
    let seconds_by_size = [1, 16, 1024].into_iter().zip(seconds).collect();
    Timing { kernel: Operation::Swarm, backend, device, opening_s, depth: 1000, seconds_by_size }
}

/// They meet at 64 particles.
fn timings() -> Vec<Timing> {
    vec![timing(Cpu, 0.0, [0.001, 0.001, 0.064]), timing(Cuda, 0.3, [0.004; 3])]
}

/// Its rough time is such that the thresholds would open a GPU.
fn swarm(particles: u64, depth: u64) -> Work {
    Work { operation: Some(Operation::Swarm), size: particles, depth, ..Work::untimed(Duration::from_secs(1)) }
}

fn verdict(work: Work, timings: &[Timing], cuda: Presence, wgpu: Presence) -> Verdict {
    decide(&work, timings, &|backend| if backend == Cuda { cuda } else { wgpu })
}

#[test]
fn an_open_gpu_takes_over_at_the_crossover_whatever_the_depth() {
    let timings = timings();
    for depth in [100, 1_000, 1_000_000] {
        let verdicts = [1, 60, 70, 8192].map(|size| verdict(swarm(size, depth), &timings, Open(GPU), Unusable));
        assert_eq!(verdicts, [ON_CPU, ON_CPU, Verdict::RunOn(Cuda), Verdict::RunOn(Cuda)]);
    }
    assert_eq!(verdict(swarm(70, 1), &timings, Open(GPU), Unusable), ON_CPU, "shorter than a launch");
    assert_eq!(verdict(swarm(70, 0), &timings, Open(GPU), Unusable), ON_CPU);
}

#[test]
fn more_gpus_open_only_for_work_that_is_both_wide_and_long() {
    let useful = |work: Work, are_open| useful_gpus(&work, &timings(), GPU, are_open);
    assert_eq!(useful(swarm(4096, 1_000_000), false), 8);
    assert_eq!(useful(swarm(1000, 1_000_000), false), 1, "one GPU holds them all at once");
    assert_eq!([false, true].map(|are_open| useful(swarm(4096, 10_000), are_open)), [1, 8]);
    assert_eq!(useful(Work { time_limit: Some(Duration::from_millis(500)), ..swarm(4096, 1_000_000) }, false), 1);
    let untimed = |cpu_s| useful(Work { size: 1024, ..Work::untimed(Duration::from_secs(cpu_s)) }, false);
    assert_eq!([1, 60].map(untimed), [1, 2]);
}

#[test]
fn the_crossover_is_found_between_measured_sizes() {
    let [cpu, gpu] = &timings()[..] else { unreachable!() };
    assert!((64..70).contains(&gpu.overtakes(cpu, 0.0).unwrap()));
    assert!((544..590).contains(&gpu.overtakes(cpu, 0.03).unwrap()));
    assert_eq!(gpu.overtakes(cpu, 0.3), None);
    assert_eq!(cpu.overtakes(gpu, 0.0), None, "a lead that is lost again is no crossover");
    assert_eq!(timing(Cuda, 0.0, [0.0001; 3]).overtakes(cpu, 0.0), Some(1));
}

#[test]
fn a_device_is_opened_only_for_work_that_repays_it() {
    let ask = |work| verdict(work, &timings(), Unopened, Unopened);
    assert_eq!([ask(swarm(1024, 4_000)), ask(swarm(1024, 6_000))], [ON_CPU, Verdict::Open(Cuda)]);
    let within = |ms| Work { time_limit: Some(Duration::from_millis(ms)), ..swarm(1024, 1_000_000) };
    assert_eq!([ask(within(250)), ask(within(400))], [ON_CPU, Verdict::Open(Cuda)]);
}

#[test]
fn the_fastest_back_end_wins_with_its_opening_counted() {
    let timings = [timings(), vec![timing(Wgpu, 0.3, [0.008; 3])]].concat();
    assert_eq!(verdict(swarm(1024, 1_000), &timings, Open(GPU), Open(GPU)), Verdict::RunOn(Cuda));
    assert_eq!(verdict(swarm(1024, 1_000), &timings, Unopened, Open(GPU)), Verdict::RunOn(Wgpu));
    assert_eq!(verdict(swarm(1024, 100_000), &timings, Unopened, Open(GPU)), Verdict::Open(Cuda));
    assert_eq!(verdict(swarm(1024, 100_000), &timings, Unusable, Unopened), Verdict::Open(Wgpu));
    assert_eq!(verdict(swarm(1024, 100_000), &timings, Unusable, Unusable), ON_CPU);
}

#[test]
fn long_work_finds_out_that_the_gpu_was_replaced() {
    let (narrow, timings) = (swarm(16, 4_000_000), timings());
    assert_eq!(verdict(swarm(16, 2_000_000), &timings, Unopened, Unusable), ON_CPU);
    assert_eq!(verdict(narrow, &timings, Unopened, Unusable), Verdict::Open(Cuda));
    assert_eq!(verdict(narrow, &timings, Open(GPU), Unusable), ON_CPU);
    assert_eq!(verdict(narrow, &timings, Open("Another GPU"), Unusable), Verdict::RunOn(Cuda));
}

#[test]
fn a_kernel_with_no_timings_goes_by_the_thresholds() {
    let of = |operation, ms| Work { operation, ..Work::untimed(Duration::from_millis(ms)) };
    for operation in [None, Some(Operation::Queries)] {
        let ask = |ms, cuda, wgpu| verdict(of(operation, ms), &timings(), cuda, wgpu);
        assert_eq!(ask(1, Open(GPU), Open(GPU)), ON_CPU);
        assert_eq!(ask(100, Unopened, Unopened), ON_CPU);
        assert_eq!(ask(100, Unopened, Open(GPU)), Verdict::RunOn(Wgpu));
        assert_eq!(ask(600, Unopened, Open(GPU)), Verdict::Open(Cuda));
        assert_eq!(ask(600, Unusable, Unopened), Verdict::Open(Wgpu));
        assert_eq!(ask(600, Unusable, Unusable), ON_CPU);
    }
    assert_eq!(verdict(of(Some(Operation::Hilbert), 600), &[], Open(GPU), Unusable), ON_CPU);
    assert_eq!(verdict(swarm(1, 1), &timings()[..1], Unopened, Unusable), Verdict::Open(Cuda));
}

fn read_text(text: &str, host: &Host) -> Vec<Timing> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    read(file.path(), host)
}

#[test]
fn a_file_of_version_1_is_read_on_its_own_machine_only() {
    assert_eq!(read_text(FIXTURE, &host()), timings());
    let others =
        [Host { threads: 8, ..host() }, Host { cpu: "x".into(), ..host() }, Host { build: "0.2.0".into(), ..host() }];
    for other in others {
        assert_eq!(read_text(FIXTURE, &other), []);
    }
}

#[test]
fn a_missing_or_damaged_file_reads_as_empty() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!([read(folder.path(), &host()), read(&folder.path().join("absent"), &host())], [[], []]);
    let edits = [
        ("\"version\": 1", "\"version\": 2"),
        ("\n]}", ""),
        ("\"cuda\"", "\"tpu\""),
        ("\"depth\": 1000", "\"depth\": 0"),
        ("0.3", "-0.3"),
        ("0.064", "0"),
        ("[16, 0.004]", "[1, 0.004]"),
        ("[[1, 0.004], [16, 0.004], [1024, 0.004]]", "[]"),
    ];
    for (from, to) in edits {
        assert_eq!(read_text(&FIXTURE.replace(from, to), &host()), [], "{from} as {to}");
    }
    assert_eq!(read_text(&(FIXTURE.to_owned() + &" ".repeat(1 << 20)), &host()), []);
}

#[test]
fn saving_replaces_only_what_was_timed_again_and_stays_bounded() {
    let folder = tempfile::tempdir().unwrap();
    let (file, other) = (folder.path().join("new/timings.json"), Host { threads: 2, ..host() });
    let again = [timing(Cuda, 0.5, [0.002; 3])];
    write(&file, &host(), &timings()).unwrap();
    write(&file, &other, &timings()).unwrap();
    write(&file, &host(), &again).unwrap();
    assert_eq!(read(&file, &host()), [timings()[0].clone(), again[0].clone()]);
    assert_eq!(read(&file, &other), timings());

    let many = Vec::from_iter((0..MAX_RECORDS).map(|gpu| Timing { device: gpu.to_string(), ..again[0].clone() }));
    write(&file, &host(), &many).unwrap();
    assert_eq!([read(&file, &host()), read(&file, &other)], [many, vec![]]);
}

#[cfg(target_os = "linux")]
#[test]
fn the_path_follows_the_environment() {
    let given = |variables: &[(&str, &str)]| {
        path(|name| variables.iter().find(|variable| variable.0 == name).map(|variable| variable.1.into()))
    };
    let (home, cache) = (("HOME", "/h"), ("XDG_CACHE_HOME", "/c"));
    assert_eq!(given(&[]), None);
    assert_eq!(given(&[home, ("SWARMFIT_TIMINGS", "")]), Some(PathBuf::from("/h/.cache/swarmfit/timings.json")));
    assert_eq!(given(&[home, cache]), Some(PathBuf::from("/c/swarmfit/timings.json")));
    assert_eq!(given(&[home, cache, ("SWARMFIT_TIMINGS", "t.json")]), Some(PathBuf::from("t.json")));
}
