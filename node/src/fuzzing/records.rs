//! Fuzzes the import of files, and the export of tables.

use std::io::Write;

use serde_json::value::to_raw_value;

use crate::{
    datum::Json,
    records::{Fields, InputFlags, Names, source::Source, table::TableWriter},
};

/// Reads a file of any format. Its ids must then survive an export to CSV and a second import.
pub(super) fn file(bytes: &[u8]) {
    read(bytes, Some("v".into()));
    let records = read(bytes, None);
    let mut writer = TableWriter::new(Names::CATALOG).unwrap();
    let mut table = b"\xEF\xBB\xBF".to_vec();
    for (id, json) in &records {
        writer.add(&to_raw_value(id).unwrap(), &to_raw_value(&format!("={json}")).unwrap()).unwrap();
    }
    writer.write(&mut table, b',').unwrap();
    assert!(read(&table, None).iter().map(|(id, _)| id).eq(records.iter().map(|(id, _)| id)));
}

fn read(bytes: &[u8], version: Option<String>) -> Vec<(String, Json)> {
    let input_flags = InputFlags { fields: Fields { version, ..Fields::default() }, ..InputFlags::default() };
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    let rows = Source::of(file, &input_flags, &mut Vec::new()).and_then(|source| source.rows(&input_flags));
    let rows = rows.into_iter().flatten().map_while(Result::ok);
    rows.filter_map(|row| input_flags.fields.read(row).ok()).map(|parts| (parts.id, parts.json)).collect()
}
