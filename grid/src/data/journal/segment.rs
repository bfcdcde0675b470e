//! The bytes of one file of the journal. Numbers are little-endian, and checksums are XXH3.
//!
//! ```text
//! segment: "FLBJ", format u32, salt u64, length of the segment before u64, checksum u64, batches, zeros
//! batch:   "BTCH", sections u32, (partition u16, length u32, checksum u64) for each, checksum u64, sections
//! section: (length u32, record) for each
//! ```
//!
//! A batch's checksum depends on the salt and on its offset, so nothing that a client stores can pass for one.

use std::io;

use bytes::{Buf, BufMut};
use filbert_protocol::PartitionId;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

const MAGIC: &[u8; 4] = b"FLBJ";
/// Format 2 differs from format 1 only in having more kinds of record.
const FORMAT: u32 = 2;
pub(super) const BATCH_MAGIC: &[u8; 4] = b"BTCH";
const ROW_BYTES: usize = 14;

/// Segments are numbered from 1.
pub(super) fn name(number: u64) -> String {
    format!("journal-{number}")
}

pub(super) fn number(name: &str) -> Option<u64> {
    name.strip_prefix("journal-")?.parse().ok().filter(|&number| number > 0 && self::name(number) == name)
}

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) salt: u64,
    pub(super) previous_length: u64,
}

impl Header {
    pub(super) const BYTES: usize = 32;

    pub(super) fn encode(self) -> Vec<u8> {
        self.encode_in(FORMAT)
    }

    fn encode_in(self, format: u32) -> Vec<u8> {
        let mut out = MAGIC.to_vec();
        out.put_u32_le(format);
        out.put_u64_le(self.salt);
        out.put_u64_le(self.previous_length);
        out.put_u64_le(xxh3_64(&out));
        out
    }

    /// `None` if the header is damaged, and an error if it is of a newer format.
    pub(super) fn decode(bytes: &[u8; Self::BYTES]) -> io::Result<Option<Self>> {
        let Some(mut fields) = bytes.strip_prefix(MAGIC) else { return Ok(None) };
        let format = fields.get_u32_le();
        if format > FORMAT {
            let why = format!(
                "it has format {format}, and this build reads up to {FORMAT}; use a newer release, unless the file is damaged"
            );
            return Err(io::Error::new(io::ErrorKind::InvalidData, why));
        }
        let header = Self { salt: fields.get_u64_le(), previous_length: fields.get_u64_le() };
        Ok((header.encode_in(format) == bytes).then_some(header))
    }
}

/// What a batch says of one of its sections.
pub(super) struct Row {
    pub(super) partition: PartitionId,
    pub(super) length: usize,
    checksum: u64,
}

impl Row {
    pub(super) fn of(partition: PartitionId, section: &[u8]) -> Self {
        Self { partition, length: section.len(), checksum: xxh3_64(section) }
    }

    pub(super) fn describes(&self, section: &[u8]) -> bool {
        self.checksum == xxh3_64(section)
    }
}

/// The length of what comes before a batch's sections.
pub(super) const fn table_bytes(rows: usize) -> usize {
    16 + rows * ROW_BYTES
}

pub(super) fn encode_table(rows: &[Row], salt: u64, offset: u64) -> Vec<u8> {
    let mut out = BATCH_MAGIC.to_vec();
    out.put_u32_le(rows.len() as u32);
    for row in rows {
        out.put_u16_le(row.partition.into());
        out.put_u32_le(row.length as u32);
        out.put_u64_le(row.checksum);
    }
    out.put_u64_le(xxh3_64_with_seed(&out, salt ^ offset));
    out
}

/// `None` unless `bytes` begin with the table of a batch that was written at this offset.
pub(super) fn decode_table(bytes: &[u8], salt: u64, offset: u64) -> Option<Vec<Row>> {
    let mut fields = bytes.strip_prefix(BATCH_MAGIC)?;
    let count = fields.try_get_u32_le().ok()?;
    let read = |_| {
        let partition = fields.try_get_u16_le().ok()?.try_into().ok()?;
        let length = fields.try_get_u32_le().ok()?;
        Some(Row { partition, length: length as usize, checksum: fields.try_get_u64_le().ok()? })
    };
    let rows = (0..count).map(read).collect::<Option<Vec<_>>>()?;
    bytes.starts_with(&encode_table(&rows, salt, offset)).then_some(rows)
}

/// The records of a section. `None` is one that runs past its end.
pub(super) fn records(mut section: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
    std::iter::from_fn(move || {
        let length = section.try_get_u32_le().ok()? as usize;
        Some(section.split_off(..length))
    })
}
