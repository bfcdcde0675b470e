//! Requests that span partitions.

use std::time::Duration;

use filbert_io::TimeSlice;
use filbert_protocol::{MapOp, MultiMapOp, PartitionId, Reply, Request, Result, Structure, UpkeepOp};
use futures_util::future::join_all;

use super::Router;
use crate::link::admission::Admission;

impl Router {
    /// Cuts a request into a part for each of its partitions, and merges their replies.
    pub(crate) async fn scatter(&self, request: Request, retry_for: Duration) -> Result<Reply> {
        let evicted = matches!(request, Request::Map(_, MapOp::EvictAll));
        let clears =
            evicted || matches!(request, Request::Map(_, MapOp::Clear) | Request::MultiMap(_, MultiMapOp::Clear));
        let cleared = request.structure().filter(|_| clears).map(|(kind, name)| Structure::new(kind, name));
        let (gather, parts) = request.scatter()?;
        let reply = gather.combine(self.run_parts(parts, retry_for).await)?;
        let Some(structure) = cleared else { return Ok(reply) };

        // Stock clients expect one event for a whole clear, with the count.
        if let Reply::Count(count @ 1..) = reply {
            let partition = PartitionId::of_name(&structure.name);
            let announce = UpkeepOp::Announce { structure, count: u32::try_from(count).unwrap_or(u32::MAX), evicted };
            // The clear is done, and to report a failure here would have it done again.
            let _ = self.call(partition, Request::Upkeep(partition, announce), retry_for).await;
        }
        Ok(Reply::Done)
    }

    /// Runs requests side by side, and returns their results in the same order.
    pub(crate) async fn run_parts(
        &self,
        parts: Vec<(PartitionId, Request)>,
        retry_for: Duration,
    ) -> Vec<Result<Reply>> {
        let mut time_slice = TimeSlice::begin(&self.host);
        let mut begun = Vec::with_capacity(parts.len());
        for (partition, part) in parts {
            let first = self.attempt(partition, &part, Duration::ZERO);
            begun.push(self.finish(partition, part, first, retry_for.into(), Admission::default()));
            time_slice.end_if_long().await;
        }
        join_all(begun).await
    }
}
