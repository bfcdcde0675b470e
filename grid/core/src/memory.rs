//! How much memory a member takes, against its `memory.max`.
//!
//! The structures count their own memory, and each partition reports its changes here. That is exact and immediate, and
//! is all there is for an embedded member, which shares its process. A member that has the process to itself also hears
//! what the system says of it. Whatever that shows beyond an allowance counts too, such as the allocator's slack.

use std::{
    ops::RangeInclusive,
    sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use filbert_protocol::MemoryStatus;
use serde::{Deserialize, Serialize};

/// The share of the available memory that `auto` allows. The rest is for buffers, the allocator's slack and copies
/// under way.
const AUTO_PERCENT: u64 = 70;
/// The process may take an eighth more than `memory.max`, and at least this much more.
const LEAST_ALLOWANCE: usize = 32 << 20;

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
    /// At the limit. A write that cannot evict enough is refused.
    Full,
}

/// A member's account of its memory, which all its partitions share.
pub struct Memory {
    stored: AtomicUsize,
    /// What counts besides, as it was last sampled.
    overhead: AtomicUsize,
    may_evict: AtomicBool,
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
        Self {
            stored: stored.into(),
            overhead: 0.into(),
            may_evict: false.into(),
            max: usize::MAX.into(),
            auto,
            evicted: 0.into(),
        }
    }

    /// `may_evict` says whether any map gives up entries at the limit.
    pub fn limit_to(&self, max: Max, may_evict: bool) {
        self.may_evict.store(may_evict, Relaxed);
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

    /// Takes a sample of what the catalogs have in memory, and of what the whole process has, if that is the member's.
    pub fn note_sample(&self, catalogs: usize, resident: Option<usize>) {
        let max = self.max.load(Relaxed);
        let counted = self.stored.load(Relaxed) + catalogs;
        let mut unexplained = resident.unwrap_or(0).saturating_sub(counted + LEAST_ALLOWANCE.max(max / 8));
        if unexplained > 0 && counted + unexplained >= max {
            // Evictions give nothing back until whole pages are empty. In steps of just the excess, that takes a long time.
            unexplained += max / 20;
        }
        // An allocator may keep what has been freed. A member that has been emptied must serve all the same.
        self.overhead.store(catalogs + unexplained.min(max - max / 8), Relaxed);
    }

    /// Whether a sample of the process could change the pressure. The `last` one matters because an allocator may keep
    /// what has been freed since.
    pub fn wants_resident_size(&self, last: usize) -> bool {
        self.used().max(last) > self.max.load(Relaxed) / 3
    }

    #[inline]
    fn used(&self) -> usize {
        self.stored.load(Relaxed) + self.overhead.load(Relaxed)
    }

    /// How much is left below the limit.
    #[inline]
    pub fn free(&self) -> usize {
        self.max.load(Relaxed).saturating_sub(self.used())
    }

    /// The most that one kind of buffer may take in the whole member: a part of the limit, within these bounds.
    #[inline]
    pub fn share(&self, parts: usize, bounds: RangeInclusive<usize>) -> usize {
        (self.max.load(Relaxed) / parts).clamp(*bounds.start(), *bounds.end())
    }

    /// How much new copies of partitions may add. They leave a little for writes, unless evictions will make room.
    #[inline]
    pub fn room_for_copies(&self) -> usize {
        match self.free() {
            1.. if self.may_evict.load(Relaxed) => usize::MAX,
            free => free.saturating_sub(self.max.load(Relaxed) / 50),
        }
    }

    #[inline]
    pub fn pressure(&self) -> Pressure {
        match self.free() {
            0 => Pressure::Full,
            free if free <= self.max.load(Relaxed) / 20 => Pressure::High,
            _ => Pressure::Low,
        }
    }

    pub fn status(&self) -> MemoryStatus {
        let mut status = MemoryStatus::default();
        status.stored = self.stored.load(Relaxed) as u64;
        status.overhead = self.overhead.load(Relaxed) as u64;
        status.max = Some(self.max.load(Relaxed)).filter(|&max| max < usize::MAX).map(|max| max as u64);
        status.evicted = self.evicted.load(Relaxed);
        status
    }
}

#[test]
fn what_the_process_takes_beyond_its_allowance_counts_but_never_fills_an_empty_member() {
    const MB: usize = 1 << 20;
    let memory = Memory::new(600 * MB, None);
    memory.limit_to(Max::Bytes(1000 * MB as u64), false);
    let free_at = |resident: usize| {
        memory.note_sample(100 * MB, Some(resident * MB));
        memory.free() / MB
    };
    assert_eq!([825, 1025, 1125].map(free_at), [300, 100, 0]);
    memory.change(600 * MB, 560 * MB);
    assert_eq!(memory.pressure(), Pressure::Full, "a process that is past its allowance evicts a twentieth at once");
    memory.change(560 * MB, 0);
    assert_eq!(free_at(5000), 25);
    assert_eq!(free_at(100), 900);
    assert!(memory.wants_resident_size(900 * MB) && !memory.wants_resident_size(100 * MB));
}
