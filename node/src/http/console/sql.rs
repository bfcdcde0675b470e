//! Runs a statement for the console's SQL page.

use axum::Json;
use filbert_protocol::Data;
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::text;
use crate::http::{auth::User, error::ApiResult};

const MAX_ROWS: usize = 1000;
const MAX_BYTES: usize = 4 << 20;

#[derive(Deserialize)]
pub(super) struct Statement {
    text: String,
}

#[derive(Default, Serialize)]
pub(super) struct Outcome {
    /// How many rows a write has changed.
    changed: Option<u64>,
    columns: Vec<String>,
    rows: Vec<Vec<Option<String>>>,
    /// There were more rows, and the statement was ended.
    is_cut: bool,
}

pub(super) async fn run(User(client): User, Json(statement): Json<Statement>) -> ApiResult<Outcome> {
    let mut rows = client.sql(statement.text).run().await?;
    let columns = rows.columns().iter().map(|column| column.name.clone()).collect();
    let (mut outcome, mut bytes) = (Outcome { changed: rows.changed(), columns, ..Outcome::default() }, 0);
    while let Some(row) = rows.try_next().await? {
        if outcome.rows.len() == MAX_ROWS || bytes > MAX_BYTES {
            return Ok(Json(Outcome { is_cut: true, ..outcome }));
        }
        bytes += row.cells().iter().flatten().map(Data::size).sum::<usize>();
        outcome.rows.push(row.cells().iter().map(|cell| cell.as_ref().map(text::whole)).collect());
    }
    Ok(Json(outcome))
}
