//! What each of Hazelcast's settings becomes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::{
    NO_JAVA, NO_SUCH_SETTING, STRUCTURES, Translation, is_true,
    leaves::Leaf,
    structures::{Persistence, Structures},
};

const DEFAULT_PORT: u16 = 5701;
/// The sections that are off unless they say `enabled`.
const OFF_BY_DEFAULT: [&[&str]; 4] = [
    &["network", "join", "tcp-ip"],
    &["network", "join", "kubernetes"],
    &["persistence"],
    &["hot-restart-persistence"],
];
const A_VARIABLE: &str = "it is a variable";

enum Rule {
    Set(&'static str, String),
    /// Nothing needs doing: another leaf's rule covers this leaf, or it asks for what Filbert does anyway.
    Covered,
    Refuse(&'static str),
}

struct File<'a> {
    /// The last value at each path.
    values: BTreeMap<Vec<&'a str>, &'a str>,
    switched_off: BTreeSet<Vec<&'a str>>,
    port: u16,
}

pub(crate) fn translate(leaves: &[Leaf]) -> Result<Translation> {
    let file = File::of(leaves);
    let mut out = Translation::default();
    let mut structures = Structures::default();
    for Leaf { path, value } in leaves {
        let path = Vec::from_iter(path.iter().map(String::as_str));
        structures.may_hide_names |= path.first() == Some(&"import") && !value.is_empty();
        let rule = match path[..] {
            [kind, name, ref rest @ ..] if STRUCTURES.contains(&kind) => {
                let taken = structures.section(kind, name)?.take(kind, rest, value);
                taken.map_or_else(Rule::Refuse, |()| Rule::Covered)
            }
            _ if value.is_empty() => Rule::Covered,
            _ => file.rule(&path, value),
        };
        match rule {
            _ if file.is_switched_off(&path) => {}
            _ if value.contains("${") => out.note(&path.join("."), A_VARIABLE),
            Rule::Covered => {}
            Rule::Refuse(why) => out.note(&path.join("."), why),
            Rule::Set(key, value) => {
                if let Err(why) = out.set(key, &value) {
                    out.note(&path.join("."), &why.to_string());
                }
            }
        }
    }
    for section in OFF_BY_DEFAULT.into_iter().filter(|section| file.lacks_switch(section)) {
        out.note(&section.join("."), "it does not say `enabled`, so Hazelcast passes it over too");
    }
    let persistence = file.persistence(&mut out)?;
    structures.write(persistence, &mut out)?;
    Ok(out)
}

impl<'a> File<'a> {
    fn of(leaves: &'a [Leaf]) -> Self {
        let mut file = Self { values: BTreeMap::new(), switched_off: BTreeSet::new(), port: DEFAULT_PORT };
        file.values.extend(leaves.iter().map(|leaf| (leaf.path.iter().map(String::as_str).collect(), &*leaf.value)));
        for (path, value) in &file.values {
            // A structure may be named `enabled`.
            if let [section @ .., "enabled"] = &path[..]
                && !matches!(section, [kind] if STRUCTURES.contains(kind))
                && !section.is_empty()
                && !is_true(value)
                && !value.contains("${")
            {
                file.switched_off.insert(section.into());
            }
        }
        let unswitched = Vec::from_iter(OFF_BY_DEFAULT.into_iter().filter(|section| file.lacks_switch(section)));
        file.switched_off.extend(unswitched.into_iter().map(Vec::from));
        let ports = [&["network", "port"][..], &["network", "port", "port"]].map(|path| file.get(path)?.parse().ok());
        file.port = ports[0].or(ports[1]).unwrap_or(DEFAULT_PORT);
        file
    }

