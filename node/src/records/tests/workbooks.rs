//! Workbooks, written by hand in the form that Excel saves.

use std::io::{Cursor, Write};

use zip::{ZipWriter, write::SimpleFileOptions};

use super::{fault, texts};

/// Each sheet has a name and the XML of its rows. Style 1 is a date.
fn workbook(sheets: &[(&str, &str)]) -> Vec<u8> {
    let each =
        |part: fn(usize, &str) -> String| String::from_iter(sheets.iter().enumerate().map(|(at, it)| part(at, it.0)));
    let kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let names = each(|at, name| format!(r#"<sheet name="{name}" sheetId="{at}" r:id="s{at}"/>"#));
    let links =
        each(|at, _| format!(r#"<Relationship Id="s{at}" Type="KINDS/worksheet" Target="worksheets/{at}.xml"/>"#));
    let root = format!(r#"<Relationship Id="w" Type="{kinds}/officeDocument" Target="xl/workbook.xml"/>"#);
    let mut files = vec![
        ("_rels/.rels".into(), format!("<Relationships>{root}</Relationships>")),
        ("xl/workbook.xml".into(), format!(r#"<workbook xmlns:r="{kinds}"><sheets>{names}</sheets></workbook>"#)),
        (
            "xl/_rels/workbook.xml.rels".into(),
            format!("<Relationships>{}</Relationships>", links.replace("KINDS", kinds)),
        ),
        (
            "xl/styles.xml".into(),
            r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>"#.into(),
        ),
    ];
    for (at, (_, rows)) in sheets.iter().enumerate() {
        files
            .push((format!("xl/worksheets/{at}.xml"), format!("<worksheet><sheetData>{rows}</sheetData></worksheet>")));
    }
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(content.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn row(number: u32, cells: &[&str]) -> String {
    let cell = |(column, cell): (char, &&str)| match cell.split_once(':') {
        Some(("number", value)) => format!(r#"<c r="{column}{number}"><v>{value}</v></c>"#),
        Some(("date", value)) => format!(r#"<c r="{column}{number}" s="1"><v>{value}</v></c>"#),
        Some(("formula", result)) => format!(r#"<c r="{column}{number}" t="str"><f>A1</f><v>{result}</v></c>"#),
        Some(("uncalculated", rest)) => format!(r#"<c r="{column}{number}"><f>A1</f>{rest}</c>"#),
        _ => format!(r#"<c r="{column}{number}" t="inlineStr"><is><t>{cell}</t></is></c>"#),
    };
    format!(r#"<row r="{number}">{}</row>"#, String::from_iter(('A'..).zip(cells).map(cell)))
}

#[test]
fn a_sheet_gives_the_records_that_its_csv_would() {
    let rows = [
        row(1, &["Cores; all of them"]),
        row(3, &["ID", "Depth", "Taken", "Note"]),
        row(4, &["number:7", "number:1.5", "date:46106", "a, \"b\""]),
        row(6, &["007", "number:30", "date:46106.5"]),
    ];
    let expected = texts("id,depth,taken,note\n7,1.5,2026-03-25,\"a, \"\"b\"\"\"\n007,30,2026-03-25T12:00:00,\n", &[]);
    assert_eq!(texts(workbook(&[("Empty", ""), ("Cores", &rows.concat())]), &[]), expected);

    let old = row(1, &["id", "taken", "version"]) + &row(2, &["a", "date:-363", "1.10"]);
    assert_eq!(texts(workbook(&[("Old", &old)]), &[]), [r#"a {"id":"a","taken":"1899-01-01","version":"1.10"}"#]);

    let two = workbook(&[("About", &row(1, &["A survey"])), ("Cores", &(rows.concat() + &row(9, &["", "number:1"])))]);
    assert_eq!(fault(&two, &[]), "several sheets have rows; say which of `About`, `Cores` with --sheet");
    assert_eq!(fault(&two, &["--sheet", "cores"]), "line 9: the id is empty");
    assert_eq!(fault(&two, &["--sheet", "other"]), "no such sheet has rows; it has `About`, `Cores`");
}

#[test]
fn a_formula_gives_its_saved_result_and_is_refused_without_one() {
    let with = |cell| workbook(&[("Cores", &(row(1, &["id", "note"]) + &row(2, &["a", cell])))]);
    assert_eq!(texts(with("formula:deep"), &[]), texts("id,note\na,deep\n", &[]));
    assert_eq!(texts(with("formula:"), &[]), texts("id,note\na,\n", &[]));
    for cell in ["uncalculated:", "uncalculated:<v></v>", "uncalculated:<v/>"] {
        assert!(fault(with(cell), &[]).starts_with("line 2: the formula in column 2 has no saved result"), "{cell}");
    }
}
