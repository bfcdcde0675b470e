//! Between Rust values and [`Data`]: plain types as every client stores them, the rest as JSON.

use std::any::TypeId;

use castaway::cast;
use filbert_protocol::{Data, Error, ErrorKind, Plain, Result};
use serde::{
    Serialize, Serializer,
    de::{DeserializeOwned, IntoDeserializer, value::Error as NotPlain},
    ser::{Error as _, Impossible},
};

use crate::Document;

/// A type that can be a key, value, item, message or record: any owned serde type.
pub trait Value: Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Value for T {}

/// Encodes a `T`, or a borrowed form of one.
pub fn encode<T: Value>(value: &(impl Serialize + ?Sized)) -> Result<Data> {
    // To serde a `Vec<u8>` is a list like any other, so only the type can tell.
    let bytes = cast!(value, &[u8]).ok().or_else(|| cast!(value, &Vec<u8>).ok().map(Vec::as_slice));
    if let Some(bytes) = bytes.filter(|_| is_byte_list::<T>()) {
        return Ok(Plain::Bytes(bytes).into());
    }
    // `Data` and `Document` are encoded already. To serde they are their bytes.
    if is_encoded::<T>()
        && let Some(Plain::Bytes(bytes)) = value.serialize(PlainOnly).ok().as_ref().and_then(Data::plain)
    {
        return Ok(Data::from_bytes(bytes));
    }
    value.serialize(PlainOnly).or_else(|_| match serde_json::to_string(value) {
        Ok(json) => Ok(Plain::Json(&json).into()),
        Err(error) => Err(Error::new(ErrorKind::Encoding, format!("cannot store this value as JSON: {error}"))),
    })
}

/// Decodes a `T`.
pub fn decode<T: Value>(data: &Data) -> Result<T> {
    if is_encoded::<T>() {
        let cast = cast!(data.clone(), T).or_else(|data| cast!(Document(data), T));
        return Ok(cast.expect("the type was just compared"));
    }
    let unreadable = |why: &dyn std::fmt::Display| {
        Error::new(ErrorKind::Encoding, format!("cannot read {data:?} as {}: {why}", std::any::type_name::<T>()))
    };
    let plain = data.plain().ok_or_else(|| unreadable(&"it is in another language's own format"))?;
    match plain {
        Plain::Bool(value) => from_plain(value),
        Plain::I8(value) => from_plain(value),
        Plain::I16(value) => from_plain(value),
        Plain::I32(value) => from_plain(value),
        Plain::I64(value) => from_plain(value),
        Plain::F32(value) => from_plain(value),
        Plain::F64(value) => from_plain(value),
        Plain::Text(text) => from_plain(text),
        Plain::Json(json) => serde_json::from_str(json),
        Plain::Bytes(bytes) if is_byte_list::<T>() => Ok(cast!(bytes.to_vec(), T).expect("the type was just compared")),
        Plain::Bytes(bytes) => from_plain(bytes),
    }
    .map_err(|error| unreadable(&error))
}

fn is_encoded<T: Value>() -> bool {
    [TypeId::of::<Data>(), TypeId::of::<Document>()].contains(&TypeId::of::<T>())
}

fn is_byte_list<T: Value>() -> bool {
    TypeId::of::<T>() == TypeId::of::<Vec<u8>>()
}

fn from_plain<'a, T: Value>(plain: impl IntoDeserializer<'a, NotPlain> + Serialize + Copy) -> serde_json::Result<T> {
    // Wrappers such as `Option` and newtypes only read from a format that knows them.
    T::deserialize(plain.into_deserializer()).or_else(|_| serde_json::from_str(&serde_json::to_string(&plain)?))
}

/// Serializes the plain types, and refuses all others at once.
struct PlainOnly;

macro_rules! plain {
    ($($method:ident($rust:ty) as $variant:ident;)*) => {$(
        #[inline]
        fn $method(self, value: $rust) -> Result<Data, NotPlain> {
            Ok(Plain::$variant(value.into()).into())
        }
    )*};
}

