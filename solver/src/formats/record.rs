//! One node or job, whether a row of a table or a JSON object.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::date::DateOrder;
use super::field::{Field, Schema};
use super::json::Json;
use super::kubernetes;
use super::quantity::{self, Notation, Rounding, Unit};
use super::source::Source;
use super::table::{Row, Table};
use super::time::{self, means_no_value};
use crate::model::Resources;
use crate::model::limits::MAX_LIST_ENTRIES;
use crate::model::{Labels, quoted};
use crate::{Error, InputError, Result};

/// The members of a JSON document. Any file may be a whole request, of which a reader takes its own list.
pub(super) const DOCUMENT_MEMBERS: [&str; 3] = ["nodes", "jobs", "options"];

/// The fields of one entry in a list.
pub(super) enum Record<'a> {
    Row { row: &'a Row<'a>, columns: &'a [Option<usize>; Field::COUNT] },
    Object { object: Json<'a>, members: &'a [Option<Json<'a>>; Field::COUNT] },
}

/// Visits each record of a table or a JSON list, and returns the warnings.
pub(super) fn for_each_record(
    source: &Source,
    schema: &Schema,
    visit: impl FnMut(&Record<'_>) -> Result<()>,
) -> Result<Vec<String>> {
    if !source.is_json() {
        return for_each_row(source, schema, visit);
    }
    let mut list = Json::parse(source)?;
    let mut warnings = Vec::from_iter(source.encoding_warning());
    if list.is_object() && schema.list == "teams" {
        list = teams_in(list)?;
    } else if list.is_object() {
        let [nodes, jobs, options] = list.members(DOCUMENT_MEMBERS)?;
        let (name, member) = if schema.list == "nodes" { ("nodes", nodes) } else { ("jobs", jobs) };
        list = member.ok_or_else(|| list.missing(name))?;
        warnings.extend(
            options.map(|_| source.warning("options are read only over HTTP; give them as flags, or in a policy file")),
        );
    }
    for_each_object(list, schema, visit)?;
    Ok(warnings)
}

/// The member `teams` of a document, or of a request's options.
fn teams_in(document: Json<'_>) -> Result<Json<'_>> {
    let [teams, options, ..] = document.members(["teams", "options", "nodes", "jobs"])?;
    let in_options = options.map(|options| options.member("teams")).transpose()?.flatten();
    teams.or(in_options).ok_or_else(|| document.missing("teams"))
}

/// Visits each object of a JSON list.
pub(super) fn for_each_object(
    list: Json<'_>,
    schema: &Schema,
    mut visit: impl FnMut(&Record<'_>) -> Result<()>,
) -> Result<()> {
    let fields: Vec<Field> = schema.fields.iter().copied().filter(|field| field.in_json()).collect();
    let names: Vec<&str> =
        fields.iter().map(|field| field.name()).chain(schema.ignored_fields.iter().copied()).collect();
    for object in list.elements(schema.list, schema.max_records)? {
        let mut members = [None; Field::COUNT];
        object.for_each_member(&names, |index, value| {
            if let Some(&field) = fields.get(index) {
                members[field as usize] = Some(value);
            }
        })?;
        visit(&Record::Object { object, members: &members })?;
    }
    Ok(())
}

fn for_each_row(
    source: &Source,
    schema: &Schema,
    mut visit: impl FnMut(&Record<'_>) -> Result<()>,
) -> Result<Vec<String>> {
    let fields = || schema.fields.iter().copied().filter(|field| field.in_tables());
    let aliases = fields().flat_map(|field| &field.names()[1..]).copied();
    let mut table = Table::open(source, &fields().map(Field::name).chain(aliases).collect::<Vec<_>>())?;
    let mut columns = [None; Field::COUNT];
    for field in fields() {
        columns[field as usize] = table.column(field.names())?;
    }
    table.ignore(schema.ignored_columns);
    let mut last_required = 0;
    for group in schema.required {
        let column = group.iter().find_map(|&field| columns[field as usize]);
        last_required = last_required.max(column.ok_or_else(|| table.missing_column(group[0].name()))?);
    }
    let mut count = 0;
    table.for_each_row(|row| {
        count += 1;
        if count > schema.max_records {
            return Err(row.error(None, crate::model::too_many(schema.list, schema.max_records)));
        }
        if row.verbatim(last_required).is_none() {
            let remedy = "complete the row, and check that the file is not cut short";
            return Err(
                row.error(Some(last_required), InputError::new("missing_value", "the row ends too soon", remedy))
            );
        }
        visit(&Record::Row { row, columns: &columns })
    })?;
    Ok(table.warnings())
}

impl<'a> Record<'a> {
    /// The error with the field's position, or the record's if it lacks the field.
    pub fn error(&self, field: Field, error: InputError) -> Error {
        match self {
            Self::Row { row, columns } => row.error(columns[field as usize], error),
            Self::Object { object, members } => members[field as usize].unwrap_or(*object).error(error),
        }
    }

    /// The error for a value that the record must have.
    pub fn missing(&self, field: Field) -> Error {
        match self {
            Self::Row { .. } => {
                self.error(field, InputError::new("missing_value", format!("{} is empty", field.name()), "fill it in"))
            }
            Self::Object { object, .. } => object.missing(field.name()),
        }
    }

    /// Whether the table has this column, or the object this field.
    pub fn has(&self, field: Field) -> bool {
        match self {
            Self::Row { columns, .. } => columns[field as usize].is_some(),
            Self::Object { members, .. } => members[field as usize].is_some(),
        }
    }

    /// The field that holds the CPU.
    pub fn cpu_field(&self) -> Field {
        if self.has(Field::CpuMilli) { Field::CpuMilli } else { Field::Cpu }
    }

    /// A field's value, when the record is JSON.
    pub fn json(&self, field: Field) -> Option<Json<'a>> {
        match self {
            Self::Row { .. } => None,
            Self::Object { members, .. } => members[field as usize],
        }
    }

    /// A single value as text; `None` when it is absent or empty.
    pub fn text(&self, field: Field) -> Result<Option<Cow<'a, str>>> {
        match self {
            Self::Row { row, columns } => Ok(row.cell(columns[field as usize]).map(Cow::Borrowed)),
            Self::Object { .. } => Ok(self.json(field).map(Json::text).transpose()?.filter(|text| !text.is_empty())),
        }
    }

    pub fn required_text(&self, field: Field) -> Result<String> {
        self.text(field)?.map(Cow::into_owned).ok_or_else(|| self.missing(field))
    }

    /// An amount. One too large for the type saturates, and so fails the model's own limit.
    pub fn amount(&self, field: Field, unit: Unit, rounding: Rounding) -> Result<Option<u32>> {
        self.text(field)?.map(|text| self.parse_amount(field, &text, unit, rounding)).transpose()
    }

    /// A value, unless it is absent or a word that stands for none.
    pub fn parse<T>(
        &self,
        field: Field,
        parse: impl FnOnce(&str, Notation) -> Result<T, InputError>,
    ) -> Result<Option<T>> {
        let text = self.text(field)?.filter(|text| !means_no_value(text));
        text.map(|text| parse(text.trim(), self.notation()).map_err(|error| self.error(field, error))).transpose()
    }

    pub fn time_ms(&self, field: Field, order: Option<DateOrder>) -> Result<Option<i64>> {
        self.parse(field, |text, notation| time::time_ms(text, notation, order))
    }

    pub fn duration_ms(&self, field: Field) -> Result<Option<i64>> {
        self.parse(field, time::duration_ms)
    }

    pub fn count(&self, field: Field) -> Result<Option<u32>> {
        self.amount(field, Unit::Count, Rounding::Up)
    }

    /// Thousandths from `field`, or from the column that gives them as a plain number.
    pub fn thousandths(&self, field: Field, milli_field: Field, rounding: Rounding) -> Result<Option<u32>> {
        match (self.amount(field, Unit::Thousandths, rounding)?, self.amount(milli_field, Unit::Milli, rounding)?) {
            (Some(first), Some(second)) if first != second => {
                let cause = format!("{} and {} disagree", field.name(), milli_field.name());
                Err(self.error(milli_field, InputError::new("conflicting_fields", cause, "give only one of them")))
            }
            (first, second) => Ok(first.or(second)),
        }
    }

    /// False when absent.
    pub fn flag(&self, field: Field) -> Result<bool> {
        self.text(field)?.map_or(Ok(false), |text| parse_flag(&text).map_err(|error| self.error(field, error)))
    }

    /// A JSON array, or a cell's values joined by `|`.
    pub fn list(&self, field: Field) -> Result<Vec<Cow<'a, str>>> {
        match self {
            Self::Row { row, columns } => {
                let Some(cell) = row.cell(columns[field as usize]) else { return Ok(Vec::new()) };
                let entries = cell.split('|').map(str::trim).filter(|entry| !entry.is_empty());
                // One entry past the limit is enough for the model to refuse it.
                Ok(entries.take(MAX_LIST_ENTRIES + 1).map(Cow::Borrowed).collect())
            }
            Self::Object { .. } => self.json(field).map_or(Ok(Vec::new()), |list| {
                list.elements(field.name(), MAX_LIST_ENTRIES)?.into_iter().map(Json::text).collect()
            }),
        }
    }

    pub fn counts(&self, field: Field) -> Result<Vec<u32>> {
        let parse = |text: &Cow<'_, str>| {
            if text.contains([',', ';', ' ']) {
                return Err(self.error(field, wrong_joiner(text)));
            }
            self.parse_amount(field, text, Unit::Count, Rounding::Up)
        };
        self.list(field)?.iter().map(parse).collect()
    }

    /// A JSON object, or a cell's `key=value` pairs joined by `|`.
    pub fn labels(&self, field: Field) -> Result<Labels> {
        let mut labels = Labels::new();
        let mut insert = |key: &str, value: &str| match labels.insert(key.to_owned(), value.to_owned()) {
            Some(earlier) if earlier != value => {
                let cause = format!("the label {} has two values", quoted(key));
                Err(self.error(field, InputError::new("invalid_label", cause, "keep one")))
            }
            _ => Ok(()),
        };
        if let Some(object) = self.json(field) {
            for (key, value) in object.entries(field.name(), MAX_LIST_ENTRIES)? {
                insert(key.text()?.trim(), value.text()?.trim())?;
            }
        } else {
            for pair in self.list(field)? {
                let (key, value) = split_label(&pair).map_err(|error| self.error(field, error))?;
                insert(key, value)?;
            }
        }
        Ok(labels)
    }

    /// Names with amounts, written as labels are.
    pub fn amounts<T>(
        &self,
        field: Field,
        parse: impl Fn(&str, Notation) -> Result<T, InputError>,
    ) -> Result<BTreeMap<String, T>> {
        let amount = |(name, text): (String, String)| match parse(&text, self.notation()) {
            Ok(amount) => Ok((name, amount)),
            Err(error) => {
                Err(self.error(field, InputError { cause: format!("for {}, {}", quoted(&name), error.cause), ..error }))
            }
        };
        self.labels(field)?.into_iter().map(amount).collect()
    }

    /// The other resources of a node or a worker, with Kubernetes' units.
    pub fn resources(&self) -> Result<Resources> {
        self.amounts(Field::Resources, |text, _| {
            let whole =
                kubernetes::Quantity::parse(text).filter(|amount| amount.milli % 1000 == 0 || amount.milli == u64::MAX);
            whole.map(|amount| amount.milli / 1000).ok_or_else(|| {
                InputError::new(
                    "invalid_number",
                    format!("{} is no whole amount", quoted(text)),
                    "write one such as 4 or 16Gi",
                )
            })
        })
    }

    fn notation(&self) -> Notation {
        match self {
            Self::Row { row, .. } => row.notation(),
            Self::Object { .. } => Notation::Strict,
        }
    }

    fn parse_amount(&self, field: Field, text: &str, unit: Unit, rounding: Rounding) -> Result<u32> {
        let amount =
            quantity::parse(text, unit, rounding, self.notation()).map_err(|error| self.error(field, error))?;
        Ok(u32::try_from(amount).unwrap_or(u32::MAX))
    }
}

pub(super) fn parse_flag(text: &str) -> Result<bool, InputError> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "y" | "1" | "1.0" => Ok(true),
        "false" | "no" | "n" | "0" | "0.0" => Ok(false),
        _ => Err(InputError::new(
            "invalid_value",
            format!("{} is neither true nor false", quoted(text)),
            "write true or false",
        )),
    }
}

/// The error for a cell whose entries seem to be joined by something other than `|`.
pub(super) fn wrong_joiner(text: &str) -> InputError {
    InputError::new("invalid_value", format!("{} looks like a list", quoted(text)), "join its entries with |")
}

fn split_label(pair: &str) -> Result<(&str, &str), InputError> {
    let invalid = |what: &str, remedy| InputError::new("invalid_label", format!("{} {what}", quoted(pair)), remedy);
    match pair.split_once('=') {
        None => Err(invalid("is not a label", "write key=value")),
        Some((key, value)) if key.ends_with(['!', '<', '>']) || value.starts_with('=') => {
            Err(invalid("is a comparison", "write key=value; labels match by equality only"))
        }
        Some((_, value)) if value.contains('=') && value.contains([',', ';', ' ']) => Err(wrong_joiner(pair)),
        Some((key, value)) => Ok((key.trim(), value.trim())),
    }
}
