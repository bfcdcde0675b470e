//! Turns one sheet of an Excel workbook into CSV, which is then read like any other table.

use std::{
    fs::File,
    io::{BufReader, Read, Seek},
};

use anyhow::{Context, Result, bail, ensure};
use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use jiff::{
    SignedDuration,
    civil::{DateTime, date},
};

use super::table::as_text;

type Workbook = Xlsx<BufReader<File>>;

/// A workbook is a zip file.
pub(super) fn begins(mut file: &File) -> Result<bool> {
    let mut start = Vec::new();
    file.rewind()?;
    file.take(4).read_to_end(&mut start)?;
    Ok(start == b"PK\x03\x04")
}

/// A temporary file, whose lines are the sheet's rows.
pub(super) fn to_csv(file: File, sheet: Option<&str>) -> Result<File> {
    let mut workbook = Xlsx::new(BufReader::new(file))
        .ok()
        .context("a zip file that is no .xlsx workbook; save it as that, or as CSV")?;
    let (sheet, width) = choose_sheet(&mut workbook, sheet)?;
    let day_zero = DateTime::from(if workbook.has_1904_epoch() { date(1904, 1, 1) } else { date(1899, 12, 30) });
    let mut table = csv::Writer::from_writer(tempfile::tempfile().context("cannot make a temporary file")?);
    let (mut cells, mut row, mut number) = (workbook.worksheet_cells_reader(&sheet)?, vec![String::new(); width], 0);
    while let Some(cell) = cells.next_cell_with_formula_metadata()? {
        let ((at, column), text) = (cell.pos, text_of(&cell.value, day_zero));
        // Libraries that write workbooks leave the calculating to whichever program opens them.
        ensure!(
            cell.formula.is_none() || cell.value != DataRef::Empty,
            "line {}: the formula in column {} has no saved result; open the workbook in a spreadsheet program, and save it",
            u64::from(at) + 1,
            u64::from(column) + 1
        );
        let Some(column) = Some(column as usize).filter(|&column| column < width && !text.is_empty()) else { continue };
        while number < at {
            table.write_record(row.iter_mut().map(std::mem::take))?;
            number += 1;
        }
        row[column] = text;
    }
    table.write_record(row)?;
    Ok(table.into_inner()?)
}

/// The sheet that is named, or the only visible one with any cells. It comes with its number of columns.
fn choose_sheet(workbook: &mut Workbook, wanted: Option<&str>) -> Result<(String, usize)> {
    let sheets = Vec::from_iter(workbook.sheets_metadata().iter().filter(|it| it.typ == SheetType::WorkSheet).cloned());
    let mut found = Vec::new();
    for sheet in &sheets {
        if wanted.map_or(sheet.visible == SheetVisible::Visible, |it| it.to_lowercase() == sheet.name.to_lowercase()) {
            let (mut cells, mut width) = (workbook.worksheet_cells_reader(&sheet.name)?, 0);
            while let Some(cell) = cells.next_cell_with_formula_metadata()? {
                let is_filled = cell.value != DataRef::Empty || cell.formula.is_some();
                width = width.max(if is_filled { cell.pos.1 as usize + 1 } else { 0 });
            }
            found.extend((width > 0).then(|| (sheet.name.clone(), width)));
        }
    }
    let names = Vec::from_iter(sheets.iter().map(|sheet| format!("`{}`", sheet.name))).join(", ");
    match (found.pop(), found.is_empty()) {
        (Some(sheet), true) => Ok(sheet),
        (Some(_), false) => bail!("several sheets have rows; say which of {names} with --sheet"),
        (None, _) => bail!("no such sheet has rows; it has {names}"),
    }
}

/// A formula gives its last result. A date is written in ISO 8601, whatever format the sheet shows it in.
fn text_of(cell: &DataRef<'_>, day_zero: DateTime) -> String {
    match cell {
        DataRef::Empty => String::new(),
        DataRef::Int(number) => number.to_string(),
        // Digits beyond these are not the ones that were typed.
        DataRef::Float(number) if number.abs() >= 1e16 => format!("{number:e}").replace('e', "e+"),
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(flag) => flag.to_string(),
        DataRef::SharedString(text) => as_text(text),
        DataRef::String(text) => as_text(text),
        DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::Error(error) => error.to_string(),
        // A time of day is a fraction of day zero.
        DataRef::DateTime(time) if time.is_duration() || (0.0..1.0).contains(&time.as_f64()) => {
            let (sign, seconds) =
                (if time.as_f64() < 0.0 { "-" } else { "" }, (time.as_f64().abs() * 86_400.0).round() as u64);
            format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
        }
        DataRef::DateTime(time) => {
            let days = time.as_f64();
            // Excel takes 1900 for a leap year, so it counts that year's first two months from a day later.
            let days = if day_zero.year() == 1899 && (1.0..60.0).contains(&days) { days + 1.0 } else { days };
            let time = day_zero.checked_add(SignedDuration::from_millis((days * 86_400_000.0).round() as i64));
            time.map_or(days.to_string(), |time| time.to_string().trim_end_matches("T00:00:00").into())
        }
    }
}
