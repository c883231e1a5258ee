//! JSON values that remember where they stand, so that numbers stay exact and errors have a position.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::source::Source;
use crate::model::{quoted, too_many};
use crate::{Error, InputError, Result};

/// More members than any object with fixed names has.
const MAX_MEMBERS: usize = 64;

/// One well-formed value inside a source.
#[derive(Clone, Copy)]
pub(super) struct Json<'a> {
    source: &'a Source,
    /// The value as it is written.
    pub raw: &'a str,
}

impl<'a> Json<'a> {
    /// Checks the syntax of the whole source.
    pub fn parse(source: &'a Source) -> Result<Self> {
        match serde_json::from_str::<&RawValue>(&source.text) {
            Ok(value) => Ok(Self { source, raw: value.get() }),
            Err(error) => {
                let mut fault = malformed(&error);
                fault.remedy = remedy_for_slip(&source.text, &error).map_or(fault.remedy, str::to_owned);
                if has_a_value_on_each_line(&source.text) {
                    fault.cause = "the text is in JSON Lines format, with one value on each line".into();
                    fault.remedy = "make one array of them, as `jq --slurp .` does".into();
                }
                fault.line = Some(error.line() as u64);
                fault.column = Some(error.column().max(1).to_string());
                Err(source.error(fault))
            }
        }
    }

    pub fn is_object(self) -> bool {
        self.raw.starts_with('{')
    }

    /// A string's content, or a number or boolean as written.
    pub fn text(self) -> Result<Cow<'a, str>> {
        match self.raw.as_bytes()[0] {
            b'"' if !self.raw.contains('\\') => Ok(Cow::Borrowed(&self.raw[1..self.raw.len() - 1])),
            b'"' => serde_json::from_str(self.raw).map(Cow::Owned).map_err(|error| self.error(malformed(&error))),
            b'{' | b'[' | b'n' => Err(self.wrong_type("a string or a number")),
            _ => Ok(Cow::Borrowed(self.raw)),
        }
    }

    /// A single value, read by `parse`.
    pub fn scalar<T>(self, parse: fn(&str) -> Result<T, InputError>) -> Result<T> {
        parse(&self.text()?).map_err(|error| self.error(error))
    }

    /// The elements of an array of at most `limit` `things`.
    pub fn elements(self, things: &str, limit: usize) -> Result<Vec<Self>> {
        if !self.raw.starts_with('[') {
            return Err(self.wrong_type(&format!("an array of {things}")));
        }
        let elements = self.children(limit + 1)?;
        match elements.get(limit) {
            Some(extra) => Err(extra.error(too_many(things, limit))),
            None => Ok(elements),
        }
    }

    /// The keys and values of an object of at most `limit` `things`.
    pub fn entries(self, things: &str, limit: usize) -> Result<impl Iterator<Item = (Self, Self)> + use<'a>> {
        if !self.is_object() {
            return Err(self.wrong_type("an object"));
        }
        let children = self.children(2 * (limit + 1))?;
        if let Some(extra) = children.get(2 * limit) {
            return Err(extra.error(too_many(things, limit)));
        }
        let mut children = children.into_iter();
        Ok(std::iter::from_fn(move || children.next().zip(children.next())))
    }

    /// Visits each member that is not null, with its position in `names`. Other or repeated names are errors.
    pub fn for_each_member(self, names: &[&str], mut visit: impl FnMut(usize, Self)) -> Result<()> {
        let mut seen = [false; MAX_MEMBERS];
        for (key, value) in self.entries("fields", MAX_MEMBERS)? {
            let name = key.text()?;
            let Some(index) = names.iter().position(|known| *known == name) else {
                let cause = format!("there is no field {}", quoted(&name));
                return Err(key.error(InputError::new("unknown_field", cause, format!("use {}", names.join(", ")))));
            };
            if std::mem::replace(&mut seen[index], true) {
                return Err(key.error(InputError::new(
                    "duplicate_field",
                    format!("{name} is given twice"),
                    "keep one",
                )));
            }
            if value.raw != "null" {
                visit(index, value);
            }
        }
        Ok(())
    }

    /// The members of an object, in the order of `names`.
    pub fn members<const N: usize>(self, names: [&str; N]) -> Result<[Option<Self>; N]> {
        let mut members = [None; N];
        self.for_each_member(&names, |index, value| members[index] = Some(value))?;
        Ok(members)
    }

    /// One member of an object, whatever the others are.
    pub fn member(self, name: &str) -> Result<Option<Self>> {
        Ok(self
            .entries("fields", MAX_MEMBERS)?
            .find(|(key, _)| key.text().is_ok_and(|key| key == name))
            .map(|entry| entry.1))
    }

    /// The error for a member that this object must have.
    pub fn missing(self, name: &str) -> Error {
        self.error(InputError::new("missing_value", format!("{name} is missing or empty"), "add it"))
    }

    /// The error with this value's line and column, and its path before the cause.
    pub fn error(self, mut error: InputError) -> Error {
        let offset = self.offset();
        let before = &self.source.text[..offset];
        let column = 1 + before.chars().rev().take_while(|c| !matches!(c, '\n' | '\r')).count();
        let path = self.path();
        if !path.is_empty() {
            error.cause = format!("{path}: {}", error.cause);
        }
        self.source.error_at(offset, Some(column.to_string()), error)
    }

    fn offset(self) -> usize {
        self.raw.as_ptr().addr() - self.source.text.as_ptr().addr()
    }

    /// Such as `jobs[3].cpu`. It reads the source up to this value, so it is for errors only.
    fn path(self) -> String {
        enum Step<'t> {
            Index(usize),
            Key(&'t str),
        }
        let text = &self.source.text[..self.offset()];
        let mut steps = Vec::new();
        let (mut string_start, mut escaped) = (None, false);
        for (at, byte) in text.bytes().enumerate() {
            match (string_start, byte, steps.last_mut()) {
                (Some(_), ..) if std::mem::take(&mut escaped) => {}
                (Some(_), b'\\', _) => escaped = true,
                (Some(start), b'"', step) => {
                    if let Some(Step::Key(key @ "")) = step {
                        *key = &text[start..at];
                    }
                    string_start = None;
                }
                (None, b'"', _) => string_start = Some(at + 1),
                (None, b'[', _) => steps.push(Step::Index(0)),
                (None, b'{', _) => steps.push(Step::Key("")),
                (None, b']' | b'}', _) => drop(steps.pop()),
                (None, b',', Some(Step::Index(index))) => *index += 1,
                (None, b',', Some(Step::Key(key))) => *key = "",
                _ => {}
            }
        }
        let path: String = (steps.iter())
            .map(|step| match step {
                Step::Index(index) => format!("[{index}]"),
                Step::Key("") => String::new(),
                Step::Key(key) => format!(".{}", quoted(key).trim_matches('"')),
            })
            .collect();
        path.trim_start_matches('.').to_owned()
    }

    fn wrong_type(self, expected: &str) -> Error {
        let found = match self.raw.as_bytes()[0] {
            b'{' => "an object",
            b'[' => "an array",
            b'"' => "a string",
            b'n' => "null",
            b't' | b'f' => "a boolean",
            _ => "a number",
        };
        self.error(InputError::new("wrong_type", format!("the value is {found}"), format!("give {expected}")))
    }

    /// The first `most` elements of an array, or keys and values of an object.
    fn children(self, most: usize) -> Result<Vec<Self>> {
        let visitor = Children { source: self.source, most };
        serde_json::Deserializer::from_str(self.raw)
            .deserialize_any(visitor)
            .map_err(|error| self.error(malformed(&error)))
    }
}

