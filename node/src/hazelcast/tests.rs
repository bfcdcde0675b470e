use super::*;

const YAML: &str = "
hazelcast:
  cluster-name: shop
  license-key: hunter2
  network:
    port: {port: 5801, auto-increment: false}
    join:
      multicast: {enabled: false, multicast-port: 54327}
      tcp-ip: {enabled: true, member-list: [grid-1, '10.0.0.2:5702']}
  map:
    default: {backup-count: 1, async-backup-count: 1}
    cart.*:
      time-to-live-seconds: 1800
      eviction: {eviction-policy: LRU, max-size-policy: PER_PARTITION, size: 100}
      data-persistence: {enabled: true, fsync: true}
      map-store: {class-name: shop.Store}
    wide: {backup-count: 6}
  queue:
    jobs: {max-size: 500}
";

const XML: &str = r#"<?xml version="1.0"?>
<hazelcast xmlns="http://www.hazelcast.com/schema/config">
  <cluster-name>shop</cluster-name>
  <license-key>hunter2</license-key>
  <network>
    <port auto-increment="false">5801</port>
    <join>
      <multicast enabled="false"><multicast-port>54327</multicast-port></multicast>
      <tcp-ip enabled="true"><member>grid-1</member><member-list><member>10.0.0.2:5702</member></member-list></tcp-ip>
    </join>
  </network>
  <map name="default"><backup-count>1</backup-count><async-backup-count>1</async-backup-count></map>
  <map name="cart.*">
    <time-to-live-seconds>1800</time-to-live-seconds>
    <eviction eviction-policy="LRU" max-size-policy="PER_PARTITION" size="100"/>
    <data-persistence enabled="true"><fsync>true</fsync></data-persistence>
    <map-store><class-name>shop.Store</class-name></map-store>
  </map>
  <map name="wide"><backup-count>6</backup-count></map>
  <queue name="jobs"><max-size>500</max-size></queue>
</hazelcast>"#;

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
