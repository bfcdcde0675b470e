//! A record comes back byte for byte, through every door.

use std::{collections::BTreeMap, process::Stdio};

use filbert::Document;
use filbert_protocol::{Data, Plain};
use filbert_tests::process::{Member, with_client};
use futures_util::TryStreamExt;

use crate::{lab, words};

fn records(member: &Member, name: &str) -> BTreeMap<String, Data> {
    with_client(&member.address(), async |client| client.catalog(name).iter().try_collect().await)
}

#[test]
fn every_kind_of_record_comes_back_from_an_export() {
    let lab = lab();
    let member = Member::alone(&lab);
    let typed = |content: &[u8], content_type| Document::of_type(content, content_type).unwrap().data().clone();
    let kinds = [
        ("xml.xml", "<eml lang=\"en\">\r\n</eml>".into()),
        ("text-like-json", "{\"a\": 1}".into()),
        ("text.json", "not JSON".into()),
        ("empty", "".into()),
        ("nul", "a\0b".into()),
        ("pretty", Plain::Json("{\n  \"a\": 1.50\n}\n").into()),
        ("json-string", Plain::Json("\"a\"").into()),
        ("broken-json", Plain::Json("{a").into()),
        ("bytes", Plain::Bytes(b"plain").into()),
        ("latin", Plain::Bytes(b"caf\xe9").into()),
        ("number", Plain::I32(7).into()),
        ("linked", typed(b"{}", "application/ld+json")),
        ("table", typed(b"a,b\n", "text/csv")),
        ("image", typed(b"\x89PNG\0", "image/png")),
        ("pickle", Data::from_bytes(b"\0\0\0\0\xff\xff\xff\x88\0\0\0\x01.")),
    ];
    let kinds = BTreeMap::from_iter(kinds.map(|(id, record): (_, Data)| (id.to_owned(), record)));
    with_client(&member.address(), async |client| client.catalog("c").put_all(kinds.clone()).await);
    for file in ["a.jsonl", "a.json.gz", "folder/"] {
        let path = lab.path(file);
        assert_eq!(member.run(&["catalog", "export", "c", "-o", &path]).success(), "exported 15 records\n");
        member.run(&["catalog", "import", file, &path]).success();
        assert_eq!(records(&member, file), kinds, "{file}");
        assert!(member.run(&["catalog", "import", "c", &path]).success().ends_with("15 unchanged\n"));
    }
    let table = member.run(&["catalog", "export", "c", "-o", &lab.path("a.csv")]);
    assert!(table.stderr.contains("left out \"pickle\""), "{table:?}");
    assert_eq!(table.success(), "exported 14 records\n");
}

#[test]
fn a_piped_document_keeps_its_bytes_and_is_the_same_as_its_file() {
    let lab = lab();
    let member = Member::alone(&lab);
    let xml = "<?xml version=\"1.0\"?>\r\n<!DOCTYPE eml>\r\n<eml packageId=\"knb.7\">é</eml>\r\n";
    let mut put = lab.spawn_with(&["catalog", "put", "c", "knb.7", "--connect", &member.address()], |it| {
        _ = it.stdin(Stdio::piped())
    });
    put.feed(xml.as_bytes());
    put.finish().success();
    assert_eq!(member.run(&words("catalog get c knb.7")).success(), xml);
    let imported = member.run(&["catalog", "import", "c", &lab.file("one.xml", xml), "--id-field", "packageId"]);
    assert_eq!(imported.success(), "imported 1 record (local); 1 unchanged\n");
    member
        .run(&words("catalog put c a <a/> --content-type application/json"))
        .with_code(2)
        .fails_with("it is not JSON");
}

#[test]
fn a_record_of_the_largest_size_can_be_imported() {
    let lab = lab();
    let (member, folder) = (Member::alone(&lab), lab.path("folder/"));
    let largest = "x".repeat((32 << 20) - 200);
    with_client(&member.address(), async |client| client.catalog::<String>("c").put("a", &largest).await);
    member.run(&["catalog", "export", "c", "-o", &folder]).success();
    member.run(&["catalog", "import", "d", &folder]).success();
    assert!(member.run(&words("catalog get d a")).success() == largest);
}
