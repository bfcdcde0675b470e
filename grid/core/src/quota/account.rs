//! One member's quota of one map: what it uses, what it has lent and borrowed, and which writes wait for more.

use std::{collections::BTreeMap, time::Duration};

use filbert_protocol::{MemberId, Moment};
use serde::{Deserialize, Serialize};

use super::{Growth, Lent, Ruling, beyond_fair_share};
use crate::amount::Amount;

/// A map that evicts may be over its quota by one part in so many, until the evictions have caught up.
const OVERDRAFT_PARTS: usize = 20;
/// After the others had nothing to lend, they are asked again this much later, unless a write depends on the answer.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);
/// A map that evicts takes a member that has not answered for this long to have nothing to lend. One that refuses cannot
/// know whether it is full, so its writes stay deferred.
const PATIENCE: Duration = Duration::from_secs(3);
const MAX_DEFERRED: usize = 4096;

/// What follows from the settings and the division.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub limit: Amount,
    /// This member's quota before any loans.
    pub share: Amount,
    pub evicts: bool,
    /// There is nobody to borrow from.
    pub is_alone: bool,
}

/// How much a lender is to part with. Beyond what it has to spare, it must evict.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Claim {
    Spare,
    /// Also what it uses beyond its share, since the borrower has less than its own.
    Excess,
    /// So much even if it is in use, since one write is that much larger than all of the borrower's quota.
    Any(Amount),
}

#[derive(Default)]
pub(super) struct Account {
    pub used: Amount,
    /// The totals under the present division.
    lent: BTreeMap<MemberId, Amount>,
    borrowed: BTreeMap<MemberId, Amount>,
    /// The writes that have been put off since room was last sought, by their marks, and those for which it is being sought.
    deferred: BTreeMap<u64, Amount>,
    asked_for: BTreeMap<u64, Amount>,
    /// The growth of the last write that made room by evicting. More quota would spare the next one that.
    evicted_for: Amount,
    /// When the others last had too little to lend.
    dry_since: Option<Moment>,
    unanswered_since: Option<Moment>,
    /// What the others use, as far as they have said since they were last asked.
    elsewhere: BTreeMap<MemberId, Amount>,
    /// A write is refused only once the others have been asked for its sake, so it sees every removal before it. These are
    /// the marks of the writes for which that is done, each with when, and with what the others then used.
    answered: BTreeMap<u64, (Moment, Amount)>,
}

impl Account {
    pub(super) fn void_loans(&mut self) {
        *self = Self { used: self.used, ..Self::default() };
    }

    /// Whether it can be dropped.
    pub(super) fn is_idle(&mut self, now: Moment) -> bool {
        self.answered.retain(|_, (when, _)| now - *when < ASK_AGAIN_AFTER);
        let has_loans = self.lent.values().chain(self.borrowed.values()).any(|&loan| loan != Amount::NONE);
        self.used + self.wanted() == Amount::NONE && !has_loans && self.answered.is_empty()
    }

    fn quota(&self, terms: Terms) -> Amount {
        (terms.share + self.borrowed.values().copied().sum()).less(self.lent.values().copied().sum())
    }

    fn waiting(&self) -> impl Iterator<Item = Amount> {
        self.deferred.values().chain(self.asked_for.values()).copied()
    }

    pub(super) fn wanted(&self) -> Amount {
        self.waiting().sum()
    }

    fn largest_wanted(&self) -> Amount {
        self.waiting().fold(Amount::NONE, Amount::at_least)
    }

    pub(super) fn rule_on(&mut self, growth: Growth, terms: Terms, now: Moment) -> Ruling {
        let answer = self.answered.remove(&growth.mark).filter(|&(when, _)| now - when < ASK_AGAIN_AFTER);
        let is_full =
            answer.is_some_and(|(_, elsewhere)| !(self.used + elsewhere + growth.amount).fits_in(terms.limit));
        let quota = self.quota(terms);
        let overdraft = (self.used + growth.amount).less(quota);
        // A write makes room only for itself, even if the limit has been lowered.
        let excess = overdraft.at_most(growth.amount);
        let is_batch = growth.amount.entries > 1;
        let ruling = if excess == Amount::NONE {
            Ruling::Admitted(Amount::NONE)
        } else if !(growth.amount.fits_in(terms.limit) || terms.evicts && is_batch) {
            Ruling::Refused(excess)
        } else if terms.evicts {
            let may_overdraw =
                overdraft.fits_in(quota.map(|all| all / OVERDRAFT_PARTS)) || is_batch && !growth.amount.fits_in(quota);
            let has_plenty = beyond_fair_share(growth.part + growth.amount, terms.limit) != Amount::NONE;
            self.evicted_for = excess;
            match (self.is_dry(terms) && excess.fits_in(growth.part), may_overdraw) {
                (true, _) if has_plenty || !may_overdraw => Ruling::Admitted(excess),
                (_, true) => Ruling::Overdrawn,
                (_, false) => Ruling::Deferred,
            }
        } else if terms.is_alone || is_full {
            Ruling::Refused(excess)
        } else {
            Ruling::Deferred
        };
        match ruling {
            Ruling::Admitted(evicted) => self.used = (self.used + growth.amount).less(evicted),
            Ruling::Overdrawn => self.used = self.used + growth.amount,
            Ruling::Deferred | Ruling::Refused(_) => {}
        }
        if ruling != Ruling::Deferred {
            self.deferred.remove(&growth.mark);
            self.asked_for.remove(&growth.mark);
        } else if self.deferred.len() < MAX_DEFERRED && !self.asked_for.contains_key(&growth.mark) {
            self.deferred.insert(growth.mark, growth.amount);
        }
        ruling
    }

