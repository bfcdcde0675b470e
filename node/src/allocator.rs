//! The binary's allocator: mimalloc, set to return freed memory to the system at once.

use libmimalloc_sys::{mi_option_set_default, mi_option_t, mi_option_use_numa_nodes};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay` in `mimalloc.h`. The bindings name only some options, and take the others by number.
const PURGE_DELAY: mi_option_t = 15;
// The header lists this option next. If an upgrade renumbers the options, the build fails here.
const _: () = assert!(mi_option_use_numa_nodes == PURGE_DELAY + 1);

/// Makes memory go back to the system as it is freed. By default mimalloc returns a second's worth in one go, on a
/// thread that may be serving requests. After a wave of expiries that delayed them by 40 ms.
///
/// This changes only the default, so `MIMALLOC_PURGE_DELAY` still wins. Call it before there is a second thread.
#[expect(unsafe_code, reason = "mimalloc's options have no safe interface")]
pub(crate) fn release_promptly() {
    // SAFETY: the call writes one integer, in a table whose bounds it checks. It is not synchronised, and no other
    // thread is running.
    unsafe { mi_option_set_default(PURGE_DELAY, 0) }
}
