//! Replays what `Record.java` saw Hazelcast 5.7 do with the same bytes.

use filbert_protocol::*;
use filbert_query::*;

struct Table {
    name: &'static str,
    schemas: Schemas,
    rows: Vec<(Data, Data)>,
    /// The columns of each line.
    cases: Vec<Vec<&'static str>>,
}

fn data(hex: &str) -> Data {
    let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap());
    Data::from_bytes(&[0; 4].into_iter().chain(bytes).collect::<Vec<_>>())
}

fn hex(result: Result<Option<Data>>) -> String {
    match result {
        Ok(Some(data)) => data.as_bytes()[4..].iter().map(|byte| format!("{byte:02x}")).collect(),
        Ok(None) => "null".into(),
        Err(_) => "!".into(),
    }
}

fn tables() -> Vec<Table> {
    let (mut tables, mut schemas) = (Vec::new(), Schemas::default());
    for line in include_str!("hazelcast.tsv").lines() {
        let columns: Vec<_> = line.split('\t').collect();
        match columns[..] {
            ["schema", name, fields] => {
                let fields = fields.split(' ').map(|field| field.split_once(':').unwrap());
                schemas.insert(Schema::new(
                    name,
                    fields.map(|(name, kind)| (name.into(), kind.parse().unwrap())).collect(),
                ));
            }
            ["table", name] => tables.push(Table { name, schemas: schemas.clone(), rows: vec![], cases: vec![] }),
            ["row", key, value] => tables.last_mut().unwrap().rows.push((data(key), data(value))),
            _ => tables.last_mut().unwrap().cases.push(columns),
        }
    }
    tables
}

impl Table {
    fn cases(&self, kind: &str) -> impl Iterator<Item = &[&'static str]> {
        self.cases.iter().filter(move |case| case[0] == kind).map(|case| &case[1..])
    }

    fn letters(&self, matches: impl Fn(Row<'_>) -> Result<bool>) -> String {
        let letter = |answer: Result<bool>| answer.map_or('!', |yes| if yes { 'T' } else { 'f' });
        self.rows.iter().map(|(key, value)| letter(matches(Row::new(key, value)))).collect()
    }

    /// Takes every other row into each of two partials, as two members would.
    fn run(&self, query: &Query, rows: &[(Data, Data)]) -> Result<Found> {
        let plan = Plan::compile(query)?;
        let mut partials = [plan.begin(), plan.begin()];
        for (at, (key, value)) in rows.iter().enumerate() {
            if plan.matches(Row::new(key, value), &self.schemas)? {
                plan.add(&mut partials[at % 2], key.clone(), value.clone(), &self.schemas)?;
            }
        }
        let [mut here, there] = partials;
        let sent = bincode::serde::encode_to_vec(there, bincode::config::standard()).unwrap();
        let (there, _) = bincode::serde::decode_from_slice(&sent, bincode::config::standard()).unwrap();
        plan.merge(&mut here, there, &self.schemas)?;
        plan.finish(here, &self.schemas)
    }
}

fn query(filter: Option<Data>, select: Select) -> Query {
    Query { filter, select, paging: None }
}

/// Gathers the differences, so that one run shows them all.
#[derive(Default)]
struct Report {
    compared: usize,
    differences: Vec<String>,
}

impl Report {
    fn compare(&mut self, table: &Table, what: &dyn std::fmt::Debug, ours: &str, theirs: &str) {
        self.compared += 1;
        if ours != theirs {
            self.differences.push(format!("{}: {what:?}\n  ours   {ours}\n  theirs {theirs}", table.name));
        }
    }

