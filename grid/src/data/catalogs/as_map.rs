//! The map named `catalog:NAME`, through which a stock client uses a catalog.

use std::time::Duration;

use filbert_protocol::{CatalogOp, Data, Error, MapOp, Name, Plain, Reply, Request, Result, Structure};

use super::Catalogs;

impl Catalogs {
    pub(crate) async fn execute_as_map(&self, request: Request, max_wait: Duration) -> Result<Reply> {
        let unsupported = || Error::missing_feature("this call on a catalog");
        let Request::Map(map, op) = request else { return Err(unsupported()) };
        let name = &Name::from(Structure::catalog_behind(&map).ok_or_else(unsupported)?);
        let get = async |key: &Data| match self.execute(name.clone(), CatalogOp::Get { id: id(key)? }, max_wait).await?
        {
            Reply::Value(record) => Ok(record),
            _ => Err(unsupported()),
        };
        let write = async |changes: Vec<(Data, Option<Data>)>| {
            let changes = changes.into_iter().map(|(key, record)| Ok((id(&key)?, record))).collect::<Result<_>>()?;
            self.execute(name.clone(), CatalogOp::Write { changes }, max_wait).await.map(|_| Reply::Done)
        };
        // The old record is read first. Catalogs have no atomic swap, as they have no one primary.
        let swap = async |key: Data, record: Option<Data>| {
            let old = get(&key).await?;
            write(vec![(key, record)]).await?;
            Ok(old)
        };
        match op {
            MapOp::Get { key } => get(&key).await.map(Reply::Value),
            MapOp::ContainsKey { key } => get(&key).await.map(|record| Reply::Flag(record.is_some())),
            MapOp::Put { key, value, ttl: None, max_idle: None, .. } => swap(key, Some(value)).await.map(Reply::Value),
            MapOp::Set { key, value, ttl: None, max_idle: None, .. } => write(vec![(key, Some(value))]).await,
            MapOp::PutAll { entries } => {
                write(entries.into_iter().map(|(key, value)| (key, Some(value))).collect()).await
            }
            MapOp::Remove { key, .. } => swap(key, None).await.map(Reply::Value),
            MapOp::Delete { key, .. } => {
                // Callers ignore the flag, so a keeper that cannot tell whether the id exists deletes it all the same.
                let old = self.execute(name.clone(), CatalogOp::Get { id: id(&key)? }, Duration::ZERO).await;
                let may_exist = !matches!(old, Ok(Reply::Value(None)));
                write(vec![(key, None)]).await.map(|_| Reply::Flag(may_exist))
            }
            MapOp::GetAll { keys } => {
                let mut entries = Vec::new();
                for key in keys {
                    entries.extend(get(&key).await?.map(|record| (key, record)));
                }
                Ok(Reply::Entries(entries))
            }
            MapOp::Size => self.len(name, max_wait).await.map(Reply::Count),
            MapOp::IsEmpty => self.len(name, max_wait).await.map(|size| Reply::Flag(size == 0)),
            _ => Err(unsupported()),
        }
    }
}

fn id(key: &Data) -> Result<String> {
    match key.plain() {
        Some(Plain::Text(id)) => Ok(id.into()),
        _ => Err(Error::invalid(format!("a catalog's ids are strings, and {key:?} is not one"))),
    }
}
