//! A member's status in Prometheus's text format. No label is a user's text, so their number is bounded.

use filbert::Status;

pub(super) fn render(status: &Status) -> String {
    let Status { partitions, memory, clients, .. } = status;
    let rows = [
        ("connected", "Whether this member holds a lease.", Some(status.connected.into())),
        ("cluster_safe", "Whether every partition has all its copies, and none is moving.", Some(status.safe.into())),
        ("cluster_members", "The members with a live session.", Some(status.members.len() as u64)),
        ("partitions_moving", "The partitions being copied or handed over.", Some(partitions.moving.into())),
        (
            "partitions_under_replicated",
            "The partitions that are short of copies.",
            Some(partitions.under_replicated.into()),
        ),
        ("partitions_lost", "The partitions with no in-sync copy.", Some(partitions.lost.into())),
        ("memory_stored_bytes", "What counts against memory.max.", Some(memory.stored)),
        ("memory_max_bytes", "The setting memory.max.", memory.max),
        ("evictions_total", "The entries evicted to make room.", Some(memory.evicted)),
        ("client_connections", "The connections that have logged in.", Some(clients.connected)),
        ("subscribers_cut_off_total", "The subscribers cut off for not reading.", Some(clients.cut_off)),
        ("failed_logins_total", "The logins that were refused.", Some(clients.failed_logins)),
        ("forbidden_requests_total", "The requests that roles did not allow.", Some(clients.forbidden)),
    ];
    let family = |(name, help, value): (&str, &str, Option<u64>)| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        Some(format!("# HELP filbert_{name} {help}\n# TYPE filbert_{name} {kind}\nfilbert_{name} {}\n", value?))
    };
    rows.into_iter().filter_map(family).collect()
}
