use std::{fs, io::Write};

use clap::Parser;
use flate2::{Compression, write::GzEncoder};

use super::*;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    versioning: Versioning,
}

fn open(content: impl AsRef<[u8]>, flags: &[&str]) -> Result<Input, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("in");
    fs::write(&path, content).unwrap();
    let Flags { reading, versioning } = Flags::parse_from([&["import", path.to_str().unwrap()], flags].concat());
    Input::open(reading, versioning).map_err(|error| error.to_string().split_once("/in: ").unwrap().1.into())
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
    let objects = [r#"{"id":"007","title":"Café; crème"}"#, r#"{"id":" 10.5/a%20b","title":"two \"soil\"\nlines"}"#];
    let clean = "id,title\n007,Café; crème\n 10.5/a%20b,\"two \"\"soil\"\"\nlines\"\n";
    let texts_alike = [
        clean.into(),
        objects.join("\n"),
        format!("\n\u{feff}{}\n \t\n{}", objects[0], objects[1]),
        format!("[{}]", objects.join(",")),
        format!("[\n  {}\n]\n", objects.join(",\n").replace("{\"", "{\n  \"").replace("\":", "\": ")),
        objects.join("\n").replace("{\"", "{\n  \""),
        format!("Soils, by id\n\n{}\n,\n", clean.replace("id,title", " ID ,Title,")),
        format!("sep=;\n{}", clean.replace("Café; crème", "\"Café; crème\"").replace(',', ";")),
        clean.replace(',', "\t"),
        clean.replace(',', "|").replace("crème\n", "crème\nid|title\n"),
    ];
    let expected = [format!("007 {}", objects[0]), format!(" 10.5/a%20b {}", objects[1])];
    for text in texts_alike {
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        packed.write_all(text.as_bytes()).unwrap();
        let marked = format!("\u{feff}{text}");
        let forms = [
            text.clone().into_bytes(),
            marked.clone().into_bytes(),
            text.replace('\n', "\r\n").into_bytes(),
            text.replace('\n', "\r").into_bytes(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            encoding_rs::WINDOWS_1252.encode(&text.replace('\u{feff}', "")).0.into(),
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
    let (long_id, long_line) = (format!(r#"{{"id":"{}"}}"#, "x".repeat(4097)), vec![b'{'; MAX_ROW_BYTES + 1]);
    let faults: [(&[u8], &str); 11] = [
        (br#"{"id":"a",}"#, "not JSON: key must be a string at column 11"),
        (br#"{"id":"a"}{"id":"b"}"#, "not JSON: trailing characters at column 11"),
        (b"{", "not JSON: EOF while parsing an object at column 1; each record must be whole on one line"),
        (b"{\"id\":\"\xe9\"}", "not UTF-8, as the rest of the input is"),
        (br#"{"n":-Infinity}"#, "not JSON: invalid number at column 7; JSON has no NaN or Infinity"),
        (b"# a comment", "not a JSON object; each line must hold one"),
        (br#"{"inner":{"id":"a"}}"#, "no `id` field among [`inner`] (--id-field names another)"),
        (br#"{"id":null}"#, "the id is neither a string nor a number"),
        (br#"{"id":""}"#, "the id is empty"),
        (long_id.as_bytes(), "the id has 4097 bytes, and the limit is 4096"),
        (&long_line, "longer than the limit of 16 MiB"),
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
            "no `id` column among [`code`, `name`] (--id-field names another)",
        ),
        (b"id,a,b\n1,x,y\nid,b,a\n2,y,x\n", "line 3: the header comes again, with other columns or in another order"),
        (
            b"id,a\r\n1,\"x\r\ny\"\r\n\r\n2\r\n3,4,5\r\n",
            "line 5: the header has 2 cells, and this row has 1; line 6: the header has 2 cells, and this row has 3",
        ),
        (b"id,a\n1,x\n2,\"open\n3,y\n", "line 3: a quote is never closed"),
        (b"A title\ndoi;name\n1;x\n", "no `id` column among [`doi`, `name`] (--id-field names another)"),
        (b"id,a,a\n", "two columns are named `a`"),
        (b"[{\"id\":1},\n{\"id\":2}", "line 2: the array has no end, so the input may be cut short"),
        (b"[{\"id\":1},\n{\n\"id\":}]", "line 3: not JSON: expected value"),
        (b"PK\x03\x04", "a spreadsheet or a zip file; save it as CSV"),
        (&russian, "neither UTF-8 nor, it seems, Windows-1252; say which, as with --encoding windows-1251"),
    ];
    faults.iter().for_each(|(content, expected)| assert_eq!(fault(content, &[]), *expected));
    assert!(texts(&russian, &["--encoding", "windows-1251"])[0].contains("Почвы"));
}

#[test]
fn duplicates_and_skipped_rows_are_listed_by_line() {
    let input = open("id,n\na,1\nb,2\n,3\na,4\na,5\n", &["--skip-bad-rows"]).unwrap();
    let repeats = Vec::from_iter(input.findings.first_duplicates.iter().map(|it| (it.line, it.first_line, &*it.id)));
    assert_eq!(repeats, [(5, 2, "a"), (6, 2, "a")]);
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
    for other in ["1.5", "1.2.3", "1.2.30", "", "31/31/2026", "25 Mar 2026 13:05 CET", "99999999999999999999"] {
        assert!(versions(&[other], &[]).unwrap_err().contains("is not a version"), "{other}");
    }
}

#[test]
fn the_order_of_day_and_month_is_never_guessed() {
    let first = |dates: &[&str], flags: &[&str]| versions(dates, flags).map(|all| all[0]);
    let (april, march) = (first(&["2026-04-03"], &[]), first(&["2026-03-04"], &[]));
    assert_eq!(first(&["03/04/2026", "25/04/2026"], &[]), april);
    assert_eq!(first(&["03/04/2026", "04/25/2026"], &[]), march);
    assert_eq!(first(&["03/04/2026"], &["--date-order", "mdy"]), march);
    for (dates, flags, cause) in [
        (&["04/04/2026", "03/04/2026"], &[][..], "the date in line 3 may have its day or its month first"),
        (&["25/04/2026", "04/25/2026"], &[], "its day first in line 2, and its month first in line 3"),
        (&["03/04/2026", "25/04/2026"], &["--date-order", "mdy"], "line 3: the date does not fit --date-order"),
        (&["20260403", "2026-04-03"], &[], "a number in line 2 and a date in line 3"),
    ] {
        assert!(first(dates, flags).unwrap_err().contains(cause), "{cause}");
    }
}
