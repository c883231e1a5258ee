//! The report as one page with no script, which fetches nothing.

use maud::{Markup, html};
use swarmfit_solver::backend::Backend;
use swarmfit_solver::bench::{Device, Figure, Kernel, Report, Spread};

use super::cells::{self, Table};
use crate::commands::page::axis::Axis;
use crate::commands::page::chart::{Series, chart};
use crate::commands::page::markup::{plain, plain_row, table};
use crate::commands::page::{frame, section};
use crate::commands::words::grouped;

const CHART_HEIGHT: f64 = 300.0;

pub fn page(report: &Report) -> String {
    let mut sections = vec![section("Hardware", "", hardware(report))];
    for kernel in &report.kernels {
        let body = html! {
            (times_chart(report, kernel))
            (figures(cells::times(report, kernel)))
            @for finding in cells::findings(report, kernel) { p { (finding) } }
        };
        sections.push(section(&format!("Kernel: {}", kernel.kernel), &kernel.setting, body));
    }
    if !report.allocation.is_empty() {
        let body = html! { (allocation_chart(report)) (figures(cells::allocations(report))) };
        sections.push(section(cells::ALLOCATION_TITLE, "One solve of the swarm's queue under each time limit.", body));
    }
    let verdict = cells::verdict_on_auto(report).unwrap_or_default();
    frame("Benchmark", &format!("swarmfit {}. {} {verdict}", report.host.build, cells::METHOD), &sections)
}

fn hardware(report: &Report) -> Markup {
    let row = |device: &Device| plain_row(&[device.backend.to_string(), cells::hardware(report, device)], 2);
    table("words", ["back end", "device"].map(plain), report.devices.iter().map(row))
}

fn figures(Table { titles, rows }: Table) -> Markup {
    table("figures", titles.iter().map(plain), rows.iter().map(|row| plain_row(row, titles.len())))
}

/// A back end has one colour throughout the page.
fn series(report: &Report, backend: Backend, points: Vec<(f64, f64)>) -> Series {
    let colour = Backend::ALL.iter().rev().position(|&other| other == backend).unwrap_or(0);
    Series { class: format!("c{colour}"), label: cells::label(report, backend), points, has_dots: true }
}

fn times_chart(report: &Report, kernel: &Kernel) -> Markup {
    let mut lines = Vec::new();
    for backend in cells::backends(report) {
        let line = |spread: fn(&Figure) -> Option<Spread>| {
            let point = |(size, figure)| Some((size as f64, spread(figure)?.median_s));
            series(report, backend, kernel.figures(backend).filter_map(point).collect())
        };
        let resident = line(|figure| figure.without_transfers);
        let (class, label) = (format!("{} changed", resident.class), format!("{}, without transfers", resident.label));
        lines.extend([line(|figure| Some(figure.with_transfers)), Series { class, label, ..resident }]);
    }
    let auto = kernel.rows.iter().filter_map(|row| Some((row.size as f64, row.auto.as_ref()?.with_transfers.median_s)));
    lines.push(series(report, Backend::Auto, auto.collect()));
    lines.retain(|line| !line.points.is_empty());

    let points = || lines.iter().flat_map(|line| &line.points);
    let sizes = Axis::decades(points().map(|point| point.0), grouped);
    let title = format!("Time of one run against {}s: lower is faster", kernel.kernel.unit());
    chart(&title, &lines, [&sizes, &Axis::decades(points().map(|point| point.1), round_time)], CHART_HEIGHT)
}

fn allocation_chart(report: &Report) -> Markup {
    let all = || report.allocation.iter();
    let line = |backend| {
        let own = all().filter(|one| one.backend == backend);
        series(report, backend, own.map(|one| (one.elapsed_s, one.gpu_allocated_percent)).collect())
    };
    let lines = Vec::from_iter(cells::backends(report).into_iter().map(line));
    let times = Axis::decades(all().map(|one| one.elapsed_s), round_time);
    let percents = Axis::around(all().map(|one| one.gpu_allocated_percent), "%");
    chart("GPU capacity allocated against the time taken", &lines, [&times, &percents], CHART_HEIGHT)
}

fn round_time(seconds: f64) -> String {
    let (amount, unit) = cells::in_unit(seconds);
    format!("{amount:.0} {unit}")
}
