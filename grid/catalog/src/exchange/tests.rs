//! Stories of one id, of which Ada and Bea hold a version that Cal and Dot lack.

use super::*;
use crate::version::Writer;

const ADA: MemberId = MemberId(1);
const BEA: MemberId = MemberId(2);
const CAL: MemberId = MemberId(3);
const DOT: MemberId = MemberId(4);
const ALL: [MemberId; 4] = [ADA, BEA, CAL, DOT];
const SUBSCRIPTION: SubscriptionId = SubscriptionId(1);

fn at(seconds: u64) -> Moment {
    Moment(Duration::from_secs(seconds))
}

fn record(time: u64) -> Record {
    let body = Some("body".into());
    Record {
        id: "x".into(),
        version: Version::written(body.as_ref(), Duration::from_secs(time), Writer(1), None),
        body,
    }
}

fn missing(time: u64) -> Vec<News> {
    vec![News::Missing(record(time).listing().into())]
}

impl Exchange {
    /// Cal has asked for the id, and those named have finished comparing.
    fn story(compared: &[MemberId]) -> Self {
        let mut exchange = Self::new(ADA, &ALL, at(0));
        ALL.iter().for_each(|&keeper| exchange.subscribe(keeper, SUBSCRIPTION));
        compared.iter().for_each(|&keeper| exchange.compared(keeper, SUBSCRIPTION, true).unwrap());
        exchange.want(CAL, "x".into(), record(1).version.stamp);
        exchange
    }

    fn news(&mut self, keeper: MemberId, seconds: u64) -> Vec<News> {
        let taken = self.inboxes[&keeper].told;
        self.poll(keeper, SUBSCRIPTION, taken, usize::MAX, at(seconds)).unwrap()
    }

    fn claims(&mut self, keeper: MemberId, time: u64, seconds: u64) -> bool {
        self.claim(keeper, &"x".into(), record(time).version.stamp, at(seconds))
    }
}

#[test]
fn one_put_serves_every_keeper_that_asks_then_or_later() {
    let mut exchange = Exchange::story(&ALL);
    assert_eq!([exchange.news(ADA, 1), exchange.news(BEA, 1)], [missing(1), missing(1)]);
    assert!(exchange.claims(ADA, 1, 1) && !exchange.claims(BEA, 1, 1));
    assert!(exchange.put(ADA, record(1), at(1)));
    assert!(!exchange.claims(BEA, 1, 1), "it is no longer missing");
    assert!(!exchange.status(ADA, at(1)).is_healed, "Cal has not saved it");
    assert_eq!(exchange.news(CAL, 1), [News::Record(record(1))]);

    exchange.news(DOT, 1);
    exchange.want(DOT, "x".into(), record(1).version.stamp);
    assert_eq!(exchange.news(DOT, 1), [News::Record(record(1))]);
    assert!(exchange.status(ADA, at(1)).is_healed);
}

#[test]
fn a_winner_that_dies_only_delays_the_heal_and_the_first_put_to_arrive_counts() {
    let mut exchange = Exchange::story(&ALL);
    exchange.news(BEA, 1);
    assert!(exchange.claims(ADA, 1, 1));
    assert_eq!(exchange.news(BEA, 7), missing(1));
    assert!(exchange.claims(BEA, 1, 7));
    assert!(exchange.put(ADA, record(1), at(7)));
    assert!(!exchange.put(BEA, record(1), at(7)));
}

#[test]
fn nothing_is_put_until_every_keeper_has_offered_what_it_holds() {
    let mut exchange = Exchange::story(&[ADA, BEA, CAL]);
    assert_eq!(exchange.news(ADA, 1), []);
    exchange.offer(DOT, record(2).listing());
    exchange.compared(DOT, SUBSCRIPTION, true);
    assert_eq!(exchange.news(DOT, 1), missing(2));
    assert!(!exchange.claims(ADA, 1, 1), "its version is stale now");
}

#[test]
fn a_throttled_keeper_is_answered_while_it_is_still_comparing() {
    let mut exchange = Exchange::story(&[ADA, BEA, DOT]);
    assert_eq!(exchange.news(ADA, 1), []);
    exchange.pace(CAL);
    assert_eq!(exchange.news(ADA, 1), missing(1));
}

#[test]
fn a_silent_keeper_is_not_waited_for_for_ever() {
    let mut exchange = Exchange::story(&[ADA, BEA, CAL]);
    exchange.hear(ADA, at(11));
    assert_eq!(exchange.news(ADA, 11), missing(1));
}

