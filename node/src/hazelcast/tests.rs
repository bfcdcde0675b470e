use super::*;

const YAML: &str = include_str!("sample.yaml");
const XML: &str = include_str!("sample.xml");

const OURS: &str = r#"backups = "2"
cluster-name = "shop"
join = "grid-1:5801,10.0.0.2:5702"
listen = "127.0.0.1:5801"
"structure.cart.*.eviction" = "lru"
"structure.cart.*.max-entries" = "27100"
"structure.cart.*.persistence" = "sync"
"structure.cart.*.ttl" = "1800s"
"structure.jobs.capacity" = "500"

# Not honoured:
#   license-key: Filbert has no such setting
#   map.cart.*.map-store.class-name: a member runs no Java
#   map.wide.backup-count: `structure.wide.backups` must be from 0 to 3, not `6`
"#;

#[test]
fn both_forms_give_the_same() {
    for text in [YAML, XML] {
        assert_eq!(rules::translate(&leaves::of(text).unwrap()).to_string(), OURS);
    }
}

#[test]
fn other_files_are_refused() {
    let (deep, nested) = (format!("hazelcast: {}", "[".repeat(100)), "hazelcast:\n a: &a [1]\n b: &b [*a, *a]");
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
    let (long, ones) = ("x".repeat(100_000), "1,".repeat(20_000));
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
    let (port, members) = ("1".repeat(100_000), "a,".repeat(30_000));
    let text = format!("hazelcast:\n network: {{port: '{port}', join: {{tcp-ip: {{members: [{members}]}}}}}}");
    assert!(rules::translate(&leaves::of(&text).unwrap()).config["join"].len() < 30_000 * 100);
}

#[test]
fn nothing_in_a_name_or_a_value_breaks_out_of_its_place() {
    let text = r#"hazelcast: {map: {"a\x7f": {backup-count: 2, max-idle-seconds: "1\ninsecure = true #"}}}"#;
    let translation = rules::translate(&leaves::of(text).unwrap());
    assert_eq!((translation.config.len(), translation.not_honoured.len()), (1, 1));
    assert_eq!(toml::from_str(&translation.to_string()), Ok(translation.config));
}

#[test]
fn a_named_map_does_not_expire_by_the_default_one() {
    let text = "hazelcast: {map: {default: {time-to-live-seconds: 60}, orders: {backup-count: 2}, a: {time-to-live-seconds: 5}}}";
    let config = rules::translate(&leaves::of(text).unwrap()).config;
    assert_eq!(["ttl", "structure.orders.ttl", "structure.a.ttl"].map(|key| &config[key]), ["60s", "0s", "5s"]);
}
