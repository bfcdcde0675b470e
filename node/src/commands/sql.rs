//! `filbert sql`: runs one statement, and prints its rows as they come.

use anyhow::Result;
use filbert::{Client, Row, SqlColumn};
use filbert_protocol::Data;
use futures_util::TryStreamExt;
use serde_json::{Value, json, value::RawValue};

use crate::ui::output::{self, Output, counted, escape_controls};

/// The widths of the columns are taken from so many rows.
const FIRST_ROWS: usize = 1000;
const MAX_WIDTH: usize = 60;

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// The statement, such as "SELECT city, COUNT(*) FROM people GROUP BY city"
    statement: String,
}

pub(crate) async fn run(Flags { statement }: Flags, client: &Client, output: Output) -> Result<()> {
    let mut rows = client.sql(statement).run().await?;
    if let Some(count) = rows.changed() {
        return output.result(&json!({ "changed": count }), format_args!("{} changed", counted(count, "row")));
    }
    let columns = rows.columns().to_vec();
    if output.json {
        while let Some(row) = rows.try_next().await?
            && output.item(&RawValue::from_string(object_of(&columns, &row))?, "")?
        {}
        return Ok(());
    }
    let mut lines = vec![Vec::from_iter(columns.iter().map(|column| escape_controls(&column.name)))];
    while lines.len() <= FIRST_ROWS
        && let Some(row) = rows.try_next().await?
    {
        lines.push(texts_of(&row));
    }
    let width = |at: usize| lines.iter().map(|line| line[at].chars().count()).max().unwrap_or(0).min(MAX_WIDTH);
    let widths = Vec::from_iter((0..columns.len()).map(width));
    let print = |line: &[String]| {
        let cells = Vec::from_iter(line.iter().zip(&widths).map(|(text, width)| format!("{text:width$}")));
        output.item(&(), cells.join("  ").trim_end())
    };
    lines.iter().try_for_each(|line| print(line).map(drop))?;
    while let Some(row) = rows.try_next().await?
        && print(&texts_of(&row))?
    {}
    Ok(())
}

fn texts_of(row: &Row) -> Vec<String> {
    let text = |cell: &Data| escape_controls(&cell.to_sql_text().unwrap_or_else(|| opaque(cell)));
    row.cells().iter().map(|cell| cell.as_ref().map_or("NULL".into(), text)).collect()
}

/// It is put together by hand, so that the columns keep their order and decimals their digits.
fn object_of(columns: &[SqlColumn], row: &Row) -> String {
    let json = |cell: &Data| {
        let valid = cell.to_sql_json().filter(|json| serde_json::from_str::<&RawValue>(json).is_ok());
        valid.map_or_else(
            || Value::from(cell.to_sql_text().unwrap_or_else(|| opaque(cell))).to_string(),
            |it| output::single_line(&it),
        )
    };
    let member = |(column, cell): (&SqlColumn, &Option<Data>)| {
        format!("{}:{}", Value::from(&*column.name), cell.as_ref().map_or("null".into(), json))
    };
    format!("{{{}}}", Vec::from_iter(columns.iter().zip(row.cells()).map(member)).join(","))
}

fn opaque(cell: &Data) -> String {
    format!("<an object of {} bytes>", cell.size())
}
