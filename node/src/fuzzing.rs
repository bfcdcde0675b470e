//! The command's own decoders, as in [`filbert::fuzzing`].

use filbert::fuzzing::Named;

use crate::{
    backup,
    catalog::lines::{Fields, Lines},
    hazelcast, serve,
};

/// The files that Filbert wrote, or that were written for it.
pub const FILES: [Named; 3] =
    [("backup", backup::fuzzing::file), ("backup-frames", backup::fuzzing::frames), ("config", serve::fuzz)];

/// Those that come from elsewhere.
pub const IMPORT: [Named; 2] = [("lines", lines), ("hazelcast", hazelcast::fuzz)];

/// A record that was taken must be taken again from an export, as the same.
fn lines(bytes: &[u8]) {
    for version in [None, Some("v".to_owned())] {
        let fields = Fields { id: "id".into(), version };
        let read = |bytes: &[u8]| {
            let lines =
                Lines::new(bytes, String::new(), fields.clone()).map(|line| line.map_err(|error| format!("{error:#}")));
            Vec::from_iter(lines.map_while(Result::ok).map(|((id, record), version)| (record.to_string(), id, version)))
        };
        let records = read(bytes);
        let export = Vec::from_iter(records.iter().map(|(record, ..)| &**record)).join("\n");
        assert_eq!(read(export.as_bytes()), records);
    }
}
