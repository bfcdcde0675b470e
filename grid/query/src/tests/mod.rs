//! Paging, partitions, limits and errors. What predicates mean is in `tests/recorded`.

mod index;

use filbert_protocol::*;

use crate::{error::excerpt, *};

const fn shared<T: Send + Sync>() {}
const _: () = shared::<(Plan, Partial, Filter, Index, Probe, Schemas, Row<'_>)>();

fn int(number: i32) -> Data {
    Plain::I32(number).into()
}

fn sql(text: &str) -> Data {
    Condition::Sql(text.into()).to_data()
}

fn holds(predicate: &Data, value: impl Into<Data>) -> Result<bool> {
    Filter::compile(predicate)?.matches(Row::new(&int(1), &value.into()), &Schemas::default())
}

/// Gives each row a partial of its own.
fn run(query: &Query, rows: impl IntoIterator<Item = (Data, Data)>) -> Result<Found> {
    let (plan, schemas) = (Plan::compile(query)?, Schemas::default());
    let mut whole = plan.begin();
    for (key, value) in rows {
        if plan.admits(PartitionId::of(&key)) && plan.matches(Row::new(&key, &value), &schemas)? {
            let mut partial = plan.begin();
            plan.add(&mut partial, key, value, &schemas)?;
            plan.merge(&mut whole, partial, &schemas)?;
        }
    }
    plan.finish(whole, &schemas)
}

fn paged(select: Select, paging: Paging) -> Query {
    Query { filter: None, select, paging: Some(paging.into()) }
}

/// The keys below 50, out of order, each with its tens as its value.
fn fifty() -> impl Iterator<Item = (Data, Data)> {
    (0..50).map(|n| n * 7 % 50).map(|n| (int(n), int(n / 10)))
}

#[test]
fn pages_follow_one_another_in_any_order_of_asking() {
    let mut anchors = Anchors::default();
    for (page, expected_anchors) in [(0, 1), (1, 2), (4, 5), (2, 5), (0, 5), (9, 5), (6, 6), (7, 6)] {
        let paging = Paging { anchors, predicate: Some(sql("__key >= 5")), page_size: 7, page, ..Paging::default() };
        let Ok(Found::ValuePage(keys, next)) = run(&paged(Select::Keys, paging), fifty()) else { panic!() };
        assert_eq!(keys, (5..50).skip(page as usize * 7).take(7).map(int).collect::<Vec<_>>(), "page {page}");
        assert_eq!(next.0.len(), expected_anchors, "page {page}");
        anchors = next;
    }
}

#[test]
fn equal_values_are_neither_lost_nor_repeated_between_pages() {
    let (mut anchors, mut all) = (Anchors::default(), Vec::new());
    for page in 0..14 {
        let paging = Paging { anchors, page_size: 4, page, ..Paging::default() };
        let Ok(Found::ValuePage(values, next)) = run(&paged(Select::Values, paging), fifty()) else { panic!() };
        all.extend(values);
        anchors = next;
    }
    assert_eq!(all, (0..50).map(|n| int(n / 10)).collect::<Vec<_>>());
}

#[test]
fn a_page_keeps_few_rows_however_many_match() {
    let plan = Plan::compile(&paged(Select::Entries, Paging { page_size: 3, ..Paging::default() })).unwrap();
    let mut partial = plan.begin();
    (0..1000).rev().for_each(|n| plan.add(&mut partial, int(n), int(0), &Schemas::default()).unwrap());
    assert!(bincode::serde::encode_to_vec(&partial, bincode::config::standard()).unwrap().len() < 200);
    let Ok(Found::EntryPage(entries, _)) = plan.finish(partial, &Schemas::default()) else { panic!() };
    assert_eq!(entries, [0, 1, 2].map(|n| (int(n), int(0))));
}

#[test]
fn paging_refuses_what_it_cannot_do() {
    let good = Paging { page_size: 1, ..Paging::default() };
    let kind = |select, paging| run(&paged(select, paging), [(int(1), Plain::Json("{}").into())]).unwrap_err().kind();
    assert_eq!(kind(Select::Keys, Paging { comparator: Some(int(1)), ..good.clone() }), ErrorKind::Unsupported);
    assert_eq!(kind(Select::Keys, Paging { page_size: 0, ..good.clone() }), ErrorKind::Invalid);
    assert_eq!(kind(Select::Keys, Paging { page: -1, ..good.clone() }), ErrorKind::Invalid);
    let anchors = Anchors(vec![(7, (int(1), int(1)))]);
    assert_eq!(kind(Select::Keys, Paging { anchors, ..good.clone() }), ErrorKind::Invalid);
    let unordered = run(&paged(Select::Values, good), [(int(1), Plain::Bytes(&[1]).into())]);
    assert_eq!(unordered.unwrap_err().kind(), ErrorKind::Invalid);
    let far = Paging { page: i32::MAX, page_size: i32::MAX, ..Paging::default() };
    assert_eq!(run(&paged(Select::Keys, far), fifty()), Ok(Found::ValuePage(vec![], Anchors::default())));
}

#[test]
fn a_partition_predicate_admits_only_its_partitions() {
    let only = |key| Condition::Partitions(vec![int(key)], Condition::Always(true).into());
    let query = Query { filter: Some(only(1).to_data()), select: Select::Keys, paging: None };
    assert_eq!(run(&query, (0..4).map(|n| (int(n), int(0)))), Ok(Found::Values(vec![int(1)])));
    let paging = Paging { page_size: 9, partition_keys: vec![int(2)], ..Paging::default() };
    let page = run(&paged(Select::Keys, paging), (0..4).map(|n| (int(n), int(0))));
    assert_eq!(page, Ok(Found::ValuePage(vec![int(2)], Anchors::default())));
    assert_eq!((holds(&only(1).to_data(), "v"), holds(&only(2).to_data(), "v")), (Ok(true), Ok(false)));
    let nested = Condition::Not(only(1).into()).to_data();
    assert_eq!(holds(&nested, "v").unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn a_part_of_a_document_is_projected_as_json() {
    let project = |path: &str| {
        let query =
            Query { filter: None, select: Select::Project(Projection::Single(path.into()).to_data()), paging: None };
        run(&query, [(Plain::Json(r#"{"id":4}"#).into(), Plain::Json(r#"{"a": [1, {"b":"]"}] , "c":2}"#).into())])
    };
    let one = |plain: Plain<'_>| Ok(Found::Projected(vec![Some(plain.into())]));
    assert_eq!(project("a"), one(Plain::Json(r#"[1, {"b":"]"}]"#)));
    assert_eq!(project("__key.id"), one(Plain::I64(4)));
    assert_eq!(project("d"), Ok(Found::Projected(vec![None])));
    assert_eq!(project("a[any]").unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn a_decimal_average_that_never_ends_is_rounded() {
    let decimal = |digit| ObjectWriter::new(type_id::DECIMAL).counted(&[digit]).int(0).finish();
    let average = Aggregator { fold: Fold::DecimalAverage, path: None }.to_data();
    let query = Query { filter: None, select: Select::Aggregate(average), paging: None };
    let Ok(Found::Aggregate(Some(mean))) = run(&query, [0, 1, 1].map(|n| (int(0), decimal(n)))) else { panic!() };
    assert_eq!(scalar::Scalar::from_data(&mean).unwrap().to_string(), format!("0.{}7", "6".repeat(33)));
}

#[test]
fn a_value_in_a_foreign_format_names_it() {
    let error = holds(&sql("a = 1"), ObjectWriter::new(type_id::PICKLE).finish()).unwrap_err();
    assert_eq!((error.kind(), error.to_string().contains("pickle")), (ErrorKind::Encoding, true));
    assert_eq!(holds(&sql("__key = 1"), ObjectWriter::new(type_id::JAVA).finish()), Ok(true));
}

#[test]
fn malformed_or_oversized_text_is_invalid() {
    let malformed =
        ["", "a =", "= 1", "a = 'b", "(a = 1", "a = 1)", "a in ()", "a in 1", "a between 1 2", "a b", "a and"];
    let bad = ["a < null", "a. = 1", "a[-1] = 1", "a regex '(?=b)'", "a regex '(b{999}){999}'"];
    let oversized = [
        "(".repeat(100_000),
        "not ".repeat(100_000),
        "a.".repeat(100) + "a",
        "a or ".repeat(20_000) + "a",
        "a like b or ".repeat(300) + "a",
        format!("a in ({}1)", "1,".repeat(100_000)),
        format!("a like {}", "b".repeat(20_000)),
        "a".repeat(3 << 20),
    ];
    for text in malformed.into_iter().chain(bad).chain(oversized.iter().map(String::as_str)) {
        let error = Filter::compile(&sql(text)).map(drop).unwrap_err();
        assert_eq!((error.kind(), error.to_string().len() < 300), (ErrorKind::Invalid, true), "{}", excerpt(text));
    }
}

#[test]
fn the_deepest_input_fits_on_a_small_stack() {
    let depth = Condition::MAX_DEPTH - 1;
    let text = format!("{}{} = 1{}", "(b or ".repeat(depth), "[any]".repeat(64), ")".repeat(depth));
    let condition = (0..depth).fold(Condition::Sql(text), |inner, _| Condition::And(vec![inner]));
    let (fits, deeper) = ("[".repeat(64) + "1", "[".repeat(10_000));
    let check = move || [fits, deeper].map(|json| holds(&condition.to_data(), Plain::Json(&json)));
    let answers = std::thread::Builder::new().stack_size(512 << 10).spawn(check).unwrap().join().unwrap();
    assert_eq!(answers, [Ok(true), Ok(false)]);
}

#[test]
fn a_huge_exponent_is_refused_before_any_arithmetic() {
    let decimal = |scale| ObjectWriter::new(type_id::DECIMAL).counted(&[1]).int(scale).finish();
    assert_eq!(holds(&sql("this < 1e999999999"), decimal(0)).unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(holds(&sql("this < 1"), decimal(i32::MIN)).unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn items_that_share_their_bytes_cannot_multiply_the_work() {
    const ARRAY_OF_STRING: i32 = 18;
    let (schema, mut schemas) = (Schema::new("T", vec![("a".into(), ARRAY_OF_STRING)]), Schemas::default());
    // A thousand offsets of two bytes, all to one string.
    let mut value = ObjectWriter::new(type_id::COMPACT);
    value.bytes(&schema.id().0.to_be_bytes()).int(3012).int(1004).int(1000).counted(&[b'x'; 1000]).bytes(&[0; 2002]);
    schemas.insert(schema);
    let holds = |text| Filter::compile(&sql(text))?.matches(Row::new(&int(1), &value.finish()), &schemas);
    assert_eq!(holds("a[1] like x%"), Ok(true));
    assert_eq!(holds("a[any] = y").unwrap_err().kind(), ErrorKind::Encoding);
}

#[test]
fn records_that_share_their_bytes_cannot_multiply_the_search_for_a_schema() {
    const COMPACT: i32 = 29;
    let (schema, mut schemas) =
        (Schema::new("T", vec![("a".into(), COMPACT), ("b".into(), COMPACT)]), Schemas::default());
    let id = schema.id().0.to_be_bytes();
    // Both fields of each record are the one within it, so there are 2^100 ways to the last.
    let around = |inner: Vec<u8>, _| {
        let offsets = if inner.is_empty() { vec![0xFF; 2] } else { vec![0; if inner.len() < 0xFF { 2 } else { 4 }] };
        [&id[..], &(inner.len() as i32).to_be_bytes(), &inner, &offsets].concat()
    };
    let nested = |depth| ObjectWriter::new(type_id::COMPACT).bytes(&(0..depth).fold(Vec::new(), around)).finish();
    schemas.insert(schema);
    assert_eq!(schemas.lacking_for(&nested(3)), Ok(None));
    assert_eq!(schemas.lacking_for(&nested(100)).unwrap_err().kind(), ErrorKind::Encoding);
}

#[test]
fn many_references_to_one_large_java_array_are_left_to_a_worker() {
    // An object whose one field `a` is an array of references to that object.
    let looped = |length: u32| {
        let mut stream =
            b"\xAC\xED\0\x05\x73\x72\0\x01C\0\0\0\0\0\0\0\x01\x02\0\x01[\0\x01a\x74\0\x04[LC;\x78\x70".to_vec();
        stream.extend(b"\x75\x72\0\x04[LC;\0\0\0\0\0\0\0\x01\x02\0\0\x78\x70");
        stream.extend(length.to_be_bytes());
        stream.extend(b"\x71\0\x7E\0\x02".repeat(length as usize));
        ObjectWriter::new(type_id::JAVA).bytes(&stream).finish()
    };
    let past_the_end = sql("a[any].a[9999] = 1");
    assert_eq!(holds(&past_the_end, looped(3)), Ok(false));
    let refusal = holds(&past_the_end, looped(1000)).unwrap_err();
    assert!(refusal.needs_code() && refusal.to_string().contains("so many references"), "{refusal}");
}
