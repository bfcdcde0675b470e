//! Two streams, with a link between them that has a rate and a delay, and can break.

use std::{collections::VecDeque, time::Duration};

use bytes::Bytes;
use filbert_protocol::codec;
use tokio::time::Instant;

use super::stream::{Kind, MessageId, Piece, Resume, Stream};
use crate::link::frame::Frame;

const TICK: Duration = Duration::from_millis(5);
const ONE_WAY: Duration = Duration::from_millis(100);
/// In bytes a second.
const RATE: f64 = 1e6;

/// Only the first end has messages to send.
struct Link {
    ends: [Stream; 2],
    /// The frames on their way from each end, with when they arrive.
    frames: [VecDeque<(Instant, Frame)>; 2],
    busy_until: [Instant; 2],
    began: Instant,
    now: Instant,
    carried: usize,
    delivered: Vec<(u64, Bytes, Duration)>,
}

impl Link {
    fn new() -> Self {
        let now = Instant::now();
        let ends = [Stream::new(1), Stream::new(2)];
        let mut link = Self {
            ends,
            frames: Default::default(),
            busy_until: [now; 2],
            began: now,
            now,
            carried: 0,
            delivered: vec![],
        };
        link.reconnect();
        link
    }

    /// Loses all that is on its way.
    fn reconnect(&mut self) {
        self.frames = Default::default();
        self.busy_until = [self.now; 2];
        let [first, second] = [self.ends[0].position(), self.ends[1].position()];
        self.ends[0].resume(second, self.now).unwrap();
        self.ends[1].resume(first, self.now).unwrap();
    }

    fn send(&mut self, number: u64, body: &Bytes) -> u64 {
        self.ends[0].queue(MessageId { kind: Kind::Notice, number }, body.clone())
    }

    fn run_for(&mut self, seconds: f64) {
        let end = self.now + Duration::from_secs_f64(seconds);
        while self.now < end {
            self.now += TICK;
            (0..2).for_each(|side| self.step(side));
        }
    }

    fn step(&mut self, side: usize) {
        while let Some((_, frame)) = self.frames[1 - side].pop_front_if(|(arrives, _)| *arrives <= self.now) {
            let message = self.ends[side].receive(frame, self.now).unwrap().filter(|(id, _)| id.kind == Kind::Notice);
            self.delivered.extend(message.map(|(id, body)| (id.number, body, self.now - self.began)));
        }
        let end = &mut self.ends[side];
        let mut bodies = Vec::from_iter(std::iter::from_fn(|| end.next_piece(self.now)).map(|it| codec::encode(&it)));
        bodies.extend(end.owes_ack.then(Default::default));
        for body in bodies {
            self.carried += body.len();
            self.busy_until[side] =
                self.busy_until[side].max(self.now) + Duration::from_secs_f64(body.len() as f64 / RATE);
            self.frames[side]
                .push_back((self.busy_until[side] + ONE_WAY, Frame { number: end.take_ack(), body: body.freeze() }));
        }
    }
}

fn noise(bytes: usize) -> Bytes {
    (0..bytes as u64 / 8).flat_map(|number| xxhash_rust::xxh3::xxh3_64(&number.to_le_bytes()).to_le_bytes()).collect()
}

#[test]
fn a_large_message_fills_a_long_link_and_small_ones_go_beside_it() {
    let mut link = Link::new();
    let large = noise(10_000_000);
    link.send(1, &large);
    link.run_for(5.0);
    link.send(2, &noise(80));
    link.run_for(6.0);
    let [(2, _, small_came), (1, body, _)] = &link.delivered[..] else { panic!("{}", link.delivered.len()) };
    assert!(*small_came < Duration::from_millis(5600) && *body == large, "{small_came:?}");
    assert!(link.ends[0].window.round_trip().unwrap().abs_diff(ONE_WAY * 2) < Duration::from_millis(50));
}

#[test]
fn a_transfer_goes_on_where_its_connection_broke() {
    let mut link = Link::new();
    let large = noise(8_000_000);
    link.send(1, &large);
    for _ in 0..6 {
        link.run_for(2.0);
        link.reconnect();
    }
    assert!(matches!(&link.delivered[..], [(1, body, _)] if *body == large));
    assert!(link.carried < large.len() * 13 / 10, "{}", link.carried);
}

#[test]
fn what_can_be_compressed_is_and_what_is_cancelled_never_arrives() {
    let mut link = Link::new();
    link.run_for(1.0);
    let text = Bytes::from("the same words again ".repeat(100_000));
    link.send(1, &text);
    link.run_for(1.0);
    assert!(link.carried < text.len() / 20 && link.delivered[0].1 == text);

    let order = link.send(2, &noise(5_000_000));
    link.run_for(1.0);
    link.ends[0].cancel(order);
    link.run_for(9.0);
    assert_eq!(link.delivered.len(), 1);
}

#[test]
fn a_stream_goes_on_only_with_the_one_that_it_began_with() {
    let Link { ends: [mut old, _], now, .. } = Link::new();
    let mut restarted = Stream::new(3);
    assert!(old.is_orphaned_by(restarted.position()) && old.resume(restarted.position(), now).is_err());
    assert!(!restarted.is_orphaned_by(old.position()) && restarted.resume(old.position(), now).is_err());
    assert!(restarted.receive(Frame { number: 9, body: Bytes::new() }, now).is_err(), "nothing was sent");
}

#[test]
fn golden_bytes() {
    crate::golden::check::<(Resume, Piece)>("channel");
}
