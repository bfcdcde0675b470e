//! The text form of a predicate, such as `active AND age BETWEEN 20 AND 30`.
//!
//! It is far from SQL. The left of a comparison is always a path. The right is always a string,
//! quoted or not, which is converted when it meets an attribute. A path alone means `path = true`.

use std::borrow::Cow;

use filbert_protocol::{Comparison, Condition, Data, Error, Result, Syntax};

use crate::error::excerpt;

pub(super) fn parse(text: &str) -> Result<Condition> {
    let mut parser = Parser { rest: text.trim_start() };
    let condition = parser.any(0)?;
    if parser.rest.is_empty() { Ok(condition) } else { Err(parser.expected("AND, OR or the end")) }
}

/// Longer signs come before those that they begin with.
const SIGNS: [(&str, Comparison); 8] = [
    ("==", Comparison::Equal),
    ("=", Comparison::Equal),
    ("!=", Comparison::NotEqual),
    ("<>", Comparison::NotEqual),
    ("<=", Comparison::AtMost),
    ("<", Comparison::Less),
    (">=", Comparison::AtLeast),
    (">", Comparison::Greater),
];

const PATTERNS: [(&str, Syntax); 3] = [("like", Syntax::Like), ("ilike", Syntax::ILike), ("regex", Syntax::Regex)];
const KEYWORDS: [&str; 8] = ["and", "or", "not", "in", "between", "like", "ilike", "regex"];

struct Parser<'a> {
    /// Never starts with a space.
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn any(&mut self, depth: usize) -> Result<Condition> {
        self.chain("or", Condition::Or, |parser| parser.chain("and", Condition::And, |parser| parser.term(depth)))
    }

    fn chain(
        &mut self,
        keyword: &str,
        join: fn(Vec<Condition>) -> Condition,
        part: impl Fn(&mut Self) -> Result<Condition>,
    ) -> Result<Condition> {
        let mut parts = vec![part(self)?];
        while self.keyword(keyword) {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { join(parts) })
    }

    fn term(&mut self, depth: usize) -> Result<Condition> {
        let depth = Condition::deeper(depth)?;
        if self.keyword("not") {
            Ok(Condition::Not(self.term(depth)?.into()))
        } else if self.sign("(") {
            let inner = self.any(depth)?;
            self.require(")").map(|()| inner)
        } else {
            self.comparison()
        }
    }

    fn comparison(&mut self) -> Result<Condition> {
        let path = self.operand(false)?;
        // `%` asks not to use an index, which here never changes a result.
        let path = path.strip_prefix('%').unwrap_or(&path).to_owned();
        let negated = self.keyword("not");
        let condition = if let Some((_, comparison)) = SIGNS.iter().find(|(sign, _)| self.sign(sign)) {
            Condition::Compare(path, *comparison, self.value()?)
        } else if let Some((_, syntax)) = PATTERNS.iter().find(|(keyword, _)| self.keyword(keyword)) {
            Condition::Pattern(path, *syntax, self.nullable()?.map(String::from))
        } else if self.keyword("between") {
            let low = self.value()?;
            self.keyword("and").then_some(()).ok_or_else(|| self.expected("AND"))?;
            Condition::Between(path, low, self.value()?)
        } else if self.keyword("in") {
            Condition::In(path, self.list()?)
        } else {
            Condition::Compare(path, Comparison::Equal, Some("true".into()))
        };
        Ok(if negated { Condition::Not(condition.into()) } else { condition })
    }

    /// In a list, `null` is a word like any other.
    fn list(&mut self) -> Result<Vec<Option<Data>>> {
        self.require("(")?;
        let mut values = Vec::new();
        while values.is_empty() || self.sign(",") {
            values.push(Some(Data::from(&*self.operand(true)?)));
        }
        self.require(")").map(|()| values)
    }

    fn value(&mut self) -> Result<Option<Data>> {
        Ok(self.nullable()?.as_deref().map(Data::from))
    }

    fn nullable(&mut self) -> Result<Option<Cow<'a, str>>> {
        if self.keyword("null") { Ok(None) } else { self.operand(false).map(Some) }
    }

    fn operand(&mut self, in_list: bool) -> Result<Cow<'a, str>> {
        if let Some(quoted) = self.rest.strip_prefix('\'') {
            let mut end = 0;
            loop {
                end += quoted[end..].find('\'').ok_or_else(|| self.expected("a string that ends"))?;
                if !quoted[end..].starts_with("''") {
                    self.advance(end + 2);
                    return Ok(quoted[..end].replace("''", "'").into());
                }
                end += 2;
            }
        }
        let word = self.word(in_list);
        if word.is_empty() || (!in_list && KEYWORDS.iter().any(|keyword| word.eq_ignore_ascii_case(keyword))) {
            return Err(self.expected("a name or a value"));
        }
        self.advance(word.len());
        Ok(word.into())
    }

    fn word(&self, in_list: bool) -> &'a str {
        let ends = |c: char| c.is_whitespace() || "()=<>!'".contains(c) || (in_list && c == ',');
        self.rest.split(ends).next().unwrap_or_default()
    }

    /// Consumes this word if it comes next.
    fn keyword(&mut self, keyword: &str) -> bool {
        self.word(false).eq_ignore_ascii_case(keyword) && self.advance(keyword.len())
    }

    /// Consumes this sign if it comes next.
    fn sign(&mut self, sign: &str) -> bool {
        self.rest.starts_with(sign) && self.advance(sign.len())
    }

    fn require(&mut self, sign: &str) -> Result<()> {
        if self.sign(sign) { Ok(()) } else { Err(self.expected(&format!("`{sign}`"))) }
    }

    fn advance(&mut self, length: usize) -> bool {
        self.rest = self.rest[length..].trim_start();
        true
    }

    fn expected(&self, what: &str) -> Error {
        match excerpt(self.rest) {
            "" => Error::invalid(format!("the predicate ends where it needs {what}")),
            rest => Error::invalid(format!("the predicate needs {what} at `{rest}`")),
        }
    }
}
