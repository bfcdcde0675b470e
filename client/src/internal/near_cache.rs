//! The values that a client keeps of one map.
//!
//! A get reserves its key before it asks the cluster, and an invalidation takes the reservation away. So a reply that
//! an invalidation has overtaken is never kept.
//!
//! Invalidations are read by the backend's tasks, which stand still if their runtime is blocked or only runs during calls.
//! So the cache is used only while one such task [keeps renewing](NearCache::keep_renewing) it.

use std::{
    fmt,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    time::Duration,
};

use filbert_protocol::Data;
use quick_cache::{
    DefaultHashBuilder, Weighter,
    sync::{Cache, DefaultLifecycle, GuardResult, PlaceholderGuard},
};
use tokio::time::{Instant, sleep};

const RENEWAL: Duration = Duration::from_secs(1);
/// About what an entry takes besides its key and value.
const ENTRY_BYTES: usize = 128;
/// The cache remembers as many evicted keys as it expects entries, in order to tell which return.
const EXPECTED_ENTRIES: usize = 1 << 16;

pub(crate) struct NearCache {
    entries: Cache<Data, Data, BySize>,
    /// Whether invalidations are arriving. The cache is not used otherwise.
    is_watched: AtomicBool,
    began: Instant,
    /// In milliseconds since it began.
    renewed_until: AtomicU64,
}

pub(crate) enum Lookup<'a> {
    Hit(Data),
    /// The caller may keep what it fetches, through the reservation.
    Miss(Reservation<'a>),
    /// The caller must fetch the value, and may not keep it.
    Bypass,
}

type Reservation<'a> = PlaceholderGuard<'a, Data, Data, BySize, DefaultHashBuilder, DefaultLifecycle<Data, Data>>;

#[derive(Clone)]
pub(crate) struct BySize;

impl NearCache {
    pub(crate) fn new(max_bytes: usize) -> Self {
        let entries = Cache::with_weighter(EXPECTED_ENTRIES.min(max_bytes / 1024), max_bytes as u64, BySize);
        Self { entries, is_watched: true.into(), began: Instant::now(), renewed_until: 0.into() }
    }

    #[inline]
    pub(crate) fn look_up(&self, key: &Data) -> Lookup<'_> {
        if !self.is_watched.load(SeqCst) || self.has_lapsed() {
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

    pub(crate) async fn keep_renewing(&self) {
        loop {
            self.renew();
            sleep(RENEWAL / 4).await;
        }
    }

    pub(crate) fn renew(&self) {
        // Invalidations may still be waiting to be read.
        if self.has_lapsed() {
            self.entries.clear();
        }
        self.renewed_until.store((self.began.elapsed() + RENEWAL).as_millis() as u64, SeqCst);
    }

    #[inline]
    fn has_lapsed(&self) -> bool {
        self.began.elapsed() >= Duration::from_millis(self.renewed_until.load(SeqCst))
    }
}

impl Weighter<Data, Data> for BySize {
    fn weight(&self, key: &Data, value: &Data) -> u64 {
        (ENTRY_BYTES + key.size() + value.size()) as u64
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

    fn renewed() -> NearCache {
        let cache = NearCache::new(1 << 20);
        cache.renew();
        cache
    }

    fn reserve<'a>(cache: &'a NearCache, key: &Data) -> Reservation<'a> {
        let Lookup::Miss(reservation) = cache.look_up(key) else { panic!("{key:?} is no miss") };
        reservation
    }

    #[tokio::test(start_paused = true)]
    async fn a_reply_that_an_invalidation_has_overtaken_is_not_kept() {
        let (cache, key) = (renewed(), Data::from("key"));
        for named in [Some(&key), None] {
            let overtaken = reserve(&cache, &key);
            cache.invalidate(named);
            let later = reserve(&cache, &key);
            assert!(overtaken.insert("old".into()).is_err());
            assert!(matches!(cache.look_up(&key), Lookup::Bypass));
            later.insert("new".into()).unwrap();
            assert!(matches!(cache.look_up(&key), Lookup::Hit(value) if value == "new".into()));
            cache.invalidate(named);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn nothing_is_kept_through_a_time_without_invalidations() {
        let (cache, key) = (renewed(), Data::from("key"));
        reserve(&cache, &key).insert("old".into()).unwrap();
        cache.set_watched(false);
        assert!(matches!(cache.look_up(&key), Lookup::Bypass));
        cache.set_watched(true);
        reserve(&cache, &key).insert("old".into()).unwrap();
        sleep(RENEWAL).await;
        assert!(matches!(cache.look_up(&key), Lookup::Bypass));
        cache.renew();
        assert!(matches!(cache.look_up(&key), Lookup::Miss(_)));
    }

    #[tokio::test(start_paused = true)]
    async fn it_keeps_to_its_size() {
        let (cache, value) = (renewed(), Data::from(&*"x".repeat(1000)));
        for number in 0..10_000 {
            let _ = reserve(&cache, &Data::from(&*number.to_string())).insert(value.clone());
        }
        assert!((500..1000).contains(&cache.entries.len()), "{cache:?}");
    }
}
