//! A program that ends with its test.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

const LOG_LINES_SHOWN: usize = 25;
/// Has the kernel kill the program even if the test is killed.
const SETPRIV: &str = "/usr/bin/setpriv";

pub struct Process {
    child: Child,
    program: PathBuf,
    log: PathBuf,
}

impl Process {
    pub fn start(program: &Path, arguments: impl IntoIterator<Item: AsRef<OsStr>>, folder: &Path) -> Self {
        let (file, log) = tempfile::NamedTempFile::new_in(folder).unwrap().keep().unwrap();
        let mut command = Command::new(program);
        if Path::new(SETPRIV).exists() {
            command = Command::new(SETPRIV);
            command.args(["--pdeathsig", "KILL"]).arg(program);
        }
        // No setting, proxy or credential of the machine's own may reach it.
        command.args(arguments).env_clear().current_dir(folder).stdout(file.try_clone().unwrap()).stderr(file);
        Self { child: command.spawn().unwrap(), program: program.into(), log }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Sends SIGTERM, and tells whether it then ended well.
    pub fn stop(&mut self) -> bool {
        Command::new("sh").args(["-c", &format!("kill -TERM {}", self.child.id())]).status().unwrap();
        self.child.wait().unwrap().success()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().filter(|line| !line.contains(r#""message":"request""#)).collect();
            let last = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
            eprintln!("--- {}\n{}", self.program.display(), last.join("\n"));
        }
    }
}
