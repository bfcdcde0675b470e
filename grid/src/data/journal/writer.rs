//! Appends batches to the newest segment. Its calls block, so it runs on a thread of its own.
//!
//! A write that a replica has applied cannot be refused any more. So the writer keeps a *reserve* of disk space
//! allocated beyond the last batch. When that cannot be topped up the disk counts as full, while the writes under way
//! still fit.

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

const MAX_KEPT_BUFFER: usize = 16 << 20;

pub(super) struct Writer {
    directory: Arc<dyn DataDir>,
    /// The oldest first.
    segments: Vec<Segment>,
    /// The newest segment's file, once that has been cut to its length.
    file: Option<Box<dyn PlainFile>>,
    /// A batch that could not be written. Later records must not pass it.
    failed: Option<Vec<(PartitionId, Section)>>,
    /// Kept from one batch to the next while they keep coming, since fresh memory is slow.
    buffer: Vec<u8>,
    /// Whether the last batch is an empty one, so that damage to the one before cannot pass for a torn tail.
    is_sealed: bool,
    /// How much of the reserve is left in the newest segment.
    reserve_left: u64,
    reserve: u64,
    salt: u64,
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
            failed: None,
            buffer: Vec::new(),
            is_sealed: false,
            reserve_left: 0,
            reserve,
            salt,
        }
    }

    pub(super) fn flush(&mut self, unwritten: &Unwritten) -> io::Result<Written> {
        let batch = self.failed.take().unwrap_or_else(|| {
            let sections = unwritten.sections.iter().map(|section| std::mem::take(&mut *section.lock()));
            PartitionId::all().zip(sections).filter(|(_, section)| section.records > 0).collect()
        });
        if let Err(error) = self.write(&batch) {
            self.failed = Some(batch);
            return Err(error);
        }
        unwritten.bytes.fetch_sub(batch.iter().map(|(_, section)| section.bytes.len()).sum(), Relaxed);
        Ok(Written {
            records: batch.into_iter().map(|(partition, section)| (partition, section.records)).collect(),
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
    fn write(&mut self, batch: &[(PartitionId, Section)]) -> io::Result<()> {
        if batch.is_empty() && self.is_sealed {
            return Ok(());
        }
        let mut bytes = std::mem::take(&mut self.buffer);
        let (file, salt, length) = self.open()?;
        let rows = Vec::from_iter(batch.iter().map(|(partition, section)| Row::of(*partition, &section.bytes)));
        bytes.extend(segment::encode_table(&rows, salt, *length));
        batch.iter().for_each(|(_, section)| bytes.extend_from_slice(&section.bytes));
        file.write(*length, &bytes)?;
        file.sync()?;
        *length += bytes.len() as u64;
        self.reserve_left = self.reserve_left.saturating_sub(bytes.len() as u64);
        self.is_sealed = batch.is_empty();
        if !batch.is_empty() && bytes.capacity() <= MAX_KEPT_BUFFER {
            bytes.clear();
            self.buffer = bytes;
        }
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
        self.reserve_left = 0;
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
        self.reserve_left = 0;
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

fn cut(file: Box<dyn PlainFile>, length: u64) -> io::Result<Box<dyn PlainFile>> {
    file.resize(length)?;
    file.sync().map(|()| file)
}
