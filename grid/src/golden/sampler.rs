//! Makes values of any type, by answering its `Deserialize` with a count and with chosen variants.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, IntoDeserializer, MapAccess, SeqAccess, VariantAccess,
    Visitor, value::Error,
};

/// They pass for a key, for a UUID, and for a run of one entry.
const BYTES: [u8; 16] = [11, 12, 3, 0, 3, 0, 1, 0, 0, 0, b'k', b'e', b'y', b'v', b'a', b'l'];

pub(super) struct Sample<T> {
    pub(super) value: T,
    /// The variants that lead to the one that it is for.
    pub(super) way: String,
    /// In their order, since two of one type could change places and leave the bytes as they were.
    pub(super) fields: String,
}

/// Every variant of every enum within `T` is in one of them.
pub(super) fn samples<T: DeserializeOwned>() -> Vec<Sample<T>> {
    let (mut samples, mut expanded) = (Vec::new(), BTreeSet::new());
    let mut wanted = VecDeque::from([(BTreeMap::new(), String::from("/"))]);
    while let Some((choices, way)) = wanted.pop_front() {
        let mut sampler = Sampler { choices, ..Sampler::default() };
        let value = T::deserialize(&mut sampler).unwrap_or_else(|error| panic!("{way}: {error}"));
        for (place, &(kind, name, variants)) in sampler.enums.iter().enumerate() {
            let others = if expanded.insert(kind) { variants } else { &[] }.iter().enumerate().skip(1);
            wanted.extend(others.map(|(index, variant)| {
                let choices = sampler.choices.clone().into_iter().chain([(place, index as u32)]);
                (choices.collect(), format!("{way}{name}::{variant}/"))
            }));
        }
        samples.push(Sample { value, way, fields: sampler.fields });
    }
    samples
}

#[derive(Default)]
struct Sampler {
    /// By the enum's place among those that are met. The others take their first variant.
    choices: BTreeMap<usize, u32>,
    /// Each one's type, name and variants.
    enums: Vec<(&'static str, &'static str, &'static [&'static str])>,
    fields: String,
    count: u8,
}

/// So many more elements, or entries.
struct Next<'a>(&'a mut Sampler, usize);

impl Sampler {
    fn next(&mut self) -> u8 {
        self.count = self.count % 100 + 1;
        self.count
    }
}

macro_rules! answer {
    ($($method:ident($($unused:ty),*) => |$sampler:pat_param, $visitor:ident| $answer:expr;)*) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $unused,)* $visitor: V) -> Result<V::Value, Error> {
            let $sampler = self;
            $answer
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Sampler {
    type Error = Error;

    serde::forward_to_deserialize_any! { i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 identifier ignored_any }

    answer! {
        deserialize_any() => |sampler, visitor| visitor.visit_u8(sampler.next());
        deserialize_bool() => |sampler, visitor| visitor.visit_bool(sampler.next().is_multiple_of(2));
        deserialize_char() => |_, visitor| visitor.visit_char('c');
        deserialize_str() => |sampler, visitor| visitor.visit_str(&sampler.next().to_string());
        deserialize_string() => |sampler, visitor| sampler.deserialize_str(visitor);
        deserialize_bytes() => |_, visitor| visitor.visit_bytes(&BYTES);
        deserialize_byte_buf() => |_, visitor| visitor.visit_bytes(&BYTES);
        deserialize_option() => |sampler, visitor| visitor.visit_some(sampler);
        deserialize_unit() => |_, visitor| visitor.visit_unit();
        deserialize_unit_struct(&'static str) => |_, visitor| visitor.visit_unit();
        deserialize_newtype_struct(&'static str) => |sampler, visitor| visitor.visit_newtype_struct(sampler);
        deserialize_seq() => |sampler, visitor| visitor.visit_seq(Next(sampler, 1));
        deserialize_map() => |sampler, visitor| visitor.visit_map(Next(sampler, 1));
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(Next(self, length))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, length: usize, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(Next(self, length))
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, fields: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.fields += &fields.join(" ");
        visitor.visit_seq(Next(self, fields.len()))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.enums.push((std::any::type_name::<V::Value>(), name, variants));
        visitor.visit_enum(self)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

impl<'de> EnumAccess<'de> for &mut Sampler {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        let place = self.enums.len() - 1;
        let index = self.choices.get(&place).copied().unwrap_or(0);
        let name = self.enums[place].2[index as usize];
        self.fields += name;
        // An enum with gaps in its numbering names each variant by its number.
        let index = name.parse().unwrap_or(index);
        Ok((seed.deserialize(IntoDeserializer::<Error>::into_deserializer(index))?, self))
    }
}

impl<'de> VariantAccess<'de> for &mut Sampler {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: &'static [&'static str], visitor: V) -> Result<V::Value, Error> {
        self.deserialize_struct("", fields, visitor)
    }
}

impl<'de> SeqAccess<'de> for Next<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some(left) = self.1.checked_sub(1) else { return Ok(None) };
        self.1 = left;
        seed.deserialize(&mut *self.0).map(Some)
    }
}

impl<'de> MapAccess<'de> for Next<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(&mut *self.0)
    }
}
