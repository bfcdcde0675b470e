//! The system of record behind a map.

use std::marker::PhantomData;

use filbert_client::{
    Value,
    internal::{decode, encode},
};
use filbert_protocol::Data;
use futures_util::future::BoxFuture;

use super::CodeError;

/// Where a map's entries come from when it lacks them, and where its writes go; see
/// [`Grid::register_store`](crate::Grid::register_store).
///
/// After a failure a write may be given twice, so it must do no harm to repeat one.
pub trait MapStore<K, V>: Send + Sync + 'static {
    /// The value of a key, if there is one.
    fn load(&self, key: K) -> impl Future<Output = Result<Option<V>, CodeError>> + Send;

    /// Writes an entry.
    fn store(&self, key: K, value: V) -> impl Future<Output = Result<(), CodeError>> + Send;

    /// Deletes an entry. There may be none.
    fn delete(&self, key: K) -> impl Future<Output = Result<(), CodeError>> + Send;

    /// The keys with which the map is filled when it is first opened. By default there are none.
    fn keys(&self) -> impl Future<Output = Result<Vec<K>, CodeError>> + Send {
        async { Ok(Vec::new()) }
    }
}

type Reply<'a, T> = BoxFuture<'a, Result<T, CodeError>>;

pub(in crate::member) trait Erased: Send + Sync {
    fn load<'a>(&'a self, keys: &'a [Data]) -> Reply<'a, Vec<Option<Data>>>;
    fn keys(&self) -> Reply<'_, Vec<Option<Data>>>;
    fn store<'a>(&'a self, entries: &'a [(Data, Option<Data>)]) -> Reply<'a, ()>;
}

pub(in crate::member) struct Typed<S, K, V>(pub S, pub PhantomData<fn(K, V)>);

impl<S: MapStore<K, V>, K: Value, V: Value> Erased for Typed<S, K, V> {
    fn load<'a>(&'a self, keys: &'a [Data]) -> Reply<'a, Vec<Option<Data>>> {
        Box::pin(async move {
            let mut values = Vec::with_capacity(keys.len());
            for key in keys {
                values.push(self.0.load(decode(key)?).await?.map(|value| encode::<V>(&value)).transpose()?);
            }
            Ok(values)
        })
    }

    fn keys(&self) -> Reply<'_, Vec<Option<Data>>> {
        Box::pin(async { self.0.keys().await?.iter().map(|key| Ok(Some(encode::<K>(key)?))).collect() })
    }

    fn store<'a>(&'a self, entries: &'a [(Data, Option<Data>)]) -> Reply<'a, ()> {
        Box::pin(async move {
            for (key, value) in entries {
                match value {
                    Some(value) => self.0.store(decode(key)?, decode(value)?).await?,
                    None => self.0.delete(decode(key)?).await?,
                }
            }
            Ok(())
        })
    }
}
