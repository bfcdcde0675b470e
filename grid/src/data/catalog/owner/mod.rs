//! Answers keepers from an [`Exchange`], and holds the calls that must wait for it to change.

mod comparing;

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use filbert_core::cluster::Revision;
use filbert_io::Host;
use filbert_protocol::{MemberId, Moment, Name};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use super::{
    exchange::Exchange,
    leases::Leases,
    ledger::Ledger,
    message::{Answer, Ask, Standing, SubscriptionId},
    record::{Listing, Record},
    round::Round,
};

const POLL_WAIT: Duration = Duration::from_secs(1);
/// How long a put or a write waits for room, and a write for its copies.
const PATIENCE: Duration = Duration::from_millis(1500);
/// Some conditions change with the time alone.
const RECHECK_EVERY: Duration = Duration::from_millis(250);

pub(super) struct Owner {
    catalog: Name,
    host: Host,
    ledger: Arc<Ledger>,
    /// Shared by all this member's catalogs.
    pub(super) leases: Arc<Mutex<Leases>>,
    state: Mutex<State>,
    stirred: Notify,
}

#[derive(Default)]
struct State {
    round: Option<Arc<Round>>,
    /// That of the latest round that there was.
    exchange: Option<Exchange>,
}

impl Owner {
    pub(super) fn new(catalog: Name, host: Host, ledger: Arc<Ledger>, leases: Arc<Mutex<Leases>>) -> Self {
        Self { catalog, host, ledger, leases, state: Mutex::default(), stirred: Notify::new() }
    }

    /// Answers at this round's placement from now on, or with `None` at none.
    pub(super) fn begin(&self, round: Option<Arc<Round>>) {
        let mut state = self.state.lock();
        if let Some(round) = &round {
            let mut exchange = Exchange::new(round.me, &round.keepers, self.host.now());
            if !round.absent.is_empty() {
                exchange.await_stragglers();
            }
            let stays = |id: &str| round.owner_of(id) == round.me;
            state.exchange.take().into_iter().for_each(|previous| exchange.inherit(previous, stays));
            state.exchange = Some(exchange);
        }
        state.round = round;
        self.leases.lock().release(|(catalog, _)| *catalog == self.catalog);
        self.stirred.notify_waiters();
    }

    /// Notes that this member's store has these versions now, or has gone past them.
    pub(super) fn settle(&self, stored: &[Listing]) {
        if let Some(exchange) = &mut self.state.lock().exchange {
            stored.iter().for_each(|(id, version)| exchange.pending.settle(id, version));
        }
    }

    pub(super) async fn answer(&self, keeper: MemberId, placement: Revision, ask: Ask) -> Answer {
        let round = self.state.lock().round.clone().filter(|round| round.placement == placement);
        let Some(round) = round else { return Answer::Stale };
        Visit { owner: self, keeper, round }.answer(ask).await.unwrap_or(Answer::Stale)
    }
}

/// One keeper's call. Each step gives `None` if the owner has gone on to another round.
struct Visit<'a> {
    owner: &'a Owner,
    keeper: MemberId,
    round: Arc<Round>,
}

