//! Two keepers that share no group, and keep their stores in step directly.
//!
//! They may be in two clusters, on two sides of a broken link, or an edge and its parent. The link may be thin and long,
//! so nothing here waits for one answer before it sends the next batch.
//!
//! 1. One of the two [`compare`]s the stores. What differs goes into the [`queue`] of the side that has it.
//! 2. From then on, each commit adds its ids to that queue too, wherever they came from.
//! 3. Each side [`send`]s its queue, and the other [`receive`]s it and passes it on to its own group and pairs.
//!
//! A pair remembers nothing once it has ended. The next begins with a comparison, which costs only what still differs.

mod compare;
mod queue;
mod receive;
mod send;

use std::{convert::Infallible, sync::Arc, time::Duration};

use filbert_protocol::MemberId;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use queue::{Lane, Queue};
use tokio::{sync::Semaphore, time::timeout};

use crate::{
    keeper::Keeper,
    ledger::{Changed, Scope},
    message::{
        Goal, Wave,
        pair::{How, PairId, Response, Step},
    },
    peers::Direction,
    signal::Signal,
    store::StoreError,
};

/// Beyond this, commits add nothing to the queue, and a new comparison finds them once it is empty.
const MAX_QUEUED: usize = 100_000;
/// A wave that takes longer has been given up by its origin.
const WAVE_WITHIN: Duration = Duration::from_secs(4);

/// The way to the other keeper.
pub trait Wire: Send + Sync + 'static {
    /// Has the other keeper's [`Pair::answer`] answer. `None` once that keeper is lost.
    fn ask(&self, step: Step) -> BoxFuture<'_, Option<Response>>;

    /// Waits until the member's throttle has let through so many bytes of healing.
    fn throttle(&self, direction: Direction, bytes: usize) -> BoxFuture<'_, ()>;
}

/// What one side of a pair has agreed to.
pub struct Terms {
    pub scope: Arc<Scope>,
    pub sends: bool,
    pub receives: bool,
    /// This side makes the first comparison.
    pub begins: bool,
    /// The other keeper, if it is a member of this cluster.
    pub partner: Option<MemberId>,
    /// For a remote, the last purge at the time of these terms. A later one ends the pair, unless the remote takes part.
    pub purge: u64,
    pub doubts: Doubts,
}

/// The ids of which a remote may hold records that were deleted, and whose tombstones are gone.
#[derive(Default)]
pub struct Doubts {
    /// It has had the ids of these scopes, and has missed a purge since.
    pub missed: Vec<Scope>,
    /// It has made up for that in these.
    pub cleared: Vec<Scope>,
}

/// One side of a pair.
pub struct Pair {
    pub(crate) id: PairId,
    keeper: Arc<Keeper>,
    pub(crate) terms: Terms,
    wire: Box<dyn Wire>,
    state: Mutex<State>,
    changed: Signal,
    /// Bounds the bytes of the writes that are pushed past the queue, for their receipts.
    direct: Arc<Semaphore>,
}

#[derive(Default)]
struct State {
    queue: Queue,
    /// The store has changed in a way that the queue does not have.
    must_compare: bool,
    is_comparing: bool,
    /// The other side was last told that more is to come.
    owes_count: bool,
    /// The last purge that a remote has taken part in.
    purge: u64,
    progress: Progress,
    ended: Option<String>,
}

/// How far a pair has got.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Progress {
    pub(crate) has_compared: bool,
    /// Each says that one side has had all that the first comparison showed it to lack.
    pub(crate) has_received: bool,
    pub(crate) has_delivered: bool,
    /// How many ids the other side had left to send, by its last word.
    pub(crate) incoming: u64,
    pub(crate) outgoing: u64,
}

/// Why a pair cannot go on.
struct Ended(String);

impl From<StoreError> for Ended {
    fn from(error: StoreError) -> Self {
        Self(format!("a store is failing: {error}"))
    }
}

impl From<Response> for Ended {
    fn from(response: Response) -> Self {
        Self(if let Response::Ended(why) = response { why } else { "an answer does not fit its call".into() })
    }
}

/// Ends a pair, however the task that runs it ends.
pub struct OpenPair(pub Arc<Pair>);

impl Drop for OpenPair {
    fn drop(&mut self) {
        self.0.end("the other keeper has given up the pair");
    }
}

impl Pair {
    /// From now on the keeper's commits are queued for the other side.
    pub fn open(keeper: &Arc<Keeper>, terms: Terms, wire: impl Wire) -> OpenPair {
        Self::open_as(PairId(keeper.context.host.random() as u32), keeper, terms, wire)
    }

    pub(crate) fn open_as(id: PairId, keeper: &Arc<Keeper>, terms: Terms, wire: impl Wire) -> OpenPair {
        let pair = Arc::new(Self {
            id,
            keeper: keeper.clone(),
            state: Mutex::new(State { must_compare: terms.begins, purge: terms.purge, ..State::default() }),
            terms,
            wire: Box::new(wire),
            changed: Signal::default(),
            direct: Arc::new(Semaphore::new(send::DIRECT_BYTES)),
        });
        keeper.pairs.lock().push(pair.clone());
        pair.end_if_left_out();
        OpenPair(pair)
    }

