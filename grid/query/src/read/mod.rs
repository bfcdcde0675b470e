//! Finds an attribute inside a serialized key or value, without decoding the rest.
//!
//! Members store what clients send unchecked, so every offset and length here may be a lie.

mod compact;
mod fields;
pub(crate) mod java;
mod json;
mod path;
mod portable;
mod schemas;
mod write;

use filbert_protocol::{Error, ErrorKind, ObjectReader, Packed, Result, type_id::*};

use self::path::Step;
pub use self::{
    compact::write_compact,
    fields::{Cell, Field, fields_of, json_members},
    schemas::Schemas,
};
pub(crate) use self::{
    path::{Path, canonical},
    write::write_entry,
};
use crate::{
    Row,
    error::{excerpt, type_mismatch},
    scalar::{Scalar, is_scalar},
};

/// A whole key or value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Object<'a> {
    pub(crate) type_id: i32,
    /// The payload, less its length if it begins with one.
    pub(crate) body: &'a [u8],
}

/// What a path leads to, or through.
pub(crate) enum Node<'a> {
    Scalar(Scalar<'a>),
    /// The path broke off at a null or an empty array. Null to a predicate, nothing to an aggregate.
    Absent,
    /// An object or array inside a document, and the text after it.
    Json(&'a [u8]),
    Compact(compact::Record<'a>),
    Portable(portable::Record<'a>),
    Java(java::Record<'a>),
    /// A constant of a Java enum, as its name. It can be equal to something, and has no known order.
    Enum(Scalar<'a>),
    List(List<'a>),
    /// A whole key or value that is not a scalar.
    Whole(Object<'a>),
}

/// An array field of a record.
pub(crate) struct List<'a> {
    /// The type id of the items, if Java has an array type with a serializer for them. Otherwise null, or
    /// that of Java serialization for a collection that only its class can write out again.
    typed: i32,
    items: Box<dyn ExactSizeIterator<Item = Result<Node<'a>>> + 'a>,
}

impl Node<'_> {
    const NULL: Self = Self::Scalar(Scalar::Null);

    /// Roughly the work of reading it, which is never more than its size.
    fn weight(&self) -> usize {
        1 + match self {
            Self::Scalar(Scalar::Text(text)) => text.len(),
            Self::Portable(record) => record.field_count(),
            _ => 0,
        }
    }
}

impl<'a> Object<'a> {
    #[inline]
    pub(crate) fn of(Packed { header, body }: Packed<'a>) -> Result<Self> {
        if header != 0 {
            return Ok(Self { type_id: -i32::from(header), body });
        }
        let mut reader = ObjectReader(body);
        let _partition_hash = reader.int()?;
        let type_id = reader.int()?;
        Ok(match is_counted(type_id).then(|| reader.counted()).transpose()? {
            Some(Some(body)) => Self { type_id, body },
            Some(None) => Self { type_id: NULL, body: &[] },
            None => Self { type_id, body: reader.0 },
        })
    }

    /// A JSON document that is only a string, a number or a boolean counts too.
    #[inline]
    pub(crate) fn scalar(self) -> Result<Option<Scalar<'a>>> {
        match self.type_id {
            TEXT => str::from_utf8(self.body).map(|text| Some(Scalar::Text(text.into()))).map_err(|_| malformed()),
            JSON => Ok(json::scalar(self.body.trim_ascii_start())),
            id if is_scalar(id) => Scalar::read(id, &mut ObjectReader(self.body)).map(Some),
            _ => Ok(None),
        }
    }

    /// The error for a format that only its own language can look into.
    pub(crate) fn foreign(self) -> Option<Error> {
        let format = match self.type_id {
            IDENTIFIED => "DataSerializable",
            JAVA => return Some(java::needs_class("to compare a whole object")),
            EXTERNALIZABLE => "Externalizable",
            PICKLE => "Python's pickle",
            GOB => "Go's gob",
            1.. => "a custom serializer",
            _ => return None,
        };
        let message = format!("a query cannot read what was stored with {format}; use JSON, Compact or Portable");
        let error = Error::new(ErrorKind::Encoding, message);
        Some(if matches!(self.type_id, PICKLE | GOB) { error } else { error.for_want_of_code() })
    }
}

const EXTERNALIZABLE: i32 = -101;
const GOB: i32 = -140;

fn is_counted(type_id: i32) -> bool {
    matches!(type_id, TEXT | BYTES | JSON)
}

#[cold]
fn malformed() -> Error {
    Error::new(ErrorKind::Encoding, "a stored key or value is malformed")
}

/// Offsets may point many times at the same bytes. This keeps work in proportion to their size.
struct Budget(usize);

impl Budget {
    fn of(bytes: &[u8]) -> Self {
        // Booleans come eight to a byte.
        Self(bytes.len().saturating_mul(8).saturating_add(256))
    }

    fn spend(&mut self, amount: usize) -> Result<()> {
        self.0 = self.0.checked_sub(amount).ok_or_else(malformed)?;
        Ok(())
    }
}

/// A callback that gets each node to which a path leads, and returns whether to stop there.
type Visitor<'v, 'a> = &'v mut dyn FnMut(Node<'a>) -> Result<bool>;

impl Path {
    /// Whether `visit` returned true for any node. A path without `[any]` leads to exactly one node.
    #[inline]
    pub(crate) fn any<'a>(&self, row: Row<'a>, schemas: &'a Schemas, visit: Visitor<'_, 'a>) -> Result<bool> {
        let object = self.object(row)?;
        if self.steps.is_empty() {
            return visit(object.scalar()?.map_or(Node::Whole(object), Node::Scalar));
        }
        let root = match object.type_id {
            JSON => return json::walk(object.body.trim_ascii_start(), &self.steps, false, visit),
            COMPACT => Node::Compact(compact::Record::read(object.body, schemas)?),
            PORTABLE => Node::Portable(portable::Record::read(object.body)?),
            JAVA => {
                // Unlike the other formats, a Java path that breaks off has the value null, unless it has `[any]`.
                let is_single = !self.steps.contains(&Step::Any);
                let visit =
                    &mut |node| visit(if is_single && matches!(node, Node::Absent) { Node::NULL } else { node });
                let found = self.walk(java::root(object.body)?, &self.steps, &mut Budget::of(object.body), visit);
                // Where the fields do not fit the query, a getter may.
                return found.map_err(|it| if it.kind() == ErrorKind::Query { it.for_want_of_code() } else { it });
            }
            NULL => Node::NULL,
            _ => return Err(object.foreign().unwrap_or_else(|| self.missing())),
        };
        // A field's own name may have dots in it.
        if self.steps.len() > 1
            && let Some(node) = self.field(&root, self.within())?
        {
            return visit(node);
        }
        self.walk(root, &self.steps, &mut Budget::of(object.body), visit)
    }

    /// The key or the value, whichever the path starts from.
    #[inline]
    pub(crate) fn object<'a>(&self, row: Row<'a>) -> Result<Object<'a>> {
        Object::of(if self.of_key { row.key } else { row.value })
    }

    fn walk<'a>(&self, node: Node<'a>, steps: &[Step], budget: &mut Budget, visit: Visitor<'_, 'a>) -> Result<bool> {
        budget.spend(node.weight())?;
        let Some((step, rest)) = steps.split_first() else { return visit(node) };
        let next = match (node, step) {
            (Node::Scalar(Scalar::Null), Step::Item(_)) => None,
            (Node::Scalar(Scalar::Null), _) => return visit(Node::Absent),
            (record, Step::Field(name)) => self.field(&record, name)?,
            (Node::List(mut list), Step::Item(index)) => {
                // `nth` would pass over an error, and go on through a length that is not true.
                list.items.by_ref().take(*index).try_for_each(|item| budget.spend(item?.weight()))?;
                list.items.next().transpose()?
            }
            (Node::List(list), Step::Any) if list.items.len() == 0 => return visit(Node::Absent),
            (Node::List(list), Step::Any) => {
                for item in list.items {
                    if self.walk(item?, rest, budget, visit)? {
                        return Ok(true);
                    }
                }
                return Ok(false);
            }
            _ => return Err(self.missing()),
        };
        self.walk(next.unwrap_or(Node::NULL), rest, budget, visit)
    }

    fn field<'a>(&self, record: &Node<'a>, name: &str) -> Result<Option<Node<'a>>> {
        match record {
            Node::Compact(record) => record.field(name),
            Node::Portable(record) => record.field(name),
            Node::Java(record) => record.field(name).map(Some),
            _ => Err(self.missing()),
        }
    }

    fn missing(&self) -> Error {
        type_mismatch(format!("`{}` leads into a value that has no such part", excerpt(&self.text)))
    }

    /// The node as something to compare or to add up. `None` for a JSON object or array, which is neither.
    #[inline]
    pub(crate) fn scalar<'a>(&self, node: Node<'a>) -> Result<Option<Scalar<'a>>> {
        match node {
            Node::Scalar(scalar) => Ok(Some(scalar)),
            Node::Absent => Ok(Some(Scalar::Null)),
            Node::Json(_) => Ok(None),
            _ => Err(self.not_scalar(&node)),
        }
    }

    #[cold]
    fn not_scalar(&self, node: &Node<'_>) -> Error {
        let path = excerpt(&self.text);
        match node {
            Node::List(_) => Error::invalid(format!("`{path}` is an array; use `{path}[any]` or `{path}[0]`")),
            Node::Java(_) | Node::Enum(_) => java::needs_class(&format!("to put `{path}` in order")),
            Node::Whole(object) if let Some(error) = object.foreign() => error,
            _ => type_mismatch(format!("`{path}` has parts, and cannot be compared; name one of them")),
        }
    }
}
