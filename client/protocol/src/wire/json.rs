//! The parameters of Filbert's own messages that travel as JSON, so that a newer release can add to them.

use serde::{Serialize, de::DeserializeOwned};

use super::{
    frame::{Reader, Writer},
    param::{Decode, Encode, Framed},
};
use crate::{
    Error, IdRange, Precondition, Remote, Result, RevertTo, Section, Settlement, StoredConflict, StoredRecord,
};

pub(super) struct Json<T>(pub(super) T);

impl<T: Serialize> Encode for Json<T> {
    fn frames(&self, writer: &mut Writer<'_>) {
        writer.frame(0, &serde_json::to_vec(&self.0).expect("these types have only string keys"));
    }
}

impl<T: DeserializeOwned> Decode for Json<T> {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        serde_json::from_slice(reader.frame()?.payload).map(Self).map_err(|error| Error::invalid(error.to_string()))
    }
}

macro_rules! as_json {
    ($($type:ty),*) => {$(
        impl Encode for $type {
            fn frames(&self, writer: &mut Writer<'_>) {
                Json(self).frames(writer);
            }
        }

        impl Decode for $type {
            fn decode(reader: &mut Reader<'_>) -> Result<Self> {
                reader.take().map(|Json(value)| value)
            }
        }
    )*};
}

as_json!(IdRange, Precondition, Remote, RevertTo, Section);

/// The `record` follows in a frame of its own, since JSON would make a list of numbers of it.
macro_rules! as_json_and_record {
    ($($type:ty),*) => {$(
        impl Framed for $type {}

        impl Encode for $type {
            fn frames(&self, writer: &mut Writer<'_>) {
                Json(Self { record: None, ..self.clone() }).frames(writer);
                self.record.frames(writer);
            }
        }

        impl Decode for $type {
            fn decode(reader: &mut Reader<'_>) -> Result<Self> {
                let (Json(about), record) = reader.take()?;
                Ok(Self { record, ..about })
            }
        }
    )*};
}

as_json_and_record!(Settlement, StoredConflict, StoredRecord);
