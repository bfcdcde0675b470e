//! One row of the partition table: who holds a partition, and the steps toward who should.
//!
//! A move is copy, catch up, hand over. Each session in the target that lacks a copy gets a seat
//! among the *joining*. The primary fills it and then *admits* it to the in-sync set. When all the
//! target is in sync, the primary hands over if it should, and copies outside the target go.

use std::collections::BTreeMap;

use filbert_protocol::MemberId;
use serde::{Deserialize, Serialize};

use super::{Holding, Position, Revision, SessionId, Start};

/// A recovered cluster skips this many epochs, which the old one may have used unseen.
const EPOCHS_SKIPPED: u32 = 1000;

/// One primary's time in office. It only rises, also across a loss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Epoch(pub u32);

/// One session's place in one partition. A session that loses its seat may drop its copy, so a
/// second seat of the same session is a different one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    pub session: SessionId,
    pub since: Revision,
}

/// A member, at one of its starts, that had an in-sync copy when the partition was lost.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub member: MemberId,
    pub start: Start,
    pub address: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    pub epoch: Epoch,
    /// The epoch in which the partition last began empty. Data from before it is void.
    pub origin: Epoch,
    /// The epoch in which the partition last went on from a copy that was not in sync, such as one from disk.
    pub revival: Epoch,
    pub primary: Option<Seat>,
    /// The in-sync copies, each of which has every acknowledged write.
    pub backups: Vec<Seat>,
    /// The copies that are catching up. They are never promoted.
    pub joining: Vec<Seat>,
    /// The backup to which the primary is asked to hand over.
    pub successor: Option<SessionId>,
    /// Who should hold the partition, its primary first.
    pub target: Vec<SessionId>,
    /// The target that placement chose, if the partition has since been moved for its load. Placement still counts
    /// the partition as being there.
    pub home: Vec<SessionId>,
    /// The members that last had the partition. It is lost exactly while there are any.
    pub holders: Vec<Holder>,
    /// The copies that live sessions came with. A member keeps its copy for as long as it is listed here.
    pub offers: Vec<(SessionId, Holding)>,
    /// The members whose places are kept for them, under `rebalance.delay`. They may be live or absent.
    pub vacancies: Vec<MemberId>,
}

/// A change that a primary asks for. It counts only in that primary's epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Amendment {
    /// The copy has caught up, and the primary has waited for it ever since.
    Admit { epoch: Epoch, seat: Seat },
    /// The copy does not answer. The primary waits for it until this commits.
    Evict { epoch: Epoch, seat: Seat },
    /// The primary has stopped serving, for good in this epoch.
    HandOver { epoch: Epoch },
    /// The primary has stopped serving because its disk is failing or it must leave. It does not stay as a backup.
    Resign { epoch: Epoch },
}

impl Assignment {
    pub fn in_sync(&self) -> impl Iterator<Item = Seat> + Clone {
        self.primary.iter().chain(&self.backups).copied()
    }

    pub fn seat_of(&self, session: SessionId) -> Option<Seat> {
        self.in_sync().chain(self.joining.iter().copied()).find(|seat| seat.session == session)
    }

    pub fn is_lost(&self) -> bool {
        !self.holders.is_empty()
    }

    pub(crate) fn holding_of(&self, session: SessionId) -> Option<Holding> {
        self.offers.iter().find(|&&(offerer, _)| offerer == session).map(|&(_, holding)| holding)
    }

    pub(super) fn is_void(&self, holding: Holding) -> bool {
        holding.position.epoch < self.origin
    }

    pub fn copies_on_offer(&self) -> impl Iterator<Item = (SessionId, Holding)> + Clone {
        self.offers.iter().copied().filter(|&(_, holding)| !self.is_void(holding))
    }

    /// Lists a copy that a session came with. A void copy is listed only while the partition is lost, when it shows
    /// that a holder's disk is sound.
    pub(super) fn offer(&mut self, session: SessionId, holding: Holding) {
        // The copy is ahead of the table if an older control file was restored. No epoch may be used twice.
        if holding.position.epoch > self.epoch {
            self.epoch = holding.position.epoch;
            self.primary.into_iter().for_each(|primary| self.promote(primary));
        }
        if (self.is_lost() || !self.is_void(holding)) && self.holding_of(session).is_none() {
            self.offers.push((session, holding));
        }
    }

    pub fn awaits_first_primary(&self, session: SessionId) -> bool {
        self.primary.is_none() && !self.is_lost() && self.target.contains(&session)
    }

    /// Whether the partition is exactly where it should be.
    pub fn is_settled(&self) -> bool {
        self.primary.is_some_and(|primary| self.target.first() == Some(&primary.session))
            && self.in_sync().count() == self.target.len()
            && self.in_sync().all(|seat| self.target.contains(&seat.session))
    }