    fn check(self, at_least: usize) {
        assert!(self.differences.is_empty(), "{}", self.differences.join("\n"));
        assert!(self.compared >= at_least, "only {} were compared", self.compared);
    }
}

#[test]
fn predicates_hold_and_fail_for_the_same_rows() {
    let mut report = Report::default();
    for table in tables() {
        for case in table.cases("filter") {
            let (predicate, schemas) = (data(case[0]), &table.schemas);
            let (filter, plan) =
                (Filter::compile(&predicate), Plan::compile(&query(Some(predicate.clone()), Select::Keys)));
            let listened = table.letters(|row| filter.as_ref().map_err(Error::clone)?.matches(row, schemas));
            let queried = table.letters(|row| plan.as_ref().map_err(Error::clone)?.matches(row, schemas));
            let condition = Condition::from_data(&predicate).unwrap();
            assert_eq!(condition.to_data(), predicate);
            report.compare(&table, &condition, &format!("{listened} {queried}"), &case[1..].join(" "));
        }
    }
    report.check(200);
}

#[test]
fn aggregates_have_the_same_bytes() {
    // A set has no order.
    let sorted = |result: &str| match result.starts_with("fffffffe01ffffffe300000013") {
        true => {
            let mut items = Aggregator::read_set(&data(result)).unwrap();
            items.sort();
            format!("{items:?}")
        }
        false => result.into(),
    };
    let mut report = Report::default();
    for table in tables() {
        for case in table.cases("aggregate") {
            let aggregator = Aggregator::from_data(&data(case[0])).unwrap();
            assert_eq!(aggregator.to_data(), data(case[0]), "{aggregator:?}");
            let found = table.run(&query(None, Select::Aggregate(data(case[0]))), &table.rows);
            let ours = hex(found.map(|found| if let Found::Aggregate(result) = found { result } else { panic!() }));
            report.compare(&table, &aggregator, &sorted(&ours), &sorted(case[1]));
        }
    }
    report.check(100);
}

#[test]
fn projections_have_the_same_bytes() {
    let mut report = Report::default();
    for table in tables() {
        for case in table.cases("project") {
            let projection = Projection::from_data(&data(case[0])).unwrap();
            assert_eq!(projection.to_data(), data(case[0]));
            // Where Hazelcast answers with Java serialization, we use a type that all clients read.
            let results = table.rows.chunks(1).zip(case[1].split(' '));
            for (row, theirs) in results.filter(|(_, theirs)| !theirs.contains("ffffff9caced")) {
                let found = table.run(&query(None, Select::Project(data(case[0]))), row);
                let ours =
                    hex(found.map(|found| if let Found::Projected(all) = found { all[0].clone() } else { panic!() }));
                report.compare(&table, &projection, &ours, theirs);
            }
        }
    }
    report.check(100);
}

#[test]
fn values_are_paged_in_the_same_order() {
    let mut report = Report::default();
    for table in tables() {
        for case in table.cases("order") {
            // With pages of one, the anchors are all the entries.
            let paging = Paging { page_size: 1, page: table.rows.len() as i32 - 1, ..Paging::default() };
            let found = table.run(&Query { paging: Some(paging.into()), ..query(None, Select::Values) }, &table.rows);
            let Ok(Found::ValuePage(_, Anchors(anchors))) = found else { panic!("{found:?}") };
            let place = |entry| table.rows.iter().position(|row| row == entry).unwrap().to_string();
            let ours: Vec<_> = anchors.iter().map(|(_, entry)| place(entry)).collect();
            report.compare(&table, &"order", &ours.join(" "), case[0]);
        }
    }
    report.check(2);
}

/// Spoils each byte of each value in turn. Nothing may panic.
#[test]
fn a_damaged_value_is_an_answer_or_an_error() {
    let mut failures = 0;
    for table in tables().iter().filter(|table| matches!(table.name, "json" | "compact" | "portable")) {
        let filters = table.cases("filter").map(|case| query(Some(data(case[0])), Select::Keys));
        let projections = table.cases("project").map(|case| query(None, Select::Project(data(case[0]))));
        let plans: Vec<_> = filters.chain(projections).map(|query| Plan::compile(&query).unwrap()).collect();
        let (key, value) = &table.rows[0];
        for (at, byte) in
            (4..value.size()).flat_map(|at| [(at, None), (at, Some(0)), (at, Some(0x7F)), (at, Some(0xFF))])
        {
            let mut bytes = value.as_bytes().to_vec();
            match byte {
                Some(byte) => bytes[at] = byte,
                None => bytes.truncate(at),
            }
            let value = Data::from_bytes(&bytes);
            for plan in &plans {
                let matched = plan.matches(Row::new(key, &value), &table.schemas);
                let added = plan.add(&mut plan.begin(), key.clone(), value.clone(), &table.schemas);
                failures += usize::from(matched.is_err() || added.is_err());
            }
        }
    }
    assert!(failures > 1000, "the damage did not reach the readers");
}

#[test]
fn compact_waits_for_its_schema() {
    let table = tables().into_iter().find(|table| table.name == "compact").unwrap();
    let row = Row::new(&table.rows[0].0, &table.rows[0].1);
    let filter = Filter::compile(&Condition::Sql("age = 36".into()).to_data()).unwrap();
    assert_eq!(filter.matches(row, &Schemas::default()).unwrap_err().kind(), ErrorKind::Unavailable);
    let mut index = Index::new(IndexSpec { attributes: vec!["age".into()], kind: IndexKind::Hash }, Schemas::default());
    assert_eq!(index.insert(1, row).unwrap_err().kind(), ErrorKind::Unavailable);

    let sent = bincode::serde::encode_to_vec(&table.schemas, bincode::config::standard()).unwrap();
    let (schemas, _): (Schemas, _) = bincode::serde::decode_from_slice(&sent, bincode::config::standard()).unwrap();
    assert_eq!((&schemas, schemas.len()), (&table.schemas, 2));
    assert_eq!(filter.matches(row, &schemas), Ok(true));
}
