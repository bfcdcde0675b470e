//! Made-up metadata for research data sets, the same on every run.

use serde_json::{
    json,
    value::{RawValue, to_raw_value},
};

use crate::datum::Json;

const WORDS: [&str; 24] = [
    "arctic",
    "soil",
    "cores",
    "river",
    "sediment",
    "nitrogen",
    "flux",
    "canopy",
    "survey",
    "salmon",
    "abundance",
    "tundra",
    "monthly",
    "moisture",
    "plankton",
    "coastal",
    "transect",
    "biomass",
    "pollen",
    "glacier",
    "runoff",
    "prairie",
    "sensor",
    "hazel",
];

/// A record of about a kilobyte.
pub(super) fn generate(number: u64) -> (String, Json) {
    let mut rng = fastrand::Rng::with_seed(number);
    let id = format!("doi:10.5555/{:06x}.{number}", rng.u32(..1 << 24));
    let year = rng.u16(1980..2026);
    let size = rng.u32(..);
    let checksum = format!("{:032x}", rng.u128(..));
    let mut words = |count| Vec::from_iter((0..count).map(|_| WORDS[rng.usize(..WORDS.len())]));
    let record = json!({
        "id": id,
        "title": words(8).join(" "),
        "abstract": words(100).join(" "),
        "keywords": words(5),
        "year": year,
        "size": size,
        "checksum": checksum,
    });
    (id, to_raw_value(&record).expect("a JSON value can be written"))
}

/// Adds a field to a record, which must be an object with at least one field.
pub(super) fn revise(record: &RawValue, editor: &str) -> serde_json::Result<Json> {
    RawValue::from_string(record.get().replacen('{', &format!(r#"{{"revised-by":"{editor}","#), 1))
}
