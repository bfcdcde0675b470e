//! An index must name every row that a scan would find, and must not hide an error.

use filbert_protocol::{
    Comparison::*,
    Condition, Data, IndexKind, IndexSpec, ObjectWriter, Plain, Query, Select, Syntax,
    type_id::{JAVA, TEXT},
};
use proptest::{prelude::*, sample::select};

use crate::{
    scalar::{Class, Scalar},
    *,
};

fn spec(attribute: &str, kind: IndexKind) -> IndexSpec {
    IndexSpec { attributes: vec![attribute.into()], kind }
}

fn plan(condition: &Condition) -> Plan {
    Plan::compile(&Query { filter: Some(condition.to_data()), select: Select::Keys, paging: None }).unwrap()
}

fn sql(text: &str) -> Plan {
    plan(&Condition::Sql(text.into()))
}

/// Values that lie close together, in every class that each can be converted to.
fn scalars() -> Vec<Data> {
    let long = "x".repeat(130);
    let texts = [
        "",
        "0",
        "1",
        "1.0",
        "1.00",
        "-1",
        "-1.5",
        "-0.0",
        "10",
        "0.1",
        "1e1",
        "NaN",
        "-Infinity",
        "true",
        "a",
        "ab",
        "b",
        "9007199254740992",
        "9007199254740993",
        "9223372036854775807",
        "9.223372036854775808e18",
        "a\u{E000}",
        "a\u{1F600}",
        "2024-02-29",
        "2024-03-01T00:00",
        "12:00",
        "2024-03-01T01:00+01:00",
        "2024-03-01T00:00Z",
        "f81d4fae-7dec-11d0-a765-00a0c91e6bf6",
        &long,
        &format!("{long}y"),
    ];
    let converted = texts.iter().flat_map(|text| Class::ALL.map(|class| Scalar::Text((*text).into()).convert(class)));
    let mut all: Vec<_> = converted.flatten().map(|scalar| scalar.to_data()).collect();
    all.extend([Plain::I8(1), Plain::I32(-1), Plain::F32(0.1), Plain::F32(1.0)].map(Data::from));
    all.sort();
    all.dedup();
    all
}

/// The path, and the values to go with it.
fn rows() -> impl Strategy<Value = (&'static str, Vec<Data>)> {
    let plain = (prop::collection::vec(select(scalars()), 0..40), select(Class::ALL.to_vec()), 0..4_u8);
    // Mixed classes mostly make the index give way, so most cases have one.
    let plain = plain.prop_map(|(values, class, mixed)| {
        let convert = |data: &Data| Some(Scalar::from_data(data).unwrap().convert(class)?.to_data());
        let odd = [ObjectWriter::new(JAVA).finish(), ObjectWriter::new(TEXT).text(None).finish()];
        (
            "this",
            values.iter().filter_map(convert).chain(values.iter().take(mixed.into()).cloned()).chain(odd).collect(),
        )
    });
    let item = select(vec!["1", "1.0", "-1.5", "10", "0", "null", "{}", "\"1\"", "\"ab\""]);
    let document = prop::collection::vec(item, 0..3).prop_map(|items| format!("{{\"a\":[{}]}}", items.join(",")));
    let documents = prop::collection::vec(document.prop_map(|text| Data::from(Plain::Json(&text))), 0..20);
    prop_oneof![3 => plain, 1 => (select(vec!["a[any]", "a[0]"]), documents)]
}

fn conditions(path: &'static str) -> impl Strategy<Value = Condition> {
    let value = || select(scalars()).prop_map(Some);
    let nullable = || prop::option::weighted(0.9, select(scalars()));
    let comparison = select(vec![Equal, NotEqual, Less, AtMost, Greater, AtLeast]);
    let pattern = select(vec!["a%".into(), "a_".into(), "1".into(), "A%".into(), format!("{}%", "x".repeat(129))]);
    let leaf = prop_oneof![
        3 => (comparison, value()).prop_map(move |(how, value)| Condition::Compare(path.into(), how, value)),
        1 => (value(), nullable()).prop_map(move |(low, high)| Condition::Between(path.into(), low, high)),
        2 => prop::collection::vec(nullable(), 0..3).prop_map(move |values| Condition::In(path.into(), values)),
        1 => (select(vec![Syntax::Like, Syntax::ILike]), pattern)
            .prop_map(move |(syntax, text)| Condition::Pattern(path.into(), syntax, Some(text))),
    ];
    leaf.prop_recursive(2, 4, 2, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Condition::And),
            prop::collection::vec(inner.clone(), 0..3).prop_map(Condition::Or),
            inner.prop_map(|inner| Condition::Not(inner.into())),
        ]
    })
}

