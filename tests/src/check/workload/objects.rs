//! Random operations on one of each of the other structures.

use std::time::Duration;

use filbert::{ErrorKind, Result};
use tokio::time::sleep;

use super::{NAME, Worker, push};
use crate::check::{
    history::{Call, History, Outcome, Value},
    objects::{Deed, Object, PERMITS, Seen, sorted},
};

/// Each in a group of its own, and so in a partition of its own.
const LONG: &str = "checked@long";
const REFERENCE: &str = "checked@reference";
const LATCH: &str = "checked@latch";
const LOCK: &str = "checked@lock";
const SEMAPHORE: &str = "checked@semaphore";
const LIST: &str = "checked-list";
const RING: &str = "checked-ring";
const WAIT: Duration = Duration::from_millis(50);

impl Worker {
    pub(super) async fn use_an_object(&mut self) {
        use {Deed::*, Object::*};
        let (value, small) = (self.history.fresh_value(), self.rng.u64(1..4));
        let choices = [
            (Queue, Push(value)),
            (Queue, Pop),
            (Queue, Pop),
            (List, Push(value)),
            (List, Pop),
            (List, Pop),
            (List, Look),
            (MultiMap, Push(value)),
            (MultiMap, Empty),
            (Ringbuffer, Add(1)),
            (Long, Add(value)),
            (Counter, Add(value)),
            (Reference, Swap(value)),
            (Ids, Draw),
            (Latch, Arm(small)),
            (Latch, CountDown),
            (Latch, Look),
            (FencedLock, Enter(value, 1)),
            (Semaphore, Enter(value, PERMITS)),
        ];
        match self.rng.choice(choices).expect("there are choices") {
            (FencedLock, deed) => {
                let lock = self.client.fenced_lock(LOCK);
                self.visit((FencedLock, deed), value, lock.try_lock_for(WAIT), async |guard| guard.unlock().await)
                    .await;
            }
            (Semaphore, deed) => {
                let semaphore = self.client.semaphore(SEMAPHORE);
                let _ = semaphore.init(PERMITS as i32).await;
                self.visit((Semaphore, deed), value, semaphore.try_acquire_for(1, WAIT), async |it| it.release().await)
                    .await;
            }
            asked => self.note(asked, self.perform(asked)).await,
        }
    }

    /// Looks at what the other deeds leave behind.
    pub(super) async fn sweep_objects(&self) {
        use {Deed::*, Object::*};
        for asked in
            [(Queue, Empty), (List, Look), (MultiMap, Empty), (Ringbuffer, Add(1)), (Long, Add(1)), (Latch, Look)]
        {
            self.note(asked, self.perform(asked)).await;
        }
    }

    async fn perform(&self, asked: (Object, Deed)) -> Result<Seen> {
        use {Deed::*, Object::*};
        let client = &self.client;
        let (queue, list, multimap) = (client.queue(NAME), client.list(LIST), client.multimap::<u32, Value>(NAME));
        let latch = client.count_down_latch(LATCH);
        let (nothing, one) = (|_| Vec::new(), |number: i64| vec![number as Value]);
        match asked {
            (Queue, Push(value)) => queue.put(&value).await.map(nothing),
            (Queue, Pop) => queue.poll(WAIT).await.map(Vec::from_iter),
            (Queue, _) => queue.drain(u32::MAX).await.map(sorted),
            (List, Push(value)) => list.push(&value).await.map(nothing),
            (List, Pop) => match list.remove(0).await {
                Err(error) if error.kind() == ErrorKind::OutOfRange => Ok(Vec::new()),
                removed => removed.map(|item| vec![item]),
            },
            (List, _) => list.to_vec().await,
            (MultiMap, Push(value)) => multimap.put(&0, &value).await.map(drop).map(nothing),
            (MultiMap, _) => multimap.remove_key(&0).await.map(sorted),
            (Ringbuffer, _) => client.ringbuffer::<u32>(RING).add(&0).await.map(|sequence| one(sequence + 1)),
            (Long, Add(delta)) => client.atomic_long(LONG).add(delta as i64).await.map(one),
            (Counter, Add(delta)) => client.counter("checked-counter").add(delta as i64).await.map(one),
            (Reference, Swap(value)) => client.atomic_reference(REFERENCE).swap(Some(&value)).await.map(Vec::from_iter),
            (Ids, _) => client.id_generator("checked-ids").next().await.map(one),
            (Latch, Arm(count)) => {
                latch.try_set_count(count as i32).await.map(|armed| Vec::from_iter(armed.then_some(1)))
            }
            (Latch, CountDown) => latch.count_down().await.map(nothing),
            (Latch, _) => latch.count().await.map(|count| Vec::from_iter((count > 0).then_some(count as Value))),
            _ => panic!("{asked:?} is not among the choices"),
        }
    }

    async fn visit<Guard>(
        &self,
        (object, enter): (Object, Deed),
        holder: Value,
        entering: impl Future<Output = Result<Option<Guard>>>,
        leave: impl AsyncFnOnce(Guard) -> Result<()>,
    ) {
        // Its tenancy lasts about this long, whatever becomes of it.
        let (lapses, mut guard) = (self.history.now().plus(Duration::from_secs(28)), None);
        let entering = async { entering.await.map(|got| Vec::from_iter(got.map(|it| guard.insert(it)).map(|_| 1))) };
        self.note((object, enter), entering).await;
        let Some(guard) = guard else { return };
        let call = Call { asked: (object, Deed::Leave(holder)), at: lapses, outcome: Outcome::Unknown };
        let index = push(&mut self.history.log().deeds, call);
        // The guard leaves when it is dropped, as it is if this task is, so that is a call too.
        let leaving = LeaveCall { history: &self.history, index };
        sleep(WAIT * 2).await;
        drop(leaving);
        let outcome = self.history.outcome(leave(guard).await.map(|()| Vec::new()));
        self.history.log().deeds[index].outcome = outcome;
    }

    pub(super) async fn note(&self, asked: (Object, Deed), call: impl Future<Output = Result<Seen>>) {
        let begun = Call { asked, at: self.history.now(), outcome: Outcome::Unknown };
        let index = push(&mut self.history.log().deeds, begun);
        let outcome = self.history.outcome(call.await);
        self.history.log().deeds[index].outcome = outcome;
    }
}

struct LeaveCall<'a> {
    history: &'a History,
    index: usize,
}

impl Drop for LeaveCall<'_> {
    fn drop(&mut self) {
        let (now, mut log) = (self.history.now(), self.history.log());
        log.deeds[self.index].at = now.min(log.deeds[self.index].at);
    }
}
