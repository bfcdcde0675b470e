//! Brings a follower that the log cannot to the primary's state, by sending a whole copy.
//!
//! If the follower has an older copy, the two first find how they differ. What they share is then
//! left out, and the follower fills it in from its own. A replica sees a whole copy either way.
//!
//! The sketches are made when they are needed, since keeping them current would slow every write.

use std::{
    collections::{BTreeSet, VecDeque},
    io,
    time::Duration,
};

use filbert_protocol::{MemberId, PartitionId};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::{Partitions, message::Chunk, replica::Copy};
use crate::{
    codec,
    link::{self, Inbound, Lane},
    reconcile::{Comparison, Difference, Key, Prefix, Request, Sketch, Step, Symbol},
    structures::{Effect, Snapshot},
};

/// How many copies a member sends at once.
pub(super) const COPIERS: usize = 4;
const CHUNK_BYTES: usize = 512 << 10;
/// While its partition has requests, a copy rests this many times as long as each chunk took.
const REST: u32 = 8;
/// So that a slow network does not make it slower still.
const MAX_REST: Duration = Duration::from_millis(32);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// A key is drawn for each copy, and names it.
#[derive(Serialize, Deserialize)]
enum Call {
    Compare(PartitionId, Key, Request),
    /// With the first chunk: take all that was compared under this key, except these.
    Chunk(Chunk, Option<(Key, Vec<Symbol>)>),
}

#[derive(Serialize, Deserialize)]
enum Answer {
    Cells(Prefix),
    Taken(bool),
}

impl link::Call for Call {
    const LANE: Lane = Lane::Copy;
    type Answer = Answer;
}

/// A copy, hashed for comparing.
struct Hashed {
    key: Key,
    /// `None` is an effect that always travels.
    effects: Vec<(Option<Symbol>, Effect)>,
    sketch: Sketch,
}

impl Hashed {
    fn new(key: Key, effects: Snapshot) -> Self {
        let symbol = |effect: &Effect| effect.is_steady().then(|| key.symbol(&codec::encode(effect), &[]));
        let effects = Vec::from_iter(effects.flat_map(Effect::singly).map(|effect| (symbol(&effect), effect)));
        Self { key, sketch: Sketch::of(&Vec::from_iter(effects.iter().filter_map(|&(symbol, _)| symbol))), effects }
    }

    /// What the primary sends: the effects that only it has, or all if that is not known.
    fn unshared(self, only_ours: Option<Vec<Symbol>>) -> Vec<Effect> {
        let only_ours = only_ours.map(BTreeSet::from_iter);
        let travels =
            |symbol: Option<Symbol>| symbol.zip(only_ours.as_ref()).is_none_or(|(symbol, ours)| ours.contains(&symbol));
        self.effects.into_iter().filter(|&(symbol, _)| travels(symbol)).map(|(_, effect)| effect).collect()
    }

    /// What the follower keeps.
    fn shared(self, outdated: Vec<Symbol>) -> Vec<Effect> {
        let outdated = BTreeSet::from_iter(outdated);
        let stays = |symbol: Option<Symbol>| symbol.is_some_and(|symbol| !outdated.contains(&symbol));
        self.effects.into_iter().filter(|&(symbol, _)| stays(symbol)).map(|(_, effect)| effect).collect()
    }
}

impl Partitions {
    /// Sends one chunk at a time, so that the follower sets the pace.
    pub(super) async fn send_copy(&self, partition: PartitionId, copy: Copy) -> bool {
        let Copy { seat, position, mut effects, follower_has_some } = copy;
        let (follower, mut base, taken) = (seat.session.member, None, self.host.now());
        if follower_has_some {
            let ours = Hashed::new(Key([self.host.secret(), self.host.secret()]), effects);
            let (only_ours, outdated) =
                self.compare(follower, partition, &ours).await.map(|found| (found.ours, found.theirs)).unzip();
            base = outdated.map(|outdated| (ours.key, outdated));
            effects = Box::new(ours.unshared(only_ours).into_iter());
        }
        let mut rest = effects.peekable();
        for index in 0.. {
            let (mut effects, mut bytes, began) = (Vec::new(), 0, self.host.now());
            while bytes < CHUNK_BYTES
                && let Some(effect) = rest.next()
            {
                bytes += effect.size();
                effects.push(effect.aged(began - taken));
            }
            let last = rest.peek().is_none();
            let chunk = Call::Chunk(Chunk { partition, seat, position, index, last, effects }, base.take());
            if !matches!(self.links.call(follower, &chunk, CALL_TIMEOUT).await, Ok(Answer::Taken(true))) {
                break;
            }
            if last {
                return true;
            }
            if self.drive(partition, |replica, conditions, _| replica.copy_should_yield(seat, conditions)) {
                sleep(MAX_REST.min((self.host.now() - began) * REST)).await;
            }
        }
        false
    }

    /// `None` if the difference is too large to be worth finding, or the follower does not answer.
    async fn compare(&self, follower: MemberId, partition: PartitionId, ours: &Hashed) -> Option<Difference> {
        let (mut comparison, mut request) = Comparison::begin(&ours.sketch);
        loop {
            let call = Call::Compare(partition, ours.key, request);
            let Ok(Answer::Cells(prefix)) = self.links.call(follower, &call, CALL_TIMEOUT).await else { return None };
            match comparison.advance(&ours.sketch, prefix) {
                Step::Ask(more) => request = more,
                Step::Found(difference) => return Some(difference),
                Step::TooLarge(_) => return None,
            }
        }
    }