    /// Takes whichever step toward the target is possible now.
    pub(super) fn advance(&mut self, now: Revision) {
        self.successor = None;
        let Some(&first) = self.target.first().filter(|_| !self.is_lost()) else { return };
        if self.primary.is_none() {
            self.promote(Seat { session: first, since: now });
            self.origin = self.epoch;
        }
        self.joining.retain(|seat| self.target.contains(&seat.session));
        let unseated = self.target.iter().filter(|&&session| self.seat_of(session).is_none());
        self.joining.extend(Vec::from_iter(unseated.map(|&session| Seat { session, since: now })));
        if !self.joining.is_empty() {
            return;
        }
        if self.primary.is_some_and(|primary| primary.session == first) {
            self.backups.retain(|seat| self.target.contains(&seat.session));
            self.offers.clear();
        } else {
            self.successor = Some(first);
        }
    }

    pub(super) fn amend(&mut self, amendment: Amendment) {
        let (Amendment::Admit { epoch, .. }
        | Amendment::Evict { epoch, .. }
        | Amendment::HandOver { epoch }
        | Amendment::Resign { epoch }) = amendment;
        let Some(primary) = self.primary.filter(|_| epoch == self.epoch) else { return };
        match amendment {
            Amendment::Admit { seat, .. } => {
                self.backups.extend(self.joining.extract_if(.., |joining| *joining == seat));
                self.offers.retain(|&(session, _)| self.backups.iter().all(|backup| backup.session != session));
            }
            Amendment::Evict { seat, .. } => {
                self.backups.retain(|backup| *backup != seat);
                self.joining.retain(|joining| *joining != seat);
            }
            // With no successor left the same primary goes on, but it needs a new epoch for that.
            Amendment::HandOver { .. } => match self.backups.iter_mut().find(|b| Some(b.session) == self.successor) {
                Some(backup) => {
                    let successor = std::mem::replace(backup, primary);
                    self.promote(successor);
                }
                None => self.promote(primary),
            },
            Amendment::Resign { .. } => {
                let successor = if self.backups.is_empty() { primary } else { self.backups.remove(0) };
                self.promote(successor);
            }
        }
    }

    /// Takes out sessions that have ended, and promotes a backup if the primary is among them.
    pub(super) fn unseat(&mut self, ended: &BTreeMap<SessionId, Holder>) {
        let holders: Vec<Holder> = self.in_sync().filter_map(|seat| ended.get(&seat.session).cloned()).collect();
        let lives = |session: &SessionId| !ended.contains_key(session);
        if !self.home.iter().chain(&self.target).all(lives) {
            self.home.clear();
        }
        self.target.retain(lives);
        self.offers.retain(|(session, _)| lives(session));
        self.backups.retain(|seat| lives(&seat.session));
        self.joining.retain(|seat| lives(&seat.session));
        self.successor = self.successor.filter(lives);
        if self.primary.take_if(|primary| !lives(&primary.session)).is_none() {
            return;
        }
        if self.backups.is_empty() {
            self.joining.clear();
            self.holders = holders;
        } else {
            let wanted = self.backups.iter().position(|seat| self.target.first() == Some(&seat.session));
            let backup = self.backups.remove(wanted.unwrap_or(0));
            self.promote(backup);
        }
    }

    /// Goes on from the copy that a holder has had in memory all along.
    pub(super) fn restore(&mut self, session: SessionId, now: Revision) {
        self.holders.clear();
        self.promote(Seat { session, since: now });
        self.target = vec![session];
    }

    /// Goes on from the copy that `session` offers, though that was not in sync.
    pub(super) fn revive(&mut self, session: SessionId, now: Revision) {
        self.promote(Seat { session, since: now });
        self.revival = self.epoch;
        self.target = vec![session];
    }

    /// Keeps the place of a session that is about to go, and says whether it had one.
    pub(super) fn keep_place_of(&mut self, session: SessionId) -> bool {
        let has_one = self.in_sync().any(|seat| seat.session == session);
        if has_one && !self.vacancies.contains(&session.member) {
            self.vacancies.push(session.member);
        }
        has_one
    }

    pub(super) fn skip_epochs(&mut self) {
        self.epoch.0 = self.epoch.0.saturating_add(EPOCHS_SKIPPED);
    }

    /// Whether the cluster has been recovered since this copy was written. The old cluster may then have gone on
    /// without the holders that the survivors remember.
    pub(crate) fn was_recovered_since(&self, position: Position) -> bool {
        position.epoch.0.saturating_add(EPOCHS_SKIPPED) <= self.epoch.0
    }

    fn promote(&mut self, primary: Seat) {
        self.epoch.0 = self.epoch.0.saturating_add(1);
        self.primary = Some(primary);
        self.offers.retain(|&(session, _)| session != primary.session);
        self.successor = None;
    }
}
