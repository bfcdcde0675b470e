//! Notices that this member's data directory has gone back in time, as when a snapshot of its disk is restored.
//!
//! The start counter gives away a copy from before the member's latest start. A copy from within that run
//! is consistent in itself, so only the other members can show what it lacks:
//!
//! - Each says which entry of the control log it knows to be committed. A member that has just started
//!   helps elect nobody who lacks that entry, since it may have forgotten that it once had it. If it is the only
//!   voter, it fetches the state from that member.
//! - Each remembers how far every other member's journal has got. A member that returns with less offers
//!   its copies as damaged, so they never pass for all that it acknowledged.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use filbert_core::cluster::{Command, Extent, Fidelity, Holding, Members, SessionId, Start};
use filbert_protocol::{MemberId, PartitionId};
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::{
    Cluster, Inventory,
    discovery::Round,
    rpc::{Answer, Call},
    supervisor::Restart,
};
use crate::link::{Card, EntryId, Hello};

const CHECK_EVERY: Duration = Duration::from_millis(250);
const REPORT_TIMEOUT: Duration = Duration::from_secs(1);
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);

/// How far a member's journal had got in one of its runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    start: Start,
    extent: Extent,
}

pub(super) type Checkpoints = BTreeMap<MemberId, Checkpoint>;

#[derive(Default)]
pub(super) struct Rollback(Mutex<State>);

#[derive(Default)]
struct State {
    /// The latest entry that another member has called committed.
    committed_elsewhere: Option<EntryId>,
    /// Once this run has been connected, its log has all that an earlier run could have acknowledged.
    has_caught_up: bool,
    /// This member's journal is shorter than another member remembers it.
    is_journal_short: bool,
    /// Of the other members' journals.
    checkpoints: Checkpoints,
    /// The runs of other members that began with a short journal.
    short_runs: BTreeMap<MemberId, Start>,
}

impl Rollback {
    pub(super) fn new(checkpoints: Checkpoints) -> Self {
        Self(Mutex::new(State { checkpoints, ..State::default() }))
    }

    /// The entry that any leader must have, for as long as this member's own log is no proof.
    pub(super) fn required_entry(&self) -> Option<EntryId> {
        let state = self.0.lock();
        state.committed_elsewhere.filter(|_| !state.has_caught_up)
    }

    pub(super) fn hear_of_commit(&self, committed: Option<EntryId>) {
        let state = &mut *self.0.lock();
        state.committed_elsewhere = state.committed_elsewhere.max(committed);
    }

    /// The log has been erased, and the next may be another cluster's.
    pub(super) fn forget_commits(&self) {
        self.0.lock().committed_elsewhere = None;
    }

    /// Whether the member that says this hello started with less than its journal once had.
    pub(super) fn finds_journal_short(&self, Hello { card, claims, .. }: &Hello) -> bool {
        let state = &mut *self.0.lock();
        let is_short = state.checkpoints.get(&card.member).is_some_and(|known| {
            known.start != card.start && claims.journal.is_none_or(|found| known.extent.is_past(found))
        });
        if is_short {
            state.short_runs.insert(card.member, card.start);
        }
        is_short
    }

    /// Whether a run that began with a short journal still calls some copy from it sound.
    pub(super) fn doubts(&self, member: MemberId, start: Start, holdings: &[(PartitionId, Holding)]) -> bool {
        self.0.lock().short_runs.get(&member) == Some(&start)
            && holdings.iter().any(|(_, holding)| holding.is_sound_on_disk())
    }

    pub(super) fn is_journal_short(&self) -> bool {
        self.0.lock().is_journal_short
    }

    pub(super) fn learn_that_journal_is_short(&self) {
        if !std::mem::replace(&mut self.0.lock().is_journal_short, true) {
            tracing::error!(
                "the journal is shorter than it once was, as if restored from a snapshot; its copies count as damaged"
            );
        }
    }
}

impl Cluster {
    /// The inventory, with the copies from a short journal marked as damaged.
    pub(super) fn with_doubts(self: &Arc<Self>, inventory: Inventory) -> Inventory {
        let cluster = self.clone();
        Arc::new(move |member| {
            let mut holdings = inventory(member);
            if cluster.rollback.is_journal_short() {
                let from_disk = holdings.iter_mut().filter(|(_, holding)| holding.is_sound_on_disk());
                from_disk.for_each(|(_, holding)| holding.fidelity = Fidelity::Damaged);
            }
            holdings
        })
    }

    fn lacks_committed_entries(&self) -> bool {
        let log_end = self.raft().and_then(|raft| raft.standing().log_end);
        log_end.is_some() && log_end < self.rollback.required_entry() && !self.is_connected(&self.state())
    }

