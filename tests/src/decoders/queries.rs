//! Any query over the rows that were recorded from Hazelcast, and the recorded queries over any row.

use std::sync::LazyLock;

use filbert::fuzzing::{Named, SEPARATOR, pieces, unhex};
use filbert_protocol::*;
use filbert_query::{Filter, Index, Plan, Row, Schemas, check_index};

use super::texts;

pub(super) const PREDICATES: [Named; 5] =
    [("filter", filter), ("text", text), ("aggregate", aggregate), ("project", project), ("paging", paging)];
pub(super) const VALUES: [Named; 2] = [("value", value), ("schema", schema)];

const TEXTS: [&str; 4] = [
    "active AND (age BETWEEN 20 AND 30 OR not name ilike 'a''%')",
    "__key in (1, '2', 3e1) or this >= 2026-03-01T12:00:00+01:00",
    r"name regex '\p{Alpha}\Q.\E[a-z]{2,}\d*' and tags[any] != null",
    "%cars[0].hp <> 1.5 and home.city not like O_l\\%",
];

struct Recorded {
    schemas: Vec<Schema>,
    known: Schemas,
    indexes: Vec<IndexSpec>,
    tables: Vec<Table>,
}

#[derive(Default)]
struct Table {
    rows: Vec<(Data, Data)>,
    /// What was asked of them, with its kind.
    cases: Vec<(&'static str, Data)>,
    plans: Vec<Plan>,
    /// For each of [`Recorded::indexes`].
    indexes: Vec<Index>,
}

static RECORDED: LazyLock<Recorded> = LazyLock::new(|| {
    let data = |hex| Data::from_bytes(&unhex(&format!("00000000{hex}")));
    let (mut schemas, mut tables) = (Vec::new(), Vec::<Table>::new());
    for line in include_str!("../../../grid/query/tests/recorded/hazelcast.tsv").lines() {
        match (&Vec::from_iter(line.split('\t'))[..], tables.last_mut()) {
            (["schema", name, fields], _) => {
                let fields = fields.split(' ').filter_map(|field| field.split_once(':'));
                schemas.push(Schema::new(
                    *name,
                    fields.map(|(name, kind)| (name.into(), kind.parse().unwrap())).collect(),
                ));
            }
            (["table", _], _) => tables.push(Table::default()),
            (&["row", key, value], Some(table)) => table.rows.push((data(key), data(value))),
            (&[kind @ ("filter" | "aggregate" | "project"), case, ..], Some(table)) => {
                table.cases.push((kind, data(case)))
            }
            _ => {}
        }
    }
    let mut known = Schemas::default();
    schemas.iter().for_each(|schema| known.insert(schema.clone()));
    let specs =
        |path: &str| [IndexKind::Sorted, IndexKind::Hash].map(|kind| IndexSpec { attributes: vec![path.into()], kind });
    let indexes = Vec::from_iter(["this", "age", "name", "tags[any]"].into_iter().flat_map(specs));
    for table in &mut tables {
        let queries = table.cases.iter().map(|(kind, case)| query(kind, case.clone()));
        let page = paged(Paging { page_size: 1, ..Paging::default() });
        table.plans = queries.chain([page]).flat_map(|query| Plan::compile(&query)).collect();
        table.indexes = indexes.iter().map(|spec| index(spec, &table.rows, &known)).collect();
    }
    Recorded { schemas, known, indexes, tables }
});

fn query(kind: &str, case: Data) -> Query {
    match kind {
        "filter" => Query { filter: Some(case), select: Select::Keys, paging: None },
        "aggregate" => Query { filter: None, select: Select::Aggregate(case), paging: None },
        _ => Query { filter: None, select: Select::Project(case), paging: None },
    }
}

fn paged(paging: Paging) -> Query {
    let select = [Select::Values, Select::Keys, Select::Entries][usize::from(paging.iteration % 3)].clone();
    Query { filter: None, select, paging: Some(paging.into()) }
}

fn index(spec: &IndexSpec, rows: &[(Data, Data)], schemas: &Schemas) -> Index {
    let mut index = Index::new(spec.clone(), schemas.clone());
    rows.iter().zip(0..).for_each(|((key, value), place)| _ = index.insert(place, Row::new(key, value)));
    index
}

/// Takes every other row into each of two partials, as two members would. Gives the places of those that match.
fn run(plan: &Plan, rows: &[(Data, Data)], schemas: &Schemas) -> Vec<u32> {
    let (mut partials, mut matches) = ([plan.begin(), plan.begin()], Vec::new());
    for ((key, value), place) in rows.iter().zip(0..) {
        if plan.matches(Row::new(key, value), schemas) == Ok(true) {
            _ = plan.add(&mut partials[place as usize % 2], key.clone(), value.clone(), schemas);
            matches.push(place);
        }
    }
    let [mut here, there] = partials;
    _ = plan.merge(&mut here, there, schemas).and_then(|()| plan.finish(here, schemas));
    matches
}

/// An index may name too many rows, but never too few.
fn ask(query: &Query) {
    let (Ok(plan), Recorded { known, indexes, tables, .. }) = (Plan::compile(query), &*RECORDED) else { return };
    let probes = Vec::from_iter(indexes.chunks(1).map(|spec| plan.probe(spec)));
    for table in tables {
        let matches = run(&plan, &table.rows, known);
        let probed = table.indexes.iter().zip(&probes);
        for candidates in probed.filter_map(|(index, probe)| index.candidates(&probe.as_ref()?.1, 100)) {
            assert!(
                matches.iter().all(|place| candidates.contains(place)),
                "{matches:?} are not all in {candidates:?}"
            );
        }
    }
}

fn filter(bytes: &[u8]) {
    let predicate = Data::from_bytes(bytes);
    let Ok(condition) = Condition::from_data(&predicate) else { return };
    assert_eq!(Condition::from_data(&condition.to_data()), Ok(condition));
    // A listener's is compiled in another way.
    if let Ok(filter) = Filter::compile(&predicate) {
        let rows = RECORDED.tables.iter().filter_map(|table| table.rows.first());
        rows.for_each(|(key, value)| _ = filter.matches(Row::new(key, value), &RECORDED.known));
        ask(&query("filter", predicate));
    }
}

fn text(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    _ = check_index(&IndexSpec { attributes: text.split(' ').map(String::from).collect(), kind: IndexKind::Hash });
    ask(&query("filter", Condition::Sql(text.into()).to_data()));
}

fn aggregate(bytes: &[u8]) {
    let data = Data::from_bytes(bytes);
    _ = Aggregator::read_set(&data);
    let Ok(aggregator) = Aggregator::from_data(&data) else { return };
    assert_eq!(Aggregator::from_data(&aggregator.to_data()), Ok(aggregator));
    ask(&query("aggregate", data));
}

fn project(bytes: &[u8]) {
    let data = Data::from_bytes(bytes);
    let Ok(projection) = Projection::from_data(&data) else { return };
    assert_eq!(Projection::from_data(&projection.to_data()), Ok(projection));
    ask(&query("project", data));
}

/// The size of a page, its number and what it is of; then each anchor, as both key and value.
fn paging(bytes: &[u8]) {
    let Some((&[a, b, c, d, e, f, g, h, iteration], rest)) = bytes.split_first_chunk() else { return };
    let (page_size, page) = (i32::from_le_bytes([a, b, c, d]), i32::from_le_bytes([e, f, g, h]));
    let anchors = Anchors((0..).zip(pieces(rest).map(Data::from_bytes).map(|data| (data.clone(), data))).collect());
    ask(&paged(Paging { anchors, page_size, page, iteration, ..Paging::default() }));
}

pub(super) fn predicate_seeds(name: &str) -> Vec<Vec<u8>> {
    let cases = RECORDED.tables.iter().flat_map(|table| &table.cases);
    match name {
        "text" => {
            let text = |(_, case): &(_, Data)| match Condition::from_data(case) {
                Ok(Condition::Sql(text)) => Some(text.into_bytes()),
                _ => None,
            };
            cases.filter_map(text).chain(texts(&TEXTS)).collect()
        }
        "paging" => {
            let rows = RECORDED.tables.iter().filter_map(|table| table.rows.first());
            rows.map(|(_, value)| [&[2, 0, 0, 0, 1, 0, 0, 0, 0], value.as_bytes()].concat()).collect()
        }
        _ => cases.filter(|(kind, _)| *kind == name).map(|(_, case)| case.as_bytes().into()).collect(),
    }
}

/// The number of a table, and values to put in it.
fn value(bytes: &[u8]) {
    let Some((&table, values)) = bytes.split_first() else { return };
    read(&RECORDED.tables[usize::from(table) % RECORDED.tables.len()], values, &RECORDED.known);
}

/// New kinds for the fields of the first schema, and values that have its id.
fn schema(bytes: &[u8]) {
    let (first, mut schemas) = (&RECORDED.schemas[0], RECORDED.known.clone());
    let Some((kinds, values)) = bytes.split_at_checked(first.fields().len()) else { return };
    let fields = first.fields().iter().zip(kinds).filter(|(_, kind)| **kind != u8::MAX);
    let schema =
        Schema::new(first.type_name(), fields.map(|((name, _), &kind)| (name.clone(), (kind as i8).into())).collect());
    let ([old, new], mut values) = ([first, &schema].map(|schema| schema.id().0.to_be_bytes()), values.to_vec());
    while let Some(at) = values.windows(8).position(|id| id == old && old != new) {
        values[at..][..8].copy_from_slice(&new);
    }
    schemas.insert(schema);
    read(compact_table(), &values, &schemas);
}

fn compact_table() -> &'static Table {
    let is_compact = |table: &&Table| table.rows.iter().any(|(_, value)| value.type_id() == Some(type_id::COMPACT));
    RECORDED.tables.iter().find(is_compact).expect("one was recorded")
}

