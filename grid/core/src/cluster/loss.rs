//! What becomes of a partition whose in-sync copies are all gone.
//!
//! If nothing persists, the partition starts again empty once no holder can still have it in memory. Otherwise it
//! waits for the disks of all its holders, and only an operator can settle for less. One holder is not enough even
//! if every write was synced, because its disk may have been restored from a snapshot, and nothing on it shows that.
//!
//! Whenever a newer copy may have been passed over, the writes in question are recorded as
//! [given up](super::given_up).

use filbert_protocol::{MemberId, PartitionId};

use super::{Assignment, ClusterState, Epoch, Fidelity, Holder, Holding, Position, SessionId, Start, given_up::Range};
use crate::settings::persistence::Policy;

/// How a lost partition can go on, and from whose copy. Without a copy it starts empty.
enum Outcome {
    /// A holder's sound copy is among those on offer, so no acknowledged `sync` write is missing.
    Restored(Option<SessionId>),
    /// Acknowledged writes may be missing.
    Accepted(Option<SessionId>),
}

impl ClusterState {
    /// Ends the losses that can be ended now. `is_gone` says whether a holder's memory is known to be gone.
    pub(super) fn end_losses(&mut self, is_gone: impl Fn(&Holder) -> bool) {
        self.decide_losses(|state, row, policy| match row.persists(policy) {
            true if state.speaks_protocol_1() => state.restoration_in_protocol_1(row, policy),
            true => state.restoration(row, policy).or_else(|| state.fallback_to_disk(row)),
            false => {
                row.holders.retain(|holder| !is_gone(holder) && state.session_of(holder.member).is_none());
                (!row.is_lost()).then_some(Outcome::Accepted(None))
            }
        });
    }

    /// Goes on with the best copies at hand, as the operator asks.
    pub(super) fn accept_losses(&mut self) {
        self.decide_losses(|_, row, policy| Some(Outcome::Accepted(row.best_offer().filter(|_| row.persists(policy)))));
    }

    /// The holders that a lost partition waits for.
    pub fn absent_holders<'a>(&'a self, row: &'a Assignment) -> impl Iterator<Item = &'a Holder> {
        let may_return = |member: MemberId| self.session_of(member).is_none() && !self.retired.contains(&member);
        // A holder without a data directory is gone for good once another member has its address.
        let is_replaced = |holder: &Holder| {
            !self.members.contains_key(&holder.member) && self.sessions().any(|(_, it)| it.address == holder.address)
        };
        row.holders.iter().filter(move |holder| may_return(holder.member) && !is_replaced(holder))
    }

    /// The lost partitions that come back from disk by themselves, once some members have returned.
    pub fn awaited_partitions(&self) -> impl Iterator<Item = PartitionId> {
        let policy = self.policy();
        let is_awaited = move |row: &Assignment| {
            row.is_lost()
                && row.persists(&policy)
                && self.absent_holders(row).any(|it| self.members.contains_key(&it.member))
        };
        PartitionId::all().filter(move |&partition| is_awaited(self.assignment(partition)))
    }

    /// If no holder had a data directory and all are gone, the newest copy on any disk is all that there will be.
    fn fallback_to_disk(&self, row: &Assignment) -> Option<Outcome> {
        let had_a_disk =
            |holder: &Holder| self.members.contains_key(&holder.member) || self.retired.contains(&holder.member);
        let are_all_here = self.members.values().all(|member| member.session.is_some());
        let is_final = are_all_here && !row.holders.iter().any(had_a_disk) && self.absent_holders(row).next().is_none();
        is_final.then(|| Outcome::Accepted(row.best_offer()))
    }

    /// Once every holder is back and one has a sound copy, the newest copy wins, whoever has it. A damaged
    /// copy, or that of a member which is no holder, is still a state that the partition once had.
    fn restoration(&self, row: &Assignment, policy: &Policy) -> Option<Outcome> {
        let has_sound_copy = row.offers.iter().any(|&(session, holding)| row.is_sound_holder(session, holding));
        if !has_sound_copy || self.absent_holders(row).next().is_some() {
            return None;
        }
        // What the cluster has since stopped keeping, or has gone on without, must not come back.
        let is_current = |holding: Holding| !policy.is_empty() && holding.position.epoch >= row.revival;
        let newest = (row.copies_on_offer())
            .filter(|&(session, holding)| row.is_sound_holder(session, holding) || is_current(holding))
            .max_by_key(|&(session, holding)| (holding.position, row.is_sound_holder(session, holding), holding));
        Some(Outcome::Restored(newest.map(|(session, _)| session)))
    }

