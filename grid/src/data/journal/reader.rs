//! Reads the journal from its start, and tells a torn tail from damage.
//!
//! Reading never stops at damage. Each partition whose records may be missing is told of a gap, and reading goes on
//! at the next sound batch, where a later base can still make that partition whole.

use std::io;

use filbert_core::cluster::Extent;
use filbert_io::{DataDir, PlainFile};
use filbert_protocol::{PartitionId, codec::Malformed};

use super::{
    segment,
    segment::{Header, Row},
};

const READ_BYTES: usize = 1 << 20;

/// Takes each partition's records in order.
pub(crate) trait Replay {
    fn record(&mut self, partition: PartitionId, bytes: &[u8]) -> Result<(), Malformed>;

    /// Records may be missing here. That is also so at the start of a journal that has been compacted.
    fn gap(&mut self, partition: PartitionId);
}

/// A segment that is on disk.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub(super) number: u64,
    /// `None` if nothing may be added to it, as when its header is damaged.
    pub(super) salt: Option<u64>,
    /// Its length up to the end of its last batch that is not torn.
    pub(super) length: u64,
    /// It is of an older format, so new records need a new segment.
    pub(super) is_outdated: bool,
}

/// Fails if a segment is of a newer format, and says whether there is any.
pub(crate) fn check_formats(directory: &dyn DataDir) -> io::Result<bool> {
    let numbers = numbers(directory)?;
    for name in numbers.iter().copied().map(segment::name) {
        Window::of(directory.file(&name)?)?.header().map_err(|error| with_file_name(&name, &error))?;
    }
    Ok(!numbers.is_empty())
}

fn numbers(directory: &dyn DataDir) -> io::Result<Vec<u64>> {
    let mut numbers = Vec::from_iter(directory.list()?.iter().filter_map(|name| segment::number(name)));
    numbers.sort_unstable();
    Ok(numbers)
}

fn with_file_name(name: &str, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{name}: {error}"))
}

/// Plays every segment, and returns them with the oldest first.
pub(super) fn read(
    directory: &dyn DataDir,
    known: Option<Extent>,
    replay: &mut impl Replay,
) -> io::Result<Vec<Segment>> {
    let numbers = numbers(directory)?;
    let mut found = Vec::<Segment>::new();
    for (index, &number) in numbers.iter().enumerate() {
        let name = segment::name(number);
        let is_newest = index + 1 == numbers.len();
        let read = |replay| read_segment(directory.file(&name)?, number, is_newest, found.last(), replay);
        found.extend(read(&mut *replay).map_err(|error| with_file_name(&name, &error))?);
    }
    let Some(Extent { segment, salt, length }) = known else { return Ok(found) };
    if found.iter().any(|found| found.number == segment && found.salt.is_some_and(|own| own != salt)) {
        return Err(io::Error::other(format!("{} is another member's", segment::name(segment))));
    }
    if found.last().is_none_or(|newest| (newest.number, newest.length) < (segment, length)) {
        gap_in_all(replay);
        // The next segment's header will have this length, so that every later start finds the gap too.
        found.pop_if(|newest| newest.number == segment);
        found.push(Segment { number: segment, salt: None, length, is_outdated: false });
    }
    Ok(found)
}

