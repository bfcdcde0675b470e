//! How each type of parameter is laid out.

use std::time::Duration;

use bytes::BytesMut;
use uuid::Uuid;

use super::frame::{BEGIN, END, NULL, Reader, Writer};
use crate::{
    Cursor, Data, Error, FOREVER, FencingToken, Holder, MemberId, Name, PartitionId, Receipt, Result, TenancyId,
    TransactionId, Ttl,
};

/// A parameter has either a fixed size, and is packed into the first frame, or frames of its own.
pub(super) trait Encode {
    fn fixed(&self, _out: &mut BytesMut) {}
    fn frames(&self, _writer: &mut Writer<'_>) {}
}

pub(super) trait Decode: Sized {
    fn decode(reader: &mut Reader<'_>) -> Result<Self>;
}

/// Parameters with frames of their own: only these can be null, or items of a list.
pub(super) trait Framed {}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Encode for $number {
            fn fixed(&self, out: &mut BytesMut) {
                out.extend_from_slice(&self.to_le_bytes());
            }
        }

        impl Decode for $number {
            fn decode(reader: &mut Reader<'_>) -> Result<Self> {
                reader.fixed().map(Self::from_le_bytes)
            }
        }
    )*};
}

numbers!(u8, i32, u32, i64, u64);

/// Lays a type out as another of fixed size, given the conversions each way.
macro_rules! fixed_as {
    ($($ours:ty as $theirs:ty: $to:expr, $from:expr;)*) => {$(
        impl Encode for $ours {
            fn fixed(&self, out: &mut BytesMut) {
                let to: fn($ours) -> $theirs = $to;
                to(*self).fixed(out);
            }
        }

        impl Decode for $ours {
            fn decode(reader: &mut Reader<'_>) -> Result<Self> {
                reader.take::<$theirs>().map($from)
            }
        }
    )*};
}

fixed_as! {
    bool as u8: u8::from, |byte| byte != 0;
    Duration as i64: millis, |millis| Duration::from_millis(millis.max(0) as u64);
    // -1 is the map's default and 0 is for ever.
    Ttl as i64: |ttl| ttl.map_or(-1, |ttl| if ttl >= FOREVER { 0 } else { millis(ttl).max(1) }),
        |millis| (millis >= 0).then(|| if millis == 0 { FOREVER } else { Duration::from_millis(millis as u64) });
    TenancyId as i64: |tenancy| tenancy.0, TenancyId;
    Holder as Uuid: |holder| holder.0, Holder;
    TransactionId as Uuid: |id| Uuid::from_u64_pair(id.coordinator.0, id.number),
        |id| TransactionId { coordinator: MemberId(id.as_u64_pair().0), number: id.as_u64_pair().1 };
    MemberId as Uuid: Uuid::from, MemberId::from;
    // A UUID, but null only for none: to name member 0 must not be to name the whole cluster.
    Option<MemberId> as (bool, (u64, u64)): |member| (member.is_none(), (member.map_or(0, |member| member.0), 0)),
        |(null, (id, _))| (!null).then_some(MemberId(id));
    Option<FencingToken> as u64: |token| token.map_or(0, |token| token.0), |token| (token > 0).then_some(FencingToken(token));
    Receipt as bool: |receipt| receipt == Receipt::Shared, |shared| if shared { Receipt::Shared } else { Receipt::Local };
}

/// How long a request may wait for another caller. Any negative wait is for ever, as in Hazelcast.
pub(super) struct Wait(pub(super) Duration);

impl Decode for Wait {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        Ok(Self(u64::try_from(reader.take::<i64>()?).map_or(FOREVER, Duration::from_millis)))
    }
}

/// The lease of a key's lock. Unlike a TTL of zero, which is for ever, one of zero ends at once.
pub(super) struct Lease(pub(super) Ttl);

impl Decode for Lease {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        Ok(Self(u64::try_from(reader.take::<i64>()?).ok().map(Duration::from_millis)))
    }
}

/// A flag that comes after the id of a member, for which Filbert has no use.
pub(super) struct AfterMember(pub(super) bool);

impl Decode for AfterMember {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.take().map(|(_, flag): (Uuid, _)| Self(flag))
    }
}

pub(super) fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

impl Encode for Uuid {
    fn fixed(&self, out: &mut BytesMut) {
        let (high, low) = self.as_u64_pair();
        (self.is_nil(), (high, low)).fixed(out);
    }
}

impl Decode for Uuid {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let (null, (high, low)): (bool, _) = reader.take()?;
        Ok(if null { Self::nil() } else { Self::from_u64_pair(high, low) })
    }
}

impl Encode for &str {
    fn frames(&self, writer: &mut Writer<'_>) {
        writer.frame(0, self.as_bytes());
    }
}