    /// Keeps the two stores in step, and returns why it can no longer.
    pub async fn run(&self) -> String {
        let hold = async { Err::<Infallible, _>(Ended::from(self.ask(Step::Hold).await?)) };
        let work = async {
            tokio::try_join!(biased; hold, self.keep_comparing(), self.keep_sending(), self.keep_count(), self.deliver())
        };
        tokio::select! {
            biased;
            why = self.ended() => why,
            Err(Ended(why)) = work => {
                self.end(&why);
                why
            }
        }
    }

    pub(crate) fn end(&self, why: &str) {
        self.update(|state| _ = state.ended.get_or_insert_with(|| why.into()));
        self.keeper.pairs.lock().retain(|pair| !std::ptr::eq(&**pair, self));
    }

    /// Notes that the remote has vouched for a purge.
    pub fn note_vouched(&self, purge: u64) {
        self.state.lock().purge = purge;
    }

    /// A purge that went on without a remote may have dropped tombstones that were still to be sent to it.
    pub(crate) fn end_if_left_out(&self) {
        let last_purge = self.keeper.last_purge().number;
        if self.terms.partner.is_none() && self.state.lock().purge < last_purge {
            self.end("a purge has gone on without it");
        }
    }

    async fn ended(&self) -> String {
        self.changed.until(|| self.has_ended()).await;
        self.state.lock().ended.clone().unwrap_or_default()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.state.lock().ended.is_some()
    }

    pub(crate) fn progress(&self) -> Progress {
        let state = self.state.lock();
        Progress { outgoing: state.queue.len() as u64, ..state.progress }
    }

    /// Whether each side has all that the other should send it, as far as this one knows.
    pub fn is_in_step(&self) -> bool {
        let Progress { has_received, has_delivered, incoming, outgoing, .. } = self.progress();
        has_received && has_delivered && incoming + outgoing == 0 && self.state.lock().is_accurate()
    }

    /// Queues the ids of a commit.
    pub(crate) fn note_changes<'a>(&self, changes: impl Iterator<Item = &'a Changed>) {
        let mut changes = changes.filter(|it| self.terms.sends && self.terms.scope.contains(&it.id)).peekable();
        if changes.peek().is_none() {
            return;
        }
        self.update(|state| {
            for Changed { id, has_new_content } in changes {
                state.must_compare |= state.queue.len() >= MAX_QUEUED;
                if state.must_compare {
                    return;
                }
                // Within a cluster the pairs form a tree, so what is new here is new there. Remotes may form a ring.
                let how = if *has_new_content && self.terms.partner.is_some() { How::Push } else { How::Offer };
                state.queue.add(Lane::Live, id.clone(), how);
            }
        });
    }

    pub(crate) fn compare_again(&self) {
        self.update(|state| state.must_compare = true);
    }

    /// Waits until the other side has all that this one has now. `false` if that cannot be told yet.
    pub(crate) async fn flush(&self) -> bool {
        let is_ready = {
            let state = self.state.lock();
            state.progress.has_delivered && state.is_accurate()
        };
        is_ready && timeout(WAVE_WITHIN, self.until_sent()).await.is_ok() && !self.has_ended()
    }

    /// Passes a wave to the other side, and returns whether it met a whole keeper there.
    pub(crate) async fn relay(&self, wave: Wave) -> Option<bool> {
        let is_ready = match wave.goal {
            Goal::Gather => self.state.lock().is_accurate(),
            Goal::Converge => self.flush().await,
        };
        if !is_ready || !self.progress().has_received {
            return None;
        }
        if let Ok(Response::Wave(has_whole)) = self.ask(Step::Wave(wave)).await { has_whole } else { None }
    }

    /// Tells the other side when it has all that the first comparison found.
    async fn deliver(&self) -> Result<(), Ended> {
        self.changed.until(|| self.progress().has_compared).await;
        self.until_sent().await;
        self.note_progress(|progress| progress.has_delivered = true);
        self.tell(Step::Delivered).await
    }

    async fn until_sent(&self) {
        let mark = self.state.lock().queue.mark();
        let is_over = |state: &State| state.queue.has_passed(mark) || state.ended.is_some();
        self.changed.until(|| is_over(&self.state.lock())).await;
    }

    async fn ask(&self, step: Step) -> Result<Response, Ended> {
        self.wire.ask(step).await.ok_or_else(|| Ended("the link was lost".into()))
    }

    async fn tell(&self, step: Step) -> Result<(), Ended> {
        match self.ask(step).await? {
            Response::Done => Ok(()),
            other => Err(other.into()),
        }
    }

    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.changed.notify();
        result
    }

    fn note_progress(&self, change: impl FnOnce(&mut Progress)) {
        self.update(|state| change(&mut state.progress));
        self.keeper.context.changed.notify();
    }
}

impl Doubts {
    fn cover(&self, id: &str) -> bool {
        self.missed.iter().any(|scope| scope.contains(id)) && !self.cleared.iter().any(|scope| scope.contains(id))
    }
}

impl State {
    /// How many ids are still to be sent, besides those of one batch. What a comparison has yet to find counts as one.
    fn left(&self, in_batch: usize) -> u64 {
        (self.queue.len() - in_batch).max(usize::from(self.must_compare || self.is_comparing)) as u64
    }

    /// Whether the two queues have everything that differs, as far as this side goes.
    fn is_accurate(&self) -> bool {
        self.progress.has_compared && !self.must_compare && !self.is_comparing
    }
}
