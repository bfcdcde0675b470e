#![no_main]

use filbert_fuzz::PEER;

libfuzzer_sys::fuzz_target!(init: PEER.sow(), |bytes| PEER.run(bytes));
