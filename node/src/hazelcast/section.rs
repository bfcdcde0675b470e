//! One structure's section of the file, such as `<map name="carts">`.

use super::{NO_JAVA, NO_SUCH_SETTING, is_true};

const PARTITIONS: u64 = 271;
const NOT_A_NUMBER: &str = "it is not a whole number";

/// `Default` gives Hazelcast's defaults. A time or a size of zero means no limit.
#[derive(Default)]
pub(super) struct Section {
    sync_backups: Option<u64>,
    async_backups: u64,
    /// This and `max_idle` are in seconds.
    pub(super) ttl: u64,
    pub(super) max_idle: u64,
    pub(super) eviction: Eviction,
    pub(super) capacity: u64,
    data_persistence: Disk,
    /// Hazelcast's older name for `data-persistence`.
    hot_restart: Disk,
}

#[derive(Default)]
pub(super) struct Eviction {
    /// Both policies are in lower case.
    policy: String,
    size_policy: String,
    size: u64,
}

#[derive(Default)]
struct Disk {
    is_enabled: bool,
    syncs: bool,
}

impl Section {
    /// Takes in a leaf, or says why it cannot. `path` is within the section.
    pub(super) fn take(&mut self, kind: &str, path: &[&str], value: &str) -> Result<(), &'static str> {
        let count = || value.parse::<i32>().ok().and_then(|it| u64::try_from(it).ok()).ok_or(NOT_A_NUMBER);
        // Hazelcast takes both ends of the range for no limit.
        let limit = || {
            value
                .parse::<i32>()
                .map(|it| if it == i32::MAX { 0 } else { u64::try_from(it).unwrap_or(0) })
                .map_err(|_| NOT_A_NUMBER)
        };
        let word = || value[..value.floor_char_boundary(64)].to_lowercase();
        match (kind, path) {
            // A subsection that appears again replaces the earlier one.
            ("map", ["eviction"]) => self.eviction = Eviction::default(),
            ("map", [section @ ("data-persistence" | "hot-restart")]) => *self.disk(section) = Disk::default(),
            _ if value.is_empty() => {}
            (_, ["backup-count"]) => self.sync_backups = Some(count()?),
            (_, ["async-backup-count"]) => self.async_backups = count()?,
            ("map", ["time-to-live-seconds"]) => self.ttl = limit()?,
            ("map", ["max-idle-seconds"]) => self.max_idle = limit()?,
            // The second form of each is that of Hazelcast 3.
            ("map", ["eviction", "eviction-policy"] | ["eviction-policy"]) => self.eviction.policy = word(),
            ("map", ["eviction", "max-size-policy"] | ["max-size", "policy"]) => self.eviction.size_policy = word(),
            ("map", ["eviction", "size"] | ["max-size"] | ["max-size", "max-size"]) => self.eviction.size = limit()?,
            ("map", [section @ ("data-persistence" | "hot-restart"), "enabled"]) => {
                self.disk(section).is_enabled = may_be_true(value)
            }
            ("map", [section @ ("data-persistence" | "hot-restart"), "fsync"]) => {
                self.disk(section).syncs = may_be_true(value)
            }
            ("queue", ["max-size"]) => self.capacity = limit()?,
            ("ringbuffer", ["capacity"]) => self.capacity = Some(count()?).filter(|&it| it != 10_000).unwrap_or(0),
            (_, ["max-size" | "time-to-live-seconds" | "empty-queue-ttl"]) if limit() == Ok(0) => {}
            ("multimap", ["value-collection-type"]) if word() == "set" => {}
            (
                _,
                [
                    "in-memory-format"
                    | "statistics-enabled"
                    | "binary"
                    | "cache-deserialized-values"
                    | "metadata-policy",
                ],
            ) => {}
            (_, ["read-backup-data"]) if !is_true(value) => {}
            (_, ["indexes", ..]) => return Err("add indexes from a client, with `addIndex`"),
            (_, ["near-cache", ..]) => return Err("set a near cache in the client"),
            (_, ["merge-policy" | "split-brain-protection-ref", ..]) => {
                return Err("a side without a quorum refuses, so nothing is merged");
            }
            (_, ["map-store" | "queue-store" | "ringbuffer-store", ..]) => {
                return Err(
                    "until you set `store` and run a worker, nothing is stored, and what expires or is evicted is gone",
                );
            }
            (_, ["entry-listeners" | "item-listeners", ..] | ["eviction", "comparator-class-name"]) => {
                return Err(NO_JAVA);
            }
            _ => return Err(NO_SUCH_SETTING),
        }
        Ok(())
    }

    /// Filbert has only synchronous backups, so both kinds are added up.
    pub(super) fn backups(&self) -> u64 {
        self.sync_backups.unwrap_or(1) + self.async_backups
    }

    pub(super) fn persistence(&self) -> &'static str {
        match [&self.data_persistence, &self.hot_restart].into_iter().find(|disk| disk.is_enabled) {
            Some(Disk { syncs: true, .. }) => "sync",
            Some(_) => "async",
            None => "none",
        }
    }

    fn disk(&mut self, section: &str) -> &mut Disk {
        if section == "hot-restart" { &mut self.hot_restart } else { &mut self.data_persistence }
    }
}

impl Eviction {
    pub(super) fn policy(&self) -> &'static str {
        match &*self.policy {
            "lru" | "random" => "lru",
            "lfu" => "lfu",
            _ => "none",
        }
    }

    /// `None` if the limit is not a number of entries in the whole cluster. Without a policy, Hazelcast has no limit.
    pub(super) fn max_entries(&self) -> Option<u64> {
        let entries = match &*self.size_policy {
            _ if self.policy() == "none" || self.size == 0 => 0,
            "per_partition" | "partitions_wide_map_size" => self.size * PARTITIONS,
            "cluster_wide_map_size" => self.size,
            _ => return None,
        };
        Some(if entries > u32::MAX.into() { 0 } else { entries })
    }

    /// How Filbert's eviction will differ from Hazelcast's, if it will.
    pub(super) fn caveat(&self) -> Option<&'static str> {
        match (self.max_entries(), &*self.size_policy, &*self.policy) {
            (None, "" | "per_node" | "map_size_per_jvm", _) => {
                Some("it has no limit but `memory.max`; for `max-entries`, multiply the size by the number of members")
            }
            (None, ..) => Some("it has no limit but `memory.max`; see `max-bytes`"),
            (.., "random") => Some("it evicts by `lru`, and not at random"),
            (.., "" | "none" | "lru" | "lfu") => None,
            _ => Some("it evicts nothing, since the policy is neither LRU nor LFU"),
        }
    }
}

/// A variable counts as true, since persisting by mistake loses nothing.
fn may_be_true(value: &str) -> bool {
    is_true(value) || value.contains("${")
}
