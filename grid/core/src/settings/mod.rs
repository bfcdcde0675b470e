//! Every setting, declared once.
//!
//! A [`Layer`] is some settings as text: what a member was started with, or what was set live for the
//! cluster or for one member. [`Layers`] stack them, and give the typed [`Settings`] that the code reads.

mod exemptions;
mod forms;
mod layers;
mod pattern;
pub mod persistence;
pub mod sections;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use filbert_protocol::{Name, Structure, wire};
pub use forms::parse_duration;
use forms::{Bytes, Code, Count, Features, Form, MemoryMax, OneOf, Switch, Text, Time};
pub use layers::{Layer, Layers, change, describe};
pub use pattern::ByName;
use persistence::Mode;

use crate::memory::{Eviction, Max};

/// How many items a ringbuffer holds if neither it nor the setting `capacity` says.
pub(crate) const DEFAULT_RING_CAPACITY: u32 = 10_000;

/// A key, taken apart. `structure.PATTERN.SETTING` has a pattern, and a bare setting has none.
#[derive(Clone, Copy)]
struct Key<'a> {
    pattern: Option<&'a str>,
    setting: &'a str,
}

/// What is known of a setting besides its value.
struct Declaration {
    key: &'static str,
    default: &'static str,
    is_live: bool,
    /// Whether `structure.PATTERN.KEY` may set it.
    is_by_name: bool,
    about: &'static str,
    /// What a value must be, such as "from 0 to 3".
    expected: fn() -> String,
}

