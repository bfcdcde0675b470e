use std::{borrow::Borrow, marker::PhantomData};

use filbert_protocol::{CatalogOp, CatalogStatus, Data, Receipt, Request, Result};
use serde::Serialize;

use super::{FromReply, Iter, Named, PAGE, decode_optional, handle, in_batches};
use crate::{
    Value,
    encoding::{decode, encode},
};

/// Records by id, of which every member keeps a full durable copy.
///
/// The handle acts on one member's copy, and works while that member is cut off. Reads may be
/// stale. When members meet again they merge, and of two writes to one id the later stamp wins.
///
/// ```no_run
/// # use filbert_client::Receipt;
/// # async fn example(client: filbert_client::Client) -> filbert_client::Result<()> {
/// let titles = client.catalog::<String>("titles");
/// if titles.put("doi:10.5063/F1", "Arctic soil cores").await? == Receipt::Local {
///     println!("durable here; the others get it when this member reaches them");
/// }
/// # Ok(()) }
/// ```
pub struct Catalog<T> {
    named: Named,
    types: PhantomData<fn() -> T>,
}

handle!(Catalog<T>);

impl<T: Value> Catalog<T> {
    /// The record. If this member lacks one that the cluster knows, it is healed on the spot.
    pub async fn get(&self, id: &str) -> Result<Option<T>> {
        decode_optional(self.call(CatalogOp::Get { id: id.into() }).await?)
    }

    /// Stores a record durably, and shares it as far as it can.
    pub async fn put<Q: Serialize + ?Sized>(&self, id: &str, record: &Q) -> Result<Receipt>
    where
        T: Borrow<Q>,
    {
        self.write(vec![(id.into(), Some(encode::<T>(record)?))]).await
    }

    /// Stores many records. The receipt is the weakest of theirs.
    pub async fn put_all(&self, records: impl IntoIterator<Item = (String, T)>) -> Result<Receipt> {
        let changes = records.into_iter().map(|(id, record)| Ok((id, Some(encode::<T>(&record)?))));
        let changes = changes.collect::<Result<_>>()?;
        self.write(changes).await
    }

    /// Deletes a record. A tombstone stays, so that no stale copy can bring it back.
    pub async fn remove(&self, id: &str) -> Result<Receipt> {
        self.write(vec![(id.into(), None)]).await
    }

    /// Every record, in the order of the ids' bytes.
    pub fn iter(&self) -> Iter<(String, T)> {
        let catalog = self.clone();
        let page = move |after| {
            let catalog = catalog.clone();
            async move {
                let records: Vec<(String, Data)> = catalog.call(CatalogOp::Scan { after, limit: PAGE }).await?;
                Ok((records.last().map(|(id, _)| Some(id.clone())), records))
            }
        };
        Iter::paged(None, page, |(id, record)| Ok((id, decode(&record)?)))
    }

    /// How far this member's copy has merged.
    pub async fn status(&self) -> Result<CatalogStatus> {
        self.call(CatalogOp::Status).await
    }

    async fn write(&self, changes: Vec<(String, Option<Data>)>) -> Result<Receipt> {
        let size = |(id, record): &(String, Option<Data>)| id.len() + record.as_ref().map_or(0, Data::size);
        let receipts = in_batches(changes, size, |changes| self.call(CatalogOp::Write { changes })).await?;
        Ok(receipts.into_iter().min().unwrap_or(Receipt::Shared))
    }

    async fn call<R: FromReply>(&self, op: CatalogOp) -> Result<R> {
        self.named.call(Request::Catalog, op).await
    }
}
