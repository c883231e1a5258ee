//! Reads `kubectl get -o yaml` by way of the JSON that it stands for.

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::formats::source::{Opened, Source};
use crate::{InputError, Result};

/// An item is text as soon as it has been read, since a tree takes many times the room.
struct Item(String);

#[derive(Deserialize)]
struct Document {
    items: Option<Vec<Item>>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl<'de> Deserialize<'de> for Item {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Value::deserialize(input).map(|value| Self(value.to_string()))
    }
}

/// Whether a file that starts like this holds Kubernetes objects as YAML.
pub(in crate::formats) fn is_yaml_of_objects(head: &str) -> bool {
    let first = head
        .split(['\n', '\r'])
        .map(str::trim)
        .find(|line| !line.is_empty() && *line != "---" && !line.starts_with('#'));
    first.is_some_and(|line| ["apiVersion:", "kind:", "items:", "metadata:"].iter().any(|key| line.starts_with(key)))
}

/// With one object on each line.
pub(in crate::formats) fn as_json(source: &Source) -> Result<Opened> {
    // The file's size bounds the work, and the parser has its own limit on aliases.
    let options = serde_saphyr::options! { budget: None, strict_booleans: true, with_snippet: false };
    let documents: Vec<Document> =
        serde_saphyr::from_multiple_with_options(&source.text, options).map_err(|error| {
            let cause = format!("the YAML is malformed: {}", error.to_string().chars().take(200).collect::<String>());
            source.error(InputError {
                line: error.location().map(|at| at.line()),
                ..InputError::new("malformed_yaml", cause, "give kubectl's output unchanged")
            })
        })?;
    let mut json = String::new();
    for Document { items, others } in documents {
        json += &match items {
            Some(items) => format!(
                r#"{{"kind":{},"items":[{}]}}"#,
                others.get("kind").unwrap_or(&"List".into()),
                Vec::from_iter(items.into_iter().map(|item| item.0)).join(",\n")
            ),
            None => Value::Object(others).to_string(),
        };
        json.push('\n');
    }
    Ok(Opened::of_bytes(format!("{} (as JSON)", source.name().unwrap_or_default()), json.into_bytes()))
}
