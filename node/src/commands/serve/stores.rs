//! `serve --store CATALOG=URL`: keeps a catalog in a table of the user's own database.
//!
//! A URL may have a password in it, so no message here repeats one.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use filbert::{
    Config,
    store::{PostgresStore, PostgresTable as Table, SqliteStore},
};

/// Opens each store. Of two for one catalog the later counts, so that a flag overrides the file.
pub(super) fn open(stores: &[String], config: Config) -> Result<Config> {
    let pairs =
        stores.iter().map(|text| text.split_once('=').filter(|(name, _)| !name.is_empty() && !name.contains("://")));
    let pairs: BTreeMap<_, _> = pairs.collect::<Option<_>>().context("--store must have the form CATALOG=URL")?;
    pairs.into_iter().try_fold(config, |config, (catalog, url)| {
        open_one(catalog, url, config).with_context(|| format!("cannot open the store of catalog `{catalog}`"))
    })
}

fn open_one(catalog: &str, url: &str, config: Config) -> Result<Config> {
    let (database, query) = url.split_once('?').unwrap_or((url, ""));
    let (table, others) = table_in(query, catalog);
    match database.split_once("://") {
        Some(("postgres" | "postgresql", _)) => {
            Ok(config.store(catalog, PostgresStore::open(&format!("{database}?{}", others.join("&")), table)?))
        }
        Some(("sqlite", path)) if !path.is_empty() => {
            ensure!(others.is_empty(), "a URL of SQLite takes only `table`, `id`, `record` and `version`");
            Ok(config.store(catalog, SqliteStore::open(path, table)?))
        }
        _ => bail!("its URL must be postgres://USER@HOST/DATABASE or sqlite://FILE"),
    }
}

/// The table that a URL's query names, and the parameters that are the database's.
fn table_in<'q>(query: &'q str, catalog: &str) -> (Table, Vec<&'q str>) {
    let is_ours =
        |parameter: &&str| ["table=", "id=", "record=", "version="].iter().any(|it| parameter.starts_with(it));
    let others = query.split('&').filter(|parameter| !parameter.is_empty() && !is_ours(parameter)).collect();
    let given = BTreeMap::from_iter(form_urlencoded::parse(query.as_bytes()).into_owned());
    let table = Table::new(given.get("table").map_or(catalog, String::as_str));
    let table = given.get("id").into_iter().fold(table, Table::id);
    let table = given.get("record").into_iter().fold(table, Table::record);
    (given.get("version").into_iter().fold(table, Table::version), others)
}