    pub(crate) async fn serve_copies(&self, link: Inbound) -> io::Result<()> {
        let mut bases = Bases::default();
        link.serve(|call: Call, caller| {
            let answer = match call {
                Call::Compare(partition, key, request) => {
                    let snapshot = || self.drive(partition, |replica, conditions, _| replica.snapshot(conditions.now));
                    bases.answer(partition, key, request, snapshot).map_or(Answer::Taken(false), Answer::Cells)
                }
                Call::Chunk(chunk, base) => Answer::Taken(bases.fill_in(chunk, base).is_some_and(|chunk| {
                    self.drive(chunk.partition, |replica, conditions, _| replica.install(chunk, conditions.now))
                })),
            };
            caller.answer(&answer);
        })
        .await
    }
}

/// The follower's own copies, as they were when one primary began to compare with them.
#[derive(Default)]
struct Bases(VecDeque<(PartitionId, Hashed)>);

impl Bases {
    /// A base is taken only for the first request, so all of one comparison is with the same one.
    fn answer(
        &mut self,
        partition: PartitionId,
        key: Key,
        request: Request,
        snapshot: impl FnOnce() -> Snapshot,
    ) -> Option<Prefix> {
        if request.is_first() {
            if self.0.len() == COPIERS {
                self.0.pop_front();
            }
            self.0.push_back((partition, Hashed::new(key, snapshot())));
        }
        self.0.iter().find(|(_, base)| base.key == key).map(|(_, base)| base.sketch.answer(request))
    }

    /// `None` if the chunk needs a base that is gone.
    fn fill_in(&mut self, mut chunk: Chunk, base: Option<(Key, Vec<Symbol>)>) -> Option<Chunk> {
        let mut own = None;
        while let Some(place) = self.0.iter().position(|&(partition, _)| partition == chunk.partition) {
            own = self.0.remove(place);
        }
        if let Some((key, outdated)) = base {
            chunk.effects.splice(..0, own.filter(|(_, own)| own.key == key)?.1.shared(outdated));
        }
        Some(chunk)
    }
}

#[cfg(test)]
mod tests {
    use filbert_protocol::{FencingToken, MapOp, Plain, Thread};

    use super::*;
    use crate::{
        cluster::{Revision, Seat, SessionId},
        env::Moment,
        structures::{Context, Structures},
    };

    fn write(structures: &mut Structures, keys: std::ops::Range<i32>, value: Option<&str>) {
        for key in keys.map(|key| Plain::I32(key).into()) {
            let op = match value {
                Some(value) => MapOp::Set { key, value: value.into(), by: Thread::NONE, ttl: None, max_idle: None },
                None => MapOp::Delete { key, by: Thread::NONE },
            };
            let context = Context { now: Moment::default(), wall: Duration::ZERO, token: FencingToken(1) };
            let plan = structures.plan(&filbert_protocol::Request::Map("m".into(), op), context);
            plan.effects.iter().for_each(|effect| structures.apply(effect, Moment::default(), None));
        }
    }

    #[test]
    fn a_copy_that_is_behind_gets_only_what_differs_and_ends_equal() {
        let (now, partition, key) = (Moment::default(), PartitionId::of_text("k"), Key([1, 2]));
        let [mut primary, mut follower, mut aligned] = [(); 3].map(|()| Structures::default());
        [&mut primary, &mut follower].into_iter().for_each(|copy| write(copy, 0..2000, Some("old")));
        write(&mut primary, 1995..2005, Some("new"));
        write(&mut primary, 0..5, None);
        write(&mut follower, 3000..3001, Some("never committed"));

        let (ours, mut bases) = (Hashed::new(key, primary.snapshot(now)), Bases::default());
        let (mut comparison, mut request) = Comparison::begin(&ours.sketch);
        let found = loop {
            match comparison
                .advance(&ours.sketch, bases.answer(partition, key, request, || follower.snapshot(now)).unwrap())
            {
                Step::Ask(more) => request = more,
                Step::Found(difference) => break difference,
                Step::TooLarge(_) => panic!("21 entries differ"),
            }
        };
        let effects = ours.unshared(Some(found.ours));
        assert_eq!(effects.len(), 11, "ten entries and the count of events");
        let seat = Seat { session: SessionId { member: MemberId(1), opened: Revision(1) }, since: Revision(1) };
        let chunk =
            || Chunk { partition, seat, position: Default::default(), index: 0, last: true, effects: effects.clone() };
        let whole = bases.fill_in(chunk(), Some((key, found.theirs.clone()))).unwrap();
        whole.effects.iter().for_each(|effect| aligned.apply(effect, now, None));
        assert!(aligned.snapshot(now).flat_map(Effect::singly).eq(primary.snapshot(now).flat_map(Effect::singly)));
        assert!(bases.fill_in(chunk(), Some((key, found.theirs))).is_none(), "the base is used up");
    }
}
