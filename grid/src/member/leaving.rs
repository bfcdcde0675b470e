//! How a member stops in good order, and what it says if it could not hand everything over.

use filbert_protocol::{Error, ErrorKind, PartitionId, Result};

use super::Member;
use crate::control::Copies;

impl Member {
    /// Hands over what it can, and stops.
    ///
    /// It is an error if the member has the only copy of something, unless that is on disk and the whole
    /// cluster is stopping.
    pub(super) async fn leave(&self) -> Result<()> {
        let Self { host, cluster, partitions, catalogs, .. } = self;
        let handed_over = cluster.session.hand_over(&**partitions).await;
        let unshared = catalogs.hand_over(self.is_durable()).await;
        let state = cluster.state();
        let anyone_stays = cluster.is_connected(&state)
            && state.sessions().any(|(session, _)| session.id.member != cluster.me() && !session.leaving);
        if handed_over.is_ok() {
            self.gateway.drain().await;
            cluster.session.close().await;
        }
        host.stop();
        host.finished().await;
        cluster.stop().await;
        let saved = partitions.finish_journal().await;
        if let Err(error) = &saved {
            tracing::error!(%error, "the last `async` writes did not reach the disk");
        }

        let mut only_copies = cluster.session.only_copies(&state);
        only_copies.retain(|&partition| partitions.has_data(partition));
        let policy = state.policy();
        let is_lost = |&partition: &PartitionId| {
            let mut others = state.assignment(partition).in_sync().filter(|seat| seat.session.member != cluster.me());
            let is_on_a_disk = self.is_durable() && saved.is_ok() || others.any(|seat| state.has_disk(seat.session));
            !is_on_a_disk || partitions.has_data_outside(partition, &policy)
        };
        let lost = only_copies.iter().filter(|partition| is_lost(partition)).count();
        let stranded = if anyone_stays { only_copies.len() - lost } else { 0 };
        self.halt();

        let count = |number: usize| format!("{number} partition{}", if number == 1 { "" } else { "s" });
        let fate = if self.is_durable() { "which stay on its disk" } else { "which are lost" };
        let mut left = Vec::from_iter(unshared.iter().map(|name| format!("records of catalog `{name}`, {fate}")));
        left.extend((lost > 0).then(|| format!("data in {}, which was not on disk and is lost", count(lost))));
        left.extend((stranded > 0).then(|| format!("data in {}, which stays on disk", count(stranded))));
        let why = handed_over.err().unwrap_or("the other members did not take them");
        if !left.is_empty() {
            let message = format!("stopped with what may be the only copy of {} ({why})", left.join("; and of "));
            return Err(Error::new(ErrorKind::PartitionLost, message));
        }
        match handed_over {
            Ok(()) => tracing::info!("left the cluster"),
            Err(why) => tracing::warn!("stopped without handing over its partitions and vote: {why}"),
        }
        Ok(())
    }
}
