//! Plain `Serializable` values, whose bytes name their fields.
//!
//! Fields are read as they were written. Whatever takes the class itself, such as a getter with no field of its name
//! or the order of an enum, fails with an error that sends the query to a worker.

use std::{cell::RefCell, rc::Rc};

use filbert_protocol::{
    Error, ErrorKind, ObjectReader, ObjectWriter, Result,
    java::{Graph, Level, Object, Value, width},
    type_id::*,
};

use super::{Budget, List, Node, malformed};
use crate::{error::excerpt, scalar::Scalar};

/// An object that is no scalar and no collection.
pub(crate) struct Record<'a> {
    stream: Rc<Stream<'a>>,
    value: Value<'a>,
}

/// Any number of references may lead to one large object, so each visit is paid for.
struct Stream<'a> {
    graph: Graph<'a>,
    budget: RefCell<Budget>,
}

/// More than `BigInteger` has ever had.
const MAX_NUMBER_FIELDS: usize = 16;

pub(super) fn root(body: &[u8]) -> Result<Node<'_>> {
    let stream = Rc::new(Stream { graph: Graph::read(&mut ObjectReader(body))?, budget: Budget::of(body).into() });
    node(&stream, stream.graph.root)
}

/// A value that a predicate compares with. A constant of an enum stands for its name.
pub(crate) fn literal(body: &[u8]) -> Result<Scalar<'_>> {
    match root(body)? {
        Node::Scalar(scalar) | Node::Enum(scalar) => Ok(scalar),
        _ => Err(needs_class("to compare with an object")),
    }
}

#[cold]
pub(crate) fn needs_class(what: &str) -> Error {
    Error::new(ErrorKind::Query, format!("{what} takes its Java class")).for_want_of_code()
}

impl<'a> Record<'a> {
    pub(super) fn field(&self, name: &str) -> Result<Node<'a>> {
        let levels =
            if let Some(Object::Instance(levels)) = self.stream.graph.object(self.value) { &levels[..] } else { &[] };
        match levels.iter().rev().find_map(|level| Some((level.field(name)?, level.is_custom))) {
            Some((value, false)) => node(&self.stream, value),
            _ => Err(needs_class(&format!("`{}` is no plain field of a value, and to read it", excerpt(name)))),
        }
    }
}

fn node<'a>(stream: &Rc<Stream<'a>>, value: Value<'a>) -> Result<Node<'a>> {
    let graph = &stream.graph;
    let spend =
        |amount| stream.budget.borrow_mut().spend(amount).map_err(|_| needs_class("to follow so many references"));
    let list = |items: &[Value<'a>]| {
        spend(items.len())?;
        let (stream, items) = (stream.clone(), items.to_vec());
        let items = Box::new(items.into_iter().map(move |item| node(&stream, item)));
        Ok::<_, Error>(Node::List(List { typed: JAVA, items }))
    };
    let record = || Node::Java(Record { stream: stream.clone(), value });
    spend(match graph.object(value) {
        Some(Object::Text(text) | Object::Enum(text)) => text.len(),
        Some(Object::Instance(levels)) => levels.iter().map(|level| 1 + level.fields.len()).sum(),
        _ => 0,
    })?;
    Ok(match (value, graph.object(value)) {
        (Value::Primitive(letter, bytes), _) => Node::Scalar(primitive(letter, bytes)?),
        (_, None) => Node::NULL,
        (_, Some(Object::Text(text))) => Node::Scalar(Scalar::Text(text.clone())),
        (_, Some(Object::Enum(name))) => Node::Enum(Scalar::Text(name.clone())),
        (_, Some(Object::Array(items))) => list(items)?,
        (_, Some(&Object::Primitives(letter, bytes))) => {
            let items = bytes.chunks(width(letter).ok_or_else(malformed)?);
            Node::List(List {
                typed: JAVA,
                items: Box::new(items.map(move |it| primitive(letter, it).map(Node::Scalar))),
            })
        }
        (_, Some(Object::Instance(levels))) => {
            let mut form = ObjectWriter(Vec::new());
            let scalar = scalar(graph, levels, &mut form);
            spend(form.0.len())?;
            match (scalar, items(graph, levels)) {
                (Some(scalar), _) => Node::Scalar(scalar),
                (_, Some(items)) => list(items)?,
                _ => record(),
            }
        }
        (_, Some(Object::Class(_) | Object::Opaque)) => record(),
    })
}

fn primitive(letter: u8, bytes: &[u8]) -> Result<Scalar<'_>> {
    let types =
        [(b'B', I8), (b'Z', BOOL), (b'C', CHAR), (b'S', I16), (b'I', I32), (b'J', I64), (b'F', F32), (b'D', F64)];
    let (_, type_id) = types.into_iter().find(|&(known, _)| known == letter).ok_or_else(malformed)?;
    Scalar::read(type_id, &mut ObjectReader(bytes))
}

