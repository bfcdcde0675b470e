//! What the catalog should hold, worked out from the demo's own writes and nothing else.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, RandomState},
};

use anyhow::{Result, bail, ensure};
use futures_util::{Stream, TryStreamExt};
use serde_json::value::RawValue;

use crate::datum::Json;

#[derive(Default)]
pub(super) struct Expected {
    records: BTreeMap<String, Fingerprint>,
    hasher: RandomState,
}

#[derive(PartialEq)]
struct Fingerprint {
    hash: u64,
    bytes: u64,
}

impl Expected {
    /// Notes a write, or with `None` a delete. The last change to each id should win.
    pub(super) fn note(&mut self, id: &str, record: Option<&RawValue>) {
        match record {
            Some(record) => self.records.insert(id.into(), self.fingerprint(record)),
            None => self.records.remove(id),
        };
    }

    pub(super) fn contains(&self, id: &str) -> bool {
        self.records.contains_key(id)
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = &String> {
        self.records.keys()
    }

    pub(super) fn records(&self) -> u64 {
        self.records.len() as u64
    }

    pub(super) fn bytes(&self) -> u64 {
        self.records.values().map(|record| record.bytes).sum()
    }

    /// Walks the stores in step, and fails at the first record that is not as expected in every one.
    pub(super) async fn compare(
        &self,
        stores: &mut [impl Stream<Item = filbert::Result<(String, Json)>> + Unpin],
    ) -> Result<()> {
        for (id, fingerprint) in &self.records {
            let mut first = None;
            for (store, member) in stores.iter_mut().zip(1..) {
                let record = match store.try_next().await? {
                    Some((found, record)) if found == *id => record,
                    Some((found, _)) if found < *id => bail!("member {member} should not have `{found}`"),
                    _ => bail!("member {member} lacks `{id}`"),
                };
                ensure!(self.fingerprint(&record) == *fingerprint, "member {member} has the wrong version of `{id}`");
                let first = first.get_or_insert_with(|| record.clone());
                ensure!(first.get() == record.get(), "members 1 and {member} differ on `{id}`");
            }
        }
        for (store, member) in stores.iter_mut().zip(1..) {
            if let Some((found, _)) = store.try_next().await? {
                bail!("member {member} should not have `{found}`");
            }
        }
        Ok(())
    }

    fn fingerprint(&self, record: &RawValue) -> Fingerprint {
        Fingerprint { hash: self.hasher.hash_one(record.get()), bytes: record.get().len() as u64 }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::stream;

    use super::*;

    async fn verdict(second: &[(&str, &str)]) -> Result<(), String> {
        let entry = |(id, json): &(&str, &str)| (id.to_string(), RawValue::from_string(json.to_string()).unwrap());
        let first = [("b", "1"), ("d", "2")];
        let mut expected = Expected::default();
        first.iter().map(entry).for_each(|(id, record)| expected.note(&id, Some(&record)));
        let mut stores = [&first[..], second].map(|store| stream::iter(store.iter().map(entry).map(Ok)));
        expected.compare(&mut stores).await.map_err(|error| error.to_string())
    }

    #[tokio::test]
    async fn every_kind_of_difference_is_found() {
        assert_eq!(verdict(&[("b", "1"), ("d", "2")]).await, Ok(()));
        assert_eq!(verdict(&[("d", "2")]).await.unwrap_err(), "member 2 lacks `b`");
        assert_eq!(verdict(&[("b", "1")]).await.unwrap_err(), "member 2 lacks `d`");
        assert_eq!(verdict(&[("b", "1"), ("d", "3")]).await.unwrap_err(), "member 2 has the wrong version of `d`");
        assert_eq!(verdict(&[("a", "0"), ("b", "1")]).await.unwrap_err(), "member 2 should not have `a`");
        assert_eq!(verdict(&[("b", "1"), ("d", "2"), ("e", "3")]).await.unwrap_err(), "member 2 should not have `e`");
    }
}
