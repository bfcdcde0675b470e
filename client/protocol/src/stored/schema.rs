//! The schemas of Hazelcast's Compact serialization, without which a query cannot read a Compact value.

use serde::{Deserialize, Serialize};

/// The fields of a Compact type. Its values carry only the [`id`](Self::id).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schema {
    type_name: String,
    /// Sorted by name, as Java sorts strings.
    fields: Vec<(String, i32)>,
}

/// The fingerprint of a [`Schema`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SchemaId(pub i64);

/// Both the polynomial and the start value of the Rabin fingerprint.
const RABIN: u64 = 0xC15D_213A_A4D7_A795;

impl Schema {
    /// Takes each field's name and the number of its kind, in any order.
    pub fn new(type_name: impl Into<String>, mut fields: Vec<(String, i32)>) -> Self {
        fields.sort_by(|(a, _), (b, _)| a.encode_utf16().cmp(b.encode_utf16()));
        Self { type_name: type_name.into(), fields }
    }

    /// The name that clients know the type by.
    pub fn type_name(&self) -> &str {
        &self.type_name
    }

    /// Names and kinds, sorted by name.
    pub fn fields(&self) -> &[(String, i32)] {
        &self.fields
    }

    /// Computes the id, as every client does.
    pub fn id(&self) -> SchemaId {
        let number = |print, number: i32| fingerprint(print, &number.to_le_bytes());
        let text = |print, text: &str| fingerprint(number(print, text.len() as i32), text.as_bytes());
        let start = number(text(RABIN, &self.type_name), self.fields.len() as i32);
        SchemaId(self.fields.iter().fold(start, |print, (name, kind)| number(text(print, name), *kind)) as i64)
    }
}

fn fingerprint(start: u64, bytes: &[u8]) -> u64 {
    let shift = |print: u64, _| (print >> 1) ^ if print & 1 == 1 { RABIN } else { 0 };
    bytes.iter().fold(start, |print, &byte| (0..8).fold(print ^ u64::from(byte), shift))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_is_the_one_that_clients_compute() {
        let point = Schema::new("Point", vec![("x".into(), 9), ("label".into(), 17)]);
        assert_eq!(point.id().0 as u64, 0xE6EE_CC1D_C47D_30B7);
    }
}
