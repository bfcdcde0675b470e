//! Notices that a member's data directory has gone back in time, as when a snapshot of its disk is restored.
//!
//! The start counter gives away a copy from before the member's latest start. A copy from after that start is
//! consistent in itself, so only the other members can show what it lacks:
//!
//! - Each member says which entry of the control log it knows to be committed. A member that has just started
//!   helps to elect nobody who lacks that entry, since it may have forgotten that it once had the entry. If it is
//!   the sole voter, it fetches the state from the member that has the entry.
//! - Each member remembers a [`Checkpoint`] of every other member's journal. A member that returns with a shorter
//!   journal offers its copies as damaged, so they are never taken for all that it acknowledged.

use std::{collections::BTreeMap, sync::Arc};

use filbert_core::cluster::{ClusterState, Fidelity, Holding, Start};
use filbert_protocol::{MemberId, PartitionId};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{
    context::Context,
    identity::{Checkpoint, Checkpoints},
};
use crate::link::{EntryId, Hello};

pub(super) struct Rollback {
    context: Arc<Context>,
    /// The latest entry that another member has called committed, until this member has caught up.
    required_entry: watch::Sender<Option<EntryId>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Once this member has been connected, its log has all that it could have acknowledged before this start.
    has_caught_up: bool,
    /// This member's journal is shorter than another member remembers it.
    is_journal_short: bool,
    /// How far the other members' journals have got.
    checkpoints: Checkpoints,
    /// The starts at which other members came with a short journal.
    short_starts: BTreeMap<MemberId, Start>,
}

impl Rollback {
    pub(super) fn new(context: Arc<Context>) -> Arc<Self> {
        let state = State { checkpoints: context.file.checkpoints.clone(), ..State::default() };
        Arc::new(Self { context, required_entry: watch::Sender::default(), state: Mutex::new(state) })
    }

    /// The entry that any leader must have, for as long as this member cannot trust its own log.
    pub(super) fn required_entry(&self) -> Option<EntryId> {
        *self.required_entry.borrow()
    }

    pub(super) fn watch_required_entry(&self) -> watch::Receiver<Option<EntryId>> {
        self.required_entry.subscribe()
    }

    /// Takes note of an entry that another member knows to be committed.
    pub(super) fn note_commit(&self, committed: Option<EntryId>) {
        let state = self.state.lock();
        if !state.has_caught_up && committed > self.required_entry() {
            self.required_entry.send_replace(committed);
        }
    }

    /// Call this when the log has been erased, because the next log may be another cluster's.
    pub(super) fn forget_commits(&self) {
        self.required_entry.send_replace(None);
    }

    pub(super) fn lacks_committed_entries(&self) -> bool {
        let log_end = self.context.raft_status().log_end;
        log_end.is_some() && log_end < self.required_entry() && !self.context.is_connected(&self.context.state())
    }

    /// Takes note that this member is connected, and forgets the members that `cluster` no longer has.
    pub(super) fn note_connected(&self, cluster: &ClusterState) {
        let mut state = self.state.lock();
        if !std::mem::replace(&mut state.has_caught_up, true) {
            self.forget_commits();
        }
        state.checkpoints.retain(|member, _| cluster.members.contains_key(member));
        state.short_starts.retain(|member, _| cluster.members.contains_key(member));
    }

    /// Remembers another member's checkpoint. Returns `false` if it is not from the start that the cluster knows.
    pub(super) fn note_checkpoint(&self, member: MemberId, checkpoint: Checkpoint) -> bool {
        let is_current = self.context.state().members.get(&member).is_some_and(|it| it.start == checkpoint.start);
        if is_current {
            self.state.lock().checkpoints.insert(member, checkpoint);
        }
        is_current
    }

    pub(super) fn checkpoints(&self) -> Checkpoints {
        self.state.lock().checkpoints.clone()
    }

    /// Whether the member that sent this hello started with less than its journal once had.
    pub(super) fn finds_journal_short(&self, Hello { info, claims, .. }: &Hello) -> bool {
        let mut state = self.state.lock();
        let is_short = state.checkpoints.get(&info.member).is_some_and(|known| {
            known.start != info.start && claims.journal.is_none_or(|found| known.extent.is_past(found))
        });
        if is_short {
            state.short_starts.insert(info.member, info.start);
        }
        is_short
    }

    /// Whether another member started with a short journal, and still calls some copy from that journal sound.
    pub(super) fn doubts(&self, member: MemberId, start: Start, holdings: &[(PartitionId, Holding)]) -> bool {
        self.state.lock().short_starts.get(&member) == Some(&start)
            && holdings.iter().any(|(_, holding)| holding.is_sound_on_disk())
    }

    pub(super) fn is_journal_short(&self) -> bool {
        self.state.lock().is_journal_short
    }

    pub(super) fn learn_that_journal_is_short(&self) {
        if !std::mem::replace(&mut self.state.lock().is_journal_short, true) {
            tracing::error!(
                "the journal is shorter than it once was, as if restored from a snapshot; its copies count as damaged"
            );
        }
    }

    /// Call this once every copy from the short journal has been replaced.
    pub(super) fn trust_journal_again(&self) {
        self.state.lock().is_journal_short = false;
    }

    /// Marks this member's copies from disk as damaged, if its journal is short.
    pub(super) fn mark_damaged(&self, holdings: &mut [(PartitionId, Holding)]) {
        if self.is_journal_short() {
            let from_disk = holdings.iter_mut().filter(|(_, holding)| holding.is_sound_on_disk());
            from_disk.for_each(|(_, holding)| holding.fidelity = Fidelity::Damaged);
        }
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        let log = "this member's control log lacks committed entries, so it will not lead until it has caught up";
        let journal = "this member's journal is shorter than it once was, so its copies from disk count as damaged";
        let warnings = [self.lacks_committed_entries().then_some(log), self.is_journal_short().then_some(journal)];
        warnings.into_iter().flatten().map(String::from)
    }
}
