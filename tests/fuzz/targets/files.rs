#![no_main]

use filbert_fuzz::FILES;

libfuzzer_sys::fuzz_target!(init: FILES.sow(), |bytes| FILES.run(bytes));