    /// Other voters would elect a leader that has the entries. An only voter must fetch them.
    pub(super) async fn recover_forgotten_entries(&self, round: &Round) {
        let is_only_voter = self.state().voters == [Members::from([self.me()])];
        if !is_only_voter || !self.lacks_committed_entries() || round.greetings.iter().any(|other| other.connected) {
            return;
        }
        let mut others =
            round.greetings.iter().filter(|other| other.refusal.is_none() && other.card.member != self.me());
        let required = self.rollback.required_entry();
        let Some(source) = others.find(|other| other.claims.committed >= required) else { return };
        if let Answer::CommittedState(image) = self.ask(source.card.member, Call::CommittedState, FETCH_TIMEOUT).await {
            tracing::error!(from = %source.card.member, "the control log lacks committed entries; fetching them");
            self.restarts.request(Restart::Adopt(image));
        }
    }

    /// For the operator.
    pub(super) fn rollback_warnings(&self) -> impl Iterator<Item = String> {
        let lacks_entries = self.lacks_committed_entries();
        let log = "this member's control log lacks committed entries, so it will not lead until it has caught up";
        let journal = "this member's journal is shorter than it once was, so its copies from disk count as damaged";
        lacks_entries.then(|| log.into()).into_iter().chain(self.rollback.is_journal_short().then(|| journal.into()))
    }

    pub(super) fn hear_checkpoint(&self, member: MemberId, checkpoint: Checkpoint) -> Answer {
        if self.state().members.get(&member).is_none_or(|known| known.start != checkpoint.start) {
            return Answer::NotNow;
        }
        self.rollback.0.lock().checkpoints.insert(member, checkpoint);
        Answer::Noted
    }

    /// Tells each member how far this one's journal has got, and keeps on disk what they have said of theirs.
    pub(super) async fn exchange_checkpoints(self: Arc<Self>, inventory: Inventory) {
        let mut told = BTreeMap::new();
        let mut saved = self.rollback.0.lock().checkpoints.clone();
        loop {
            sleep(CHECK_EVERY).await;
            let state = self.state();
            if self.is_connected(&state) {
                let has_replaced_all = self.rollback.is_journal_short()
                    && inventory(self.me()).iter().all(|(_, holding)| holding.fidelity == Fidelity::Exact);
                let rollback = &mut *self.rollback.0.lock();
                rollback.has_caught_up = true;
                rollback.is_journal_short &= !has_replaced_all;
                rollback.checkpoints.retain(|member, _| state.members.contains_key(member));
                rollback.short_runs.retain(|member, _| state.members.contains_key(member));
            }
            let checkpoints = self.rollback.0.lock().checkpoints.clone();
            if checkpoints != saved && self.file.save_checkpoints(&checkpoints).await.is_ok() {
                saved = checkpoints;
            }
            self.report_checkpoint(&mut told).await;
        }
    }

    /// `told` is what each session has confirmed.
    async fn report_checkpoint(&self, told: &mut BTreeMap<SessionId, Checkpoint>) {
        let state = self.state();
        let Card { member, start, .. } = self.links.card();
        let may_report = self.is_connected(&state) && !self.rollback.is_journal_short();
        let Some(extent) = self.file.identity().journal.filter(|_| may_report) else { return };
        let checkpoint = Checkpoint { start, extent };
        told.retain(|&session, known| state.is_live(session) && *known == checkpoint);
        let others = state.sessions().map(|(session, _)| session.id).filter(|session| session.member != member);
        let reports = others.filter(|session| !told.contains_key(session)).map(|session| async move {
            let answer = self.ask(session.member, Call::Checkpoint(member, checkpoint), REPORT_TIMEOUT).await;
            matches!(answer, Answer::Noted).then_some((session, checkpoint))
        });
        let confirmed = join_all(reports).await;
        told.extend(confirmed.into_iter().flatten());
    }

    /// Removes the id that this member had to give up, if partitions wait for that to return to this address.
    /// It has returned, and what its directory holds is on offer under the new id.
    pub(super) async fn retire_former_id(self: Arc<Self>, former: MemberId) {
        while !self.state().retired.contains(&former) {
            sleep(CHECK_EVERY).await;
            let state = self.state();
            let mut awaited = state.table.iter().flat_map(|row| state.absent_holders(row));
            if self.is_connected(&state)
                && awaited.any(|holder| holder.member == former && holder.address == self.profile.address)
            {
                let _ = self.propose(Command::Retire(former)).await;
            }
        }
    }
}
