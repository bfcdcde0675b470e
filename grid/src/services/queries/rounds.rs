//! Has every partition searched exactly once, by whoever is its primary at the time.
//!
//! It goes in rounds, in each of which every primary brings a bounded [`Portion`]. Most queries need one round.

use std::{borrow::Cow, collections::BTreeMap, time::Duration};

use filbert_client::internal::Retry;
use filbert_protocol::{MemberId, PartitionId, Result};
use filbert_query::{Partial, Plan};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use super::Queries;
use crate::{
    data::router::{stopped, unexpected_reply},
    services::messages::{PeerAnswer, PeerCall, Portion, QueryResult, QueryRun},
};

/// A search takes as long as its data is large. A member that dies is noticed long before this.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(600);

pub(super) struct Rounds<'a> {
    queries: &'a Queries,
    run: &'a QueryRun,
    plan: Option<&'a Plan>,
    left: Vec<PartitionId>,
    retry_for: Duration,
}

impl<'a> Rounds<'a> {
    pub(super) fn new(queries: &'a Queries, run: &'a QueryRun, plan: Option<&'a Plan>, retry_for: Duration) -> Self {
        let left = PartitionId::all().filter(|&at| plan.is_none_or(|plan| plan.admits(at))).collect();
        Self { queries, run, plan, left, retry_for }
    }

    pub(super) fn are_over(&self) -> bool {
        self.left.is_empty()
    }

    /// Goes on until all is searched, or some primary has more than its portion.
    pub(super) async fn next(&mut self, portion: Portion) -> Result<Vec<Partial>> {
        let mut parts = Vec::new();
        let mut retry = None;
        while !self.queries.host.is_stopped() {
            let shares = self.take_shares();
            let searches = shares.into_iter().map(async |((_, primary), share)| {
                let result = self.search_at(primary, share.clone(), portion).await;
                result.unwrap_or_else(|error| QueryResult { found: None, left: share, refusal: Some(error) })
            });
            let (mut refusal, mut has_more) = (None, false);
            for result in join_all(searches).await {
                has_more |= result.refusal.is_none() && !result.left.is_empty();
                self.left.extend(result.left);
                parts.extend(result.found);
                refusal = refusal.or(result.refusal);
            }
            let Some(refusal) = refusal.filter(|_| !has_more) else { return Ok(parts) };
            let retry = retry.get_or_insert_with(|| Retry::reading(Instant::now() + self.retry_for));
            sleep(retry.after(refusal)?).await;
        }
        Err(stopped())
    }

    /// What is left, by primary. This member's share comes last, so that the others are already at work.
    fn take_shares(&mut self) -> BTreeMap<(bool, MemberId), Vec<PartitionId>> {
        let (state, me) = (self.queries.cluster.state(), self.queries.cluster.me());
        let mut shares = BTreeMap::<_, Vec<_>>::new();
        for partition in self.left.drain(..) {
            // Our own copy says why there is no primary.
            let primary = state.assignment(partition).primary.map_or(me, |seat| seat.session.member);
            shares.entry((primary == me, primary)).or_default().push(partition);
        }
        shares
    }

    async fn search_at(&self, primary: MemberId, share: Vec<PartitionId>, portion: Portion) -> Result<QueryResult> {
        let Self { queries, run, plan, .. } = *self;
        if primary == queries.cluster.me() {
            // Lets the other members' calls leave first.
            tokio::task::yield_now().await;
            return queries.search(run, plan, share, portion, || false).await;
        }
        match queries.router.ask(primary, &PeerCall::Search(Cow::Borrowed(run), share, portion), SEARCH_TIMEOUT).await?
        {
            PeerAnswer::Searched(result) => Ok(*result),
            _ => Err(unexpected_reply()),
        }
    }
}
