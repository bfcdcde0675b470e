//! Works out what an input holds, from its name and its first bytes, and reads its rows as often as needed.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result, ensure};

use super::{Format, InputFlags, Rows, envelope, folder, json, pages::Pages, table::TableReader, text::Text};

/// How much of a text decides its format and holds its header.
const HEAD_BYTES: u64 = 1 << 20;

pub(crate) enum Source {
    Empty,
    Folder,
    Pages(Pages),
    Json(Text, json::Layout),
    Table(Text, Box<TableReader>),
}

impl Source {
    pub(crate) fn of(file: File, flags: &InputFlags, warnings: &mut Vec<String>) -> Result<Self> {
        let text = Text::new(file, flags.encoding)?;
        let mut head = Vec::new();
        text.read_lines()?.take(HEAD_BYTES).read_to_end(&mut head)?;
        let head = String::from_utf8_lossy(&head);
        ensure!(
            !head.lines().next().unwrap_or_default().contains('\0'),
            "line 1: not UTF-8 text; if it is UTF-16 with no byte-order mark, say --encoding utf-16le or utf-16be"
        );
        let is_json = match flags.format() {
            Some(format) => matches!(format, Format::Json | Format::Jsonl),
            None => flags.separator.is_none() && json::begins(&head),
        };
        Ok(if is_json {
            let layout = json::Layout::of(&text, &head, flags)?;
            if let (json::Layout::Within(path), None) = (&layout, &flags.records_at)
                && !envelope::is_usual(path)
            {
                warnings.push(format!(
                    "the records are taken from the list `{path}` (--records-at . takes the object itself)"
                ));
            }
            Self::Json(text, layout)
        } else if head.trim().is_empty() && (head.len() as u64) < HEAD_BYTES {
            Self::Empty
        } else {
            let table = TableReader::open(&text, &head, flags, warnings)?;
            Self::Table(text, Box::new(table))
        })
    }

    pub(crate) fn rows(&self, flags: &InputFlags) -> Result<Rows> {
        match self {
            Self::Empty => Ok(Box::new(std::iter::empty())),
            Self::Folder => folder::rows(flags),
            Self::Pages(pages) => Ok(pages.rows(flags)),
            Self::Json(text, layout) => layout.rows(text),
            Self::Table(text, table) => table.rows(text),
        }
    }
}

/// Opens the input so that it can be read several times. A pipe is first copied to a temporary file.
pub(super) fn open_seekable(path: &Path) -> Result<File> {
    let mut pipe: Box<dyn Read> = match (path != Path::new("-")).then(|| File::open(path)).transpose()? {
        Some(file) if file.metadata()?.is_file() => return Ok(file),
        Some(file) => Box::new(file),
        None => Box::new(io::stdin()),
    };
    let copy = tempfile::tempfile().and_then(|mut file| io::copy(&mut pipe, &mut file).map(|_| file));
    copy.context("cannot copy it to a temporary file (TMPDIR says where)")
}