/// A row has the field, its key, its form and its default. A `live` setting can change while the member runs, and a
/// `fixed` one is read at the start. The rows in braces are live, and can also be set for a pattern of names.
macro_rules! settings {
    (
        $(#[doc = $about:literal] $when:ident $field:ident: $type:ty = $key:literal, $form:expr, $default:literal;)*
        {$(#[doc = $about2:literal] $named:ident: $type2:ty = $key2:literal, $form2:expr, $default2:literal;)*}
    ) => {
        /// The values in force on one member.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Settings {
            $(#[doc = $about] pub $field: $type,)*
            $(#[doc = $about2] pub $named: ByName<$type2>,)*
        }

        const DECLARATIONS: &[Declaration] = &[
            $(Declaration {
                key: $key,
                default: $default,
                is_live: settings!(@$when),
                is_by_name: false,
                about: $about,
                expected: || $form.expected(),
            },)*
            $(Declaration {
                key: $key2,
                default: $default2,
                is_live: true,
                is_by_name: true,
                about: $about2,
                expected: || $form2.expected(),
            },)*
        ];

        impl Default for Settings {
            fn default() -> Self {
                static PARSED: LazyLock<Settings> = LazyLock::new(|| Settings {
                    $($field: $form.parse($default).expect("a default fits its form"),)*
                    $($named: ByName {
                        default: $form2.parse($default2).expect("a default fits its form"),
                        patterns: BTreeMap::new(),
                    },)*
                });
                PARSED.clone()
            }
        }

        impl Settings {
            /// `None` if there is no such setting, or the text does not fit it.
            fn set(&mut self, key: Key<'_>, text: &str) -> Option<()> {
                match (key.setting, key.pattern) {
                    $(($key, None) => self.$field = $form.parse(text)?,)*
                    $(($key2, _) => self.$named.set(key.pattern, $form2.parse(text)?),)*
                    _ => return None,
                }
                Some(())
            }

            /// The pattern that decides a setting for this name.
            fn pattern_for(&self, key: &str, name: &str) -> Option<String> {
                match key {
                    $($key2 => self.$named.best_for(name).map(|(pattern, _)| pattern.into()),)*
                    _ => None,
                }
            }
        }
    };
    (@live) => { true };
    (@fixed) => { false };
}

const MODES: OneOf<Mode> = OneOf(&[("none", Mode::None), ("async", Mode::Async), ("sync", Mode::Sync)]);
const EVICTIONS: OneOf<Eviction> = OneOf(&[("none", Eviction::None), ("lru", Eviction::Lru), ("lfu", Eviction::Lfu)]);

settings! {
    /// How long a refused client waits for its answer, and for the end of its connection.
    live failure_delay: Duration = "auth.failure-delay", Time("0s", "10s"), "100ms";
    /// How long a partition that was moved for its load is left where it is.
    live cool_down: Duration = "balance.cool-down", Time("0s", "24h"), "10m";
    /// Whether the leader [moves hot partitions](operations.md#balancing-by-load) by itself.
    live balances: bool = "balance.enabled", Switch, "true";
    /// How long a member's load must stay uneven before anything moves.
    live patience: Duration = "balance.patience", Time("1s", "1h"), "10s";
    /// How many percent from the mean count as uneven. Moves then go on until it is half that.
    live tolerance: u32 = "balance.tolerance", Count(2, 1000), "15";
    /// How many connections from clients this member takes.
    live max_connections: u32 = "connections.max", Count(1, 1_000_000), "10000";
    /// [Features](operations.md#upgrading) that this member does not announce.
    fixed withheld: Vec<&'static str> = "features.withheld", Features, "";
    /// The most that a page of results holds, whatever the client asks for. One larger entry still comes.
    live fetch_bytes: u64 = "fetch.max-bytes", Bytes("1B", "64MiB"), "4MiB";
    /// How soon an `async` write goes to disk.
    live flush_interval: Duration = "journal.flush-interval", Time("1ms", "1m"), "100ms";
    /// The room that the journal sets aside, and the garbage that it keeps at any size.
    fixed journal_slack: u64 = "journal.slack", Bytes("4KiB", "64GiB"), "64MiB";
    /// A lite member holds no partitions. It keeps catalogs as an [edge](sites.md#edges), and votes only to make up three voters.
    fixed lite: bool = "lite", Switch, "false";
    /// Whether this member meters its partitions. Nothing is balanced while a member that holds some does not.
    live meters: bool = "load.metering", Switch, "true";
    /// A partition with this many operations a second is hot.
    live min_rate: u32 = "load.min-rate", Count(0, 1_000_000_000), "500";
    /// So is one with this many bytes a second, in and out together.
    live min_throughput: u64 = "load.min-throughput", Bytes("0B", "100GB"), "1MB";
    /// How many of its hot partitions this member reports.
    live top_k: u32 = "load.top-k", Count(0, 271), "10";
    /// The most [memory](limits.md#memory) that this member's data takes. `auto` is 70% of its container's limit, or of the machine's memory.
    live memory_max: Max = "memory.max", MemoryMax, "auto";
    /// How many full reports of a catalog this member reads at once.
    live max_report_leases: u32 = "merge.max-report-leases", Count(1, 1000), "4";
    /// Without them this member sends and takes full [reports](catalogs.md#merges) at any time.
    live report_leases: bool = "merge.report-leases", Switch, "true";
    /// This member's partitions refuse writes while they have fewer in-sync copies.
    live min_copies: u32 = "min-copies", Count(1, 4), "1";
    /// What status and conflicts call this member. `--name` sets it too.
    fixed name: Option<String> = "name", Text, "";
    /// `reset`, if every live member says so, restarts a lost partition empty at once. It is for a cache: `persistence` is then `none`.
    live reset_on_loss: bool = "on-partition-loss", OneOf(&[("wait", false), ("reset", true)]), "wait";
    /// How long the others wait for this member before they make its copies anew. It needs a data directory.
    live rebalance_delay: Duration = "rebalance.delay", Time("0s", "30days"), "0s";
    /// The most that one batch of a copy holds. One larger entry still goes.
    live batch_bytes: u64 = "replica.fetch.max-bytes", Bytes("1B", "32MiB"), "512KiB";
    /// How long such a batch waits for a throttle to let it fill, before it goes with what it has.
    live batch_wait: Duration = "replica.fetch.max-wait", Time("10ms", "2s"), "100ms";
    /// How many throttled bytes this member receives each second.
    live follower_rate: u64 = "replication.follower.throttled.rate", Bytes("1KB", "100GB"), "10MB";
    /// How many it sends.
    live leader_rate: u64 = "replication.leader.throttled.rate", Bytes("1KB", "100GB"), "10MB";
    /// How long this member may be silent before the others take over. A shorter one would lapse in every election. It grows to twelve round trips.
    fixed lease: Duration = "session.lease", Time("1s", "10m"), "2s";
    /// How long an operation through an embedded peer keeps trying.
    fixed timeout: Duration = "timeout", Time("0s", "24h"), "10s";
    /// With `false` this member does not vote, and keeps catalogs as an [edge](sites.md#edges).
    fixed voter: bool = "voter", Switch, "true";
    /// A [witness](operations.md#two-members-and-a-witness) only votes. It holds no partitions and no catalogs.
    fixed witness: bool = "witness", Switch, "false";
    /// Copies of a partition go to different zones where they can.
    live zone: Option<String> = "zone", Text, "";
    {
        /// Synchronous copies besides the primary. Every partition has the most that any live member asks for any name.
        backups: u32 = "backups", Count(0, 3), "1";
        /// How many items a queue or ringbuffer holds, unless it was given its own bound. 0 is none for a queue, and 10,000 for a ringbuffer.
        capacity: u32 = "capacity", Count(0, i32::MAX as u32), "0";
        /// How many of a map's latest changes its [event journal](java.md#event-journals) keeps in all partitions together. 0 is none.
        journal_capacity: u32 = "event-journal.capacity", Count(0, i32::MAX as u32), "0";
        /// How long it keeps each. 0s is until its place is needed.
        journal_ttl: Duration = "event-journal.ttl", Time("0s", "100years"), "0s";
        /// Which entries a map [gives up](limits.md#memory) at a limit: the least recently or least often used. With `none`, the write is refused.
        eviction: Eviction = "eviction", EVICTIONS, "none";
        /// The attributes of a map's values that [workers](workers.md#queries) work out, as `name=class,name=class`.
        extractors: Name = "extractors", Code, "";
        /// How long a keeper remembers a catalog's [changes and earlier versions](history.md#what-is-kept).
        history_age: Duration = "history.max-age", Time("1s", "100years"), "30days";
        /// The most that those take on each keeper.
        history_bytes: u64 = "history.max-bytes", Bytes("0B", "1PB"), "1GiB";
        /// The most that a map's keys and values take in the whole cluster. 0B is no limit.
        max_bytes: u64 = "max-bytes", Bytes("0B", "1PB"), "0B";
        /// The most entries that a map has in the whole cluster. 0 is no limit.
        max_entries: u32 = "max-entries", Count(0, u32::MAX), "0";
        /// How long a map's entry lives unread, unless its write says otherwise. 0s is for ever.
        max_idle: Duration = "max-idle", Time("0s", "100years"), "0s";
        /// When a write reaches the [disk](operations.md#persistence). It needs a data directory, and only `config set` weakens it.
        persistence: Mode = "persistence", MODES, "async";
        /// Whether what this member receives to catch up, rebalance or heal in bulk is [throttled](operations.md#throttles).
        follower_throttled: bool = "replication.follower.throttled", Switch, "false";
        /// The same for what it sends.
        leader_throttled: bool = "replication.leader.throttled", Switch, "false";
        /// How long a ringbuffer keeps an item. Until then, an add that may fail does not overwrite it. 0s is until its place is needed.
        ring_ttl: Duration = "ringbuffer.ttl", Time("0s", "100years"), "0s";
        /// With `false`, stock clients use a semaphore as Java's own: anyone may release permits, and a dead holder's do not come back.
        semaphore_sessions: bool = "semaphore.sessions", Switch, "true";
        /// The class of a map's [loader or store](workers.md#stores), or `provided` for one that its workers have been given.
        store: Name = "store", Code, "";
        /// How long a write waits before it goes to that store. With 0s it is stored before it is answered.
        write_delay: Duration = "store.write-delay", Time("0s", "30days"), "0s";
        /// How long a map's entry lives after a write, unless the write says otherwise. 0s is for ever.
        ttl: Duration = "ttl", Time("0s", "100years"), "0s";
        /// How long a [worker](workers.md) may take over a key. The call then fails, and the key is freed.
        worker_timeout: Duration = "worker.timeout", Time("100ms", "1h"), "10s";
    }
}

/// The settings of one throttle.
#[derive(Clone, Copy)]
pub struct Limit<'a> {
    pub is_throttled: &'a ByName<bool>,
    /// In bytes a second.
    pub rate: u64,
}

impl Settings {
    pub fn sending(&self) -> Limit<'_> {
        Limit { is_throttled: &self.leader_throttled, rate: self.leader_rate }
    }

    pub fn receiving(&self) -> Limit<'_> {
        Limit { is_throttled: &self.follower_throttled, rate: self.follower_rate }
    }

    /// Finds values that are each valid, but contradict each other.
    pub fn check(&self) -> Result<(), String> {
        if self.witness && !self.voter {
            return Err("a witness only votes, so it cannot have `voter = false`".into());
        }
        let least = self.min_copies;
        let backups = self.backups.most();
        if least > backups + 1 {
            return Err(format!("`min-copies` is {least}, but {backups} backups never make that many"));
        }
        Ok(())
    }

    /// Whether any map may have a store.
    pub fn has_stores(&self) -> bool {
        self.store.may_differ_from(Name::default())
    }

    /// A map's store, if it has one. A map that stands for something else never has.
    pub fn store_of(&self, map: &str) -> Option<Name> {
        let is_plain = Structure::without_kind(map) == map
            && !Structure::is_cache(map)
            && Structure::catalog_behind(map).is_none();
        Some(self.store.of(map)).filter(|store| is_plain && !store.is_empty())
    }

    /// Which of a map's entries may be evicted.
    #[inline]
    pub(crate) fn eviction_of(&self, map: &str) -> Eviction {
        Some(self.eviction.of(map))
            .filter(|&it| it != Eviction::None && !Structure::is_exempt(map))
            .unwrap_or(Eviction::None)
    }

    /// Holds a cache to the size in its configuration, unless a setting names that very cache.
    pub fn limit_cache(&mut self, cache: &str, wire::Eviction { policy, limit }: wire::Eviction, members: u32) {
        let Some(policy) = policy.and_then(|policy| EVICTIONS.parse(policy)) else { return };
        self.eviction.patterns.entry(cache.into()).or_insert(policy);
        match limit {
            wire::Limit::Memory => {}
            wire::Limit::Entries(most) => _ = self.max_entries.patterns.entry(cache.into()).or_insert(most),
            wire::Limit::EntriesPerMember(each) => {
                self.max_entries.patterns.entry(cache.into()).or_insert(each.saturating_mul(members));
            }
            wire::Limit::BytesPerMember(each) => {
                self.max_bytes.patterns.entry(cache.into()).or_insert(each.saturating_mul(members.into()));
            }
        }
    }

    pub fn persists(&self) -> bool {
        self.persistence.most() != Mode::None
    }

    /// How many full reports this member reads at once. `None` if report leases are off, so that there is no limit.
    pub fn max_reports(&self) -> Option<usize> {
        self.report_leases.then_some(self.max_report_leases as usize)
    }
}

/// The key of every setting, without a pattern.
pub fn keys() -> impl Iterator<Item = &'static str> {
    DECLARATIONS.iter().map(|declaration| declaration.key)
}
