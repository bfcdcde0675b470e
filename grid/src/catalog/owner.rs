//! Answers keepers from an [`Exchange`], and holds the calls that must wait for it to change.

use std::{pin::pin, sync::Arc, time::Duration};

use filbert_protocol::MemberId;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use super::{
    exchange::{Exchange, IdentifierSet},
    message::{Answer, Ask},
    record::Record,
    round::Round,
};
use crate::{
    cluster::Revision,
    env::{Host, Moment},
};

const POLL_WAIT: Duration = Duration::from_secs(1);
/// How long a put or a write waits for room, and a write for its copies.
const PATIENCE: Duration = Duration::from_millis(1500);
/// Some conditions change with the time alone.
const RECHECK_EVERY: Duration = Duration::from_millis(250);

pub(super) struct Owner {
    host: Host,
    state: Mutex<State>,
    stirred: Notify,
}

#[derive(Default)]
struct State {
    round: Option<Arc<Round>>,
    /// Whether `exchange` is that round's, and not the last one's.
    open: bool,
    exchange: Option<Exchange>,
}

impl Owner {
    pub(super) fn new(host: Host) -> Self {
        Self { host, state: Mutex::default(), stirred: Notify::new() }
    }

    /// Stops answering until [`open`](Self::open) is called for this round.
    pub(super) fn begin(&self, round: Option<Arc<Round>>) {
        let mut state = self.state.lock();
        (state.round, state.open) = (round, false);
        self.stirred.notify_waiters();
    }

    pub(super) fn open(&self, round: &Arc<Round>, identifiers: IdentifierSet) {
        let mut state = self.state.lock();
        if state.round.as_ref().is_some_and(|current| Arc::ptr_eq(current, round)) {
            state.exchange = Some(Exchange::new(identifiers, &round.keepers, state.exchange.take(), self.host.now()));
            state.open = true;
        }
    }

    pub(super) async fn answer(&self, keeper: MemberId, placement: Revision, wall: Duration, ask: Ask) -> Answer {
        let call = Visit { owner: self, keeper, placement };
        call.answer(wall, ask).await.unwrap_or(Answer::Stale)
    }
}

/// One keeper's call. Each step gives `None` if the owner is not at the keeper's placement.
struct Visit<'a> {
    owner: &'a Owner,
    keeper: MemberId,
    placement: Revision,
}

impl Visit<'_> {
    async fn answer(&self, callers_wall: Duration, ask: Ask) -> Option<Answer> {
        let (keeper, own_wall) = (self.keeper, self.owner.host.wall());
        let wall = self.step(|exchange, now| exchange.agreed_wall(keeper, callers_wall, own_wall, now))?;
        match ask {
            Ask::Subscribe(id) => self.step(|exchange, _| exchange.subscribe(keeper, id)).map(|()| Answer::Subscribed),
            Ask::Compare(digests) => self.step(|exchange, _| {
                let differing =
                    digests.into_iter().filter(|&(partition, digest)| exchange.identifiers.differs(partition, digest));
                Answer::Differing(differing.map(|(partition, _)| partition).collect())
            }),
            Ask::List { partition, after } => {
                self.step(|exchange, _| Answer::Listed(exchange.identifiers.page(partition, after)))
            }
            Ask::Offer(mut entries) => self.step(|exchange, _| {
                let refused = entries.extract_if(.., |(_, stamp)| stamp.is_far_future(wall)).count();
                entries.into_iter().for_each(|(id, stamp)| exchange.offer(keeper, id, stamp));
                Answer::Offered(refused)
            }),
            Ask::Want(wants) => self.step(|exchange, _| {
                Answer::Coming(wants.into_iter().map(|(id, held)| usize::from(exchange.want(keeper, id, held))).sum())
            }),
            Ask::Claim(claims) => self.step(|exchange, now| {
                Answer::Won(
                    claims
                        .into_iter()
                        .filter(|(id, held)| exchange.claim(keeper, id, *held, now))
                        .map(|(id, _)| id)
                        .collect(),
                )
            }),
            Ask::Put(mut records) => {
                records.retain(|record| record.is_acceptable(wall));
                self.room().await?;
                self.step(|exchange, now| {
                    Answer::Taken(records.into_iter().map(|r| usize::from(exchange.put(keeper, r, now))).sum())
                })
            }
            Ask::Poll { subscription, confirmed, healed } => {
                self.until(POLL_WAIT, |exchange, now, last_try| {
                    let Some(news) = exchange.poll(keeper, subscription, confirmed, now) else {
                        return Some(Answer::Stale);
                    };
                    let is_healed = exchange.is_healed(now);
                    (last_try || !news.is_empty() || is_healed != healed).then_some(Answer::News(news, is_healed))
                })
                .await
            }
            Ask::CatchUp => {
                let ticket = self.step(|exchange, _| exchange.ticket(|other| other == keeper, true))?;
                self.until(PATIENCE, |exchange, now, last_try| {
                    let (savers, awaited) = exchange.savers(&ticket, now);
                    (!awaited || last_try).then(|| Answer::CaughtUp(!savers.is_empty() && exchange.is_healed(now)))
                })
                .await
            }
            Ask::Share { mut records, copies } => {
                let refused = records.extract_if(.., |record| !record.is_acceptable(wall)).count() > 0;
                self.share(records, copies).await.map(|enough| Answer::Shared { enough: enough && !refused, refused })
            }
        }
    }

    async fn share(&self, records: Vec<Record>, copies: usize) -> Option<bool> {
        self.room().await?;
        let ticket = self.step(|exchange, _| exchange.share(self.keeper, records))?;
        let round = self.owner.state.lock().round.clone()?;
        let saved = self.until(PATIENCE, |exchange, now, last_try| {
            let (savers, awaited) = exchange.savers(&ticket, now);
            let enough = savers.iter().filter(|&&saver| round.counts_as_a_copy(saver)).count() >= copies;
            (enough || !awaited || last_try).then_some(enough && ticket.whole)
        });
        saved.await
    }

    async fn room(&self) -> Option<()> {
        self.until(PATIENCE, |exchange, now, last_try| (last_try || exchange.has_room(now)).then_some(())).await
    }

    fn step<T>(&self, step: impl FnOnce(&mut Exchange, Moment) -> T) -> Option<T> {
        let State { round, open, exchange } = &mut *self.owner.state.lock();
        let now = self.owner.host.now();
        let exchange = exchange
            .as_mut()
            .filter(|_| *open && round.as_ref().is_some_and(|round| round.placement == self.placement))?;
        let result = exchange.hear(self.keeper, now).then(|| step(exchange, now));
        if std::mem::take(&mut exchange.stirred) {
            self.owner.stirred.notify_waiters();
        }
        result
    }

    /// Steps whenever the exchange is stirred, until there is a result. `attempt` is told when its
    /// time is up.
    async fn until<T>(
        &self,
        patience: Duration,
        mut attempt: impl FnMut(&mut Exchange, Moment, bool) -> Option<T>,
    ) -> Option<T> {
        let deadline = Instant::now() + patience;
        loop {
            let mut stirred = pin!(self.owner.stirred.notified());
            stirred.as_mut().enable();
            if let Some(result) = self.step(|exchange, now| attempt(exchange, now, Instant::now() >= deadline))? {
                return Some(result);
            }
            let _ = timeout(RECHECK_EVERY, stirred).await;
        }
    }
}
