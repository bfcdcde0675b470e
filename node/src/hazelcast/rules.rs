//! What each of Hazelcast's settings becomes.

use std::collections::{BTreeMap, BTreeSet};

use filbert::Config;

use super::{Translation, leaves::Leaf};

const DEFAULT_PORT: &str = "5701";
const COLLECTIONS: [&str; 6] = ["map", "multimap", "queue", "list", "set", "ringbuffer"];
const NO_JAVA: &str = "a member runs no Java";

enum Rule {
    Set(String, String),
    /// Another leaf's rule takes it in, or it asks for what Filbert does anyway.
    Covered,
    Refuse(String),
}

struct File<'a> {
    /// The first at each path.
    values: BTreeMap<&'a [String], &'a str>,
    /// The sections that have `enabled: false`.
    switched_off: BTreeSet<&'a [String]>,
}

pub(super) fn translate(leaves: &[Leaf]) -> Translation {
    let (file, mut translation) = (File::of(leaves), Translation::default());
    for Leaf { path, value } in leaves.iter().filter(|leaf| !file.is_switched_off(&leaf.path)) {
        let path = Vec::from_iter(path.iter().map(String::as_str));
        let rule = if value.contains("${") { refuse("it is a variable") } else { file.rule(&path, value) };
        let why = match rule {
            Rule::Covered => continue,
            Rule::Refuse(why) => why,
            Rule::Set(key, value) => match translation.set(&key, value) {
                Ok(()) => continue,
                Err(why) => why,
            },
        };
        translation.not_honoured.insert(path.join("."), why);
    }
    translation.keep_defaults_from(leaves);
    translation
}

impl Translation {
    /// In Hazelcast a named map takes nothing from `default`, and here it would lose entries by those settings.
    fn keep_defaults_from(&mut self, leaves: &[Leaf]) {
        let maps = leaves.iter().filter_map(|leaf| match &leaf.path[..] {
            [kind, name, ..] if (kind == "map" || kind == "replicatedmap") && name != "default" => Some(name),
            _ => None,
        });
        let maps = BTreeSet::from_iter(maps);
        for (key, none) in [("ttl", "0s"), ("max-idle", "0s"), ("eviction", "none"), ("max-entries", "0")] {
            if self.config.get(key).is_some_and(|value| value != none) {
                // One that has its own value keeps that.
                maps.iter().for_each(|name| _ = self.set(&format!("structure.{name}.{key}"), none.into()));
                let why = "it is for maps alone; here it also reaches the replicated maps that this file does not name";
                self.not_honoured.insert(format!("map.default ({key})"), why.into());
            }
        }
    }

    fn set(&mut self, key: &str, value: String) -> Result<(), String> {
        if !["cluster-name", "listen", "advertise", "join", "data-dir"].contains(&key) {
            Config::new().set(key, &value).map(drop).map_err(|error| error.to_string())?;
        }
        match self.config.get_mut(key) {
            Some(addresses) if key == "join" => *addresses += &format!(",{value}"),
            Some(other) if *other != value => return Err(format!("another structure of that name has set `{key}`")),
            _ => _ = self.config.insert(key.into(), value),
        }
        Ok(())
    }
}

impl<'a> File<'a> {
    fn of(leaves: &'a [Leaf]) -> Self {
        let values = leaves.iter().rev().map(|leaf| (&*leaf.path, &*leaf.value));
        let switches = leaves.iter().filter(|leaf| leaf.value == "false").filter_map(|leaf| leaf.path.split_last());
        let switched_off = switches.filter(|(last, _)| *last == "enabled").map(|(_, section)| section).collect();
        let mut file = Self { values: BTreeMap::new(), switched_off };
        file.values.extend(values);
        file
    }

