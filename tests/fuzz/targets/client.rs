#![no_main]

use filbert_fuzz::CLIENT;

libfuzzer_sys::fuzz_target!(init: CLIENT.sow(), |bytes| CLIENT.run(bytes));
