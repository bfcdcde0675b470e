//! The loser of a conflict is kept as a record, under an id that no user can have. So it merges,
//! heals and is deleted as any other does.
//!
//! That id is made of the loser's own id and stamp, so keepers that each find the same conflict
//! make the same record.

use filbert_protocol::{Data, StoredConflict, codec};

use super::{
    record::{Id, Record},
    version::Stamp,
};

const MARK: char = '\0';

pub(super) fn is_conflict(id: &str) -> bool {
    id.starts_with(MARK)
}

/// How the ids of the conflicts of this id begin, or those of all.
pub(super) fn prefix(of: Option<&str>) -> String {
    of.map_or(MARK.into(), |id| format!("{MARK}{id}{MARK}"))
}

pub(super) fn id(of: &str, key: &str) -> Id {
    (prefix(Some(of)) + key).into()
}

pub(super) fn id_of_loser(of: &str, stamp: Stamp) -> Id {
    id(of, &format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&codec::encode(&stamp))))
}

/// The id and the key.
pub(super) fn parts(id: &str) -> Option<(&str, &str)> {
    id.strip_prefix(MARK)?.split_once(MARK)
}

pub(super) fn keep(loser: Record) -> Record {
    // A delete that lost needs some content, or it would read as a conflict that is resolved.
    let body = loser.body.unwrap_or(Data::from_bytes(&[]));
    Record {
        id: id_of_loser(&loser.id, loser.version.stamp),
        version: loser.version.with_content(&body),
        body: Some(body),
    }
}

/// What the loser held. `None` was a delete.
pub(super) fn content(body: Data) -> Option<Data> {
    (body.size() > 0).then_some(body)
}

pub(super) fn describe(Record { id, version, body }: Record) -> Option<StoredConflict> {
    let (of, key) = parts(&id)?;
    let (version, time) = (version.stamp.own, version.stamp.time);
    Some(StoredConflict { id: of.into(), key: key.into(), version, time, record: content(body?) })
}