/// The JDK's own classes that Hazelcast has serializers for. Each is rewritten in that serializer's form.
fn scalar<'a>(graph: &Graph<'a>, levels: &[Level<'a>], form: &mut ObjectWriter) -> Option<Scalar<'a>> {
    let own = levels.last()?;
    let bytes = |field| if let Value::Primitive(_, bytes) = own.field(field)? { Some(bytes) } else { None };
    let type_id = match own.class {
        "java.lang.Boolean"
        | "java.lang.Character"
        | "java.lang.Byte"
        | "java.lang.Short"
        | "java.lang.Integer"
        | "java.lang.Long"
        | "java.lang.Float"
        | "java.lang.Double" => {
            let Value::Primitive(letter, bytes) = own.field("value")? else { return None };
            return primitive(letter, bytes).ok();
        }
        "java.util.UUID" => {
            form.bytes(bytes("mostSigBits")?).bytes(bytes("leastSigBits")?);
            UUID
        }
        "java.util.Date" => {
            form.bytes(&own.bytes);
            INSTANT
        }
        "java.math.BigInteger" => {
            write_twos_complement(graph, own, form)?;
            BIG_INTEGER
        }
        "java.math.BigDecimal" => {
            write_twos_complement(graph, graph.instance(own.field("intVal")?)?, form)?;
            form.bytes(bytes("scale")?);
            DECIMAL
        }
        "java.time.Ser" => temporal(&mut ObjectReader(&own.bytes), form).ok()??,
        _ => return None,
    };
    Scalar::read(type_id, &mut ObjectReader(&form.0)).ok().map(Scalar::into_owned)
}

fn write_twos_complement<'a>(graph: &Graph<'a>, big_integer: &Level<'a>, form: &mut ObjectWriter) -> Option<()> {
    use bigdecimal::num_bigint::{BigInt, Sign};
    let field = |name| big_integer.fields.iter().take(MAX_NUMBER_FIELDS).find(|it| it.0 == name).map(|it| it.1);
    let Value::Primitive(_, [sign, ..]) = field("signum")? else { return None };
    let Object::Primitives(_, magnitude) = graph.object(field("magnitude")?)? else { return None };
    // Leading zeros would cost time, and add nothing to the form.
    magnitude.first().is_none_or(|&byte| byte != 0).then_some(())?;
    let number = BigInt::from_bytes_be(if *sign == 0 { Sign::Plus } else { Sign::Minus }, magnitude);
    form.counted(&number.to_signed_bytes_be());
    Some(())
}

/// All of `java.time` is written through one class, after a byte that says which type it is.
fn temporal(input: &mut ObjectReader<'_>, form: &mut ObjectWriter) -> Result<Option<i32>> {
    let type_id = match input.byte()? {
        3 => DATE,
        4 => TIME,
        5 => DATE_TIME,
        10 => OFFSET_DATE_TIME,
        _ => return Ok(None),
    };
    if type_id != TIME {
        form.bytes(input.bytes(6)?);
    }
    if type_id != DATE {
        // Hour, minute and second. One that is inverted is the last that is not zero, and no nanoseconds follow.
        let mut has_ended = false;
        for _ in 0..3 {
            let part = if has_ended { 0 } else { input.byte()?.cast_signed() };
            has_ended |= part < 0;
            form.bytes(&[part.max(!part).cast_unsigned()]);
        }
        form.int(if has_ended { 0 } else { input.int()? });
    }
    if type_id == OFFSET_DATE_TIME {
        let quarter_hours = input.byte()?.cast_signed();
        form.int(if quarter_hours == i8::MAX { input.int()? } else { i32::from(quarter_hours) * 900 });
    }
    Ok(Some(type_id))
}

/// The items of one of the JDK's lists or sets.
fn items<'g, 'a>(graph: &'g Graph<'a>, levels: &'g [Level<'a>]) -> Option<&'g [Value<'a>]> {
    let own = levels.last()?;
    match own.class.strip_prefix("java.util.")? {
        "ArrayList" | "LinkedList" | "ArrayDeque" | "HashSet" | "LinkedHashSet" => Some(&levels.first()?.objects),
        // The comparator comes first.
        "TreeSet" => own.objects.get(1..),
        "Arrays$ArrayList" => match graph.object(own.field("a")?)? {
            Object::Array(items) => Some(items),
            _ => None,
        },
        // `List.of`, `Set.of` and `Map.of`, of which the last has the tag 3.
        "CollSer" if !matches!(own.field("tag")?, Value::Primitive(_, [.., 3])) => Some(&own.objects),
        _ => None,
    }
}
