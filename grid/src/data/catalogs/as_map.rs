//! The map named `catalog:NAME`, through which a stock client uses a catalog. Its queries are in [`search`](super::search).

use std::time::Duration;

use filbert_catalog::Place;
use filbert_protocol::{
    CatalogOp, Cursor, Data, Error, ErrorKind, IdRange, MapOp, Name, PartitionId, Plain, Precondition, Reply, Request,
    Result, StoredRecord, Structure,
};
use tokio::time::Instant;

use super::{Catalogs, serve::MAX_PAGE};

/// One catalog, for the length of one request.
struct AsMap<'a> {
    catalogs: &'a Catalogs,
    name: Name,
    max_wait: Duration,
}

impl Catalogs {
    pub(crate) async fn execute_as_map(&self, request: Request, max_wait: Duration) -> Result<Reply> {
        let Request::Map(map, op) = request else { return Err(unsupported()) };
        let name = Name::from(Structure::catalog_behind(&map).ok_or_else(unsupported)?);
        self.check(&name)?;
        AsMap { catalogs: self, name, max_wait }.execute(op).await
    }
}

impl AsMap<'_> {
    async fn execute(&self, op: MapOp) -> Result<Reply> {
        match op {
            MapOp::Get { key } => self.get(&key).await.map(Reply::Value),
            MapOp::ContainsKey { key } => self.get(&key).await.map(|record| Reply::Flag(record.is_some())),
            MapOp::Put { key, value, ttl: None, max_idle: None, .. } => self.swap(key, Some(value)).await,
            MapOp::Set { key, value, ttl: None, max_idle: None, .. } => self.write(vec![(key, Some(value))]).await,
            MapOp::PutAll { entries } => {
                self.write(entries.into_iter().map(|(key, value)| (key, Some(value))).collect()).await
            }
            MapOp::Remove { key, .. } => self.swap(key, None).await,
            MapOp::Delete { key, .. } => {
                // Callers ignore the flag, so a keeper that cannot tell whether the id exists deletes it all the same.
                let old =
                    self.catalogs.execute(self.name.clone(), CatalogOp::Get { id: id(&key)? }, Duration::ZERO).await;
                let may_exist = !matches!(old, Ok(Reply::Value(None)));
                self.write(vec![(key, None)]).await.map(|_| Reply::Flag(may_exist))
            }
            MapOp::PutIfAbsent { key, value, ttl: None, max_idle: None, .. } => {
                self.swap_if(&key, Some(value), |old| old.is_none()).await.map(Reply::Value)
            }
            MapOp::Replace { key, value, .. } => {
                self.swap_if(&key, Some(value), |old| old.is_some()).await.map(Reply::Value)
            }
            MapOp::CompareAndSet { key, expected, value, .. } => {
                self.compare_and_swap(&key, expected, Some(value)).await
            }
            MapOp::CompareAndRemove { key, expected, .. } => self.compare_and_swap(&key, expected, None).await,
            MapOp::GetAll { keys } => {
                let ids = keys.iter().map(id).collect::<Result<Vec<_>>>()?;
                let mut records = Vec::new();
                while records.len() < ids.len() {
                    let ids = ids[records.len()..].iter().take(MAX_PAGE as usize);
                    records.extend(self.read(ids.cloned().collect()).await?);
                }
                Ok(Reply::Entries(records.into_iter().filter_map(entry).collect()))
            }
            MapOp::Scan { partition, cursor, limit } => {
                self.scan(partition, cursor, limit).await.map(|(next, entries)| Reply::EntryPage(next, entries))
            }
            MapOp::ScanKeys { partition, cursor, limit } => {
                let (next, entries) = self.scan(partition, cursor, limit).await?;
                Ok(Reply::ItemPage(next, entries.into_iter().map(|(key, _)| key).collect()))
            }
            MapOp::ContainsValue { value } => self.contains(&value).await.map(Reply::Flag),
            MapOp::Size => self.catalogs.len(&self.name, self.max_wait).await.map(Reply::Count),
            MapOp::IsEmpty => self.catalogs.len(&self.name, self.max_wait).await.map(|size| Reply::Flag(size == 0)),
            _ => Err(unsupported()),
        }
    }

    async fn call(&self, op: CatalogOp) -> Result<Reply> {
        self.catalogs.execute(self.name.clone(), op, self.max_wait).await
    }

    async fn get(&self, key: &Data) -> Result<Option<Data>> {
        let Reply::Value(record) = self.call(CatalogOp::Get { id: id(key)? }).await? else { return Err(unsupported()) };
        Ok(record.as_ref().map(Data::without_content_type))
    }

    async fn read(&self, ids: Vec<String>) -> Result<Vec<StoredRecord>> {
        let Reply::RecordPage(page) = self.call(CatalogOp::Read { ids }).await? else { return Err(unsupported()) };
        Ok(page.records)
    }

    async fn write(&self, changes: Vec<(Data, Option<Data>)>) -> Result<Reply> {
        let changes = changes.into_iter().map(|(key, record)| Ok((id(&key)?, record))).collect::<Result<_>>()?;
        self.call(CatalogOp::Write { changes }).await.map(|_| Reply::Done)
    }

    /// The old record is read first, and is not atomic with the write.
    async fn swap(&self, key: Data, record: Option<Data>) -> Result<Reply> {
        let old = self.get(&key).await?;
        self.write(vec![(key, record)]).await.map(|_| Reply::Value(old))
    }

    async fn compare_and_swap(&self, key: &Data, expected: Data, record: Option<Data>) -> Result<Reply> {
        let old = self.swap_if(key, record, |old| old == Some(&expected)).await?;
        Ok(Reply::Flag(old == Some(expected)))
    }

    /// Writes if the old record `fits`, on the condition that it is still there. Either way it returns the old record.
    async fn swap_if(
        &self,
        key: &Data,
        record: Option<Data>,
        fits: impl Fn(Option<&Data>) -> bool,
    ) -> Result<Option<Data>> {
        let id = id(key)?;
        let deadline = Instant::now() + self.max_wait;
        loop {
            let held = self.read(vec![id.clone()]).await?.pop().unwrap_or_default();
            let old = held.record.as_ref().map(Data::without_content_type);
            if !fits(old.as_ref()) {
                return Ok(old);
            }
            let precondition =
                if old.is_some() { Precondition::Revision(vec![held.revision]) } else { Precondition::Absent };
            match self.call(CatalogOp::WriteIf { id: id.clone(), record: record.clone(), precondition }).await {
                Err(error) if error.kind() != ErrorKind::PreconditionFailed => return Err(error),
                Err(_) if Instant::now() >= deadline => {
                    return Err(Error::unavailable("others keep writing the record"));
                }
                Err(_) => {}
                Ok(_) => return Ok(old),
            }
        }
    }

    /// Clients take an empty page for the end.
    async fn scan(
        &self,
        partition: PartitionId,
        cursor: Cursor,
        limit: u32,
    ) -> Result<(Option<Cursor>, Vec<(Data, Data)>)> {
        let Some(keeper) = self.catalogs.current_keeper(&self.name, self.max_wait).await? else {
            return Ok((None, Vec::new()));
        };
        // A cursor counts down.
        let mut from = Place { partition, within: Cursor::START.index.saturating_sub(cursor.index) };
        loop {
            match keeper.list_partition(from, limit.min(MAX_PAGE) as usize).await? {
                (records, Some(next)) if records.is_empty() => from = next,
                (records, next) => {
                    let next = next.map(|next| Cursor::at(Cursor::START.index - next.within));
                    return Ok((next, records.into_iter().filter_map(entry).collect()));
                }
            }
        }
    }

    async fn contains(&self, value: &Data) -> Result<bool> {
        let mut range = IdRange::default();
        loop {
            let page = self.catalogs.list_records(&self.name, range.clone(), None, 1000, self.max_wait).await?;
            let is_there = page.records.into_iter().filter_map(entry).any(|(_, record)| record == *value);
            if is_there || !page.has_more {
                return Ok(is_there);
            }
            range.from = page.next;
        }
    }
}

fn entry(StoredRecord { id, record, .. }: StoredRecord) -> Option<(Data, Data)> {
    Some((Data::from(&*id), record?.without_content_type()))
}

fn id(key: &Data) -> Result<String> {
    match key.plain() {
        Some(Plain::Text(id)) => Ok(id.into()),
        _ => Err(Error::invalid(format!("a catalog's ids are strings, and {key:?} is not one"))),
    }
}

fn unsupported() -> Error {
    Error::missing_feature("this call on a catalog")
}
