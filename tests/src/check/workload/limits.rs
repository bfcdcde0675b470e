//! One partition of each of two maps that are at their limit: one refuses, and one evicts.

use filbert::{Client, ErrorKind, Result};
use filbert_protocol::{Cursor, MapOp, PartitionId, Plain, Reply, Request};

use super::Worker;
use crate::check::{
    history::Value,
    objects::{Deed, Object, Seen, sorted},
};

pub(super) const REFUSING: &str = "checked-refusing";
pub(super) const EVICTING: &str = "checked-evicting";
/// The limit of each map. All its keys are in one partition, whose primary must borrow the other members' quotas.
const ROOM: Value = 3;

/// What [`Feature::Limits`](super::Feature::Limits) needs of every member.
pub const LIMITS: [(&str, &str); 3] = [
    ("structure.checked-refusing.max-entries", "3"),
    ("structure.checked-evicting.max-entries", "3"),
    ("structure.checked-evicting.eviction", "lru"),
];

impl Worker {
    pub(super) async fn use_a_limit(&mut self) {
        let (value, choice) = (self.history.fresh_value(), self.rng.u32(..8));
        let client = &self.client;
        match choice {
            0..3 => self.note((Object::RefusingMap, Deed::Admit(value, ROOM)), admit(client, value)).await,
            3 => {
                let mut held = Vec::new();
                let look = async { entries(client, REFUSING).await.inspect(|seen| held.clone_from(seen)) };
                self.note((Object::RefusingMap, Deed::Look), look).await;
                let Some(&oldest) = held.first() else { return };
                self.note((Object::RefusingMap, Deed::Remove(oldest)), remove(client, oldest)).await;
            }
            4..6 => {
                let write = async { set(client, EVICTING, value).await.map(|()| Vec::new()) };
                self.note((Object::EvictingMap, Deed::Push(value)), write).await;
            }
            _ => self.note((Object::EvictingMap, Deed::Survivors(ROOM)), entries(client, EVICTING)).await,
        }
    }
}

async fn admit(client: &Client, value: Value) -> Result<Seen> {
    match set(client, REFUSING, value).await {
        Err(error) if error.kind() == ErrorKind::Full => Ok(Vec::new()),
        result => result.map(|()| vec![1]),
    }
}

async fn set(client: &Client, map: &str, value: Value) -> Result<()> {
    client.map::<String, String>(map).set(&key(map, value), &value.to_string()).await
}

async fn remove(client: &Client, value: Value) -> Result<Seen> {
    let old = client.map::<String, String>(REFUSING).remove(&key(REFUSING, value)).await?;
    Ok(Vec::from_iter(old.map(|_| value)))
}

/// The values in the map's one partition, at one moment.
pub(super) async fn entries(client: &Client, map: &str) -> Result<Seen> {
    let scan = MapOp::Scan { partition: PartitionId::of_name(map), cursor: Cursor::START, limit: 100 };
    let reply = client.backend().call(Request::Map(map.into(), scan)).await?;
    let Reply::EntryPage(_, entries) = reply else { panic!("a scan was answered with {reply:?}") };
    let values = entries.iter().map(|(_, value)| match value.plain() {
        Some(Plain::Text(number)) => number.parse().expect("a number was written"),
        _ => panic!("nobody wrote {value:?}"),
    });
    Ok(sorted(values.collect()))
}

/// A key of the value's own, in the map's one partition.
fn key(map: &str, value: Value) -> String {
    let partition = PartitionId::of_name(map);
    let mut keys = (0_u32..).map(|attempt| format!("{value}-{attempt}"));
    keys.find(|key| PartitionId::of_text(key) == partition).expect("one in 271 fits")
}
