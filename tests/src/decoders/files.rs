use filbert::fuzzing::{SEPARATOR, golden};

use super::{in_pieces, texts};

const JOURNAL: &[u8] = include_bytes!("../../fixtures/1/data/journal-1");
const BACKUP: &[u8] = include_bytes!("../../fixtures/1/backup");

const USERS: &str = r#"[ada]
password = "$argon2id$v=19$m=19456,t=2,p=1$c29tZXNhbHRzb21lc2FsdA$K13EBUiG7JV+9ZxztmHFTdb7J0WQsnj2V8bZaqyPptE"
role = "read-only"
roles = { "cart*" = "read-write", secrets = "none" }

[ops]
role = "admin"
"#;

const CONFIG: &str = r#"listen = "127.0.0.1:5701"
join = ["a:1", "b:1"]
expect = 2
tls-mutual = false
backups = 2
zone = "a"
memory.max = "1.5GB"
session.lease = "5s 20ms"

[structure."cart*"]
persistence = "sync"
ttl = "30m"
eviction = "lru"
max-bytes = "10MiB"
"#;

const RECORDS: [&str; 8] = [
    "A title\r\n\r\nID;V;é\r\n007;25.03.2026 1:05 PM;\"a;\r\n\"\"b\"\r\n'=1;March 5th, 26 at 13:05:00 +0200;\r\n",
    "id, v\n\"a, b\", 3/4/2026\n",
    "i\0d\0\t\0v\0\n\0a\0\t\0-\0\n\0",
    "[\n {\"id\": 1,\n \"v\": \"Wed, 25 Mar 2026\"},\n {\"id\": \"a \\\" b\"}\n]",
    "\u{feff}{\"id\": \"a\", \"v\": 7}\r\n\n{\"id\": -1.5e3, \"v\": \"007\", \"x\": [null, {\"y\": true}]}\n",
    r#"{"id": "\u00e9\ud83c\udf30", "v": "2026-03-01T12:00:00.5+02:00"}"#,
    r#"{"id": "b", "v": "-009999-01-02 00:00"}"#,
    r#"{"id": "c", "v": "2026-03-01T12:00Z[Europe/Oslo]", "n": NaN}"#,
];

const HAZELCAST: [&str; 4] = [
    include_str!("../../../node/src/hazelcast/sample.yaml"),
    include_str!("../../../node/src/hazelcast/sample.xml"),
    "hazelcast:\n map:\n  a: &a {max-idle-seconds: 1}\n  \"b\\t\": {<<: *a, backup-count: !!str 0x1}\n cluster-name: |\n  x\n",
    "<hazelcast><!-- c --><ringbuffer name='&#233;&amp;'><capacity><![CDATA[5]]></capacity></ringbuffer></hazelcast>",
];

pub(super) fn seeds(name: &str) -> Vec<Vec<u8>> {
    match name {
        "journal" => vec![JOURNAL.into(), JOURNAL[..1000].into(), [&JOURNAL[..300]; 2].join(SEPARATOR)],
        "journal-record" => {
            let records = golden(name);
            // A write counts only after a base, and a part only within one.
            let (begin, part, end) = (&records[1][..], &records[2][..], &records[3][..]);
            let after_a_base = |write: &Vec<u8>| [begin, part, end, &later(write)].join(SEPARATOR);
            records.iter().map(after_a_base).chain(in_pieces(&records)).collect()
        }
        // An entry or a snapshot is the end of the call that carries it.
        "control" => golden("control-call")
            .iter()
            .flat_map(|call| (2..12).filter_map(|at| call.get(at..)))
            .map(Vec::from)
            .collect(),
        "notes" => in_pieces(&[
            vec![1, 2, 3, 4],
            vec![1, 2, 3, 4, 1, 5, 6, 0, 0],
            [&[1][..], &[7; 21], &[1; 5]].concat(),
            [&[1, 0][..], &[7; 16], &[0, 1]].concat(),
            b"e\0\0hashhash{\"a\":1}".into(),
        ]),
        "users" => texts(&[USERS]),
        "backup" => vec![BACKUP.into(), BACKUP[..1000].into()],
        "backup-frames" => in_pieces(&frames()),
        "config" => texts(&[CONFIG]),
        "records" => texts(&RECORDS),
        "hazelcast" => texts(&HAZELCAST),
        _ => Vec::new(),
    }
}

/// A write's record begins with its variant and its epoch.
fn later(record: &[u8]) -> Vec<u8> {
    if let [0, _, rest @ ..] = record { [&[0, 100], rest].concat() } else { record.into() }
}

/// The fixture's, and a page for each effect.
fn frames() -> Vec<Vec<u8>> {
    let (mut rest, mut frames) = (&BACKUP[14..], Vec::new());
    while let Some((&[a, b, c, d, ..], after)) = rest.split_first_chunk::<12>() {
        let (frame, after) = after.split_at(u32::from_le_bytes([a, b, c, d]) as usize);
        frames.push(frame.to_vec());
        rest = after;
    }
    let label = br#"{"partition":{"number":0,"read":{"secs_since_epoch":0,"nanos_since_epoch":0}}}"#;
    // In a write, the effects follow a partition, a variant and a position. In a page they follow the format.
    let pages = golden("replication-call").into_iter().map(|write| [label, &b"\n\x01"[..], &write[4..]].concat());
    frames.into_iter().chain(pages).collect()
}
