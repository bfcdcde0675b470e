//! A member's figures in Prometheus's text format. No label is a user's text, so their number is bounded.

use std::fmt::Display;

use filbert_protocol::{CatalogStatus, MemberStatus, Status, Traffic};
use futures_util::future::join_all;

use super::administration::Administration;

pub(crate) async fn render(administration: &Administration) -> String {
    let catalogs = &administration.catalogs;
    let asked = catalogs.names().into_iter().map(|name| async move { catalogs.status(&name).await });
    // A catalog whose store cannot be read counts as not converged.
    let catalogs = Vec::from_iter(join_all(asked).await.into_iter().map(Result::unwrap_or_default));
    let status = administration.status();
    let mut page = Page::default();
    page.family("build_info", "gauge", "Always 1, with this member's release.");
    page.sample(concat!("build_info{version=\"", env!("CARGO_PKG_VERSION"), "\"}"), 1);
    page.cluster(&status);
    page.member(&status);
    page.traffic(&status.traffic);
    page.catalogs(&catalogs);
    page.0
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn cluster(&mut self, status: &Status) {
        let Status { safe, members, absent, partitions, .. } = status;
        let voters = members.iter().filter(|member| member.voter).count();
        self.add("cluster_safe", u8::from(*safe), "Whether copies and voters are as good as the live members allow.");
        self.add("cluster_members", members.len(), "The members with a live session.");
        self.add("cluster_absent_members", absent.len(), "The members with a directory or a vote, but no session.");
        self.add("cluster_live_voters", voters, "The voters with a live session.");
        self.add("partitions_moving", partitions.moving, "The partitions being copied or handed over.");
        self.add("partitions_under_replicated", partitions.under_replicated, "The partitions short of copies.");
        self.add("partitions_lost", partitions.lost, "The partitions with no in-sync copy.");
        // A member that is still reading the control log would count old losses anew, which looks like a new loss.
        if let (true, Some(id)) = (status.connected, &status.cluster_id) {
            let losses = partitions.losses_accepted;
            self.add("partition_losses_total", losses, "The losses of a partition that were accepted.");
            self.family("cluster_info", "gauge", "Always 1, with the id that the cluster got when it was founded.");
            self.sample(format_args!("cluster_info{{id=\"{id}\"}}"), 1);
        }
    }

    fn member(&mut self, status: &Status) {
        let Status { memory, clients, journal, .. } = status;
        let own = status.members.iter().find(|member| member.id == status.member).cloned().unwrap_or_default();
        let MemberStatus { leader, primaries, backups, pending, .. } = own;
        self.add("connected", u8::from(status.connected), "Whether this member holds a lease.");
        self.add("leader", u8::from(leader), "Whether it leads the control plane.");
        self.add("warnings", status.warnings.len(), "The warnings in its status.");
        self.family("copies", "gauge", "Its copies of partitions.");
        for (role, copies) in [("primary", primaries), ("backup", backups), ("pending", pending)] {
            self.sample(format_args!("copies{{role=\"{role}\"}}"), copies);
        }
        self.add("memory_stored_bytes", memory.stored, "What counts against memory.max.");
        self.add("memory_overhead_bytes", memory.overhead, "What counts against memory.max besides what is stored.");
        memory.max.into_iter().for_each(|max| self.add("memory_max_bytes", max, "The setting memory.max."));
        self.add("evictions_total", memory.evicted, "The entries evicted to make room.");
        if let Some(journal) = journal {
            self.add("journal_bytes", journal.bytes, "The size of its journal.");
            self.add("journal_failing", u8::from(journal.trouble.is_some()), "Whether that takes no new writes.");
        }
        self.add("client_connections", clients.connected, "The connections that have logged in.");
        self.add("subscribers_cut_off_total", clients.cut_off, "The clients cut off for not reading.");
        self.add("failed_logins_total", clients.failed_logins, "The logins that were refused.");
        self.add("forbidden_requests_total", clients.forbidden, "The requests that roles did not allow.");
        let unsupported: u64 = status.unsupported_calls.values().sum();
        self.add("unsupported_requests_total", unsupported, "The requests for what Filbert does not have.");
    }

    fn traffic(&mut self, traffic: &Traffic) {
        self.add("operations_total", traffic.operations, "The requests served as a primary.");
        self.add("request_bytes_total", traffic.bytes_in, "The bytes of those requests.");
        self.add("reply_bytes_total", traffic.bytes_out, "The bytes of their replies.");
        let name = "request_duration_seconds";
        let seconds = |micros: u64| micros as f64 / 1e6;
        self.family(name, "histogram", "From reading a client's request to its reply, for a sample of them.");
        for &(bound, count) in &traffic.timed_within {
            self.sample(format_args!("{name}_bucket{{le=\"{}\"}}", seconds(bound)), count);
        }
        self.sample(format_args!("{name}_bucket{{le=\"+Inf\"}}"), traffic.timed);
        self.sample(format_args!("{name}_sum"), seconds(traffic.timed_micros));
        self.sample(format_args!("{name}_count"), traffic.timed);
    }

    fn catalogs(&mut self, catalogs: &[CatalogStatus]) {
        let sum = |of: fn(&CatalogStatus) -> u64| catalogs.iter().map(of).sum::<u64>();
        self.add("catalogs", catalogs.len(), "The catalogs that it keeps.");
        self.add("catalogs_unconverged", sum(|it| (!it.converged).into()), "Those that have not converged.");
        self.add("catalog_records", sum(|it| it.records), "The records in them all.");
        self.add("catalog_missing_ids", sum(|it| it.missing), "The ids that it lacks or holds stale.");
        self.add("catalog_conflicts", sum(|it| it.conflicts), "The conflicts that nobody has resolved.");
        self.add("catalog_damaged_records", sum(|it| it.damaged), "The records that failed their hash.");
        self.add("catalog_healed_ids_total", sum(|it| it.healed), "The ids that it has been healed of.");
        self.add("catalog_heal_puts_total", sum(|it| it.heal_puts), "The records that it has put to heal others.");
    }

    fn add(&mut self, name: &str, value: impl Display, help: &str) {
        self.family(name, if name.ends_with("_total") { "counter" } else { "gauge" }, help);
        self.sample(name, value);
    }

    fn family(&mut self, name: &str, kind: &str, help: &str) {
        self.0 += &format!("# HELP filbert_{name} {help}\n# TYPE filbert_{name} {kind}\n");
    }

    fn sample(&mut self, name: impl Display, value: impl Display) {
        self.0 += &format!("filbert_{name} {value}\n");
    }
}
