//! A server with a data folder, and wrk to load it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// Is killed when dropped.
pub struct Rig {
    server: Child,
    address: String,
    folder: TempDir,
}

/// What wrk sends.
pub struct Load<'a> {
    pub path: &'a str,
    /// For each thread, the suffix of the path and the body of each request. An empty body makes a GET.
    pub threads: &'a [Vec<(&'a str, String)>],
    pub connections: usize,
    pub seconds: u32,
}

/// What wrk saw.
pub struct Report {
    pub answered_per_s: f64,
    pub refused_per_s: f64,
    /// Connections that broke, and requests that timed out.
    pub lost: f64,
    pub median_us: f64,
    pub p99_us: f64,
    pub seconds: f64,
}

impl Rig {
    /// `SWARMFIT_BINARY` names another build to measure.
    pub fn start() -> Self {
        // The system's temporary folder is often in memory.
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).expect("a scratch folder");
        let binary = std::env::var("SWARMFIT_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_swarmfit").into());
        let mut command = Command::new(binary);
        command
            .args([
                "serve",
                "--listen",
                "127.0.0.1:0",
                "--log-level",
                "error",
                "--max-connections",
                "16384",
                "--data-dir",
            ])
            .arg(folder.path());
        let mut server = command.stdout(Stdio::piped()).spawn().expect("the server starts");
        let mut line = String::new();
        BufReader::new(server.stdout.take().expect("piped")).read_line(&mut line).expect("the server speaks");
        let address = line.trim().strip_prefix("listening on http://").expect("its address").into();
        Self { server, address, folder }
    }

    fn text(&self, method: &str, path: &str, body: &str) -> String {
        let mut stream = TcpStream::connect(&self.address).expect("the server listens");
        let head = format!(
            "{method} {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: {}",
            body.len()
        );
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).expect("the server reads");
        let mut answer = String::new();
        stream.read_to_string(&mut answer).expect("the server answers");
        assert!(answer.starts_with("HTTP/1.1 20"), "{method} {path}: {answer}");
        answer.split_once("\r\n\r\n").expect("a body").1.into()
    }

    pub fn call(&self, method: &str, path: &str, body: &str) -> Value {
        serde_json::from_str(&self.text(method, path, body)).expect("JSON")
    }

    pub fn metric(&self, name: &str) -> f64 {
        let metrics = self.text("GET", "/metrics", "");
        let value = metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok());
        value.unwrap_or_else(|| panic!("no metric {name}"))
    }

    /// The most memory that the server has had resident.
    pub fn peak_memory_mib(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.server.id())).expect("Linux");
        let kib = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse::<f64>().ok());
        kib.expect("VmHWM") / 1024.0
    }

    /// The CPU time that the server has taken, which other work on the machine changes less than it does a rate.
    pub fn cpu_s(&self) -> f64 {
        const TICKS_PER_S: f64 = 100.0;
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.server.id())).expect("Linux");
        let user_and_system = stat.rsplit_once(") ").expect("a name").1.split(' ').skip(11).take(2);
        user_and_system.map(|ticks| ticks.parse::<f64>().expect("ticks")).sum::<f64>() / TICKS_PER_S
    }

    pub fn load(&self, load: &Load) -> Report {
        let write = |name: String, text: &str| {
            let path = self.folder.path().join(name);
            std::fs::write(&path, text).expect("a scratch file");
            path
        };
        let mut wrk = Command::new("wrk");
        wrk.args([
            format!("-t{}", load.threads.len()),
            format!("-c{}", load.connections),
            format!("-d{}s", load.seconds),
        ]);
        wrk.args(["--timeout", "30s", "-s"]).arg(write("requests.lua".into(), include_str!("requests.lua")));
        wrk.args([&format!("http://{}", self.address), "--", load.path]);
        for (thread, requests) in load.threads.iter().enumerate() {
            let lines: String = requests.iter().flat_map(|(suffix, body)| [suffix, " ", body, "\n"]).collect();
            wrk.arg(write(format!("requests-{thread}"), &lines));
        }
        let output = wrk.output().expect("wrk is installed");
        let text = String::from_utf8_lossy(&output.stdout);
        let result = text.lines().find_map(|line| line.strip_prefix("result ")).unwrap_or_else(|| panic!("{output:?}"));
        let numbers: Vec<f64> = result.split(' ').map(|number| number.parse().expect("a number")).collect();
        let [duration_us, requests, refused, lost, median_us, p99_us] = numbers[..] else { panic!("{result}") };
        let seconds = duration_us / 1e6;
        Report {
            answered_per_s: (requests - refused) / seconds,
            refused_per_s: refused / seconds,
            lost,
            median_us,
            p99_us,
            seconds,
        }
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
