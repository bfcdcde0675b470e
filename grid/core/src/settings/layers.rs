//! Settings as text, and which of several values wins.
//!
//! A value for one member beats one for the cluster, which beats the one that the member was started with. Layers are kept
//! as text, so that members of different releases can share them.

use std::collections::{BTreeMap, BTreeSet};

use filbert_protocol::{Setting, Source};

use super::{
    DECLARATIONS, Declaration, Key, Settings,
    pattern::{RINGBUFFER, SECTION},
};

/// A layer is bounded, since every member keeps it in memory and each change to it in the control log.
const MAX_KEYS: usize = 1024;
const MAX_KEY_BYTES: usize = 512;

/// Values by key. A release ignores the keys that it does not know.
pub type Layer = BTreeMap<String, String>;

/// The layers that apply to one member, from the weakest to the strongest.
#[derive(Clone, Copy)]
pub struct Layers<'a> {
    pub start: &'a Layer,
    pub cluster: &'a Layer,
    pub member: Option<&'a Layer>,
}

impl<'a> Layers<'a> {
    pub fn at_start(start: &'a Layer) -> Self {
        static NONE: Layer = Layer::new();
        Self { start, cluster: &NONE, member: None }
    }

    fn each(self) -> impl DoubleEndedIterator<Item = (Source, &'a Layer)> {
        let live = [(Source::Cluster, self.cluster)].into_iter().chain(self.member.map(|own| (Source::Member, own)));
        [(Source::Start, self.start)].into_iter().chain(live)
    }

    pub fn resolve(self) -> Settings {
        let mut settings = Settings::default();
        for (key, text) in self.each().flat_map(|(_, layer)| layer) {
            settings.set(split(key), text);
        }
        settings
    }

    /// Whether any layer has this setting, for any name.
    pub fn state(self, setting: &str) -> bool {
        self.each().flat_map(|(_, layer)| layer.keys()).any(|key| split(key).setting == setting)
    }

    fn find(self, key: &str) -> Option<(Source, &'a String)> {
        self.each().rev().find_map(|(source, layer)| Some((source, layer.get(key)?)))
    }
}

/// Both a pattern and a setting can have dots, so this looks for the longest setting with which the key ends.
fn split(key: &str) -> Key<'_> {
    let patterned = key.strip_prefix("structure.").and_then(|rest| {
        let fits = |it: &Declaration| {
            Some(Key { pattern: Some(rest.strip_suffix(it.key)?.strip_suffix('.')?), setting: it.key })
        };
        DECLARATIONS.iter().filter_map(fits).min_by_key(|key| key.pattern.map(str::len))
    });
    patterned.unwrap_or(Key { pattern: None, setting: key })
}

fn declaration(key: &str) -> Result<&'static Declaration, String> {
    let Key { pattern, setting } = split(key);
    match DECLARATIONS.iter().find(|declaration| declaration.key == setting) {
        Some(found) if pattern.is_none() || found.is_by_name => Ok(found),
        Some(_) => Err(format!("`{setting}` is a member's setting, and cannot be set for a structure")),
        None => Err(format!("there is no setting `{key}`; {}", suggestion(key))),
    }
}

fn suggestion(key: &str) -> String {
    // A pattern may have dots of its own, so the setting may begin after any but the first.
    let is_by_name = key.starts_with("structure.");
    let starts = key.match_indices('.').skip(1).map(|(dot, _)| dot + 1).filter(|_| is_by_name).chain([0]);
    let candidates = starts.flat_map(|start| {
        let fitting = DECLARATIONS.iter().filter(move |it| start == 0 || it.is_by_name);
        fitting.map(move |it| (strsim::damerau_levenshtein(&key[start..], it.key), it.key, &key[..start]))
    });
    match candidates.min().filter(|(distance, near, _)| *distance <= 1 + near.len() / 4) {
        Some((_, near, prefix)) => format!("did you mean `{prefix}{near}`?"),
        None => "`filbert config list` names them all".into(),
    }
}

/// Sets a key, or with `None` unsets it.
pub fn change(layer: &mut Layer, key: &str, text: Option<&str>, is_live: bool) -> Result<(), String> {
    if key.len() > MAX_KEY_BYTES || layer.len() >= MAX_KEYS && text.is_some() && !layer.contains_key(key) {
        return Err(format!("there may be {MAX_KEYS} settings in a layer, with keys of up to {MAX_KEY_BYTES} bytes"));
    }
    let declaration = declaration(key)?;
    if is_live && !declaration.is_live {
        return Err(format!("`{key}` is read only at a start; give it to `filbert serve --set`"));
    }
    let Some(text) = text else {
        return layer.remove(key).map(drop).ok_or_else(|| format!("`{key}` has no live value there to unset"));
    };
    let fits = Some(text)
        .filter(|text| text.len() <= super::forms::MAX_VALUE_BYTES)
        .and_then(|text| Settings::default().set(split(key), text));
    fits.ok_or_else(|| format!("`{key}` must be {}, not `{text}`", (declaration.expected)()))?;
    layer.insert(key.into(), text.into());
    Ok(())
}

/// The value in force for one key, which may name a structure, or for every setting and pattern.
pub fn describe(layers: Layers<'_>, key: Option<&str>) -> Result<Vec<Setting>, String> {
    let stated = BTreeSet::from_iter(layers.each().flat_map(|(_, layer)| layer.keys()).map(String::as_str));
    let Some(key) = key else {
        let keys = BTreeSet::from_iter(
            stated.into_iter().chain(DECLARATIONS.iter().map(|it| it.key)).filter(|key| declaration(key).is_ok()),
        );
        return keys.into_iter().map(|key| describe_one(layers, key, key)).collect();
    };
    let Key { pattern: name, setting } = split(key);
    let winner = name.and_then(|name| match name.strip_prefix(SECTION) {
        Some(_) if stated.contains(key) => Some(name.into()),
        bare => deciding_pattern(&layers.resolve(), setting, bare.unwrap_or(name)),
    });
    let winner = winner.map_or(setting.into(), |pattern| format!("structure.{pattern}.{setting}"));
    describe_one(layers, key, &winner).map(|setting| vec![setting])
}

/// The pattern that decides a setting for a name. The name `ringbuffer:NAME` asks about a ringbuffer.
fn deciding_pattern(settings: &Settings, setting: &str, name: &str) -> Option<String> {
    let best = settings.pattern_for(setting, name);
    match name.strip_prefix(RINGBUFFER).filter(|_| setting == "capacity") {
        Some(name) => best.filter(|it| it.starts_with(RINGBUFFER)).or_else(|| settings.pattern_for(setting, name)),
        None => best,
    }
}

fn describe_one(layers: Layers<'_>, key: &str, winner: &str) -> Result<Setting, String> {
    let declaration = declaration(key)?;
    let mut setting = Setting::default();
    let (source, value) =
        layers.find(winner).map_or((Source::Default, declaration.default), |(source, text)| (source, text));
    setting.key = key.into();
    setting.value = value.into();
    setting.source = source;
    setting.pattern = split(winner).pattern.map(String::from);
    setting.live = declaration.is_live;
    setting.about = declaration.about.trim().into();
    setting.expected = (declaration.expected)();
    Ok(setting)
}
