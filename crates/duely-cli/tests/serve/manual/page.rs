//! Reading the repository's Markdown.

use crate::rig::in_repository;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};
use std::fs;

pub(crate) struct Page {
    /// From the root of the repository.
    pub path: String,
    text: String,
}

pub(crate) struct Block {
    pub language: String,
    pub code: String,
    /// Whether `<!-- Not run by the tests: REASON -->` stands right before it.
    pub excused: bool,
}

impl Page {
    pub(crate) fn read(path: &str) -> Self {
        Self { path: path.into(), text: fs::read_to_string(in_repository(path)).unwrap() }
    }

    pub(crate) fn all() -> Vec<Self> {
        let entries = |folder: &str| -> Vec<String> {
            let entries = fs::read_dir(in_repository(folder)).unwrap();
            entries.map(|it| format!("{folder}{}", it.unwrap().file_name().display())).collect()
        };
        let mut paths = [entries(""), entries("docs/")].concat();
        paths.extend(entries("crates/").iter().flat_map(|it| entries(&format!("{it}/"))));
        paths.sort();
        paths.iter().filter(|path| path.ends_with(".md")).map(|path| Self::read(path)).collect()
    }

    pub(crate) fn events(&self) -> Parser<'_> {
        Parser::new_ext(&self.text, Options::ENABLE_TABLES)
    }

    pub(crate) fn blocks(&self) -> Vec<Block> {
        let mut events = self.events();
        let mut blocks = Vec::new();
        let mut excused = false;
        while let Some(event) = events.next() {
            match event {
                Event::Html(html) => excused = html.starts_with("<!-- Not run by the tests: "),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                    let language = info.split(',').next().unwrap().into();
                    let code = text_until_end(&mut events);
                    blocks.push(Block { language, code, excused: std::mem::take(&mut excused) });
                }
                Event::Start(_) => excused = false,
                _ => {}
            }
        }
        blocks
    }

    /// The blocks of one language.
    pub(crate) fn code(&self, language: &str) -> Vec<String> {
        self.blocks().into_iter().filter(|it| it.language == language).map(|it| it.code).collect()
    }
}

/// The plain text of the element that has just started.
pub(super) fn text_until_end(events: &mut Parser) -> String {
    let mut text = String::new();
    loop {
        match events.next().unwrap() {
            Event::Text(part) | Event::Code(part) => text += &part,
            Event::Start(_) => text += &text_until_end(events),
            Event::End(_) => return text,
            _ => {}
        }
    }
}
