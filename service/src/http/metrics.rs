//! Helpers for those who add to `/metrics`.

use std::fmt;

use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, MetricEncoder};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::histogram::Histogram;
use swarmfit_solver::backend;

const BUCKETS_S: [f64; 20] = [
    25e-6, 50e-6, 100e-6, 250e-6, 500e-6, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0,
    30.0, 60.0,
];

/// A histogram for times from a dry run's to a long search's.
pub(crate) fn histogram_of_seconds() -> Histogram {
    Histogram::new(BUCKETS_S)
}

pub(super) fn gauge(encoder: &mut DescriptorEncoder, name: &str, help: &str, value: usize) -> fmt::Result {
    encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&(value as i64))
}

/// A gauge for each value of one label.
pub(super) fn gauges(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    label: &str,
    values: &[(&str, usize)],
) -> fmt::Result {
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
    for &(member, value) in values {
        family.encode_family(&[(label, member)])?.encode_gauge(&(value as i64))?;
    }
    Ok(())
}

/// The solver's own count.
#[derive(Debug)]
pub(super) struct Fallbacks;

impl EncodeMetric for Fallbacks {
    fn encode(&self, encoder: MetricEncoder) -> fmt::Result {
        ConstCounter::new(backend::fallbacks()).encode(encoder)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Counter
    }
}
