use filbert_protocol::Source;

use super::*;

fn layer(settings: &[(&str, &str)]) -> Layer {
    let mut layer = Layer::new();
    settings.iter().for_each(|&(key, text)| change(&mut layer, key, Some(text), true).unwrap());
    layer
}

#[test]
fn a_name_wins_then_the_member_then_the_cluster_then_the_start() {
    let start = layer(&[("ttl", "1s"), ("structure.a.b*.ttl", "2s"), ("backups", "2"), ("min-copies", "2")]);
    let (cluster, member) = (layer(&[("ttl", "3s"), ("backups", "3")]), layer(&[("ttl", "4s")]));
    let layers = Layers { start: &start, cluster: &cluster, member: Some(&member) };
    let found = ["structure.a.bc.ttl", "structure.other.ttl", "backups", "min-copies", "lite"].map(|key| {
        let setting = describe(layers, Some(key)).unwrap().remove(0);
        (setting.value, setting.source)
    });
    let expected = [("2s", Source::Start), ("4s", Source::Member), ("3", Source::Cluster), ("2", Source::Start)];
    let expected = expected.into_iter().chain([("false", Source::Default)]).map(|(text, from)| (text.to_owned(), from));
    assert!(found.into_iter().eq(expected));
    let ttl = layers.resolve().ttl;
    assert_eq!([ttl.of("a.bc"), ttl.of("other")], [2, 4].map(Duration::from_secs));
}

#[test]
fn a_refusal_says_what_would_do() {
    let refusal = |key, text| change(&mut Layer::new(), key, text, true).unwrap_err();
    for (key, text, why) in [
        ("fetch.max-byte", Some("1"), "did you mean `fetch.max-bytes`?"),
        ("structure.carts.tll", Some("1s"), "did you mean `structure.carts.ttl`?"),
        ("colour", Some("red"), "`filbert config list` names them all"),
        ("fetch.max-bytes", Some("1TB"), "must be from 1B to 64MiB, not `1TB`"),
        ("structure.carts.zone", Some("a"), "cannot be set for a structure"),
        ("structure.a.replication.leader.throttled.rate", Some("1MB"), "cannot be set for a structure"),
        ("session.lease", Some("5s"), "give it to `filbert serve --set`"),
        ("ttl", None, "has no live value there to unset"),
    ] {
        assert!(refusal(key, text).ends_with(why), "{}", refusal(key, text));
    }
}

/// Run with `GOLDEN=add` to rewrite the table.
#[test]
fn the_reference_has_the_declarations() {
    let row = |it: &Declaration| {
        let when = [["at a start", "live"][usize::from(it.is_live)], ["", ", by name"][usize::from(it.is_by_name)]];
        let default = if it.default.is_empty() { "none".into() } else { format!("`{}`", it.default) };
        format!("| `{}` | {default} | {} | {} |{} |\n", it.key, (it.expected)(), when.concat(), it.about)
    };
    let heading = "| key | default | values | set | meaning |\n| --- | --- | --- | --- | --- |\n";
    let table = BTreeMap::from_iter(DECLARATIONS.iter().map(|it| (it.key, row(it)))).into_values().collect::<String>();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (before, found) = page.split_once(heading).unwrap();
    if std::env::var("GOLDEN").is_ok_and(|value| value == "add") {
        return std::fs::write(path, [before, heading, &table].concat()).unwrap();
    }
    assert_eq!(found, table);
}
