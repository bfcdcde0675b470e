use std::{cell::Cell, time::Duration};

use super::*;

const MAP: Name = Name::new_static("m");
const ONE: Amount = Amount { entries: 1, bytes: 100 };

/// Three members, which lead a third of the partitions each.
struct Members([Quotas; 3], Cell<Moment>);

impl Members {
    fn with(change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings::default();
        change(&mut settings);
        let members = Self(Default::default(), Cell::default());
        members.divide(1, &Arc::new(settings));
        members
    }

    fn divide(&self, epochs: u64, settings: &Arc<Settings>) {
        let primaries = Vec::from_iter((0..271).map(|partition| MemberId(partition % 3)));
        for (member, quotas) in (0..).zip(&self.0) {
            quotas.follow(Division::among(&primaries, MemberId(member), epochs, 0), settings.clone());
        }
    }

    /// Each answer arrives if `delivers` says so.
    fn borrow(&self, member: usize, delivers: bool) {
        let (own, now) = (&self.0[member], self.1.get());
        let (maps, lenders) = own.begin_borrowing(now);
        for map in maps {
            for &lender in &lenders {
                let Some(loan) = own.loan_for(&map, MemberId(member as u64)) else { break };
                let lent = self.0[lender.0 as usize].lend(&loan, now).unwrap();
                delivers.then(|| own.on_lent(&loan, lender, lent));
            }
            own.end_borrowing(&map, delivers, now);
        }
    }

    fn attempt(&self, member: usize, amount: Amount) -> Ruling {
        self.0[member].rule_on(&MAP, Growth { amount, part: Amount::NONE, mark: 0 }, self.1.get())
    }

    /// Says whether the write was taken in the end.
    fn write(&self, member: usize, amount: Amount) -> bool {
        self.1.set(self.1.get() + Duration::from_millis(10));
        for _attempt in 0..3 {
            let ruling = self.attempt(member, amount);
            self.borrow(member, true);
            for quotas in &self.0 {
                quotas
                    .take_surpluses(self.1.get())
                    .into_iter()
                    .for_each(|(map, all)| quotas.change(&map, all, Amount::NONE));
            }
            if ruling != Ruling::Deferred {
                return !matches!(ruling, Ruling::Refused(_));
            }
        }
        panic!("the write is put off for ever");
    }

    fn bytes(&self) -> [usize; 3] {
        self.0.each_ref().map(|quotas| quotas.lock().open(&MAP).used.bytes)
    }
}

#[test]
fn a_limit_is_met_exactly_however_the_keys_are_spread() {
    for (limit, spread) in [(1, 3), (2, 1), (1000, 1), (1000, 2), (1000, 3)] {
        let members = Members::with(|settings| settings.max_entries.default = limit);
        assert_eq!((0..2000).take_while(|number| members.write(number % spread, ONE)).count(), limit as usize);
    }
}

#[test]
fn a_removal_on_one_member_makes_room_on_another_at_once() {
    let members = Members::with(|settings| settings.max_entries.default = 3);
    assert_eq!([0, 1, 2, 0].map(|member| members.write(member, ONE)), [true, true, true, false]);
    members.0[2].change(&MAP, ONE, Amount::NONE);
    assert_eq!([0, 2].map(|member| members.write(member, ONE)), [true, false]);
}

#[test]
fn neither_a_lost_answer_nor_a_new_division_changes_the_limit() {
    let members = Members::with(|settings| settings.max_entries.default = 30);
    assert!((0..10).all(|_| members.write(0, ONE)));
    assert_eq!(members.attempt(0, ONE), Ruling::Deferred);
    members.borrow(0, false);
    assert!((10..25).all(|_| members.write(0, ONE)));
    let settings = members.0[0].lock().settings.clone();
    members.divide(2, &settings);
    members.borrow(0, true);
    assert_eq!((0..30).filter(|_| members.write(1, ONE)).count(), 5);
}

#[test]
fn a_cache_takes_any_value_that_fits_its_limit_and_gives_each_member_its_share_back() {
    let members = Members::with(|it| (it.max_bytes.default, it.eviction.default) = (27_100, Eviction::Lru));
    assert!((0..1000).all(|number| members.write(number % 3, ONE)));
    assert!(members.write(1, Amount { entries: 1, bytes: 25_000 }));
    assert!(!members.write(1, Amount { entries: 1, bytes: 27_101 }));
    assert!(members.bytes()[1] >= 25_000 && members.bytes().iter().sum::<usize>() <= 27_100);
    assert!((0..1000).all(|number| members.write(number % 3, ONE)));
    assert!(members.bytes().iter().all(|bytes| (8000..10_000).contains(bytes)), "{:?}", members.bytes());
}

#[test]
fn a_write_is_not_refused_while_the_last_place_passes_between_other_members() {
    let members = Members::with(|settings| settings.max_entries.default = 3);
    assert!(members.write(0, ONE) && members.write(1, ONE));
    assert_eq!([0, 1].map(|member| members.attempt(member, ONE)), [Ruling::Deferred, Ruling::Deferred]);
    let (first, now) = (&members.0[0], members.1.get());
    let ask = |lender: u64| {
        let loan = first.loan_for(&MAP, MemberId(0)).unwrap();
        first.on_lent(&loan, MemberId(lender), members.0[lender as usize].lend(&loan, now).unwrap());
    };
    first.begin_borrowing(now);
    ask(1);
    members.borrow(1, true);
    ask(2);
    first.end_borrowing(&MAP, true, now);
    assert!(members.write(0, ONE));
}

#[test]
fn a_surplus_is_left_alone_until_a_restore_is_over() {
    let members =
        Members::with(|settings| (settings.max_entries.default, settings.eviction.default) = (3, Eviction::Lru));
    let began = members.1.get();
    members.0.iter().for_each(|quotas| quotas.change(&MAP, Amount::NONE, ONE + ONE));
    members.0[0].note_restore(began);
    members.borrow(0, true);
    assert!(members.0[0].take_surpluses(began).is_empty());
    assert_eq!(members.0[0].take_surpluses(began + RESTORE_QUIET)[0].1.entries, 1);
}
