//! Respells what DataFusion's parser does not know: `SINK`, `?`, and the clauses inside the JSON functions.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use filbert_protocol::SqlType;

use super::tokenize;
use crate::error::{Result, invalid};

const MAX_PARAMETERS: usize = 65_535;
const MAX_NESTED_CALLS: usize = 32;
const MAX_DECIMAL_DIGITS: usize = 38;

/// Says whether the statement began with `SINK`, which is now `INSERT`.
pub(super) fn respell_sink(tokens: &mut [TokenWithSpan]) -> bool {
    let first = tokens.first_mut().filter(|first| is_word(first, "SINK"));
    first.map(|first| first.token = Token::make_keyword("INSERT")).is_some()
}

/// Also answers how many parameters there are.
pub(super) fn respell(tokens: Vec<TokenWithSpan>, types: &[SqlType]) -> Result<(Vec<TokenWithSpan>, usize)> {
    let (mut respelled, mut count) = (Vec::new(), 0);
    for token in tokens {
        let number = match &token.token {
            Token::Question => count + 1,
            Token::Placeholder(text) if text == "?" => count + 1,
            Token::Placeholder(text) => text[1..].parse().unwrap_or(0),
            // Other numbers with a point are decimals.
            Token::Number(text, _) if text.contains(['e', 'E']) || text.len() > MAX_DECIMAL_DIGITS => {
                respelled.extend(tokenize(&format!("CAST('{text}' AS DOUBLE)"))?);
                continue;
            }
            _ => {
                respelled.push(token);
                continue;
            }
        };
        if !(1..=MAX_PARAMETERS).contains(&number) {
            return Err(invalid(format!("a parameter is `?`, or from `$1` to `${MAX_PARAMETERS}`")));
        }
        count = count.max(number);
        // With its type, so that the plan is right for the value.
        respelled.extend(tokenize(&match types.get(number - 1) {
            Some(SqlType::Null) => "NULL".into(),
            Some(SqlType::Object) | None => format!("${number}"),
            Some(kind) => format!("CAST(${number} AS {})", kind.name()),
        })?);
    }
    Ok((json_calls(&respelled, 0)?, count))
}

fn json_calls(mut tokens: &[TokenWithSpan], depth: usize) -> Result<Vec<TokenWithSpan>> {
    let mut respelled = Vec::with_capacity(tokens.len());
    while let [name, rest @ ..] = tokens {
        tokens = rest;
        let function =
            ["JSON_VALUE", "JSON_QUERY", "JSON_ARRAY", "JSON_OBJECT"].into_iter().find(|it| is_word(name, it));
        let Some((function, end)) = function.zip(closing(rest)) else {
            respelled.push(name.clone());
            continue;
        };
        if depth == MAX_NESTED_CALLS {
            return Err(invalid("the JSON functions are nested too deeply"));
        }
        respelled.extend(json_call(function, json_calls(&rest[1..end], depth + 1)?)?);
        tokens = &rest[end + 1..];
    }
    Ok(respelled)
}

/// Each clause becomes a cast, or the choice among some plain functions.
fn json_call(function: &str, mut arguments: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let mut ends_with = |clause: &str| {
        let words = Vec::from_iter(clause.split(' '));
        let start = arguments.len().saturating_sub(words.len());
        let is_there =
            arguments.len() >= words.len() && arguments[start..].iter().zip(words).all(|(it, word)| is_word(it, word));
        arguments.truncate(if is_there { start } else { usize::MAX });
        is_there
    };
    let name = match function {
        "JSON_ARRAY" if ends_with("NULL ON NULL") => "json_array_with_nulls",
        "JSON_OBJECT" if ends_with("ABSENT ON NULL") => "json_object_without_nulls",
        "JSON_ARRAY" | "JSON_OBJECT" => {
            let _is_the_default = ends_with("ABSENT ON NULL") || ends_with("NULL ON NULL");
            if function == "JSON_ARRAY" { "json_array_of" } else { "json_object_of" }
        }
        _ => {
            let _are_the_defaults =
                ["NULL ON ERROR", "NULL ON EMPTY", "WITHOUT WRAPPER", "WITHOUT ARRAY WRAPPER"].map(&mut ends_with);
            let mut wraps =
                |how: &str| ends_with(&format!("WITH{how} WRAPPER")) || ends_with(&format!("WITH{how} ARRAY WRAPPER"));
            match function {
                "JSON_VALUE" => "json_value_of",
                _ if wraps(" CONDITIONAL") => "json_query_wrapping_scalars",
                _ if wraps(" UNCONDITIONAL") || wraps("") => "json_query_wrapping",
                _ => "json_query_of",
            }
        }
    };
    let top = Vec::from_iter(outside_parentheses(&arguments));
    if function == "JSON_OBJECT" {
        for &at in top.iter().rev() {
            let follows_comma = at == 0 || arguments[at - 1].token == Token::Comma;
            if !follows_comma && (arguments[at].token == Token::Colon || is_word(&arguments[at], "VALUE")) {
                arguments[at].token = Token::Comma;
            } else if follows_comma && is_word(&arguments[at], "KEY") {
                arguments.remove(at);
            }
        }
    }
    let returning = top.into_iter().find(|&at| function == "JSON_VALUE" && is_word(&arguments[at], "RETURNING"));
    let kind = returning.map(|at| arguments.split_off(at).split_off(1));
    let call = [tokenize(&format!("{name}("))?, arguments, tokenize(")")?].concat();
    let Some(kind) = kind else { return Ok(call) };
    Ok([tokenize("CAST(")?, call, tokenize("AS")?, kind, tokenize(")")?].concat())
}

/// The place of the parenthesis that closes the one at the start.
fn closing(tokens: &[TokenWithSpan]) -> Option<usize> {
    tokens.first().filter(|first| first.token == Token::LParen)?;
    depths(tokens).position(|depth| depth == 0)
}

fn outside_parentheses(tokens: &[TokenWithSpan]) -> impl Iterator<Item = usize> {
    depths(tokens).enumerate().filter(|&(_, depth)| depth == 0).map(|(at, _)| at)
}

/// How many parentheses are open after each token.
fn depths(tokens: &[TokenWithSpan]) -> impl Iterator<Item = i32> {
    tokens.iter().scan(0, |depth, it| {
        *depth += i32::from(it.token == Token::LParen) - i32::from(it.token == Token::RParen);
        Some(*depth)
    })
}

pub(super) fn is_word(token: &TokenWithSpan, word: &str) -> bool {
    matches!(&token.token, Token::Word(it) if it.quote_style.is_none() && it.value.eq_ignore_ascii_case(word))
}
