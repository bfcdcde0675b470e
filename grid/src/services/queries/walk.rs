//! Reads the entries that a query finds, some megabytes at a time.

use std::time::Duration;

use filbert_protocol::{Data, Found, Result};
use filbert_query::Plan;

use super::{Queries, rounds::Rounds};
use crate::{
    data::router::unexpected_reply,
    services::messages::{Portion, QueryRun},
};

/// A query that selects entries.
pub(in crate::services) struct Walk<'a> {
    pub(super) queries: &'a Queries,
    pub(super) plan: Plan,
    pub(super) run: QueryRun,
}

pub(in crate::services) struct Pages<'a> {
    walk: &'a Walk<'a>,
    rounds: Rounds<'a>,
}

impl Walk<'_> {
    pub(in crate::services) fn pages(&self, retry_for: Duration) -> Pages<'_> {
        Pages { walk: self, rounds: Rounds::new(self.queries, &self.run, Some(&self.plan), retry_for) }
    }
}

impl Pages<'_> {
    pub(in crate::services) async fn next(&mut self) -> Result<Option<Vec<(Data, Data)>>> {
        if self.rounds.are_over() {
            return Ok(None);
        }
        let mut page = Vec::new();
        for part in self.rounds.next(Portion::Page).await? {
            let found = self.walk.plan.finish(part, &self.walk.queries.cluster.state().schemas)?;
            let Found::Entries(entries) = found else { return Err(unexpected_reply()) };
            page.extend(entries);
        }
        Ok(Some(page))
    }
}
