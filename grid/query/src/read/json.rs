//! Reads JSON only as far as the attribute, and passes over the rest without parsing it.
//!
//! A piece of text here starts at a value and runs to the end of the document. Documents need not
//! be valid: what cannot be read is missing.

use filbert_protocol::{
    Result,
    type_id::{F64, I64},
};

use super::{Node, Step, Visitor};
use crate::scalar::Scalar;

/// Visits what `steps` lead to. A missing part is null, except below an `[any]`, where it is skipped.
pub(super) fn walk<'a>(mut text: &'a [u8], steps: &[Step], in_any: bool, visit: Visitor<'_, 'a>) -> Result<bool> {
    for (at, step) in steps.iter().enumerate() {
        let next = match step {
            Step::Field(name) => member(text, name),
            Step::Item(index) => items(text).nth(*index),
            Step::Any if text.starts_with(b"[") => {
                for item in items(text) {
                    if walk(item, &steps[at + 1..], true, visit)? {
                        return Ok(true);
                    }
                }
                return Ok(false);
            }
            Step::Any => None,
        };
        match next {
            Some(next) => text = next,
            None => return Ok(!in_any && visit(Node::NULL)?),
        }
    }
    visit(match text {
        [b'{' | b'[', ..] => Node::Json(text),
        _ => scalar(text).map_or(Node::NULL, Node::Scalar),
    })
}

#[inline]
pub(super) fn scalar(text: &[u8]) -> Option<Scalar<'_>> {
    if text.starts_with(b"\"") {
        let (quoted, escaped) = string(text)?;
        return Some(Scalar::Text(match escaped {
            true => serde_json::from_slice::<String>(quoted).ok()?.into(),
            false => str::from_utf8(&quoted[1..quoted.len() - 1]).ok()?.into(),
        }));
    }
    Some(match word(text) {
        b"null" => Scalar::Null,
        b"true" => Scalar::Bool(true),
        b"false" => Scalar::Bool(false),
        number @ ([b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..]) => {
            let number = str::from_utf8(number).ok()?;
            match number.parse() {
                Ok(whole) => Scalar::Int(whole, I64),
                Err(_) => Scalar::Float(number.parse().ok()?, F64),
            }
        }
        _ => return None,
    })
}

/// The value that `text` starts with, without what follows it.
#[inline]
pub(super) fn value(text: &[u8]) -> Option<&[u8]> {
    match text.first()? {
        b'"' => Some(string(text)?.0),
        b'{' | b'[' => {
            let mut at = 0;
            let mut depth = 0_usize;
            loop {
                match text.get(at)? {
                    b'"' => at += string(&text[at..])?.0.len() - 1,
                    b'{' | b'[' => depth += 1,
                    b'}' | b']' if depth == 1 => return Some(&text[..=at]),
                    b'}' | b']' => depth -= 1,
                    _ => {}
                }
                at += 1;
            }
        }
        _ => Some(word(text)),
    }
}

#[inline]
fn member<'a>(text: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let mut text = after(b'{', text)?;
    while text.starts_with(b"\"") {
        let (quoted, escaped) = string(text)?;
        text = after(b':', &text[quoted.len()..])?;
        let found = match escaped {
            true => serde_json::from_slice::<String>(quoted).is_ok_and(|key| key == name),
            false => &quoted[1..quoted.len() - 1] == name.as_bytes(),
        };
        if found {
            return Some(text);
        }
        text = following(text)?;
    }
    None
}

/// Each member of the object that `text` is. `None` if it is something else.
pub(super) fn members(text: &[u8]) -> Option<Vec<(String, &[u8])>> {
    let (mut members, mut rest) = (Vec::new(), Some(after(b'{', text)?));
    while let Some(text) = rest.filter(|text| text.starts_with(b"\"")) {
        let (quoted, _) = string(text)?;
        let text = after(b':', &text[quoted.len()..])?;
        members.push((serde_json::from_slice(quoted).ok()?, value(text)?));
        rest = following(text);
    }
    Some(members)
}

fn items(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::successors(after(b'[', text).filter(|text| !text.starts_with(b"]")), |item| following(item))
}

/// What comes after this value and a comma.
#[inline]
fn following(text: &[u8]) -> Option<&[u8]> {
    after(b',', &text[value(text)?.len()..])
}

#[inline]
fn after(mark: u8, text: &[u8]) -> Option<&[u8]> {
    Some(text.trim_ascii_start().strip_prefix(&[mark])?.trim_ascii_start())
}

/// The string that `text` starts with, in its quotes, and whether it has escapes.
#[inline]
fn string(text: &[u8]) -> Option<(&[u8], bool)> {
    /// Most strings end before a vector search would have started.
    const SHORT: usize = 16;
    let mut at = 1;
    let mut escaped = false;
    loop {
        let rest = text.get(at..)?;
        at += match rest.iter().take(SHORT).position(|byte| matches!(byte, b'"' | b'\\')) {
            Some(near) => near,
            None => memchr::memchr2(b'"', b'\\', rest)?,
        };
        if text[at] == b'"' {
            return Some((&text[..=at], escaped));
        }
        (at, escaped) = (at + 2, true);
    }
}

#[inline]
fn word(text: &[u8]) -> &[u8] {
    let end = text.iter().position(|byte| matches!(byte, b',' | b'}' | b']' | ..=b' '));
    &text[..end.unwrap_or(text.len())]
}
