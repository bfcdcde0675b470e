//! An archive's own tools beside real members: PostgreSQL, and the examples in Python and with curl.

mod examples;
mod postgres;

use filbert_tests::process::Lab;

fn lab() -> Lab {
    Lab::shared(env!("CARGO_BIN_EXE_filbert-node"))
}
