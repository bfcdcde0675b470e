//! Reads Hazelcast's dialect of SQL.
//!
//! Its own statements are parsed in [`definitions`]. The rest is standard, once some [`tokens`] have been respelled, and
//! goes to DataFusion's parser. [`queries`] and [`wildcards`] then adjust the tree.

mod definitions;
mod queries;
mod tokens;
mod wildcards;

use std::collections::BTreeSet;

use datafusion::sql::sqlparser::{
    ast::{SetExpr, Statement},
    dialect::GenericDialect,
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Location, Token, TokenWithSpan, Tokenizer},
};
pub(crate) use definitions::Definition;
use filbert_protocol::SqlType;
pub(crate) use queries::{Change, Insertion, cast_to_text, name_expressions};
pub(crate) use wildcards::hide_columns;

use crate::error::{Failure, Result, invalid, unsupported};

const MAX_BYTES: usize = 4 << 20;
/// How many names, keywords and operators a statement may have. That bounds the depth of its tree.
const MAX_TERMS: usize = 10_000;

pub(crate) struct Parsed {
    pub command: Command,
    /// Every name in the statement.
    pub words: BTreeSet<String>,
    pub parameters: usize,
}

pub(crate) enum Command {
    /// A query, or its `EXPLAIN`.
    Query(Box<Statement>),
    Insert(Box<Insertion>),
    /// An update or a delete.
    Change(Box<Change>),
    Define(Definition),
}

/// Each parameter is read as a value of its given type. Those beyond the list are left for the planner to infer.
pub(crate) fn parse(text: &str, parameters: &[SqlType]) -> Result<Parsed> {
    let mut tokens = tokenize(text)?;
    let is_term = |it: &&TokenWithSpan| {
        use Token::{Comma, LParen, Number, Placeholder, RParen, SingleQuotedString};
        !matches!(it.token, Comma | LParen | RParen | Number(..) | SingleQuotedString(_) | Placeholder(_))
            && !matches!(&it.token, Token::Word(word) if matches!(word.keyword, Keyword::NULL | Keyword::TRUE | Keyword::FALSE))
    };
    if tokens.iter().filter(is_term).count() > MAX_TERMS {
        return Err(invalid(format!("a statement may have {MAX_TERMS} names, keywords and operators")));
    }
    // DataFusion would read the whole table.
    if tokens.iter().any(|it| tokens::is_word(it, "TABLESAMPLE")) {
        return Err(unsupported("TABLESAMPLE"));
    }
    let words =
        tokens.iter().filter_map(|it| if let Token::Word(word) = &it.token { Some(word.value.clone()) } else { None });
    let mut words = BTreeSet::from_iter(words);
    let replaces = tokens::respell_sink(&mut tokens);
    let (tokens, count) = tokens::respell(tokens, parameters)?;
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
    let command = match definitions::parse(&mut parser)? {
        Some(command) => command,
        None => classify(parser.parse_statement()?, replaces, &mut words)?,
    };
    while parser.consume_token(&Token::SemiColon) {}
    parser.expect_token(&Token::EOF)?;
    Ok(Parsed { command, words, parameters: count })
}

/// The statements of a text that may have several, each with its first word in capitals.
pub(crate) fn split(text: &str) -> Result<Vec<(String, String)>> {
    let mut offset_of = offsets_in(text);
    let statement = |tokens: &[TokenWithSpan]| {
        let (first, last) = tokens.first().zip(tokens.last())?;
        Some((
            first.token.to_string().to_uppercase(),
            text[offset_of(first.span.start)..offset_of(last.span.end)].into(),
        ))
    };
    Ok(tokenize(text)?.split(|it| it.token == Token::SemiColon).filter_map(statement).collect())
}

/// Casts each numbered parameter whose type is known, so that the statement can be planned without its values.
pub(crate) fn with_types(text: &str, types: &[Option<SqlType>]) -> Result<String> {
    let (mut offset_of, mut typed, mut copied) = (offsets_in(text), String::new(), 0);
    for TokenWithSpan { token, span } in tokenize(text)? {
        let Token::Placeholder(name) = token else { continue };
        let at = name[1..].parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        if let Some(kind) = at.and_then(|at| *types.get(at)?) {
            typed += &format!("{}CAST({name} AS {})", &text[copied..offset_of(span.start)], kind.name());
            copied = offset_of(span.end);
        }
    }
    Ok(typed + &text[copied..])
}

/// Finds tokens in their text, from first to last. To spell them out again would undo the escapes in their strings.
fn offsets_in(text: &str) -> impl FnMut(Location) -> usize {
    let (mut offset, mut here) = (0, Location::new(1, 1));
    move |wanted| {
        while let Some(next) = text[offset..].chars().next().filter(|_| here < wanted) {
            offset += next.len_utf8();
            here =
                if next == '\n' { Location::new(here.line + 1, 1) } else { Location::new(here.line, here.column + 1) };
        }
        offset
    }
}

fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
    if text.len() > MAX_BYTES {
        return Err(invalid(format!("a statement may have {} MiB", MAX_BYTES >> 20)));
    }
    let tokens =
        Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(|it| invalid(it.to_string()))?;
    Ok(tokens.into_iter().filter(|it| !matches!(it.token, Token::Whitespace(_))).collect())
}

/// Only these statements reach DataFusion. Its others read and write files, or change its settings.
fn classify(statement: Statement, replaces: bool, words: &mut BTreeSet<String>) -> Result<Command> {
    let is_query = |statement: &Statement| matches!(statement, Statement::Query(it) if !matches!(*it.body, SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_)));
    match statement {
        Statement::Explain { statement: ref explained, analyze: false, .. } if is_query(explained) => {
            Ok(Command::Query(statement.into()))
        }
        _ if is_query(&statement) => Ok(Command::Query(statement.into())),
        Statement::Insert(insert) => Ok(Command::Insert(Box::new(Insertion::of(insert, replaces)?))),
        Statement::Update(_) | Statement::Delete(_) => Ok(Command::Change(Box::new(Change::of(statement, words)?))),
        other => Err(unsupported(&format!("`{}`", Vec::from_iter(other.to_string().split(' ').take(2)).join(" ")))),
    }
}

impl From<ParserError> for Failure {
    fn from(error: ParserError) -> Self {
        invalid(error.to_string())
    }
}
