//! Charts with a line for each run.

use std::fmt::Write;

use swarmfit_solver::simulate::Moment;

use super::axis::{Axis, PAGE_WIDTH};
use super::markup::{drawing, key, style, text};
use crate::commands::simulate::runs::Run;

const MAX_POINTS: usize = 256;
const LEFT: f64 = 56.0;
const RIGHT: f64 = PAGE_WIDTH - 24.0;
const TOP: f64 = 10.0;
const LABELS_HEIGHT: f64 = 26.0;

type Line = Vec<(f64, f64)>;

pub fn over_time(runs: &[Run]) -> String {
    if runs.iter().all(|run| run.replay.moments.is_empty()) {
        return String::new();
    }
    let span_s = runs.iter().map(|run| run.replay.figures.makespan_s).fold(0.0, f64::max);
    let of = |title: &str, suffix: &str, value: fn(&Moment) -> f64| {
        let lines: Vec<Line> = runs.iter().map(|run| smoothed(&run.replay.moments, value)).collect();
        let most = lines.iter().flatten().map(|point| point.1).fold(0.0, f64::max);
        chart(title, runs, &lines, [&Axis::time(span_s), &Axis::amount(most, suffix)], 200.0)
    };
    [
        of("GPU capacity allocated", "%", |moment| moment.gpu_allocated_percent),
        of("Jobs in the queue", "", |moment| moment.waiting_jobs as f64),
        of("Fragmentation: free GPU capacity that a typical job cannot use", "%", |moment| {
            moment.fragmentation_percent
        }),
    ]
    .concat()
}

fn smoothed(moments: &[Moment], value: fn(&Moment) -> f64) -> Line {
    let point = |chunk: &[Moment]| {
        let mean = |of: &dyn Fn(&Moment) -> f64| chunk.iter().map(of).sum::<f64>() / chunk.len() as f64;
        (mean(&|moment| (moment.time_ms - moments[0].time_ms) as f64 / 1e3), mean(&value))
    };
    moments.chunks(moments.len().div_ceil(MAX_POINTS).max(1)).map(point).collect()
}

pub fn completion(runs: &[Run]) -> String {
    let lines: Vec<Line> = runs.iter().map(distribution).collect();
    let times_s = || lines.iter().flatten().map(|point| point.0);
    let Some((least_s, most_s)) = times_s().reduce(f64::min).zip(times_s().reduce(f64::max)) else {
        return String::new();
    };
    let axes = [&Axis::logarithmic_time(least_s, most_s), &Axis::amount(100.0, "%")];
    chart("Jobs that completed within a time", runs, &lines, axes, 300.0)
}

/// Steps while each job can have its own, and a curve through even ranks beyond that.
fn distribution(run: &Run) -> Line {
    let mut times_ms: Vec<i64> = run.replay.jobs.iter().filter_map(|job| Some(job.end_ms? - job.submit_ms)).collect();
    times_ms.sort_unstable();
    let jobs = times_ms.len();
    let point = |rank: usize, done: usize| (times_ms[rank] as f64 / 1e3, 100.0 * done as f64 / jobs as f64);
    if jobs <= MAX_POINTS / 2 {
        return (0..jobs).flat_map(|rank| [point(rank, rank), point(rank, rank + 1)]).collect();
    }
    (0..=MAX_POINTS).map(|step| step * (jobs - 1) / MAX_POINTS).map(|rank| point(rank, rank + 1)).collect()
}

fn chart(title: &str, runs: &[Run], lines: &[Line], [across, up]: [&Axis; 2], height: f64) -> String {
    let bottom = height - LABELS_HEIGHT;
    let x = |value| LEFT + across.part(value) * (RIGHT - LEFT);
    let y = |value| bottom - up.part(value) * (bottom - TOP);
    let mut svg = String::new();
    for (value, label) in &up.ticks {
        let (y, label_x) = (y(*value), LEFT - 8.0);
        let _ = write!(svg, r#"<path class="grid" d="M{LEFT} {y:.1}H{RIGHT}"/>"#);
        let _ = write!(svg, r#"<text class="end" x="{label_x}" y="{y:.1}">{label}</text>"#);
    }
    for (value, label) in &across.ticks {
        let (x, label_y) = (x(*value), bottom + 16.0);
        let _ = write!(svg, r#"<path class="grid" d="M{x:.1} {TOP}V{bottom}"/>"#);
        let _ = write!(svg, r#"<text class="middle" x="{x:.1}" y="{label_y}">{label}</text>"#);
    }
    // The first run is drawn last, on top.
    for (run, line) in runs.iter().zip(lines).rev() {
        let points: Vec<String> = line.iter().map(|point| format!("{:.0},{:.1}", x(point.0), y(point.1))).collect();
        let (class, points, label) = (style(run, runs), points.join(" "), text(&run.label));
        let _ = write!(svg, "\n<polyline class=\"{class}\" points=\"{points}\"><title>{label}</title></polyline>");
    }
    let keys: String = runs.iter().map(|run| key(run, runs)).collect();
    format!("<figure><figcaption><h3>{title}</h3>{keys}</figcaption>{}</figure>\n", drawing(title, height, &svg))
}
