//! Queries and indexes on a map. The predicates are built in [`crate::query`].

use std::{fmt, marker::PhantomData};

use filbert_protocol::{Data, Found, IndexKind, IndexSpec, Kind, QueryOp, Request, Result, Structure, Subscription};

use super::{Map, MapEvent};
use crate::{
    Events, Value,
    handles::{Named, decode_all, decode_entries, decode_optional, unexpected_reply},
    query::{self, Aggregate, Predicate},
};

impl<K: Value, V: Value> Map<K, V> {
    /// The entries that a predicate admits.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
    /// # #[derive(serde::Serialize, serde::Deserialize)] struct Person;
    /// # let people = client.map::<u64, Person>("people");
    /// use filbert_client::query::field;
    ///
    /// people.add_hash_index("city").await?;
    /// let adults = people.matching(&(field("city").eq("Oslo") & field("age").ge(18))).values().await?;
    /// # Ok(()) }
    /// ```
    pub fn matching(&self, predicate: &Predicate) -> Matching<K, V> {
        Matching { named: self.named.clone(), filter: predicate.to_data(), types: PhantomData }
    }

    /// Speeds up queries that test an attribute for equality. The index lasts until the map is destroyed.
    pub async fn add_hash_index(&self, attribute: &str) -> Result<()> {
        self.add_index(attribute, IndexKind::Hash).await
    }

    /// Like [`add_hash_index`](Self::add_hash_index), but it speeds up ranges too, and takes more memory.
    pub async fn add_sorted_index(&self, attribute: &str) -> Result<()> {
        self.add_index(attribute, IndexKind::Sorted).await
    }

    async fn add_index(&self, attribute: &str, kind: IndexKind) -> Result<()> {
        let index = IndexSpec { attributes: vec![attribute.into()], kind };
        self.named.call(Request::Query, QueryOp::AddIndex { index }).await
    }
}

/// The entries of a [`Map`] that a predicate admits. Each call runs the query anew.
///
/// A query sees each entry as it was at some moment during the call, and not all at the same one.
#[must_use = "a query does nothing until it is asked for something"]
pub struct Matching<K, V> {
    named: Named,
    filter: Result<Data>,
    types: PhantomData<fn() -> (K, V)>,
}

impl<K: Value, V: Value> Matching<K, V> {
    /// Their keys, in no useful order.
    pub async fn keys(&self) -> Result<Vec<K>> {
        let Found::Values(keys) = self.find(|filter| QueryOp::Keys { filter }).await? else {
            return Err(unexpected_reply());
        };
        decode_all(keys)
    }

    /// Their values.
    pub async fn values(&self) -> Result<Vec<V>> {
        let Found::Values(values) = self.find(|filter| QueryOp::Values { filter }).await? else {
            return Err(unexpected_reply());
        };
        decode_all(values)
    }

    /// The entries.
    pub async fn entries(&self) -> Result<Vec<(K, V)>> {
        let Found::Entries(found) = self.find(|filter| QueryOp::Entries { filter }).await? else {
            return Err(unexpected_reply());
        };
        decode_entries(found)
    }

    /// One attribute of each, if it has that.
    pub async fn project<T: Value>(&self, attribute: &str) -> Result<Vec<Option<T>>> {
        match self.find(|filter| QueryOp::Project { projection: query::projection(attribute), filter }).await? {
            Found::Projected(parts) => parts.into_iter().map(decode_optional).collect(),
            _ => Err(unexpected_reply()),
        }
    }

    /// Aggregates them on the members, so that only the result travels.
    pub async fn aggregate<R>(&self, aggregate: &Aggregate<R>) -> Result<R> {
        let aggregator = aggregate.to_data()?;
        match self.find(|filter| QueryOp::Aggregate { aggregator, filter }).await? {
            Found::Aggregate(value) => aggregate.read(value),
            _ => Err(unexpected_reply()),
        }
    }

    /// Removes them, except any that are locked or change meanwhile.
    pub async fn remove(&self) -> Result<()> {
        self.named.call(Request::Query, QueryOp::Remove { filter: self.filter.clone()? }).await
    }

    /// Every change from now on whose new value, or for a removal whose old one, the predicate admits.
    pub async fn watch(&self) -> Result<Events<MapEvent<K, V>>> {
        let all = Subscription::to(Structure::new(Kind::Map, &self.named.name));
        super::watch(&self.named, Subscription { filter: Some(self.filter.clone()?), ..all }).await
    }

    async fn find(&self, op: impl FnOnce(Option<Data>) -> QueryOp) -> Result<Found> {
        self.named.call(Request::Query, op(Some(self.filter.clone()?))).await
    }
}

impl<K, V> fmt::Debug for Matching<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Matching").field(&self.named).finish()
    }
}
