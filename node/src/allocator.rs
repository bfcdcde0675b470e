//! The binary's allocator.

use libmimalloc_sys::{mi_option_get, mi_option_set, mi_option_t};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The bindings have no name for it. Its default tells it from its neighbours, should it move.
const PURGE_DELAY: mi_option_t = 15;
const DEFAULT_MILLIS: std::ffi::c_long = 1000;

/// Has memory go back to the system as it is freed. By default a second's worth goes at once, on
/// some thread that serves requests, and after a wave of expiries that held them up for 40 ms.
///
/// `MIMALLOC_PURGE_DELAY` still overrides it. Call it before there is a second thread.
#[expect(unsafe_code, reason = "mimalloc's options have no safe interface")]
pub(crate) fn release_promptly() {
    // SAFETY: both calls only read or write one integer, in a table whose bounds they check. They are
    // not synchronised, and no other thread is running.
    unsafe {
        if mi_option_get(PURGE_DELAY) == DEFAULT_MILLIS {
            mi_option_set(PURGE_DELAY, 0);
        }
    }
}
