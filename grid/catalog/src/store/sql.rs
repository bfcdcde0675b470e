//! What the stores in a service's SQL table have in common.
//!
//! Triggers *capture* each write of the service's in a second table, in the service's own transaction: the id, and the
//! row as it was before. So a write is not missed even if no member is running. Until a keeper has taken a write, its reads
//! give the captured row in place of the table's, and it will not replace the row. To the keeper the write therefore
//! happens at the moment when it takes it, and descends from just the version that the service replaced.

/// The names of a table and its columns.
///
/// The id is unique, and the version, if there is one, an integer. Other columns keep their values when a record
/// changes, and need defaults for when one is added.
#[derive(Clone, Debug)]
#[must_use]
pub struct Table {
    pub(super) name: String,
    pub(super) id: String,
    pub(super) record: String,
    /// `None` is the column `version`, if the table has one.
    version: Option<String>,
}

impl Table {
    /// A table with the columns `id` and `record`, and perhaps `version`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), id: "id".into(), record: "record".into(), version: None }
    }

    /// Names the column of ids.
    pub fn id(self, column: impl Into<String>) -> Self {
        Self { id: column.into(), ..self }
    }

    /// Names the column of records.
    pub fn record(self, column: impl Into<String>) -> Self {
        Self { record: column.into(), ..self }
    }

    /// Names the column of versions. With the empty name, none is used.
    pub fn version(self, column: impl Into<String>) -> Self {
        Self { version: Some(column.into()), ..self }
    }

    /// The column of versions in a table that is made anew.
    pub(super) fn new_version(&self) -> Option<&str> {
        Some(self.version.as_deref().unwrap_or("version")).filter(|name| !name.is_empty())
    }

    /// Finds the columns of the id, the record and the version, and checks that the others can be left out of an INSERT.
    pub(super) fn find_in<'c>(
        &self,
        columns: &'c [Column],
    ) -> Result<(&'c Column, &'c Column, Option<&'c Column>), String> {
        let find = |name: &str| {
            let exact = columns.iter().find(|column| column.name == name);
            exact.or_else(|| columns.iter().find(|column| column.name.eq_ignore_ascii_case(name))).ok_or_else(|| {
                let names = Vec::from_iter(columns.iter().map(|column| &*column.name)).join("`, `");
                format!("there is no column `{name}` among `{names}`")
            })
        };
        let id = find(&self.id)?;
        let record = find(&self.record)?;
        let version = match self.new_version().map(find) {
            Some(Err(_)) if self.version.is_none() => None,
            found => found.transpose()?,
        };
        let is_used =
            |column: &Column| [Some(id), Some(record), version].into_iter().flatten().any(|it| it.name == column.name);
        match columns.iter().find(|column| column.is_required && !is_used(column)) {
            Some(other) => Err(format!("`{}` is NOT NULL, so it needs a default", other.name)),
            None => Ok((id, record, version)),
        }
    }
}

/// A column as the database describes it.
pub(super) struct Column {
    pub(super) name: String,
    pub(super) declared_type: String,
    pub(super) is_not_null: bool,
    /// An INSERT must give it a value.
    pub(super) is_required: bool,
}