#[test]
fn but_a_merge_is_not_over_without_it() {
    let mut exchange = Exchange::story(&[ADA, BEA, CAL]);
    exchange.missing.remove(&"x".into());
    exchange.hear(ADA, at(11));
    assert_eq!(exchange.status(ADA, at(11)), MergeStatus { is_informed: true, is_healed: false, whole_keepers: 2 });
}

#[test]
fn a_write_counts_only_keepers_that_confirmed_it_on_the_same_subscription() {
    let mut exchange = Exchange::story(&ALL);
    let watermarks = exchange.share(ADA, vec![record(2)]);
    assert_eq!(exchange.confirmations(&watermarks, at(1)), Confirmations { keepers: vec![], may_grow: true });
    exchange.news(BEA, 1);
    exchange.subscribe(CAL, SubscriptionId(2));
    exchange.poll(CAL, SubscriptionId(2), 9, usize::MAX, at(1));
    assert_eq!(exchange.confirmations(&watermarks, at(1)), Confirmations { keepers: vec![BEA], may_grow: true });
}

#[test]
fn a_keeper_whose_merges_keep_failing_is_not_waited_for() {
    let mut exchange = Exchange::story(&[ADA, BEA, CAL]);
    (2..5).for_each(|attempt| exchange.subscribe(DOT, SubscriptionId(attempt)));
    assert_eq!(exchange.news(ADA, 1), []);
    exchange.subscribe(DOT, SubscriptionId(5));
    assert_eq!(exchange.news(ADA, 1), missing(1));
}

#[test]
fn an_asker_that_has_become_the_only_holder_is_asked_in_the_end() {
    let mut exchange = Exchange::story(&ALL);
    exchange.offer(CAL, record(2).listing());
    assert_eq!(exchange.news(CAL, 1), []);
    assert_eq!(exchange.news(CAL, 3), missing(2));
}

#[test]
fn a_version_is_pending_until_the_owners_store_has_it() {
    let mut exchange = Exchange::story(&ALL);
    exchange.share(ADA, vec![record(2)]);
    assert_eq!(exchange.pending.page(None), []);
    exchange.share(BEA, vec![record(3)]);
    exchange.pending.note_stored("x", &record(2).version);
    assert_eq!(exchange.pending.page(None), [record(3).listing()]);
    exchange.pending.note_stored("x", &record(3).version);
    assert_eq!(exchange.pending.page(None), []);
}

#[test]
fn a_long_list_is_announced_in_large_batches() {
    let mut missing = MissingSet::default();
    (0..10_000).for_each(|number| missing.add(number.to_string().into(), Stamp::default(), CAL));
    let first = missing.announce(Unbounded, at(1));
    let mut answer = |ids: &[Announced]| {
        ids.iter().for_each(|announced| drop(missing.remove(&announced.wanted.id)));
        missing.announce(Unbounded, at(1)).len()
    };
    assert_eq!([first.len(), answer(&first[..2000]), answer(&first[2000..2100])], [4096, 0, 2100]);
}

#[test]
fn puts_wait_a_moment_for_a_member_that_is_absent() {
    let mut exchange = Exchange::story(&ALL);
    exchange.await_stragglers();
    assert_eq!([exchange.news(ADA, 0), exchange.news(ADA, 1)], [vec![], missing(1)]);
}

#[test]
fn a_large_merge_is_healed_as_far_as_all_have_compared_and_only_the_hindmost_goes_on() {
    let mut exchange = Exchange::story(&[ADA, BEA]);
    let mut ids = Vec::from_iter((0..MAX_BACKLOG * 2).map(|number| Id::from(number.to_string())));
    ids.sort_by_key(|id| Position::of(id));
    ids.iter().for_each(|id| exchange.want(CAL, id.clone(), record(1).version.stamp));
    exchange.reach(CAL, Position::of(&ids[MAX_BACKLOG]), at(1));
    assert!(exchange.news(BEA, 1).is_empty() && !exchange.may_go_on(CAL, at(1)), "Dot may want the same");

    exchange.reach(DOT, Position::of(&ids[1]), at(1));
    let first = Record { id: ids[0].clone(), ..record(1) };
    assert_eq!(exchange.news(BEA, 1), [News::Missing(first.listing().into())]);
    assert!(!exchange.may_go_on(DOT, at(1)));
    assert!(exchange.put(BEA, first, at(1)));
    exchange.news(CAL, 1);
    assert!(exchange.may_go_on(DOT, at(1)) && !exchange.may_go_on(CAL, at(1)));
    assert!(exchange.may_go_on(CAL, at(11)), "a heal that has stalled holds up no report");
}
