//! Lines for people. Unlike `println!`, these survive a closed pipe and pass no control characters on.

use std::io::{self, Write};

use swarmfit_solver::formats::printable;

const MAX_WARNINGS_SHOWN: usize = 20;

/// Prints a line of the result, on standard output.
pub fn say(line: &str) {
    let _ = writeln!(io::stdout(), "{}", printable(line));
}

/// Prints a line on standard error.
pub fn note(line: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(line));
}

/// Prints the first warnings, and counts the rest.
pub fn warn(warnings: &[String]) {
    for warning in warnings.iter().take(MAX_WARNINGS_SHOWN) {
        note(&format!("warning: {warning}"));
    }
    if warnings.len() > MAX_WARNINGS_SHOWN {
        note(&format!("warning: and {} more", warnings.len() - MAX_WARNINGS_SHOWN));
    }
}