fn text<'a>(reader: &mut Reader<'a>) -> Result<&'a str> {
    str::from_utf8(reader.frame()?.payload).map_err(|_| Error::invalid("a string is not UTF-8"))
}

macro_rules! texts {
    ($($text:ty),*) => {$(
        impl Framed for $text {}

        impl Encode for $text {
            fn frames(&self, writer: &mut Writer<'_>) {
                (&**self).frames(writer);
            }
        }

        impl Decode for $text {
            fn decode(reader: &mut Reader<'_>) -> Result<Self> {
                text(reader).map(Self::from)
            }
        }
    )*};
}

texts!(String, Name);

impl Framed for &str {}
impl Framed for Data {}
impl Framed for &Data {}

impl Encode for Data {
    fn frames(&self, writer: &mut Writer<'_>) {
        writer.frame(0, self.as_bytes());
    }
}

impl Encode for &Data {
    fn frames(&self, writer: &mut Writer<'_>) {
        (*self).frames(writer);
    }
}

impl Decode for Data {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        Ok(Self::from_bytes(reader.frame()?.payload))
    }
}

impl<T: Framed> Framed for Option<T> {}

impl<T: Framed + Encode> Encode for Option<T> {
    fn frames(&self, writer: &mut Writer<'_>) {
        match self {
            Some(value) => value.frames(writer),
            None => writer.frame(NULL, &[]),
        }
    }
}

impl<T: Framed + Decode> Decode for Option<T> {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        if reader.skip(NULL) { Ok(None) } else { reader.take().map(Some) }
    }
}

impl<T: Framed + Encode> Encode for Vec<T> {
    fn frames(&self, writer: &mut Writer<'_>) {
        writer.frame(BEGIN, &[]);
        self.iter().for_each(|item| item.frames(writer));
        writer.frame(END, &[]);
    }
}

impl<T: Framed + Decode> Decode for Vec<T> {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.begin()?;
        std::iter::from_fn(|| (!reader.skip(END)).then(|| reader.take())).collect()
    }
}

impl<T: Framed> Framed for Vec<T> {}
impl<T: Framed> Framed for Box<T> {}

impl<T: Encode> Encode for Box<T> {
    fn frames(&self, writer: &mut Writer<'_>) {
        (**self).frames(writer);
    }
}

impl<T: Decode> Decode for Box<T> {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.take().map(Self::new)
    }
}

/// The name of a request that has none.
impl Encode for () {}

impl<A: Framed, B: Framed> Framed for (A, B) {}

impl<A: Encode, B: Encode> Encode for (A, B) {
    fn fixed(&self, out: &mut BytesMut) {
        self.0.fixed(out);
        self.1.fixed(out);
    }

    fn frames(&self, writer: &mut Writer<'_>) {
        self.0.frames(writer);
        self.1.frames(writer);
    }
}

impl<A: Decode, B: Decode> Decode for (A, B) {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        Ok((reader.take()?, reader.take()?))
    }
}

/// A list of items of fixed size, which share one frame.
pub(super) struct Packed<T>(pub(super) Vec<T>);

impl<T> Framed for Packed<T> {}

impl<T: Encode> Encode for Packed<T> {
    fn frames(&self, writer: &mut Writer<'_>) {
        writer.fixed_frame(0, self.0.iter().map(|item| item as &dyn Encode));
    }
}

impl<T: Decode> Decode for Packed<T> {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.packed().map(Self)
    }
}

impl Encode for Vec<i64> {
    fn frames(&self, writer: &mut Writer<'_>) {
        Packed(self.clone()).frames(writer);
    }
}

impl Decode for Vec<i64> {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.packed()
    }
}

impl Encode for PartitionId {
    fn fixed(&self, out: &mut BytesMut) {
        u32::from(u16::from(*self)).fixed(out);
    }
}

impl Decode for PartitionId {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        u16::try_from(reader.take::<u32>()?).unwrap_or(u16::MAX).try_into()
    }
}

// A cursor travels as Hazelcast's iteration pointers: pairs of an index, which is negative at the
// end, and the size of the table that it points into. Ours need one pair. Hazelcast adds one when its
// table grows, and without the older ones it repeats some keys but misses none.
impl Encode for Option<Cursor> {
    fn frames(&self, writer: &mut Writer<'_>) {
        Packed(vec![self.map_or((-1, -1), |cursor| (cursor.index as i32, cursor.table))]).frames(writer);
    }
}

impl Decode for Option<Cursor> {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let pointers: Vec<(i32, i32)> = reader.packed()?;
        Ok(pointers.last().and_then(|&(index, table)| Some(Cursor { index: index.try_into().ok()?, table })))
    }
}

impl Encode for Cursor {
    fn frames(&self, writer: &mut Writer<'_>) {
        Some(*self).frames(writer);
    }
}

impl Decode for Cursor {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.take::<Option<Self>>()?.ok_or_else(|| Error::invalid("the iteration has already ended"))
    }
}
