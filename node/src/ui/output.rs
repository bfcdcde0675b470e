//! What a command prints: text for people, or with `--json` JSON for scripts.
//!
//! Results go to standard output, and warnings and progress to standard error. A closed pipe, as after `| head`, is not
//! a failure.

use std::{
    fmt::Display,
    io::{self, Write},
};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Output {
    pub(crate) json: bool,
}

impl Output {
    /// Prints a command's result, in the form asked for.
    pub(crate) fn result(self, json: &(impl Serialize + ?Sized), text: impl Display) -> Result<()> {
        if self.json { line(single_line(&serde_json::to_string(json)?)) } else { line(text) }
    }

    /// Prints a value that has both a JSON and a text form.
    pub(crate) fn plain(self, result: impl Serialize + Display) -> Result<()> {
        self.result(&result, &result)
    }

    /// Prints one result of a stream, and returns whether standard output still has a reader.
    pub(crate) fn item(self, json: &impl Serialize, text: impl Display) -> Result<bool> {
        let line =
            if self.json { single_line(&serde_json::to_string(json)?) } else { escape_controls(&text.to_string()) };
        still_read(writeln!(io::stdout(), "{line}"))
    }

    /// Prints text that `--json` leaves out.
    pub(crate) fn say(self, text: impl Display) -> Result<()> {
        if self.json { Ok(()) } else { line(text) }
    }

    /// Prints JSON if it was asked for, and otherwise nothing: to people, silence means success.
    pub(crate) fn confirm(self, json: &impl Serialize) -> Result<()> {
        if self.json { self.result(json, "") } else { Ok(()) }
    }
}

pub(crate) fn line(text: impl Display) -> Result<()> {
    still_read(writeln!(io::stdout(), "{text}")).map(drop)
}

/// Prints exactly these bytes.
pub(crate) fn bytes(bytes: &[u8]) -> Result<()> {
    let mut out = io::stdout();
    still_read(out.write_all(bytes).and_then(|()| out.flush())).map(drop)
}

/// Turns a broken pipe into `false`. A reader that has seen enough is not a failure.
fn still_read(written: io::Result<()>) -> Result<bool> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).context("cannot write to standard output"),
    }
}

/// Puts JSON on one line. A line break within a string is escaped, so any that is left is only spacing.
pub(crate) fn single_line(json: &str) -> String {
    json.replace(['\n', '\r'], " ")
}

pub(crate) fn warn(text: impl Display) {
    notice("warning", text);
}

/// Prints `LABEL: TEXT` on standard error.
pub(crate) fn notice(label: &str, text: impl Display) {
    let _ = writeln!(io::stderr(), "{label}: {}", escape_controls(&text.to_string()));
}

/// Keys, names and paths can hold control characters, which must not reach the terminal.
pub(crate) fn escape_controls(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

/// As much of a record as a table shows.
pub(crate) fn excerpt(text: &str) -> String {
    text.char_indices().nth(60).map_or(text.into(), |(end, _)| format!("{}...", &text[..end]))
}

/// A progress bar on standard error, if that is a terminal. The bar is erased when it finishes.
pub(crate) fn progress_bar(total: Option<u64>, unit: &'static str) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "{bar:40} {human_pos}/{human_len} {msg}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {human_pos} {msg}"),
    };
    let style = ProgressStyle::with_template(template).expect("both templates are well formed");
    bar.with_style(style).with_message(unit).with_finish(ProgressFinish::AndClear)
}

/// The rows, with their columns aligned.
pub(crate) fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = Vec::from_iter(rows.into_iter().map(|row| row.map(|cell| escape_controls(&cell))));
    let widths: [usize; N] = std::array::from_fn(|i| rows.iter().map(|row| row[i].chars().count()).max().unwrap_or(0));
    let aligned = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        cells.trim_end().to_owned()
    };
    Vec::from_iter(rows.iter().map(aligned)).join("\n")
}

/// Like [`table`], with a first row that names the columns.
pub(crate) fn table_with_heading<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    table([heading.map(String::from)].into_iter().chain(rows))
}

/// A count with its noun, such as "1 record" and "2,000 records".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}
