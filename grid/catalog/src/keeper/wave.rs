//! Finds out whether a keeper has all that the others have, however many groups and pairs lie between them.
//!
//! A *wave* goes out along the tree of pairs, and comes back. On the way back each keeper answers only when what it
//! holds has reached the one that asked. So once the wave is home, so is every write that it met. Within one group it is
//! just a wait for the owners' news.

use std::{sync::Arc, time::Duration};

use filbert_protocol::MemberId;
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::{Keeper, MAX_WAIT, RETRY_AFTER};
use crate::{
    ledger::Fill,
    message::{Answer, Ask, Goal, MergeStatus, ViewId, Wave},
    round::Round,
};

/// How often a keeper sends a wave while it waits for one to get through, and otherwise looks whether it must.
const SEND_EVERY: Duration = Duration::from_millis(100);
const LOOK_EVERY: Duration = Duration::from_secs(5);

impl Keeper {
    /// Whether the merge is over for every keeper within reach. This keeper has then also passed on each write that had
    /// begun here, and saved each that had reached an owner, at the time of the call.
    ///
    /// A member with a lease must reach all that have one. A member without must reach at least one other.
    pub async fn has_converged(&self) -> bool {
        let Some(round) = self.round() else { return false };
        let reach = round.reach();
        let reaches_enough = if reach.roster.is_some() { reach.has_all_live() } else { !reach.neighbours.is_empty() };
        reaches_enough && self.start_wave(&round, Goal::Converge).await.is_some()
    }

    /// Waits for the news that the group has for this keeper, but never for long.
    pub async fn catch_up_briefly(&self) {
        let catch_up = async {
            while let Some(round) = self.round().filter(|round| round.view().keepers.len() > 1)
                && self.catch_up(&round, Goal::Gather).await.is_none()
            {
                sleep(RETRY_AFTER).await;
            }
        };
        let _ = timeout(MAX_WAIT / 2, catch_up).await;
    }

    /// Returns whether the wave met a whole keeper, or `None` if it did not get through.
    async fn start_wave(&self, round: &Round, goal: Goal) -> Option<bool> {
        let wave = Wave { topology: round.reach().topology.id, goal };
        timeout(MAX_WAIT * 2, self.send_wave(round, wave, None)).await.ok()?
    }

    /// Sends a wave through this keeper's group and all that lies beyond, except by way of the partner that it came from.
    pub(crate) async fn send_wave(&self, round: &Round, wave: Wave, from: Option<MemberId>) -> Option<bool> {
        let topology = &round.reach().topology;
        let me = round.view().me;
        let mut has_whole = round.status().whole_keepers > 0;
        self.catch_up(round, wave.goal).await?;
        let others = round.view().keepers.iter().filter(|&&it| it != me && topology.partners_of(it).next().is_some());
        let relayed = join_all(others.map(|&keeper| self.ask(round, keeper, Ask::Relay(wave))));
        let (own, relayed) = tokio::join!(biased; self.relay(round, wave, from), relayed);
        has_whole |= own?;
        for answer in relayed {
            let Some(Answer::Relayed(beyond)) = answer else { return None };
            has_whole |= beyond;
        }
        // This is needed with one group too. Saving one owner's news can make a conflict, which is then news at another.
        self.catch_up(round, wave.goal).await.map(|()| has_whole)
    }

    pub(super) async fn answer_relay(&self, view: ViewId, wave: Wave) -> Option<Answer> {
        let round = self.round().filter(|round| round.id == view)?;
        let relay = async {
            self.catch_up(&round, wave.goal).await?;
            let has_whole = self.relay(&round, wave, None).await?;
            self.catch_up(&round, wave.goal).await.map(|()| Answer::Relayed(has_whole))
        };
        timeout(MAX_WAIT * 2, relay).await.ok()?
    }

    /// Passes a wave over this keeper's own pairs.
    async fn relay(&self, round: &Round, wave: Wave, from: Option<MemberId>) -> Option<bool> {
        let topology = &round.reach().topology;
        // Under two topologies it could go round in a circle.
        if topology.id != wave.topology {
            return None;
        }
        let partners = topology.partners_of(round.view().me).filter(|&partner| Some(partner) != from);
        let answers = join_all(partners.map(async |partner| self.pair_with(partner)?.relay(wave).await)).await;
        answers.into_iter().try_fold(false, |has_whole, answer| Some(has_whole | answer?))
    }

    /// Waits until the group has what this keeper was changing, and this keeper has the news that was waiting for it.
    async fn catch_up(&self, round: &Round, goal: Goal) -> Option<()> {
        let suffices = |status: MergeStatus| match goal {
            Goal::Gather => status.is_informed && !self.wants.lock().are_awaited(),
            Goal::Converge => status.is_healed,
        };
        suffices(round.status()).then_some(())?;
        self.changing.drain().await;
        let answers = join_all(round.merges.keys().map(|&owner| self.ask(round, owner, Ask::CatchUp))).await;
        let is_caught_up = |answer| matches!(answer, Some(Answer::CaughtUp(status)) if suffices(status));
        (suffices(round.status()) && answers.into_iter().all(is_caught_up)).then_some(())
    }

    /// Draws the conclusions that depend on what lies beyond the group, for as long as the round lasts.
    pub(crate) async fn follow_reach(self: Arc<Self>, round: Arc<Round>) {
        let mut reaches = round.peers.reach().clone();
        loop {
            let has_pairs = !reaches.borrow_and_update().topology.pairs.is_empty();
            self.note_progress(&round).await;
            let pause = match has_pairs {
                true if Box::pin(self.conclude_by_wave(&round)).await => LOOK_EVERY,
                true => SEND_EVERY,
                false => Duration::MAX,
            };
            if let Ok(Err(_round_is_over)) = timeout(pause, reaches.changed()).await {
                return;
            }
        }
    }

    /// Makes the store whole, and gives up on versions that nobody has. Returns `false` if it must be tried again.
    async fn conclude_by_wave(self: &Arc<Self>, round: &Round) -> bool {
        let reach = round.reach();
        if self.ledger.fill() != Some(Fill::Whole) {
            let has_all = self.completing.is_idle()
                && (reach.has_all_live() || round.metadata.is_provisional)
                && match self.start_wave(round, Goal::Gather).await {
                    Some(true) => true,
                    Some(false) => reach.has_everyone() && self.start_wave(round, Goal::Converge).await.is_some(),
                    None => false,
                };
            if has_all && round.reach() == reach {
                self.become_whole().await;
            }
            return false;
        }
        let has_unlisted = self.wants.lock().unlisted().next().is_some();
        if has_unlisted && reach.has_everyone() {
            if self.start_wave(round, Goal::Converge).await.is_none() {
                return false;
            }
            self.give_up_unlisted(|_| true);
        }
        true
    }
}
