//! Tells a client's JCache listeners when they have had all the events of one of its own calls.
//!
//! With a synchronous listener, the call does not return before that. A partition's events reach the client from its
//! primary, often on another connection than the call's. So the primary sends this word too, behind them.

use std::{collections::BTreeMap, time::Duration};

use filbert_protocol::{Kind, PartitionId, Request, Structure};
use futures_util::future::join_all;
use uuid::Uuid;

use super::Gateway;
use crate::{
    data::events::Completion,
    services::messages::{PeerAnswer, PeerCall},
};

const ASK_TIMEOUT: Duration = Duration::from_secs(3);

/// What the client awaits once this request has ended.
pub(super) fn awaited(request: &Request, client: Uuid) -> Option<Completion> {
    let Request::Cache(cache, op) = request else { return None };
    let (id, partition) = op.completion().filter(|&(id, _)| id >= 0)?;
    let partitions = partition.map_or_else(|| PartitionId::all().collect(), |only| vec![only]);
    Some(Completion { cache: Structure { kind: Kind::Map, name: cache.clone() }, client, id, partitions })
}

/// Has each primary announce its share. A client would wait for minutes for a share that never came, so this member
/// announces those of the primaries that cannot.
pub(super) async fn announce(gateway: &Gateway, completion: Completion) {
    let mut shares = BTreeMap::<_, Vec<_>>::new();
    for &partition in &completion.partitions {
        let primary = gateway.cluster.state().assignment(partition).primary;
        shares.entry(primary.map(|it| it.session.member)).or_default().push(partition);
    }
    join_all(shares.into_iter().map(async |(primary, partitions)| {
        let share = Completion { partitions, ..completion.clone() };
        match primary {
            Some(primary) if primary == gateway.links.me() => return gateway.events.complete(share),
            Some(primary) => {
                let answer = gateway.router.ask(primary, &PeerCall::Complete(share.clone()), ASK_TIMEOUT).await;
                if let Ok(PeerAnswer::Followed(true)) = answer {
                    return;
                }
            }
            None => {}
        }
        gateway.events.complete_here(&share);
    }))
    .await;
}
