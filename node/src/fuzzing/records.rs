use std::io::Write;

use crate::{
    datum::Json,
    records::{Fields, Reading, source::Source, table::Sheet},
};

/// Reads a file of any format. Its ids must come back the same from a table.
pub(super) fn file(bytes: &[u8]) {
    read(bytes, Some("v".into()));
    let records = read(bytes, None);
    let (mut sheet, mut table) = (Sheet::new(["id", "record"]).unwrap(), b"\xEF\xBB\xBF".to_vec());
    for (id, json) in &records {
        sheet
            .add(
                &serde_json::value::to_raw_value(id).unwrap(),
                &serde_json::value::to_raw_value(&format!("={json}")).unwrap(),
            )
            .unwrap();
    }
    sheet.write(&mut table, b',').unwrap();
    assert!(read(&table, None).iter().map(|(id, _)| id).eq(records.iter().map(|(id, _)| id)));
}

fn read(bytes: &[u8], version: Option<String>) -> Vec<(String, Json)> {
    let reading = Reading { fields: Fields { version, ..Fields::default() }, ..Reading::default() };
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    let rows = Source::of(file, &reading, &mut Vec::new()).and_then(|source| source.rows(&reading));
    let rows = rows.into_iter().flatten().map_while(Result::ok);
    rows.filter_map(|row| reading.fields.read(row).ok()).map(|parts| (parts.id, parts.json)).collect()
}
