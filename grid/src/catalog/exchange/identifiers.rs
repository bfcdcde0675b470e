use std::{collections::BTreeMap, ops::Bound};

use filbert_protocol::PartitionId;

use crate::{
    catalog::record::{Id, Stamp},
    reconcile::Digest,
};

/// The ids in one page of a list come to about this many bytes.
const PAGE_BYTES: usize = 1 << 20;

/// The master list: the newest stamp of each id, in the partitions that one owner has.
#[derive(Default)]
pub(in crate::catalog) struct IdentifierSet(BTreeMap<PartitionId, Part>);

struct Part {
    stamps: BTreeMap<Id, Stamp>,
    digest: Digest,
}

impl IdentifierSet {
    /// Takes on a partition, starting from what the owner's own store holds.
    pub(in crate::catalog) fn seed(&mut self, partition: PartitionId, entries: Vec<(Id, Stamp)>) {
        let mut digest = Digest::default();
        entries.iter().for_each(|(id, stamp)| digest.toggle(stamp.entry_hash(id)));
        self.0.insert(partition, Part { stamps: entries.into_iter().collect(), digest });
    }

    pub(super) fn owns(&self, partition: PartitionId) -> bool {
        self.0.contains_key(&partition)
    }

    pub(super) fn get(&self, id: &str) -> Option<Stamp> {
        self.0.get(&PartitionId::of_text(id))?.stamps.get(id).copied()
    }

    /// Lists a stamp if it is the newest, and says whether it was.
    pub(super) fn raise(&mut self, id: &Id, stamp: Stamp) -> bool {
        let Some(part) = self.0.get_mut(&PartitionId::of_text(id)) else { return false };
        let newest = part.stamps.get(id) < Some(&stamp);
        if newest {
            let old = part.stamps.insert(id.clone(), stamp);
            old.into_iter().chain([stamp]).for_each(|stamp| part.digest.toggle(stamp.entry_hash(id)));
        }
        newest
    }

    pub(in crate::catalog) fn differs(&self, partition: PartitionId, digest: Digest) -> bool {
        self.0.get(&partition).is_some_and(|part| part.digest != digest)
    }

    pub(in crate::catalog) fn page(&self, partition: PartitionId, after: Option<Id>) -> Vec<(Id, Stamp)> {
        let range = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let (entries, mut bytes) = (self.0.get(&partition).map(|part| part.stamps.range(range)), 0);
        let page = entries.into_iter().flatten().take_while(|(id, _)| {
            bytes += size_of::<Stamp>() + id.len();
            bytes <= PAGE_BYTES
        });
        page.map(|(id, stamp)| (id.clone(), *stamp)).collect()
    }
}