fn read(table: &Table, values: &[u8], schemas: &Schemas) {
    let rows = Vec::from_iter(pieces(values).take(4).map(Data::from_bytes).map(|value| (value.clone(), value)));
    for (_, value) in &rows {
        assert_eq!(Data::from(value.packed()), *value);
        _ = (value.plain(), schemas.lacking_for(value));
    }
    table.plans.iter().for_each(|plan| _ = run(plan, &rows, schemas));
    for spec in &RECORDED.indexes {
        let mut index = index(spec, &rows, schemas);
        rows.iter().zip(0..).for_each(|((key, value), place)| _ = index.remove(place, Row::new(key, value)));
    }
}

pub(super) fn value_seeds(name: &str) -> Vec<Vec<u8>> {
    let after = |start: &[u8], table: &Table| {
        let values = Vec::from_iter(table.rows.iter().map(|(_, value)| value.as_bytes()));
        Vec::from_iter(values.chunks(1).chain(values.chunks(3)).map(|run| [start, &run.join(SEPARATOR)].concat()))
    };
    match name {
        "value" => RECORDED.tables.iter().zip(0..).flat_map(|(table, number)| after(&[number], table)).collect(),
        _ => after(&Vec::from_iter(RECORDED.schemas[0].fields().iter().map(|&(_, kind)| kind as u8)), compact_table()),
    }
}
