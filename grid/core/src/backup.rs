//! The file of a backup: checksummed frames, each a line of JSON that labels one page.
//!
//! ```text
//! file:  "FLBBACKUP\n", format u32, frames
//! frame: length u32, XXH3 of the rest seeded with the frame's offset u64, label, "\n", page
//! ```
//!
//! Format 1 has no [`Origin`], and is otherwise the same.
//!
//! `filbert backup` writes such files, and so does a member that sets aside copies which the cluster has given up.

use std::{collections::BTreeMap, io, time::SystemTime};

use filbert_protocol::{Name, PartitionId};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub const MAGIC: &[u8; 10] = b"FLBBACKUP\n";
pub const FORMAT: u32 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Label {
    /// The first frame. It has no page.
    Origin(Origin),
    /// The first frame of a file that has only some partitions, in place of [`Label::Origin`]. It has no page. Restoring
    /// such a file over a cluster's data would leave a mix of two histories, so it is only for an empty cluster.
    Partial,
    /// The first frame of a file that has catalogs and no partitions, in place of [`Label::Origin`]. It has no page.
    #[serde(rename = "catalogs-only")]
    CatalogsOnly,
    /// A page of a partition. The TTLs in it count from `read`.
    Partition {
        number: PartitionId,
        read: SystemTime,
    },
    Catalog {
        name: Name,
    },
    /// A schema or an index.
    Definition,
    /// The last frame, which shows that the file is whole.
    End,
}

/// The cluster that a backup was taken of, as it was when the backup began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub history: History,
    pub taken: SystemTime,
    /// The highest epoch of any partition.
    pub epoch: u32,
    /// The settings that were set live for the whole cluster.
    pub settings: BTreeMap<String, String>,
}

/// What the cluster has been through. While this stays the same, data disappears only by removal, expiry or eviction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    pub cluster: Option<String>,
    /// How often a partition has gone on without its data.
    pub losses: u64,
    /// How often a partition has come back from disk, without the data that does not persist.
    pub restarts: u64,
}

/// The bytes with which a file begins.
pub fn header() -> Vec<u8> {
    [&MAGIC[..], &FORMAT.to_le_bytes()].concat()
}

/// The bytes of a frame that begins at this offset of its file.
pub fn frame(label: &Label, page: &[u8], offset: u64) -> io::Result<Vec<u8>> {
    let body = [&serde_json::to_vec(label)?, &b"\n"[..], page].concat();
    let length = u32::try_from(body.len()).map_err(io::Error::other)?;
    Ok([&length.to_le_bytes()[..], &xxh3_64_with_seed(&body, offset).to_le_bytes(), &body].concat())
}