macro_rules! not_plain {
    ($($method:ident $(<$generic:ident>)? ($($argument:ty),*) -> $output:ty;)*) => {$(
        fn $method$(<$generic: Serialize + ?Sized>)?(self, $(_: $argument),*) -> Result<$output, NotPlain> {
            Err(NotPlain::custom(""))
        }
    )*};
}

type Never = Impossible<Data, NotPlain>;

impl Serializer for PlainOnly {
    type Ok = Data;
    type Error = NotPlain;
    type SerializeSeq = Never;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeMap = Never;
    type SerializeStruct = Never;
    type SerializeStructVariant = Never;

    plain! {
        serialize_bool(bool) as Bool;
        serialize_i8(i8) as I8;
        serialize_i16(i16) as I16;
        serialize_i32(i32) as I32;
        serialize_i64(i64) as I64;
        serialize_u8(u8) as I16;
        serialize_u16(u16) as I32;
        serialize_u32(u32) as I64;
        serialize_f32(f32) as F32;
        serialize_f64(f64) as F64;
        serialize_str(&str) as Text;
        serialize_bytes(&[u8]) as Bytes;
    }

    not_plain! {
        serialize_char(char) -> Data;
        serialize_none() -> Data;
        serialize_some<T>(&T) -> Data;
        serialize_unit() -> Data;
        serialize_unit_struct(&'static str) -> Data;
        serialize_unit_variant(&'static str, u32, &'static str) -> Data;
        serialize_newtype_variant<T>(&'static str, u32, &'static str, &T) -> Data;
        serialize_seq(Option<usize>) -> Never;
        serialize_tuple(usize) -> Never;
        serialize_tuple_struct(&'static str, usize) -> Never;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> Never;
        serialize_map(Option<usize>) -> Never;
        serialize_struct(&'static str, usize) -> Never;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> Never;
    }

    fn serialize_u64(self, value: u64) -> Result<Data, NotPlain> {
        self.serialize_i64(value.try_into().map_err(NotPlain::custom)?)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, inner: &T) -> Result<Data, NotPlain> {
        inner.serialize(self)
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use serde::Deserialize;

    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Sku(String);

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Cart {
        items: u8,
    }

    fn stored_as<T: Value + PartialEq + Debug>(value: T, plain: Plain<'_>) {
        let data = encode::<T>(&value).unwrap();
        assert_eq!(data.plain(), Some(plain));
        assert_eq!(decode::<T>(&data), Ok(value));
    }

    #[test]
    fn plain_types_are_stored_as_other_languages_store_them() {
        stored_as(String::from("héllo"), Plain::Text("héllo"));
        stored_as(Sku("007".into()), Plain::Text("007"));
        stored_as(true, Plain::Bool(true));
        stored_as(-1_i32, Plain::I32(-1));
        stored_as(u32::MAX, Plain::I64(u32::MAX.into()));
        stored_as(f64::INFINITY, Plain::F64(f64::INFINITY));
        stored_as(vec![0_u8, 255], Plain::Bytes(&[0, 255]));
        assert_eq!(encode::<Vec<u8>>(&[7_u8][..]), encode::<Vec<u8>>(&vec![7_u8]));
        stored_as(Vec::<u8>::new(), Plain::Bytes(&[]));
        stored_as(bytes::Bytes::from_static(b"x"), Plain::Bytes(b"x"));
    }

    #[test]
    fn data_passes_through_unchanged() {
        stored_as(Data::from(Plain::Json("{ }\n")), Plain::Json("{ }\n"));
    }

    #[test]
    fn everything_else_is_json() {
        stored_as(Cart { items: 3 }, Plain::Json(r#"{"items":3}"#));
        stored_as(vec![1_u16], Plain::Json("[1]"));
        stored_as(None::<i32>, Plain::Json("null"));
        stored_as(u64::MAX, Plain::Json("18446744073709551615"));
    }

    #[test]
    fn a_value_of_another_type_is_an_error() {
        assert_eq!(decode::<i32>(&"seven".into()).unwrap_err().kind(), ErrorKind::Encoding);
        assert_eq!(decode::<u8>(&Plain::I32(256).into()).unwrap_err().kind(), ErrorKind::Encoding);
    }
}
