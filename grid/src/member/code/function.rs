//! Functions that any client can run on one entry of a map.

use std::time::Duration;

use filbert_client::{
    Value,
    internal::{decode, encode},
};
use filbert_protocol::{Data, Edit, Lifetime, Output, Plain};

use super::CodeError;

/// A function of a key, its value, and an argument.
pub(in crate::member) type Erased = dyn Fn(Data, Option<Data>, Option<Data>) -> Result<Output, CodeError> + Send + Sync;

/// The entry that a [function](crate::Grid::register_function) works on. Its changes are applied together, and only if the
/// function succeeds.
#[derive(Debug)]
pub struct Entry<K, V> {
    key: K,
    value: Option<V>,
    is_changed: bool,
    ttl: Option<Duration>,
}

impl<K, V> Entry<K, V> {
    /// Its key.
    pub fn key(&self) -> &K {
        &self.key
    }

    /// Its value, if it has one.
    pub fn get(&self) -> Option<&V> {
        self.value.as_ref()
    }

    /// Gives it a value, which lives as long as the map's settings say.
    pub fn set(&mut self, value: V) {
        self.value = Some(value);
        self.is_changed = true;
        self.ttl = None;
    }

    /// Gives it a value that expires after `ttl`.
    pub fn set_with_ttl(&mut self, value: V, ttl: Duration) {
        self.set(value);
        self.ttl = Some(ttl);
    }

    /// Removes it, and returns its value.
    pub fn remove(&mut self) -> Option<V> {
        self.is_changed |= self.value.is_some();
        self.value.take()
    }
}

pub(in crate::member) fn erase<K: Value, V: Value, A: Value, R: Value>(
    function: impl Fn(&mut Entry<K, V>, A) -> Result<R, CodeError> + Send + Sync + 'static,
) -> Box<Erased> {
    Box::new(move |key, value, argument| {
        let value = value.as_ref().map(decode).transpose()?;
        let mut entry = Entry { key: decode(&key)?, value, is_changed: false, ttl: None };
        let result = function(&mut entry, decode(&argument.unwrap_or_else(|| Plain::Json("null").into()))?)?;
        let edit = match &entry.value {
            _ if !entry.is_changed => Edit::None,
            Some(value) => Edit::Put(encode::<V>(value)?, Lifetime::New { ttl: entry.ttl, max_idle: None }),
            None => Edit::Remove,
        };
        Ok(Output { values: vec![Some(encode::<R>(&result)?)], edit })
    })
}
