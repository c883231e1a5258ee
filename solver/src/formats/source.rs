//! A file's bytes as text, and positions in it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, WINDOWS_1252};

use crate::{Error, InputError, Result};

/// The largest file that any reader accepts.
pub(crate) const MAX_FILE_BYTES: u64 = 512 << 20;
const HEAD_BYTES: u64 = 4096;

/// How files that are often mistaken for text begin, with the remedy.
const BINARY_FORMATS: [(&[u8], &str, &str); 9] = [
    (b"PK\x03\x04", "a workbook or a ZIP archive", "save the sheet as CSV"),
    (b"\xD0\xCF\x11\xE0", "an Excel workbook", "save the sheet as CSV"),
    (b"\x1F\x8B", "compressed with gzip", "unpack it first"),
    (b"\xFD7zXZ\0", "compressed with xz", "unpack it first"),
    (b"BZh91AY&SY", "compressed with bzip2", "unpack it first"),
    (b"\x28\xB5\x2F\xFD", "compressed with zstd", "unpack it first"),
    (b"\x04\x22\x4D\x18", "compressed with lz4", "unpack it first"),
    (b"7z\xBC\xAF\x27\x1C", "a 7-Zip archive", "unpack it first"),
    (b"PAR1", "in Parquet format", "export it as CSV"),
];

/// The text of a file or of a request.
pub(crate) struct Source {
    pub text: String,
    name: Option<String>,
    encoding_guessed: bool,
    /// Its text is no longer what its name says.
    is_rewritten: bool,
}

impl Source {
    /// Reads a file, or standard input for `-`.
    pub fn read(path: &Path) -> Result<Self> {
        Opened::new(path)?.into_source()
    }

    /// The body of a request, which is always UTF-8.
    pub fn from_request(bytes: Vec<u8>) -> Result<Self> {
        let mut text = String::from_utf8(bytes).map_err(|error| {
            let cause = format!("byte {} is not UTF-8", error.utf8_error().valid_up_to());
            InputError::new("not_text", cause, "send JSON in UTF-8")
        })?;
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        Ok(Self::from_text(text))
    }

    /// Decodes UTF-8, or UTF-16 with a byte-order mark. Anything else is taken for Windows-1252.
    pub fn decode(mut bytes: Vec<u8>, name: Option<String>) -> Result<Self> {
        if let Some((_, what, remedy)) = BINARY_FORMATS.iter().find(|(magic, ..)| has_magic(&bytes, magic)) {
            return Err(in_file(name, InputError::new("not_text", format!("the file is {what}"), *remedy)));
        }
        let (text, encoding_guessed) = if Encoding::for_bom(&bytes).is_some() {
            let (text, _, malformed) = WINDOWS_1252.decode(&bytes);
            if malformed {
                let cause = "the text is not in the encoding that its byte-order mark names";
                return Err(in_file(name, InputError::new("not_text", cause, "save it as UTF-8")));
            }
            (text.into_owned(), false)
        } else {
            if bytes.iter().take(2).any(|&byte| byte == 0) {
                let cause = "the file is binary, or UTF-16 with no byte-order mark";
                return Err(in_file(name, InputError::new("not_text", cause, "save it as UTF-8")));
            }
            bytes.shrink_to_fit();
            match String::from_utf8(bytes) {
                Ok(text) => (text, false),
                Err(error) => (WINDOWS_1252.decode(error.as_bytes()).0.into_owned(), true),
            }
        };
        Ok(Self { text, name, encoding_guessed, is_rewritten: false })
    }

    /// Text that came from no file.
    pub fn from_text(text: impl Into<String>) -> Self {
        Self { text: text.into(), name: None, encoding_guessed: false, is_rewritten: false }
    }

