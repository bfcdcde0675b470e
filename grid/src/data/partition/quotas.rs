//! Makes room in maps that are at this member's [quota](filbert_core::quota): borrows more, or else evicts.

use std::{sync::Arc, time::Duration};

use filbert_core::amount::Amount;
use filbert_io::TimeSlice;
use filbert_protocol::{MemberId, Name};
use futures_util::future::join_all;
use tokio::sync::Notify;

use super::{
    copy_call::{Answer, Call},
    maintenance::TICK,
    replicas::Replicas,
};

const LOAN_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) async fn keep_borrowing(replicas: Arc<Replicas>) {
    loop {
        until_due(&replicas, &replicas.loans_wanted).await;
        let (maps, lenders) = replicas.quotas.begin_borrowing(replicas.host.now());
        join_all(maps.iter().map(|map| borrow(&replicas, map, &lenders))).await;
    }
}

async fn borrow(replicas: &Replicas, map: &Name, lenders: &[MemberId]) {
    let Replicas { host, links, quotas, trimming_wanted, .. } = replicas;
    let mut have_all_answered = true;
    for &lender in lenders {
        let Some(loan) = quotas.loan_for(map, links.me()) else { break };
        match links.call(lender, &Call::Borrow(loan.clone()), LOAN_TIMEOUT).await {
            Ok(Answer::Lent(lent)) => quotas.on_lent(&loan, lender, lent),
            _ => have_all_answered = false,
        }
    }
    quotas.end_borrowing(map, have_all_answered, host.now());
    trimming_wanted.notify_one();
}

pub(super) async fn keep_trimming(replicas: Arc<Replicas>) {
    loop {
        until_due(&replicas, &replicas.trimming_wanted).await;
        for (map, surplus) in replicas.quotas.take_surpluses(replicas.host.now()) {
            trim(&replicas, &map, surplus).await;
        }
    }
}

/// Stops early if no partition can give anything now, as when the followers lag.
async fn trim(replicas: &Replicas, map: &Name, mut surplus: Amount) {
    let mut slice = TimeSlice::begin(&replicas.host);
    let mut before = Amount::NONE;
    while surplus != Amount::NONE && std::mem::replace(&mut before, surplus) != surplus {
        let led = replicas.each().filter(|(_, replica)| replica.is_primary());
        let parts = led.map(|(partition, replica)| (partition, replica.structures().part_of(map))).collect();
        for (partition, most) in replicas.quotas.victims(map, surplus, parts) {
            let wanted = most.at_most(surplus);
            if wanted != Amount::NONE {
                let freed =
                    replicas.drive(partition, |replica, conditions, out| replica.trim(map, wanted, conditions, out));
                surplus = surplus.less(freed);
                slice.end_if_long().await;
            }
        }
    }
}

async fn until_due(replicas: &Replicas, wanted: &Notify) {
    tokio::select! {
        biased;
        () = wanted.notified() => {}
        () = replicas.host.tick(TICK) => {}
    }
}
