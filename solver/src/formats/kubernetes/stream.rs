//! Reads `kubectl get -o json` one object at a time, since a large cluster's runs to gigabytes.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::catalogue::Kind;
use super::import::Import;
use crate::formats::import::Take;
use crate::formats::json::malformed;
use crate::formats::source::{Opened, in_file, unreadable};
use crate::model::limits::{MAX_JOBS, MAX_NODES};
use crate::model::{quoted, too_many};
use crate::{InputError, Result};

/// The API server stores no object above 1.5 MiB, and indentation makes it a few times that.
const MAX_OBJECT_BYTES: usize = 32 << 20;
/// With more objects than this that cannot be read, the file is refused.
const MAX_ODD_OBJECTS: usize = 1000;
const CHUNK_BYTES: u64 = 1 << 20;
/// No document of ours starts with any of these.
const FIRST_KEYS: [&str; 4] = ["\"apiVersion\"", "\"kind\"", "\"items\"", "\"metadata\""];

/// Whether a file that starts like this holds Kubernetes objects as JSON.
pub(in crate::formats) fn is_json_of_objects(head: &str) -> bool {
    let first_key = head.trim_start().strip_prefix('{').map(str::trim_start);
    first_key.is_some_and(|text| FIRST_KEYS.iter().any(|key| text.starts_with(key)))
}

#[derive(Deserialize)]
struct Typed {
    kind: Option<String>,
}

/// What can still be told of an object that cannot be read.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Outline {
    name: String,
    namespace: String,
    node_name: String,
    metadata: Option<Box<Outline>>,
    spec: Option<Box<Outline>>,
}

impl Import {
    /// Reads lists and single objects, one after another, and keeps the nodes, the pods or both.
    pub(in crate::formats) fn read(&mut self, file: Opened, take: Take) -> Result<()> {
        let name = file.name.clone();
        let reader = DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(file.into_reader());
        let mut input = Window { reader: Box::new(reader), bytes: Vec::new(), at: 0, line: 1, has_ended: false };
        let mut read_all = || {
            while input.peek()?.is_some() {
                self.read_document(&mut input, take)?;
            }
            if take != Take::Jobs && self.counts().0 == 0 {
                let remedy = "give the output of `kubectl get nodes,pods -A -o json`";
                return Err(InputError::new("missing_value", "it lists no node", remedy));
            }
            Ok(())
        };
        read_all().map_err(|error| in_file(Some(name), error))
    }

    /// The members besides `items` are put together again, in case they are one node or pod.
    fn read_document(&mut self, input: &mut Window, take: Take) -> Result<(), InputError> {
        let (mut object, mut kind, mut is_list, line) = (b"{".to_vec(), String::new(), false, input.line);
        input.for_each(b'{', b'}', |input| {
            let key = input.value(|key: String, raw, _| {
                object.extend(raw.iter().chain(b":"));
                Ok(key)
            })?;
            input.expect(b':')?;
            if key == "items" && input.peek()? == Some(b'[') {
                is_list = true;
                // The API server's own lists name their kind once, before the items.
                let listed = kind.strip_suffix("List").unwrap_or_default();
                return input.for_each(b'[', b']', |input| {
                    input.value(|item: Typed, raw, line| {
                        self.add_object(item.kind.as_deref().unwrap_or(listed), raw, line, take)
                    })
                });
            }
            is_list |= key == "items";
            input.value(|_: IgnoredAny, raw, line| {
                if key == "kind" {
                    kind = parse(raw, line)?;
                }
                object.extend(raw.iter().chain(b","));
                if object.len() > MAX_OBJECT_BYTES { Err(too_large(line)) } else { Ok(()) }
            })
        })?;
        object.pop_if(|last| *last == b',');
        object.push(b'}');
        if is_list { Ok(()) } else { self.add_object(&kind, &object, line, take) }
    }

    fn add_object(&mut self, kind: &str, raw: &[u8], line: u64, take: Take) -> Result<(), InputError> {
        let refuse = |error| Err(InputError { line: Some(line), ..error });
        let nameless =
            || InputError::new("missing_value", format!("the {kind} has no name"), "give kubectl's output unchanged");
        let added = match (kind, take, Kind::named(kind)) {
            ("Node", Take::Jobs, _) | ("Pod", Take::Nodes, _) => Ok(()),
            ("Node", ..) => parse::<super::Node>(raw, line)
                .and_then(|node| (!node.metadata.name.is_empty()).then(|| self.add_node(&node)).ok_or_else(nameless)),
            ("Pod", ..) => parse::<super::Pod>(raw, line)
                .and_then(|pod| (!pod.metadata.name.is_empty()).then(|| self.add_pod(&pod)).ok_or_else(nameless)),
            (.., Some(known)) => {
                known.parse(raw).map(|entry| self.add_entry(entry)).map_err(|error| fault(&error, line))
            }
            ("", ..) => {
                return refuse(InputError::new(
                    "missing_value",
                    "the object has no kind",
                    "give kubectl's output unchanged",
                ));
            }
            _ => {
                self.notes.add("object", &format!("of kind {}, left out", quoted(kind)), &format!("line {line}"));
                Ok(())
            }
        };
        if let Err(error) = added {
            self.add_odd(kind, raw, InputError { line: error.line.or(Some(line)), ..error })?;
        }
        match self.counts() {
            (nodes, _) if nodes > MAX_NODES => refuse(too_many("nodes", MAX_NODES)),
            (_, pods) if pods > MAX_JOBS => refuse(too_many("unfinished pods", MAX_JOBS)),
            _ => Ok(()),
        }
    }

