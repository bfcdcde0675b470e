//! `filbert catalog put`, `get` and `remove`. A record goes in and comes out byte for byte.

use std::io::{self, IsTerminal, Read};

use anyhow::{Result, ensure};
use filbert::{Catalog, Document, Expect, Receipt, Written};
use filbert_protocol::{Data, wire::MAX_MESSAGE};
use serde_json::json;

use crate::{
    representation::{Form, Untyped},
    ui::{
        failure::Code,
        output::{self, Output, escape_controls},
    },
    views::RevisionView,
};

#[derive(Debug, clap::Args)]
pub(crate) struct PutFlags {
    id: String,
    /// JSON, XML or other text. Without it, the bytes of standard input
    record: Option<String>,
    /// Such as application/ld+json [default: JSON, XML, text or bytes, by the content]
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
    /// Exit with 7 unless the record has this revision
    #[arg(long, value_name = "REVISION")]
    if_revision: Option<String>,
    /// Exit with 7 if the id has a record
    #[arg(long, conflicts_with = "if_revision")]
    if_absent: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct GetFlags {
    id: String,
    /// Print it within a line of JSON, with its revision, time and site
    #[arg(long)]
    with_revision: bool,
    /// Print just its bytes; otherwise JSON gets a line break at its end if it has none
    #[arg(long, conflicts_with = "with_revision")]
    raw: bool,
}

pub(super) async fn put(catalog: &Catalog<Data>, flags: PutFlags, output: Output) -> Result<()> {
    let PutFlags { id, record, content_type, if_revision, if_absent } = flags;
    let record = document(record, content_type.as_deref())?;
    match if_revision.map(Expect::revision).or(if_absent.then(Expect::absent)) {
        Some(expected) => print_written(catalog.put_if(&id, &record, expected).await?, output),
        None => print_receipt(catalog.put(&id, &record).await?, output),
    }
}

pub(super) async fn remove(
    catalog: &Catalog<Data>,
    id: &str,
    if_revision: Option<String>,
    output: Output,
) -> Result<()> {
    match if_revision {
        Some(revision) => print_written(catalog.remove_if(id, Expect::revision(revision)).await?, output),
        None => print_receipt(catalog.remove(id).await?, output),
    }
}

pub(super) async fn get(catalog: &Catalog<Data>, name: &str, flags: GetFlags, output: Output) -> Result<()> {
    let GetFlags { id, with_revision, raw } = flags;
    let read = catalog.read(&id).await?;
    let record =
        read.record.clone().ok_or_else(|| Code::NotFound.because(format!("catalog `{name}` has no id `{id}`")))?;
    if with_revision {
        return output::line(serde_json::to_string(&RevisionView::from(read))?);
    } else if output.json && !raw {
        return output::line(Untyped::Document.represent(&record).0);
    }
    let is_json = record.plain().is_some() && !matches!(Form::and_content(&record).0, Form::Text | Form::Bytes);
    let document = Document::from_data(record);
    let content = document.content();
    if io::stdout().is_terminal() && !raw {
        let text = String::from_utf8_lossy(&content);
        return text.lines().try_for_each(|line| output::line(escape_controls(&line.replace('\t', "    "))));
    }
    output::bytes(&content)?;
    if is_json && !raw && !content.ends_with(b"\n") { output::line("") } else { Ok(()) }
}

/// The record in an argument, or else on standard input.
pub(super) fn document(argument: Option<String>, content_type: Option<&str>) -> Result<Data> {
    let is_piped = argument.is_none();
    let mut content = argument.unwrap_or_default().into_bytes();
    if is_piped && !io::stdin().is_terminal() {
        io::stdin().take(MAX_MESSAGE as u64 + 1).read_to_end(&mut content)?;
    }
    let is_meant = !is_piped || !content.is_empty() || content_type.is_some();
    ensure!(is_meant, Code::Usage.because("give a <RECORD>, or pipe one in; an empty input needs --content-type"));
    ensure!(content.len() <= MAX_MESSAGE, "the record is over the limit of {} MiB", MAX_MESSAGE >> 20);
    match content_type {
        Some(given) => Data::document_of_type(&content, given).map_err(|error| Code::Usage.because(error.to_string())),
        None => Ok(Data::document(&content)),
    }
}

fn print_receipt(receipt: Receipt, output: Output) -> Result<()> {
    output.result(&json!({ "receipt": receipt }), receipt)
}

fn print_written(Written { receipt, revision, .. }: Written, output: Output) -> Result<()> {
    output.result(&json!({ "receipt": receipt, "revision": revision }), receipt)
}
