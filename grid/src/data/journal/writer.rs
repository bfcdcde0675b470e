//! Appends batches to the newest segment. Its calls block, so it runs on a thread of its own.
//!
//! A write that a replica has applied cannot be refused any more. So the writer keeps a *reserve* of disk space
//! allocated beyond the last batch. When that cannot be topped up the disk counts as full, while the writes under way
//! still fit.
//!
//! The first write to an allocated block changes the file's metadata too, which doubles the time of a short sync. So
//! while batches are short, zeros are written ahead of them, many blocks at a time.

use std::{
    io,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use filbert_core::cluster::Extent;
use filbert_io::{DataDir, PlainFile};
use filbert_protocol::PartitionId;

use super::{
    Section, Unwritten,
    reader::Segment,
    segment,
    segment::{Header, Row},
};

// While batches keep coming, buffers up to these sizes are kept from one to the next, since fresh memory is slow.
const MAX_KEPT_BUFFER: usize = 16 << 20;
const MAX_KEPT_SECTION: usize = 64 << 10;
const SHORT_BATCH: usize = 64 << 10;
const ZEROS_AHEAD: u64 = 512 << 10;
/// What the table of a batch takes at most.
const TABLE_ROOM: usize = segment::table_bytes(PartitionId::COUNT);

pub(super) struct Writer {
    directory: Arc<dyn DataDir>,
    /// The oldest first.
    segments: Vec<Segment>,
    /// The newest segment's file, once that has been cut to its length.
    file: Option<Box<dyn PlainFile>>,
    /// It is empty between flushes, unless it could not be written. Later records must not pass it then.
    batch: Batch,
    /// Whether the last batch is an empty one, so that damage to the one before cannot pass for a torn tail.
    is_sealed: bool,
    /// How much of the reserve is left in the newest segment.
    reserve_left: u64,
    /// How much of that has been written with zeros.
    zeros_left: u64,
    reserve: u64,
    salt: u64,
}

#[derive(Default)]
struct Batch {
    /// [`TABLE_ROOM`], and then the sections.
    bytes: Vec<u8>,
    rows: Vec<Row>,
    records: Vec<(PartitionId, u64)>,
}

/// What a batch held, and the state of the journal after it.
pub(crate) struct Written {
    /// How many records each partition had in the batch.
    pub(crate) records: Vec<(PartitionId, u64)>,
    /// Why the reserve could not be topped up. What is left is for the writes that are under way.
    pub(crate) shortage: Option<io::Error>,
    /// The length of all segments, without the reserve.
    pub(crate) bytes: u64,
    pub(crate) segments: usize,
    /// What is free on the disk, and what is left of the reserve besides.
    pub(crate) free: u64,
    pub(crate) reserve_left: u64,
    pub(crate) extent: Option<Extent>,
}

impl Writer {
    pub(super) fn new(directory: Arc<dyn DataDir>, segments: Vec<Segment>, reserve: u64, salt: u64) -> Self {
        Self {
            directory,
            segments,
            file: None,
            batch: Batch::default(),
            is_sealed: false,
            reserve_left: 0,
            zeros_left: 0,
            reserve,
            salt,
        }
    }

    pub(super) fn flush(&mut self, unwritten: &Unwritten) -> io::Result<Written> {
        let mut batch = std::mem::take(&mut self.batch);
        if batch.rows.is_empty() {
            batch.gather(unwritten);
        }
        let written = self.write(&mut batch);
        self.batch = batch;
        written?;
        unwritten.bytes.fetch_sub(self.batch.bytes.len() - TABLE_ROOM, Relaxed);
        Ok(Written {
            records: self.batch.finish(),
            shortage: self.top_up_reserve().err(),
            bytes: self.segments.iter().map(|segment| segment.length).sum(),
            segments: self.segments.len(),
            free: self.directory.free_space().unwrap_or(u64::MAX),
            reserve_left: self.reserve_left,
            extent: (self.segments.last()).and_then(|&Segment { number, salt, length, .. }| {
                Some(Extent { segment: number, salt: salt?, length })
            }),
        })
    }

    /// After a failed sync the system may have dropped the pages, so a second try writes them all again.
    fn write(&mut self, Batch { bytes, rows, .. }: &mut Batch) -> io::Result<()> {
        if rows.is_empty() && self.is_sealed {
            return Ok(());
        }
        let bytes = &mut bytes[TABLE_ROOM - segment::table_bytes(rows.len())..];
        self.open()?;
        let [reserve_left, mut zeros_left] =
            [self.reserve_left, self.zeros_left].map(|it| it.saturating_sub(bytes.len() as u64));
        let (file, salt, length) = self.open()?;
        let table = segment::encode_table(rows, salt, *length);
        bytes[..table.len()].copy_from_slice(&table);
        file.write(*length, bytes)?;
        let end = *length + bytes.len() as u64;
        if zeros_left == 0 && reserve_left > 0 && bytes.len() <= SHORT_BATCH {
            zeros_left = ZEROS_AHEAD.min(reserve_left);
            // The batch is whole without them.
            let _ = file.write(end, &vec![0; zeros_left as usize]);
        }
        file.sync()?;
        *length = end;
        (self.reserve_left, self.zeros_left) = (reserve_left, zeros_left);
        self.is_sealed = rows.is_empty();
        Ok(())
    }

    fn top_up_reserve(&mut self) -> io::Result<()> {
        if self.reserve_left < self.reserve / 2 {
            let reserve = self.reserve;
            let (file, _, length) = self.open()?;
            file.resize(*length + reserve)?;
            self.reserve_left = reserve;
        }
        Ok(())
    }

    /// The newest segment, with its salt and its length.
    fn open(&mut self) -> io::Result<(&dyn PlainFile, u64, &mut u64)> {
        if let Some(outdated) = self.segments.last().filter(|newest| newest.is_outdated) {
            cut(self.directory.file(&segment::name(outdated.number))?, outdated.length)?;
        }
        if self.segments.last().is_none_or(|newest| newest.salt.is_none() || newest.is_outdated) {
            self.add_segment()?;
        }
        let newest = self.segments.last_mut().expect("one was just added");
        let file = match self.file.take() {
            Some(file) => file,
            // This removes a torn tail, and makes sure that all which was read from the file is on disk.
            None => cut(self.directory.file(&segment::name(newest.number))?, newest.length)?,
        };
        Ok((&**self.file.insert(file), newest.salt.unwrap_or_default(), &mut newest.length))
    }

    /// If an earlier compaction was not finished, this one goes on in its segment.
    pub(super) fn roll(&mut self) -> io::Result<()> {
        self.open()?;
        if self.segments.len() > 1 {
            return Ok(());
        }
        // Opening the file again cuts off its reserve.
        self.file = None;
        (self.reserve_left, self.zeros_left) = (0, 0);
        self.open()?;
        self.add_segment().inspect_err(|_| {
            // The new header may be on disk already. It states the old segment's length, so that must not grow.
            self.segments.iter_mut().for_each(|segment| segment.salt = None);
        })
    }

    fn add_segment(&mut self) -> io::Result<()> {
        let (last, previous_length) = self.segments.last().map_or((0, 0), |last| (last.number, last.length));
        let number = last.saturating_add(1);
        let salt = self.salt.wrapping_add(last).rotate_left(32);
        let file = self.directory.file(&segment::name(number))?;
        file.write(0, &Header { salt, previous_length }.encode())?;
        file.sync()?;
        self.segments.push(Segment { number, salt: Some(salt), length: Header::BYTES as u64, is_outdated: false });
        self.file = Some(file);
        (self.reserve_left, self.zeros_left) = (0, 0);
        Ok(())
    }

    /// The file names of all segments but the newest.
    pub(super) fn older(&self) -> Vec<String> {
        self.segments.iter().rev().skip(1).map(|older| segment::name(older.number)).collect()
    }

    pub(super) fn forget_older(&mut self) {
        self.segments.drain(..self.segments.len().saturating_sub(1));
    }
}

impl Batch {
    /// Takes all the records that wait. If there are none, the sections give their memory back.
    fn gather(&mut self, unwritten: &Unwritten) {
        let backlog = unwritten.bytes.load(Relaxed);
        self.bytes.resize(TABLE_ROOM, 0);
        self.bytes.reserve(backlog);
        for (partition, section) in PartitionId::all().zip(&unwritten.sections) {
            let (mut section, start) = (section.lock(), self.bytes.len());
            let records = std::mem::take(&mut section.records);
            if backlog > 0 && section.bytes.capacity() <= MAX_KEPT_SECTION {
                self.bytes.extend_from_slice(&section.bytes);
                section.bytes.clear();
                drop(section);
            } else {
                // To copy a long one under its lock would hold up the partition.
                let Section { bytes, .. } = std::mem::take(&mut *section);
                drop(section);
                self.bytes.extend_from_slice(&bytes);
            }
            if records > 0 {
                self.rows.push(Row::of(partition, &self.bytes[start..]));
                self.records.push((partition, records));
            }
        }
    }

    /// Empties a batch that has been written, and says how many records each partition had in it.
    fn finish(&mut self) -> Vec<(PartitionId, u64)> {
        if self.rows.is_empty() || self.bytes.capacity() > MAX_KEPT_BUFFER {
            self.bytes = Vec::new();
        }
        self.rows.clear();
        std::mem::take(&mut self.records)
    }
}

fn cut(file: Box<dyn PlainFile>, length: u64) -> io::Result<Box<dyn PlainFile>> {
    file.resize(length)?;
    file.sync().map(|()| file)
}
