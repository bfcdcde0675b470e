//! Works out a table's columns from a sample of its map, so that it can be queried with no set-up.

use std::collections::{BTreeMap, BTreeSet};

use filbert::sql::Tables;
use filbert_protocol::{
    AdminOp, Cursor, Data, DirectoryOp, Kind, MapOp, Name, ObjectReader, PartitionId, Reply, Request, SchemaId,
    SqlType, Structure, type_id,
};
use filbert_query::{Schemas, fields_of};
use futures_util::future::try_join_all;

use super::{Column, Format, KEY, STORED_KEY, STORED_VALUE, THIS, Table};
use crate::error::Result;

/// How many entries each partition gives.
const SAMPLE: u32 = 4;
/// Documents that use their members as keys would have no end of columns.
const MAX_COLUMNS: usize = 1024;

/// `None` if neither a map nor a catalog of this name has entries.
pub(crate) async fn infer(tables: &Tables, name: &str) -> Result<Option<Table>> {
    tables.may_read(name)?;
    let catalog = Structure::catalog_behind(name);
    let mut map = Name::from(name);
    let mut entries = if catalog.is_none() { sample(tables, &map).await? } else { Vec::new() };
    // To read a catalog would create it.
    if entries.is_empty() && catalogs(tables).await?.iter().any(|it| it == catalog.unwrap_or(name)) {
        map = Structure::map_of_catalog(catalog.unwrap_or(name));
        entries = sample(tables, &map).await?;
    }
    if entries.is_empty() {
        return Ok(None);
    }
    let schemas = &tables.schemas();
    let key = Side::of(entries.iter().map(|(key, _)| key), schemas)?;
    let value = Side::of(entries.iter().map(|(_, value)| value), schemas)?;
    let mut columns = key.columns(true);
    for column in value.columns(false) {
        let is_taken = columns.iter().any(|it| it.name == column.name);
        columns.push(if is_taken { Column { name: column.path(), ..column } } else { column });
    }
    let table =
        Table { name: name.into(), map, key: key.format, value: value.format, columns, options: BTreeMap::new() };
    Ok(Some(table.with_hidden_columns([key.whole, value.whole])))
}

/// The names of the maps and catalogs that the user may read.
pub(crate) async fn names_with_data(tables: &Tables) -> Result<BTreeSet<Name>> {
    let maps = names(tables.call(Request::Directory(DirectoryOp::List)).await?, Kind::Map);
    let is_plain = |name: &Name| Structure::given_name(name) == name;
    let all = maps.into_iter().filter(is_plain).chain(catalogs(tables).await?);
    Ok(all.filter(|name| tables.may_read(name).is_ok()).collect())
}

async fn catalogs(tables: &Tables) -> Result<Vec<Name>> {
    Ok(names(tables.call(Request::Admin(AdminOp::Catalogs)).await?, Kind::Catalog))
}

fn names(listing: Reply, kind: Kind) -> Vec<Name> {
    let Reply::Structures(structures) = listing else { return Vec::new() };
    structures.into_iter().filter(|it| it.kind == kind).map(|it| it.name).collect()
}

async fn sample(tables: &Tables, map: &Name) -> Result<Vec<(Data, Data)>> {
    let scan = |partition| Request::Map(map.clone(), MapOp::Scan { partition, cursor: Cursor::START, limit: SAMPLE });
    let mut entries = Vec::new();
    // A few partitions at a time, and no further than a bound, since entries can be large.
    for partitions in Vec::from_iter(PartitionId::all()).chunks(32) {
        for page in try_join_all(partitions.iter().map(|&it| tables.call(scan(it)))).await? {
            let Reply::EntryPage(_, page) = page else { continue };
            entries.extend(page);
        }
        if entries.iter().map(|(_, value)| value.size()).sum::<usize>() > 16 << 20 {
            break;
        }
    }
    Ok(entries)
}

/// What the sampled keys, or the sampled values, have in common.
struct Side {
    format: Format,
    /// The type of the whole.
    whole: SqlType,
    /// In the order in which they were first met.
    fields: Vec<(String, SqlType)>,
}

impl Side {
    fn of<'a>(sample: impl Iterator<Item = &'a Data>, schemas: &Schemas) -> Result<Self> {
        let (mut formats, mut whole, mut fields) = (Vec::new(), SqlType::Null, Vec::<(String, SqlType)>::new());
        for data in sample {
            let id = data.type_id().unwrap_or(type_id::NULL);
            let own_fields = fields_of(data, schemas)?;
            let format = match (id, &own_fields) {
                (type_id::JSON, Some(_)) => Format::JsonObject,
                (type_id::COMPACT, _) => compact_schema_id(data)
                    .and_then(|id| schemas.get(id).cloned())
                    .map_or(Format::Foreign, Format::Compact),
                _ if SqlType::of(id).type_id() == id && id != type_id::JAVA => Format::Plain(SqlType::of(id)),
                _ => Format::Foreign,
            };
            formats.extend((!formats.contains(&format)).then_some(format));
            whole = common_type(whole, SqlType::of(id), SqlType::Object);
            let otherwise = if id == type_id::JSON { SqlType::Varchar } else { SqlType::Object };
            for (name, id) in own_fields.into_iter().flatten() {
                match fields.iter().position(|(known, _)| *known == name) {
                    Some(at) => fields[at].1 = common_type(fields[at].1, SqlType::of(id), otherwise),
                    None => fields.extend((fields.len() < MAX_COLUMNS).then(|| (name, SqlType::of(id)))),
                }
            }
        }
        let format = formats.pop().filter(|_| formats.is_empty()).unwrap_or(Format::Foreign);
        Ok(Self { format, whole, fields })
    }

    fn columns(&self, of_key: bool) -> Vec<Column> {
        if self.fields.is_empty() {
            return vec![Column::whole(if of_key { KEY } else { THIS }, of_key, self.whole)];
        }
        let column = |(name, kind): &(String, SqlType)| {
            // Any single value can be read as text.
            let kind = if *kind == SqlType::Null { SqlType::Varchar } else { *kind };
            Column { field: Some(name.clone()), ..Column::whole(name, of_key, kind) }
        };
        self.fields
            .iter()
            .filter(|(name, _)| !["", KEY, THIS, STORED_KEY, STORED_VALUE].contains(&name.as_str()))
            .map(column)
            .collect()
    }
}

pub(crate) fn compact_schema_id(data: &Data) -> Option<SchemaId> {
    let mut reader = ObjectReader::of(data);
    let (_type_id, id) = (reader.int().ok()?, reader.array().ok()?);
    Some(SchemaId(i64::from_be_bytes(id)))
}

/// The narrowest type that holds both.
fn common_type(one: SqlType, other: SqlType, otherwise: SqlType) -> SqlType {
    use SqlType::{BigInt, Double, Integer, Null, Real, SmallInt, TinyInt};
    match (one, other) {
        _ if one == other => one,
        (Null, kind) | (kind, Null) => kind,
        (TinyInt | SmallInt | Integer | BigInt, TinyInt | SmallInt | Integer | BigInt) => BigInt,
        (
            TinyInt | SmallInt | Integer | BigInt | Real | Double,
            TinyInt | SmallInt | Integer | BigInt | Real | Double,
        ) => Double,
        _ => otherwise,
    }
}
