use filbert_core::reconcile::Key;
use filbert_protocol::PartitionId;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    index::{Index, Part, Posting},
    notes::{self, Entry, Fill, Form, Header},
};
use crate::fuzzing::pieces;

/// Each piece gets a checksum, and is read as every kind of note, as a key, and as a record.
pub(crate) fn notes(bytes: &[u8]) {
    let (header, partition) =
        (Header { key: Key([1, 2]), purge: 0, born: 0, fill: Fill::New }, PartitionId::of_text(""));
    let mut index = Index::empty(header);
    for piece in pieces(bytes) {
        let note = [&(xxh3_64(piece) as u32).to_le_bytes(), piece].concat();
        _ = (notes::unseal::<Header>(&note), Entry::read(piece), notes::entry_of(partition, piece));
        index.checkpointed(header, Vec::from_iter(notes::unseal::<Part>(&note).map(|part| (partition, part))));
        index.post(Vec::new(), &notes::unseal::<Vec<Posting>>(&note).unwrap_or_default());
        index.post(Vec::new(), &[Posting::new(header.key, "", &Entry::read(&note), true)]);
        _ = (index.crowded(), index.is_checkpoint_due(), index.checkpoint(header, &[]));
        assert_eq!(Form::strip(&Form::guess(piece).dress(piece.into())).1, piece);
    }
}
