//! The kinds of structure, their names, and what Hazelcast calls them.
//!
//! Some of Hazelcast's structures are ordinary ones here, under a prefixed name: a replicated map is a map, and a
//! reliable topic is a ringbuffer. A JCache cache and a CPMap are maps too. A map whose name begins with `catalog:`
//! stands for a catalog.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Data, Error, Name, Plain, Result};

/// A data structure. Each kind has names of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Structure {
    /// Which kind of structure.
    pub kind: Kind,
    /// Its name.
    pub name: Name,
}

/// The kinds of structure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[expect(missing_docs, reason = "named after the structures")]
pub enum Kind {
    Map,
    MultiMap,
    Set,
    Topic,
    Queue,
    List,
    Ringbuffer,
    /// Its messages are in a ringbuffer.
    ReliableTopic,
    Lock,
    Counter,
    IdGenerator,
    Long,
    Reference,
    FencedLock,
    Semaphore,
    Latch,
    Catalog,
    /// A cardinality estimator.
    Estimator,
    /// It has no data. Its tasks run on workers.
    Executor,
}

/// Which partitions hold a structure.
#[derive(PartialEq)]
enum Home {
    /// All of them, by its keys or items.
    Spread,
    /// The one of its name.
    Named,
    /// The one of its group.
    Grouped,
}

/// A row has a kind, its [`Home`], the name that users see, and the name of its service in Hazelcast's protocol.
macro_rules! names {
    ($($kind:ident $home:ident $name:literal $service:literal;)*) => {
        impl Kind {
            /// Every kind, in the order in which users see them.
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            /// The name of the kind on the command line and in the console.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }

            fn home(self) -> Home {
                match self {
                    $(Self::$kind => Home::$home,)*
                }
            }

            fn service(self) -> &'static str {
                match self {
                    $(Self::$kind => $service,)*
                }
            }
        }
    };
}

names! {
    Map Spread "map" "hz:impl:mapService";
    MultiMap Spread "multimap" "hz:impl:multiMapService";
    Set Spread "set" "hz:impl:setService";
    List Named "list" "hz:impl:listService";
    Queue Named "queue" "hz:impl:queueService";
    Topic Named "topic" "hz:impl:topicService";
    ReliableTopic Named "reliable-topic" "hz:impl:reliableTopicService";
    Ringbuffer Named "ringbuffer" "hz:impl:ringbufferService";
    Counter Named "counter" "hz:impl:PNCounterService";
    IdGenerator Named "id-generator" "hz:impl:flakeIdGeneratorService";
    Estimator Named "cardinality-estimator" "hz:impl:cardinalityEstimatorService";
    Executor Named "executor" "hz:impl:executorService";
    Long Grouped "atomic-long" "hz:raft:atomicLongService";
    Reference Grouped "atomic-reference" "hz:raft:atomicRefService";
    Semaphore Grouped "semaphore" "hz:raft:semaphoreService";
    Latch Grouped "latch" "hz:raft:countDownLatchService";
    FencedLock Grouped "fenced-lock" "hz:raft:lockService";
    Lock Named "lock" "filbert:lock";
    Catalog Named "catalog" "filbert:catalog";
}

/// The service of the maps whose names begin with [`REPLICATED`].
const REPLICATED_SERVICE: &str = "hz:impl:replicatedMapService";

/// A replicated map is the ordinary map with this prefix to its name.
const REPLICATED: &str = "replicated:";
/// The service of the maps whose names begin with [`CACHE`], as Hazelcast's full names of caches do.
const CACHE_SERVICE: &str = "hz:impl:cacheService";
const CACHE: &str = "/hz/";
const CP_MAP_SERVICE: &str = "hz:raft:mapService";
const CP_MAP: &str = "filbert:cp:";
const BACKLOG: &str = "filbert:backlog:";
const INTENTS: &str = "filbert:intents:";
const EVENT_JOURNAL: &str = "filbert:events:";
const TOPIC_RING: &str = "_hz_rb_";
const DEFAULT_GROUP: &str = "default";

impl Kind {
    /// Whether it is spread over all partitions, and not kept in that of its name.
    pub fn is_spread(self) -> bool {
        self.home() == Home::Spread
    }

    /// Whether its names are `name@group`. Once destroyed, such a structure stays so.
    pub fn is_grouped(self) -> bool {
        self.home() == Home::Grouped
    }
}

impl Structure {
    /// The set that lists the structures that clients have created.
    pub const DIRECTORY: Name = Name::new_inline("\0directory");

    /// The structure of this kind and name.
    pub fn new(kind: Kind, name: &Name) -> Self {
        Self { kind, name: name.clone() }
    }

    /// The catalog for which a map of this name stands.
    #[inline]
    pub fn catalog_behind(map: &str) -> Option<&str> {
        map.strip_prefix("catalog:")
    }

    /// The name of the map that stands for a catalog.
    pub fn map_of_catalog(catalog: &str) -> Name {
        format!("catalog:{catalog}").into()
    }

