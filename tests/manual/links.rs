//! Relative links and their anchors.

use std::path::Path;

use super::page::{Page, is_markdown};
use crate::support::CHECKOUT;

fn resolves(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').map_or((link, None), |(file, anchor)| (file, Some(anchor)));
    let target = if file.is_empty() { page.to_owned() } else { page.parent().unwrap().join(file) };
    let has = |anchor: &str| is_markdown(&target) && Page::read(&target).anchors.iter().any(|known| known == anchor);
    target.exists() && anchor.is_none_or(has)
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let mut broken = Vec::new();
    for page in Page::all() {
        let dead = page.links.iter().filter(|link| !link.contains("://") && !resolves(&page.path, link));
        broken.extend(dead.map(|link| format!("{}: {link}", page.path.display())));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = Page::read(&Path::new(CHECKOUT).join("README.md"));
    let is_linked = |page: &Page| readme.links.iter().any(|link| page.path.ends_with(link));
    let unlisted = Page::all().into_iter().filter(|page| page.path != readme.path && !is_linked(page));
    assert_eq!(Vec::from_iter(unlisted.map(|page| page.path.display().to_string())), [""; 0]);
}

#[test]
fn a_missing_file_or_anchor_does_not_resolve() {
    let page = Path::new(CHECKOUT).join("docs/reference/http.md");
    let links = ["#post-v1placements", "#nowhere", "formats.md#nowhere", "nowhere.md"];
    assert_eq!(links.map(|link| resolves(&page, link)), [true, false, false, false]);
}
