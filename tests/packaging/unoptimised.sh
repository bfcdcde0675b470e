# shellcheck shell=bash
# Sourced in the repository's root by the scripts that build the binary as users do. With the same
# settings and one directory, their builds share what they compile.
CARGO_TARGET_DIR=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")/packaging
export CARGO_TARGET_DIR CARGO_INCREMENTAL=0

# Optimised, these builds would take most of an hour. They are for tests, so they keep their assertions.
export CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_LTO=false
export CARGO_PROFILE_RELEASE_DEBUG_ASSERTIONS=true CARGO_PROFILE_RELEASE_OVERFLOW_CHECKS=true

# A build outside the checkout lacks the simulator's flags, and would otherwise share nothing with one inside.
export RUSTFLAGS=

# The compiler yields to other tests. What `cargo run` starts does not, since a cluster that is starved never forms.
export RUSTC_WRAPPER=nice
