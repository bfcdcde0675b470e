#![no_main]

use filbert_fuzz::PREDICATES;

libfuzzer_sys::fuzz_target!(init: PREDICATES.sow(), |bytes| PREDICATES.run(bytes));
