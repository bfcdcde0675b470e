use std::io::Write;

use super::{input::rows_of, sheet::Sheet, text::Text, *};

/// Reads a file of any format. Its ids must come back the same from a table.
pub(crate) fn file(bytes: &[u8]) {
    read(bytes, Some("v".into()));
    // Line ends are made plain in a table.
    let records = Vec::from_iter(
        read(bytes, None).into_iter().filter(|(id, _)| !id.contains('\r') && !id.trim_ascii().is_empty()),
    );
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
    let rows = Text::new(file, None).and_then(|text| rows_of(&text, &reading));
    let rows = rows.into_iter().flatten().map_while(Result::ok);
    rows.filter_map(|row| reading.fields.read(row).ok()).map(|(id, json, _)| (id, json)).collect()
}
