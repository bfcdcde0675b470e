//! Reads Java's own serialization, which names the fields of every class. Nothing is loaded or run.
//!
//! The grammar is that of chapter 6 of the Java Object Serialization Specification. Objects may refer to each other in
//! cycles, so they are kept in one list, in the order of their handles.

use std::{borrow::Cow, rc::Rc};

use super::ObjectReader;
use crate::{Error, ErrorKind, Result};

/// How deep objects, or a class and its superclasses, may nest. They are read by recursion.
const MAX_DEPTH: usize = 64;
/// How many objects, classes of objects, fields and items one stream may have.
const MAX_PARTS: usize = 1 << 18;

const HEADER: [u8; 4] = [0xAC, 0xED, 0, 5];
const FIRST_HANDLE: i32 = 0x7E_0000;

const NULL: u8 = 0x70;
const REFERENCE: u8 = 0x71;
const CLASS_DESCRIPTION: u8 = 0x72;
const OBJECT: u8 = 0x73;
const STRING: u8 = 0x74;
const ARRAY: u8 = 0x75;
const CLASS: u8 = 0x76;
const BLOCK: u8 = 0x77;
const END_OF_BLOCKS: u8 = 0x78;
const LONG_BLOCK: u8 = 0x7A;
const LONG_STRING: u8 = 0x7C;
const ENUM: u8 = 0x7E;

const HAS_WRITE_METHOD: u8 = 0x01;
const EXTERNALIZABLE: u8 = 0x04;

/// One serialized object, with all that it refers to.
#[derive(Debug)]
pub struct Graph<'a> {
    objects: Vec<Object<'a>>,
    /// The object that was written.
    pub root: Value<'a>,
}

/// What a field or an item holds.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    /// Null.
    Null,
    /// The letter of a primitive type, such as `I` for `int`, and its big-endian bytes.
    Primitive(u8, &'a [u8]),
    /// A place in the [`Graph`].
    Object(usize),
}

