//! Stores and fetches the Compact schemas, the maps' indexes, the configurations of caches, and SQL mappings.
//!
//! Every member needs these definitions to read and search any partition, so they are in the cluster's state.

use std::sync::Arc;

use filbert_core::cluster::{
    ClusterState, Command,
    definitions::{Definition, MAX_CACHES, MAX_INDEXES, MAX_SCHEMAS},
};
use filbert_protocol::{Data, Error, IndexSpec, Name, Result, Schema, codec};

use super::{context::Context, dispatcher::Dispatcher};

/// The largest schema or index.
pub(crate) const MAX_DEFINITION_BYTES: usize = 64 << 10;

/// Of all together. The cluster's state goes to a new member as one message, on the link that carries its heartbeats.
const MAX_TOTAL_BYTES: usize = 16 << 20;

pub(crate) struct Definitions {
    /// Held while one is being added, so that this member's cannot pass the limit together.
    pub(super) turn: tokio::sync::Mutex<()>,
    pub(super) context: Arc<Context>,
    pub(super) dispatcher: Arc<Dispatcher>,
}

impl Definitions {
    /// Waits until this member has every definition that the cluster had at the call.
    pub(crate) async fn catch_up(&self) -> Result<()> {
        self.dispatcher.catch_up().await
    }

    /// The definitions, as pages of a backup. A member that is cut off gives those that it has, for its catalogs.
    pub(crate) async fn export(&self) -> Result<Vec<Data>> {
        if self.context.is_connected(&self.context.state()) {
            self.dispatcher.catch_up().await?;
        }
        let state = self.context.state();
        let schemas = state.schemas.iter().cloned().map(Definition::Schema);
        let indexes = state.indexes.iter().flat_map(|(map, indexes)| indexes.iter().map(move |index| (map, index)));
        let indexes = indexes.map(|(map, index)| Definition::Index(map.clone(), index.clone()));
        let caches = state.caches.iter().map(|(map, config)| Definition::Cache(map.clone(), config.clone()));
        let mappings = state.mappings.iter().map(|(name, it)| Definition::Mapping(name.clone(), it.clone()));
        Ok(schemas.chain(indexes).chain(caches).chain(mappings).map(|definition| codec::seal(&definition)).collect())
    }

    pub(crate) async fn import(&self, page: &Data) -> Result<()> {
        match codec::unseal(page)? {
            Definition::Schema(schema) => self.store_schema(schema).await,
            Definition::Cache(map, config) => self.add_cache(&map, config).await,
            Definition::Mapping(name, mapping) => self.set_mapping(&name, mapping).await,
            Definition::Index(map, index) => {
                filbert_query::check_index(&index)?;
                self.add_index(&map, &index).await
            }
        }
    }

    pub(crate) async fn store_schema(&self, schema: Schema) -> Result<()> {
        let id = schema.id();
        let is_stored = |state: &ClusterState| state.schemas.get(id).is_some();
        let is_full = |state: &ClusterState| state.schemas.len() >= MAX_SCHEMAS;
        self.define(Command::AddSchema(schema), is_stored, is_full, "schemas").await
    }

    pub(crate) async fn add_index(&self, map: &Name, index: &IndexSpec) -> Result<()> {
        let is_full = |state: &ClusterState| state.indexes.values().map(Vec::len).sum::<usize>() >= MAX_INDEXES;
        let command = Command::AddIndex(map.clone(), index.clone());
        self.define(command, |state| state.has_index(map, index), is_full, "indexes").await
    }

    pub(crate) async fn drop_indexes(&self, map: &Name) -> Result<()> {
        if !self.context.state().indexes.contains_key(map) {
            return Ok(());
        }
        self.dispatcher.propose_repeatable(Command::DropIndexes(map.clone())).await
    }

    pub(crate) async fn add_cache(&self, map: &Name, config: Data) -> Result<()> {
        let is_full = |state: &ClusterState| state.caches.len() >= MAX_CACHES;
        let command = Command::AddCache(map.clone(), config);
        self.define(command, |state| state.caches.contains_key(map), is_full, "caches").await
    }

    pub(crate) async fn drop_cache(&self, map: &Name) -> Result<()> {
        self.dispatcher.propose_repeatable(Command::DropCache(map.clone())).await
    }

    pub(crate) async fn set_mapping(&self, name: &Name, mapping: Data) -> Result<()> {
        let command = Command::SetMapping(name.clone(), mapping.clone());
        let is_set = |state: &ClusterState| state.mappings.get(name) == Some(&mapping);
        self.define(command, is_set, |state| !state.has_room_for_mapping(name), "mappings").await
    }

    pub(crate) async fn drop_mapping(&self, name: &Name) -> Result<()> {
        self.dispatcher.propose_repeatable(Command::DropMapping(name.clone())).await
    }

    async fn define(
        &self,
        command: Command,
        is_defined: impl Fn(&ClusterState) -> bool,
        is_full: impl Fn(&ClusterState) -> bool,
        what: &str,
    ) -> Result<()> {
        if is_defined(&self.context.state()) {
            return Ok(());
        }
        let _turn = self.turn.lock().await;
        let state = self.context.state();
        let size = codec::size(&command);
        if is_defined(&state) {
            return Ok(());
        } else if is_full(&state) || size > MAX_DEFINITION_BYTES {
            return Err(Error::invalid(format!("a cluster may have 4,096 {what}, of up to 64 KiB each")));
        } else if size + codec::size(&(&state.schemas, &state.indexes, &state.caches, &state.mappings))
            > MAX_TOTAL_BYTES
        {
            return Err(Error::invalid("a cluster's schemas, indexes, caches and mappings may have 16 MiB together"));
        }
        self.dispatcher.propose_repeatable(command).await?;
        is_defined(&self.context.state())
            .then_some(())
            .ok_or_else(|| Error::unavailable("this member is behind the cluster"))
    }
}
