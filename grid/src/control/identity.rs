//! The control file, which says who this member is.
//!
//! Raft's log is in the same file, so a member that takes a new id or joins another cluster changes its identity and
//! erases its log in one transaction.

use std::{collections::BTreeMap, sync::Arc};

use filbert_core::cluster::{ClusterState, Extent, Start, WithoutParts};
use filbert_io::{
    Disk, Host,
    database::{Database, DiskError, IfDamaged, Layout, existing},
};
use filbert_protocol::{MemberId, codec};
use parking_lot::Mutex;
use redb::{ReadableTable, TableDefinition, WriteTransaction};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::raft;
use crate::link::{ClusterId, Contact};

/// Format 2 only adds to the values of format 1, so an older file is read as it is.
const LAYOUT: Layout = Layout {
    file: ControlFile::NAME,
    format: 2,
    cache_bytes: 4 << 20,
    if_damaged: IfDamaged::Refuse(
        "move it and `journal-*` away, and start the member with --join to fill it from the others",
    ),
};
const CHECKPOINTS: TableDefinition<u8, &[u8]> = TableDefinition::new("checkpoints");
const IDENTITY: TableDefinition<u8, &[u8]> = TableDefinition::new("identity");

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) cluster_name: String,
    pub(crate) member: MemberId,
    pub(crate) start: Start,
    pub(crate) cluster: Option<ClusterId>,
    /// Set while this member is founding `cluster`, so that a crash cannot leave that half done.
    pub(super) founding: Option<Founding>,
    /// Where the other members were, so that a start needs no `join` list.
    pub(crate) contacts: BTreeMap<MemberId, Contact>,
    /// A journal that is shorter than this has been damaged.
    pub(crate) journal: Option<Extent>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Founding {
    Afresh,
    /// `From`, as a file of format 1 has it.
    FromFormat1(Box<WithoutParts>),
    /// A recovery, which begins with the old cluster's state.
    From(Box<ClusterState>),
}

/// How far a member's journal had got, and after which start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub(super) start: Start,
    pub(super) extent: Extent,
}

pub(super) type Checkpoints = BTreeMap<MemberId, Checkpoint>;

pub(crate) struct ControlFile {
    pub(super) database: Database,
    identity: Mutex<Identity>,
    /// What the file had of the other members' journals when it was opened.
    pub(super) checkpoints: Checkpoints,
    /// Held for the whole of a change, so that memory and disk agree.
    changing: tokio::sync::Mutex<()>,
}

impl ControlFile {
    pub(crate) const NAME: &str = "control.redb";

    /// Opens the file and counts this start. A file that belongs to another cluster is left untouched.
    pub(crate) async fn open(host: &Host, disk: Option<Arc<dyn Disk>>, cluster_name: &str) -> Result<Self, DiskError> {
        let database = Database::open(host, disk, LAYOUT).await?;
        let checkpoints = read(&database, CHECKPOINTS).await?.unwrap_or_default();
        let mut identity = read(&database, IDENTITY).await?.unwrap_or_else(|| Identity {
            cluster_name: cluster_name.into(),
            member: MemberId(host.random()),
            start: Start { count: 0, nonce: 0 },
            cluster: None,
            founding: None,
            contacts: BTreeMap::new(),
            journal: None,
        });
        if identity.cluster.is_some() && identity.cluster_name != cluster_name {
            database.close();
            let stored = identity.cluster_name;
            return Err(DiskError::Failed(format!("it belongs to cluster `{stored}`, not `{cluster_name}`")));
        }
        identity.cluster_name = cluster_name.into();
        identity.start = Start { count: identity.start.count + 1, nonce: host.random() };
        let file =
            Self { database, identity: Mutex::new(identity), checkpoints, changing: tokio::sync::Mutex::default() };
        file.change(|_| ()).await?;
        Ok(file)
    }

    pub(crate) fn identity(&self) -> Identity {
        self.identity.lock().clone()
    }

    pub(super) async fn change(&self, change: impl FnOnce(&mut Identity)) -> Result<(), DiskError> {
        self.save(change, |_| Ok(())).await
    }

    pub(super) async fn save_checkpoints(&self, checkpoints: &Checkpoints) -> Result<(), DiskError> {
        let bytes = codec::encode(checkpoints);
        self.database
            .write(move |transaction| Ok(transaction.open_table(CHECKPOINTS)?.insert(0, &*bytes).map(drop)?))
            .await
    }

    /// Changes the identity and erases the Raft log, as one step.
    pub(super) async fn change_and_erase_log(&self, change: impl FnOnce(&mut Identity)) -> Result<(), DiskError> {
        self.save(change, raft::erase).await
    }

    async fn save(
        &self,
        change: impl FnOnce(&mut Identity),
        also: fn(&WriteTransaction) -> Result<(), DiskError>,
    ) -> Result<(), DiskError> {
        let _changing = self.changing.lock().await;
        let mut identity = self.identity();
        change(&mut identity);
        let bytes = codec::encode(&identity);
        let write = self.database.write(move |transaction| {
            transaction.open_table(IDENTITY)?.insert(0, &*bytes)?;
            also(transaction)
        });
        write.await?;
        *self.identity.lock() = identity;
        Ok(())
    }
}

/// Reads the only value of a table.
async fn read<T: DeserializeOwned + Send + 'static>(
    database: &Database,
    table: TableDefinition<'static, u8, &'static [u8]>,
) -> Result<Option<T>, DiskError> {
    let value = database.read(move |transaction| {
        let Some(table) = existing(transaction.open_table(table))? else { return Ok(None) };
        Ok(table.get(0)?.map(|bytes| codec::decode(bytes.value())).transpose()?)
    });
    value.await
}
