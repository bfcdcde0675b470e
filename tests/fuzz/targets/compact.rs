#![no_main]

use filbert_fuzz::COMPACT;

libfuzzer_sys::fuzz_target!(init: COMPACT.sow(), |bytes| COMPACT.run(bytes));
