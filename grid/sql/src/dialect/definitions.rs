//! Parses the statements that only Hazelcast's dialect has: those for mappings and indexes.

use std::collections::BTreeMap;

use datafusion::sql::sqlparser::{parser::Parser, tokenizer::Token};
use filbert_protocol::{IndexKind, Name};

use super::{Command, tokens::is_word};
use crate::{
    cells::type_named,
    error::{Result, invalid, unsupported},
    table::{CATALOG, Declaration, DeclaredColumn, SCHEMA},
};

const SHOW_MAPPINGS: &str = "SELECT table_name AS name FROM information_schema.mappings ORDER BY 1";

pub(crate) enum Definition {
    CreateMapping { declaration: Declaration, replaces: bool, unless_it_exists: bool },
    DropMapping { name: Name, if_it_exists: bool },
    CreateIndex { table: Name, columns: Vec<String>, kind: IndexKind },
}

/// `None`, with nothing consumed, if the statement is of another kind.
pub(super) fn parse(parser: &mut Parser<'_>) -> Result<Option<Command>> {
    if take(parser, "SHOW MAPPINGS") || take(parser, "SHOW EXTERNAL MAPPINGS") {
        return super::parse(SHOW_MAPPINGS, &[]).map(|parsed| Some(parsed.command));
    }
    let mut mapping_after =
        |verb: &str| take(parser, &format!("{verb} MAPPING")) || take(parser, &format!("{verb} EXTERNAL MAPPING"));
    let (creates, replaces, drops) =
        (mapping_after("CREATE"), mapping_after("CREATE OR REPLACE"), mapping_after("DROP"));
    let definition = if creates || replaces {
        let unless_it_exists = take(parser, "IF NOT EXISTS");
        Definition::CreateMapping { unless_it_exists, replaces, declaration: declaration(parser)? }
    } else if drops {
        Definition::DropMapping { if_it_exists: take(parser, "IF EXISTS"), name: table_name(parser)? }
    } else if take(parser, "CREATE INDEX") {
        index(parser)?
    } else {
        return Ok(None);
    };
    Ok(Some(Command::Define(definition)))
}

fn declaration(parser: &mut Parser<'_>) -> Result<Declaration> {
    let name = table_name(parser)?;
    let map = if take(parser, "EXTERNAL NAME") { identifier(parser)?.into() } else { name.clone() };
    let columns = if parser.peek_token().token == Token::LParen { list(parser, column)? } else { Vec::new() };
    if !(take(parser, "TYPE") || take(parser, "CONNECTOR TYPE")) {
        return Err(invalid("a mapping needs `TYPE IMap` after its name or its columns"));
    }
    let connector = identifier(parser)?;
    if !connector.eq_ignore_ascii_case("IMap") {
        return Err(unsupported(&format!("mappings of the type `{connector}`")));
    }
    Ok(Declaration { name, map, columns, options: options(parser)? })
}

fn column(parser: &mut Parser<'_>) -> Result<DeclaredColumn> {
    let name = identifier(parser)?;
    let named = parser.parse_data_type()?.to_string();
    let kind = type_named(named.split('(').next().unwrap_or_default());
    let kind = kind.filter(|kind| *kind != filbert_protocol::SqlType::Null);
    let kind = kind.ok_or_else(|| invalid(format!("there is no type `{named}`")))?;
    let external_name =
        take(parser, "EXTERNAL NAME").then(|| dotted(parser).map(|parts| parts.join("."))).transpose()?;
    Ok(DeclaredColumn { name, kind, external_name })
}

/// An index has no name here, and to create one twice does no harm. A sorted one serves as a bitmap.
fn index(parser: &mut Parser<'_>) -> Result<Definition> {
    take(parser, "IF NOT EXISTS");
    if !take(parser, "ON") && !identifier(parser).is_ok_and(|_| take(parser, "ON")) {
        return Err(invalid("an index needs `ON` and a table"));
    }
    let (table, columns) = (table_name(parser)?, list(parser, |parser| Ok(dotted(parser)?.join(".")))?);
    let kind = match &*take(parser, "TYPE").then(|| identifier(parser)).transpose()?.unwrap_or_default().to_uppercase()
    {
        "HASH" => IndexKind::Hash,
        "" | "SORTED" | "BITMAP" => IndexKind::Sorted,
        other => return Err(invalid(format!("an index is SORTED, HASH or BITMAP, and not {other}"))),
    };
    options(parser).map(|_| Definition::CreateIndex { table, columns, kind })
}

fn options(parser: &mut Parser<'_>) -> Result<BTreeMap<String, String>> {
    let option = |parser: &mut Parser<'_>| {
        let key = parser.parse_literal_string()?;
        parser.expect_token(&Token::Eq)?;
        Ok((key, parser.parse_literal_string()?))
    };
    Ok(if take(parser, "OPTIONS") { list(parser, option)?.into_iter().collect() } else { BTreeMap::new() })
}

fn list<T>(parser: &mut Parser<'_>, item: impl Fn(&mut Parser<'_>) -> Result<T>) -> Result<Vec<T>> {
    parser.expect_token(&Token::LParen)?;
    let mut items = vec![item(parser)?];
    while parser.consume_token(&Token::Comma) {
        items.push(item(parser)?);
    }
    parser.expect_token(&Token::RParen)?;
    Ok(items)
}

fn table_name(parser: &mut Parser<'_>) -> Result<Name> {
    match Vec::from_iter(dotted(parser)?.iter().map(String::as_str))[..] {
        [name] | [SCHEMA, name] | [CATALOG, SCHEMA, name] => Ok(name.into()),
        _ => Err(invalid(format!("a table must be in the schema `{SCHEMA}`"))),
    }
}

fn dotted(parser: &mut Parser<'_>) -> Result<Vec<String>> {
    let mut parts = vec![identifier(parser)?];
    while parser.consume_token(&Token::Period) {
        parts.push(identifier(parser)?);
    }
    Ok(parts)
}

fn identifier(parser: &mut Parser<'_>) -> Result<String> {
    Ok(parser.parse_identifier()?.value)
}

/// Consumes these words if they come next.
fn take(parser: &mut Parser<'_>, words: &str) -> bool {
    let are_next = words.split(' ').enumerate().all(|(at, word)| is_word(parser.peek_nth_token_ref(at), word));
    if are_next {
        words.split(' ').for_each(|_| parser.advance_token());
    }
    are_next
}
