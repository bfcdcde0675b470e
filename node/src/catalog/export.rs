//! A catalog as JSON Lines.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use filbert::Catalog;
use futures_util::TryStreamExt;

use super::Json;
use crate::output::{single_line, still_read};

pub(super) async fn run(catalog: &Catalog<Json>) -> Result<()> {
    let (mut entries, mut out) = (catalog.iter(), BufWriter::with_capacity(64 << 10, io::stdout()));
    while let Some((id, record)) = entries.try_next().await? {
        let (id, record) = (serde_json::to_string(&id)?, single_line(record.get()));
        if !still_read(writeln!(out, r#"{{"id":{id},"record":{record}}}"#))? {
            return Ok(());
        }
    }
    still_read(out.flush()).map(drop)
}