impl Visit<'_> {
    async fn answer(&self, ask: Ask) -> Option<Answer> {
        let keeper = self.keeper;
        self.step(|_, _| ())?;
        match ask {
            Ask::Subscribe(id) => {
                self.owner.leases.lock().release(|reporter| *reporter == self.reporter());
                self.step(|exchange, _| exchange.subscribe(keeper, id))?;
                Some(Answer::Subscribed(self.owner.host.wall()))
            }
            Ask::Pending { after } => self.step(|exchange, _| Answer::Listed(exchange.pending.page(after))),
            Ask::Compare { requests, lease } => Some(self.compare(requests, lease).await),
            Ask::Name(hashes) => Some(Answer::Listed(self.name(hashes).await)),
            Ask::Report { lease, slices, last } => Some(self.read_report(lease, slices, last).await),
            Ask::Find(id) => self.find(id).await.map(Answer::Listed),
            Ask::Offer(listings) if listings.iter().all(|(_, version)| version.is_acceptable()) => {
                self.step(|exchange, _| listings.into_iter().for_each(|listing| exchange.offer(keeper, listing)))?;
                Some(Answer::Done)
            }
            Ask::Want(wants) => self.step(|exchange, _| {
                wants.into_iter().for_each(|(id, stamp)| exchange.want(keeper, id, stamp));
                Answer::Done
            }),
            Ask::Compared { subscription, is_whole } => {
                self.step(|exchange, _| exchange.compared(keeper, subscription, is_whole))?.map(|()| Answer::Done)
            }
            Ask::Claim(mut claims) => self.step(|exchange, now| {
                claims.retain(|(id, held)| exchange.claim(keeper, id, *held, now));
                Answer::Won(claims.into_iter().map(|(id, _)| id).collect())
            }),
            Ask::Put(mut records) => {
                records.retain(Record::is_acceptable);
                self.room().await?;
                self.step(|exchange, now| {
                    Answer::Taken(records.into_iter().map(|r| usize::from(exchange.put(keeper, r, now))).sum())
                })
            }
            Ask::Poll { subscription, confirmed, standing } => self.poll(subscription, confirmed, standing).await,
            Ask::CatchUp => self.catch_up().await.map(Answer::CaughtUp),
            Ask::Share { records, copies } if records.iter().all(Record::is_acceptable) => {
                self.share(records, copies).await.map(Answer::Shared)
            }
            Ask::Offer(_) | Ask::Share { .. } => Some(Answer::Refused),
            Ask::Pace => self.step(|exchange, _| exchange.pace(keeper)).map(|()| Answer::Done),
            Ask::Reset => self.step(|exchange, now| {
                // Under the same lock, so that the exchange never looks healed in between.
                self.round.merges.get(&self.round.me).inspect(|own| own.unshared.store(false, SeqCst));
                exchange.reset(now);
                Answer::Done
            }),
            Ask::Fetch(_) | Ask::Vouch { .. } | Ask::Purge(..) => None,
        }
    }

    async fn poll(&self, subscription: SubscriptionId, confirmed: u64, known: Standing) -> Option<Answer> {
        let news = self.until(POLL_WAIT, |exchange, now, last_try| {
            let Some(news) = exchange.poll(self.keeper, subscription, confirmed, now) else {
                return Some(Answer::Stale);
            };
            let standing = self.standing(exchange, now);
            (last_try || !news.is_empty() || standing != known).then_some(Answer::News(news, standing))
        });
        news.await
    }

    async fn catch_up(&self) -> Option<bool> {
        let ticket = self.step(|exchange, _| exchange.ticket(|other| other == self.keeper))?;
        let caught_up = self.until(PATIENCE, |exchange, now, last_try| {
            let (savers, awaited) = exchange.savers(&ticket, now);
            (!awaited || last_try).then(|| !savers.is_empty() && self.standing(exchange, now).is_healed)
        });
        caught_up.await
    }

    async fn share(&self, records: Vec<Record>, copies: usize) -> Option<bool> {
        self.room().await?;
        let ticket = self.step(|exchange, _| exchange.share(self.keeper, records))?;
        let saved = self.until(PATIENCE, |exchange, now, last_try| {
            let (savers, awaited) = exchange.savers(&ticket, now);
            let enough = savers.iter().filter(|&&saver| self.round.counts_as_a_copy(saver)).count() >= copies;
            (enough || !awaited || last_try).then_some(enough)
        });
        saved.await
    }

    /// The merge has got nowhere while this member's store holds what the others' comparisons did not see.
    fn standing(&self, exchange: &Exchange, now: Moment) -> Standing {
        let is_unshared = self.round.merges.get(&self.round.me).is_some_and(|own| own.unshared.load(SeqCst));
        if is_unshared { Standing::default() } else { exchange.standing(self.keeper, now) }
    }

    async fn room(&self) -> Option<()> {
        self.until(PATIENCE, |exchange, now, last_try| (last_try || exchange.has_room(now)).then_some(())).await
    }

    fn step<T>(&self, step: impl FnOnce(&mut Exchange, Moment) -> T) -> Option<T> {
        let State { round, exchange } = &mut *self.owner.state.lock();
        let now = self.owner.host.now();
        let exchange =
            exchange.as_mut().filter(|_| round.as_ref().is_some_and(|round| Arc::ptr_eq(round, &self.round)))?;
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
