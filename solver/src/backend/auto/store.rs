//! The file of timings in the user's cache folder. Whatever is wrong with it, it reads as empty.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::{env, fs};

use serde::{Deserialize, Serialize};

use super::Timing;
use crate::backend::Host;
use crate::backend::driver::lock;
use crate::base::output_file::OutputFile;

const VERSION: u32 = 1;
const PATH_VARIABLE: &str = "SWARMFIT_TIMINGS";
const MAX_BYTES: u64 = 1 << 20;
/// Machines may share a home folder. Beyond this, the oldest go.
pub(super) const MAX_RECORDS: usize = 256;

/// This machine's, oldest first. The file is read once, when first needed.
static TIMINGS: LazyLock<Mutex<Vec<Timing>>> = LazyLock::new(|| {
    let stored = own_path().filter(|path| path.is_file()).map(|path| read(&path, &Host::this()));
    Mutex::new(stored.unwrap_or_default())
});

#[derive(Serialize, Deserialize)]
struct File {
    version: u32,
    records: Vec<Record>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    host: Host,
    timing: Timing,
}

pub fn with_timings<T>(work: impl FnOnce(&[Timing]) -> T) -> T {
    work(&lock(&TIMINGS))
}

/// Has this process choose by a new timing.
pub fn adopt(timing: Timing) {
    let mut timings = lock(&TIMINGS);
    timings.retain(|old| !replaces(&timing, old));
    timings.push(timing);
}

/// Has later processes choose by these timings, and gives the file's path.
pub fn save(timings: &[Timing]) -> Result<PathBuf, String> {
    let path = own_path().ok_or(format!("there is no cache folder; name a file in {PATH_VARIABLE}"))?;
    write(&path, &Host::this(), timings).map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(path)
}

fn replaces(new: &Timing, old: &Timing) -> bool {
    (new.kernel, new.backend, &new.device) == (old.kernel, old.backend, &old.device)
}

/// Unit tests keep out of the real home folder.
fn own_path() -> Option<PathBuf> {
    path(|name| env::var_os(name)).filter(|_| !cfg!(test))
}

/// An empty variable counts as unset.
pub(super) fn path(variable: impl Fn(&str) -> Option<OsString>) -> Option<PathBuf> {
    let named = |name| variable(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let usual_cache = || match env::consts::OS {
        "windows" => named("LOCALAPPDATA"),
        "macos" => Some(named("HOME")?.join("Library/Caches")),
        _ => Some(named("HOME")?.join(".cache")),
    };
    let cache = || named("XDG_CACHE_HOME").filter(|folder| folder.is_absolute()).or_else(usual_cache);
    named(PATH_VARIABLE).or_else(|| Some(cache()?.join("swarmfit").join("timings.json")))
}

pub(super) fn read(path: &Path, host: &Host) -> Vec<Timing> {
    records(path).unwrap_or_default().into_iter().filter(|old| old.host == *host).map(|old| old.timing).collect()
}

/// Keeps the records of other machines, devices and kernels.
pub(super) fn write(path: &Path, host: &Host, timings: &[Timing]) -> io::Result<()> {
    let mut records = records(path).unwrap_or_default();
    records.retain(|old| old.host != *host || !timings.iter().any(|new| replaces(new, &old.timing)));
    records.extend(timings.iter().map(|timing| Record { host: host.clone(), timing: timing.clone() }));
    records.drain(..records.len().saturating_sub(MAX_RECORDS));
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let file = OutputFile::new(path, &[]).map_err(|error| match error {
        crate::Error::Input(error) => io::Error::other(error.cause),
        other => io::Error::other(other),
    })?;
    file.write(|writer| writeln!(writer, "{}", serde_json::to_string(&File { version: VERSION, records })?))
}

fn records(path: &Path) -> Option<Vec<Record>> {
    // Reading a pipe might never end.
    fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= MAX_BYTES)?;
    let file: File = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    (file.version == VERSION && file.records.iter().all(|record| record.timing.is_sound())).then_some(file.records)
}