    fn get(&self, path: &[&'a str]) -> Option<&'a str> {
        self.values.get(path).copied()
    }

    fn lacks_switch(&self, section: &[&'a str]) -> bool {
        self.get(section).is_some() && self.get(&[section, &["enabled"]].concat()).is_none()
    }

    fn is_switched_off(&self, path: &[&'a str]) -> bool {
        (0..=path.len()).any(|depth| self.switched_off.contains(&path[..depth]))
    }

    /// Finds whether the file enables persistence. If it does and names no directory, sets Hazelcast's default as
    /// `data-dir`.
    fn persistence(&self, out: &mut Translation) -> Result<Persistence> {
        let mut found = Persistence::Unstated;
        for (section, base_dir) in [("persistence", "persistence"), ("hot-restart-persistence", "hot-restart")] {
            if self.get(&[section]).is_none() {
                continue;
            }
            if self.is_switched_off(&[section]) {
                found = Persistence::Off;
                continue;
            }
            if !out.config.contains_key("data-dir") && self.get(&[section, "base-dir"]).is_none_or(str::is_empty) {
                out.set("data-dir", base_dir)?;
            }
            return Ok(Persistence::On);
        }
        Ok(found)
    }

    fn with_port(&self, host: &str) -> String {
        match host {
            _ if host.parse::<std::net::Ipv6Addr>().is_ok() => format!("[{host}]:{}", self.port),
            address if address.contains(':') && !address.ends_with(']') => address.into(),
            host => format!("{host}:{}", self.port),
        }
    }

    fn rule(&self, path: &[&str], value: &str) -> Rule {
        match path {
            // The second path is Hazelcast 3's.
            ["cluster-name"] | ["group", "name"] => Rule::Set("cluster-name", value.into()),
            ["lite-member", "enabled"] => Rule::Set("lite", is_true(value).to_string()),
            ["network", "port"] | ["network", "port", "port"] => match value.parse::<u16>() {
                Ok(port) => Rule::Set("listen", format!("127.0.0.1:{port}")),
                Err(_) => Rule::Refuse("it is not a port"),
            },
            ["network", "port", "auto-increment"] if is_true(value) => {
                Rule::Refuse("a member takes the one port that it is given")
            }
            ["network", "port", "auto-increment" | "port-count"] | ["network", "join", "tcp-ip", "enabled"] => {
                Rule::Covered
            }
            ["network", "public-address"] => Rule::Set("advertise", self.with_port(value)),
            ["network", "join", "tcp-ip", .., "member" | "member-list" | "members" | "interface"] => {
                let hosts = Vec::from_iter(value.split([',', ';', ' ', '\n', '\t']).filter(|host| !host.is_empty()));
                match hosts.iter().any(|host| host.contains('*') || host.split(['.', ':']).any(is_range)) {
                    true => Rule::Refuse("`join` takes addresses and names, and no ranges"),
                    false if hosts.is_empty() => Rule::Covered,
                    false => Rule::Set("join", Vec::from_iter(hosts.iter().map(|host| self.with_port(host))).join(",")),
                }
            }
            ["network", "join", "kubernetes", "service-dns"] => Rule::Set("join", self.with_port(value)),
            ["network", "join", ..] => {
                Rule::Refuse("members find each other by `join`; a DNS name there also needs `expect`")
            }
            ["network", "interfaces", ..] => {
                Rule::Refuse("put this member's own address in `listen`, and give it credentials")
            }
            ["advanced-network", ..] => Rule::Refuse("members and clients share one port; see `listen` and `join`"),
            ["network", "ssl", ..] | ["security", ..] | ["group", "password"] => {
                Rule::Refuse("see `users`, `secret-file` and `tls-cert`")
            }
            ["persistence" | "hot-restart-persistence", "base-dir"] => Rule::Set("data-dir", value.into()),
            ["persistence" | "hot-restart-persistence", "enabled"] => Rule::Covered,
            ["persistence", "rebalance-delay-seconds"] => {
                Rule::Set("rebalance.delay", format!("{}s", value.trim_start_matches('+')))
            }
            ["properties", .., "hazelcast.partition.count"] if value == "271" => Rule::Covered,
            ["properties", .., "hazelcast.partition.count"] => Rule::Refuse("there are always 271 partitions"),
            ["split-brain-protection", ..] | ["cp-subsystem", ..] => {
                Rule::Refuse("a side without a quorum always refuses")
            }
            ["partition-group", ..] => Rule::Refuse("give each member its `zone`"),
            ["executor-service" | "durable-executor-service" | "scheduled-executor-service" | "jet", ..]
            | ["user-code-deployment" | "listeners" | "serialization" | "cache", ..] => Rule::Refuse(NO_JAVA),
            ["import", ..] => Rule::Refuse("copy that file's sections into this one"),
            _ => Rule::Refuse(NO_SUCH_SETTING),
        }
    }
}

/// Whether this part of an address is a range, as in `10.0.0.1-7`.
fn is_range(part: &str) -> bool {
    part.split_once('-').is_some_and(|(from, to)| [from, to].iter().all(|end| end.parse::<u8>().is_ok()))
}