fn read_segment(
    file: Box<dyn PlainFile>,
    number: u64,
    is_newest: bool,
    previous: Option<&Segment>,
    replay: &mut impl Replay,
) -> io::Result<Option<Segment>> {
    let mut file = Window::of(file)?;
    let Some(Header { salt, previous_length }) = file.header()? else {
        // A crash may have come while the newest segment was being made. Nothing is lost then, since a segment grows
        // only once its header is synced, and the one before it is removed later still.
        if is_newest && file.length <= Header::BYTES as u64 && (number == 1 || previous.is_some()) {
            return Ok(None);
        }
        gap_in_all(replay);
        return Ok(Some(Segment { number, salt: None, length: file.length, is_outdated: false }));
    };
    if (number - 1, previous_length) != previous.map_or((0, 0), |previous| (previous.number, previous.length)) {
        gap_in_all(replay);
    }
    let is_outdated = file.at(0, Header::BYTES)? != (Header { salt, previous_length }).encode();
    let mut offset = Header::BYTES as u64;
    loop {
        let Some(rows) = file.table(salt, offset)? else {
            // A table that is damaged no longer says whose records followed it.
            let Some(next) = file.next_batch(salt, offset)? else { break };
            gap_in_all(replay);
            offset = next;
            continue;
        };
        let start = offset + segment::table_bytes(rows.len()) as u64;
        let length = rows.iter().map(|row| row.length).sum();
        let end = start + length as u64;
        let sound = Vec::from_iter(sections(&rows, file.at(start, length)?).map(|(row, bytes)| row.describes(bytes)));
        if sound.contains(&false) && is_newest && file.next_batch(salt, end)?.is_none() {
            break;
        }
        for ((&Row { partition, .. }, section), is_sound) in sections(&rows, file.at(start, length)?).zip(sound) {
            let play = |record: Option<&[u8]>| record.is_some_and(|record| replay.record(partition, record).is_ok());
            if !(is_sound && segment::records(section).all(play)) {
                replay.gap(partition);
            }
        }
        offset = end;
    }
    Ok(Some(Segment { number, salt: Some(salt), length: offset, is_outdated }))
}

fn gap_in_all(replay: &mut impl Replay) {
    PartitionId::all().for_each(|partition| replay.gap(partition));
}

/// A section that is cut short comes as an empty one, which fails its checksum.
fn sections<'a>(rows: &'a [Row], mut bytes: &'a [u8]) -> impl Iterator<Item = (&'a Row, &'a [u8])> {
    rows.iter().map(move |row| (row, bytes.split_off(..row.length).unwrap_or_default()))
}

/// A file, with the part of it that was last read.
struct Window {
    file: Box<dyn PlainFile>,
    length: u64,
    start: u64,
    bytes: Vec<u8>,
}

impl Window {
    fn of(file: Box<dyn PlainFile>) -> io::Result<Self> {
        Ok(Self { length: file.length()?, file, start: 0, bytes: Vec::new() })
    }

    fn header(&mut self) -> io::Result<Option<Header>> {
        self.at(0, Header::BYTES)?.first_chunk().map_or(Ok(None), Header::decode)
    }

    /// Fewer bytes come only at the end of the file.
    fn at(&mut self, offset: u64, wanted: usize) -> io::Result<&[u8]> {
        let left = usize::try_from(self.length.saturating_sub(offset)).unwrap_or(usize::MAX);
        let wanted = wanted.min(left);
        if wanted == 0 {
            return Ok(&[]);
        }
        if offset < self.start || offset + wanted as u64 > self.start + self.bytes.len() as u64 {
            self.bytes.resize(if wanted < READ_BYTES / 8 { READ_BYTES.min(left) } else { wanted }, 0);
            self.start = offset;
            self.file.read(offset, &mut self.bytes)?;
        }
        Ok(&self.bytes[(offset - self.start) as usize..][..wanted])
    }

    fn table(&mut self, salt: u64, offset: u64) -> io::Result<Option<Vec<Row>>> {
        Ok(segment::decode_table(self.at(offset, segment::table_bytes(PartitionId::COUNT))?, salt, offset))
    }

    /// The offset of the first batch at or after `from`.
    fn next_batch(&mut self, salt: u64, mut from: u64) -> io::Result<Option<u64>> {
        const STEP: usize = 4096;
        while from < self.length {
            let stretch = self.at(from, STEP + segment::BATCH_MAGIC.len())?;
            match memchr::memmem::find(stretch, segment::BATCH_MAGIC).map(|place| from + place as u64) {
                Some(offset) if self.table(salt, offset)?.is_some() => return Ok(Some(offset)),
                Some(offset) => from = offset + 1,
                None => from += STEP as u64,
            }
        }
        Ok(None)
    }
}
