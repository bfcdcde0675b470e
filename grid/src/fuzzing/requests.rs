//! What members forward to each other, and what their services ask of each other.

use std::sync::LazyLock;

use bytes::BytesMut;
use filbert_protocol::{
    Aggregator, Fold, Paging, Query, Reply, Request, Result, Select,
    wire::{Call, write_error},
};
use filbert_query::{Plan, Schemas};

use super::{Partition, decode, decode_each, golden, pieces, reply_to};
use crate::{
    data::router::forward::ForwardedRequest,
    services::messages::{PeerAnswer, PeerCall, QueryRun},
};

/// One of each request.
pub fn golden_requests() -> Vec<Request> {
    let request = |bytes: &Vec<u8>| Some(decode::<ForwardedRequest<'_>>(bytes)?.request.into_owned());
    golden("forward-call").iter().filter_map(request).collect()
}

/// One of each reply that passes between members.
pub fn golden_replies() -> Vec<Reply> {
    golden("forward-answer").iter().filter_map(|bytes| decode::<Result<Reply>>(bytes)?.ok()).collect()
}

pub(super) fn forwarded(bytes: &[u8]) {
    let mut partition = Partition::default();
    decode_each(bytes).for_each(|ForwardedRequest { request, .. }| _ = partition.execute(&request));
    partition.go_on();
}

pub(super) fn replies(bytes: &[u8]) {
    let client = reply_to(&Call::Ping);
    for result in decode_each::<Result<Reply>>(bytes) {
        match result {
            Ok(reply) => client.write(&mut BytesMut::new(), &reply),
            Err(error) => write_error(&mut BytesMut::new(), client, &error),
        }
    }
}

/// Pieces that are forwarded requests fill the partition that the others search.
pub(super) fn service_calls(bytes: &[u8]) {
    let mut partition = Partition::default();
    for piece in pieces(bytes) {
        if let Some(PeerCall::Search(run, ..)) = decode(piece) {
            let QueryRun { map, indexes, query } = &*run;
            let plan = query.as_ref().map(Plan::compile).transpose();
            _ = plan.and_then(|plan| partition.search(map, indexes, plan.as_ref()));
        } else if let Some(ForwardedRequest { request, .. }) = decode(piece) {
            _ = partition.execute(&request);
        }
    }
    partition.go_on();
}

/// A member's part of a query may come to any plan.
static PLANS: LazyLock<Vec<Plan>> = LazyLock::new(|| {
    use Fold::*;
    let folds = [Count, LongAverage, DoubleAverage, DecimalAverage, BigIntegerSum, Distinct, Max, MinBy];
    let selects = folds.map(|fold| Select::Aggregate(Aggregator { fold, path: None }.to_data()));
    let page = (Select::Entries, Some(Box::new(Paging { page_size: 2, ..Paging::default() })));
    let queries = selects.into_iter().map(|select| (select, None)).chain([page, (Select::Entries, None)]);
    queries
        .map(|(select, paging)| Plan::compile(&Query { filter: None, select, paging }).expect("it is sound"))
        .collect()
});

pub(super) fn service_answers(bytes: &[u8]) {
    let schemas = &Schemas::default();
    let partial = |answer| if let Ok(PeerAnswer::Searched(result)) = answer { result.found } else { None };
    let partials = Vec::from_iter(decode_each::<Result<PeerAnswer>>(bytes).filter_map(partial));
    for plan in PLANS.iter().filter(|_| !partials.is_empty()) {
        let mut whole = plan.begin();
        let merged = partials.iter().try_for_each(|partial| plan.merge(&mut whole, partial.clone(), schemas));
        _ = merged.and_then(|()| plan.finish(whole, schemas));
    }
}