    fn is_dry(&self, terms: Terms) -> bool {
        terms.is_alone || self.dry_since.is_some()
    }

    pub(super) fn begin_borrowing(&mut self, terms: Terms, now: Moment) -> bool {
        let is_urgent = !terms.evicts && !self.deferred.is_empty() || !self.largest_wanted().fits_in(self.quota(terms));
        let is_due = self.dry_since.is_none_or(|since| now - since >= ASK_AGAIN_AFTER);
        let begins = !terms.is_alone && (is_urgent || is_due && self.shortfall(terms).is_some());
        if begins {
            self.asked_for = std::mem::take(&mut self.deferred);
            self.elsewhere.clear();
        }
        begins
    }

    pub(super) fn shortfall(&self, terms: Terms) -> Option<(Claim, Amount)> {
        let quota = self.quota(terms);
        let lacking = (self.used + self.wanted().at_least(self.evicted_for)).less(quota);
        match (self.largest_wanted().less(quota), terms.share.less(quota)) {
            _ if lacking == Amount::NONE => None,
            _ if !terms.evicts => Some((Claim::Spare, lacking)),
            (Amount::NONE, Amount::NONE) => Some((Claim::Spare, lacking)),
            (Amount::NONE, below_share) => Some((Claim::Excess, below_share.at_least(lacking))),
            (for_one_write, _) => Some((Claim::Any(for_one_write), lacking)),
        }
    }

    pub(super) fn lend(&mut self, to: MemberId, claim: Claim, asked: Amount, terms: Terms, now: Moment) -> Lent {
        let quota = self.quota(terms);
        let kept = match claim {
            Claim::Excess if terms.evicts => self.used.at_most(terms.share),
            Claim::Any(least) if terms.evicts => self.used.at_most(quota.less(least)),
            _ => self.used,
        };
        // Half of what is spare, so that the borrower need not ask again soon.
        let generous =
            asked.zip(quota.less(self.used), |asked, spare| if asked > 0 { asked.max(spare / 2) } else { 0 });
        let loan = generous.at_most(quota.less(kept));
        if !loan.fits_in(quota.less(self.used)) {
            (self.dry_since, self.evicted_for) = (Some(now), Amount::NONE);
        }
        let total = self.lent.entry(to).or_default();
        *total = *total + loan;
        Lent { total: *total, used: self.used }
    }

    pub(super) fn on_lent(&mut self, lender: MemberId, Lent { total, used }: Lent) {
        let known = self.borrowed.entry(lender).or_default();
        *known = known.at_least(total);
        self.elsewhere.insert(lender, used);
    }

    pub(super) fn end_borrowing(&mut self, have_all_answered: bool, terms: Terms, now: Moment) {
        let is_short = self.shortfall(terms).is_some();
        let asked_for = std::mem::take(&mut self.asked_for);
        self.evicted_for = Amount::NONE;
        self.unanswered_since = (!have_all_answered).then(|| self.unanswered_since.unwrap_or(now));
        if !is_short {
            self.dry_since = None;
        } else if self.unanswered_since.is_none_or(|since| terms.evicts && now - since >= PATIENCE) {
            self.dry_since = Some(now);
            let elsewhere = self.elsewhere.values().copied().sum();
            let quota = self.quota(terms);
            match terms.evicts {
                true => self.deferred.extend(asked_for.into_iter().filter(|(_, growth)| growth.fits_in(quota))),
                false => self.answered.extend(asked_for.into_keys().map(|mark| (mark, (now, elsewhere)))),
            }
        }
    }

    pub(super) fn take_surplus(&mut self, terms: Terms) -> Amount {
        let quota = self.quota(terms);
        if !(terms.evicts && self.is_dry(terms) && self.largest_wanted().fits_in(quota)) {
            return Amount::NONE;
        }
        let wanted: Amount = std::mem::take(&mut self.deferred).into_values().sum();
        (self.used + wanted.at_most(quota)).less(quota)
    }
}
