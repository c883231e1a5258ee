//! Figures on standard output, for people or for programs.

use std::fmt::Display;
use std::path::Path;

use serde_json::Value;
use swarmfit_solver::InputError;
use swarmfit_solver::formats::OutputFile;

use crate::failure::{Result, written};
use crate::terminal;

const JSON_VERSION: u32 = 1;

/// The choices of a flag, for its help.
pub fn names(choices: &[impl ToString]) -> String {
    choices.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

/// One line of a summary.
pub fn labelled(label: &str, value: impl Display) -> String {
    format!("{label:<15}{value}")
}

/// Prints on standard output, or on standard error if one of the files takes its place.
pub fn summary<'a>(files: impl IntoIterator<Item = &'a OutputFile>, lines: &[String]) {
    let print = if files.into_iter().any(OutputFile::is_standard_output) { terminal::note } else { terminal::say };
    lines.iter().for_each(|line| print(line));
}

/// Refuses to print two things on standard output. `flags` names the files' flags and `--json`.
pub fn require_one_output<'a>(files: impl IntoIterator<Item = &'a OutputFile>, json: bool, flags: &str) -> Result {
    if files.into_iter().filter(|file| file.is_standard_output()).count() + usize::from(json) > 1 {
        let cause = format!("standard output has room for only one of {flags}");
        return Err(InputError::new("invalid_option", cause, "name a file").into());
    }
    Ok(())
}

/// The lines of a table, with its first column on the left and the others on the right. A row may end early.
pub fn table(titles: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    let rows: Vec<Vec<String>> = [titles.iter().map(|&title| title.into()).collect()].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0);
    let widths: Vec<usize> = (0..titles.len()).map(width).collect();
    let aligned = |row: &Vec<String>| {
        let figures: String =
            row.iter().zip(&widths).skip(1).map(|(cell, &width)| format!("  {cell:>width$}")).collect();
        format!("{:<1$}{figures}", row[0], widths[0]).trim_end().to_owned()
    };
    rows.iter().map(aligned).collect()
}

/// Prints an object, with the version of its layout.
pub fn json(mut object: Value) -> Result {
    object["version"] = JSON_VERSION.into();
    verbatim(format!("{object:#}\n").as_bytes())
}

/// Prints what a program will read. Unlike a line for people, it is an error if it cannot be written.
pub fn verbatim(text: &[u8]) -> Result {
    let standard_output = Path::new("-");
    written(standard_output, OutputFile::new(standard_output, &[])?.write(|writer| writer.write_all(text)))
}
