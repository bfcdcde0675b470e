//! Reads whole files as an import does, and checks the records or the error.

mod workbooks;

use std::{fs, io::Write};

use clap::Parser;
use flate2::{Compression, write::GzEncoder};

use super::*;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    input_flags: InputFlags,
    #[command(flatten)]
    version_flags: VersionFlags,
}

fn open(content: impl AsRef<[u8]>, flags: &[&str]) -> Result<Input, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("in");
    fs::write(&path, content).unwrap();
    let Flags { input_flags, version_flags } = Flags::parse_from([&["import", path.to_str().unwrap()], flags].concat());
    Input::open(input_flags, version_flags).map_err(|error| error.to_string().split_once("/in: ").unwrap().1.into())
}

fn read(content: impl AsRef<[u8]>, flags: &[&str]) -> Vec<Record> {
    open(content, flags).unwrap().records().unwrap().map(Result::unwrap).collect()
}

fn texts(content: impl AsRef<[u8]>, flags: &[&str]) -> Vec<String> {
    read(content, flags).iter().map(|record| format!("{} {}", record.id, record.json)).collect()
}

fn fault(content: impl AsRef<[u8]>, flags: &[&str]) -> String {
    let error = open(content, flags).err().expect("it was read");
    error.trim_end_matches("; nothing was stored").trim_end_matches(" (--skip-bad-rows stores the rest)").into()
}

fn versions(dates: &[&str], flags: &[&str]) -> Result<Vec<i64>, String> {
    let rows: String = dates.iter().zip(0..).map(|(date, id)| format!("{id};{date}\n")).collect();
    let input = open(format!("id;at\n{rows}"), &[&["--version-field", "at"], flags].concat())?;
    Ok(input.records().unwrap().map(|record| record.unwrap().version.unwrap()).collect())
}

