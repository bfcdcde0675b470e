//! The loser of a conflict is kept as a record, under an id that no user can have. So it merges,
//! heals and is deleted as any other record does.
//!
//! That id is made of the loser's own id and stamp, so keepers that each find the same conflict
//! make the same record.

use filbert_protocol::{Data, StoredConflict};

use crate::{
    record::{Id, Record},
    version::Stamp,
};

const MARK: char = '\0';

pub(crate) fn is_conflict(id: &str) -> bool {
    id.starts_with(MARK)
}

/// The start that the ids of one id's conflicts have in common, or with `None` those of all conflicts.
pub(crate) fn prefix(of: Option<&str>) -> String {
    of.map_or(MARK.into(), |id| format!("{MARK}{id}{MARK}"))
}

pub(crate) fn id(of: &str, key: &str) -> Id {
    (prefix(Some(of)) + key).into()
}

pub(crate) fn id_of_loser(of: &str, stamp: Stamp) -> Id {
    id(of, &stamp.revision())
}

/// The user's id that a conflict is about, and the conflict's key.
pub(crate) fn parts(id: &str) -> Option<(&str, &str)> {
    id.strip_prefix(MARK)?.split_once(MARK)
}

/// The id to show to a user: for a conflict, the id that it is about.
pub(crate) fn user_id(id: &str) -> &str {
    parts(id).map_or(id, |(of, _)| of)
}

/// The record in which a loser is kept.
pub(crate) fn keep(loser: Record) -> Record {
    // A delete that lost needs some content, or it would read as a conflict that is resolved.
    let body = loser.body.unwrap_or(Data::from_bytes(&[]));
    Record {
        id: id_of_loser(&loser.id, loser.version.stamp),
        version: loser.version.with_content(&body),
        body: Some(body),
    }
}

/// What the loser held. `None` was a delete.
pub(crate) fn content(body: Data) -> Option<Data> {
    (body.size() > 0).then_some(body)
}

pub(crate) fn describe(Record { id, version, body }: Record, site: Option<String>) -> Option<StoredConflict> {
    let (of, key) = parts(&id)?;
    let Stamp { own, time, .. } = version.stamp;
    Some(StoredConflict { id: of.into(), key: key.into(), version: own, time, record: content(body?), site })
}
