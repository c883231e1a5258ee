//! Teams from records.

use super::field::{Field, Schema};
use super::quantity::{self, Rounding, Unit};
use super::record::Record;
use super::terms;
use crate::Result;
use crate::model::Team;
use crate::model::limits::MAX_TEAMS;

pub(super) const TEAMS: Schema = Schema {
    list: "teams",
    fields: &[
        Field::Name,
        Field::Weight,
        Field::QuotaGpus,
        Field::LimitGpus,
        Field::Parent,
        Field::ModelQuotas,
        Field::ModelLimits,
        Field::Team,
    ],
    required: &[&[Field::Name, Field::Team]],
    ignored_columns: &[],
    ignored_fields: &[],
    max_records: MAX_TEAMS,
};

pub(super) fn team(record: &Record<'_>) -> Result<Team> {
    let name = terms::name(record, Field::Name)?.or(terms::name(record, Field::Team)?);
    let gpu_milli = |text: &str, notation| quantity::parse(text, Unit::Thousandths, Rounding::Down, notation);
    Ok(Team {
        name: name.ok_or_else(|| record.missing(Field::Name))?,
        weight_milli: record.amount(Field::Weight, Unit::Thousandths, Rounding::Up)?.unwrap_or(1000),
        quota_gpu_milli: record.parse(Field::QuotaGpus, gpu_milli)?,
        limit_gpu_milli: record.parse(Field::LimitGpus, gpu_milli)?,
        parent: terms::name(record, Field::Parent)?,
        model_quotas_milli: record.amounts(Field::ModelQuotas, gpu_milli)?,
        model_limits_milli: record.amounts(Field::ModelLimits, gpu_milli)?,
    })
}
