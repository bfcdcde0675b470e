//! Names for what Hazelcast can do and Filbert cannot. Nearly all of it runs Java on the member.

use crate::{Error, ErrorKind};

const ENTRY_PROCESSORS: &str = "entry processors";

pub(super) fn error(code: u32) -> Error {
    let feature = match (code >> 16, code >> 8 & 0xFF) {
        (0x00, 0x02) => "custom credentials",
        (0x00, 0x06 | 0x07) | (0x01, 0x1B | 0x1C) => "partition-lost listeners",
        (0x00, 0x0D) => "user code deployment",
        (0x00, 0x11 | 0x12) => "migration listeners",
        (0x01, 0x14 | 0x15) => "interceptors",
        (0x01, 0x20 | 0x21) => "map loaders",
        (0x01, 0x2E..=0x32 | 0x48) => ENTRY_PROCESSORS,
        (0x01, 0x41 | 0x42) => "event journals",
        (0x09, 0x01 | 0x02) | (0x0A, 0x01) => "functions on atomic values",
        (0x08 | 0x18 | 0x1A, _) => "executors",
        (0x0E..=0x12 | 0x14 | 0x15, _) => "transactions",
        (0x13, _) => "JCache",
        (0x16, _) => "query caches",
        (0x19, _) => "cardinality estimators",
        (0x1B, _) => "dynamic configuration",
        (0x20, _) => "Management Center",
        (0x21, _) => "SQL",
        (0x22, _) => "CP management",
        (0x23, _) => "CP maps",
        (0xFE, _) => "Jet",
        _ => return Error::missing_feature(format!("message type {code:#08x}")),
    };
    // On this error Spring Session falls back to lock, get and set.
    let kind = if feature == ENTRY_PROCESSORS { ErrorKind::Encoding } else { ErrorKind::Unsupported };
    Error::missing_feature(feature).with_kind(kind)
}
