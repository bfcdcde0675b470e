#![no_main]

use filbert_fuzz::IMPORT;

libfuzzer_sys::fuzz_target!(init: IMPORT.sow(), |bytes| IMPORT.run(bytes));
