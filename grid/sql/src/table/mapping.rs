//! Makes a table of what `CREATE MAPPING` declares.

use std::collections::{BTreeMap, BTreeSet};

use filbert_protocol::{Name, Schema, SqlType};

use super::{Column, Format, KEY, STORED_KEY, STORED_VALUE, THIS, Table};
use crate::{
    cells::type_named,
    error::{Result, invalid, unsupported},
};

/// The formats that are one value, each with the Java class that stands for it.
const PLAIN: [(SqlType, &str); 14] = [
    (SqlType::Varchar, "java.lang.String"),
    (SqlType::Boolean, "java.lang.Boolean"),
    (SqlType::TinyInt, "java.lang.Byte"),
    (SqlType::SmallInt, "java.lang.Short"),
    (SqlType::Integer, "java.lang.Integer"),
    (SqlType::BigInt, "java.lang.Long"),
    (SqlType::Decimal, "java.math.BigDecimal"),
    (SqlType::Real, "java.lang.Float"),
    (SqlType::Double, "java.lang.Double"),
    (SqlType::Date, "java.time.LocalDate"),
    (SqlType::Time, "java.time.LocalTime"),
    (SqlType::Timestamp, "java.time.LocalDateTime"),
    (SqlType::TimestampWithTimeZone, "java.time.OffsetDateTime"),
    (SqlType::Json, "com.hazelcast.core.HazelcastJsonValue"),
];

pub(crate) struct Declaration {
    pub name: Name,
    pub map: Name,
    pub columns: Vec<DeclaredColumn>,
    pub options: BTreeMap<String, String>,
}

pub(crate) struct DeclaredColumn {
    pub name: String,
    pub kind: SqlType,
    pub external_name: Option<String>,
}

impl Declaration {
    /// Whether the columns of the key or the value are left to be read off the map's entries.
    pub(crate) fn needs_sample(&self) -> bool {
        self.columns.is_empty() && ["key", "value"].iter().any(|side| matches!(self.plain_type(side), Ok(None)))
    }

    pub(crate) fn into_table(self, sampled: Option<&Table>) -> Result<Table> {
        let mut columns = Vec::from_iter(self.columns.iter().map(DeclaredColumn::to_column));
        let (key, key_kind) = self.side(true, &mut columns, sampled)?;
        let (value, value_kind) = self.side(false, &mut columns, sampled)?;
        let (mut names, mut paths) = (BTreeSet::new(), BTreeSet::new());
        if let Some(twice) = columns.iter().find(|it| !names.insert(&it.name) || !paths.insert(it.path())) {
            return Err(invalid(format!("the column `{}` is declared twice", twice.name)));
        }
        if let Some(taken) =
            [STORED_KEY, STORED_VALUE].into_iter().find(|&taken| columns.iter().any(|it| it.name == taken))
        {
            return Err(invalid(format!("the name `{taken}` is reserved")));
        }
        let Self { name, map, options, .. } = self;
        Ok(Table { name, map, key, value, columns, options }.with_hidden_columns([key_kind, value_kind]))
    }

    /// The format of the key or value, and the type of the whole. With no declared columns, it adds that side's.
    fn side(&self, of_key: bool, columns: &mut Vec<Column>, sampled: Option<&Table>) -> Result<(Format, SqlType)> {
        let (side, whole) = if of_key { ("key", KEY) } else { ("value", THIS) };
        let is_own = |column: &&Column| column.of_key == of_key;
        if let Some(kind) = self.plain_type(side)? {
            if let Some(misfit) = columns.iter().filter(is_own).find(|it| it.field.is_some() || it.kind != kind) {
                let (name, kind) = (&misfit.name, kind.name());
                return Err(invalid(format!(
                    "the {side} is one {kind}, so `{name}` must be that, with the external name {whole}"
                )));
            }
            columns.extend(self.columns.is_empty().then(|| Column::whole(whole, of_key, kind)));
            return Ok((Format::Plain(kind), kind));
        }
        let sampled = sampled.iter().flat_map(|table| &table.columns);
        columns.extend(sampled.filter(is_own).filter(|it| it.field.is_some()).cloned());
        let fields = Vec::from_iter(columns.iter().filter(is_own).filter_map(|it| Some((it.field.clone()?, it.kind))));
        Ok(match &*self.option(&format!("{side}Format"))?.to_ascii_lowercase() {
            "json-flat" | "compact" if fields.is_empty() => {
                return Err(invalid(format!("the mapping needs a list of columns, with some for its {side}")));
            }
            "json-flat" => (Format::JsonObject, SqlType::Json),
            "compact" => {
                let fields =
                    fields.into_iter().map(|(name, kind)| Ok((name, compact_kind(kind)?))).collect::<Result<_>>();
                let type_name = self.option(&format!("{side}CompactTypeName"))?;
                (fields.map_or(Format::Foreign, |it| Format::Compact(Schema::new(type_name, it))), SqlType::Object)
            }
            "portable" | "java" => (Format::Foreign, SqlType::Object),
            other => return Err(unsupported(&format!("the format `{other}`"))),
        })
    }

    fn plain_type(&self, side: &str) -> Result<Option<SqlType>> {
        let format = self.option(&format!("{side}Format"))?;
        let class = self.options.get(&format!("{side}JavaClass")).filter(|_| format.eq_ignore_ascii_case("java"));
        let by_class = class.and_then(|class| {
            let primitive = if class == "int" { "Integer" } else { class };
            PLAIN.iter().find(|(_, it)| {
                it == class || it.strip_prefix("java.lang.").is_some_and(|it| it.eq_ignore_ascii_case(primitive))
            })
        });
        Ok(by_class.map(|it| it.0).or(type_named(format).filter(|kind| PLAIN.iter().any(|it| it.0 == *kind))))
    }

    fn option(&self, key: &str) -> Result<&str> {
        self.options
            .get(key)
            .map(String::as_str)
            .ok_or_else(|| invalid(format!("the mapping needs the option '{key}'")))
    }
}

impl DeclaredColumn {
    fn to_column(&self) -> Column {
        let path = self.external_name.as_deref().unwrap_or(&self.name);
        let (of_key, field) = match (path, path.split_once('.')) {
            (KEY | THIS, _) => (path == KEY, None),
            (_, Some((whole @ (KEY | THIS), field))) => (whole == KEY, Some(field)),
            _ => (false, Some(path)),
        };
        Column { field: field.map(Into::into), ..Column::whole(&self.name, of_key, self.kind) }
    }
}

/// The number of the kind of field that holds a type, and may be null.
fn compact_kind(kind: SqlType) -> Result<i32> {
    Ok(match kind {
        SqlType::Varchar => 17,
        SqlType::Decimal => 19,
        SqlType::Time => 21,
        SqlType::Date => 23,
        SqlType::Timestamp => 25,
        SqlType::TimestampWithTimeZone => 27,
        SqlType::Boolean => 33,
        SqlType::TinyInt => 35,
        SqlType::SmallInt => 37,
        SqlType::Integer => 39,
        SqlType::BigInt => 41,
        SqlType::Real => 43,
        SqlType::Double => 45,
        _ => return Err(unsupported("Compact fields of that type")),
    })
}