    /// Warns of an object that cannot be read. Its node stays in the cluster, closed, since what is free there is unknown.
    fn add_odd(&mut self, kind: &str, raw: &[u8], error: InputError) -> Result<(), InputError> {
        let outline = serde_json::from_slice::<Outline>(raw).ok().filter(|_| self.odd_objects.len() < MAX_ODD_OBJECTS);
        let Some((metadata, spec)) =
            outline.and_then(|own| Some((own.metadata.filter(|own| !own.name.is_empty())?, own.spec)))
        else {
            return Err(error);
        };
        let node = if kind == "Node" {
            metadata.name.clone()
        } else {
            spec.filter(|_| kind == "Pod").map(|own| own.node_name).unwrap_or_default()
        };
        let outcome =
            if node.is_empty() { "is left out".into() } else { format!("{} takes no new pods", quoted(&node)) };
        let key = format!("{}/{}", metadata.namespace, metadata.name);
        self.odd_objects.push(format!(
            "{kind} {} cannot be read, and {outcome} (line {}: {})",
            quoted(key.trim_start_matches('/')),
            error.line.unwrap_or(0),
            error.cause
        ));
        if kind == "Node" {
            self.add_nodes(vec![crate::model::Node::new(node.as_str(), 0, 0)]);
        }
        self.closed_nodes.insert(node);
        Ok(())
    }
}

fn parse<T: DeserializeOwned>(raw: &[u8], first_line: u64) -> Result<T, InputError> {
    serde_json::from_slice(raw).map_err(|error| fault(&error, first_line))
}

fn fault(error: &serde_json::Error, first_line: u64) -> InputError {
    let mut fault = malformed(error);
    if error.is_data() {
        fault.code = "invalid_value";
        fault.cause = fault.cause.replacen("the JSON is malformed: ", "", 1).chars().take(200).collect();
        fault.remedy = "give kubectl's output unchanged".into();
    }
    InputError { line: Some(first_line + (error.line() as u64).saturating_sub(1)), ..fault }
}

fn too_large(line: u64) -> InputError {
    let cause = format!("an object is larger than {} MiB", MAX_OBJECT_BYTES >> 20);
    InputError { line: Some(line), ..InputError::new("limit_exceeded", cause, "give kubectl's output unchanged") }
}

/// The part of the file that is being read. `serde_json` is several times faster on a slice than on a reader.
struct Window {
    reader: Box<dyn Read>,
    bytes: Vec<u8>,
    at: usize,
    line: u64,
    has_ended: bool,
}

impl Window {
    /// Drops what has been read, and at least doubles the rest.
    fn fill(&mut self) -> Result<(), InputError> {
        self.bytes.drain(..std::mem::take(&mut self.at));
        let wanted = CHUNK_BYTES.max(self.bytes.len() as u64);
        let read =
            self.reader.by_ref().take(wanted).read_to_end(&mut self.bytes).map_err(|error| unreadable(&error))?;
        self.has_ended = (read as u64) < wanted;
        Ok(())
    }

    fn advance(&mut self, bytes: usize) {
        self.line += self.bytes[self.at..self.at + bytes].iter().filter(|&&byte| byte == b'\n').count() as u64;
        self.at += bytes;
    }

    /// The next byte that is not a space.
    fn peek(&mut self) -> Result<Option<u8>, InputError> {
        loop {
            self.advance(self.bytes[self.at..].iter().take_while(|byte| byte.is_ascii_whitespace()).count());
            if self.at < self.bytes.len() || self.has_ended {
                return Ok(self.bytes.get(self.at).copied());
            }
            self.fill()?;
        }
    }

    fn expect(&mut self, mark: u8) -> Result<(), InputError> {
        let (what, remedy) = match self.peek()? {
            Some(next) if next == mark => {
                self.advance(1);
                return Ok(());
            }
            Some(_) => (format!("expected `{}`", char::from(mark)), "correct it there"),
            None => ("it ends too soon".into(), "check that it is complete"),
        };
        let error = InputError::new("malformed_json", format!("the JSON is malformed: {what}"), remedy);
        Err(InputError { line: Some(self.line), ..error })
    }

    /// Visits each element of an array, or member of an object.
    fn for_each(
        &mut self,
        open: u8,
        close: u8,
        mut visit: impl FnMut(&mut Self) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        self.expect(open)?;
        let mut has_more = self.peek()? != Some(close);
        while has_more {
            visit(self)?;
            has_more = self.peek()? == Some(b',');
            self.advance(has_more.into());
        }
        self.expect(close)
    }

    /// Visits the next value, with its text and its first line.
    fn value<T: DeserializeOwned, R>(
        &mut self,
        visit: impl FnOnce(T, &[u8], u64) -> Result<R, InputError>,
    ) -> Result<R, InputError> {
        self.peek()?;
        loop {
            let rest = &self.bytes[self.at..];
            let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<T>();
            match values.next() {
                // A number that reaches the end of the window may go on.
                Some(Ok(value)) if self.has_ended || values.byte_offset() < rest.len() => {
                    let length = values.byte_offset();
                    let result = visit(value, &rest[..length], self.line);
                    self.advance(length);
                    return result;
                }
                Some(Err(error)) if self.has_ended || !is_cut_short(&error, rest) => {
                    return Err(fault(&error, self.line));
                }
                None if self.has_ended => self.expect(b'{')?,
                _ if rest.len() > MAX_OBJECT_BYTES => return Err(too_large(self.line)),
                _ => self.fill()?,
            }
        }
    }
}

/// A number that the window cuts after its point or exponent is called invalid, not unfinished.
fn is_cut_short(error: &serde_json::Error, text: &[u8]) -> bool {
    error.is_eof()
        || (error.is_syntax()
            && text.last().is_some_and(|last| b"-+.eE".contains(last))
            && text.len() <= MAX_OBJECT_BYTES)
}
