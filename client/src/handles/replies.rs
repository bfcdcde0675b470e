//! Takes out of a reply the part that its caller expects, and decodes the values in it.

use std::ops::Range;

use filbert_protocol::*;

use super::lease::Terms;
use crate::{Value, encoding::decode};

pub(super) struct CounterValue(pub(super) i64);

/// The part of a reply that a caller expects.
pub(crate) trait FromReply: Sized {
    fn from_reply(reply: Reply) -> Result<Self>;
}

macro_rules! from_reply {
    ($($pattern:pat => $output:ty = $value:expr;)*) => {$(
        impl FromReply for $output {
            fn from_reply(reply: Reply) -> Result<Self> {
                match reply {
                    $pattern => Ok($value),
                    _ => Err(unexpected_reply()),
                }
            }
        }
    )*};
}

from_reply! {
    Reply::Done => () = ();
    Reply::Flag(flag) => bool = flag;
    Reply::Count(count) => u64 = count;
    Reply::Int(number) => i32 = number;
    Reply::Long(number) => i64 = number;
    Reply::CounterValue(count) => CounterValue = CounterValue(count);
    Reply::Ids(first, count) => Range<i64> = first..first.saturating_add(count.into());
    Reply::Values(values) => Vec<Data> = values;
    Reply::RingItems(items, next) => (Vec<Data>, i64) = (items, next);
    Reply::View(view) => Option<EntryView> = view.map(|view| *view);
    Reply::Found(found) => Found = *found;
    Reply::Tenancy(id, lease, period) => (TenancyId, Terms) = (id, Terms { lease, renew_every: period });
    Reply::Ownership(hold) => Option<Ownership> = hold;
    Reply::Value(value) => Option<Data> = value;
    Reply::Entries(entries) => Vec<(Data, Data)> = entries;
    Reply::EntryPage(next, entries) => (Option<Cursor>, Vec<(Data, Data)>) = (next, entries);
    Reply::ItemPage(next, items) => (Option<Cursor>, Vec<Data>) = (next, items);
    Reply::Transaction(id) => TransactionId = id;
    Reply::Sql(page) => SqlPage = *page;
    Reply::Token(token) => Option<FencingToken> = token;
    Reply::Receipt(receipt) => Receipt = receipt;
    Reply::Records(records) => Vec<(String, Data)> = records;
    Reply::Imported(imported) => Imported = imported;
    Reply::Conflicts(conflicts) => Vec<StoredConflict> = conflicts;
    Reply::RecordPage(page) => RecordPage = *page;
    Reply::Written(written) => Written = written;
    Reply::Reverted(reverted) => Reverted = *reverted;
    Reply::Sweep(sweep) => Sweep = sweep;
    Reply::CatalogStatus(status) => CatalogStatus = *status;
    Reply::Remotes(remotes) => Vec<RemoteStatus> = remotes;
    Reply::Keepers(keepers) => Vec<KeeperStatus> = keepers;
    Reply::Structures(structures) => Vec<Structure> = structures;
    Reply::Settings(settings) => Vec<Setting> = settings;
    Reply::Load(members) => Vec<MemberLoad> = members;
    Reply::Moves(moves) => Vec<Move> = moves;
    Reply::Partitions(table) => Vec<PartitionStatus> = table;
    Reply::Status(status) => Status = *status;
}

pub(super) fn unexpected_reply() -> Error {
    Error::outcome_unknown("the reply does not fit the request")
}

pub(super) fn decode_optional<T: Value>(data: Option<Data>) -> Result<Option<T>> {
    data.as_ref().map(decode).transpose()
}

pub(super) fn decode_present<T: Value>(data: Option<Data>) -> Result<T> {
    decode(&data.ok_or_else(unexpected_reply)?)
}

pub(super) fn decode_all<T: Value>(data: Vec<Data>) -> Result<Vec<T>> {
    data.iter().map(decode).collect()
}

pub(super) fn decode_entries<K: Value, V: Value>(entries: Vec<(Data, Data)>) -> Result<Vec<(K, V)>> {
    entries.iter().map(|(key, value)| Ok((decode(key)?, decode(value)?))).collect()
}
