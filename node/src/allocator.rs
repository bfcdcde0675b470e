//! The binary's allocator: mimalloc, set to return freed memory to the system at once.

use libmimalloc_sys::{_mi_option_last, mi_option_set_default, mi_option_t, mi_option_use_numa_nodes};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay` in `mimalloc.h`. The bindings name only some options, and take the others by number.
const PURGE_DELAY: mi_option_t = 15;
// The header lists this option next. If an upgrade renumbers the options, the build fails here.
const _: () = assert!(mi_option_use_numa_nodes == PURGE_DELAY + 1);
/// `mi_option_page_max_reclaim`, likewise.
const PAGE_MAX_RECLAIM: mi_option_t = 41;
const _: () = assert!(_mi_option_last == PAGE_MAX_RECLAIM + 6);

/// Makes memory go back to the system as it is freed. By default mimalloc returns a second's worth in one go, on a
/// thread that may be serving requests. After a wave of expiries that delayed them by 40 ms.
///
/// A thread also takes back only a few of the pages that it has once filled. What other threads then free in such a page stays
/// resident until its owner needs that size again, and a cleared map of 190 MB left as much behind.
///
/// This changes only the defaults, so `MIMALLOC_PURGE_DELAY` still wins. Call it before there is a second thread.
#[expect(unsafe_code, reason = "mimalloc's options have no safe interface")]
pub(crate) fn release_promptly() {
    // SAFETY: each call writes one integer, in a table whose bounds it checks. It is not synchronised, and no other
    // thread is running.
    unsafe {
        mi_option_set_default(PURGE_DELAY, 0);
        mi_option_set_default(PAGE_MAX_RECLAIM, 4);
    }
}
