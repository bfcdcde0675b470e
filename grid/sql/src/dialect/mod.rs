//! Reads Hazelcast's dialect of SQL.
//!
//! Its own statements are parsed in [`definitions`]. The rest is standard, once some [`tokens`] have been respelled, and
//! goes to DataFusion's parser. [`queries`] then adjusts the tree.

mod definitions;
mod queries;
mod tokens;

use std::collections::BTreeSet;

use datafusion::sql::sqlparser::{
    ast::{SetExpr, Statement},
    dialect::GenericDialect,
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Token, TokenWithSpan, Tokenizer},
};
pub(crate) use definitions::Definition;
use filbert_protocol::SqlType;
pub(crate) use queries::{Change, hide_columns, name_expressions};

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
    Query(Statement),
    /// It `replaces` entries if it was written as `SINK INTO`.
    Insert {
        statement: Statement,
        replaces: bool,
    },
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
    let tokens =
        Tokenizer::new(&GenericDialect, text).with_unescape(false).tokenize().map_err(|it| invalid(it.to_string()))?;
    let statement = |tokens: &[Token]| {
        let first = tokens.iter().position(|it| !matches!(it, Token::Whitespace(_)))?;
        Some((tokens[first].to_string().to_uppercase(), tokens[first..].iter().map(Token::to_string).collect()))
    };
    Ok(tokens.split(|it| *it == Token::SemiColon).filter_map(statement).collect())
}

pub(crate) fn type_named(name: &str) -> Option<SqlType> {
    SqlType::named(match &*name.to_ascii_uppercase() {
        "INT" => "INTEGER",
        "DEC" | "NUMERIC" => "DECIMAL",
        "FLOAT" => "REAL",
        "DOUBLE PRECISION" => "DOUBLE",
        "CHARACTER VARYING" | "CHAR VARYING" => "VARCHAR",
        other => other,
    })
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
            Ok(Command::Query(statement))
        }
        _ if is_query(&statement) => Ok(Command::Query(statement)),
        Statement::Insert(_) => Ok(Command::Insert { statement, replaces }),
        Statement::Update(_) | Statement::Delete(_) => Ok(Command::Change(Box::new(Change::of(statement, words)?))),
        other => Err(unsupported(&format!("`{}`", Vec::from_iter(other.to_string().split(' ').take(2)).join(" ")))),
    }
}

impl From<ParserError> for Failure {
    fn from(error: ParserError) -> Self {
        invalid(error.to_string())
    }
}
