//! What an import needs to know of an XML document: its encoding, and the text of a field.

use std::{collections::BTreeSet, sync::LazyLock};

use anyhow::{Context, Result, ensure};
use encoding_rs::Encoding;
use regex::bytes::Regex;
use roxmltree::{Document, Node, ParsingOptions};

static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^<\?xml\s[^>]*?encoding\s*=\s*["']([\w.:-]+)["']"#).expect("the pattern is well formed")
});

/// The encoding that the document's declaration names.
pub(crate) fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    Encoding::for_label_no_replacement(&DECLARATION.captures(bytes)?[1])
}

/// The text of the element or attribute at a dotted path. The path begins at the least depth at which it is found.
pub(super) fn field(text: &str, path: &str) -> Result<Option<String>> {
    let document = Document::parse_with_options(text, ParsingOptions { allow_dtd: true, ..ParsingOptions::default() })
        .context("neither a JSON object nor XML")?;
    let mut level = vec![document.root()];
    while !level.is_empty() {
        let found = BTreeSet::from_iter(level.iter().flat_map(|&node| texts_at(node, path)));
        ensure!(found.len() < 2, "it has several `{path}`; give the path to one, with dots");
        if let Some(text) = found.first() {
            return Ok(Some((*text).into()));
        }
        level = level.iter().flat_map(Node::children).filter(Node::is_element).collect();
    }
    Ok(None)
}

fn texts_at<'a>(node: Node<'a, '_>, path: &str) -> Vec<&'a str> {
    let (name, rest) = path.split_once('.').map_or((path, None), |(name, rest)| (name, Some(rest)));
    let children = node.children().filter(|child| child.tag_name().name() == name);
    match rest {
        Some(rest) => children.flat_map(|child| texts_at(child, rest)).collect(),
        None => children.filter_map(|child| child.text()).chain(node.attribute(name)).map(str::trim).collect(),
    }
}
