//! Writes to one id on a condition.
//!
//! The condition is tested against this keeper's own copy, in the commit. So that two editors at two keepers cannot both
//! pass it, each first takes the id's lock at its owner, and waits for the version that the owner lists. A keeper that
//! does not reach the owner goes on alone, and a rival edit then ends as a conflict.

use std::{sync::Arc, time::Duration};

use filbert_protocol::{Data, Error, ErrorKind, Precondition, Result, Written};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Keeper, MAX_WAIT, RETRY_AFTER, Writes};
use crate::{
    ledger::Change,
    message::{Answer, Ask},
    record::{Id, Listing, check_id},
    round::Round,
};

/// An id's lock at its owner. It is given back when this is dropped.
struct Turn {
    keeper: Arc<Keeper>,
    round: Arc<Round>,
    id: Id,
    token: u64,
}

impl Writes {
    /// Fails unless a record may have this id.
    pub fn check(id: &str) -> Result<()> {
        check_id(id).map_err(Error::invalid)
    }
}

impl Keeper {
    /// `None` deletes.
    pub async fn write_if(
        self: &Arc<Self>,
        id: &str,
        body: Option<Data>,
        precondition: Precondition,
        max_wait: Duration,
    ) -> Result<Written> {
        Writes::check(id)?;
        let id = Id::from(id);
        let mut turn = None;
        if precondition != Precondition::None {
            turn = self.take_turn(&id, Instant::now() + max_wait.max(MAX_WAIT)).await?;
            // A keeper that is filling must not take an id that it lacks for one that does not exist.
            self.record(id.clone(), max_wait).await?;
        }
        let change = Change::WriteIf { id: id.clone(), body, wall: self.context.clock.now(), precondition };
        let keeper = self.clone();
        let write = self.run_to_completion(async move {
            let done = keeper.write_and_tell(Writes(vec![change])).await;
            drop(turn);
            done
        });
        let done = write.await?;
        if let Some(written) = done.written.last() {
            return Ok(Written::new(done.imported.receipt, written.stamp.revision(), done.replaced > 0));
        }
        let held = self.ledger.entries(vec![id.clone()]).await?.pop().flatten().map(|entry| entry.version.stamp);
        let has = match held.filter(|stamp| !stamp.is_tombstone()) {
            Some(stamp) => format!("has the revision {}", stamp.revision()),
            None => "has no record".into(),
        };
        Err(Error::new(ErrorKind::PreconditionFailed, format!("`{id}` {has}, so nothing was written")))
    }

    /// `None` if the owner is out of reach.
    async fn take_turn(self: &Arc<Self>, id: &Id, deadline: Instant) -> Result<Option<Turn>> {
        let mut heard = Instant::now();
        while let Some(round) = self.round().filter(|round| round.view().keepers.len() > 1) {
            let turn = Turn { keeper: self.clone(), round, id: id.clone(), token: self.context.host.random() };
            match timeout(MAX_WAIT, turn.ask(Ask::Lock(id.clone(), turn.token))).await {
                Ok(Some(Answer::Listed(listed))) => {
                    return self.until_held(listed, deadline).await.map(|()| Some(turn));
                }
                Ok(Some(Answer::Refused)) if Instant::now() >= deadline => {
                    return Err(Error::unavailable(format!("other editors are busy with `{id}`")));
                }
                Ok(Some(Answer::Refused)) => heard = Instant::now(),
                // Just after a change of members, the owner may not be in this round yet.
                _ if heard.elapsed() < MAX_WAIT / 2 => sleep(RETRY_AFTER).await,
                _ => break,
            }
        }
        Ok(None)
    }

    /// Waits until the store has the listed version, or a later one.
    async fn until_held(&self, mut listed: Vec<Listing>, deadline: Instant) -> Result<()> {
        let Some(Listing { id, version }) = listed.pop() else { return Ok(()) };
        let deadline = deadline.min(Instant::now() + MAX_WAIT);
        loop {
            let saved = self.saved.listen();
            let held = self.ledger.entries(vec![id.clone()]).await?.pop().flatten();
            if held.is_some_and(|held| held.version.stamp >= version.stamp) {
                return Ok(());
            }
            if timeout_at(deadline, saved).await.is_err() {
                return Err(Error::unavailable(format!("a later version of `{id}` is on its way to this member")));
            }
        }
    }
}

impl Turn {
    async fn ask(&self, ask: Ask) -> Option<Answer> {
        self.keeper.ask(&self.round, self.round.owner_of(&self.id), ask).await
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let keeper = self.keeper.clone();
        let round = self.round.clone();
        let owner = round.owner_of(&self.id);
        let unlock = Ask::Unlock(self.id.clone(), self.token);
        self.keeper.context.host.spawn(async move { _ = timeout(MAX_WAIT, keeper.ask(&round, owner, unlock)).await });
    }
}
