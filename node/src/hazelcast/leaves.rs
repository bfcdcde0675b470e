//! YAML and XML as one list of paths with values.
//!
//! `<map name="a"><eviction size="5"/></map>` and `map: {a: {eviction: {size: 5}}}` both give `map/a/eviction/size`.
//! Each section also gives a leaf with no value, before its own, since an empty one has a meaning too.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use roxmltree::{Document, Node};
use yaml_rust2::{Event, Yaml, YamlLoader, parser::Parser};

use super::STRUCTURES;

/// Real files have a few hundred leaves, a few levels deep.
const MAX_BYTES: usize = 4 << 20;
const MAX_DEPTH: usize = 32;
/// A small file can stand for much more: each leaf repeats the names above it, and each alias its anchor.
const MAX_EXPANDED: usize = 32 << 20;
/// About what a node or a name takes, besides its text.
const OVERHEAD: usize = 128;
/// Besides the structures, these show that YAML without the root `hazelcast` is a member's.
const SECTIONS: [&str; 5] = ["cluster-name", "network", "persistence", "lite-member", "import"];
const NOT_A_MEMBERS: &str = "it does not begin with `hazelcast`, as a member's configuration does";

pub(crate) struct Leaf {
    pub(super) path: Vec<String>,
    pub(super) value: String,
}

#[derive(Default)]
struct Leaves {
    all: Vec<Leaf>,
    expanded: Expanded,
}

/// How many bytes the file would take with every name and alias written out.
#[derive(Default)]
struct Expanded(usize);

pub(crate) fn of(text: &str) -> Result<Vec<Leaf>> {
    ensure!(text.len() <= MAX_BYTES, "it is longer than {MAX_BYTES} bytes");
    let text = text.trim_start_matches('\u{feff}');
    let mut leaves = Leaves::default();
    if text.trim_start().starts_with('<') {
        let document = Document::parse(text.trim_start())?;
        ensure!(document.root_element().has_tag_name("hazelcast"), NOT_A_MEMBERS);
        document.root_element().children().try_for_each(|child| walk_xml(child, &[], &mut leaves))?;
    } else {
        check_yaml(text)?;
        let documents = YamlLoader::load_from_str(text)?;
        let document = documents.first().context(NOT_A_MEMBERS)?;
        let has = |name: &str| !document[name].is_badvalue();
        ensure!(has("hazelcast") || STRUCTURES.into_iter().chain(SECTIONS).any(has), NOT_A_MEMBERS);
        walk_yaml(if has("hazelcast") { &document["hazelcast"] } else { document }, &[], &mut leaves)?;
    }
    Ok(leaves.all)
}

impl Leaves {
    fn add(&mut self, path: &[&str], value: &str) -> Result<()> {
        self.expanded.add(path.iter().chain([&value]).map(|text| OVERHEAD + text.len()).sum())?;
        // Hazelcast reads its own words in any case, but not the names of structures.
        let is_of_a_structure = path.first().is_some_and(|kind| STRUCTURES.contains(&&*kind.to_lowercase()));
        let spelt = |(depth, name): (usize, &&str)| {
            if is_of_a_structure && depth == 1 { (*name).into() } else { name.to_lowercase() }
        };
        self.all.push(Leaf { path: path.iter().enumerate().map(spelt).collect(), value: value.trim().into() });
        Ok(())
    }
}

impl Expanded {
    fn add(&mut self, bytes: usize) -> Result<()> {
        self.0 += bytes;
        ensure!(self.0 <= MAX_EXPANDED, "written out in full, it would take more than {} MiB", MAX_EXPANDED >> 20);
        Ok(())
    }
}

fn walk_xml(node: Node<'_, '_>, above: &[&str], leaves: &mut Leaves) -> Result<()> {
    if !node.is_element() {
        return Ok(());
    }
    ensure!(above.len() < MAX_DEPTH, "it is nested more than {MAX_DEPTH} deep");
    let tag = node.tag_name().name();
    let name =
        node.attribute("name").map(str::trim).or((above.is_empty() && STRUCTURES.contains(&tag)).then_some("default"));
    let path = Vec::from_iter(above.iter().copied().chain([tag]).chain(name));
    let text: String = node.children().filter(Node::is_text).filter_map(|child| child.text()).collect();
    leaves.add(&path, &text)?;
    for attribute in node.attributes().filter(|attribute| attribute.name() != "name") {
        leaves.add(&[&path[..], &[attribute.name()]].concat(), attribute.value())?;
    }
    node.children().try_for_each(|child| walk_xml(child, &path, leaves))
}

struct YamlNode {
    /// Zero if the node has no anchor.
    anchor: usize,
    /// The expanded size of all that came before the node.
    start: usize,
}

/// Bounds the depth and the expanded size before the file is loaded. The loader recurses, and copies an anchor's node
/// once for itself and once for each alias.
fn check_yaml(text: &str) -> Result<()> {
    let mut parser = Parser::new_from_str(text);
    let mut expanded = Expanded::default();
    let mut sizes = BTreeMap::new();
    // The collections that have begun and not yet ended.
    let mut open = Vec::new();
    loop {
        let start = expanded.0;
        expanded.add(OVERHEAD)?;
        let ended = match parser.next_token()?.0 {
            Event::StreamEnd => return Ok(()),
            Event::MappingStart(anchor, _) | Event::SequenceStart(anchor, _) => {
                open.push(YamlNode { anchor, start });
                ensure!(open.len() <= MAX_DEPTH, "it is nested more than {MAX_DEPTH} deep");
                None
            }
            Event::MappingEnd | Event::SequenceEnd => open.pop(),
            Event::Scalar(value, _, anchor, _) => {
                expanded.add(value.len()).map(|()| Some(YamlNode { anchor, start }))?
            }
            Event::Alias(anchor) => {
                ensure!(open.iter().all(|node| node.anchor == 0), "an alias within an anchor is not supported");
                expanded.add(sizes.get(&anchor).copied().unwrap_or(0)).map(|()| None)?
            }
            _ => None,
        };
        if let Some(YamlNode { anchor: anchor @ 1.., start }) = ended {
            sizes.insert(anchor, expanded.0 - start);
            expanded.add(expanded.0 - start)?;
        }
    }
}

fn walk_yaml(node: &Yaml, path: &[&str], leaves: &mut Leaves) -> Result<()> {
    match node {
        Yaml::Hash(entries) => {
            leaves.add(path, "")?;
            // A mapping's own keys come after those that `<<` merges in, and so win.
            let (merged, own): (Vec<_>, Vec<_>) = entries.iter().partition(|(key, _)| key.as_str() == Some("<<"));
            merged.into_iter().try_for_each(|(_, value)| walk_yaml(value, path, leaves))?;
            own.into_iter().try_for_each(|(key, value)| {
                let key = scalar(key);
                walk_yaml(value, &Vec::from_iter(path.iter().copied().chain(key.as_deref())), leaves)
            })
        }
        Yaml::Array(items) => items.iter().try_for_each(|item| walk_yaml(item, path, leaves)),
        other => leaves.add(path, &scalar(other).unwrap_or_default()),
    }
}

fn scalar(node: &Yaml) -> Option<String> {
    match node {
        Yaml::String(text) | Yaml::Real(text) => Some(text.clone()),
        Yaml::Integer(number) => Some(number.to_string()),
        Yaml::Boolean(switch) => Some(switch.to_string()),
        _ => None,
    }
}
