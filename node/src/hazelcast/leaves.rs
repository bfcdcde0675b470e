//! YAML and XML as one list of paths with values.
//!
//! `<map name="a"><eviction size="5"/></map>` and `map: {a: {eviction: {size: 5}}}` both give `map/a/eviction/size`.

use anyhow::{Context, Result, ensure};
use roxmltree::{Document, Node};
use yaml_rust2::{Event, Yaml, YamlLoader, parser::Parser};

/// Real files have a few hundred leaves, a few levels deep.
const MAX_BYTES: usize = 4 << 20;
const MAX_DEPTH: usize = 32;
const MAX_ALIASES: usize = 256;
const NOT_A_MEMBERS: &str = "it does not begin with `hazelcast`, as a member's configuration does";

pub(super) struct Leaf {
    pub(super) path: Vec<String>,
    pub(super) value: String,
}

pub(super) fn of(text: &str) -> Result<Vec<Leaf>> {
    ensure!(text.len() <= MAX_BYTES, "it is longer than {MAX_BYTES} bytes");
    let (text, mut leaves) = (text.trim_start_matches('\u{feff}'), Vec::new());
    if text.trim_start().starts_with('<') {
        let document = Document::parse(text.trim_start())?;
        ensure!(document.root_element().has_tag_name("hazelcast"), NOT_A_MEMBERS);
        document.root_element().children().try_for_each(|child| walk_xml(child, &[], &mut leaves))?;
    } else {
        check_yaml(text)?;
        let documents = YamlLoader::load_from_str(text)?;
        let root = documents.first().map(|document| &document["hazelcast"]).filter(|root| !root.is_badvalue());
        walk_yaml(root.context(NOT_A_MEMBERS)?, &[], &mut leaves);
    }
    Ok(leaves)
}

fn walk_xml(node: Node<'_, '_>, above: &[String], leaves: &mut Vec<Leaf>) -> Result<()> {
    if !node.is_element() {
        return Ok(());
    }
    ensure!(above.len() < MAX_DEPTH, "it is nested more than {MAX_DEPTH} deep");
    let own = [Some(node.tag_name().name()), node.attribute("name")].into_iter().flatten().map(String::from);
    let path = Vec::from_iter(above.iter().cloned().chain(own));
    for attribute in node.attributes().filter(|attribute| attribute.name() != "name") {
        leaves.push(Leaf { path: [&path[..], &[attribute.name().into()]].concat(), value: attribute.value().into() });
    }
    let text: String = node.children().filter(Node::is_text).filter_map(|child| child.text()).collect();
    leaves.extend((!text.trim().is_empty()).then(|| Leaf { path: path.clone(), value: text.trim().into() }));
    node.children().try_for_each(|child| walk_xml(child, &path, leaves))
}

/// The loader recurses, and copies what each alias names.
fn check_yaml(text: &str) -> Result<()> {
    let (mut parser, mut anchors, mut aliases) = (Parser::new_from_str(text), Vec::new(), 0);
    loop {
        match parser.next_token()?.0 {
            Event::StreamEnd => return Ok(()),
            Event::MappingStart(anchor, _) | Event::SequenceStart(anchor, _) => anchors.push(anchor),
            Event::MappingEnd | Event::SequenceEnd => _ = anchors.pop(),
            Event::Alias(_) => {
                aliases += 1;
                ensure!(anchors.iter().all(|&anchor| anchor == 0), "an alias within an anchor is not supported");
            }
            _ => {}
        }
        ensure!(anchors.len() <= MAX_DEPTH, "it is nested more than {MAX_DEPTH} deep");
        ensure!(aliases <= MAX_ALIASES, "it has more than {MAX_ALIASES} aliases");
    }
}

fn walk_yaml(node: &Yaml, path: &[String], leaves: &mut Vec<Leaf>) {
    match node {
        Yaml::Hash(entries) => {
            for (key, value) in entries {
                let key = scalar(key).filter(|key| key != "<<");
                walk_yaml(value, &Vec::from_iter(path.iter().cloned().chain(key)), leaves);
            }
        }
        Yaml::Array(items) => items.iter().for_each(|item| walk_yaml(item, path, leaves)),
        other => leaves.extend(scalar(other).map(|value| Leaf { path: path.into(), value })),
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
