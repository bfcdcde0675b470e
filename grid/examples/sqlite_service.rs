//! A service that embeds a peer, keeps a catalog in a table of its own SQLite database, and watches
//! it for changes.
//!
//! ```sh
//! cargo run -p filbert --features sqlite --example sqlite_service -- data/a 127.0.0.1:5701
//! cargo run -p filbert --features sqlite --example sqlite_service -- data/b 127.0.0.1:5702 127.0.0.1:5701
//! filbert catalog put datasets doi:10.5063/F1 '{"title": "Arctic soil cores"}'
//! ```
//!
//! Both print the change, and both have the row. Ctrl-C stops one; it is healed when it returns.

use std::{env, error::Error, fs, path::Path};

use filbert::{
    CatalogEvent, Config, ErrorKind, Grid,
    store::{SqliteStore, SqliteTable},
};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Dataset {
    title: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let args = Vec::from_iter(env::args().skip(1));
    let [directory, listen, join @ ..] = &args[..] else { return Err("usage: DIRECTORY LISTEN [JOIN]...".into()) };
    fs::create_dir_all(directory)?;
    let path = Path::new(directory).join("service.db");

    // The table is the service's, and any rows that it has already are adopted.
    let database = Connection::open(&path)?;
    database
        .execute("CREATE TABLE IF NOT EXISTS datasets (doi TEXT PRIMARY KEY, metadata TEXT, revision INTEGER)", [])?;
    let store =
        SqliteStore::open(&path, SqliteTable::new("datasets").id("doi").record("metadata").version("revision"))?;
    let rows = || database.query_row("SELECT count(*) FROM datasets", [], |row| row.get::<_, i64>(0));

    let config = Config::new().listen(listen).join(join).data_dir(directory).store("datasets", store);
    let grid = Grid::start(config).await?;
    let mut changes = grid.catalog::<Dataset>("datasets").watch().await?;
    println!("watching at {}, with {} rows", grid.address(), rows()?);

    let mut interrupted = std::pin::pin!(tokio::signal::ctrl_c());
    while let Some(change) = tokio::select! { change = changes.next() => change, _ = &mut interrupted => None } {
        match change {
            Ok(CatalogEvent::Put { id, record }) => println!("{id} is now \"{}\"; {} rows", record.title, rows()?),
            Ok(CatalogEvent::Removed { id }) => println!("{id} is gone; {} rows", rows()?),
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::Gap => println!("missed some changes; the table has them all"),
            Err(error) => eprintln!("{error}"),
        }
    }
    grid.shutdown().await;
    Ok(())
}
