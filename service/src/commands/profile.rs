//! `swarmfit profile`.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use swarmfit_solver::InputError;
use swarmfit_solver::formats::parse_duration;
use swarmfit_solver::interference::{self, Trial};
use swarmfit_solver::model::{Profile, Profiles, Sharing};

use super::interference::ProfileFile;
use crate::failure::{Failure, Result};
use crate::terminal;

/// A line of the command's output is cut here. No time is longer.
const MAX_LINE_BYTES: u64 = 4096;
/// Times alone that differ by more than this part earn a warning.
const MAX_DRIFT: f64 = 0.1;

#[derive(clap::Args)]
pub struct Args {
    /// The profile's name, which jobs give as their profile
    #[arg(long)]
    name: String,
    /// The file of profiles to add it to; it is created if need be
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Runs for each trial, of which the median counts
    #[arg(long, value_name = "N", default_value_t = 1)]
    repeats: u32,
    /// Take the seconds on the last line of the command's output for its time, so that it can leave out its start-up
    #[arg(long)]
    reported_time: bool,
    /// The workload: a command that does the same work each time, for some seconds, and ends
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> Result {
    let profile_file = ProfileFile::open(&args.out, &[])?;
    let named = |sharing, profile| {
        let mut profiles = Profiles::new(sharing);
        profiles.by_name.insert(args.name.trim().to_owned(), profile);
        profiles
    };
    named(Sharing::default(), Profile::new([])).validate()?;
    let accept = |sharing| {
        terminal::note(match sharing {
            Sharing::Mps => "MPS is on: the kernels of separate processes overlap, and each channel is measured",
            _ => "MPS is off: separate processes take turns, so only time slices are measured",
        });
        profile_file.check(sharing)
    };
    let found = interference::measure(args.repeats, accept, || time(args), |trial| terminal::note(&line(trial)))?;
    let [before_s, after_s] = found.alone.map(|time| time.as_secs_f64());
    if (after_s / before_s - 1.0).abs() > MAX_DRIFT {
        let drift = format!("alone it took {before_s:.2} s before the trials and {after_s:.2} s after");
        terminal::warn(&[format!("{drift}: use an idle GPU, a longer run or more --repeats")]);
    }
    profile_file.add(named(found.sharing, found.profile))
}

fn line(Trial { channel, intensity, slowdown, stress_slowdown, .. }: &Trial) -> String {
    let (channel, percent) = (channel.name(), 100.0 * intensity);
    format!(
        "{channel:<17}at {percent:>3.0}%: the command is slowed {slowdown:.2}x, and the stress {stress_slowdown:.2}x"
    )
}

/// Runs the command once, with no shell.
fn time(args: &Args) -> Result<Duration> {
    let program = args.command[0].display();
    let failed = |error| Failure::Other(format!("{program} could not be run: {error}"));
    let began = Instant::now();
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]).stdin(Stdio::null());
    let mut child =
        command.stdout(if args.reported_time { Stdio::piped() } else { Stdio::null() }).spawn().map_err(failed)?;
    let reported = child.stdout.take().map(last_line).transpose();
    let status = child.wait().map_err(failed)?;
    if !status.success() {
        return Err(Failure::Other(format!("{program} failed ({status}), so no profile is written")));
    }
    let Some(line) = reported.map_err(failed)? else { return Ok(began.elapsed()) };
    parse_duration(line.trim()).ok().filter(|time| !time.is_zero()).ok_or_else(|| {
        let cause = format!("the last line of the command's output, {:?}, is not a time", line.trim());
        InputError::new("invalid_value", cause, "print the seconds that it took, or leave out --reported-time").into()
    })
}

/// The last that is not blank.
fn last_line(output: impl Read) -> std::io::Result<String> {
    let (mut output, mut line, mut last) = (BufReader::new(output), Vec::new(), Vec::new());
    while output.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        if !line.ends_with(b"\n") {
            output.skip_until(b'\n')?;
        }
        if !line.trim_ascii().is_empty() {
            std::mem::swap(&mut line, &mut last);
        }
        line.clear();
    }
    Ok(String::from_utf8_lossy(&last).into_owned())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn time_of(script: &str, reported_time: bool) -> Result<Duration> {
        let command = ["sh", "-c", script].map(OsString::from).into();
        time(&Args { name: "a".into(), out: "-".into(), repeats: 1, reported_time, command })
    }

    #[test]
    fn a_command_is_timed_or_reports_its_time_and_must_succeed() {
        assert!(time_of("sleep 0.05", false).unwrap() >= Duration::from_millis(50));
        assert_eq!(time_of("printf '%9000d\\n2.5\\r\\n\\n' 7", true).unwrap(), Duration::from_millis(2500));
        assert!(time_of("echo done", true).unwrap_err().to_string().contains("\"done\", is not a time"));
        assert!(time_of("echo 1; exit 3", true).unwrap_err().to_string().contains("failed (exit status: 3)"));
    }
}
