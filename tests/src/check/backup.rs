//! Takes a backup of the partitions, as `filbert backup` does.

use filbert::{Client, Error, Result};
use filbert_protocol::{BackupOp, Data, PartitionId, Reply, Request};
use futures_util::future::try_join_all;

/// Each partition's pages. It begins nothing again after a failure.
pub async fn back_up(client: &Client) -> Result<Vec<Vec<Data>>> {
    let export = client.backend().unique() as u64;
    let call = async |op| client.backend().call(Request::Backup(op)).await;
    let Reply::Values(stamps) = call(BackupOp::Cut { export }).await? else { return Err(Error::invalid("no stamps")) };
    let read = async |(partition, stamp): (PartitionId, Data)| {
        let mut pages = Vec::new();
        loop {
            let read = BackupOp::Read { partition, export, stamp: stamp.clone(), page: pages.len() as u32 };
            let Reply::Value(Some(page)) = call(read).await? else { return Ok(pages) };
            pages.push(page);
        }
    };
    try_join_all(PartitionId::all().zip(stamps).map(read)).await
}
