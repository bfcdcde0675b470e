//! The composites of queries: schemas, index settings and paging.

use bytes::BytesMut;

use super::{
    frame::{BEGIN, END, Reader, Writer},
    param::{Decode, Encode, Framed, Packed},
};
use crate::{Anchors, Data, Error, IndexKind, IndexSpec, Paging, Result, Schema, SchemaId};

/// Writes a composite that has no fixed fields, and so no frame for them.
fn write_unfixed(writer: &mut Writer<'_>, fields: &[&dyn Encode]) {
    writer.frame(BEGIN, &[]);
    fields.iter().for_each(|field| field.frames(writer));
    writer.frame(END, &[]);
}

/// Reads such a composite, and skips any fields that come after those of `T`.
fn read_unfixed<T: Decode>(reader: &mut Reader<'_>) -> Result<T> {
    reader.begin()?;
    let fields = reader.take()?;
    reader.skip_to_end()?;
    Ok(fields)
}

impl Encode for SchemaId {
    fn fixed(&self, out: &mut BytesMut) {
        self.0.fixed(out);
    }
}

impl Decode for SchemaId {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.take().map(Self)
    }
}

struct FieldDescriptor((String, i32));

impl Framed for FieldDescriptor {}

impl Encode for FieldDescriptor {
    fn frames(&self, writer: &mut Writer<'_>) {
        writer.composite(&[&self.0]);
    }
}

impl Decode for FieldDescriptor {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.composite(Reader::take).map(Self)
    }
}

impl Framed for Schema {}

impl Encode for Schema {
    fn frames(&self, writer: &mut Writer<'_>) {
        let fields: Vec<_> = self.fields().iter().cloned().map(FieldDescriptor).collect();
        write_unfixed(writer, &[&self.type_name(), &fields]);
    }
}

impl Decode for Schema {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let (type_name, fields): (String, Vec<FieldDescriptor>) = read_unfixed(reader)?;
        Ok(Self::new(type_name, fields.into_iter().map(|field| field.0).collect()))
    }
}

const SORTED: i32 = 0;
const HASH: i32 = 1;
const BITMAP: i32 = 2;

impl Framed for IndexSpec {}

impl Encode for IndexSpec {
    fn frames(&self, writer: &mut Writer<'_>) {
        let name = None::<&str>;
        let bitmap_options = None::<&str>;
        let kind = if self.kind == IndexKind::Sorted { SORTED } else { HASH };
        writer.composite(&[&name, &kind, &self.attributes, &bitmap_options]);
    }
}

impl Decode for IndexSpec {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let (_name, (kind, attributes)): (Option<String>, (i32, _)) = reader.composite(Reader::take)?;
        let kind = match kind {
            SORTED => IndexKind::Sorted,
            HASH | BITMAP => IndexKind::Hash,
            _ => return Err(Error::invalid(format!("there is no index type {kind}"))),
        };
        Ok(Self { attributes, kind })
    }
}

impl Framed for Anchors {}

impl Encode for Anchors {
    fn frames(&self, writer: &mut Writer<'_>) {
        let (pages, entries): (Vec<i32>, Vec<_>) = self.0.iter().cloned().unzip();
        write_unfixed(writer, &[&Packed(pages), &entries]);
    }
}

impl Decode for Anchors {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let (Packed(pages), entries): (Packed<i32>, Vec<(Data, Data)>) = read_unfixed(reader)?;
        if pages.len() != entries.len() {
            return Err(Error::invalid("the anchors have unequal numbers of pages and entries"));
        }
        Ok(Self(pages.into_iter().zip(entries).collect()))
    }
}

impl Framed for Paging {}

impl Encode for Paging {
    fn frames(&self, writer: &mut Writer<'_>) {
        let Self { anchors, predicate, comparator, page_size, page, iteration, partition_keys } = self;
        let null = None::<Data>;
        let keys: &dyn Encode = if partition_keys.is_empty() { &null } else { partition_keys };
        writer.composite(&[anchors, predicate, comparator, page_size, page, iteration, &null, keys]);
    }
}

impl Decode for Paging {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.composite(|fields| {
            let given = |data: Option<Data>| data.filter(|data| !data.is_null());
            let anchors = fields.take()?;
            let predicate = given(fields.take()?);
            let comparator = given(fields.take()?);
            let (page_size, (page, iteration)) = fields.take()?;
            let one_key = given(fields.take()?);
            // Only newer clients send a list of keys. A null in its place is skipped with the rest.
            let mut partition_keys = Vec::from_iter(one_key);
            if fields.skip(BEGIN) {
                while !fields.skip(END) {
                    partition_keys.push(fields.take()?);
                }
            }
            Ok(Self { anchors, predicate, comparator, page_size, page, iteration, partition_keys })
        })
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use super::*;
    use crate::wire::{Correlation, Decoder, MAX_MESSAGE};

    /// Something follows the value, so that reading too little or too much shows.
    fn read_back<T: Decode>(value: &dyn Encode) -> T {
        let mut bytes = BytesMut::new();
        Writer::request(&mut bytes, 1, Correlation(1), None, &[value, &"next"]);
        let message = Decoder::default().next(&mut bytes, MAX_MESSAGE).unwrap().unwrap();
        let (value, next): (T, String) = message.addressed().unwrap().1.take().unwrap();
        assert_eq!(next, "next");
        value
    }

    fn comes_back<T: Encode + Decode + PartialEq + Debug>(value: T) {
        assert_eq!(read_back::<T>(&value), value);
    }

    #[test]
    fn every_composite_comes_back() {
        comes_back(SchemaId(-5));
        comes_back(vec![Schema::new("Point", vec![("x".into(), 9), ("label".into(), 17)]), Schema::new("", vec![])]);
        comes_back(IndexSpec { attributes: vec!["a".into(), "b".into()], kind: IndexKind::Sorted });
        comes_back(IndexSpec { attributes: vec!["a".into()], kind: IndexKind::Hash });
        comes_back(Paging::default());
        comes_back(Paging {
            anchors: Anchors(vec![(0, ("k".into(), "v".into()))]),
            predicate: Some("p".into()),
            comparator: None,
            page_size: 3,
            page: 1,
            iteration: 2,
            partition_keys: vec!["a".into(), "b".into()],
        });
    }

    #[test]
    fn paging_may_end_after_a_single_partition_key() {
        struct Older;

        impl Encode for Older {
            fn frames(&self, writer: &mut Writer<'_>) {
                let none = None::<Data>;
                writer.composite(&[&Anchors::default(), &none, &none, &5_i32, &0_i32, &0_u8, &Data::from("k")]);
            }
        }

        let expected = Paging { page_size: 5, partition_keys: vec!["k".into()], ..Paging::default() };
        assert_eq!(read_back::<Paging>(&Older), expected);
    }
}
