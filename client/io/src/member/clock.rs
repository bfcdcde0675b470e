//! The seam for time: a monotonic clock for leases and deadlines, and a wall clock for what users see.

use std::time::{Duration, SystemTime};

use filbert_protocol::Moment;

/// The time.
pub trait Clock: Send + Sync + 'static {
    /// Never goes back, and runs on while the machine is suspended. Leases depend on both.
    fn now(&self) -> Moment;

    /// The time since 1970. It may step either way, so nothing's safety depends on it.
    fn wall(&self) -> Duration;

    /// Names the machine's present boot. Readings of [`now`](Self::now) from one boot can be compared, even if
    /// different processes took them.
    fn boot(&self) -> Option<u64> {
        None
    }
}

pub(super) struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Moment {
        use rustix::time::{ClockId, clock_gettime};
        // Linux's plain monotonic clock stops during suspend; that of macOS does not.
        #[cfg(any(target_os = "linux", target_os = "android"))]
        let time = clock_gettime(ClockId::Boottime);
        #[cfg(not(any(target_os = "linux", target_os = "android")))]
        let time = clock_gettime(ClockId::Monotonic);
        Moment(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }

    fn wall(&self) -> Duration {
        SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }

    #[cfg(any(target_os = "linux", target_os = "android"))]
    fn boot(&self) -> Option<u64> {
        let id = std::fs::read("/proc/sys/kernel/random/boot_id").ok().filter(|id| !id.is_empty())?;
        // A container can have an offset of its own.
        let offsets = std::fs::read("/proc/self/timens_offsets").unwrap_or_default();
        Some(xxhash_rust::xxh3::xxh3_64(&[id, offsets].concat()))
    }
}
