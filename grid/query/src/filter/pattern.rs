//! `LIKE` and Java's regular expressions, on an engine that takes linear time whatever the pattern.

use filbert_protocol::{Error, Result, Syntax};
use regex::{Regex, RegexBuilder};

use crate::error::excerpt;

#[derive(Debug)]
pub(crate) struct Pattern {
    regex: Regex,
    /// What every match begins with, as far as is known.
    pub(crate) prefix: String,
}

const MAX_LENGTH: usize = 16 << 10;
const MAX_COMPILED: usize = 1 << 20;

impl Pattern {
    pub(super) fn compile(syntax: Syntax, text: &str) -> Result<Self> {
        if text.len() > MAX_LENGTH {
            return Err(Error::invalid(format!("a pattern has {} bytes; the limit is {MAX_LENGTH}", text.len())));
        }
        let (source, prefix) = if syntax == Syntax::Regex { (from_java(text), String::new()) } else { from_like(text) };
        let regex = RegexBuilder::new(&format!(r"\A(?:{source})\z"))
            .case_insensitive(syntax == Syntax::ILike)
            .dot_matches_new_line(syntax != Syntax::Regex)
            .crlf(true)
            .size_limit(MAX_COMPILED)
            .dfa_size_limit(MAX_COMPILED)
            .build()
            .map_err(|error| {
                // The lines before the last repeat the pattern, in our translation.
                let error = error.to_string();
                let why = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                Error::invalid(format!("cannot use the pattern `{}`: {why}", excerpt(text)))
            })?;
        Ok(Self { regex, prefix: if syntax == Syntax::Like { prefix } else { String::new() } })
    }

    pub(super) fn fits(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }
}

/// Also gives the text before the first wildcard. A backslash is special only before a wildcard.
fn from_like(text: &str) -> (String, String) {
    let mut source = String::new();
    let mut prefix = String::new();
    let mut wild = false;
    let mut rest = text.chars().peekable();
    while let Some(next) = rest.next() {
        if let '%' | '_' = next {
            source.push_str(if next == '%' { ".*" } else { "." });
            wild = true;
            continue;
        }
        let literal = rest.next_if(|after| next == '\\' && matches!(after, '%' | '_')).unwrap_or(next);
        source.push_str(&regex::escape(literal.encode_utf8(&mut [0; 4])));
        prefix.extend((!wild).then_some(literal));
    }
    (source, prefix)
}

/// Rewrites the escapes that mean something else here. Above all, Java's classes are ASCII.
fn from_java(mut text: &str) -> String {
    const POSIX: [&str; 13] = [
        "Lower", "Upper", "ASCII", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank", "Cntrl", "XDigit",
        "Space",
    ];
    let mut source = String::new();
    while let Some((before, escape)) = text.split_once('\\') {
        source.push_str(before);
        let mut rest = escape.chars();
        let letter = rest.next();
        text = rest.as_str();
        let class = |name: &str| {
            let not = if letter.is_some_and(|letter| letter.is_uppercase()) { "^" } else { "" };
            format!("[[:{not}{}:]]", name.to_lowercase())
        };
        let braced = text.strip_prefix('{').and_then(|text| text.split_once('}'));
        source.push_str(&match letter {
            Some('d' | 'D') => class("digit"),
            Some('s' | 'S') => class("space"),
            Some('w' | 'W') => class("word"),
            Some('p' | 'P') if let Some((name, rest)) = braced.filter(|(name, _)| POSIX.contains(name)) => {
                text = rest;
                class(name)
            }
            Some('Q') => {
                let quoted;
                (quoted, text) = text.split_once(r"\E").unwrap_or((text, ""));
                regex::escape(quoted)
            }
            Some(bracket @ ('<' | '>')) => bracket.into(),
            Some(other) => format!(r"\{other}"),
            None => r"\".into(),
        });
    }
    source + text
}
