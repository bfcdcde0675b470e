//! Requests that span partitions: how each is cut up, and how the parts' replies are put together.

use std::collections::BTreeMap;

use filbert_protocol::{Data, Error, MapOp, MultiMapOp as Multi, PartitionId, Reply, Request, Result, SetOp};

/// How to make one reply of many.
pub(super) struct Gather {
    /// The reply if there are no parts. A flag that starts true means "all", and otherwise "any".
    empty: Reply,
    read: bool,
}

pub(super) fn split(request: Request) -> (Gather, Vec<(PartitionId, Request)>) {
    let empty = match &request {
        Request::Map(_, MapOp::GetAll { .. }) | Request::MultiMap(_, Multi::Entries) => Reply::Entries(Vec::new()),
        Request::MultiMap(_, Multi::Keys | Multi::Values) | Request::Set(_, SetOp::Items) => Reply::Values(Vec::new()),
        Request::Map(_, MapOp::Size | MapOp::Clear | MapOp::EvictAll)
        | Request::MultiMap(_, Multi::Size | Multi::Clear)
        | Request::Set(_, SetOp::Size) => Reply::Count(0),
        Request::Map(_, MapOp::IsEmpty) | Request::Set(_, SetOp::IsEmpty | SetOp::ContainsAll { .. }) => {
            Reply::Flag(true)
        }
        Request::Map(_, MapOp::PutAll { .. })
        | Request::MultiMap(_, Multi::PutAll { .. })
        | Request::Set(_, SetOp::Clear) => Reply::Done,
        _ => Reply::Flag(false),
    };
    let gather = Gather { empty, read: request.is_read() };
    let set = |name: filbert_protocol::Name, groups: BTreeMap<_, _>, op: fn(Vec<Data>) -> SetOp| {
        groups.into_iter().map(|(partition, items)| (partition, Request::Set(name.clone(), op(items)))).collect()
    };
    let parts = match request {
        Request::Map(name, MapOp::GetAll { keys }) => {
            let part = |(partition, keys)| (partition, Request::Map(name.clone(), MapOp::GetAll { keys }));
            group(keys, |key| key).into_iter().map(part).collect()
        }
        Request::Map(name, MapOp::PutAll { entries }) => {
            let part = |(partition, entries)| (partition, Request::Map(name.clone(), MapOp::PutAll { entries }));
            group(entries, |(key, _)| key).into_iter().map(part).collect()
        }
        Request::MultiMap(name, Multi::PutAll { entries }) => {
            let part = |(partition, entries)| (partition, Request::MultiMap(name.clone(), Multi::PutAll { entries }));
            group(entries, |(key, _)| key).into_iter().map(part).collect()
        }
        Request::Set(name, SetOp::AddAll { items }) => {
            set(name, group(items, |item| item), |items| SetOp::AddAll { items })
        }
        Request::Set(name, SetOp::RemoveAll { items }) => {
            set(name, group(items, |item| item), |items| SetOp::RemoveAll { items })
        }
        Request::Set(name, SetOp::ContainsAll { items }) => {
            set(name, group(items, |item| item), |items| SetOp::ContainsAll { items })
        }
        Request::Set(name, SetOp::RetainAll { items }) => {
            // A partition with nothing to retain has the most to remove.
            let mut groups = group(items, |item| item);
            PartitionId::all().for_each(|partition| _ = groups.entry(partition).or_default());
            set(name, groups, |items| SetOp::RetainAll { items })
        }
        whole => PartitionId::all().map(|partition| (partition, whole.clone())).collect(),
    };
    (gather, parts)
}

pub(super) fn group<T>(items: Vec<T>, key: fn(&T) -> &Data) -> BTreeMap<PartitionId, Vec<T>> {
    let mut groups = BTreeMap::<_, Vec<T>>::new();
    items.into_iter().for_each(|item| groups.entry(PartitionId::of(key(&item))).or_default().push(item));
    groups
}

impl Gather {
    pub(super) fn combine(self, results: Vec<Result<Reply>>) -> Result<Reply> {
        if !self.read
            && let Some(error) = Error::of_parts(&results)
        {
            return Err(error);
        }
        let all = self.empty == Reply::Flag(true);
        let mut whole = self.empty;
        for result in results {
            match (&mut whole, result?) {
                (Reply::Flag(whole), Reply::Flag(part)) => *whole = if all { *whole && part } else { *whole || part },
                (Reply::Count(whole), Reply::Count(part)) => *whole = whole.saturating_add(part),
                (Reply::Values(whole), Reply::Values(part)) => whole.extend(part),
                (Reply::Entries(whole), Reply::Entries(part)) => whole.extend(part),
                (Reply::Done, Reply::Done) => {}
                _ => return Err(super::misfit()),
            }
        }
        Ok(whole)
    }
}

#[cfg(test)]
mod tests {
    use filbert_protocol::ErrorKind;

    use super::*;

    #[test]
    fn a_write_that_only_some_partitions_took_is_never_called_not_applied() {
        let outcome = |request, results| split(request).0.combine(results).unwrap_err().kind();
        let (clear, refused) = (|| Request::Map("m".into(), MapOp::Clear), || Err(Error::unavailable("moving")));
        assert_eq!(outcome(clear(), vec![Ok(Reply::Done), refused()]), ErrorKind::OutcomeUnknown);
        assert_eq!(outcome(clear(), vec![refused(), refused()]), ErrorKind::Unavailable);
        assert_eq!(
            outcome(Request::Map("m".into(), MapOp::Size), vec![Ok(Reply::Count(1)), refused()]),
            ErrorKind::Unavailable
        );
    }
}
