//! What the members must remember for their catalogs' sake, and must be able to change without a quorum.
//!
//! It is kept in a catalog of its own, so it is durable and merges as any other does. Its name is empty, which no user's
//! can be. Each record is one [`Entry`] in JSON.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use filbert_catalog::Writes;
use filbert_core::cluster::{
    REGISTRY,
    definitions::{Definition, MAX_SCHEMAS},
};
use filbert_protocol::{
    Data, Error, IndexSpec, Name, Plain, Remote, RemoteDirection, Reply, Result, Schema, SchemaId, SchemaOp, Structure,
    codec,
};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use xxhash_rust::xxh3::xxh3_64;

use super::Catalogs;
use crate::control::MAX_DEFINITION_BYTES;

const MAX_SITES: usize = 4096;
const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Entry {
    /// A remote that this cluster dials.
    Remote(Remote),
    Acquaintance(Acquaintance),
    /// When a remote was last in step, in milliseconds since 1970.
    InStep {
        name: String,
        at: u64,
    },
    /// A Compact schema that came while there was no quorum, or from a remote.
    Schema(Schema),
    /// The name of a member here or in a remote, which versions know only by its hash.
    Site(String),
    /// An index that each keeper of a catalog builds when a query wants it.
    Index {
        catalog: Name,
        index: IndexSpec,
    },
}

/// Another cluster that may have a copy of a catalog, whichever of the two dialled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Acquaintance {
    pub(super) name: String,
    pub(super) catalog: String,
    /// That cluster's.
    pub(super) lineage: u64,
    pub(super) prefixes: Vec<String>,
    /// As this cluster sees it.
    pub(super) direction: RemoteDirection,
    pub(super) is_incoming: bool,
    /// A purge need not wait for it: it was removed, or has no data directory.
    pub(super) is_excused: bool,
    pub(super) purges: Purges,
}

/// What is known of the two clusters' purges, as far as an acquaintance's prefixes go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Purges {
    /// Our last purge at the time when the standing was noted.
    pub(super) ours: u64,
    pub(super) standing: Standing,
    /// The last of its purges that this cluster has vouched for.
    pub(super) vouched: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Standing {
    /// The two had exchanged nothing under these prefixes.
    #[default]
    New,
    /// This cluster had seen all of its records, so it had none that was deleted.
    Cleared,
    /// It had missed a purge.
    Behind,
}

/// This member's copy, as it was last read.
#[derive(Default)]
pub(super) struct Registry {
    pub(super) remotes: BTreeMap<String, Remote>,
    pub(super) acquaintances: Vec<Acquaintance>,
    pub(super) in_step: BTreeMap<String, u64>,
    pub(super) schemas: BTreeMap<SchemaId, Schema>,
    sites: BTreeSet<String>,
    pub(super) indexes: Vec<(Name, IndexSpec)>,
}

impl Entry {
    pub(super) fn id(&self) -> String {
        match self {
            Self::Remote(remote) => format!("remote/{}", remote.name),
            Self::Acquaintance(it) => {
                format!(
                    "acquaintance/{:x}/{:?}/{:?}/{:x}",
                    it.lineage,
                    it.catalog,
                    it.name,
                    xxh3_64(&codec::encode(&it.prefixes))
                )
            }
            Self::InStep { name, .. } => format!("in-step/{name}"),
            Self::Schema(schema) => format!("schema/{:x}", schema.id().0),
            Self::Site(name) => format!("site/{name:?}"),
            Self::Index { catalog, index } => format!("index/{catalog:?}/{:x}", xxh3_64(&codec::encode(index))),
        }
    }
}

impl Registry {
    /// An entry that this release cannot read is a later release's, and is passed over.
    fn add(&mut self, record: &Data) {
        let Some(Plain::Json(json)) = record.plain() else { return };
        match serde_json::from_str(json) {
            Ok(Entry::Remote(remote)) => _ = self.remotes.insert(remote.name.clone(), remote),
            Ok(Entry::Acquaintance(acquaintance)) => self.acquaintances.push(acquaintance),
            Ok(Entry::InStep { name, at }) => _ = self.in_step.insert(name, at),
            Ok(Entry::Schema(schema)) => _ = self.schemas.insert(schema.id(), schema),
            Ok(Entry::Site(name)) => _ = self.sites.insert(name),
            Ok(Entry::Index { catalog, index }) => self.indexes.push((catalog, index)),
            Err(_) => {}
        }
    }
}

impl Catalogs {
    pub(super) fn registry(&self) -> Arc<Registry> {
        self.registry.borrow().clone()
    }

    /// Stores some entries, and deletes those with these ids.
    pub(super) async fn register(&self, entries: Vec<Entry>, deleted: Vec<String>) -> Result<()> {
        let record = |entry: &Entry| {
            let json = serde_json::to_string(entry).map_err(|error| Error::invalid(error.to_string()))?;
            Ok((entry.id(), Some(Data::from(Plain::Json(&json)))))
        };
        let changes = entries.iter().map(record).chain(deleted.into_iter().map(|id| Ok((id, None))));
        let changes: Vec<_> = changes.collect::<Result<_>>()?;
        if !changes.is_empty() {
            self.write(&REGISTRY, Writes::put(&self.context, changes)?).await?;
            self.read_registry().await?;
        }
        Ok(())
    }

