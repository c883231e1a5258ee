//! The page on a replay. Every part is capped, so its size does not follow the input's.

mod legend;
mod lines;
mod map;
mod waits;

use std::path::Path;

use maud::{Markup, html};
use swarmfit_solver::simulate::Options;

use super::figures::{self, Column, Kind};
use super::runs::Run;
use crate::commands::page::markup::{name, plain, table};
use crate::commands::page::{frame, section};
use crate::commands::words::{counted, duration};
use legend::key;

const MAX_JOBS_NAMED: usize = 50;

/// The page on these runs of the trace at `path`.
pub fn page(path: &Path, runs: &[Run], options: &Options) -> String {
    let file = path.file_name().filter(|&file| file != "-").map_or("a trace".into(), |file| file.to_string_lossy());
    let title = format!("Replay of {file}");
    let sections = [
        section(
            "Comparison",
            "Completion runs from submission to end. A wait is all of a job's time in the queue. The shortest is shaded.",
            comparison(runs),
        ),
        section(
            "Over time",
            "From the first submission. Each point is the mean of the moments around it.",
            lines::over_time(runs),
        ),
        section("Completion time", "A curve that lies further up and to the left is better.", lines::completion(runs)),
        section("Waits", "The mean wait, and beside it the longest.", waits::tables(runs)),
        section(
            "The cluster",
            "How busy each node was over time, and each of its GPUs in all. A node with no GPU shows its CPU.",
            map::maps(runs),
        ),
        section("Jobs that can never run", "", never_ran(runs)),
    ];
    frame(&title, &figures::setting(runs, options).join(" "), &sections)
}

fn comparison(runs: &[Run]) -> Markup {
    let columns = figures::columns(runs);
    let titles = columns.iter().map(|column| html! { (column.title[0]) br; (column.title[1]) });
    let row = |run: &Run| (key(run, runs), html! { @for column in &columns { (figure(column, run, runs)) } });
    table("figures", [plain("policy")].into_iter().chain(titles), runs.iter().map(row))
}

/// A time is marked if it is the shortest and some run's is longer.
fn figure(column: &Column, run: &Run, runs: &[Run]) -> Markup {
    if column.kind != Kind::Seconds {
        return html! { td { (column.cell(run)) } };
    }
    let value = |run: &Run| (column.value)(&run.replay.figures);
    let is_best = runs.iter().all(|other| value(other) >= value(run))
        && runs.iter().any(|other| column.cell(other) != column.cell(run))
        && runs.iter().all(|other| other.replay.figures.never_ran_jobs >= run.replay.figures.never_ran_jobs);
    html! { td class=[is_best.then_some("best")] { (duration(value(run))) small { (column.cell(run)) } } }
}

fn never_ran(runs: &[Run]) -> Markup {
    let jobs = figures::never_ran(runs);
    if jobs.is_empty() {
        return Markup::default();
    }
    let rows = jobs.iter().take(MAX_JOBS_NAMED).map(|never| {
        let under = never.under.as_deref().unwrap_or("every policy");
        (name(never.job), html! { td { (under) } td { (never.reason) } })
    });
    html! {
        (table("words", ["job", "under", "why"].map(plain), rows))
        @if jobs.len() > MAX_JOBS_NAMED {
            p.note { "And " (counted(jobs.len() - MAX_JOBS_NAMED, "more row")) ", which " code { "--json" } " lists." }
        }
    }
}
