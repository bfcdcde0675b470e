//! How large the batches of a copy are, and when the throttles of both members let each go.

use std::{pin::pin, time::Duration};

use filbert_core::{settings::Limit, structures::Effect};
use filbert_protocol::{MemberId, Name, PartitionId, codec};
use tokio::time::timeout;

use super::{Partitions, copying::Call};

pub(super) const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A low rate and a large entry can take long. A follower that has died is noticed by its link.
const RATION_TIMEOUT: Duration = Duration::from_secs(86_400);
const WARN_FOR: Duration = Duration::from_secs(60);

/// How many bytes each structure has among some effects, as they travel.
pub(super) fn load_of(effects: &[Effect]) -> impl Fn() -> Vec<(Name, usize)> {
    move || {
        let size = |effect: &Effect| if effect.size() > 4096 { effect.size() } else { codec::size(effect) };
        let name = |effect: &Effect| effect.name().cloned().unwrap_or_default();
        let runs = effects.chunk_by(|one, other| one.name() == other.name());
        runs.map(|run| (name(&run[0]), run.iter().map(size).sum())).collect()
    }
}

impl Partitions {
    /// Under a throttle, no more than it lets through in `replica.fetch.max-wait`.
    pub(super) fn batch_bytes(&self, follower: MemberId, is_in_sync: bool) -> usize {
        let (own, theirs) = (self.cluster.settings(), self.cluster.state().settings_of(follower));
        let limits = [own.sending()].into_iter().chain(theirs.iter().map(|theirs| theirs.receiving()));
        let in_time = |(_, rate): Limit<'_>| (rate as f64 * own.batch_wait.as_secs_f64()) as u64;
        limits.filter(|(is_on, _)| is_on.most() && !is_in_sync).map(in_time).fold(own.batch_bytes, u64::min) as usize
    }

    /// `false` gives the copy up. Writes are kept for it meanwhile, and they must never wait for a throttle.
    pub(super) async fn wait_for_throttles(
        &self,
        (partition, follower): (PartitionId, MemberId),
        load: impl Fn() -> Vec<(Name, usize)>,
    ) -> bool {
        let they_throttle = self.cluster.state().settings_of(follower).is_some_and(|it| it.follower_throttled.most());
        if !they_throttle && !self.cluster.settings().leader_throttled.most() {
            return true;
        }
        let mut passing = pin!(async {
            self.throttles.sending.pass(&load()).await;
            !they_throttle || self.links.call(follower, &Call::Ration(load()), RATION_TIMEOUT).await.is_ok()
        });
        while !self.drive(partition, |replica, conditions, _| replica.copy_is_outrun(conditions)) {
            if let Ok(has_passed) = timeout(LOOK_EVERY, &mut passing).await {
                return has_passed;
            }
        }
        self.outrun.store(Some(self.host.now()));
        false
    }

    pub(crate) fn throttle_warning(&self) -> Option<String> {
        let is_recent = self.outrun.load().is_some_and(|when| self.host.now() - when < WARN_FOR);
        let is_moving = || self.cluster.state().table.iter().any(|row| !row.joining.is_empty());
        (is_recent && is_moving()).then(|| {
            "a throttle is too low for a copy from this member to catch up with its writes; raise its `.rate`".into()
        })
    }
}
