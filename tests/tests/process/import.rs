//! Import and export, with files, folders and pipes.

use std::{collections::BTreeMap, fs, os::unix::fs::PermissionsExt, process::Stdio};

use filbert_protocol::{Data, Plain};
use filbert_tests::process::{Lab, Member, Outcome};
use futures_util::TryStreamExt;
use serde_json::{Value, json};

use crate::{assert_same_lines, export_of, lab, with_client};

fn import_from_pipe(lab: &Lab, member: &Member, input: &str) -> Outcome {
    let args = ["catalog", "import", "c", "-", "--connect", &member.address()];
    let mut process = lab.spawn_with(&args, |command| _ = command.stdin(Stdio::piped()));
    process.feed(input.as_bytes());
    process.finish()
}

#[test]
fn records_are_stored_as_they_were_written() {
    let lab = lab();
    let member = Member::alone(&lab);
    let (text, number) = (r#"{"z": 1.10, "sku": "é", "a": 1e999}"#, r#"{"sku":12345678901234567890123}"#);
    let file = lab.file("windows.jsonl", format!("\u{feff}{text}\r\n\r\n{number}"));
    let printed: Value = member.run(&["catalog", "import", "c", &file, "--id-field", "sku", "--json"]).json();
    assert_eq!(
        printed,
        json!({ "imported": 2, "outdated": 0, "unchanged": 0, "receipt": "local", "duplicates": 0, "first_duplicates": [], "skipped": 0, "first_skipped": [] })
    );
    let expected = export_of([("12345678901234567890123", number), ("é", text)]);
    assert_eq!(member.run(&["catalog", "export", "c"]).success(), expected);
}

#[test]
fn the_last_of_duplicate_ids_wins_within_and_across_batches() {
    let lab = lab();
    let member = Member::alone(&lab);
    let ids = (0..9000).map(|line| if line % 3 == 0 { line % 700 } else { line });
    let records = Vec::from_iter(ids.zip(0..).map(|(id, n)| (id.to_string(), format!(r#"{{"id":{id},"line":{n}}}"#))));
    let input: String = records.iter().map(|(_, record)| format!("{record}\n")).collect();
    let imported = import_from_pipe(&lab, &member, &input);
    assert!(imported.stderr.contains("line 703 repeats the id `2` of line 3; the later wins"), "{}", imported.stderr);
    assert_eq!(imported.success(), "imported 9,000 records (local); 2,766 rows repeated an id\n");
    member.run(&["map", "import", "m", &lab.file("in", &input)]).success();
    let [in_map, in_catalog] =
        [["map", "get", "m", "2"], ["catalog", "get", "c", "2"]].map(|get| member.run(&get).success());
    assert_eq!(in_map, in_catalog);
    let last_of_each = records.into_iter().fold(BTreeMap::new(), |mut last, (id, record)| {
        last.insert(id, record);
        last
    });
    assert_same_lines(&member.run(&["catalog", "export", "c"]).success(), &export_of(last_of_each));
}

#[test]
fn a_bad_row_is_named_and_stores_nothing_unless_it_may_be_skipped() {
    let lab = lab();
    let member = Member::alone(&lab);
    let good: String = (0..2500).map(|id| format!("{{\"id\":{id}}}\n")).collect();
    let input = format!("{good}\n{{\"id\": oops}}\n{{\"id\":\"after\"}}\n");
    let fault = "line 2502: not JSON: expected value at column 8";
    let refusal = format!("{fault} (--skip-bad-rows stores the rest); nothing was stored");

    let file = lab.file("bad.jsonl", &input);
    member.run(&["catalog", "import", "c", &file]).fails_with(&format!("bad.jsonl: {refusal}"));
    import_from_pipe(&lab, &member, &input).fails_with(&format!("standard input: {refusal}"));
    member.run(&["catalog", "import", "c", &lab.path("absent.jsonl")]).fails_with("absent.jsonl: No such file");
    member.run(&["catalog", "status", "c"]).fails_with("knows no catalog `c`");

    let skipping = member.run(&["catalog", "import", "c", &file, "--skip-bad-rows"]);
    assert!(skipping.stderr.ends_with(&format!("bad.jsonl: left out {fault}\n")));
    assert_eq!(skipping.success(), "imported 2,501 records (local); left out 1 bad row\n");
}

#[test]
fn ids_and_records_come_back_from_every_format() {
    let lab = lab();
    let member = Member::alone(&lab);
    let run = |args: &[&str]| member.run(args).success();
    let ids = [" a b ", "-5", "007", "100%25", "12345678901234567890123", "=1+1", "doi:10.5063/F1,\"x\"", "土壌"];
    for id in ids {
        let record = json!({ "id": id, "note": "=cmd()\nsecond line", "quoted": "'@me" }).to_string();
        run(&["catalog", "put", "c", id, &record]);
        run(&["map", "put", "m", id, &record, "--type", "json"]);
    }
    let sorted = |text: String| Vec::from_iter(std::collections::BTreeSet::from_iter(text.lines().map(String::from)));
    for (noun, name) in [("catalog", "c"), ("map", "m")] {
        for file in ["a.jsonl", "a.json.gz", "a.csv", "a.tsv.gz", "folder/"] {
            let (path, copy) = (lab.path(file), format!("{name}-{file}"));
            assert_eq!(run(&[noun, "export", name, "--output", &path]), "exported 8 records\n");
            run(&[noun, "import", &copy, &path]);
            let (found, expected) = (run(&[noun, "export", &copy]), run(&[noun, "export", name]));
            if noun == "map" && file.contains("sv") {
                ids.iter().for_each(|id| {
                    assert!(run(&["map", "get", &copy, id]).contains(r#""note":"=cmd()\nsecond line""#))
                });
            } else {
                assert_eq!(sorted(found), sorted(expected), "{noun} {file}");
            }
        }
    }
    let table = run(&["catalog", "export", "c", "--format", "csv"]);
    assert!(table.starts_with("id,note,quoted\n") && table.contains("\n'\u{200b}=1+1,\"'\u{200b}=cmd()"), "{table}");
}

#[test]
fn a_folder_has_a_record_for_each_file_and_an_export_stays_within_its_own() {
    let lab = lab();
    let (member, folder) = (Member::alone(&lab), lab.path("folder"));
    fs::create_dir_all(format!("{folder}/10.5063")).unwrap();
    for (name, content) in
        [("10.5063/F1", &b"{\r\n  \"a\": 1\r\n}\r\n"[..]), ("note.txt", b"caf\xe9 cr\xe8me"), (".DS_Store", b"\0")]
    {
        fs::write(format!("{folder}/{name}"), content).unwrap();
    }
    member.run(&["catalog", "import", "c", &folder]).fails_with("file note.txt: not UTF-8");
    member.run(&["catalog", "import", "c", &folder, "--encoding", "windows-1252"]).success();
    let expected = export_of([
        ("10.5063/F1", r#"{    "a": 1  },"type":"json","verbatim":"{\r\n  \"a\": 1\r\n}\r\n""#),
        ("note.txt", "\"café crème\""),
    ]);
    assert_eq!(member.run(&["catalog", "export", "c"]).success(), expected);

    member.run(&["catalog", "export", "c", "-o", &folder]).fails_with("the folder is not empty");
    member.run(&["catalog", "put", "c", "../outside", "1"]).success();
    member.run(&["catalog", "export", "c", "-o", &lab.path("new/")]).fails_with("`../outside` cannot name a file");
}

#[test]
fn neither_a_mistyped_name_nor_a_forgotten_flag_spoils_an_export() {
    let lab = lab();
    let (member, file) = (Member::alone(&lab), lab.path("m.jsonl"));
    member.run(&crate::words("map put m 7 x --key-type i64")).success();
    member.run(&["map", "export", "m", "-o", &file]).success();
    member.run(&["map", "export", "typo", "-o", &file]).with_code(3).fails_with("left as it is");
    let file = lab.file("untyped.jsonl", r#"{"key":7,"value":"x"}"#);
    member.run(&["map", "import", "copy", &file]).fails_with("say which --key-type");
    member.run(&["map", "import", "copy", &file, "--key-type", "i64"]).success();
    assert_eq!(member.run(&crate::words("map get copy 7 --key-type i64")).success(), "x\n");
}

#[test]
fn a_map_comes_back_with_the_types_of_its_keys_and_values_through_every_format() {
    use Plain::*;
    let lab = lab();
    let member = Member::alone(&lab);
    let entries = [
        (I32(1), I32(7)),
        (I64(2), F64(7.0)),
        (Text("3"), I64(i64::MAX)),
        (F64(4.5), Text("7")),
        (Bool(true), Bool(false)),
        (Bytes(&[0, 255]), Bytes(&[1])),
        (Json("[5]"), Json("1.50")),
        (I16(-6), F32(0.1)),
        (I8(8), Json(r#"{"key":1,"value":3}"#)),
    ];
    let mut entries = BTreeMap::from(entries.map(|(key, value)| (Data::from(key), Data::from(value))));
    let round_trip = |entries: &BTreeMap<Data, Data>, name: &str| {
        let (address, path) = (member.address(), lab.path(name));
        with_client(&address, async |client| client.map::<Data, Data>("m").put_all(entries.clone()).await);
        member.run(&["map", "export", "m", "-o", &path]).success();
        assert!(!member.run(&["map", "import", name, &path]).success().contains("repeated"));
        let back = with_client(&address, async |client| client.map::<Data, Data>(name).iter().try_collect().await);
        assert!(*entries == back, "{name}: {back:.40?}");
    };
    round_trip(&entries, "folder/");
    // These cannot name files.
    let long = "k".repeat(100_000);
    entries.extend([Text("1"), Text(""), Text("a\0b"), Text(&long)].map(|key| (key.into(), Data::from("x"))));
    ["m.jsonl", "m.json", "m.csv", "m.tsv"].into_iter().for_each(|name| round_trip(&entries, name));
    let too_long = lab.file("long.csv", format!("key,value\n{},x\n", "k".repeat(1 << 20)));
    member.run(&["map", "import", "m", &too_long]).fails_with("line 2: a key has");
}

#[test]
fn a_folder_of_pages_is_one_input() {
    let lab = lab();
    let (member, pages) = (Member::alone(&lab), lab.path("pages"));
    fs::create_dir(&pages).unwrap();
    let page = |number: u32, items: &str| {
        fs::write(format!("{pages}/page-{number}.json"), format!(r#"{{"total":3,"data":[{items}]}}"#)).unwrap();
    };
    page(9, r#"{"id":"a"},{"id":"b","v":1}"#);
    page(10, r#"{"id":"b","v":2}"#);
    page(1, "");
    let expected = export_of([("a", r#"{"id":"a"}"#), ("b", r#"{"id":"b","v":2}"#)]);
    member.run(&["catalog", "import", "c", &pages]).success();
    assert_eq!(member.run(&["catalog", "export", "c"]).success(), expected);

    // Records that look like pages stay records, also through an export.
    member.run(&["catalog", "import", "whole", &pages, "--records-at", "."]).success();
    let out = lab.path("out/");
    member.run(&["catalog", "export", "whole", "-o", &out]).success();
    member.run(&["catalog", "import", "again", &out]).success();
    assert_eq!(member.run(&["catalog", "ids", "again"]).success(), "page-1.json\npage-10.json\npage-9.json\n");

    page(12, "\n{}");
    member.run(&["catalog", "import", "c", &pages]).fails_with("file page-12.json, line 2: no `id` field");

    let arrays = lab.path("arrays");
    fs::create_dir(&arrays).unwrap();
    fs::write(format!("{arrays}/1.json"), r#"[{"id":"a"},{"id":"b","v":2}]"#).unwrap();
    member.run(&["catalog", "import", "d", &arrays, "--format", "json"]).success();
    assert_eq!(member.run(&["catalog", "export", "d"]).success(), expected);
}

#[test]
fn a_folder_comes_back_with_the_same_bytes() {
    let lab = lab();
    let (member, folder) = (Member::alone(&lab), lab.path("given"));
    let run = |args: &[&str]| member.run(args).success();
    let xml = |encoding: &str| {
        format!("<?xml version=\"1.0\" encoding=\"{encoding}\"?>\r\n<t><id>{encoding} é</id><v>3</v></t>\r\n")
    };
    let documents = [
        ("utf8.xml", format!("\u{feff}{}", xml("UTF-8")).into_bytes()),
        ("latin.xml", xml("ISO-8859-1").chars().map(|c| c as u8).collect()),
        ("utf16.xml", format!("\u{feff}{}", xml("UTF-16")).encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("a.json", "{\n  \"id\": \"a\", \"v\": 3\n}\n".into()),
    ];
    fs::create_dir(&folder).unwrap();
    documents.iter().for_each(|(name, bytes)| fs::write(format!("{folder}/{name}"), bytes).unwrap());
    let assert_exports = |noun: &str, name: &str, documents: &[(&str, Vec<u8>)]| {
        let back = lab.path("back/");
        run(&[noun, "export", name, "-o", &back]);
        documents
            .iter()
            .for_each(|(name, bytes)| assert_eq!(fs::read(format!("{back}/{name}")).unwrap(), *bytes, "{name}"));
    };
    let lines = lab.path("c.jsonl");
    run(&["catalog", "import", "c", &folder]);
    assert_exports("catalog", "c", &documents);
    run(&["catalog", "export", "c", "-o", &lines]);
    run(&["catalog", "import", "copy", &lines]);
    assert_exports("catalog", "copy", &documents);
    run(&["catalog", "import", "by-id", &folder, "--id-field", "id", "--version-field", "v"]);
    assert_exports("catalog", "by-id", &[("ISO-8859-1 é", documents[1].1.clone())]);
}

#[test]
fn a_query_compares_a_tables_numbers_as_numbers() {
    let lab = lab();
    let member = Member::alone(&lab);
    member.run(&["map", "import", "m", &lab.file("sizes.csv", "id,rows\n007,9\nb,25\nc,\nd,2000\n")]).success();
    assert_eq!(member.run(&["map", "query", "m", "rows > 1000", "--count"]).success(), "1\n");
    assert_eq!(member.run(&["map", "query", "m", "rows < 1000", "--count"]).success(), "2\n");
    assert_eq!(member.run(&["map", "get", "m", "007"]).success(), "{\"id\":\"007\",\"rows\":9}\n");
}

#[test]
fn an_export_keeps_the_mode_of_the_file_that_it_replaces_and_a_link_to_it() {
    let lab = lab();
    let (member, file, link) = (Member::alone(&lab), lab.file("old.jsonl", "old"), lab.path("link.jsonl"));
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink(&file, &link).unwrap();
    member.run(&["map", "export", "m", "-o", &link]).fails_with("left as it is");
    member.run(&crate::words("map put m a b")).success();
    member.run(&["map", "export", "m", "-o", &link]).success();
    assert_eq!(fs::read_to_string(&file).unwrap(), "{\"key\":\"a\",\"value\":\"b\"}\n");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o640);
    assert!(fs::symlink_metadata(&link).unwrap().is_symlink());
}