    /// Only a word or a number is of use to another leaf's rule, and many of those may repeat it.
    fn get(&self, path: &[&str]) -> Option<&'a str> {
        let path = Vec::from_iter(path.iter().map(|&name| String::from(name)));
        self.values.get(&*path).map(|value| &value[..value.floor_char_boundary(64)])
    }

    fn is_switched_off(&self, path: &[String]) -> bool {
        (0..=path.len()).any(|depth| self.switched_off.contains(&path[..depth]))
    }

    fn port(&self) -> &str {
        self.get(&["network", "port"]).or(self.get(&["network", "port", "port"])).unwrap_or(DEFAULT_PORT)
    }

    fn rule(&self, path: &[&str], value: &str) -> Rule {
        let with_port = |host: &str| match host.trim() {
            address if address.contains(':') => address.into(),
            host => format!("{host}:{}", self.port()),
        };
        match path {
            ["cluster-name"] => set("cluster-name", value),
            ["lite-member", "enabled"] => set("lite", value),
            ["network", "port"] | ["network", "port", "port"] => set("listen", format!("127.0.0.1:{value}")),
            ["network", "port", "auto-increment"] if value == "true" => {
                refuse("a member takes the one port that it is given")
            }
            ["network", "port", "auto-increment" | "port-count"] | ["network", "join", "tcp-ip", "enabled"] => {
                Rule::Covered
            }
            ["network", "public-address"] => set("advertise", with_port(value)),
            ["network", "join", "tcp-ip", .., "member" | "member-list" | "members" | "interface"] => {
                match value.contains('*') || value.rsplit('.').next().is_some_and(is_range) {
                    true => refuse("`join` takes addresses and names, and no ranges"),
                    false => set("join", Vec::from_iter(value.split(',').map(with_port)).join(",")),
                }
            }
            ["network", "join", "kubernetes", "service-dns"] => set("join", with_port(value)),
            ["network", "join", ..] => {
                refuse("members find each other by `join`; a DNS name there also needs `expect`")
            }
            ["network", "interfaces", ..] => {
                refuse("put this member's own address in `listen`, and give it credentials")
            }
            ["network", "ssl", ..] | ["security", ..] => refuse("see `users`, `secret-file` and `tls-cert`"),
            ["persistence" | "hot-restart-persistence", "base-dir"] => set("data-dir", value),
            ["persistence" | "hot-restart-persistence", "enabled"] => Rule::Covered,
            ["persistence", "rebalance-delay-seconds"] => set("rebalance.delay", format!("{value}s")),
            ["properties", .., "hazelcast.partition.count"] if value == "271" => Rule::Covered,
            ["properties", .., "hazelcast.partition.count"] => refuse("there are always 271 partitions"),
            ["split-brain-protection", ..] | ["cp-subsystem", ..] => refuse("a side without a quorum always refuses"),
            ["partition-group", ..] => refuse("give each member its `zone`"),
            ["executor-service" | "durable-executor-service" | "scheduled-executor-service" | "jet", ..]
            | ["user-code-deployment" | "listeners" | "serialization" | "cache", ..] => refuse(NO_JAVA),
            ["import", ..] => refuse("translate that file too"),
            [kind, name, rest @ ..] if COLLECTIONS.contains(kind) => self.structure_rule([kind, name], rest, value),
            _ => refuse("Filbert has no such setting"),
        }
    }

    fn structure_rule(&self, [kind, name]: [&str; 2], path: &[&str], value: &str) -> Rule {
        let own = |path: &[&str]| self.get(&[&[kind, name], path].concat());
        let set = |key: &str, value: &str| {
            set(if name == "default" { key.into() } else { format!("structure.{name}.{key}") }, value)
        };
        let count = |key, default| own(&[key]).map_or(Some(default), |count| count.parse::<u32>().ok());
        let evicts = own(&["eviction", "eviction-policy"]).is_some_and(|policy| policy != "NONE");
        let is_none = ["0", "2147483647"].contains(&value);
        match (kind, path) {
            (_, ["backup-count" | "async-backup-count"]) => {
                match count("backup-count", 1).zip(count("async-backup-count", 0)) {
                    // Each of ours is synchronous.
                    Some((waited_for, others)) => set("backups", &waited_for.saturating_add(others).to_string()),
                    None => refuse("it is not a number"),
                }
            }
            ("map", ["time-to-live-seconds"]) => set("ttl", &format!("{value}s")),
            ("map", ["max-idle-seconds"]) => set("max-idle", &format!("{value}s")),
            ("map", ["eviction", "eviction-policy"]) if value == "RANDOM" => refuse("a map evicts by `lru` or `lfu`"),
            ("map", ["eviction", "eviction-policy"]) => set("eviction", &value.to_lowercase()),
            ("map", ["eviction", "size"]) if evicts && !is_none => match own(&["eviction", "max-size-policy"]) {
                Some("PER_PARTITION") => set(
                    "max-entries",
                    &value.parse().map_or(value.into(), |each: u32| (u64::from(each) * 271).to_string()),
                ),
                None | Some("PER_NODE") => {
                    refuse("`max-entries` is for the whole cluster; multiply this by the number of members")
                }
                Some(_) => refuse("see `max-bytes` and `memory.max`"),
            },
            ("map", ["eviction", "size" | "max-size-policy"]) => Rule::Covered,
            ("map", ["data-persistence" | "hot-restart", "enabled"]) => {
                set("persistence", if own(&[path[0], "fsync"]) == Some("true") { "sync" } else { "async" })
            }
            ("map", ["data-persistence" | "hot-restart", "fsync"]) => Rule::Covered,
            // A bare `capacity` would bound queues and ringbuffers alike.
            ("queue", ["max-size"]) | ("ringbuffer", ["capacity"]) if name == "default" => {
                match is_none || kind == "ringbuffer" && value == "10000" {
                    true => Rule::Covered,
                    false => refuse("a bare `capacity` is for queues and ringbuffers alike; set it by name"),
                }
            }
            ("queue", ["max-size"]) | ("ringbuffer", ["capacity"]) => set("capacity", value),
            (_, ["max-size" | "time-to-live-seconds"]) if is_none => Rule::Covered,
            ("multimap", ["value-collection-type"]) if value == "SET" => Rule::Covered,
            (
                _,
                [
                    "in-memory-format"
                    | "statistics-enabled"
                    | "binary"
                    | "cache-deserialized-values"
                    | "metadata-policy",
                ],
            ) => Rule::Covered,
            (_, ["read-backup-data"]) if value == "false" => Rule::Covered,
            (_, ["indexes", ..]) => refuse("add indexes from a client, with `addIndex`"),
            (_, ["near-cache", ..]) => refuse("set a near cache in the client"),
            (_, ["merge-policy" | "split-brain-protection-ref", ..]) => {
                refuse("a side without a quorum refuses, so nothing is merged")
            }
            (_, ["map-store" | "queue-store" | "ringbuffer-store" | "entry-listeners" | "item-listeners", ..]) => {
                refuse(NO_JAVA)
            }
            _ => refuse("Filbert has no such setting"),
        }
    }
}

/// As in `10.0.0.1-7`.
fn is_range(part: &str) -> bool {
    part.split_once('-').is_some_and(|(from, to)| [from, to].iter().all(|end| end.parse::<u8>().is_ok()))
}

fn set(key: impl Into<String>, value: impl Into<String>) -> Rule {
    Rule::Set(key.into(), value.into())
}

fn refuse(why: &str) -> Rule {
    Rule::Refuse(why.into())
}
