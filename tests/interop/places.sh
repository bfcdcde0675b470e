# shellcheck shell=bash disable=SC2034
# Where the scripts beside this one keep what they install and build. Source it from the repository's root.

target=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")
venv=$target/venv
built=$target/interop
