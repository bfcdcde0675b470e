//! The values that a client keeps of one map.
//!
//! A get reserves its key before it asks the cluster, and an invalidation takes the reservation away. So a reply that
//! an invalidation has overtaken is never kept.

use std::{
    fmt,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};

use filbert_protocol::Data;
use quick_cache::{
    DefaultHashBuilder, Weighter,
    sync::{Cache, DefaultLifecycle, GuardResult, PlaceholderGuard},
};

/// About what an entry takes besides its key and value.
const ENTRY_BYTES: usize = 128;
/// The cache remembers as many evicted keys as it expects entries, in order to tell which return.
const EXPECTED_ENTRIES: usize = 1 << 16;

pub(crate) struct NearCache {
    /// `None` is a key that has no value.
    entries: Cache<Data, Option<Data>, BySize>,
    /// Whether invalidations are arriving. The cache is not used otherwise.
    is_watched: AtomicBool,
}

pub(crate) enum Lookup<'a> {
    Hit(Option<Data>),
    /// The caller may keep what it fetches, through the reservation.
    Miss(Reservation<'a>),
    /// The caller must fetch the value, and may not keep it.
    Bypass,
}

type Reservation<'a> =
    PlaceholderGuard<'a, Data, Option<Data>, BySize, DefaultHashBuilder, DefaultLifecycle<Data, Option<Data>>>;

#[derive(Clone)]
pub(crate) struct BySize;

impl NearCache {
    pub(crate) fn new(max_bytes: usize) -> Self {
        let entries = Cache::with_weighter(EXPECTED_ENTRIES.min(max_bytes / 1024), max_bytes as u64, BySize);
        Self { entries, is_watched: AtomicBool::new(true) }
    }

    #[inline]
    pub(crate) fn look_up(&self, key: &Data) -> Lookup<'_> {
        if !self.is_watched.load(SeqCst) {
            return Lookup::Bypass;
        }
        // No caller waits for another's fetch, whose future may not be polled for a long time.
        match self.entries.get_value_or_guard(key, Some(Duration::ZERO)) {
            GuardResult::Value(value) => Lookup::Hit(value),
            GuardResult::Guard(reservation) => Lookup::Miss(reservation),
            GuardResult::Timeout => Lookup::Bypass,
        }
    }

    /// Forgets one key, or else all.
    pub(crate) fn invalidate(&self, key: Option<&Data>) {
        match key {
            Some(key) => drop(self.entries.remove(key)),
            None => self.entries.clear(),
        }
    }

    pub(crate) fn set_watched(&self, is_watched: bool) {
        self.entries.clear();
        self.is_watched.store(is_watched, SeqCst);
    }
}

impl Weighter<Data, Option<Data>> for BySize {
    fn weight(&self, key: &Data, value: &Option<Data>) -> u64 {
        (ENTRY_BYTES + key.size() + value.as_ref().map_or(0, Data::size)) as u64
    }
}

impl fmt::Debug for NearCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NearCache").field("entries", &self.entries.len()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reserve<'a>(cache: &'a NearCache, key: &Data) -> Reservation<'a> {
        let Lookup::Miss(reservation) = cache.look_up(key) else { panic!("{key:?} is no miss") };
        reservation
    }

    #[test]
    fn a_reply_that_an_invalidation_has_overtaken_is_not_kept() {
        let (cache, key) = (NearCache::new(1 << 20), Data::from("key"));
        for named in [Some(&key), None] {
            let overtaken = reserve(&cache, &key);
            cache.invalidate(named);
            let later = reserve(&cache, &key);
            assert!(overtaken.insert(Some("old".into())).is_err());
            assert!(matches!(cache.look_up(&key), Lookup::Bypass));
            later.insert(Some("new".into())).unwrap();
            assert!(matches!(cache.look_up(&key), Lookup::Hit(Some(value)) if value == "new".into()));
            cache.invalidate(named);
        }
    }

    #[test]
    fn nothing_is_kept_through_a_time_without_invalidations() {
        let (cache, key) = (NearCache::new(1 << 20), Data::from("key"));
        reserve(&cache, &key).insert(None).unwrap();
        cache.set_watched(false);
        assert!(matches!(cache.look_up(&key), Lookup::Bypass));
        cache.set_watched(true);
        assert!(matches!(cache.look_up(&key), Lookup::Miss(_)));
    }

    #[test]
    fn it_keeps_to_its_size() {
        let (cache, value) = (NearCache::new(1 << 20), Data::from(&*"x".repeat(1000)));
        for number in 0..10_000 {
            let _ = reserve(&cache, &Data::from(&*number.to_string())).insert(Some(value.clone()));
        }
        assert!((500..1000).contains(&cache.entries.len()), "{cache:?}");
    }
}
