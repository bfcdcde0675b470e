use std::sync::LazyLock;

use bytes::BytesMut;
use filbert_protocol::{
    Aggregator, Fold, Paging, Query, Reply, Request, Result, Select,
    wire::{Call, write_error},
};
use filbert_query::{Plan, Schemas};

use super::{Errand, Outcome, search::Hunt};
use crate::fuzzing::{Partition, decode, decode_each, golden, reply_to};

/// One of each request.
pub fn golden_requests() -> Vec<Request> {
    let request = |errand| if let Errand::Run(_, request, _) = errand { Some(request.into_owned()) } else { None };
    golden("forward-call").iter().filter_map(|bytes| decode(bytes).and_then(request)).collect()
}

/// One of each reply that passes between members.
pub fn golden_replies() -> Vec<Reply> {
    let reply = |outcome: Result<Outcome>| outcome.and_then(Outcome::into_reply).ok();
    golden("forward-answer").iter().filter_map(|bytes| decode(bytes).and_then(reply)).collect()
}

pub(crate) fn errands(bytes: &[u8]) {
    let mut partition = Partition::default();
    for errand in decode_each(bytes) {
        match errand {
            Errand::Run(_, request, _) => _ = partition.execute(&request),
            Errand::Search(hunt, _) => {
                let Hunt { map, indexes, query } = &*hunt;
                let plan = query.as_ref().map(Plan::compile).transpose();
                _ = plan.and_then(|plan| partition.search(map, indexes, plan.as_ref()));
            }
            Errand::RollCall(_) | Errand::Ask(_) => {}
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

pub(crate) fn outcomes(bytes: &[u8]) {
    let (client, schemas, mut partials) = (reply_to(&Call::Ping), &Schemas::default(), Vec::new());
    for outcome in decode_each::<Result<Outcome>>(bytes) {
        match outcome {
            Ok(Outcome::Reply(reply)) => client.write(&mut BytesMut::new(), &reply),
            Ok(Outcome::Searched(searched)) => partials.extend(searched.found),
            Ok(Outcome::Present(_)) => {}
            Err(error) => write_error(&mut BytesMut::new(), client, &error),
        }
    }
    for plan in PLANS.iter().filter(|_| !partials.is_empty()) {
        let mut whole = plan.begin();
        let merged = partials.iter().try_for_each(|partial| plan.merge(&mut whole, partial.clone(), schemas));
        _ = merged.and_then(|()| plan.finish(whole, schemas));
    }
}
