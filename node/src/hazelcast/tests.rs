//! Translates whole files, and checks the settings and the notes that result.

use super::*;

const YAML: &str = include_str!("sample.yaml");
const XML: &str = include_str!("sample.xml");

const OURS: &str = r#"backups = "2"
cluster-name = "shop"
join = "grid-1:5801,10.0.0.2:5702"
listen = "127.0.0.1:5801"
"structure.cart.*.backups" = "1"
"structure.cart.*.eviction" = "lru"
"structure.cart.*.max-entries" = "27100"
"structure.cart.*.persistence" = "sync"
"structure.cart.*.ttl" = "1800s"
"structure.jobs.backups" = "1"
"structure.jobs.capacity" = "500"
"structure.replicated:*.eviction" = "none"
"structure.replicated:*.max-entries" = "0"
"structure.replicated:*.ttl" = "0s"
"structure.ringbuffer:*.capacity" = "0"
"structure.wide.backups" = "3"

# Not honoured:
#   license-key: Filbert has no such setting
#   map.cart.*.data-persistence: the file has no `persistence` section, so give `data-dir`
#   map.cart.*.map-store.class-name: until you set `store` and run a worker, nothing is stored, and what expires or is evicted is gone
#   map.wide.backup-count: it gets 3 backups, which is the most
"#;

fn translated(text: &str) -> Translation {
    rules::translate(&leaves::of(text).unwrap()).unwrap()
}

/// As `KEY=VALUE`, without the word `structure`.
fn settings(text: &str) -> Vec<String> {
    translated(text)
        .config
        .iter()
        .map(|(key, value)| format!("{}={value}", key.trim_start_matches("structure.")))
        .collect()
}

fn notes(text: &str) -> Vec<String> {
    translated(text).not_honoured.into_keys().collect()
}

#[test]
fn both_forms_give_the_same() {
    for text in [YAML, XML] {
        assert_eq!(translated(text).to_string(), OURS);
    }
}

#[test]
fn other_files_are_refused() {
    let deep = format!("hazelcast: {}", "[".repeat(100));
    let nested = "hazelcast:\n a: &a [1]\n b: &b [*a, *a]";
    for (text, why) in [
        ("hazelcast-client: {}", "does not begin"),
        ("<beans/>", "does not begin"),
        (&deep, "nested"),
        (nested, "alias"),
    ] {
        assert!(leaves::of(text).err().unwrap().to_string().contains(why), "{text}");
    }
}

#[test]
fn a_small_file_cannot_stand_for_a_huge_one() {
    let long = "x".repeat(100_000);
    let ones = "1,".repeat(20_000);
    for text in [
        format!("hazelcast:\n a: &a [{ones}]\n b: [{}]", "*a,".repeat(200)),
        format!("hazelcast:\n ? {long}\n : [{ones}]"),
        format!("<hazelcast><map name='{long}'>{}</map></hazelcast>", "<a>1</a>".repeat(20_000)),
    ] {
        assert!(leaves::of(&text).err().unwrap().to_string().contains("in full"), "{text:.30}");
    }
}

#[test]
fn leaves_do_not_multiply_each_other() {
    let port = "1".repeat(100_000);
    let members = "a,".repeat(30_000);
    let text =
        format!("hazelcast:\n network: {{port: '{port}', join: {{tcp-ip: {{enabled: true, members: [{members}]}}}}}}");
    assert!(translated(&text).config["join"].len() < 30_000 * 100);
}

#[test]
fn nothing_in_a_name_or_a_value_breaks_out_of_its_place() {
    let text = r#"hazelcast: {map: {"a\x7f": {backup-count: 2, max-idle-seconds: "1\ninsecure = true #"}}}"#;
    let translation = translated(text);
    assert_eq!((translation.config.len(), translation.not_honoured.len()), (1, 1));
    assert_eq!(toml::from_str(&translation.to_string()), Ok(translation.config));
}

#[test]
fn a_section_takes_nothing_from_default_or_from_a_wildcard() {
    let text = "map: {default: {time-to-live-seconds: 60}, orders: {}, a: {time-to-live-seconds: 5}, 'log*':}";
    assert_eq!(settings(text), ["a.ttl=5s", "log*.ttl=0s", "orders.ttl=0s", "replicated:*.ttl=0s", "ttl=60s"]);
    let text = "<hazelcast><map name='c*'><max-idle-seconds>1</max-idle-seconds></map>\
                <map name='c-keep'/><map name='*-keep'/><map name='other'/></hazelcast>";
    assert_eq!(
        settings(text),
        ["*-keep.max-idle=0s", "c*.max-idle=1s", "c-keep.max-idle=0s", "replicated:*.max-idle=0s"]
    );
}

