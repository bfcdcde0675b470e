//! The files in which a member keeps its copies of the partitions.
//!
//! The journal is one stream of records for each partition, and knows nothing of what they mean.
//! Records gather in memory, and go to disk together in a *batch*, with one sync. The batches are
//! appended to a [`segment`]. To compact, the caller begins a new segment, records every partition
//! afresh, and has the older ones removed.
//!
//! At most one batch is unsynced. So a bad batch at the very end is a torn tail, of which nothing was
//! acknowledged, and a bad batch anywhere else is damage. So is a journal that ends before an
//! [`Extent`] that it once had, which the caller keeps elsewhere.

#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod reader;
mod segment;
#[cfg(test)]
mod tests;
mod writer;

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use bytes::{BufMut, BytesMut};
use filbert_core::cluster::Extent;
use filbert_io::{DataDir, Host, Workers};
use filbert_protocol::{PartitionId, codec};
use parking_lot::Mutex;
pub(crate) use reader::{Replay, check_formats};
use serde::Serialize;
use writer::Writer;
pub(crate) use writer::Written;

pub(crate) struct Journal {
    directory: Arc<dyn DataDir>,
    unwritten: Arc<Unwritten>,
    /// `None` once the journal is closed.
    writer: Arc<Mutex<Option<Writer>>>,
    workers: Workers,
}

/// The records that wait for the next batch.
struct Unwritten {
    /// By partition.
    sections: Vec<Mutex<Section>>,
    /// The size of the sections, and of any batch that is being written.
    bytes: AtomicUsize,
}

/// Some records of one partition, each after its length.
#[derive(Default)]
struct Section {
    bytes: BytesMut,
    records: u64,
}

impl Journal {
    /// Plays every record to `replay`, and changes nothing on disk. Returns `replay`, unless there have never been any
    /// files. The journal is `known` to have got so far, and keeps `reserve` bytes of the disk allocated ahead.
    pub(crate) async fn open<R: Replay + Send + 'static>(
        host: &Host,
        directory: Arc<dyn DataDir>,
        known: Option<Extent>,
        reserve: u64,
        mut replay: R,
    ) -> io::Result<(Self, Option<R>)> {
        let workers = Workers::new(host)?;
        let salt = host.secret();
        let own = directory.clone();
        let read = workers.reader.run(move || {
            let found = reader::read(&*own, known, &mut replay)?;
            let replay = (!found.is_empty()).then_some(replay);
            io::Result::Ok((Writer::new(own, found, reserve, salt), replay))
        });
        let (writer, replay) = read.await.ok_or_else(closed)??;
        let sections = PartitionId::all().map(|_| Mutex::default()).collect();
        let unwritten = Arc::new(Unwritten { sections, bytes: AtomicUsize::new(0) });
        Ok((Self { directory, unwritten, writer: Arc::new(Mutex::new(Some(writer))), workers }, replay))
    }

    /// Returns the [`backlog`](Self::backlog), which the caller bounds.
    pub(crate) fn append(&self, partition: PartitionId, record: &impl Serialize) -> usize {
        let Section { bytes, records } = &mut *self.unwritten.sections[partition.index()].lock();
        let start = bytes.len();
        bytes.put_u32_le(0);
        codec::encode_into(bytes, record);
        let length = bytes.len() - start;
        bytes[start..][..4].copy_from_slice(&(length as u32 - 4).to_le_bytes());
        *records += 1;
        self.unwritten.bytes.fetch_add(length, Relaxed) + length
    }

    /// The bytes that are not yet on disk.
    pub(crate) fn backlog(&self) -> usize {
        self.unwritten.bytes.load(Relaxed)
    }

    /// Writes and syncs one batch. After a failure, the next call writes the same one.
    pub(crate) async fn flush(&self) -> io::Result<Written> {
        let unwritten = self.unwritten.clone();
        self.on_writer(move |writer| writer.flush(&unwritten)).await
    }

    /// From now on, records go to a segment that [`remove_older`](Self::remove_older) will spare.
    pub(crate) async fn roll(&self) -> io::Result<()> {
        self.on_writer(Writer::roll).await
    }

    /// Removes every segment but the newest.
    pub(crate) async fn remove_older(&self) -> io::Result<()> {
        let names = self.on_writer(|writer| Ok(writer.older())).await?;
        // Removing a large file takes a while, so it must not hold up the writer's thread.
        let remove = move |directory: &dyn DataDir| {
            names.iter().try_for_each(|name| match directory.remove(name) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                result => result,
            })
        };
        self.in_directory(remove).await?;
        self.on_writer(|writer| {
            writer.forget_older();
            Ok(())
        })
        .await
    }

    /// Runs slow work on the data directory, on a thread where it holds up no batch.
    pub(crate) async fn in_directory<T: Send + 'static>(
        &self,
        job: impl FnOnce(&dyn DataDir) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let directory = self.directory.clone();
        self.workers.reader.run(move || job(&*directory)).await.ok_or_else(closed)?
    }

    /// Waits for any batch that is being written, and writes no more.
    pub(crate) fn close(&self) {
        self.writer.lock().take();
    }

    async fn on_writer<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Writer) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let writer = self.writer.clone();
        self.workers.writer.run(move || job(writer.lock().as_mut().ok_or_else(closed)?)).await.ok_or_else(closed)?
    }
}

fn closed() -> io::Error {
    io::Error::other("the journal is closed")
}
