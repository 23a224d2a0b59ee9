use super::Page;
use super::page::text_until_end;
use crate::rig::in_repository;
use pulldown_cmark::{Event, Tag};
use std::path::Path;

/// The anchors that GitHub gives to a page's headings.
fn anchors(page: &Page) -> Vec<String> {
    let mut events = page.events();
    let mut anchors = Vec::new();
    while let Some(event) = events.next() {
        if let Event::Start(Tag::Heading { .. }) = event {
            let mut anchor = text_until_end(&mut events).to_lowercase().replace(' ', "-");
            anchor.retain(|it| it.is_alphanumeric() || "-_".contains(it));
            anchors.push(anchor);
        }
    }
    anchors
}

fn resolves(page: &Page, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let path = match file {
        "" => page.path.clone(),
        _ => Path::new(&page.path).with_file_name(file).display().to_string(),
    };
    in_repository(&path).exists()
        && (anchor.is_empty() || anchors(&Page::read(&path)).iter().any(|it| it == anchor))
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in Page::all() {
        for event in page.events() {
            if let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
                && !dest_url.contains("://")
                && !resolves(&page, &dest_url)
            {
                broken.push(format!("{}: {dest_url}", page.path));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
