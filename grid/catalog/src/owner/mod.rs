//! A member's role as the owner of some of a catalog's partitions.
//!
//! The rules are in the [`Exchange`]. The owner holds its lock, answers keepers from it, and parks the calls that
//! must wait for it to change.

mod comparing;
mod editing;

use std::{sync::Arc, time::Duration};

use editing::EditLocks;
use filbert_protocol::{MemberId, Moment, Name};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::{
    context::Context,
    exchange::Exchange,
    ledger::Ledger,
    message::{Answer, Ask, MergeStatus, Poll, Position, ViewId},
    record::{Listing, Record},
    round::Round,
    signal::Signal,
};

/// A keeper that is still merging looks at its own state this often.
const POLL_WAIT: Duration = Duration::from_secs(1);
/// How long a put or a write waits for room, and a write for its copies.
const MAX_WAIT: Duration = Duration::from_millis(1500);
/// Some of the exchange's conditions change with the time alone, as when a keeper falls silent.
const RECHECK_EVERY: Duration = Duration::from_millis(250);

pub(crate) struct Owner {
    catalog: Name,
    context: Arc<Context>,
    ledger: Arc<Ledger>,
    state: Mutex<State>,
    changed: Signal,
    edits: EditLocks,
}

#[derive(Default)]
struct State {
    round: Option<Arc<Round>>,
    /// The latest round's exchange. It stays while there is no round, so that the next can take over its records.
    exchange: Option<Exchange>,
}

impl Owner {
    pub(crate) fn new(catalog: Name, context: Arc<Context>, ledger: Arc<Ledger>) -> Self {
        Self {
            catalog,
            context,
            ledger,
            state: Mutex::default(),
            changed: Signal::default(),
            edits: EditLocks::default(),
        }
    }

    /// From now on the owner answers only under this round's view. With `None`, every call is stale.
    pub(crate) fn enter_round(&self, round: Option<Arc<Round>>) {
        let mut state = self.state.lock();
        if let Some(round) = &round {
            let view = round.view();
            let mut exchange = Exchange::new(view.me, &view.keepers, self.context.host.now());
            if !round.reach().absent.is_empty() {
                exchange.await_stragglers();
            }
            // The records of a catalog that was dropped must not linger, even in a cache.
            let has_no_drop =
                state.round.as_ref().is_none_or(|last| last.metadata.last_drop == round.metadata.last_drop);
            if let Some(previous) = state.exchange.take().filter(|_| has_no_drop) {
                exchange.inherit(previous, |id| round.owner_of(id) == view.me);
            }
            state.exchange = Some(exchange);
        }
        state.round = round;
        self.context.leases().release(|reporter| reporter.catalog == self.catalog);
        self.changed.notify();
    }

    /// Notes that this member's store has these versions now, or has gone past them.
    pub(crate) fn note_stored(&self, stored: &[Listing]) {
        if let Some(exchange) = &mut self.state.lock().exchange {
            stored.iter().for_each(|listing| exchange.pending.note_stored(&listing.id, &listing.version));
        }
    }

    pub(crate) async fn answer(&self, keeper: MemberId, view: ViewId, ask: Ask) -> Answer {
        // A lock is given back even if the round has changed meanwhile.
        if let Ask::Unlock(id, token) = &ask {
            self.edits.give_back(id, *token);
        }
        let round = self.state.lock().round.clone().filter(|round| round.id == view);
        let Some(round) = round else { return Answer::Stale };
        CallHandler { owner: self, keeper, round }.answer(ask).await.unwrap_or(Answer::Stale)
    }
}

/// Handles one call of one keeper. Its methods give `None` once the owner has gone on to another round.
struct CallHandler<'a> {
    owner: &'a Owner,
    keeper: MemberId,
    round: Arc<Round>,
}

