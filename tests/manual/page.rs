//! What the tests need of a page of Markdown.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::support::CHECKOUT;

const NOT_RUN: &str = "<!-- not run: ";

#[derive(Default)]
pub struct Page {
    pub path: PathBuf,
    pub blocks: Vec<Block>,
    pub links: Vec<String>,
    pub anchors: Vec<String>,
}

pub struct Block {
    pub line: usize,
    pub language: String,
    pub text: String,
    /// A comment right above it says why it is not run.
    pub is_marked: bool,
}

impl Page {
    pub fn all() -> Vec<Self> {
        let docs = files_under(&Path::new(CHECKOUT).join("docs")).into_iter();
        let readmes = ["README.md", "datasets/README.md"].map(|name| Path::new(CHECKOUT).join(name));
        docs.chain(readmes).filter(|path| is_markdown(path)).map(|path| Self::read(&path)).collect()
    }

    pub fn read(path: &Path) -> Self {
        Self { path: path.canonicalize().unwrap(), ..Self::parse(&fs::read_to_string(path).unwrap()) }
    }

    pub fn parse(markdown: &str) -> Self {
        let mut page = Self::default();
        let mut text = String::new();
        for (event, range) in Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    // An indented block holds a formula.
                    let language =
                        if let CodeBlockKind::Fenced(name) = kind { name.to_string() } else { "text".into() };
                    let above = &markdown[..range.start];
                    let is_marked = above.trim_end().lines().last().is_some_and(|line| line.starts_with(NOT_RUN));
                    page.blocks.push(Block {
                        line: above.lines().count() + 1,
                        language,
                        text: String::new(),
                        is_marked,
                    });
                }
                Event::Text(part) | Event::Code(part) => text.push_str(&part),
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::End(TagEnd::CodeBlock) => page.blocks.last_mut().unwrap().text.clone_from(&text),
                _ => {}
            }
        }
        page
    }
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

pub fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
}
