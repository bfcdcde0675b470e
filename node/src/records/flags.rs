//! The flags of an import, which say where the input is and settle whatever is ambiguous in it.

use std::path::PathBuf;

use anyhow::Result;
use encoding_rs::Encoding;

use super::{Fields, Format};

/// Where an input is, and how to read it.
#[derive(Debug, Default, clap::Args)]
pub(crate) struct InputFlags {
    /// JSON Lines, JSON, CSV or TSV, perhaps gzipped; an .xlsx workbook; an XML document; a folder of files or of pages; or - for standard input
    #[arg(value_name = "FILE")]
    pub(crate) path: PathBuf,
    #[command(flatten)]
    pub(crate) fields: Fields,
    /// What it holds, if its name and its start mislead
    #[arg(long)]
    pub(crate) format: Option<Format>,
    /// What separates a table's cells, if not a comma, semicolon, tab or bar
    #[arg(long, alias = "delimiter", value_name = "CHAR", value_parser = separator)]
    pub(crate) separator: Option<u8>,
    /// Take a table's quotes as plain text
    #[arg(long)]
    pub(crate) no_quotes: bool,
    /// Take a quoted cell as one, though it holds what look like rows
    #[arg(long, conflicts_with = "no_quotes")]
    pub(crate) quotes: bool,
    /// How many rows come before a table's header, without empty lines
    #[arg(long, value_name = "N")]
    pub(crate) title_rows: Option<usize>,
    /// Store a table's rows that look like totals or notes
    #[arg(long)]
    pub(crate) keep_totals: bool,
    /// Store a table's numbers as text
    #[arg(long)]
    pub(crate) all_text: bool,
    /// Read 1.500 in a table of semicolons as one and a half
    #[arg(long, conflicts_with_all = ["all_text", "decimal_comma"])]
    pub(crate) decimal_point: bool,
    /// Read 1,5 and 1.200,5 in a table as numbers
    #[arg(long, conflicts_with = "all_text")]
    pub(crate) decimal_comma: bool,
    /// The list that holds the records within a JSON object, such as result.items; . is the object itself
    #[arg(long, value_name = "PATH")]
    pub(crate) records_at: Option<String>,
    /// The sheet of a workbook, if several have rows
    #[arg(long, value_name = "NAME")]
    pub(crate) sheet: Option<String>,
    /// Its character set, if it is not UTF-8 and has no byte-order mark
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub(crate) encoding: Option<&'static Encoding>,
    /// Leave out the rows that cannot be read, and store the rest
    #[arg(long)]
    pub(crate) skip_bad_rows: bool,
}

impl InputFlags {
    pub(super) fn format(&self) -> Option<Format> {
        self.format.or_else(|| Format::of_name(&self.path))
    }
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("it must be one ASCII character, or `tab`"),
    }
}

fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes()).ok_or("it must be a name such as windows-1251 or shift_jis")
}
