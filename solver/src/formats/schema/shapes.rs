//! The kinds of value that requests are made of.

use utoipa::openapi::schema::{
    AdditionalProperties, AnyOfBuilder, ArrayBuilder, ObjectBuilder, Schema, SchemaType, Type,
};
use utoipa::openapi::{Ref, RefOr};

use crate::model::limits::MAX_RESOURCE_AMOUNT;
use crate::model::limits::{MAX_TEXT_BYTES, MAX_TIME_MS};

pub type Shape = RefOr<Schema>;
/// A name in an object, and its value.
pub type Member = (&'static str, Shape);

const MAX_TIME_S: i64 = MAX_TIME_MS / 1000;

fn of_type(only: Type) -> ObjectBuilder {
    ObjectBuilder::new().schema_type(only)
}

/// A number, or a string that may have a unit, as in the examples.
fn quantity(least: i64, most: i64, examples: &[&str]) -> Shape {
    let either = ObjectBuilder::new().schema_type(SchemaType::from_iter([Type::Number, Type::String]));
    either.minimum(Some(least)).maximum(Some(most)).examples(examples.iter().copied()).into()
}

pub fn named(name: &str) -> Shape {
    Ref::from_schema_name(name).into()
}

pub fn text() -> Shape {
    of_type(Type::String).max_length(Some(MAX_TEXT_BYTES)).into()
}

pub fn name() -> Shape {
    of_type(Type::String).min_length(Some(1)).max_length(Some(MAX_TEXT_BYTES)).into()
}

pub fn flag() -> Shape {
    of_type(Type::Boolean).into()
}

pub fn choice<'a>(names: impl IntoIterator<Item = &'a str>) -> Shape {
    of_type(Type::String).enum_values(Some(names)).into()
}

pub fn whole(least: i64, most: Option<i64>) -> Shape {
    of_type(Type::Integer).minimum(Some(least)).maximum(most).into()
}

pub fn amount(most_milli: u32) -> Shape {
    quantity(0, i64::from(most_milli / 1000), &["500m"])
}

pub fn memory(most_mib: u32) -> Shape {
    quantity(0, most_mib.into(), &["16Gi"])
}

pub fn count() -> Shape {
    quantity(0, MAX_RESOURCE_AMOUNT as i64, &["16Gi"])
}

pub fn time() -> Shape {
    quantity(-MAX_TIME_S, MAX_TIME_S, &["2024-03-31T14:05:00Z"])
}

pub fn duration() -> Shape {
    quantity(0, MAX_TIME_S, &["1h 30m"])
}

pub fn list(entry: Shape, most: Option<usize>) -> Shape {
    ArrayBuilder::new().items(entry).max_items(most).into()
}

/// An object whose keys are the caller's.
pub fn map(value: Shape, most: usize) -> Shape {
    of_type(Type::Object).additional_properties(Some(value)).max_properties(Some(most)).into()
}

pub fn anything() -> Shape {
    ObjectBuilder::new().schema_type(SchemaType::AnyValue).into()
}

pub fn any_object() -> Shape {
    of_type(Type::Object).into()
}

pub fn either(first: Shape, second: Shape) -> Shape {
    Schema::AnyOf(AnyOfBuilder::new().item(first).item(second).build()).into()
}

/// An object with no other members.
pub fn object(members: impl IntoIterator<Item = Member>, required: &[&str]) -> Shape {
    with_members(members, required).additional_properties(Some(AdditionalProperties::FreeForm(false))).into()
}

/// A job, whose other members are the features of the server's model.
pub fn with_features(members: impl IntoIterator<Item = Member>, required: &[&str]) -> Shape {
    let feature = described("A feature of the predictor's model. Any other member is refused.", text());
    with_members(members, required).additional_properties(Some(feature)).into()
}

fn with_members(members: impl IntoIterator<Item = Member>, required: &[&str]) -> ObjectBuilder {
    let object = members.into_iter().fold(of_type(Type::Object), |object, (name, shape)| object.property(name, shape));
    required.iter().fold(object, |object, &name| object.required(name))
}

pub fn with_example(example: serde_json::Value, mut shape: Shape) -> Shape {
    if let RefOr::T(Schema::Object(object)) = &mut shape {
        object.examples.push(example);
    }
    shape
}

pub fn described(words: &str, mut shape: Shape) -> Shape {
    match &mut shape {
        RefOr::Ref(reference) => reference.description = words.into(),
        RefOr::T(Schema::Object(object)) => object.description = Some(words.into()),
        RefOr::T(Schema::Array(array)) => array.description = Some(words.into()),
        RefOr::T(Schema::AnyOf(choices)) => choices.description = Some(words.into()),
        RefOr::T(_) => {}
    }
    shape
}