    /// In protocol 1 only the holders' copies counted, and the first to return was enough if all was `sync`.
    fn restoration_in_protocol_1(&self, row: &Assignment, policy: &Policy) -> Option<Outcome> {
        let sound = row.offers.iter().filter(|&&(session, holding)| row.is_sound_holder(session, holding));
        let &(session, best) = sound.max_by_key(|&(_, holding)| holding)?;
        let lacks_nothing = best.fidelity == Fidelity::Complete && policy.is_total();
        let from = (!row.is_void(best)).then_some(session);
        (lacks_nothing || self.absent_holders(row).next().is_none()).then_some(Outcome::Restored(from))
    }

    fn decide_losses(&mut self, decide: impl Fn(&Self, &mut Assignment, &Policy) -> Option<Outcome>) {
        let policy = self.policy();
        let mut table = std::mem::take(&mut self.table);
        for (partition, row) in PartitionId::all().zip(&mut table).filter(|(_, row)| row.is_lost()) {
            let (from, may_miss_writes) = match decide(self, row, &policy) {
                Some(Outcome::Restored(from)) => {
                    self.restorations += 1;
                    (from, !row.has_every_holders_copy())
                }
                Some(Outcome::Accepted(from)) => {
                    self.losses_accepted += 1;
                    (from, true)
                }
                None => continue,
            };
            let kept = row.position_of(from);
            if may_miss_writes || row.was_recovered_since(kept) {
                self.give_up_writes(partition, row, kept, &policy);
            }
            row.holders.clear();
            if let Some(session) = from {
                row.revive(session, self.revision);
                self.roster_changed();
            }
        }
        self.table = table;
    }

    /// Ends the losses of which this session's member is a holder, if it has not restarted since.
    pub(super) fn restore_from_memory(&mut self, session: SessionId, start: Start) {
        let policy = self.policy();
        let mut table = std::mem::take(&mut self.table);
        let is_this_start = |holder: &Holder| holder.member == session.member && holder.start == start;
        for (partition, row) in
            PartitionId::all().zip(&mut table).filter(|(_, row)| row.holders.iter().any(is_this_start))
        {
            let kept = row.position_of(Some(session));
            if row.was_recovered_since(kept) {
                self.give_up_writes(partition, row, kept, &policy);
            }
            row.restore(session, self.revision);
        }
        self.table = table;
    }

    /// Records that a lost partition is about to go on without any writes after `kept`.
    fn give_up_writes(&mut self, partition: PartitionId, row: &Assignment, kept: Position, policy: &Policy) {
        // Snapshots of format 1 have no such record, so a replay of its log must not make one.
        if row.persists(policy) && !self.speaks_protocol_1() {
            self.given_up.record(partition, Range { after: kept, before: Epoch(row.epoch.0.saturating_add(1)) });
        }
    }
}

impl Assignment {
    /// The position of the copy that a session offers. With no copy, the partition is empty.
    fn position_of(&self, session: Option<SessionId>) -> Position {
        session.and_then(|session| self.holding_of(session)).map_or(Position::default(), |holding| holding.position)
    }

    fn best_offer(&self) -> Option<SessionId> {
        self.copies_on_offer().max_by_key(|&(_, holding)| holding).map(|(session, _)| session)
    }

    fn is_sound_holder(&self, session: SessionId, holding: Holding) -> bool {
        holding.is_sound_on_disk() && self.holders.iter().any(|holder| holder.member == session.member)
    }

    fn has_every_holders_copy(&self) -> bool {
        self.holders.iter().all(|holder| {
            self.offers.iter().any(|(session, holding)| session.member == holder.member && holding.is_sound_on_disk())
        })
    }

    /// A copy on disk counts even if the setting has been taken away since.
    pub(super) fn persists(&self, policy: &Policy) -> bool {
        !policy.is_empty() || self.copies_on_offer().any(|(_, holding)| holding.fidelity != Fidelity::Exact)
    }
}
