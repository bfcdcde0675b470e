//! Writes records out, in any of the formats that an import reads.
//!
//! JSON is streamed, and a table waits on disk until its columns are known. An existing file is replaced only by a
//! whole export.

use std::{
    fs::{self, File},
    future::ready,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    pin::pin,
};

use anyhow::{Context, Result, ensure};
use filbert_protocol::Data;
use flate2::{Compression, write::GzEncoder};
use futures_util::{Stream, StreamExt, TryStreamExt};
use serde_json::json;

use super::{
    Format, Names, entry_types::KEY_TYPE, folder::FolderWriter, replacement::Replacement, table::TableWriter, unquoted,
};
use crate::{
    representation::{Form, Untyped},
    ui::{
        failure::Code,
        output::{Output, counted, progress_bar, single_line, warn},
    },
};

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// A file whose name gives the format, and may end in .gz; or a new folder, with a / at its end
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// [default: jsonl]
    #[arg(long)]
    format: Option<Format>,
}

pub(crate) async fn run(
    Flags { output: path, format }: Flags,
    names: Names,
    entries: impl Stream<Item = Result<(Data, Data)>>,
    output: Output,
) -> Result<()> {
    let path = path.filter(|path| path != Path::new("-"));
    let is_folder = |path: &Path| path.is_dir() || path.to_string_lossy().ends_with('/');
    let by_name =
        path.as_deref().and_then(|path| if is_folder(path) { Some(Format::Folder) } else { Format::of_name(path) });
    let format = format.or(by_name).unwrap_or(Format::Jsonl);
    let is_table = matches!(format, Format::Csv | Format::Tsv);
    let entries = entries.try_filter(|(id, record)| ready(!is_table || fits_a_table(id, record)));
    let Some(path) = path else {
        ensure!(format != Format::Folder, "a folder needs --output");
        let is_unread = |error: &anyhow::Error| {
            error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe)
        };
        return write(io::stdout(), format, names, entries)
            .await
            .or_else(|error| if is_unread(&error) { Ok(()) } else { Err(error) });
    };
    let bar = progress_bar(None, "records");
    let entries = entries.inspect_ok(|_| bar.inc(1));
    if format == Format::Folder {
        write_folder(&path, names, entries)
            .await
            .with_context(|| format!("{} is not a whole export", path.display()))?;
    } else {
        write_file(&path, format, names, entries)
            .await
            .with_context(|| format!("cannot export to {}", path.display()))?;
    }
    bar.finish_and_clear();
    output
        .result(&json!({ "exported": bar.position() }), format_args!("exported {}", counted(bar.position(), "record")))
}

/// Writes one file. An empty export never replaces a file that has data, since the structure's name may be mistyped.
async fn write_file(
    path: &Path,
    format: Format,
    names: Names,
    entries: impl Stream<Item = Result<(Data, Data)>>,
) -> Result<()> {
    let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    ensure!(!["xls", "xlsx", "ods", "zip"].contains(&&*ending), "Filbert writes no such file; spreadsheets open .csv");
    let mut entries = pin!(entries.peekable());
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| old.len() > 0 && old.is_file()) && entries.as_mut().peek().await.is_none() {
        return Err(Code::NotFound.because("there are no records, so it is left as it is"));
    }
    // A device or a pipe is written to directly. So is /dev/stdout, even if it leads to a plain file.
    let is_plain = old.is_none_or(|old| old.is_file())
        && !["/dev/stdout", "/dev/fd", "/proc"].iter().any(|it| path.starts_with(it));
    let replacement = is_plain.then(|| Replacement::of(path)).transpose()?;
    let file = replacement.as_ref().map_or_else(|| File::options().append(true).open(path), Replacement::file)?;
    if ending == "gz" {
        let mut packed = GzEncoder::new(file, Compression::default());
        write(&mut packed, format, names, entries).await?;
        packed.try_finish()?;
    } else {
        write(file, format, names, entries).await?;
    }
    Ok(replacement.map_or(Ok(()), Replacement::commit)?)
}

async fn write(
    out: impl Write,
    format: Format,
    names: Names,
    entries: impl Stream<Item = Result<(Data, Data)>>,
) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, out);
    let mut entries = pin!(entries);
    if let Format::Csv | Format::Tsv = format {
        let mut writer = TableWriter::new(names)?;
        while let Some((id, record)) = entries.try_next().await? {
            match names.untyped {
                Untyped::Document => writer.add(&Form::and_key(&id).1, &names.untyped.represent(&record).0)?,
                Untyped::Value => writer.add_entry(&id, &record)?,
            }
        }
        writer.write(&mut out, if format == Format::Tsv { b'\t' } else { b',' })?;
        return Ok(out.flush()?);
    }
    let Names { id: id_name, record: record_name, untyped } = names;
    let mut is_first = true;
    while let Some((id, record)) = entries.try_next().await? {
        let ((record, typing), (key_form, id)) = (untyped.represent(&record), Form::and_key(&id));
        let key_type = if key_form == Form::Text { String::new() } else { format!(r#","{KEY_TYPE}":"{key_form}""#) };
        // The typing's fields follow the others, and bring the closing brace.
        let comma = if typing.form.is_some() { "," } else { "" };
        let typing = &serde_json::to_string(&typing)?[1..];
        let entry =
            format!(r#"{{"{id_name}":{}{key_type},"{record_name}":{record}{comma}{typing}"#, single_line(id.get()));
        match (format, std::mem::take(&mut is_first)) {
            (Format::Json, is_first) => write!(out, "{}\n{entry}", if is_first { '[' } else { ',' })?,
            _ => writeln!(out, "{entry}")?,
        }
    }
    if format == Format::Json {
        writeln!(out, "{}]", if is_first { '[' } else { '\n' })?;
    }
    Ok(out.flush()?)
}

async fn write_folder(root: &Path, names: Names, entries: impl Stream<Item = Result<(Data, Data)>>) -> Result<()> {
    let folder = FolderWriter::create(root, names.untyped)?;
    let mut entries = pin!(entries);
    while let Some((id, record)) = entries.try_next().await? {
        let (form, id) = Form::and_key(&id);
        folder.add(unquoted(&id), (form != Form::Text).then_some(form), &record)?;
    }
    folder.finish()
}

/// Whether a table can show the record. One that it cannot is named, and the export goes on.
fn fits_a_table(id: &Data, record: &Data) -> bool {
    let fits = record.plain().is_some();
    if !fits {
        let (_, id) = Form::and_key(id);
        warn(format_args!("left out {id}, which is in another language's own format; JSON Lines can hold it"));
    }
    fits
}
