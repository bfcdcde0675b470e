//! Callers that move money between accounts in transactions, and audit them. The accounts always add up to zero.
//!
//! A transfer also leaves a receipt in a set and a notice in a queue, from which other transactions file the notices in a
//! list. So a transfer that is half applied shows in every kind of structure.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use fastrand::Rng;
use filbert::{Client, ErrorKind, Transaction};
use filbert_protocol::Kind;
use futures_util::TryStreamExt;
use parking_lot::Mutex;

use super::back_up;

const NAME: &str = "bank";
/// The list is in another partition than the queue.
const FILED: &str = "filed";
const ACCOUNTS: u32 = 8;
/// Two more keys, which one transaction always raises together.
const TWINS: [u32; 2] = [100, 101];

/// What any number of callers have been told.
#[derive(Clone, Default)]
pub struct Bank(Arc<Mutex<Book>>);

#[derive(Default)]
struct Book {
    transfers: u64,
    committed: BTreeSet<u64>,
    unknown: BTreeSet<u64>,
    anomalies: Vec<String>,
}

impl Bank {
    /// Does one random thing.
    pub async fn step(&self, client: &Client, rng: &mut Rng) {
        // Only a transfer's failure needs noting.
        let _ = match rng.u32(..8) {
            0 if rng.u32(..4) == 0 => self.audit_a_backup(client).await.map(drop),
            0 => self.audit(client).await,
            1 => client.transact(file_a_notice).await,
            2 => client.transact(raise_twins).await,
            3 => self.read_twins(client, rng.bool()).await,
            _ => self.transfer(client, [rng.u32(..ACCOUNTS), rng.u32(..ACCOUNTS)], rng.bool()).await,
        };
    }

    /// How many transfers are known to have committed, and how many had an unknown outcome.
    pub fn transfers(&self) -> (usize, usize) {
        let book = self.0.lock();
        (book.committed.len(), book.unknown.len())
    }

    /// The accounts come in any order, so transfers deadlock.
    async fn transfer(&self, client: &Client, accounts: [u32; 2], claims: bool) -> filbert::Result<()> {
        let id = {
            let mut book = self.0.lock();
            book.transfers += 1;
            let id = book.transfers;
            // Its caller may be killed, and never hear.
            book.unknown.insert(id);
            id
        };
        let transfer = move |transaction: Transaction| async move {
            let map = transaction.map::<u32, i64>(NAME);
            for (account, change) in accounts.into_iter().zip([-(id as i64), id as i64]) {
                let balance = if claims { map.get_for_update(&account).await } else { map.get(&account).await };
                map.set(&account, &(balance?.unwrap_or(0) + change)).await?;
            }
            transaction.set::<u64>(NAME).add(&id).await?;
            transaction.queue::<u64>(NAME).offer(&id, Duration::ZERO).await.map(drop)
        };
        let result = client.transact(transfer).await;
        if !result.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutcomeUnknown) {
            let mut book = self.0.lock();
            book.unknown.remove(&id);
            book.committed.extend(result.is_ok().then_some(id));
        }
        result
    }

    async fn audit(&self, client: &Client) -> filbert::Result<()> {
        let balances = client.transact(balances).await?;
        if balances.iter().sum::<i64>() != 0 {
            self.0.lock().anomalies.push(format!("an audit found {balances:?}"));
        }
        Ok(())
    }

    /// In a backup too, each receipt has its notice. It answers how many there are.
    async fn audit_a_backup(&self, client: &Client) -> filbert::Result<u64> {
        let (mut receipts, mut notices) = (0, 0);
        for page in back_up(client).await?.iter().flatten() {
            for (structure, count) in filbert::items_in_page(page)? {
                match (structure.kind, &*structure.name) {
                    (Kind::Set, NAME) => receipts += count,
                    (Kind::Queue, NAME) | (Kind::List, FILED) => notices += count,
                    _ => {}
                }
            }
        }
        if receipts != notices {
            self.0.lock().anomalies.push(format!("a backup had {receipts} receipts, and {notices} notices"));
        }
        Ok(receipts)
    }

    /// Outside any transaction, the second read must not be from before a commit that the first saw.
    async fn read_twins(&self, client: &Client, is_reversed: bool) -> filbert::Result<()> {
        let map = client.map::<u32, i64>(NAME);
        let first = map.get(&TWINS[usize::from(is_reversed)]).await?;
        let second = map.get(&TWINS[usize::from(!is_reversed)]).await?;
        if second < first {
            self.0.lock().anomalies.push(format!("a reader saw {first:?}, and then its twin at {second:?}"));
        }
        Ok(())
    }

    /// Compares the book with the cluster, once the callers have stopped.
    pub async fn check(&self, client: &Client) -> Result<()> {
        self.audit(client).await?;
        let receipts = client.set::<u64>(NAME).iter().try_collect::<BTreeSet<_>>().await?;
        if let Ok(saved) = self.audit_a_backup(client).await {
            ensure!(saved == receipts.len() as u64, "a backup had {saved} of {} receipts", receipts.len());
        }
        let mut notices =
            [client.queue::<u64>(NAME).drain(u32::MAX).await?, client.list::<u64>(FILED).to_vec().await?].concat();
        notices.sort_unstable();
        let Book { committed, unknown, anomalies, .. } = &*self.0.lock();
        ensure!(anomalies.is_empty(), "the bank was inconsistent: {anomalies:?}");
        let lost = Vec::from_iter(committed.difference(&receipts));
        ensure!(lost.is_empty(), "these transfers committed, and have no receipt: {lost:?}");
        let refused = Vec::from_iter(receipts.difference(committed).filter(|id| !unknown.contains(id)));
        ensure!(refused.is_empty(), "these transfers failed, and have a receipt: {refused:?}");
        ensure!(receipts.iter().eq(&notices), "the receipts are {receipts:?}, but the notices {notices:?}");
        Ok(())
    }
}

async fn balances(transaction: Transaction) -> filbert::Result<Vec<i64>> {
    let mut balances = Vec::new();
    for account in 0..ACCOUNTS {
        balances.push(transaction.map::<u32, i64>(NAME).get(&account).await?.unwrap_or(0));
    }
    Ok(balances)
}

async fn file_a_notice(transaction: Transaction) -> filbert::Result<()> {
    match transaction.queue::<u64>(NAME).poll(Duration::ZERO).await? {
        Some(notice) => transaction.list::<u64>(FILED).push(&notice).await,
        None => Ok(()),
    }
}

async fn raise_twins(transaction: Transaction) -> filbert::Result<()> {
    let map = transaction.map::<u32, i64>(NAME);
    for twin in TWINS {
        map.set(&twin, &(map.get_for_update(&twin).await?.unwrap_or(0) + 1)).await?;
    }
    Ok(())
}