#[test]
fn names_match_as_in_hazelcast() {
    let with_ttl = |name: &str| format!("map: {{'{name}': {{time-to-live-seconds: 1}}}}");
    assert_eq!(settings(&with_ttl("a.*.b")), ["a.*.b.ttl=1s", "a.b.ttl=1s", "replicated:*.ttl=0s"]);
    assert_eq!(settings(&with_ttl("*t")), ["replicated:*.ttl=0s", "ttl=1s"]);
    for name in ["people@eu", "*cache*"] {
        assert_eq!((settings(&with_ttl(name)), notes(&with_ttl(name))), (vec![], vec![format!("map.{name}")]));
    }
}

#[test]
fn no_structure_gets_fewer_backups() {
    assert_eq!(settings("map: {default: {backup-count: 0}, accounts: {}}"), [""; 0]);
    assert_eq!(settings("{map: {a: {backup-count: 0}}, queue: {a: {async-backup-count: 1}}}"), ["a.backups=2"]);
    assert_eq!(settings("{map: {default: {backup-count: 0}}, set: {default: {backup-count: 6}}}"), ["backups=3"]);
}

#[test]
fn queues_and_ringbuffers_have_their_own_capacities() {
    let text = "{queue: {default: {max-size: 5}, all: {}}, ringbuffer: {all: {capacity: 7}}}";
    assert_eq!(
        settings(text),
        ["capacity=5", "all.capacity=0", "ringbuffer:*.capacity=0", "ringbuffer:all.capacity=7"]
    );
    let text = "ringbuffer: {default: {capacity: 7}, usual: {}}";
    assert_eq!(settings(text), ["ringbuffer:*.capacity=7", "ringbuffer:usual.capacity=0"]);
}

#[test]
fn only_what_is_enabled_persists() {
    let maps = "map: {a: {hot-restart: {enabled: TRUE, fsync: True}}, b: {data-persistence: {fsync: true}}}";
    let with = |switch: &str| settings(&format!("{{persistence: {{{switch}}}, {maps}}}"));
    assert_eq!(with("enabled: true"), ["data-dir=persistence", "persistence=none", "a.persistence=sync"]);
    for off in ["enabled: false, base-dir: d", "enabled: 'FALSE'", "base-dir: d"] {
        assert_eq!(with(off), [""; 0], "{off}");
    }
    let text = "network: {join: {tcp-ip: {member-list: [a]}}}";
    assert_eq!((settings(text), notes(text)), (vec![], vec!["network.join.tcp-ip".into()]));
}

#[test]
fn every_spelling_gives_the_same() {
    let expected = ["a.eviction=lru", "a.max-entries=542", "replicated:*.eviction=none", "replicated:*.max-entries=0"];
    for section in [
        "<eviction eviction-policy='lru' max-size-policy='per_partition' size=' +02 '/>",
        "<eviction-policy>LRU</eviction-policy><max-size policy='cluster_wide_map_size'>542</max-size>",
        "<eviction eviction-policy='LFU' size='1'/></map><map name=' a '><time-to-live-seconds>2147483647</time-to-live-seconds>\
         <max-idle-seconds>-1</max-idle-seconds><Eviction eviction-policy='LRU' max-size-policy='PER_PARTITION' size='2'/>",
    ] {
        assert_eq!(settings(&format!("<hazelcast><map name='a'>{section}</map></hazelcast>")), expected, "{section}");
    }
    assert_eq!(settings("map: {a: {eviction: {max-size-policy: PER_PARTITION, size: 2}}}"), [""; 0]);
    assert_eq!(settings("<hazelcast><group><name>old</name></group></hazelcast>"), ["cluster-name=old"]);
    let latin =
        decoded(b"<?xml version='1.0' encoding='ISO-8859-1'?><hazelcast><cluster-name>\xe9</cluster-name></hazelcast>");
    assert_eq!(settings(&latin.unwrap()), ["cluster-name=é"]);
}

#[test]
fn nothing_expires_by_default_while_names_may_be_hidden() {
    let maps = "default: {time-to-live-seconds: 1}, a: {time-to-live-seconds: 2}";
    for text in [format!("{{import: [more.yaml], map: {{{maps}}}}}"), format!("map: {{{maps}, '${{name}}': {{}}}}")] {
        assert_eq!(settings(&text), ["a.ttl=2s", "replicated:*.ttl=0s"]);
        assert!(notes(&text).contains(&"map.default (ttl)".into()));
    }
}
