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