    /// Replaces the text by the same content in another format.
    pub fn rewrite(&mut self, text: String) {
        (self.text, self.is_rewritten) = (text, true);
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Whether this is JSON and not a table.
    pub fn is_json(&self) -> bool {
        let text = self.text.trim_start();
        let opens_list = text.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['{', ']']));
        let named_json = self.name.as_ref().is_some_and(|name| name.to_ascii_lowercase().ends_with(".json"));
        text.starts_with('{') || opens_list || named_json && !self.is_rewritten
    }

    /// The warning that the encoding earns, if any.
    pub fn encoding_warning(&self) -> Option<String> {
        self.encoding_guessed.then(|| self.warning("not UTF-8, so read as Windows-1252; check the names"))
    }

    /// A warning that names the file.
    pub fn warning(&self, text: &str) -> String {
        self.name.as_ref().map_or_else(|| text.to_owned(), |name| format!("{name}: {text}"))
    }

    /// An error about the whole file.
    pub fn error(&self, error: InputError) -> Error {
        in_file(self.name.clone(), error)
    }

    /// An error on the line that holds this byte.
    pub fn error_at(&self, offset: usize, column: Option<String>, mut error: InputError) -> Error {
        error.line = Some(self.line_of(offset));
        error.column = column;
        self.error(error)
    }

    /// The line, from 1, that holds this byte. It counts from the start, so keep it for errors.
    pub fn line_of(&self, offset: usize) -> u64 {
        let bytes = self.text.as_bytes();
        let ends_line = |&at: &usize| bytes[at] == b'\n' || (bytes[at] == b'\r' && bytes.get(at + 1) != Some(&b'\n'));
        1 + (0..offset.min(bytes.len())).filter(ends_line).count() as u64
    }
}

/// The fourth byte of bzip2's is its level.
fn has_magic(bytes: &[u8], magic: &[u8]) -> bool {
    let agrees = |(at, byte): (usize, &u8)| bytes.get(at) == Some(byte) || at == 3 && magic.starts_with(b"BZh");
    magic.iter().enumerate().all(agrees)
}

/// A file, or standard input, of which only the start has been read.
pub(super) struct Opened {
    /// For messages.
    pub name: String,
    head: Vec<u8>,
    rest: Box<dyn Read>,
    size: u64,
}

impl Opened {
    pub fn new(path: &Path) -> Result<Self> {
        let is_standard = path == Path::new("-");
        let name = if is_standard { "standard input".into() } else { path.display().to_string() };
        let open = || -> io::Result<(Box<dyn Read>, u64)> {
            if is_standard {
                return Ok((Box::new(io::stdin()), 0));
            }
            let file = File::open(path)?;
            let size = file.metadata()?.len();
            Ok((Box::new(file), size))
        };
        let mut head = Vec::new();
        let opened = open().and_then(|(mut rest, size)| {
            rest.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
            Ok((rest, size))
        });
        match opened {
            Ok((rest, size)) => Ok(Self { name, head, rest, size }),
            Err(error) => Err(in_file(Some(name), unreadable(&error))),
        }
    }

    /// A file that was uploaded.
    pub fn of_bytes(name: String, mut head: Vec<u8>) -> Self {
        let (size, rest) = (head.len() as u64, head.split_off(head.len().min(HEAD_BYTES as usize)));
        Self { name, head, rest: Box::new(io::Cursor::new(rest)), size }
    }

    /// Enough of its text to tell its kind.
    pub fn head(&self) -> String {
        WINDOWS_1252.decode(&self.head).0.into_owned()
    }

    pub fn into_reader(self) -> impl Read {
        io::Cursor::new(self.head).chain(self.rest)
    }

    pub fn into_source(self) -> Result<Source> {
        let (bytes, name) = self.into_bytes()?;
        Source::decode(bytes, Some(name))
    }

    fn into_bytes(self) -> Result<(Vec<u8>, String)> {
        let (name, size, mut bytes) = (self.name.clone(), self.size, Vec::new());
        if size <= MAX_FILE_BYTES {
            bytes.reserve_exact(size as usize);
            let read = self.into_reader().take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes);
            read.map_err(|error| in_file(Some(name.clone()), unreadable(&error)))?;
        }
        if size.max(bytes.len() as u64) > MAX_FILE_BYTES {
            let cause = format!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20);
            return Err(in_file(Some(name), InputError::new("limit_exceeded", cause, "split it")));
        }
        Ok((bytes, name))
    }
}

/// A file's bytes, and its name for messages.
pub(super) fn read_file(path: &Path) -> Result<(Vec<u8>, String)> {
    Opened::new(path)?.into_bytes()
}

pub(super) fn unreadable(error: &io::Error) -> InputError {
    InputError::new("unreadable_file", format!("the file cannot be read: {error}"), "check the path")
}

pub(super) fn in_file(name: Option<String>, mut error: InputError) -> Error {
    error.file = name;
    error.into()
}

/// What a reader found, and what its user should be told.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Loaded<T> {
    /// The content.
    pub value: T,
    /// Such as an unknown column.
    pub warnings: Vec<String>,
}
