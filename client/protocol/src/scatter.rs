//! Requests that span partitions: how one is cut into parts, and how the parts' replies become one again.
//!
//! The SDK does this for a map's batches, so that each part goes straight to its owner. A member does it for
//! whatever reaches it whole.

use crate::{Data, Error, MapOp, Merge, MultiMapOp, PartitionId, Reply, Request, Result, Route, SetOp};

/// Makes one reply of the replies to a request's parts.
#[derive(Clone, Copy, Debug)]
pub struct Gather {
    merge: Merge,
    is_read: bool,
}

impl Request {
    /// Cuts the request into one part for each partition that it concerns.
    ///
    /// # Errors
    /// The request's [`Route`] is neither a batch nor every partition.
    pub fn scatter(self) -> Result<(Gather, Vec<(PartitionId, Self)>)> {
        let not_scattered = || Error::invalid("this request does not span partitions");
        let route = self.describe().route;
        let (Route::Batch(merge) | Route::EveryPartition(merge)) = route else { return Err(not_scattered()) };
        let is_for_all = matches!(route, Route::EveryPartition(_));
        let gather = Gather { merge, is_read: self.is_read() };
        let parts = match self {
            Self::Map(name, MapOp::GetAll { keys }) => {
                parts(keys, |key| key, |keys| Self::Map(name.clone(), MapOp::GetAll { keys }))
            }
            Self::Map(name, MapOp::PutAll { entries }) => {
                parts(entries, |(key, _)| key, |entries| Self::Map(name.clone(), MapOp::PutAll { entries }))
            }
            Self::MultiMap(name, MultiMapOp::PutAll { entries }) => {
                parts(entries, |(key, _)| key, |entries| Self::MultiMap(name.clone(), MultiMapOp::PutAll { entries }))
            }
            Self::Set(name, SetOp::AddAll { items }) => {
                parts(items, |item| item, |items| Self::Set(name.clone(), SetOp::AddAll { items }))
            }
            Self::Set(name, SetOp::RemoveAll { items }) => {
                parts(items, |item| item, |items| Self::Set(name.clone(), SetOp::RemoveAll { items }))
            }
            Self::Set(name, SetOp::ContainsAll { items }) => {
                parts(items, |item| item, |items| Self::Set(name.clone(), SetOp::ContainsAll { items }))
            }
            Self::Set(name, SetOp::RetainAll { items }) => {
                // Every partition gets a part, since one with nothing to retain has the most to remove.
                let mut retained = vec![Vec::new(); PartitionId::COUNT];
                items.into_iter().for_each(|item| retained[PartitionId::of(&item).index()].push(item));
                let part = |items| Self::Set(name.clone(), SetOp::RetainAll { items });
                PartitionId::all().zip(retained.into_iter().map(part)).collect()
            }
            whole if is_for_all => PartitionId::all().map(|partition| (partition, whole.clone())).collect(),
            _ => return Err(not_scattered()),
        };
        Ok((gather, parts))
    }
}

fn parts<T>(items: Vec<T>, key: fn(&T) -> &Data, part: impl Fn(Vec<T>) -> Request) -> Vec<(PartitionId, Request)> {
    PartitionId::group(items, key).map(|(partition, items)| (partition, part(items))).collect()
}

impl Gather {
    /// The reply to the whole request. If only some parts of a write failed, its outcome is unknown.
    pub fn combine(self, results: Vec<Result<Reply>>) -> Result<Reply> {
        if !self.is_read
            && let Some(error) = Error::of_parts(&results)
        {
            return Err(error);
        }
        let mut whole = match self.merge {
            Merge::Done => Reply::Done,
            Merge::Any => Reply::Flag(false),
            Merge::All => Reply::Flag(true),
            Merge::Sum => Reply::Count(0),
            Merge::Values => Reply::Values(Vec::new()),
            Merge::Entries => Reply::Entries(Vec::new()),
        };
        for result in results {
            match (&mut whole, result?) {
                (Reply::Flag(whole), Reply::Flag(part)) if self.merge == Merge::All => *whole &= part,
                (Reply::Flag(whole), Reply::Flag(part)) => *whole |= part,
                (Reply::Count(whole), Reply::Count(part)) => *whole = whole.saturating_add(part),
                (Reply::Values(whole), Reply::Values(part)) => whole.extend(part),
                (Reply::Entries(whole), Reply::Entries(part)) => whole.extend(part),
                (Reply::Done, Reply::Done) => {}
                _ => return Err(Error::outcome_unknown("a partition's reply does not fit the request")),
            }
        }
        Ok(whole)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn a_write_that_only_some_partitions_took_is_never_called_not_applied() {
        let outcome = |op, results| Request::Map("m".into(), op).scatter().unwrap().0.combine(results).unwrap_err();
        let refused = || Err(Error::unavailable("moving"));
        assert_eq!(outcome(MapOp::Clear, vec![Ok(Reply::Done), refused()]).kind(), ErrorKind::OutcomeUnknown);
        assert_eq!(outcome(MapOp::Clear, vec![refused(), refused()]).kind(), ErrorKind::Unavailable);
        assert_eq!(outcome(MapOp::Size, vec![Ok(Reply::Count(1)), refused()]).kind(), ErrorKind::Unavailable);
    }

    #[test]
    fn a_batch_keeps_its_order_within_each_partition() {
        let entry = |key: &str, value: &str| (Data::from(key), Data::from(value));
        let put_all = |entries| Request::Map("m".into(), MapOp::PutAll { entries });
        let (_, parts) = put_all(vec![entry("a", "1"), entry("abc", "2"), entry("a", "3")]).scatter().unwrap();
        let expected = [
            (PartitionId::of_text("abc"), put_all(vec![entry("abc", "2")])),
            (PartitionId::of_text("a"), put_all(vec![entry("a", "1"), entry("a", "3")])),
        ];
        assert_eq!(parts, expected);
    }

    #[test]
    fn a_request_for_one_key_is_not_sent_to_every_partition() {
        let get = Request::Map("m".into(), MapOp::Get { key: "a".into() });
        assert_eq!(get.scatter().unwrap_err().kind(), ErrorKind::Invalid);
    }
}