pub(super) fn malformed(error: &serde_json::Error) -> InputError {
    let text = error.to_string();
    let what = text.rsplit_once(" at line ").map_or(text.as_str(), |(what, _)| what);
    let remedy = if error.is_eof() { "check that it is complete" } else { "correct it there" };
    InputError::new("malformed_json", format!("the JSON is malformed: {what}"), remedy)
}

fn has_a_value_on_each_line(text: &str) -> bool {
    let first_lines = text.lines().filter(|line| !line.trim().is_empty()).take(2);
    first_lines.filter(|line| serde_json::from_str::<IgnoredAny>(line).is_ok()).count() == 2
}

/// What people write into JSON by hand, and the parser reports only as an unexpected character.
fn remedy_for_slip(text: &str, error: &serde_json::Error) -> Option<&'static str> {
    let line_start: usize = text.split_inclusive('\n').take(error.line().checked_sub(1)?).map(str::len).sum();
    let (before, rest) = text.split_at_checked(line_start + error.column().checked_sub(1)?)?;
    match rest.chars().next().filter(|_| error.is_syntax())? {
        '/' | '#' => Some("remove the comment, since JSON has none"),
        '`' => Some("remove the Markdown fence"),
        '\'' | '“' | '”' => Some("use straight double quotes"),
        '}' | ']' if before.trim_end().ends_with(',') => Some("remove the comma before this bracket"),
        _ => None,
    }
}

struct Children<'a> {
    source: &'a Source,
    most: usize,
}

impl<'a> Visitor<'a> for Children<'a> {
    type Value = Vec<Json<'a>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array or an object")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut elements: A) -> Result<Self::Value, A::Error> {
        let mut children = Vec::new();
        while let Some(element) = elements.next_element::<&RawValue>()? {
            children.push(Json { source: self.source, raw: element.get() });
            if children.len() >= self.most {
                IgnoredAny.visit_seq(elements)?;
                break;
            }
        }
        Ok(children)
    }

    fn visit_map<A: MapAccess<'a>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut children = Vec::with_capacity(16);
        while let Some((key, value)) = entries.next_entry::<&RawValue, &RawValue>()? {
            children.extend([key, value].map(|child| Json { source: self.source, raw: child.get() }));
            if children.len() >= self.most {
                IgnoredAny.visit_map(entries)?;
                break;
            }
        }
        Ok(children)
    }
}
