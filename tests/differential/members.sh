# shellcheck shell=bash
# Three Filbert members on loopback that last as long as the calling script. Source it from the repository's root.

target=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")
members=()

# Sets `filbert` to the binary, which is built unless FILBERT names one, and `address` to a member's.
start_members() {
    filbert=${FILBERT:-}
    if [[ -z $filbert ]]; then
        cargo build --locked --package filbert-tests --bin filbert-node
        filbert=$target/debug/filbert-node
    fi
    unset FILBERT_CLUSTER_NAME
    prepare_for_members

    start_member first
    read -r _ address _ <"$scratch/first.out"
    start_member second --join "$address"
    start_member third --join "$address"
    wait_for is_safe
}

# Sets `scratch` to a directory for logs, and has the processes in `members` end with the script.
prepare_for_members() {
    scratch=$(mktemp -d)
    trap stop_members EXIT
}

start_member() {
    local name=$1
    shift
    "$filbert" serve --listen 127.0.0.1:0 "$@" >"$scratch/$name.out" 2>"$scratch/$name.log" &
    members+=($!)
    wait_for grep -qs '^ready ' "$scratch/$name.out"
}

stop_members() {
    local status=$?
    ((status != 1)) || tail -n 10 "$scratch"/*.log >&2
    { kill -KILL "${members[@]}" && wait; } 2>/dev/null || true
    rm -rf "$scratch"
}

is_safe() {
    [[ $("$filbert" status --connect "$address") == 'cluster dev: 3 members, safe'* ]]
}

# Runs a command until it succeeds, for up to a minute.
wait_for() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        if ((SECONDS > deadline)); then
            echo "gave up waiting for: $*" >&2
            exit 1
        fi
        sleep 0.1
    done
}