#[test]
fn every_form_of_a_file_gives_the_same_records() {
    let objects = [r#"{"id":"007","title":"Café; crème"}"#, r#"{"id":"10.5/a%20b","title":"two \"soil\"\nlines"}"#];
    let clean = "id,title\n007,Café; crème\n 10.5/a%20b,\"two \"\"soil\"\"\nlines\"\n";
    let texts_alike = [
        clean.into(),
        objects.join("\n"),
        format!("\n\u{feff}{}\n \t\n{}", objects[0], objects[1]),
        format!("[{}]", objects.join(",")),
        format!("[\n  {}\n]\n", objects.join(",\n").replace("{\"", "{\n  \"").replace("\":", "\": ")),
        objects.join("\n").replace("{\"", "{\n  \""),
        format!(r#"{{"meta":{{"total":2}},"page":{{"items":[{}]}}}}"#, objects.join(",")),
        objects.map(|it| format!("{{\"data\": [\n{it}]}}\n")).concat(),
        format!("Soils, by id\n\n{}\n,\n", clean.replace("id,title", " ID ,Title,")),
        format!("sep=;\n{}", clean.replace("Café; crème", "\"Café; crème\"").replace(',', ";")),
        clean.replace(',', "\t"),
        clean.replace(',', "|").replace("crème\n", "crème\nid|title\n"),
    ];
    let expected = [format!("007 {}", objects[0]), format!("10.5/a%20b {}", objects[1])];
    for text in texts_alike {
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        packed.write_all(text.as_bytes()).unwrap();
        let marked = format!("\u{feff}{text}");
        let forms = [
            text.clone().into_bytes(),
            marked.clone().into_bytes(),
            text.replace('\n', "\r\n").replace("\r\nlines", "\nlines").into_bytes(),
            text.replace('\n', "\r").replace("\rlines", "\nlines").into_bytes(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            packed.finish().unwrap(),
        ];
        forms.iter().for_each(|form| assert_eq!(texts(form, &[]), expected, "{text}"));
    }
}

#[test]
fn spaces_and_capitals_go_only_where_the_header_shows_that_they_are_a_habit() {
    assert_eq!(texts("id, a\n1, \"x,  y\"\n", &[]), [r#"1 {"id":"1","a":"x,  y"}"#]);
    assert_eq!(texts("id,A\n1, x\n", &[]), [r#"1 {"id":"1","A":" x"}"#]);
    assert_eq!(texts("ID,A\n1,x\n", &["--id-field", "ID"]), [r#"1 {"ID":"1","A":"x"}"#]);
}

#[test]
fn cells_that_look_like_a_header_or_like_quoting_are_kept() {
    assert_eq!(texts("id,tags\n1,a;id;b\n\u{feff}id,tags\n", &[]), [r#"1 {"id":"1","tags":"a;id;b"}"#]);
    assert_eq!(texts("id\ta\n1\t\"Big\" fish\n", &["--no-quotes"]), [r#"1 {"id":"1","a":"\"Big\" fish"}"#]);
    assert_eq!(texts("{\"id\":1,\n \"a\":2}", &[]), [r#"1 {"id":1,"a":2}"#]);
}

#[test]
fn a_numeric_id_is_its_exact_text() {
    for number in ["123456789012345678901234567890", "1.50", "-1e400"] {
        assert_eq!(read(format!(r#"{{"id": {number} }}"#), &[])[0].id, number);
    }
}

#[test]
fn a_bad_line_is_named_with_its_fault() {
    let long_id = format!(r#"{{"id":"{}"}}"#, "x".repeat(4097));
    let large = format!(r#"{{"id":"a","record":"{}"}}"#, "x".repeat(MAX_MESSAGE));
    let faults: [(&[u8], &str); 11] = [
        (br#"{"id":"a",}"#, "not JSON: key must be a string at column 11"),
        (br#"{"id":"a"}{"id":"b"}"#, "not JSON: trailing characters at column 11"),
        (b"{", "not JSON: EOF while parsing an object at column 1; each record must be whole on one line"),
        (b"{\"id\":\"\xe9\"}", text::NOT_UTF8),
        (br#"{"n":-Infinity}"#, "not JSON: invalid number at column 7; JSON has no NaN or Infinity"),
        (b"# a comment", "not a JSON object; each line must hold one"),
        (br#"{"inner":{"id":"a"}}"#, "no `id` field among [`inner`] (--id-field names another)"),
        (br#"{"id":null}"#, "the id is neither a string nor a number"),
        (br#"{"id":""}"#, "the id is empty"),
        (long_id.as_bytes(), "the id has 4097 bytes, and the limit is 4096"),
        (large.as_bytes(), "the record is over the limit of 32 MiB"),
    ];
    for (line, expected) in faults {
        assert_eq!(fault(["{\"id\":\"é\"}\n\n".as_bytes(), line].concat(), &[]), format!("line 3: {expected}"));
    }
}

#[test]
fn what_cannot_be_read_for_sure_is_refused_with_its_cause() {
    let russian = encoding_rs::WINDOWS_1251.encode("id,name\n1,Почвы Арктики и тундры\n").0;
    let faults: [(&[u8], &str); 11] = [
        (
            b"id\ta\n1\t\"open\n2\t5\" disk\n",
            "line 2: a cell goes on after its closing quote; if quotes are plain text in this file, say --no-quotes",
        ),
        (
            b"code,name\nde,German\nid,Indonesian\nit,Italian\n",
            "no `id` column among [`code`, `name`] (--id-field names another); if the header is the later row that has it, say --title-rows 2",
        ),
        (b"id,a,b\n1,x,y\nid,b,a\n2,y,x\n", "line 3: the header comes again, with other columns or in another order"),
        (
            b"id,a\r\n1,\"x\r\ny\"\r\n\r\n2\r\n3,4,5\r\n",
            "line 5: the header has 2 cells, and this row has 1; line 6: the header has 2 cells, and this row has 3",
        ),
        (
            b"id,a\n1,x\n2,\"open\n3,y\n",
            "line 3: a quote is never closed; if quotes are plain text in this file, say --no-quotes",
        ),
        (b"A title\ndoi;name\n1;x\n", "no `id` column among [`doi`, `name`] (--id-field names another)"),
        (b"id,a,id\n", "line 1: two columns are named `id`"),
        (b"[{\"id\":1},\n{\"id\":2}", "line 2: the array has no end, so the input may be cut short"),
        (b"[{\"id\":1},\n{\n\"id\":}]", "line 3: not JSON: expected value"),
        (b"PK\x03\x04", "a zip file that is no .xlsx workbook; save it as that, or as CSV"),
        (&russian, &format!("line 2: {}", text::NOT_UTF8)),
    ];
    faults.iter().for_each(|(content, expected)| assert_eq!(fault(content, &[]), *expected));
    assert!(texts(&russian, &["--encoding", "windows-1251"])[0].contains("Почвы"));
}

#[test]
fn duplicates_and_skipped_rows_are_listed_by_line() {
    let input = open("id,n\na,1\nb,2\n,3\na,4\na,5\n", &["--skip-bad-rows"]).unwrap();
    let duplicates = Vec::from_iter(input.findings.first_duplicates.iter().map(|it| (it.line, it.first_line, &*it.id)));
    assert_eq!(duplicates, [(5, 2, "a"), (6, 2, "a")]);
    assert_eq!(input.findings.first_skipped, ["line 4: the id is empty"]);
    assert_eq!(input.records().unwrap().map(Result::unwrap).count(), 4);
}

#[test]
fn the_usual_spellings_of_a_date_give_one_version() {
    let day = [
        "2026-03-25",
        "2026/3/25",
        "25.03.2026",
        "25/03/2026",
        "3/25/26",
        "25-Mar-26",
        "25 March 2026",
        "March 25th, 2026",
        "Wed, 25 Mar 2026",
    ];
    let times = [" 13:05", "T13:05:00.000Z", " 1:05 PM", " at 1:05:00pm UTC", " 15:05:00 +0200", " 13:05:00 GMT"];
    for date in day {
        assert_eq!(versions(&[date], &[]), Ok(vec![1_774_396_800_000_000]), "{date}");
        for time in times {
            assert_eq!(versions(&[&format!("{date}{time}")], &[]), Ok(vec![1_774_443_900_000_000]), "{date}{time}");
        }
    }
    assert_eq!(versions(&["7", "007", "-1"], &[]), Ok(vec![7, 7, -1]));
    for other in ["1.5", "1.2.3", "1.2.30", "31/31/2026", "25 Mar 2026 13:05 CET", "99999999999999999999"] {
        assert!(versions(&[other], &[]).unwrap_err().contains("is not a version"), "{other}");
    }
}

#[test]
fn the_order_of_day_and_month_is_never_guessed() {
    let first = |dates: &[&str], flags: &[&str]| versions(dates, flags).map(|all| all[0]);
    let april = first(&["2026-04-03"], &[]);
    let march = first(&["2026-03-04"], &[]);
    assert_eq!(first(&["03/04/2026", "25/04/2026"], &[]), april);
    assert_eq!(first(&["03/04/2026", "04/25/2026"], &[]), march);
    assert_eq!(first(&["03/04/2026"], &["--date-order", "mdy"]), march);
    for (dates, flags, cause) in [
        (&["04/04/2026", "03/04/2026"], &[][..], "the date in line 3 may have its day or its month first"),
        (&["25/04/2026", "04/25/2026"], &[], "its day first in line 2, and its month first in line 3"),
        (&["03/04/2026", "25/04/2026"], &["--date-order", "mdy"], "line 3: the date does not fit --date-order"),
        (&["17", "2026-04-03"], &[], "a number in line 2 and a date in line 3"),
    ] {
        assert!(first(dates, flags).unwrap_err().contains(cause), "{cause}");
    }
}

#[test]
fn a_character_set_is_never_guessed() {
    let polish = encoding_rs::WINDOWS_1250.encode("id,a\n1,Łódź\n").0;
    assert_eq!(fault(&polish, &[]), format!("line 2: {}", text::NOT_UTF8));
    assert_eq!(texts(&polish, &["--encoding", "cp1250"]), [r#"1 {"id":"1","a":"Łódź"}"#]);
    assert_eq!(fault(b"[{\"id\":1},\n{\"id\":\"\xe9\"}]", &[]), format!("line 2: {}", text::NOT_UTF8));
    assert!(fault(b"id,a\n1,\x81\x20\n", &["--encoding", "shift_jis"]).starts_with("line 2: not Shift_JIS"));
    assert!(fault(b"i\0d\0\n\0a\0", &[]).contains("--encoding utf-16le"));
    assert_eq!(texts(b"i\0d\0\n\0a\0", &["--encoding", "utf-16le"]), [r#"a {"id":"a"}"#]);
}

#[test]
fn a_cell_is_stored_as_the_file_has_it() {
    for cell in ["one\r\ntwo", "one\rtwo", "'-ism' words", "'=1+1", " x "] {
        let expected = format!(r#"1 {{"id":"1","a":{}}}"#, serde_json::json!(cell));
        assert_eq!(texts(format!("id,a\r\n1,\"{cell}\"\r\n"), &[]), [expected]);
    }
    assert_eq!(open("id,a\nx ,1\nx,2\n", &[]).unwrap().findings.duplicates, 1);
    assert_eq!(texts("id,k,k\n1,ice,lakes\n", &[]), [r#"1 {"id":"1","k":["ice","lakes"]}"#]);
    assert_eq!(texts("\"\",\"depth\"\n\"c\",12\n", &["--id-field", ""]), [r#"c {"":"c","depth":12}"#]);
    for separator in ["\t", ",", ";"] {
        assert_eq!(texts("id a b\n1 x\n".replace(' ', separator), &[]), [r#"1 {"id":"1","a":"x","b":""}"#]);
    }
}

#[test]
fn no_row_vanishes_between_stray_quotes() {
    let dittos = "id\tplace\na\tOslo\nb\t\"\nc\t\"\nd\tBergen\n";
    assert_eq!(texts(dittos, &[])[1..3], [r#"b {"id":"b","place":"\""}"#, r#"c {"id":"c","place":"\""}"#]);
    let inches = "id,size,n\na,\"big,1\nb,small,2\nc,12\",3\n";
    for table in [&dittos.replace('\t', ","), inches] {
        assert!(fault(table, &[]).contains("a quoted cell holds what look like rows"), "{table}");
    }
    assert_eq!((read(inches, &["--no-quotes"]).len(), read(inches, &["--quotes"]).len()), (3, 1));
}

#[test]
fn a_data_row_is_never_the_header() {
    for above in ["state,name\n", "state,name\n\n", ",name\n", "States\nstate,name\n"] {
        assert!(fault(format!("{above}ID,Idaho\nOR,Oregon\n"), &[]).starts_with("no `id` column among"), "{above}");
    }
    assert_eq!(texts("made,today\nid,a\n1,x\n", &["--title-rows", "1"]), [r#"1 {"id":"1","a":"x"}"#]);
}

#[test]
fn a_total_or_a_note_is_no_record() {
    let rows = "id,name,n\na,x,1\nb,y,2\n";
    for footer in [
        "Total,,3",
        "GRAND TOTAL:,2 rows,\"3,000\"",
        "Summe,,3\nc,z,4",
        "Total for May,,3",
        "Total,all,3",
        "Source: a survey,,",
    ] {
        let table = format!("{rows}{footer}\n");
        assert!(
            fault(&table, &[]).contains("line 4: `") && fault(&table, &[]).contains("looks like a total"),
            "{footer}"
        );
        assert_eq!(read(&table, &["--keep-totals"]).len(), read(&table, &["--skip-bad-rows"]).len() + 1);
    }
    assert_eq!(read(format!("{rows}Total,an oil company,3\nTotal nitrogen,,4\nc,z,5\n"), &[]).len(), 5);
}

#[test]
fn a_column_of_numbers_is_stored_as_numbers_with_their_digits() {
    let table = "id,n,zip,long,code\n1,9,02134,12345678901234567890,12E3\n2,-1.50,90210,1,1\n3,,1,1,1\n4,NA,1,1,1\n";
    let found = texts(table, &[]);
    assert_eq!(found[0], r#"1 {"id":"1","n":9,"zip":"02134","long":"12345678901234567890","code":"12E3"}"#);
    assert_eq!(found[1], r#"2 {"id":"2","n":-1.50,"zip":"90210","long":"1","code":"1"}"#);
    assert!(found[2..].iter().all(|row| row.contains(r#""n":null"#)));
    assert_eq!(texts("id,n\n1,9\n", &["--all-text"]), [r#"1 {"id":"1","n":"9"}"#]);
    let points = "id;n\n1;2.500\n";
    assert!(fault(points, &[]).starts_with("line 2: `2.500` may have a decimal point or thousands"));
    assert_eq!(texts(points, &["--decimal-comma"]), [r#"1 {"id":"1","n":2500}"#]);
    assert_eq!(texts(points, &["--decimal-point"]), [r#"1 {"id":"1","n":2.500}"#]);
    let commas = "id;n\n1;9\n2;1,5\n";
    assert!(
        open(commas, &[]).unwrap().warnings[0].contains("compares as text, since line 3 has `1,5` (--decimal-comma")
    );
    assert_eq!(texts(commas, &["--decimal-comma"])[1], r#"2 {"id":"2","n":1.5}"#);
}

#[test]
fn records_are_found_within_an_envelope_or_the_choice_is_named() {
    let ids = |text: &str, flags: &[&str]| Vec::from_iter(read(text, flags).into_iter().map(|record| record.id));
    let dcat = r#"{"@id":"all","@type":"dcat:Catalog","dataset":[{"@id":"a"},{"@id":"b"}]}"#;
    assert_eq!(ids(dcat, &["--id-field", "@id"]), ["a", "b"]);
    assert_eq!(ids(r#"{"data":[{"about":{"doi":"a"}}]}"#, &["--id-field", "about.doi"]), ["a"]);
    let order = r#"{"id":"o","items":[{"id":"a"}]}"#;
    assert!(fault(order, &[]).ends_with("say --records-at items, or --records-at . if it is one record"));
    assert_eq!([ids(order, &["--records-at", "items"]), ids(order, &["--records-at", "."])], [["a"], ["o"]]);
    assert_eq!([ids(order, &["--format", "jsonl"]), ids(&format!("[{order}]"), &[])], [["o"], ["o"]]);
    assert!(fault(r#"{"facets":[{"id":1}],"results":[]}"#, &[]).ends_with("facets or --records-at results"));
    assert!(fault(r#"{"a":[{"id":1}],"b":[{"id":2}]}"#, &[]).ends_with("--records-at a or --records-at b"));
    assert!(fault("{\"data\": [\n{\"id\":1},\n{\"doi\":2}]}", &[]).starts_with("line 3: no `id` field"));
}

#[test]
fn a_row_of_an_export_is_not_wrapped_again() {
    let row = r#"{"id":"a","record":{"id":"b","v":7}}"#;
    assert_eq!(texts(row, &[]), [r#"a {"id":"b","v":7}"#]);
    assert_eq!(read(row, &["--version-field", "v"])[0].version, Some(7));
    assert_eq!(texts(row, &["--record-field", "."]), [format!("a {row}")]);
    assert!(fault(format!("{row}\n{{\"id\":1}}"), &[]).starts_with("line 1 looks like a row of an export"));
}

#[test]
fn digits_and_partial_dates_compare_with_other_dates() {
    let dates = |dates: &[&str]| versions(dates, &[]).unwrap();
    let expected = dates(&["2026-03-25", "2026-03-25", "2026-03-01", "2025-01-01", "2026-03-25 13:05"]);
    assert_eq!(dates(&["2026-03-25Z", "20260325", "2026-03", "2025", "20260325130500"]), expected);
    assert_eq!(dates(&["20260325"]), expected[..1]);
    assert_eq!((dates(&["20260325", "7"]), dates(&["2025"])), (vec![20_260_325, 7], vec![2025]));
    assert_eq!(versions(&["20260325"], &["--version-type", "number"]), Ok(vec![20_260_325]));
    assert_eq!(dates(&["1", "", "R/P1W"]), [1, version::LOWEST, version::LOWEST]);
}

#[test]
fn a_version_far_ahead_is_refused() {
    let refusal = versions(&["2026-03-01", "2206-03-01"], &[]).unwrap_err();
    assert!(refusal.starts_with("line 3: the version 2206-03-01T00:00:00Z is over a day ahead"), "{refusal}");
    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(14);
    assert_eq!(versions(&[&soon.to_string()], &[]), Ok(vec![soon.as_microsecond()]));
}

#[test]
fn no_exported_cell_is_a_formula_under_any_separator_and_each_comes_back() {
    let cells = [
        "=1+1",
        " =1+1",
        "\t@x",
        "a;=1;",
        "a,+1",
        "a\t-b",
        "a\r\n=1",
        "a;\"=1",
        "'=1",
        "'\u{200b}=1",
        "x;'\u{200b}",
        "-5",
        "Total",
        "id",
        " ",
        "\na,b",
        "a\nb\tc",
        "a note",
    ];
    for separator in *b",\t" {
        let mut writer = table::TableWriter::new(Names::CATALOG).unwrap();
        let mut table = Vec::new();
        let records = cells.iter().flat_map(|&cell| [(cell, cell), (cell, "")]);
        let records = Vec::from_iter(records.map(|(id, text)| serde_json::json!({ "id": id, "=a": text })));
        for record in &records {
            let raw = |value| serde_json::value::to_raw_value(value).unwrap();
            writer.add(&raw(&record["id"]), &raw(record)).unwrap();
        }
        writer.write(&mut table, separator).unwrap();
        let table = String::from_utf8(table).unwrap();
        for other in [',', ';', '\t'].into_iter().filter(|&other| other != char::from(separator)) {
            let mut pieces = table.split([other, '\n', '\r']).map(|piece| piece.trim_start_matches([' ', '"']));
            assert!(!pieces.any(|piece| piece.starts_with(['=', '+', '-', '@'])), "{table}");
        }
        let back =
            read(&table, &[]).into_iter().map(|it| serde_json::from_str::<serde_json::Value>(it.json.get()).unwrap());
        assert_eq!(Vec::from_iter(back), records);
    }
}

/// Exports the values as a map's table, and returns the table with the values that an import finds in it.
fn through_a_table(values: &[&str]) -> (String, Vec<String>) {
    let mut writer = table::TableWriter::new(Names::MAP).unwrap();
    for (key, value) in values.iter().enumerate() {
        let key = serde_json::value::to_raw_value(&key.to_string()).unwrap();
        writer.add(&key, &RawValue::from_string((*value).into()).unwrap()).unwrap();
    }
    let mut table = Vec::new();
    writer.write(&mut table, b',').unwrap();
    let records = read(&table, &["--key-field", "key", "--value-field", "value"]);
    (String::from_utf8(table).unwrap(), records.iter().map(|record| record.json.get().into()).collect())
}

#[test]
fn texts_and_numbers_keep_their_types_through_a_table() {
    let columns: [&[&str]; 7] = [
        &[r#""5""#],
        &["5", "-7", "1.50", "null"],
        &[r#""5""#, "5", r#""-5""#, "-5"],
        &["7", r#""seven""#, r#""NA""#, r#""""#, r#""=1+1""#],
        &[r#""5""#, r#""NA""#, r#""""#, r#"" 6 ""#],
        &[r#""5""#, r#""=1+1""#],
        &[r#""5""#, r#""five""#],
    ];
    for values in columns {
        let (table, found) = through_a_table(values);
        assert_eq!(found, values, "{table}");
    }
}

#[test]
fn a_text_is_guarded_only_where_its_column_would_be_misread() {
    assert_eq!(through_a_table(&[r#""5""#, "6"]).0, "key,value\n0,'\u{200b}5\n1,6\n");
    assert_eq!(through_a_table(&[r#""90210""#, r#""02134""#]).0, "key,value\n0,90210\n1,02134\n");
}

#[test]
fn a_row_is_an_exports_only_if_an_export_could_have_written_its_type() {
    let stored = |row: &str| read(row, &["--format", "jsonl"])[0].stored(Untyped::Document);
    assert_eq!(stored(r#"{"id":"a","record":"<a/>"}"#), Data::from("<a/>"));
    assert_eq!(stored(r#"{"id":"a","record":"x","type":"text","content-type":"text/csv"}"#).content_type(), "text/csv");
    for own in [r#"{"id":"a","record":"x","type":"text"}"#, r#"{"id":"a","record":"x","verbatim":"y"}"#] {
        assert_eq!(stored(own).content(), Some(own.as_bytes()));
    }
    assert!(fault(r#"{"id":"a","record":300,"type":"i8"}"#, &[]).starts_with("line 1: it does not fit its type"));
}

#[test]
fn an_exported_xml_document_gives_its_id_and_version() {
    let row = r#"{"id":"a.xml","record":"<!DOCTYPE eml><eml packageId='knb.7'><rev>3</rev></eml>"}"#;
    let [record] = &read(row, &["--id-field", "packageId", "--version-field", "rev"])[..] else { panic!() };
    assert_eq!((&*record.id, record.version), ("knb.7", Some(3)));
}
