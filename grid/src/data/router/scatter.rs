//! Requests that span partitions.

use std::time::Duration;

use filbert_io::TimeSlice;
use filbert_protocol::{
    Error, ErrorKind, MapOp, MultiMapOp, PartitionId, Reply, Request, Result, Structure, Ticket, UpkeepOp,
};
use futures_util::future::join_all;

use super::{Errand, Identity, Numbering, Router};
use crate::link::admission::Admission;

impl Router {
    /// Cuts a request into a part for each of its partitions, and merges their replies. Every part has the client's
    /// ticket, if there is one.
    pub(crate) async fn scatter(&self, request: Request, ticket: Option<Ticket>, retry_for: Duration) -> Result<Reply> {
        let evicted = matches!(request, Request::Map(_, MapOp::EvictAll));
        let clears =
            evicted || matches!(request, Request::Map(_, MapOp::Clear) | Request::MultiMap(_, MultiMapOp::Clear));
        let cleared = request.structure().filter(|_| clears).map(|(kind, name)| Structure::new(kind, name));
        let (gather, parts) = request.scatter()?;
        let results = self.run_numbered_parts(parts, ticket, retry_for).await;
        // A repeat of the whole is of no use if some part has failed for good.
        let may_pass = |error: &Error| matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::OutcomeUnknown);
        let is_final =
            results.iter().any(|it| it.as_ref().is_err_and(|error| error.is_unknowable() || !may_pass(error)));
        let reply = gather.combine(results).map_err(|error| match error.kind() {
            ErrorKind::OutcomeUnknown if is_final && ticket.is_some() => Error::unknowable(error.to_string()),
            _ => error,
        })?;
        let Some(structure) = cleared else { return Ok(reply) };

        // Stock clients expect one event for a whole clear, with the count.
        if let Reply::Count(count @ 1..) = reply {
            let partition = PartitionId::of_name(&structure.name);
            let announce = UpkeepOp::Announce { structure, count: u32::try_from(count).unwrap_or(u32::MAX), evicted };
            let ticket = ticket.map(|ticket| Ticket { caller: ticket.caller.sibling(), ..ticket });
            let announce = vec![(partition, Request::Upkeep(partition, announce))];
            let announced = self.run_numbered_parts(announce, ticket, retry_for).await.pop();
            // The clear is done. A repeat with a ticket only announces it, but one without would do it again.
            if let Some(Err(error)) = announced.filter(|_| ticket.is_some())
                && may_pass(&error)
                && !error.is_unknowable()
            {
                return Err(Error::outcome_unknown(error.to_string()));
            }
        }
        Ok(Reply::Done)
    }

    /// Runs requests side by side, and returns their results in the same order.
    pub(crate) async fn run_parts(
        &self,
        parts: Vec<(PartitionId, Request)>,
        retry_for: Duration,
    ) -> Vec<Result<Reply>> {
        self.run_numbered_parts(parts, None, retry_for).await
    }

    async fn run_numbered_parts(
        &self,
        parts: Vec<(PartitionId, Request)>,
        ticket: Option<Ticket>,
        retry_for: Duration,
    ) -> Vec<Result<Reply>> {
        let numbering = ticket.as_ref().map_or(Numbering::Member(&self.sequencer), Numbering::Client);
        let mut time_slice = TimeSlice::begin(&self.host);
        let mut begun = Vec::with_capacity(parts.len());
        for (partition, request) in parts {
            let mut identity = Identity::new(numbering, partition, &request);
            let first = self.first_attempt(partition, &request, &mut identity, Duration::ZERO);
            let errand = Errand { partition, request, identity, timeouts: retry_for.into() };
            begun.push(self.finish(errand, first, Admission::default()));
            time_slice.end_if_long().await;
        }
        join_all(begun).await
    }
}
