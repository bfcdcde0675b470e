//! `JSON_VALUE`, `JSON_QUERY`, `JSON_ARRAY` and `JSON_OBJECT`, under the names that the dialect gives their variants.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{ArrayRef, AsArray, LargeStringArray, StringArray},
        compute::cast,
        datatypes::DataType::{LargeUtf8, Utf8},
    },
    logical_expr::ScalarUDF,
};
use filbert_protocol::Data;
use serde_json::Value;
use serde_json_path::JsonPath;

use super::function;
use crate::{
    cells::cells_of,
    error::{Result, misfit},
};

pub(super) fn all() -> [Arc<ScalarUDF>; 8] {
    [
        function("json_value_of", Utf8, |arguments, _| Ok(Arc::new(StringArray::from(select(arguments, scalar)?)))),
        function("json_query_of", LargeUtf8, |arguments, _| select(arguments, document).map(documents)),
        function("json_query_wrapping", LargeUtf8, |arguments, _| select(arguments, wrapped).map(documents)),
        function("json_query_wrapping_scalars", LargeUtf8, |arguments, _| {
            select(arguments, |found| document(found).or_else(|| wrapped(found))).map(documents)
        }),
        function("json_array_of", LargeUtf8, |arguments, rows| build(arguments, rows, |row| Ok(array(row, false)))),
        function("json_array_with_nulls", LargeUtf8, |arguments, rows| {
            build(arguments, rows, |row| Ok(array(row, true)))
        }),
        function("json_object_of", LargeUtf8, |arguments, rows| build(arguments, rows, |row| object(row, true))),
        function("json_object_without_nulls", LargeUtf8, |arguments, rows| {
            build(arguments, rows, |row| object(row, false))
        }),
    ]
}

/// What `answer` makes of all that each row's path finds in its document. One that is not JSON gives null.
fn select(arguments: &[ArrayRef], answer: impl Fn(&[&Value]) -> Option<String>) -> Result<Vec<Option<String>>> {
    let [documents, paths] = arguments else { return Err(misfit("this function takes a document and a path")) };
    let (documents, paths) = (cast(documents, &LargeUtf8)?, cast(paths, &LargeUtf8)?);
    let mut parsed = None::<(&str, JsonPath)>;
    let mut answers = Vec::with_capacity(documents.len());
    for (document, text) in documents.as_string::<i64>().iter().zip(paths.as_string::<i64>()) {
        let text = text.ok_or_else(|| misfit("a JSON path cannot be null"))?;
        let path = match parsed.take().filter(|(known, _)| *known == text) {
            Some((_, path)) => path,
            None => {
                JsonPath::parse(text).map_err(|error| misfit(format!("Invalid SQL/JSON path expression: {error}")))?
            }
        };
        let document = document.and_then(|document| serde_json::from_str(document).ok());
        answers.push(document.and_then(|document| answer(&path.query(&document).all())));
        parsed = Some((text, path));
    }
    Ok(answers)
}

fn scalar(found: &[&Value]) -> Option<String> {
    match found {
        [Value::String(text)] => Some(text.clone()),
        [value @ (Value::Bool(_) | Value::Number(_))] => Some(value.to_string()),
        _ => None,
    }
}

fn document(found: &[&Value]) -> Option<String> {
    if let [value @ (Value::Array(_) | Value::Object(_))] = found { Some(value.to_string()) } else { None }
}

fn wrapped(found: &[&Value]) -> Option<String> {
    serde_json::to_string(found).ok().filter(|_| !found.is_empty())
}

fn documents(texts: Vec<Option<String>>) -> ArrayRef {
    Arc::new(LargeStringArray::from(texts))
}

fn build(arguments: &[ArrayRef], rows: usize, make: impl Fn(&[Option<&Data>]) -> Result<String>) -> Result<ArrayRef> {
    let columns = arguments.iter().map(cells_of).collect::<Result<Vec<_>>>()?;
    let row = |at: usize| make(&Vec::from_iter(columns.iter().map(|column| column[at].as_ref()))).map(Some);
    (0..rows).map(row).collect::<Result<_>>().map(documents)
}

fn array(items: &[Option<&Data>], keeps_nulls: bool) -> String {
    format!(
        "[{}]",
        Vec::from_iter(items.iter().filter(|it| keeps_nulls || it.is_some()).map(|&it| json_of(it))).join(",")
    )
}

fn object(row: &[Option<&Data>], keeps_nulls: bool) -> Result<String> {
    let member = |pair: &[Option<&Data>]| match *pair {
        [Some(name), value] => Ok(format!("{}:{}", Value::from(name.to_sql_text()), json_of(value))),
        _ => Err(misfit("each member of JSON_OBJECT needs a key that is not null, and a value")),
    };
    let members = row.chunks(2).filter(|pair| keeps_nulls || !matches!(pair, [_, None])).map(member);
    Ok(format!("{{{}}}", members.collect::<Result<Vec<_>>>()?.join(",")))
}

fn json_of(cell: Option<&Data>) -> String {
    cell.and_then(Data::to_sql_json).unwrap_or("null".into())
}
