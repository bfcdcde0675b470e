//! The live settings that an application's own configuration stands for.
//!
//! In Hazelcast a map follows one section, and takes nothing from any other. Here each setting is looked up by itself.
//! So where a pattern's section sets a value, each section within that pattern states the default, unless it has a
//! value of its own. Otherwise a TTL for `*` would reach a map whose section has none.

use std::collections::BTreeSet;

use filbert_protocol::{Kind, Section};

use super::{
    DECLARATIONS, Layer,
    pattern::{RINGBUFFER, SECTION, matches},
};

/// Every section of a map states this, so the layer shows which sections there are.
const ALWAYS_STATED: &str = "store";

const WRITE_DELAY: &str = "store.write-delay";

/// A section that is silent on these leaves them, since they may be another application's. To lose a store would lose writes.
const OF_CODE: [&str; 3] = [ALWAYS_STATED, WRITE_DELAY, "extractors"];

const OF_MAPS: [&str; 10] = [
    ALWAYS_STATED,
    WRITE_DELAY,
    "extractors",
    "ttl",
    "max-idle",
    "eviction",
    "max-entries",
    "max-bytes",
    "event-journal.capacity",
    "event-journal.ttl",
];

/// The changes to the cluster's live settings that put a section in force. `members` is how many hold data.
pub fn changes_for(section: &Section, members: u64, live: &Layer) -> Vec<(String, Option<String>)> {
    let name = if section.kind == Kind::Ringbuffer {
        format!("{RINGBUFFER}{}", section.name)
    } else {
        section.name.to_string()
    };
    let mut layer = live.clone();
    if section.kind == Kind::Map {
        let has_store = section.settings.iter().any(|(setting, _)| setting == ALWAYS_STATED);
        let is_replaced = |setting: &&&str| !OF_CODE.contains(setting) || has_store && **setting == WRITE_DELAY;
        OF_MAPS.iter().filter(is_replaced).for_each(|setting| _ = layer.remove(&key(&name, setting)));
        layer.entry(key(&name, ALWAYS_STATED)).or_default();
    }
    let limit = section.limit_per_member.iter().map(|(setting, each)| {
        let most = if setting == "max-entries" { u32::MAX.into() } else { u64::MAX };
        (setting.clone(), each.saturating_mul(members).min(most).to_string())
    });
    layer.extend(section.settings.iter().cloned().chain(limit).map(|(setting, value)| (key(&name, &setting), value)));
    shield_inner_sections(&mut layer);

    let keys = BTreeSet::from_iter(live.keys().chain(layer.keys()));
    keys.into_iter()
        .filter(|&key| live.get(key) != layer.get(key))
        .map(|key| (key.clone(), layer.get(key).cloned()))
        .collect()
}

fn shield_inner_sections(layer: &mut Layer) {
    let name_in = |key: &str| {
        let name =
            key.strip_prefix("structure.")?.strip_prefix(SECTION)?.strip_suffix(ALWAYS_STATED)?.strip_suffix('.');
        name.map(String::from)
    };
    let names = Vec::from_iter(layer.keys().filter_map(|key| name_in(key)));
    for outer in names.iter().filter(|name| name.contains('*')) {
        for setting in DECLARATIONS.iter().filter(|setting| OF_MAPS.contains(&setting.key)) {
            if layer.contains_key(&key(outer, setting.key)) {
                for inner in names.iter().filter(|name| matches(outer, name)) {
                    layer.entry(key(inner, setting.key)).or_insert_with(|| setting.default.into());
                }
            }
        }
    }
}

fn key(name: &str, setting: &str) -> String {
    format!("structure.{SECTION}{name}.{setting}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::{Layers, Settings};

    fn after(start: &[(&str, &str)], sections: &[(&str, &[(&str, &str)])]) -> Settings {
        let pairs = |all: &[(&str, &str)]| Vec::from_iter(all.iter().map(|&(key, value)| (key.into(), value.into())));
        let mut layer = Layer::from_iter(pairs(start));
        for &(name, settings) in sections {
            let (kind, name, settings) = (Kind::Map, name.into(), pairs(settings));
            let section = Section { kind, name, settings, limit_per_member: None, indexes: Vec::new() };
            for (key, value) in changes_for(&section, 3, &layer) {
                crate::settings::change(&mut layer, &key, value.as_deref(), true).unwrap();
            }
        }
        Layers::at_start(&layer).resolve()
    }

    #[test]
    fn a_map_with_a_section_of_its_own_takes_nothing_from_a_pattern_in_either_order() {
        let (all, users): ((_, &[_]), (_, &[_])) = (("*", &[("ttl", "9s")]), ("users", &[]));
        for sections in [[all, users], [users, all]] {
            let settings = after(&[], &sections);
            let seconds = ["users", "carts", "replicated:carts", "/hz/carts"].map(|it| settings.ttl.of(it).as_secs());
            assert_eq!(seconds, [0, 9, 0, 0]);
        }
    }

    #[test]
    fn a_value_that_a_section_no_longer_has_is_unset() {
        assert!(after(&[], &[("users", &[("ttl", "9s")]), ("users", &[])]).ttl.of("users").is_zero());
    }

    #[test]
    fn a_section_without_a_store_leaves_that_of_an_earlier_one() {
        let first: (_, &[_]) = ("users", &[("store", "Table"), ("store.write-delay", "5s")]);
        let state = |settings: Settings| (settings.store.of("users"), settings.write_delay.of("users").as_secs());
        assert_eq!(state(after(&[], &[first, ("users", &[])])), ("Table".into(), 5));
        assert_eq!(state(after(&[], &[first, ("users", &[("store", "Other")])])), ("Other".into(), 0));
    }

    #[test]
    fn an_operator_overrules_a_section_and_fills_its_gaps() {
        let start = [("structure.users.ttl", "5s"), ("max-idle", "7s")];
        let settings = after(&start, &[("users", &[("ttl", "9s")])]);
        assert_eq!([settings.ttl.of("users").as_secs(), settings.max_idle.of("users").as_secs()], [5, 7]);
    }
}
