//! Turns Hazelcast's sections for structures into patterns that give each structure the same settings in Filbert.
//!
//! Hazelcast picks one section for a name: that of the name, or the longest wildcard that fits, or `default`. The
//! structure takes nothing from the others. Filbert picks a pattern for each setting separately. So the translation of
//! a section must also state its defaults, wherever another pattern would otherwise apply.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::{Translation, section::Section};

/// Bounds the work, since each section is compared with every other.
const MAX_SECTIONS: usize = 1024;
/// Longer than any key of a setting.
const MAX_NAME_BYTES: usize = 512;
/// Real wildcards overlap by a dot or a letter.
const MAX_OVERLAP: usize = 16;
const MAX_BACKUPS: u64 = 3;

/// The sections of a file, by kind and then by name.
#[derive(Default)]
pub(super) struct Structures {
    kinds: BTreeMap<String, BTreeMap<String, Section>>,
    count: usize,
    /// Whether an import or a variable may give some structure a section that this file does not show.
    pub(super) may_hide_names: bool,
}

/// What the file's `persistence` section says.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Persistence {
    Unstated,
    Off,
    On,
}

/// One setting's value in each section of a kind.
struct Values<'a> {
    by_name: BTreeMap<&'a str, String>,
    /// Hazelcast's own default.
    built_in: &'a str,
}

impl Structures {
    /// Finds or makes a section. One that appears again adds to the earlier one.
    pub(super) fn section(&mut self, kind: &str, name: &str) -> Result<&mut Section> {
        let sections = self.kinds.entry(kind.into()).or_default();
        self.count += usize::from(!sections.contains_key(name));
        ensure!(self.count <= MAX_SECTIONS, "it has over {MAX_SECTIONS} structures");
        ensure!(name.len() <= MAX_NAME_BYTES, "a structure's name has over {MAX_NAME_BYTES} bytes");
        Ok(sections.entry(name.into()).or_default())
    }

    pub(super) fn write(mut self, persistence: Persistence, out: &mut Translation) -> Result<()> {
        self.drop_unreachable(out);
        self.write_backups(out)?;
        type Value = fn(&Section) -> String;
        let lossy: [(&str, &str, Value); 4] = [
            ("ttl", "0s", |it| format!("{}s", it.ttl)),
            ("max-idle", "0s", |it| format!("{}s", it.max_idle)),
            ("eviction", "none", |it| it.eviction.policy().into()),
            ("max-entries", "0", |it| it.eviction.max_entries().unwrap_or(0).to_string()),
        ];
        for (key, none, value) in lossy {
            let mut values = self.values("map", none, value);
            self.withhold_from_wildcards("map", key, &mut values, out);
            if values.write(key, out)? {
                // Filbert's replicated maps are maps. In Hazelcast they are another kind, which has no such settings.
                out.set(&format!("structure.replicated:*.{key}"), none)?;
            }
        }
        for (name, section) in self.kinds.get("map").into_iter().flatten() {
            section.eviction.caveat().into_iter().for_each(|why| out.note(&format!("map.{name}.eviction"), why));
        }
        self.write_capacities(out)?;
        self.write_persistence(persistence, out)
    }

    fn values<'a>(&'a self, kind: &str, built_in: &'a str, value: impl Fn(&Section) -> String) -> Values<'a> {
        let sections = self.kinds.get(kind).into_iter().flatten();
        Values { by_name: sections.map(|(name, section)| (&**name, value(section))).collect(), built_in }
    }

    /// Drops the sections that match nothing in Hazelcast, since in Filbert they would match something.
    fn drop_unreachable(&mut self, out: &mut Translation) {
        for (kind, sections) in &mut self.kinds {
            sections.retain(|name, _| {
                let why = match name {
                    _ if name.contains("${") => "its name is a variable",
                    _ if name.contains('@') => "Hazelcast looks a name up without its `@`, so this applies to nothing",
                    _ if name.matches('*').count() > 1 => {
                        "Hazelcast takes a second `*` literally, so this applies to nothing"
                    }
                    _ => return true,
                };
                self.may_hide_names |= name.contains("${");
                out.note(&format!("{kind}.{name}"), why);
                false
            });
        }
    }

    /// Resets the wildcards and `default` while names may be hidden. A structure whose own section is hidden must not
    /// lose entries to another section's limits.
    fn withhold_from_wildcards(&self, kind: &str, key: &str, values: &mut Values<'_>, out: &mut Translation) {
        for (name, value) in values.by_name.iter_mut().filter(|_| self.may_hide_names) {
            if (*name == "default" || name.contains('*')) && value != values.built_in {
                let why = "an import or a variable may name structures that are exempt; write those out in this file";
                out.note(&format!("{kind}.{name} ({key})"), why);
                *value = values.built_in.into();
            }
        }
    }

    /// Gives each name the most backups that any kind of structure asks for. A kind without a section asks for one.
    fn write_backups(&self, out: &mut Translation) -> Result<()> {
        let mut counts = BTreeMap::from([("default", 1)]);
        let sections =
            || self.kinds.iter().flat_map(|(kind, all)| all.iter().map(move |(name, it)| (kind, name, it.backups())));
        for (_, name, count) in sections() {
            let most = counts.entry(name).or_default();
            *most = count.min(MAX_BACKUPS).max(*most);
        }
        let most = counts.values().copied().max().unwrap_or(1);
        for (kind, name, count) in sections() {
            let path = format!("{kind}.{name}.backup-count");
            if count > MAX_BACKUPS {
                out.note(&path, &format!("it gets {MAX_BACKUPS} backups, which is the most"));
            } else if count == 0 {
                out.note(
                    &path,
                    &format!("it gets {most}, since every partition has the most that any structure asks for"),
                );
            }
        }
        let by_name = counts.into_iter().map(|(name, count)| (name, count.to_string())).collect();
        Values { by_name, built_in: "1" }.write("backups", out).map(drop)
    }

