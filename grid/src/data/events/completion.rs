//! Word to one client that the events of its call on a cache have all been sent. It takes the same way as they did.

use filbert_protocol::{MemberId, PartitionId, Structure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Events, News, Notice, deliver};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Completion {
    pub(crate) cache: Structure,
    pub(crate) client: Uuid,
    /// The client's own number for the call.
    pub(crate) id: i32,
    /// The client handles each partition's events in order, and counts one completion behind each.
    pub(crate) partitions: Vec<PartitionId>,
}

impl Events {
    /// For partitions that this member leads.
    pub(crate) fn complete(&self, completion: Completion) {
        let audiences = self.audiences.read();
        let followers = self.followers.read();
        let source = completion.cache.clone();
        let mut notice = Notice { source, news: News::Completion(completion), listeners: Vec::new() };
        followers.push(&mut notice);
        deliver(&audiences, &notice, true);
    }

    /// For partitions whose primary cannot reach this member's subscribers.
    pub(crate) fn complete_here(&self, completion: &Completion) {
        if let Some(audience) = self.audiences.read().get(&completion.cache).map(Mutex::lock) {
            audience.subscribers.values().for_each(|it| it.sink.completion(completion));
        }
    }

    pub(crate) fn is_followed_by(&self, member: MemberId, source: &Structure) -> bool {
        self.followers.read().includes(member, source)
    }
}
