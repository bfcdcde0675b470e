//! A keeper's pairs within its own cluster, which join its group to the others.
//!
//! The topology says who is paired with whom. The child opens the pair, and opens it again whenever it ends.

use std::{sync::Arc, time::Duration};

use filbert_protocol::MemberId;
use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep};

use super::{
    Keeper,
    pair::{Doubts, OpenPair, Pair, Progress, Terms, Wire},
};
use crate::{
    ledger::Scope,
    message::{
        Answer, Ask, ViewId,
        pair::{PairId, Response, Step},
    },
    peers::Direction,
    round::Round,
};

/// Members that start together get their links moments apart. A pair that began at once would heal what their group is
/// about to heal with fewer puts.
const LINK_GRACE: Duration = Duration::from_secs(1);
/// The pause before a pair is opened again doubles from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

struct PartnerWire {
    keeper: Arc<Keeper>,
    round: Arc<Round>,
    partner: MemberId,
    pair: PairId,
}

impl Keeper {
    /// Follows the topology for as long as the round lasts.
    pub(crate) async fn keep_pairs(self: Arc<Self>, round: Arc<Round>) {
        let me = round.view().me;
        let mut reaches = round.peers.reach().clone();
        loop {
            let topology = &reaches.borrow_and_update().clone().topology;
            let parent = topology.parent_of(me);
            let follow = async {
                while let Ok(()) = reaches.changed().await {
                    let topology = &reaches.borrow_and_update().clone().topology;
                    self.end_pairs(|partner| topology.partners_of(me).all(|listed| listed != partner));
                    if topology.parent_of(me) != parent {
                        return;
                    }
                }
                std::future::pending().await
            };
            match parent {
                Some(parent) => tokio::select! {
                    biased;
                    () = follow => {}
                    () = Box::pin(self.pair_with_parent(&round, parent, topology.is_edge(me))) => {}
                },
                None => follow.await,
            }
        }
    }

    async fn pair_with_parent(self: &Arc<Self>, round: &Arc<Round>, parent: MemberId, is_edge: bool) {
        sleep(if is_edge { Duration::ZERO } else { LINK_GRACE }).await;
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            let id = PairId(self.context.host.random() as u32);
            if let Some(pair) = self.open_pair(round, parent, id, true).await
                && let Some(Answer::Done) = self.ask(round, parent, Ask::OpenPair(id)).await
            {
                let why = pair.0.run().await;
                tracing::debug!(catalog = %self.name, %parent, why, "a pair has ended");
                *self.last_trouble.lock() = Some(why);
            }
            pause = if began.elapsed() > LONGEST_PAUSE * 4 { FIRST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
            sleep(pause).await;
        }
    }

    pub(super) async fn accept_pair(self: &Arc<Self>, child: MemberId, view: ViewId, id: PairId) -> Option<Answer> {
        let round = self.round_under(view)?;
        round.reach().topology.parent_of(child).filter(|&parent| parent == round.view().me)?;
        let pair = self.open_pair(&round, child, id, false).await?;
        self.context.host.spawn(async move { drop(pair.0.run().await) });
        Some(Answer::Done)
    }

    /// `None` if the store is failing, or the round is over.
    async fn open_pair(
        self: &Arc<Self>,
        round: &Arc<Round>,
        partner: MemberId,
        id: PairId,
        begins: bool,
    ) -> Option<OpenPair> {
        let conformed = self.ledger.conform_to(round.metadata).await;
        conformed.inspect_err(|error| *self.last_trouble.lock() = Some(error.to_string())).ok()?;
        self.end_pairs(|other| other == partner);
        let scope = Arc::new(Scope { key: round.metadata.key, prefixes: Vec::new() });
        let terms = Terms {
            scope,
            sends: true,
            receives: true,
            begins,
            partner: Some(partner),
            purge: 0,
            doubts: Doubts::default(),
        };
        let wire = PartnerWire { keeper: self.clone(), round: round.clone(), partner, pair: id };
        // The check comes second, so that a round which ends just now either ends the pair or is seen to be over.
        Some(Pair::open_as(id, self, terms, wire)).filter(|_| self.is_in(round))
    }

    pub(super) async fn answer_partner(&self, partner: MemberId, id: PairId, step: Step) -> Option<Answer> {
        Some(Answer::Pair(self.pair_with(partner).filter(|pair| pair.id == id)?.answer(step).await))
    }

    pub(super) fn pair_with(&self, partner: MemberId) -> Option<Arc<Pair>> {
        self.pairs.lock().iter().find(|pair| pair.terms.partner == Some(partner)).cloned()
    }

    /// How far the pair with each of this keeper's partners has got. One that is not open has got nowhere.
    pub(super) fn pair_progress(&self, round: &Round) -> Vec<(MemberId, Progress)> {
        let progress = |partner| (partner, self.pair_with(partner).map(|pair| pair.progress()).unwrap_or_default());
        round.reach().topology.partners_of(round.view().me).map(progress).collect()
    }

    /// Ends the pairs with some members of this cluster.
    pub(super) fn end_pairs(&self, with: impl Fn(MemberId) -> bool) {
        let pairs = self.pairs.lock().clone();
        let ending = pairs.iter().filter(|pair| pair.terms.partner.is_some_and(&with));
        ending.for_each(|pair| pair.end("the keepers have regrouped"));
    }
}

impl Wire for PartnerWire {
    fn ask(&self, step: Step) -> BoxFuture<'_, Option<Response>> {
        Box::pin(async move {
            let answer = self.keeper.ask(&self.round, self.partner, Ask::Pair(self.pair, step)).await?;
            if let Answer::Pair(response) = answer { Some(response) } else { None }
        })
    }

    fn throttle(&self, direction: Direction, bytes: usize) -> BoxFuture<'_, ()> {
        self.round.peers.throttle(direction, &self.keeper.name, bytes)
    }
}
