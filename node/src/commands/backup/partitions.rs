//! Reads every partition into a backup, as of one *cut*: a moment that divides no transaction.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use filbert::{Client, ErrorKind};
use filbert_protocol::{BackupOp, Data, PartitionId, Reply, Request};
use futures_util::future::join_all;
use tokio::time::sleep;

use super::{
    ATTEMPTS, UNEXPECTED_REPLY, call,
    clock::Clocks,
    file::{Label, Writer},
    retry_partition,
};
use crate::ui::output;

/// The members keep a cut for a minute.
const RENEW_EVERY: Duration = Duration::from_secs(15);

struct Export<'a> {
    id: u64,
    client: &'a Client,
    clocks: &'a Clocks,
}

pub(super) async fn add_all(client: &Client, clocks: &Clocks, file: &mut Writer) -> Result<()> {
    let export = Export { id: fastrand::u64(..), client, clocks };
    tokio::select! {
        added = export.add_until_whole(file) => added,
        never = export.keep_renewing() => never,
    }
}

impl Export<'_> {
    /// A partition that moves leaves its snapshot behind. If it has had a transaction since, a new cut is needed.
    async fn add_until_whole(&self, file: &mut Writer) -> Result<()> {
        let (start, needs_new_cut) = (file.length, |error: &filbert::Error| error.kind() == ErrorKind::Conflict);
        for _ in 1..ATTEMPTS {
            match self.add_cut(file).await {
                Err(error) if error.downcast_ref().is_some_and(needs_new_cut) => file.cut(start)?,
                result => return result,
            }
        }
        self.add_cut(file).await
    }

    async fn add_cut(&self, file: &mut Writer) -> Result<()> {
        let progress = output::progress_bar(Some(PartitionId::COUNT as u64), "partitions");
        let Reply::Values(stamps) = self.call(BackupOp::Cut { export: self.id }).await? else {
            bail!(UNEXPECTED_REPLY)
        };
        ensure!(stamps.len() == PartitionId::COUNT, UNEXPECTED_REPLY);
        for (partition, stamp) in PartitionId::all().zip(&stamps) {
            let start = file.length;
            retry_partition(async || {
                file.cut(start)?;
                self.add_partition(partition, stamp, file).await
            })
            .await?;
            progress.inc(1);
        }
        Ok(())
    }

    async fn add_partition(&self, partition: PartitionId, stamp: &Data, file: &mut Writer) -> Result<()> {
        for page in 0.. {
            let read = self.call(BackupOp::Read { partition, export: self.id, stamp: stamp.clone(), page }).await?;
            let Reply::Value(Some(page)) = read else { break };
            file.add(&Label::Partition { number: partition, read: self.clocks.late() }, page.as_bytes())?;
        }
        Ok(())
    }

    /// A failure here shows when that partition is read.
    async fn keep_renewing(&self) -> ! {
        loop {
            sleep(RENEW_EVERY).await;
            join_all(PartitionId::all().map(|partition| self.call(BackupOp::Resume { partition, export: self.id })))
                .await;
        }
    }

    async fn call(&self, op: BackupOp) -> Result<Reply> {
        call(self.client, Request::Backup(op)).await
    }
}
