//! The decoders, under a limit on memory.

#[path = "../../src/decoders/mod.rs"]
mod decoders;

use std::alloc::System;

use cap::Cap;
pub use decoders::*;

/// To pass it aborts, which counts as a fault. libFuzzer's own `-malloc_limit_mb` does nothing without a sanitizer.
#[global_allocator]
static ALLOCATOR: Cap<System> = Cap::new(System, 128 << 20);