/// Anything that has a handle.
#[derive(Debug)]
pub enum Object<'a> {
    /// A string.
    Text(Cow<'a, str>),
    /// A constant of an enum, by its name.
    Enum(Cow<'a, str>),
    /// An array of objects.
    Array(Vec<Value<'a>>),
    /// An array of the primitive type with this letter, and the bytes of all its items.
    Primitives(u8, &'a [u8]),
    /// Any other object. Its own class comes last.
    Instance(Vec<Level<'a>>),
    /// The description of a class.
    Class(Rc<Class<'a>>),
    /// A `Class` as a value, or an object that is still being read.
    Opaque,
}

/// What one of an object's classes wrote.
#[derive(Debug, Default)]
pub struct Level<'a> {
    /// The name of the class.
    pub class: &'a str,
    /// Whether code of its own did the writing, so that its fields may mean anything.
    pub is_custom: bool,
    /// Its fields, by name.
    pub fields: Vec<(&'a str, Value<'a>)>,
    /// The primitives that such code wrote after the fields.
    pub bytes: Vec<u8>,
    /// The objects that it wrote.
    pub objects: Vec<Value<'a>>,
}

/// The layout of a class.
#[derive(Debug)]
pub struct Class<'a> {
    name: &'a str,
    flags: u8,
    /// The name of each field, and the letter of its type.
    fields: Vec<(&'a str, u8)>,
    parent: Option<Rc<Class<'a>>>,
    depth: usize,
}

impl<'a> Graph<'a> {
    /// Reads one stream, and leaves the reader at its end.
    ///
    /// # Errors
    /// It is malformed or past a limit, or only its own classes could read it.
    pub fn read(reader: &mut ObjectReader<'a>) -> Result<Self> {
        let mut parser = Parser { input: *reader, objects: Vec::new(), parts: 0 };
        let root = parser.stream().map_err(|why| {
            let message = format!("a query cannot read this value in Java serialization: {why}");
            Error::new(ErrorKind::Encoding, message).for_want_of_code()
        })?;
        *reader = parser.input;
        Ok(Self { objects: parser.objects, root })
    }

    /// `None` for null and for a primitive.
    pub fn object(&self, value: Value<'a>) -> Option<&Object<'a>> {
        if let Value::Object(place) = value { self.objects.get(place) } else { None }
    }

    /// What an instance's own class wrote.
    pub fn instance(&self, value: Value<'a>) -> Option<&Level<'a>> {
        if let Object::Instance(levels) = self.object(value)? { levels.last() } else { None }
    }
}

impl<'a> Level<'a> {
    /// The value of one of this class's fields.
    pub fn field(&self, name: &str) -> Option<Value<'a>> {
        self.fields.iter().find(|(field, _)| *field == name).map(|&(_, value)| value)
    }
}

/// How many bytes the primitive type with this letter takes.
pub fn width(letter: u8) -> Option<usize> {
    match letter {
        b'B' | b'Z' => Some(1),
        b'C' | b'S' => Some(2),
        b'I' | b'F' => Some(4),
        b'J' | b'D' => Some(8),
        _ => None,
    }
}

struct Parser<'a> {
    input: ObjectReader<'a>,
    objects: Vec<Object<'a>>,
    parts: usize,
}

impl<'a> Parser<'a> {
    fn stream(&mut self) -> Result<Value<'a>> {
        if self.input.array()? == HEADER { self.value(0) } else { Err(Error::invalid("it is compressed or damaged")) }
    }

    fn value(&mut self, depth: usize) -> Result<Value<'a>> {
        self.count_part()?;
        if depth >= MAX_DEPTH {
            return Err(too_deep());
        }
        let place = match self.input.byte()? {
            NULL => return Ok(Value::Null),
            REFERENCE => {
                let place = usize::try_from(self.input.int()?.wrapping_sub(FIRST_HANDLE)).ok();
                place.filter(|&place| place < self.objects.len()).ok_or_else(malformed)?
            }
            tag @ (STRING | LONG_STRING) => {
                let bytes = if tag == STRING { self.short_bytes()? } else { self.long_bytes()? };
                self.add(Object::Text(cesu8::from_java_cesu8(bytes).map_err(|_| malformed())?))
            }
            CLASS_DESCRIPTION => self.fill(|parser| parser.description(depth))?,
            tag @ (OBJECT | ARRAY | ENUM | CLASS) => {
                let class = self.class(depth)?.ok_or_else(malformed)?;
                self.fill(|parser| match tag {
                    OBJECT => parser.instance(&class, depth),
                    ARRAY => parser.array(&class, depth),
                    ENUM => parser.constant(),
                    _ => Ok(Object::Opaque),
                })?
            }
            _ => return Err(malformed()),
        };
        Ok(Value::Object(place))
    }

    /// An object gets its handle before its parts get theirs.
    fn fill(&mut self, read: impl FnOnce(&mut Self) -> Result<Object<'a>>) -> Result<usize> {
        let place = self.add(Object::Opaque);
        self.objects[place] = read(self)?;
        Ok(place)
    }

    fn add(&mut self, object: Object<'a>) -> usize {
        self.objects.push(object);
        self.objects.len() - 1
    }

    fn class(&mut self, depth: usize) -> Result<Option<Rc<Class<'a>>>> {
        let Value::Object(place) = self.value(depth + 1)? else { return Ok(None) };
        if let Object::Class(class) = &self.objects[place] { Ok(Some(class.clone())) } else { Err(malformed()) }
    }

    fn description(&mut self, depth: usize) -> Result<Object<'a>> {
        let name = self.name()?;
        let _serial_version: [u8; 8] = self.input.array()?;
        let flags = self.input.byte()?;
        let mut fields = Vec::new();
        for _ in 0..u16::from_be_bytes(self.input.array()?) {
            self.count_part()?;
            let letter = self.input.byte()?;
            fields.push((self.name()?, letter));
            if width(letter).is_none() {
                let _type_name = self.value(depth + 1)?;
            }
        }
        self.annotation(&mut Level::default(), depth)?;
        let parent = self.class(depth)?;
        let depth = parent.as_ref().map_or(1, |parent| parent.depth + 1);
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        Ok(Object::Class(Rc::new(Class { name, flags, fields, parent, depth })))
    }

    fn instance(&mut self, class: &Class<'a>, depth: usize) -> Result<Object<'a>> {
        // Such a class writes for its superclasses too.
        let is_external = class.flags & EXTERNALIZABLE != 0;
        let classes = std::iter::successors(Some(class), |class| class.parent.as_deref().filter(|_| !is_external));
        let levels = Vec::from_iter(classes).into_iter().rev().map(|class| {
            self.count_part()?;
            let is_custom = class.flags & (HAS_WRITE_METHOD | EXTERNALIZABLE) != 0;
            let mut level = Level { class: class.name, is_custom, ..Level::default() };
            for &(name, letter) in &class.fields {
                let value = match width(letter) {
                    Some(width) => {
                        self.count_part().and(self.input.bytes(width)).map(|it| Value::Primitive(letter, it))
                    }
                    None => self.value(depth + 1),
                };
                level.fields.push((name, value?));
            }
            if is_custom {
                self.annotation(&mut level, depth)?;
            }
            Ok(level)
        });
        levels.collect::<Result<_>>().map(Object::Instance)
    }

    /// Reads what a class's own code wrote.
    fn annotation(&mut self, level: &mut Level<'a>, depth: usize) -> Result<()> {
        loop {
            let mut ahead = self.input;
            let length = match ahead.byte()? {
                END_OF_BLOCKS => return self.input.byte().map(drop),
                BLOCK => ahead.byte()?.into(),
                LONG_BLOCK => ahead.count()?,
                _ => {
                    level.objects.push(self.value(depth + 1)?);
                    continue;
                }
            };
            level.bytes.extend_from_slice(ahead.bytes(length)?);
            self.input = ahead;
        }
    }

    fn array(&mut self, class: &Class<'a>, depth: usize) -> Result<Object<'a>> {
        let letter = *class.name.as_bytes().get(1).ok_or_else(malformed)?;
        let count = self.input.count()?;
        match width(letter) {
            Some(width) => self.input.bytes(count.saturating_mul(width)).map(|bytes| Object::Primitives(letter, bytes)),
            None => (0..count).map(|_| self.value(depth + 1)).collect::<Result<_>>().map(Object::Array),
        }
    }

    /// The name is never a reference, since the stream writes each anew.
    fn constant(&mut self) -> Result<Object<'a>> {
        if self.input.byte()? != STRING {
            return Err(malformed());
        }
        let name = cesu8::from_java_cesu8(self.short_bytes()?).map_err(|_| malformed())?;
        self.add(Object::Text(name.clone()));
        Ok(Object::Enum(name))
    }

    fn name(&mut self) -> Result<&'a str> {
        str::from_utf8(self.short_bytes()?).map_err(|_| malformed())
    }

    fn short_bytes(&mut self) -> Result<&'a [u8]> {
        let length = u16::from_be_bytes(self.input.array()?);
        self.input.bytes(length.into())
    }

    fn long_bytes(&mut self) -> Result<&'a [u8]> {
        let length = u64::from_be_bytes(self.input.array()?);
        self.input.bytes(usize::try_from(length).unwrap_or(usize::MAX))
    }

    fn count_part(&mut self) -> Result<()> {
        self.parts += 1;
        if self.parts > MAX_PARTS { Err(Error::invalid(format!("it has more than {MAX_PARTS} parts"))) } else { Ok(()) }
    }
}

fn malformed() -> Error {
    Error::invalid("it is damaged, or a class has a layout of its own")
}

fn too_deep() -> Error {
    Error::invalid(format!("it nests more than {MAX_DEPTH} deep"))
}
