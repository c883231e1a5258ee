//! The members of a JSON object, by name.

use super::json::Json;
use super::quantity::{self, Notation, Rounding, Unit};
use crate::{InputError, Result};

type Parse<T> = fn(&str) -> Result<T, InputError>;

/// The members of an object that has too many names to take apart by position.
pub(super) struct Members<'a>(Vec<(&'static str, Json<'a>)>);

impl<'a> Members<'a> {
    pub fn of(object: Option<Json<'a>>, names: &[&'static str]) -> Result<Self> {
        let mut members = Vec::new();
        if let Some(object) = object {
            object.for_each_member(names, |index, value| members.push((names[index], value)))?;
        }
        Ok(Self(members))
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|member| member.0)
    }

    pub fn get(&self, name: &str) -> Option<Json<'a>> {
        self.0.iter().find(|member| member.0 == name).map(|member| member.1)
    }

    pub fn scalar<T>(&self, name: &str, parse: Parse<T>) -> Result<Option<T>> {
        scalar(self.get(name), parse)
    }

    /// Sets `field` if the member is there.
    pub fn update<T>(&self, field: &mut T, name: &str, parse: Parse<T>) -> Result<()> {
        if let Some(value) = self.scalar(name, parse)? {
            *field = value;
        }
        Ok(())
    }
}

pub(super) fn scalar<T>(value: Option<Json<'_>>, parse: Parse<T>) -> Result<Option<T>> {
    value.map(|value| value.scalar(parse)).transpose()
}

pub(super) fn whole_number<T: TryFrom<u64>>(text: &str) -> Result<T, InputError> {
    let number = quantity::parse(text, Unit::Count, Rounding::Up, Notation::Strict)?;
    T::try_from(number)
        .map_err(|_| InputError::new("invalid_option", format!("{number} is too large"), "give a smaller number"))
}
