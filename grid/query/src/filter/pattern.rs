//! `LIKE` and Java's regular expressions, on an engine that takes linear time whatever the pattern.

use filbert_protocol::{Error, Result, Syntax};
use regex::{Regex, RegexBuilder};

use super::java_regex;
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
        let (source, prefix) = match syntax {
            Syntax::Regex => (java_regex::translate(text), String::new()),
            Syntax::Like | Syntax::ILike => from_like(text, syntax == Syntax::ILike),
        };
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
fn from_like(text: &str, ignores_case: bool) -> (String, String) {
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
        match literal {
            // Java takes the dotted and the dotless I for one letter, which Unicode's simple folding does not.
            'i' | 'I' | 'İ' | 'ı' if ignores_case => source.push_str("[iIİı]"),
            _ => source.push_str(&regex::escape(literal.encode_utf8(&mut [0; 4]))),
        }
        prefix.extend((!wild).then_some(literal));
    }
    (source, prefix)
}
