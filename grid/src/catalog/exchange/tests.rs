//! Stories of one id, of which Ada and Bea hold a version that Cal and Dot lack.

use super::*;

const ADA: MemberId = MemberId(1);
const BEA: MemberId = MemberId(2);
const CAL: MemberId = MemberId(3);
const DOT: MemberId = MemberId(4);
const ALL: [MemberId; 4] = [ADA, BEA, CAL, DOT];
const SUBSCRIPTION: SubscriptionId = SubscriptionId(1);

fn at(seconds: u64) -> Moment {
    Moment(Duration::from_secs(seconds))
}

fn version(time: u64) -> Record {
    let body = Some("body".into());
    Record { id: "x".into(), stamp: Stamp::new(body.as_ref(), Duration::from_secs(time), None), body }
}

fn missing(time: u64) -> Vec<News> {
    vec![News::Missing("x".into(), version(time).stamp)]
}

impl Exchange {
    /// Cal has asked for the id, and those named have finished comparing.
    fn story(compared: &[MemberId]) -> Self {
        let mut identifiers = IdentifierSet::default();
        identifiers.seed(PartitionId::of_text("x"), vec![("x".into(), version(1).stamp)]);
        let mut exchange = Self::new(identifiers, &ALL, None, at(0));
        ALL.iter().for_each(|&keeper| exchange.subscribe(keeper, SUBSCRIPTION));
        compared.iter().for_each(|&keeper| drop(exchange.news(keeper, 0)));
        assert!(exchange.want(CAL, "x".into(), None));
        exchange
    }

    fn news(&mut self, keeper: MemberId, seconds: u64) -> Vec<News> {
        let taken = self.inboxes[&keeper].told;
        self.poll(keeper, SUBSCRIPTION, taken, at(seconds)).unwrap()
    }

    fn claims(&mut self, keeper: MemberId, time: u64, seconds: u64) -> bool {
        self.claim(keeper, &"x".into(), version(time).stamp, at(seconds))
    }
}

#[test]
fn one_put_serves_every_keeper_that_asks_then_or_later() {
    let mut exchange = Exchange::story(&ALL);
    assert_eq!([exchange.news(ADA, 1), exchange.news(BEA, 1)], [missing(1), missing(1)]);
    assert!(exchange.claims(ADA, 1, 1) && !exchange.claims(BEA, 1, 1));
    assert!(exchange.put(ADA, version(1), at(1)));
    assert!(!exchange.claims(BEA, 1, 1), "it is no longer missing");
    assert!(!exchange.is_healed(at(1)), "Cal has not saved it");
    assert_eq!(exchange.news(CAL, 1), [News::Record(version(1))]);

    exchange.news(DOT, 1);
    exchange.want(DOT, "x".into(), None);
    assert_eq!(exchange.news(DOT, 1), [News::Record(version(1))]);
    assert!(exchange.is_healed(at(1)));
}

#[test]
fn a_winner_that_dies_only_delays_the_heal_and_a_late_one_puts_nothing() {
    let mut exchange = Exchange::story(&ALL);
    exchange.news(BEA, 1);
    assert!(exchange.claims(ADA, 1, 1));
    assert_eq!(exchange.news(BEA, 7), missing(1));
    assert!(exchange.claims(BEA, 1, 7));
    assert!(!exchange.put(ADA, version(1), at(7)));
    assert!(exchange.put(BEA, version(1), at(7)));
}

#[test]
fn nothing_is_put_until_every_keeper_has_offered_what_it_holds() {
    let mut exchange = Exchange::story(&[ADA, BEA, CAL]);
    assert_eq!(exchange.news(ADA, 1), []);
    exchange.offer(DOT, "x".into(), version(2).stamp);
    assert_eq!(exchange.news(DOT, 1), missing(2));
    assert!(!exchange.claims(ADA, 1, 1), "its version is stale now");
}

#[test]
fn a_silent_keeper_is_not_waited_for_for_ever() {
    let mut exchange = Exchange::story(&[ADA, BEA, CAL]);
    exchange.hear(ADA, at(11));
    assert_eq!(exchange.news(ADA, 11), missing(1));
}

#[test]
fn a_write_counts_only_keepers_that_confirmed_it_on_the_same_subscription() {
    let mut exchange = Exchange::story(&ALL);
    let ticket = exchange.share(ADA, vec![version(2)]);
    assert_eq!(exchange.savers(&ticket, at(1)), (vec![], true));
    exchange.news(BEA, 1);
    exchange.subscribe(CAL, SubscriptionId(2));
    exchange.poll(CAL, SubscriptionId(2), 9, at(1));
    assert_eq!(exchange.savers(&ticket, at(1)), (vec![BEA], true));
    assert!(!exchange.share(BEA, vec![version(1)]).whole);
}
