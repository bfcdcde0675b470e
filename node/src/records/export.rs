//! Writes records out, in any of the formats that an import reads.
//!
//! JSON is streamed, and a table waits on disk until its columns are known. An existing file is replaced only by a
//! whole export.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    pin::pin,
};

use anyhow::{Context, Result, bail, ensure};
use filbert_protocol::{Data, Plain};
use flate2::{Compression, write::GzEncoder};
use futures_util::{Stream, StreamExt, TryStreamExt};
use serde_json::{
    json,
    value::{RawValue, to_raw_value},
};
use walkdir::WalkDir;

use super::{
    Format, Names,
    fields::BYTES,
    folder,
    replacement::{Replacement, sync_folder_of},
    table::TableWriter,
    unquoted,
};
use crate::{
    datum::{Datum, Json},
    ui::{
        failure::Code,
        output::{Output, counted, progress_bar, single_line},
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
    entries: impl Stream<Item = Result<(Json, Data)>>,
    output: Output,
) -> Result<()> {
    let path = path.filter(|path| path != Path::new("-"));
    let is_folder = |path: &Path| path.is_dir() || path.to_string_lossy().ends_with('/');
    let by_name =
        path.as_deref().and_then(|path| if is_folder(path) { Some(Format::Folder) } else { Format::of_name(path) });
    let format = format.or(by_name).unwrap_or(Format::Jsonl);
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
        write_folder(&path, entries).await.with_context(|| format!("{} is not a whole export", path.display()))?;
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
    entries: impl Stream<Item = Result<(Json, Data)>>,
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
    entries: impl Stream<Item = Result<(Json, Data)>>,
) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, out);
    let mut entries = pin!(entries);
    if let Format::Csv | Format::Tsv = format {
        let mut writer = TableWriter::new(names)?;
        while let Some((id, record)) = entries.try_next().await? {
            writer.add(&id, &json_of(&id, &record)?)?;
        }
        writer.write(&mut out, if format == Format::Tsv { b'\t' } else { b',' })?;
        return Ok(out.flush()?);
    }
    let Names { id: id_name, record: record_name } = names;
    let mut is_first = true;
    while let Some((id, record)) = entries.try_next().await? {
        let of_type =
            if let Some(Plain::Bytes(_)) = record.plain() { format!(r#","type":"{BYTES}""#) } else { String::new() };
        let record = json_of(&id, &record)?;
        let entry = single_line(&format!(r#"{{"{id_name}":{id},"{record_name}":{record}{of_type}}}"#));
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

async fn write_folder(root: &Path, entries: impl Stream<Item = Result<(Json, Data)>>) -> Result<()> {
    fs::create_dir_all(root)?;
    ensure!(root.read_dir()?.next().is_none(), "the folder is not empty");
    let mut entries = pin!(entries);
    while let Some((id, record)) = entries.try_next().await? {
        let content = content_of(&id, &record)?;
        let id = unquoted(&id);
        let create = || {
            let is_name = |part: &str| !matches!(part, "" | "." | "..") && !folder::is_system_file(part);
            ensure!(id.split('/').all(is_name), "it is not a plain path");
            let path = root.join(&id);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            anyhow::Ok(File::create_new(path)?)
        };
        create()
            .with_context(|| format!("the id `{id}` cannot name a file, so use another format"))?
            .write_all(&content)?;
    }
    // The files are synced after all are written, so that one flush of the disk serves many.
    for entry in WalkDir::new(root).contents_first(true) {
        File::open(entry?.path())?.sync_all()?;
    }
    Ok(sync_folder_of(root)?)
}

/// The bytes of the file that holds this record in a folder.
fn content_of(id: &RawValue, record: &Data) -> Result<Vec<u8>> {
    match record.plain() {
        Some(Plain::Bytes(bytes)) => return Ok(bytes.into()),
        // JSON that came from a file keeps the spacing around it.
        Some(Plain::Json(json)) if !(json.starts_with('"') && json.ends_with('"')) => return Ok(json.into()),
        _ => {}
    }
    let json = json_of(id, record)?;
    let text = unquoted(&json);
    // A string is written without quotes, unless an import would then take it for something else.
    let is_mistakable = unquoted(id).ends_with(".json")
        || text.contains('\0')
        || serde_json::from_str::<&RawValue>(text.trim_start_matches('\u{feff}')).is_ok();
    Ok(if is_mistakable { json.get().into() } else { text.into() })
}

fn json_of(id: &RawValue, record: &Data) -> Result<Json> {
    Ok(match record.plain() {
        Some(Plain::Json(json)) => {
            serde_json::from_str(json).with_context(|| format!("the JSON of {id} is not valid"))?
        }
        Some(Plain::Bytes(bytes)) => to_raw_value(bytes)?,
        Some(Plain::F32(number)) => to_raw_value(&number)?,
        Some(_) => to_raw_value(&Datum::shown(record))?,
        None => bail!("the value of {id} is in another language's own format; `backup` takes it"),
    })
}
