//! What every member must know to read and search the data: Compact schemas, maps' indexes, caches and SQL mappings.

use filbert_protocol::{Data, IndexSpec, Name, Schema};
use serde::{Deserialize, Serialize};

use super::ClusterState;

pub const MAX_SCHEMAS: usize = 4096;
pub const MAX_INDEXES: usize = 4096;
pub const MAX_CACHES: usize = 4096;
pub const MAX_MAPPINGS: usize = 4096;

#[derive(Serialize, Deserialize)]
pub enum Definition {
    Schema(Schema),
    Index(Name, IndexSpec),
    Cache(Name, Data),
    Mapping(Name, Data),
}

impl ClusterState {
    pub(super) fn add_schema(&mut self, schema: Schema) {
        if self.schemas.len() < MAX_SCHEMAS {
            self.schemas.insert(schema);
        }
    }

    pub fn add_index(&mut self, map: Name, index: IndexSpec) {
        if self.indexes.values().map(Vec::len).sum::<usize>() < MAX_INDEXES && !self.has_index(&map, &index) {
            self.indexes.entry(map).or_default().push(index);
        }
    }

    pub(super) fn add_cache(&mut self, map: Name, config: Data) {
        if self.caches.len() < MAX_CACHES {
            self.caches.entry(map).or_insert(config);
        }
    }

    pub(super) fn set_mapping(&mut self, name: Name, mapping: Data) {
        if self.has_room_for_mapping(&name) {
            self.mappings.insert(name, mapping);
        }
    }

    pub fn has_room_for_mapping(&self, name: &str) -> bool {
        self.mappings.len() < MAX_MAPPINGS || self.mappings.contains_key(name)
    }

    /// How many members may hold partitions, by which a limit for each becomes one for the cluster.
    pub fn data_members(&self) -> u32 {
        self.members.values().filter(|member| !member.profile.config.lite).count().max(1) as u32
    }

    pub fn has_index(&self, map: &Name, index: &IndexSpec) -> bool {
        self.indexes.get(map).is_some_and(|indexes| indexes.contains(index))
    }
}
