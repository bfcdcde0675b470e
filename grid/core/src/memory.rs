//! How much a member stores, against its `memory.max`.
//!
//! The structures count their own memory, and each partition reports its changes here. The system's figure would not
//! do: an embedded member shares its process, and an allocator gives memory back long after it is freed.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use filbert_protocol::MemoryStatus;
use serde::{Deserialize, Serialize};

/// The share of the available memory that `auto` allows. The rest is for buffers, the allocator's slack and copies
/// under way.
const AUTO_PERCENT: u64 = 70;

/// The setting `memory.max`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Max {
    Auto,
    None,
    Bytes(u64),
}

/// Which of a map's entries are evicted at a limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Eviction {
    #[default]
    None,
    Lru,
    Lfu,
}

/// How near a member is to its limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Pressure {
    #[default]
    Low,
    /// Within a twentieth of the limit. A write evicts as much as it adds, if it can.
    High,
    /// At the limit. A write that cannot evict enough is refused, and the member takes no new copies of partitions.
    Full,
}

/// A member's account of its memory, which all its partitions share.
pub struct Memory {
    stored: AtomicUsize,
    /// `usize::MAX` means that there is no limit.
    max: AtomicUsize,
    /// The limit that [`Max::Auto`] stands for.
    auto: Option<u64>,
    /// How many entries have been evicted.
    evicted: AtomicU64,
}

impl Memory {
    /// `available` is what the machine or the container allows the process, if that is known.
    pub fn new(stored: usize, available: Option<u64>) -> Self {
        let auto = available.map(|bytes| bytes / 100 * AUTO_PERCENT);
        Self { stored: stored.into(), max: usize::MAX.into(), auto, evicted: 0.into() }
    }

    pub fn limit_to(&self, max: Max) {
        let bytes = match max {
            Max::Auto => self.auto,
            Max::None => None,
            Max::Bytes(bytes) => Some(bytes),
        };
        self.max.store(bytes.and_then(|bytes| bytes.try_into().ok()).unwrap_or(usize::MAX), Relaxed);
    }

    /// Records that a partition's footprint has changed.
    #[inline]
    pub fn change(&self, before: usize, after: usize) {
        if before != after {
            self.stored.fetch_add(after.wrapping_sub(before), Relaxed);
        }
    }

    pub fn count_evictions(&self, entries: usize) {
        self.evicted.fetch_add(entries as u64, Relaxed);
    }

    #[inline]
    pub fn pressure(&self) -> Pressure {
        match (self.stored.load(Relaxed), self.max.load(Relaxed)) {
            (stored, max) if stored < max - max / 20 => Pressure::Low,
            (stored, max) if stored < max => Pressure::High,
            _ => Pressure::Full,
        }
    }

    pub fn status(&self) -> MemoryStatus {
        let mut status = MemoryStatus::default();
        status.stored = self.stored.load(Relaxed) as u64;
        status.max = Some(self.max.load(Relaxed)).filter(|&max| max < usize::MAX).map(|max| max as u64);
        status.evicted = self.evicted.load(Relaxed);
        status
    }
}
