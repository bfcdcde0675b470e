use std::{io, sync::Arc};

use filbert_io::{DataDir, Disk, PlainFile};
use filbert_protocol::PartitionId;

use super::{
    Replay, reader,
    segment::{self, Header, Row},
};

/// Plays a journal of these files.
pub(crate) fn read<'a>(segments: impl Iterator<Item = &'a [u8]>, replay: &mut impl Replay) -> io::Result<()> {
    reader::read(&Segments(segments.map(Arc::from).collect()), None, replay).map(drop)
}

/// A sound file, with a batch for each of these records.
pub(crate) fn segment_of<'a>(partition: PartitionId, records: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut file = Header { salt: 0, previous_length: 0 }.encode();
    for record in records {
        let section = [&(record.len() as u32).to_le_bytes(), record].concat();
        file.extend(segment::encode_table(&[Row::of(partition, &section)], 0, file.len() as u64));
        file.extend(section);
    }
    file
}

struct Segments(Vec<Arc<[u8]>>);

impl Disk for Segments {
    fn open(&self, _: &str, _: &redb::Builder) -> Result<redb::Database, redb::DatabaseError> {
        unreachable!("a journal has no database")
    }
}

impl DataDir for Segments {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok((1..=self.0.len() as u64).map(segment::name).collect())
    }

    fn file(&self, name: &str) -> io::Result<Box<dyn PlainFile>> {
        Ok(Box::new(Bytes(self.0[segment::number(name).expect("it was listed") as usize - 1].clone())))
    }

    fn rename(&self, _: &str, _: &str) -> io::Result<()> {
        unreachable!("to read changes nothing")
    }

    fn remove(&self, _: &str) -> io::Result<()> {
        unreachable!("to read changes nothing")
    }

    fn free_space(&self) -> io::Result<u64> {
        unreachable!("to read takes no room")
    }
}

struct Bytes(Arc<[u8]>);

impl PlainFile for Bytes {
    fn length(&self) -> io::Result<u64> {
        Ok(self.0.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        out.copy_from_slice(&self.0[offset as usize..][..out.len()]);
        Ok(())
    }

    fn write(&self, _: u64, _: &[u8]) -> io::Result<()> {
        unreachable!("to read changes nothing")
    }

    fn resize(&self, _: u64) -> io::Result<()> {
        unreachable!("to read changes nothing")
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}
