//! The registry of Compact schemas, each with the layout by which its values are read.
//!
//! The cluster's state holds one, and stores it as a plain list of schemas.

use std::{collections::BTreeMap, sync::Arc};

use filbert_protocol::{Data, Error, Result, Schema, SchemaId, type_id};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{
    Object,
    compact::{Layout, first_unknown},
};

/// The Compact schemas that clients have sent. A clone shares them until one is added.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schemas(Arc<BTreeMap<SchemaId, Arc<Registered>>>);

#[derive(Debug, PartialEq, Eq)]
struct Registered {
    schema: Schema,
    layout: Layout,
}

impl Schemas {
    /// Adds a schema, unless its id is taken: stored values rely on the first.
    pub fn insert(&mut self, schema: Schema) {
        let id = schema.id();
        if !self.0.contains_key(&id) {
            let layout = Layout::of(&schema);
            Arc::make_mut(&mut self.0).insert(id, Arc::new(Registered { schema, layout }));
        }
    }

    /// The schema with this id.
    pub fn get(&self, id: SchemaId) -> Option<&Schema> {
        self.0.get(&id).map(|known| &known.schema)
    }

    /// All of them.
    pub fn iter(&self) -> impl Iterator<Item = &Schema> {
        self.0.values().map(|known| &known.schema)
    }

    /// The first schema that a value needs, however deep in it, and that is not here.
    pub fn lacking_for(&self, value: &Data) -> Result<Option<SchemaId>> {
        match value.type_id() {
            Some(type_id::COMPACT) => first_unknown(Object::of(value.packed())?.body, self),
            _ => Ok(None),
        }
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn layout(&self, id: SchemaId) -> Result<&Layout> {
        // A value may reach this member a moment before its schema does.
        let unknown = || Error::unavailable(format!("this member does not know the Compact schema {} yet", id.0));
        self.0.get(&id).map(|known| &known.layout).ok_or_else(unknown)
    }
}

impl Serialize for Schemas {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for Schemas {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut schemas = Self::default();
        Vec::deserialize(deserializer)?.into_iter().for_each(|schema| schemas.insert(schema));
        Ok(schemas)
    }
}
