//! A folder whose files are the pages of an API, each with some of the records.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{
    Format, InputFlags, Location, Row, Rows, envelope,
    fields::WHOLE,
    folder,
    json::{self, Layout},
    text::Text,
};
use crate::ui::output::counted;

/// A first page may be empty.
const FILES_TRIED: usize = 5;

pub(crate) struct Pages {
    /// `page-2` comes before `page-10`, since of two records with one id the later wins.
    files: Vec<PathBuf>,
    /// `None` if each file is an array or a run of records.
    records_at: Option<String>,
}

impl Pages {
    /// `None` if each file of the folder is a record. Its first JSON files decide that, unless a flag does.
    pub(super) fn find(flags: &InputFlags, warnings: &mut Vec<String>) -> Result<Option<Self>> {
        let given = flags.records_at.as_deref();
        let is_json = matches!(flags.format, Some(Format::Json | Format::Jsonl));
        let is_settled =
            flags.format == Some(Format::Folder) || folder::has_types(&flags.path) || flags.fields.record.is_some();
        if given == Some(WHOLE) || given.is_none() && !is_json && is_settled || !flags.path.is_dir() {
            return Ok(None);
        }
        let paths = folder::files(&flags.path).map(|file| Ok(file?.into_path())).collect::<Result<Vec<_>>>()?;
        let has_json = |path: &PathBuf| matches!(Format::of_name(path), Some(Format::Json | Format::Jsonl));
        let (mut files, others): (Vec<_>, Vec<_>) = paths.into_iter().partition(has_json);
        files.sort_by_cached_key(|path| (path.as_os_str().len(), path.clone()));
        let path_in =
            |file: &PathBuf| envelope::path_in_page(&json::first_value(&text_of(file, flags).ok()?)?, &flags.fields);
        let records_at = given.map(String::from).or_else(|| files.iter().take(FILES_TRIED).find_map(path_in));
        match (&records_at, given) {
            (None, _) if !is_json => return Ok(None),
            (Some(path), None) => warnings.push(format!(
                "its files are read as pages, with their records in `{path}` (--records-at . stores each file whole)"
            )),
            _ => {}
        }
        if !others.is_empty() {
            warnings
                .push(format!("left out {} whose name does not end in .json", counted(others.len() as u64, "file")));
        }
        Ok(Some(Self { files, records_at }))
    }

    pub(super) fn rows(&self, flags: &InputFlags) -> Rows {
        let (root, encoding, layout) =
            (flags.path.clone(), flags.encoding, self.records_at.clone().map_or(Layout::Values, Layout::Within));
        Box::new(self.files.clone().into_iter().flat_map(move |path| {
            let name = path.strip_prefix(&root).unwrap_or(&path).to_string_lossy().into_owned();
            let open = || layout.rows(&Text::new(File::open(&path)?, encoding)?);
            let rows = open().unwrap_or_else(|error| Box::new(std::iter::once(Err(error))));
            rows.map(move |row| {
                let row = row.with_context(|| Location::File(name.clone()))?;
                Ok(Row { location: Location::InFile(name.clone(), Box::new(row.location)), ..row })
            })
        }))
    }
}

fn text_of(path: &Path, flags: &InputFlags) -> Result<Text> {
    Text::new(File::open(path)?, flags.encoding)
}