    /// Whether this kind and name are a catalog's, or those of the map that stands for one.
    #[inline]
    pub fn is_catalog(kind: Kind, name: &str) -> bool {
        kind == Kind::Catalog || kind == Kind::Map && Self::catalog_behind(name).is_some()
    }

    /// The name of the map that serves as this replicated map.
    pub fn replicated(name: &str) -> Name {
        format!("{REPLICATED}{name}").into()
    }

    /// The name of the map that serves as the CPMap `name@group`.
    pub fn cp_map(name: &str) -> Name {
        format!("{CP_MAP}{name}").into()
    }

    /// Whether a map of this name is a JCache cache.
    pub fn is_cache(map: &str) -> bool {
        map.starts_with(CACHE)
    }

    /// The name of the map that holds the writes which this map's store has yet to get.
    pub fn backlog_of(map: &str) -> Name {
        format!("{BACKLOG}{map}").into()
    }

    /// The map whose backlog this is.
    pub fn map_of_backlog(backlog: &str) -> Option<&str> {
        backlog.strip_prefix(BACKLOG)
    }

    /// The name of the map that notes which of this map's keys are being written to its store.
    pub fn intents_of(map: &str) -> Name {
        format!("{INTENTS}{map}").into()
    }

    /// The map whose intents these are.
    pub fn map_of_intents(intents: &str) -> Option<&str> {
        intents.strip_prefix(INTENTS)
    }

    /// The name of the ringbuffers, one in each partition, that hold this map's event journal.
    pub fn event_journal_of(map: &str) -> Name {
        format!("{EVENT_JOURNAL}{map}").into()
    }

    /// Whether a ringbuffer of this name is a part of an event journal.
    pub fn is_event_journal(ringbuffer: &str) -> bool {
        ringbuffer.starts_with(EVENT_JOURNAL)
    }

    /// Whether no setting may expire, evict or limit this map's entries. That is so for a CPMap, a backlog and intents.
    pub fn is_exempt(map: &str) -> bool {
        [CP_MAP, BACKLOG, INTENTS].iter().any(|prefix| map.starts_with(prefix))
    }

    /// The name of the ringbuffer that holds this reliable topic's messages.
    pub fn ringbuffer_of(topic: &str) -> Name {
        format!("{TOPIC_RING}{topic}").into()
    }

    /// `name@group`, with the default group if `name` has none.
    pub fn grouped(name: &str) -> Name {
        let (name, group) = name.split_once('@').unwrap_or((name, DEFAULT_GROUP));
        let group = if group.trim().eq_ignore_ascii_case(DEFAULT_GROUP) { DEFAULT_GROUP } else { group.trim() };
        format!("{}@{group}", name.trim()).into()
    }

    /// The name by which users know the structure that is stored under this one.
    pub fn given_name(name: &str) -> &str {
        // The journal of a replicated map has two prefixes.
        let name = Self::without_kind(Self::without_kind(name));
        let name = name.strip_prefix(CACHE).unwrap_or(name);
        name.strip_suffix(DEFAULT_GROUP).and_then(|name| name.strip_suffix('@')).unwrap_or(name)
    }

    /// A stored name without the prefix that marks it as a replicated map's, a reliable topic's or the like.
    pub fn without_kind(name: &str) -> &str {
        let prefixes = [REPLICATED, TOPIC_RING, CP_MAP, BACKLOG, INTENTS, EVENT_JOURNAL];
        prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
    }

    /// Its item in the [directory](Self::DIRECTORY).
    pub fn item(&self) -> Data {
        let (service, name) = self.in_hazelcast();
        Data::from(&*format!("{service} {name}"))
    }

    /// The structure that an item of the directory names.
    pub fn of_item(item: &Data) -> Option<Self> {
        let Plain::Text(item) = item.plain()? else { return None };
        item.split_once(' ').and_then(|(service, name)| Self::from_hazelcast(service, name).ok())
    }

    /// The structure's service and name in Hazelcast's protocol.
    pub(crate) fn in_hazelcast(&self) -> (&'static str, &str) {
        match self.name.strip_prefix(REPLICATED) {
            Some(name) if self.kind == Kind::Map => (REPLICATED_SERVICE, name),
            _ if self.kind == Kind::Map && Self::is_cache(&self.name) => (CACHE_SERVICE, &self.name),
            _ => (self.kind.service(), &self.name),
        }
    }

    pub(crate) fn from_hazelcast(service: &str, name: &str) -> Result<Self> {
        let map = match service {
            REPLICATED_SERVICE => Some(Self::replicated(name)),
            CACHE_SERVICE => Some(name.into()),
            CP_MAP_SERVICE => Some(Self::cp_map(name)),
            _ => None,
        };
        if let Some(name) = map {
            return Ok(Self { kind: Kind::Map, name });
        }
        let kind = Kind::ALL.iter().find(|kind| kind.service() == service);
        Ok(Self { kind: *kind.ok_or_else(|| Error::missing_feature(service))?, name: name.into() })
    }
}

impl fmt::Display for Structure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} `{}`", self.kind, self.name)
    }
}