impl CallHandler<'_> {
    async fn answer(&self, ask: Ask) -> Option<Answer> {
        let keeper = self.keeper;
        self.step(|_, _| ())?;
        match ask {
            Ask::Subscribe(id) => {
                self.owner.context.leases().release(|reporter| *reporter == self.reporter());
                self.step(|exchange, _| exchange.subscribe(keeper, id))?;
                Some(Answer::Subscribed(self.owner.context.host.wall()))
            }
            Ask::Pending { after } => self.step(|exchange, _| Answer::Listed(exchange.pending.page(after))),
            Ask::Compare { requests, lease } => Some(self.compare(requests, lease).await),
            Ask::LookUp(hashes) => Some(Answer::Listed(self.look_up(hashes).await)),
            Ask::Report { lease, slices, last } => Some(self.read_report(lease, slices, last).await),
            Ask::Find(id) => self.find(id).await.map(Answer::Listed),
            Ask::Lock(id, token) if self.owner.edits.take(&id, token).await => self.find(id).await.map(Answer::Listed),
            Ask::Lock(..) => Some(Answer::Refused),
            Ask::Unlock(..) => Some(Answer::Done),
            Ask::Offer(listings) if listings.iter().all(Listing::is_acceptable) => {
                self.step(|exchange, _| listings.into_iter().for_each(|listing| exchange.offer(keeper, listing)))?;
                Some(Answer::Done)
            }
            Ask::Want(wants) => self.step(|exchange, _| {
                wants.into_iter().for_each(|want| exchange.want(keeper, want.id, want.stamp));
                Answer::Done
            }),
            Ask::Compared { subscription, is_whole } => {
                self.step(|exchange, _| exchange.compared(keeper, subscription, is_whole))?.map(|()| Answer::Done)
            }
            Ask::Claim(mut claims) => self.step(|exchange, now| {
                claims.retain(|claim| exchange.claim(keeper, &claim.id, claim.stamp, now));
                Answer::Won(claims.into_iter().map(|claim| claim.id).collect())
            }),
            Ask::Put(mut records) => {
                records.retain(Record::is_acceptable);
                self.wait_for_room().await?;
                self.step(|exchange, now| {
                    Answer::Taken(records.into_iter().map(|it| usize::from(exchange.put(keeper, it, now))).sum())
                })
            }
            Ask::Poll(poll) => self.poll(poll).await,
            Ask::CatchUp => self.catch_up().await.map(Answer::CaughtUp),
            Ask::Share { records, copies } if records.iter().all(Record::is_acceptable) => {
                self.share(records, copies).await.map(Answer::Shared)
            }
            Ask::Offer(_) | Ask::Share { .. } => Some(Answer::Refused),
            Ask::Pace => self.step(|exchange, _| exchange.pace(keeper)).map(|()| Answer::Done),
            Ask::Rest(frontier) => self.rest(frontier).await,
            Ask::Reset => self.step(|exchange, now| {
                // Under the exchange's lock, so that the merge never looks healed in between.
                self.round.own_merge().inspect(|own| own.update(|progress| progress.must_compare_again = false));
                exchange.reset(now);
                Answer::Done
            }),
            // The keeper answers these itself.
            Ask::Fetch(_) | Ask::Vouch(_) | Ask::Purge(..) | Ask::Relay(_) | Ask::OpenPair(_) | Ask::Pair(..) => None,
            Ask::Census | Ask::Copy(..) => None,
        }
    }

    async fn poll(&self, Poll { subscription, confirmed, known, max_bytes, is_idle }: Poll) -> Option<Answer> {
        let news = self.until((!is_idle).then_some(POLL_WAIT), |exchange, now, is_last_try| {
            let Some(news) = exchange.poll(self.keeper, subscription, confirmed, max_bytes, now) else {
                return Some(Answer::Stale);
            };
            let status = self.status(exchange, now);
            (is_last_try || !news.is_empty() || status != known).then_some(Answer::News(news, status))
        });
        news.await
    }

    /// The first refusal comes at once, and frees the keeper's lease for another, which it may be waiting for.
    async fn rest(&self, frontier: Position) -> Option<Answer> {
        let is_first_call = self.step(|exchange, now| exchange.reach(self.keeper, frontier, now))?;
        let max_wait = if is_first_call { Duration::ZERO } else { MAX_WAIT };
        let may_go_on = self.until(Some(max_wait), |exchange, now, is_last_try| {
            Some(exchange.may_go_on(self.keeper, now)).filter(|&may_go_on| may_go_on || is_last_try)
        });
        if may_go_on.await? {
            return Some(Answer::Done);
        }
        self.owner.context.leases().release(|reporter| *reporter == self.reporter());
        Some(Answer::Refused)
    }

    async fn catch_up(&self) -> Option<MergeStatus> {
        let watermarks = self.step(|exchange, _| exchange.watermarks(|other| other == self.keeper))?;
        let caught_up = self.until(Some(MAX_WAIT), |exchange, now, is_last_try| {
            let confirmations = exchange.confirmations(&watermarks, now);
            (!confirmations.may_grow || is_last_try).then(|| {
                if confirmations.keepers.is_empty() { MergeStatus::default() } else { self.status(exchange, now) }
            })
        });
        caught_up.await
    }

    async fn share(&self, records: Vec<Record>, copies: usize) -> Option<usize> {
        self.wait_for_room().await?;
        let watermarks = self.step(|exchange, _| exchange.share(self.keeper, records))?;
        let reach = self.round.reach();
        let saved = self.until(Some(MAX_WAIT), |exchange, now, is_last_try| {
            let confirmations = exchange.confirmations(&watermarks, now);
            let saved = confirmations.keepers.iter().filter(|&&keeper| reach.counts_as_a_copy(keeper)).count();
            (saved >= copies || !confirmations.may_grow || is_last_try).then_some(saved)
        });
        saved.await
    }

    /// The merge has got nowhere while this member's store holds what the others' comparisons did not see.
    fn status(&self, exchange: &Exchange, now: Moment) -> MergeStatus {
        let is_outdated = self.round.own_merge().is_some_and(|own| own.get().must_compare_again);
        if is_outdated { MergeStatus::default() } else { exchange.status(self.keeper, now) }
    }

    async fn wait_for_room(&self) -> Option<()> {
        self.until(Some(MAX_WAIT), |exchange, now, is_last_try| (is_last_try || exchange.has_room(now)).then_some(()))
            .await
    }

    /// Runs `step` on the exchange, and wakes the parked calls if that has changed it.
    fn step<T>(&self, step: impl FnOnce(&mut Exchange, Moment) -> T) -> Option<T> {
        let State { round, exchange } = &mut *self.owner.state.lock();
        let now = self.owner.context.host.now();
        let exchange =
            exchange.as_mut().filter(|_| round.as_ref().is_some_and(|round| Arc::ptr_eq(round, &self.round)))?;
        let result = exchange.hear(self.keeper, now).then(|| step(exchange, now));
        if std::mem::take(&mut exchange.has_changed) {
            self.owner.changed.notify();
        }
        result
    }

    /// Runs `attempt` after each change of the exchange, until it has a result. Its last argument says that
    /// `max_wait` is over, and it must then have one.
    async fn until<T>(
        &self,
        max_wait: Option<Duration>,
        mut attempt: impl FnMut(&mut Exchange, Moment, bool) -> Option<T>,
    ) -> Option<T> {
        let deadline = max_wait.map(|max_wait| Instant::now() + max_wait);
        loop {
            let changed = self.owner.changed.listen();
            let is_last_try = deadline.is_some_and(|deadline| Instant::now() >= deadline);
            match self.step(|exchange, now| (attempt(exchange, now, is_last_try), exchange.is_at_rest()))? {
                (Some(result), _) => return Some(result),
                // So an idle catalog costs nothing, however many keepers it has.
                (None, true) if deadline.is_none() => changed.await,
                (None, _) => _ = timeout(RECHECK_EVERY, changed).await,
            }
        }
    }
}
