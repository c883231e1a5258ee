//! A page with a timeline for each policy. Blocks are added up in columns, so its size does not follow their count.

use maud::{Markup, html};
use swarmfit_solver::staircase::{self, GpuLimits, Launch, Span};

use super::figures::{FIGURE_TITLES, Run, cells, label, launch_name};
use crate::commands::page::axis::{Axis, PAGE_WIDTH};
use crate::commands::page::markup::{drawing, label_at, name, plain, plain_row, shortened, table};
use crate::commands::page::{frame, section};
use crate::failure::Result;

const COLUMNS: usize = 440;
const LEFT: f64 = 130.0;
const RIGHT: f64 = PAGE_WIDTH - 70.0;
const LANE_HEIGHT: f64 = 30.0;
const LANE_GAP: f64 = 8.0;
const LABELS_HEIGHT: f64 = 22.0;
const MAX_LABEL_CHARACTERS: usize = 18;

pub fn page(launches: &[Launch], runs: &[Run], gpu: GpuLimits) -> Result<String> {
    let last_us = runs.iter().flat_map(|run| &run.1.ends_ns).max().map_or(0.0, |&ns| ns as f64 / 1e3);
    let (unit, unit_ns) = if last_us < 20_000.0 { (" µs", 1e3) } else { (" ms", 1e6) };
    let axis = Axis::amount(last_us * 1e3 / unit_ns, unit);
    let place = |time_ns: u64| axis.part(time_ns as f64 / unit_ns);
    let charts = runs.iter().map(|run| Ok(chart(launches, run, &residency(launches, run, &place)?, &axis, &place)));
    let charts: Vec<Markup> = charts.collect::<Result<_>>()?;
    let sections = [
        section(
            "Comparison",
            "A slowdown runs from launch to end, over the time alone. STP adds up 1 / slowdown, ANTT is the mean \
             slowdown, and fairness is the least over the greatest.",
            comparison(launches, runs),
        ),
        section(
            "Timelines",
            "Each line runs from a kernel's launch to its end. The height above it is the blocks that run, as a part \
             of all that the GPU could hold. Its slowdown stands on the right.",
            html! { @for chart in charts { (chart) } },
        ),
    ];
    let setting = format!("On the {} multiprocessors of one {}.", gpu.sms(), gpu.name().to_uppercase());
    Ok(frame("Kernels that share a GPU", &setting, &sections))
}

fn comparison(launches: &[Launch], runs: &[Run]) -> Markup {
    let titles = FIGURE_TITLES.map(plain).into_iter().chain(launches.iter().map(|one| name(&launch_name(one))));
    table("figures", titles, runs.iter().map(cells).map(|cells| plain_row(&cells, cells.len())))
}

/// For each launch and column, the mean part of a wave that runs.
fn residency(launches: &[Launch], run: &Run, place: &dyn Fn(u64) -> f64) -> Result<Vec<[f64; COLUMNS]>> {
    let mut lanes = vec![[0.0; COLUMNS]; launches.len()];
    staircase::simulate(launches, run.0, &mut |span: Span| {
        let [from, to] = [span.start_ns, span.end_ns].map(|time_ns| place(time_ns) * COLUMNS as f64);
        let wave = f64::from(launches[span.launch].kernel.occupancy().resident_blocks);
        for (column, part) in lanes[span.launch].iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize) {
            *part += (to.min(column as f64 + 1.0) - from.max(column as f64)) / wave;
        }
    })?;
    Ok(lanes)
}

fn chart(launches: &[Launch], run: &Run, lanes: &[[f64; COLUMNS]], axis: &Axis, place: &dyn Fn(u64) -> f64) -> Markup {
    let (x, bottom) = (|part: f64| LEFT + part * (RIGHT - LEFT), lanes.len() as f64 * (LANE_HEIGHT + LANE_GAP));
    let lane = |at: usize, launch: &Launch| {
        let base = (at + 1) as f64 * (LANE_HEIGHT + LANE_GAP) - 2.0;
        let step = |(column, part): (usize, &f64)| {
            format!("V{:.1}H{:.0}", base - part * LANE_HEIGHT, x((column + 1) as f64 / COLUMNS as f64))
        };
        let (steps, y) = (lanes[at].iter().enumerate().map(step).collect::<String>(), base - LANE_HEIGHT / 2.0);
        let [from, to] = [launch.arrival_ns, run.1.ends_ns[at]].map(|time_ns| x(place(time_ns)));
        html! {
            g class={ "c" (at) } {
                path.area d=(format!("M{LEFT} {base}{steps}V{base}Z")) {}
                polyline points=(format!("{from:.1},{base} {to:.1},{base}")) {}
            }
            (label_at("end", [LEFT - 8.0, y], &shortened(&launch_name(launch), MAX_LABEL_CHARACTERS)))
            (label_at("end", [PAGE_WIDTH - 8.0, y], &format!("{:.2}x", run.1.slowdowns[at])))
        }
    };
    let svg = html! {
        @for (value, label) in &axis.ticks {
            path.grid d=(format!("M{:.1} 0V{bottom}", x(axis.part(*value)))) {}
            (label_at("middle", [x(axis.part(*value)), bottom + LABELS_HEIGHT / 2.0 + 2.0], label))
        }
        @for (at, launch) in launches.iter().enumerate() { (lane(at, launch)) }
    };
    let title = label(run.0);
    html! { figure { figcaption { h3 { (title) } } (drawing(&title, bottom + LABELS_HEIGHT, svg)) } }
}
