//! A map's `max-entries` and `max-bytes`, which hold for the whole cluster without any write asking another member.
//!
//! Each member has a *quota* of the limit, in proportion to the partitions that it leads, and its primaries all draw on
//! that. One whose quota runs out borrows from the others, as in escrow transactions (O'Neil, 1986). So the quotas always
//! add up to the limit, however the keys are spread. Loans are void once the primaries or the settings change.
//!
//! A write that must wait for a loan, or for evictions in other partitions, is "not applied", and soon comes again.

mod account;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

pub use account::Claim;
use account::{Account, Terms};
use filbert_protocol::{MemberId, Moment, Name, PartitionId};
use serde::{Deserialize, Serialize};

use crate::{amount::Amount, cluster::ClusterState, memory::Eviction, settings::Settings};

/// With fewer entries than this, a partition's least used one may well be among the map's most used.
const ENOUGH_TO_CHOOSE_FROM: usize = 4;
/// A restore is taken to be over when no page of it has come for this long.
const RESTORE_QUIET: Duration = Duration::from_secs(5);

/// One member's quotas of all maps that have limits.
#[derive(Default)]
pub struct Quotas(Mutex<State>);

#[derive(Default)]
struct State {
    division: Division,
    settings: Arc<Settings>,
    accounts: BTreeMap<Name, Account>,
    last_restored: Option<Moment>,
}

/// How limits are divided among the members, as one of them sees it.
#[derive(Clone, Default, PartialEq)]
pub struct Division {
    id: DivisionId,
    /// How many partitions the members with lower ids lead, and how many this one does.
    before: usize,
    own: usize,
    /// The other members that lead any.
    lenders: Vec<MemberId>,
}

/// It is the same on two members if they agree on the primaries and on the live settings.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct DivisionId {
    epochs: u64,
    /// How many partitions have a primary.
    led: usize,
    settings: u64,
}

/// One partition's part of a map.
#[derive(Clone, Copy, Default)]
pub struct Part {
    pub amount: Amount,
    pub last_used: Moment,
}

/// A write that would make a map larger.
#[derive(Clone, Copy)]
pub(crate) struct Growth {
    pub amount: Amount,
    /// What its partition has of the map so far.
    pub part: Amount,
    /// The same for each attempt at the write.
    pub mark: u64,
}

/// What becomes of such a write.
#[derive(Debug, PartialEq)]
pub(crate) enum Ruling {
    /// It goes ahead, and evicts so much from its own partition.
    Admitted(Amount),
    /// It goes ahead, and room is to be made afterwards.
    Overdrawn,
    /// It must come again, once room has been made or there is known to be none.
    Deferred,
    /// The map has so much too little room.
    Refused(Amount),
}

/// Asks another member for some of its quota.
#[derive(Clone, Serialize, Deserialize)]
pub struct Loan {
    division: DivisionId,
    map: Name,
    borrower: MemberId,
    claim: Claim,
    amount: Amount,
}

/// The answer to a [`Loan`].
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Lent {
    /// All that has been lent to this borrower so far, so an answer that is lost is made up for by the next.
    total: Amount,
    /// What the lender uses itself.
    used: Amount,
}

impl Division {
    pub fn of(state: &ClusterState, me: MemberId) -> Self {
        let primaries = Vec::from_iter(state.table.iter().filter_map(|row| Some(row.primary?.session.member)));
        Self::among(&primaries, me, state.epochs(), state.live.version)
    }

    /// `primaries` has the primary of each partition that has one.
    pub(crate) fn among(primaries: &[MemberId], me: MemberId, epochs: u64, settings: u64) -> Self {
        let mut lenders = Vec::from_iter(primaries.iter().copied().filter(|&primary| primary != me));
        lenders.sort_unstable();
        let (before, own) = (lenders.partition_point(|&other| other < me), primaries.len() - lenders.len());
        lenders.dedup();
        Self { id: DivisionId { epochs, led: primaries.len(), settings }, before, own, lenders }
    }

    fn terms(&self, map: &Name, settings: &Settings) -> Terms {
        let limit = settings.limit_of(map);
        let upto =
            |all: usize, partitions: usize| (all as u128 * partitions as u128 / self.id.led.max(1) as u128) as usize;
        let share =
            |all| if all == usize::MAX { all } else { upto(all, self.before + self.own) - upto(all, self.before) };
        let evicts = settings.eviction_of(map) != Eviction::None;
        Terms { limit, share: limit.map(share), evicts, is_alone: self.own > 0 && self.lenders.is_empty() }
    }
}

impl Settings {
    #[inline]
    pub(crate) fn limits_maps(&self) -> bool {
        self.max_entries.may_differ_from(0) || self.max_bytes.may_differ_from(0)
    }

    pub(crate) fn limits(&self, map: &str) -> bool {
        self.limit_of(map) != Amount { entries: usize::MAX, bytes: usize::MAX }
    }

    pub(crate) fn limit_of(&self, map: &str) -> Amount {
        let applies = |most: &usize| *most > 0 && !filbert_protocol::Structure::is_exempt(map);
        let or_none = |most: u64| usize::try_from(most).ok().filter(applies).unwrap_or(usize::MAX);
        Amount { entries: or_none(self.max_entries.of(map).into()), bytes: or_none(self.max_bytes.of(map)) }
    }
}