    fn write_capacities(&self, out: &mut Translation) -> Result<()> {
        let capacity = |section: &Section| section.capacity.to_string();
        let bounds_queues = self.values("queue", "0", capacity).write("capacity", out)?;
        let mut rings = self.values("ringbuffer", "0", capacity);
        // A queue that is too short refuses, but a ringbuffer overwrites.
        self.withhold_from_wildcards("ringbuffer", "capacity", &mut rings, out);
        // A section `*` matches every name, so it takes the place of `default`. Either becomes the pattern
        // `ringbuffer:*`.
        let others = rings.by_name.remove("*").unwrap_or_else(|| rings.of("default").into());
        if bounds_queues || others != "0" {
            out.set("structure.ringbuffer:*.capacity", &others)?;
        }
        rings.write_exceptions(&others, "ringbuffer:", "capacity", out).map(drop)
    }

    fn write_persistence(&self, persistence: Persistence, out: &mut Translation) -> Result<()> {
        let mut modes = self.values("map", "none", |section| section.persistence().into());
        for (name, _) in modes.by_name.iter().filter(|(_, mode)| *mode != "none") {
            let path = format!("map.{name}.data-persistence");
            match persistence {
                Persistence::Off => out.note(&path, "the file's `persistence` is not enabled"),
                Persistence::Unstated => out.note(&path, "the file has no `persistence` section, so give `data-dir`"),
                Persistence::On => {}
            }
        }
        if persistence == Persistence::Off {
            return Ok(());
        }
        // A member with a data directory keeps everything unless it is told otherwise.
        if self.may_hide_names {
            let weakest = if modes.by_name.values().any(|mode| mode == "sync") { "sync" } else { "async" };
            modes.by_name.retain(|name, _| *name != "default" && !name.contains('*'));
            if persistence == Persistence::On {
                out.note("persistence", "an import or a variable may name more maps to keep, so all are kept");
                out.set("persistence", weakest)?;
                modes.built_in = weakest;
            }
        } else if persistence == Persistence::On && modes.of("default") == "none" {
            out.set("persistence", "none")?;
        }
        modes.write("persistence", out).map(drop)
    }
}

impl Values<'_> {
    /// The value that Hazelcast gives a structure of this name.
    fn of(&self, name: &str) -> &str {
        // Even `default` is looked up by wildcard, so `*t` stands in for a section of that name.
        self.lookup(name).or_else(|| self.lookup("default")).unwrap_or(self.built_in)
    }

    fn lookup(&self, name: &str) -> Option<&str> {
        let longest = || self.by_name.iter().filter(|(it, _)| fits(it, name)).max_by_key(|(it, _)| it.len());
        self.by_name.get(name).or_else(|| Some(longest()?.1)).map(String::as_str)
    }

    /// Sets `key` wherever it is needed, and says whether that is anywhere.
    fn write(&self, key: &str, out: &mut Translation) -> Result<bool> {
        let default = self.of("default");
        if default != self.built_in {
            out.set(key, default)?;
        }
        Ok(self.write_exceptions(default, "", key, out)? || default != self.built_in)
    }

    /// Like [`write`](Self::write), for the names that would otherwise get `default` or a wildcard's value. `kind` is a
    /// prefix for each name.
    fn write_exceptions(&self, default: &str, kind: &str, key: &str, out: &mut Translation) -> Result<bool> {
        let wildcards = Vec::from_iter(self.by_name.iter().filter(|(name, _)| name.contains('*')));
        let mut is_written = false;
        let mut write = |name: &str, value: &str| {
            let is_shadowed = wildcards.iter().any(|(other, its)| *its != value && may_overlap(other, name));
            if value == default && !is_shadowed {
                return Ok(());
            }
            is_written = true;
            out.set(&format!("structure.{kind}{name}.{key}"), value)
        };
        for (name, value) in &self.by_name {
            write(name, value)?;
            overlapped(name).try_for_each(|name| write(&name, self.of(&name)))?;
        }
        Ok(is_written)
    }
}

/// Matches as Hazelcast's `MatchingPointConfigPatternMatcher` does.
fn fits(wildcard: &str, name: &str) -> bool {
    wildcard.split_once('*').is_some_and(|(head, tail)| name.starts_with(head) && name.ends_with(tail))
}

/// Whether some name fits both. `other` is a name or a wildcard.
fn may_overlap(wildcard: &str, other: &str) -> bool {
    let (Some((head, tail)), Some((other_head, other_tail))) = (wildcard.split_once('*'), other.split_once('*')) else {
        return fits(wildcard, other);
    };
    (head.starts_with(other_head) || other_head.starts_with(head))
        && (tail.ends_with(other_tail) || other_tail.ends_with(tail))
}

/// The names that fit only in Hazelcast, where the two ends may overlap: `app.*.cache` takes `app.cache`.
fn overlapped(wildcard: &str) -> impl Iterator<Item = String> {
    let (head, tail) = wildcard.split_once('*').unwrap_or_default();
    let shared = (1..=MAX_OVERLAP).filter_map(|length| tail.split_at_checked(length));
    shared.filter(move |(start, _)| head.ends_with(start)).map(move |(_, rest)| format!("{head}{rest}"))
}
