//! Output that replaces a file whole or not at all.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::text::printable;
use crate::{InputError, Result};

const MAX_SYMLINK_HOPS: usize = 40;

/// A place to write to, checked before the work that fills it begins.
#[derive(Debug)]
pub struct OutputFile {
    target: Target,
}

#[derive(Debug)]
enum Target {
    StandardOutput,
    /// A device, a pipe or an open descriptor, which cannot be replaced.
    Stream(PathBuf),
    /// A regular file, with symbolic links followed. It need not exist.
    File(PathBuf),
}

impl OutputFile {
    /// Checks that `path` can be written and is none of `inputs`. Nothing is changed yet. `-` is standard output.
    pub fn new(path: &Path, inputs: &[&Path]) -> Result<Self> {
        let refuse = |cause: String, remedy: &str| {
            let mut error = InputError::new("unwritable_file", cause, remedy);
            error.file = Some(path.display().to_string());
            error
        };
        let target = Target::of(path)
            .map_err(|error| refuse(format!("the file cannot be written: {error}"), "check the path"))?;
        if let Target::File(file) = &target
            && inputs.iter().any(|input| follow_links(input).is_ok_and(|input| input == *file))
        {
            return Err(refuse("the command already uses this file".into(), "write to another").into());
        }
        Ok(Self { target })
    }

    /// Whether this is standard output, which then has no room for anything else.
    pub fn is_standard_output(&self) -> bool {
        matches!(self.target, Target::StandardOutput)
    }

    /// Writes what `content` produces. If that fails, an existing file stays as it was.
    pub fn write(&self, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        match &self.target {
            Target::StandardOutput if io::stdout().is_terminal() => {
                let mut bytes = Vec::new();
                content(&mut bytes)?;
                String::from_utf8_lossy(&bytes)
                    .lines()
                    .try_for_each(|line| writeln!(io::stdout(), "{}", printable(line)))
            }
            Target::StandardOutput => buffered(io::stdout().lock(), content),
            Target::Stream(path) => buffered(OpenOptions::new().append(true).open(path)?, content),
            Target::File(path) => {
                let draft = draft_beside(path)?;
                if let Ok(existing) = fs::metadata(path) {
                    draft.as_file().set_permissions(existing.permissions())?;
                }
                buffered(draft.as_file(), content)?;
                draft.as_file().sync_all()?;
                draft.persist(path).map(drop).map_err(|error| error.error)
            }
        }
    }
}

impl Target {
    fn of(path: &Path) -> io::Result<Self> {
        if ["-", "/dev/stdout", "/dev/fd/1"].iter().any(|name| path == Path::new(name)) {
            return Ok(Self::StandardOutput);
        }
        let is_descriptor = path.starts_with("/dev/fd") || path == Path::new("/dev/stderr");
        match fs::metadata(path) {
            Ok(existing) if existing.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
            Ok(existing) if !existing.is_file() || is_descriptor => return Ok(Self::Stream(path.into())),
            // Renaming would get round a file's write protection.
            Ok(_) => drop(OpenOptions::new().write(true).open(path)?),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            Err(_) if path.to_string_lossy().ends_with(std::path::is_separator) => {
                return Err(io::ErrorKind::IsADirectory.into());
            }
            Err(_) => {}
        }
        let file = follow_links(path)?;
        draft_beside(&file)?;
        Ok(Self::File(file))
    }
}

/// The absolute path that a write would reach. Unlike `canonicalize`, it allows the file itself to be missing.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_SYMLINK_HOPS {
        let Ok(target) = fs::read_link(&path) else { break };
        path.pop();
        path.push(target);
    }
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => Ok(folder.canonicalize()?.join(name)),
        _ => Err(io::ErrorKind::IsADirectory.into()),
    }
}

/// A temporary file on the same file system, with the permissions that any new file would get.
fn draft_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    tempfile::Builder::new().prefix(".swarmfit-").make_in(folder, |draft| File::create_new(draft))
}

fn buffered(writer: impl Write, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut writer = BufWriter::with_capacity(1 << 16, writer);
    content(&mut writer)?;
    writer.flush()
}