impl Quotas {
    /// Call this once the replicas have their roles under this division.
    pub fn follow(&self, division: Division, settings: Arc<Settings>) {
        let mut state = self.lock();
        if state.division != division {
            state.accounts.values_mut().for_each(Account::void_loans);
        }
        (state.division, state.settings) = (division, settings);
    }

    /// Notes that a partition's part of a map has changed.
    pub(crate) fn change(&self, map: &Name, before: Amount, after: Amount) {
        let mut state = self.lock();
        let account = state.open(map);
        account.used = (account.used + after).less(before);
    }

    /// A write that may go ahead is counted at once, less what it evicts.
    pub(crate) fn rule_on(&self, map: &Name, growth: Growth, now: Moment) -> Ruling {
        let state = &mut *self.lock();
        let terms = state.division.terms(map, &state.settings);
        state.open(map).rule_on(growth, terms, now)
    }

    /// The maps for which it is time to borrow, and whom to ask. For each, that must be [ended](Self::end_borrowing).
    pub fn begin_borrowing(&self, now: Moment) -> (Vec<Name>, Vec<MemberId>) {
        let State { division, settings, accounts, .. } = &mut *self.lock();
        accounts.retain(|_, account| !account.is_idle(now));
        let due = accounts.iter_mut().filter_map(|(map, account)| {
            account.begin_borrowing(division.terms(map, settings), now).then(|| map.clone())
        });
        (due.collect(), division.lenders.clone())
    }

    /// What to ask of the next lender. `None` once there is enough.
    pub fn loan_for(&self, map: &Name, borrower: MemberId) -> Option<Loan> {
        let State { division, settings, accounts, .. } = &*self.lock();
        let (claim, amount) = accounts.get(map)?.shortfall(division.terms(map, settings))?;
        Some(Loan { division: division.id, map: map.clone(), borrower, claim, amount })
    }

    /// `None` if the two members do not agree on the division.
    pub fn lend(&self, loan: &Loan, now: Moment) -> Option<Lent> {
        let state = &mut *self.lock();
        let terms = state.division.terms(&loan.map, &state.settings);
        (state.division.id == loan.division)
            .then(|| state.open(&loan.map).lend(loan.borrower, loan.claim, loan.amount, terms, now))
    }

    pub fn on_lent(&self, loan: &Loan, lender: MemberId, lent: Lent) {
        let mut state = self.lock();
        if state.division.id == loan.division {
            state.open(&loan.map).on_lent(lender, lent);
        }
    }

    pub fn end_borrowing(&self, map: &Name, have_all_answered: bool, now: Moment) {
        let state = &mut *self.lock();
        let terms = state.division.terms(map, &state.settings);
        state.open(map).end_borrowing(have_all_answered, terms, now);
    }

    /// Notes that a page of a backup is being restored here.
    pub(crate) fn note_restore(&self, now: Moment) {
        self.lock().last_restored = Some(now);
    }

    /// How much is to be evicted now, of each map.
    ///
    /// Halfway through a restore, a map has the entries of both the backup and the partitions that are yet to be replaced.
    /// That surplus goes by itself, so it is left alone unless a write is waiting for room.
    pub fn take_surpluses(&self, now: Moment) -> Vec<(Name, Amount)> {
        let State { division, settings, accounts, last_restored } = &mut *self.lock();
        let is_restoring = last_restored.is_some_and(|when| now - when < RESTORE_QUIET);
        let due = accounts.iter_mut().filter(|(_, account)| !is_restoring || account.wanted() != Amount::NONE);
        let surpluses = due.map(|(map, it)| (map, it.take_surplus(division.terms(map, settings))));
        surpluses.filter(|&(_, surplus)| surplus != Amount::NONE).map(|(map, surplus)| (map.clone(), surplus)).collect()
    }

    /// The partitions from which to evict next, in order, with the most to take from each. Those with more than their share
    /// give that up first. Then each gives one entry, beginning with the one that has been left alone for longest.
    pub fn victims(
        &self,
        map: &Name,
        surplus: Amount,
        mut parts: Vec<(PartitionId, Part)>,
    ) -> Vec<(PartitionId, Amount)> {
        let limit = self.lock().settings.limit_of(map);
        parts.retain(|(_, part)| part.amount.entries > 0);
        parts.sort_by_key(|(_, part)| part.last_used);
        let large =
            parts.iter().map(|&(partition, part)| (partition, beyond_fair_share(part.amount, limit).at_most(surplus)));
        let (large, small): (Vec<_>, Vec<_>) = large.partition(|&(_, beyond)| beyond != Amount::NONE);
        let one_entry = |(partition, _)| (partition, Amount { entries: 1, bytes: 1 });
        if large.is_empty() { small.into_iter().map(one_entry).collect() } else { large }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn open(&mut self, map: &Name) -> &mut Account {
        self.accounts.entry(map.clone()).or_default()
    }
}

/// What a partition has beyond a 271st of the limit, if it has enough entries to choose from.
fn beyond_fair_share(part: Amount, limit: Amount) -> Amount {
    if part.entries > ENOUGH_TO_CHOOSE_FROM {
        part.less(limit.map(|all| all / PartitionId::COUNT))
    } else {
        Amount::NONE
    }
}
