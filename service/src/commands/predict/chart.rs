//! Predicted against actual run times. Jobs are counted in cells, so a million make no larger a file than a few.

use std::collections::BTreeMap;
use std::error::Error;
use std::io;

use plotters::prelude::*;
use swarmfit_solver::predict::Backtest;

use crate::commands::words::ROUND_TIMES;

const CELLS_PER_DECADE: f64 = 12.0;
const INK: RGBColor = RGBColor(16, 78, 160);

pub fn svg(backtest: &Backtest) -> io::Result<String> {
    let mut svg = String::new();
    draw(backtest, &mut svg).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(svg)
}

fn cell(seconds: f64) -> i32 {
    (seconds.max(1.0).log10() * CELLS_PER_DECADE) as i32
}

fn edge_s(cell: i32) -> f64 {
    10_f64.powf(f64::from(cell) / CELLS_PER_DECADE)
}

fn draw(backtest: &Backtest, svg: &mut String) -> Result<(), Box<dyn Error>> {
    let mut counts = BTreeMap::new();
    for job in &backtest.tested {
        *counts.entry([cell(job.actual_s), cell(job.predicted_s.p50)]).or_insert(0.0) += 1.0;
    }
    let cells = || counts.keys().flatten().copied();
    let (low_s, high_s) = (edge_s(cells().min().unwrap_or(0) - 6), edge_s(cells().max().unwrap_or(0) + 7));
    let max_count: f64 = counts.values().copied().fold(1.0, f64::max);

    let page = SVGBackend::with_string(svg, (720, 720)).into_drawing_area();
    page.fill(&WHITE)?;
    let ticks: Vec<f64> =
        ROUND_TIMES.iter().map(|tick| tick.0).filter(|tick_s| (low_s..high_s).contains(tick_s)).collect();
    let axis = || (low_s..high_s).log_scale().with_key_points(ticks.clone());
    let caption = format!(
        "{} jobs, {:.1}% within 2x (thin lines); darker is more jobs",
        backtest.tested.len(),
        100.0 * backtest.score.within_2x
    );
    let mut chart = ChartBuilder::on(&page)
        .caption(caption, ("sans-serif", 20))
        .margin(20)
        .x_label_area_size(50)
        .y_label_area_size(75)
        .build_cartesian_2d(axis(), axis())?;
    let label = |seconds: &f64| ROUND_TIMES.iter().find(|tick| tick.0 == *seconds).map_or("", |tick| tick.1).to_owned();
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.08))
        .label_style(("sans-serif", 16))
        .x_label_formatter(&label)
        .y_label_formatter(&label)
        .x_desc("actual run time")
        .y_desc("predicted median")
        .draw()?;
    chart.draw_series(counts.iter().map(|(&[x, y], &count)| {
        let darkness = 0.12 + 0.88 * f64::ln(count) / max_count.ln().max(1.0);
        Rectangle::new([(edge_s(x), edge_s(y)), (edge_s(x + 1), edge_s(y + 1))], INK.mix(darkness).filled())
    }))?;
    chart.draw_series([
        PathElement::new([(low_s, low_s), (high_s, high_s)], BLACK.mix(0.7)),
        PathElement::new([(low_s, 2.0 * low_s), (high_s / 2.0, high_s)], BLACK.mix(0.25)),
        PathElement::new([(2.0 * low_s, low_s), (high_s, high_s / 2.0)], BLACK.mix(0.25)),
    ])?;
    Ok(page.present()?)
}
