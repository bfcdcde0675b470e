//! Derives both directions of the wire form from a table of messages.

use super::{
    Shape,
    frame::Reader,
    param::{Decode, Encode},
};
use crate::{PartitionId, Result};

/// The first service number that is ours.
const EXTENSIONS: u32 = 200;

/// What a client must know of a request's message.
#[derive(Clone, Copy, Debug)]
pub struct Form {
    /// Whether only Filbert understands it.
    pub extension: bool,
    /// The shape of its reply.
    pub reply: Shape,
}

impl Form {
    pub(super) fn new(code: u32, reply: Shape) -> Self {
        Self { extension: code >> 16 >= EXTENSIONS, reply }
    }
}

/// The operations on one kind of structure.
pub(super) trait Table: Sized {
    fn form(&self) -> Form;

    fn encode(&self, name: &dyn Encode, write: impl FnOnce(u32, &[&dyn Encode]));

    /// Reads on from the name. `None` if the message is not in this table.
    fn decode(code: u32, header: Option<PartitionId>, reader: &mut Reader<'_>) -> Result<Option<Self>>;
}

/// A row is the message type, the operation with its fields in the order of the wire, and the shape of
/// the reply. After a `;` come fields that the message type implies. Before the fields, `[partition]`
/// names one that travels in the header, and `(value)` is a first fixed parameter that Filbert has no
/// use for. `field as Type` reads the field through that wrapper. An operation is sent by the first row that
/// fits it.
macro_rules! messages {
    ($op:ident: $(
        $code:literal $variant:ident $([$partition:ident])? $(($unused:expr))?
        { $($field:ident $(as $wrapper:ident)?),* $(; $($implied:ident = $value:expr),+)? } -> $shape:ident;
    )*) => {
        #[allow(unreachable_patterns, reason = "some rows are only ever read")]
        impl Table for $op {
            fn form(&self) -> Form {
                match self {
                    $(Self::$variant { $($($implied,)+)? .. } $(if $(*$implied == $value)&&+)? => {
                        Form::new($code, Shape::$shape)
                    })*
                }
            }

            fn encode(&self, name: &dyn Encode, write: impl FnOnce(u32, &[&dyn Encode])) {
                match self {
                    $(Self::$variant { $($field,)* $($($implied,)+)? .. } $(if $(*$implied == $value)&&+)? => {
                        write($code, &[name, $(&$unused,)? $($field),*])
                    })*
                }
            }

            #[inline]
            fn decode(code: u32, _header: Option<PartitionId>, _reader: &mut Reader<'_>) -> Result<Option<Self>> {
                match code {
                    $($code => {
                        $(table::skip(_reader, $unused);)?
                        $(let $partition = _header.ok_or_else(|| Error::invalid("the message names no partition"))?;)?
                        let op = Self::$variant { $($partition,)? $($field: _reader.take()$(.map(|$wrapper(value)| value))??,)* $($($implied: $value),+)? };
                        Ok(Some(op))
                    })*
                    _ => Ok(None),
                }
            }
        }
    };
}
pub(super) use messages;

/// Skips a fixed parameter, which an older client may have left off.
pub(super) fn skip<T: Decode>(reader: &mut Reader<'_>, _like: T) {
    let _ = reader.take::<T>();
}