    pub(super) async fn read_registry(&self) -> Result<Arc<Registry>> {
        // One at a time, so that an older reading never replaces a newer.
        let _reading = self.reading_registry.lock().await;
        let mut registry = Registry::default();
        let mut after = None;
        while let Some(keeper) = self.known_keeper(&REGISTRY) {
            let page = keeper.page(after, 1024).await?;
            page.iter().for_each(|(_, record)| registry.add(record));
            let Some((last, _)) = page.into_iter().last() else { break };
            after = Some(last);
        }
        registry.sites.iter().for_each(|name| self.context.learn_site(name));
        self.registry.send_replace(registry.into());
        Ok(self.registry())
    }

    /// Reads the registry again after each change, and passes its schemas on to the cluster when there is a quorum.
    pub(super) async fn follow_registry(self: Arc<Self>) {
        loop {
            let is_done = async {
                let registry = self.read_registry().await?;
                self.learn_of(Vec::new(), self.cluster.settings().name.iter().cloned().collect()).await?;
                let state = self.cluster.state();
                for schema in registry.schemas.values().filter(|schema| state.schemas.get(schema.id()).is_none()) {
                    if !self.cluster.is_connected(&state) {
                        return Ok(false);
                    }
                    self.cluster.definitions.store_schema(schema.clone()).await?;
                }
                Ok::<_, Error>(true)
            };
            match is_done.await {
                Ok(true) => self.registry_changed.notified().await,
                Ok(false) => _ = timeout(RETRY_AFTER, self.registry_changed.notified()).await,
                Err(_) => sleep(RETRY_AFTER).await,
            }
        }
    }

    /// Remembers those of these schemas and sites that are new.
    pub(super) async fn learn_of(&self, mut schemas: Vec<Schema>, mut sites: Vec<String>) -> Result<()> {
        let registry = self.registry();
        schemas.retain(|schema| self.schema(schema.id()).is_none());
        let count = registry.schemas.len().max(self.cluster.state().schemas.len()) + schemas.len();
        if count > MAX_SCHEMAS || schemas.iter().any(|schema| codec::size(schema) > MAX_DEFINITION_BYTES) {
            return Err(Error::invalid("a cluster may have 4,096 schemas, of up to 64 KiB each"));
        }
        sites.retain(|name| name.len() <= 255 && !registry.sites.contains(name));
        sites.truncate(MAX_SITES.saturating_sub(registry.sites.len()));
        let entries = schemas.into_iter().map(Entry::Schema).chain(sites.into_iter().map(Entry::Site));
        self.register(entries.collect(), Vec::new()).await
    }

    /// The registry's schemas and indexes, as pages of a backup.
    pub(crate) fn definitions(&self) -> Vec<Data> {
        let registry = self.registry();
        let schemas = registry.schemas.values().cloned().map(Definition::Schema);
        let indexes = registry.indexes.iter();
        let indexes =
            indexes.map(|(catalog, index)| Definition::Index(Structure::map_of_catalog(catalog), index.clone()));
        schemas.chain(indexes).map(|definition| codec::seal(&definition)).collect()
    }

    pub(super) fn schema(&self, id: SchemaId) -> Option<Schema> {
        self.cluster.state().schemas.get(id).or(self.registry().schemas.get(&id)).cloned()
    }

    /// A client stores a schema before it writes a Compact record. So without a quorum the registry takes it.
    pub(crate) async fn serve_schemas(&self, op: SchemaOp) -> Result<Reply> {
        let is_connected = self.cluster.is_connected(&self.cluster.state());
        let definitions = &self.cluster.definitions;
        let store = async |schemas: Vec<Schema>| {
            for schema in schemas {
                if !is_connected || definitions.store_schema(schema.clone()).await.is_err() {
                    self.learn_of(vec![schema], Vec::new()).await?;
                }
            }
            Ok::<_, Error>(())
        };
        match op {
            SchemaOp::Store { schema } => {
                store(vec![schema]).await?;
                // A member that does not have the schema yet catches up when a client asks for it.
                let members =
                    BTreeSet::from_iter(self.cluster.state().members.keys().copied().chain([self.links.me()]));
                Ok(Reply::Members(members.into_iter().collect()))
            }
            SchemaOp::StoreAll { schemas } => store(schemas).await.map(|()| Reply::Done),
            SchemaOp::Fetch { id } => {
                if let Some(keeper) = self.known_keeper(&REGISTRY).filter(|_| self.schema(id).is_none()) {
                    keeper.has_converged().await;
                    self.read_registry().await?;
                }
                if self.schema(id).is_none() {
                    definitions.catch_up().await?;
                }
                Ok(Reply::Schema(self.schema(id).map(Box::new)))
            }
        }
    }
}
