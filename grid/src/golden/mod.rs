//! Pins the bytes of everything that peers say, so that a change which an older member could not read fails a test.
//!
//! A file in `grid/golden` has a line for each variant of each enum within its message: the way to that
//! variant, a hash of the names of the fields, and the bytes. Lines may be added, and none may change.
//! Run the tests with `GOLDEN=add` to append the new ones.

mod sampler;

use std::{collections::BTreeSet, fs, path::Path};

use filbert_protocol::codec;
use serde::{Serialize, de::DeserializeOwned};

use crate::link::Call;

/// Checks a call and its answer.
pub(crate) fn check_call<C: Call>(name: &str) {
    check::<C>(&format!("{name}-call"));
    if size_of::<C::Answer>() > 0 {
        check::<C::Answer>(&format!("{name}-answer"));
    }
}

pub(crate) fn check<T: Serialize + DeserializeOwned>(name: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("golden").join(name);
    let file = fs::read_to_string(&path).unwrap_or_default();
    let line = |sampler::Sample::<T> { value, way, fields }| {
        let bytes = codec::encode(&value);
        assert_eq!(codec::encode(&codec::decode::<T>(&bytes).unwrap()), bytes, "{way} does not come back as it went");
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{way} {:08x} {hex}", xxhash_rust::xxh3::xxh3_64(fields.as_bytes()) as u32)
    };
    let (golden, now) = (BTreeSet::from_iter(file.lines()), Vec::from_iter(sampler::samples().into_iter().map(line)));
    let changed = Vec::from_iter(golden.iter().filter(|old| !now.iter().any(|new| new == *old)));
    assert!(changed.is_empty(), "{name}: these have changed, which an older member cannot follow: {changed:#?}");
    let new: String = now.iter().filter(|new| !golden.contains(new.as_str())).map(|new| format!("{new}\n")).collect();
    if std::env::var("GOLDEN").is_ok_and(|value| value == "add") {
        fs::write(path, format!("{file}{new}")).unwrap();
    } else {
        assert!(new.is_empty(), "{name}: gate these by a feature, and add them with GOLDEN=add:\n{new}");
    }
}

#[test]
fn every_reply_is_sampled() {
    use filbert_protocol::Reply;
    // A variant's number is its first byte.
    let sampled = BTreeSet::from_iter(sampler::samples::<Reply>().iter().map(|it| codec::encode(&it.value)[0]));
    let count = sampled.len() as u8;
    assert!(sampled.into_iter().eq(0..count));
    let beyond = codec::decode::<Reply>(&[count]).unwrap_err().to_string();
    assert!(beyond.contains(&format!("index 0 <= i < {count}")), "{beyond}");
}