proptest! {
    #[test]
    fn every_match_is_a_candidate(
        ((path, values), conditions) in rows()
            .prop_flat_map(|rows| (Just(rows.clone()), prop::collection::vec(conditions(rows.0), 30))),
        kind in select(vec![IndexKind::Hash, IndexKind::Sorted]),
    ) {
        let (key, schemas, spec) = (Data::from("k"), Schemas::default(), spec(path, kind));
        // Two rows share each place, and every third row goes again.
        let rows = || values.iter().zip(0_u32..).map(|(value, at)| (at % 3 == 0, at / 2, Row::new(&key, value)));
        let mut index = Index::new(spec.clone(), schemas.clone());
        rows().for_each(|(_, place, row)| index.insert(place, row).unwrap());
        rows().filter(|row| row.0).for_each(|(_, place, row)| index.remove(place, row).unwrap());
        for condition in conditions {
            let plan = plan(&condition);
            let Some((_, probe)) = plan.probe(std::slice::from_ref(&spec)) else { continue };
            let Some(places) = index.candidates(&probe, usize::MAX) else { continue };
            prop_assert!(places.is_sorted_by(|a, b| a < b));
            for (_, place, row) in rows().filter(|row| !row.0) {
                let matches = plan.matches(row, &schemas) == Ok(true);
                prop_assert!(!matches || places.contains(&place), "{condition:?} misses {:?}", Data::from(row.value));
            }
        }
    }
}

#[test]
fn keys_and_hashes_agree_with_the_order() {
    let all = scalars();
    let all: Vec<_> = all.iter().map(|data| Scalar::from_data(data).unwrap()).collect();
    for (a, b) in all.iter().flat_map(|a| all.iter().map(move |b| (a, b))) {
        assert!(a.order(b).is_gt() || a.key() <= b.key(), "{a:?} {b:?}");
        assert!(a.order(b).is_ne() || a.hash() == b.hash(), "{a:?} {b:?}");
    }
}

/// Row `n` is `{"n": n, "name": "user-n"}`, at place `n`.
fn people(spec: &IndexSpec) -> Index {
    let mut index = Index::new(spec.clone(), Schemas::default());
    for n in 0..1000 {
        let value = Data::from(Plain::Json(&format!(r#"{{"n":{n},"name":"user-{n}"}}"#)));
        index.insert(n, Row::new(&"k".into(), &value)).unwrap();
    }
    index
}

#[test]
fn the_best_index_finds_little_more_than_the_matches() {
    let specs = [spec("n", IndexKind::Sorted), spec("n", IndexKind::Hash), spec("name", IndexKind::Sorted)];
    let indexes = specs.each_ref().map(people);
    let lookup = |text| sql(text).probe(&specs).map(|(at, probe)| (at, indexes[at].candidates(&probe, 11)));
    assert_eq!(lookup("this.n = 7.0"), Some((1, Some(vec![7]))));
    assert_eq!(lookup("n = 1000"), Some((1, Some(vec![]))));
    assert_eq!(lookup("n in (9, 3) or n = 3"), Some((1, Some(vec![3, 9]))));
    assert_eq!(lookup("n >= 500 and other = 1 and not n > 502"), Some((0, Some(vec![500, 501, 502]))));
    assert_eq!(lookup("n < 0.5 or n between 998 and 2000"), Some((0, Some(vec![0, 998, 999]))));
    assert_eq!(lookup("n > 5 and name = user-8"), Some((2, Some(vec![8]))));
    assert_eq!(lookup("name like 'user-99%'"), Some((2, Some([99].into_iter().chain(990..1000).collect()))));
    assert_eq!(lookup("n <= 11"), Some((0, None)), "over the limit");
    assert_eq!(lookup("n = seven"), Some((1, None)), "a scan reports the error");
    for text in ["n != 1", "n = 1 or name = a", "name like '%9'", "name ilike 'user%'", "other = 1"] {
        assert_eq!(lookup(text), None, "{text}");
    }
}

#[test]
fn an_unreadable_row_is_a_candidate_while_it_is_there() {
    let (spec, key, value) = (spec("n", IndexKind::Hash), Data::from("k"), ObjectWriter::new(JAVA).finish());
    let (mut index, (_, probe)) = (people(&spec), sql("n = 7").probe(&[spec]).unwrap());
    index.insert(2, Row::new(&key, &value)).unwrap();
    assert_eq!(index.candidates(&probe, 9), Some(vec![2, 7]));
    index.remove(2, Row::new(&key, &value)).unwrap();
    assert_eq!(index.candidates(&probe, 9), Some(vec![7]));
}

#[test]
fn attributes_are_checked_and_spelled_one_way() {
    let check = |attributes: &[&str]| {
        let attributes = attributes.iter().map(|text| text.to_string()).collect();
        check_index(&IndexSpec { attributes, kind: IndexKind::Hash }).map(|spec| spec.attributes.join(" ")).ok()
    };
    assert_eq!(check(&[" this.a.b ", "this", "__key.c"]).as_deref(), Some("a.b this __key.c"));
    for bad in [&[][..], &[""], &["a."], &["a[x]"], &["a", "this.a"]] {
        assert_eq!(check(bad), None, "{bad:?}");
    }
}
