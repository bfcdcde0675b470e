//! Writes and reads the file of a backup, whose format is in [`filbert_core::backup`].

use std::{
    fs::File,
    io::{BufReader, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use filbert_core::backup;
pub(crate) use filbert_core::backup::{FORMAT, History, Label, MAGIC, Origin};
use filbert_protocol::Data;
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const START: u64 = 14;
const FRAME_HEADER: usize = 12;

pub(crate) struct Frame {
    pub(crate) label: Label,
    pub(crate) page: Data,
}

/// Writes a backup. Only its owner can read the file, which appears under its name once it is whole and on disk.
pub(super) struct Writer {
    file: BufWriter<NamedTempFile>,
    path: PathBuf,
    pub(super) length: u64,
}

impl Writer {
    pub(super) fn create(path: &Path) -> Result<Self> {
        ensure!(path.metadata().map_or(true, |old| old.is_file()), "it is not a plain file");
        ensure!(folder_of(path).is_dir(), "there is no such folder");
        // Follow a symbolic link. Otherwise the link would be replaced, and its target would go stale.
        let path = &path.canonicalize().unwrap_or_else(|_| path.into());
        let mut file = BufWriter::new(NamedTempFile::with_prefix_in(".filbert-backup-", folder_of(path))?);
        file.write_all(&backup::header())?;
        Ok(Self { file, path: path.into(), length: START })
    }

    pub(super) fn add(&mut self, label: &Label, page: &[u8]) -> Result<()> {
        let frame = backup::frame(label, page, self.length)?;
        self.file.write_all(&frame)?;
        self.length += frame.len() as u64;
        Ok(())
    }

    /// Truncates the file to a length that it had before.
    pub(super) fn cut(&mut self, length: u64) -> Result<()> {
        self.length = self.file.seek(SeekFrom::Start(length))?;
        Ok(self.file.get_ref().as_file().set_len(length)?)
    }

    /// Adds the last frame, and opens what has been written.
    pub(super) fn end(&mut self) -> Result<Reader> {
        self.add(&Label::End, &[])?;
        self.file.flush()?;
        Reader::new(self.file.get_ref().reopen()?)
    }

    /// Syncs the finished file, renames it into place, and returns its length.
    pub(super) fn persist(self) -> Result<u64> {
        let file = self.file.into_inner().map_err(|error| error.into_error())?;
        file.as_file().sync_all()?;
        file.persist(&self.path).map_err(|error| error.error)?;
        File::open(folder_of(&self.path))?.sync_all()?;
        Ok(self.length)
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(crate) struct Reader<R = File> {
    file: BufReader<R>,
    pub(super) offset: u64,
}

impl Reader {
    pub(super) fn open(path: &Path) -> Result<Self> {
        Self::new(File::open(path)?)
    }
}

impl<R: Read + Seek> Reader<R> {
    pub(crate) fn new(file: R) -> Result<Self> {
        let mut file = BufReader::new(file);
        let mut header = Vec::new();
        file.by_ref().take(START).read_to_end(&mut header)?;
        let format = header.strip_prefix(MAGIC).and_then(|rest| rest.try_into().ok()).map(u32::from_le_bytes);
        match format.context("it is not a backup of Filbert")? {
            1..=FORMAT => Ok(Self { file, offset: START }),
            other => bail!("it has format {other}, and this build reads up to {FORMAT}; use a newer release"),
        }
    }

    pub(super) fn seek(&mut self, offset: u64) -> Result<()> {
        self.offset = self.file.seek(SeekFrom::Start(offset))?;
        Ok(())
    }

    pub(super) fn frame_at(&mut self, offset: u64) -> Result<Frame> {
        self.seek(offset).and_then(|()| self.next())
    }

    pub(crate) fn next(&mut self) -> Result<Frame> {
        let mut length = [0; 4];
        let mut checksum = [0; 8];
        let mut body = Vec::new();
        match self.file.read_exact(&mut length).and_then(|()| self.file.read_exact(&mut checksum)) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => bail!("it is cut short at byte {}", self.offset),
            result => result?,
        }
        // The cap keeps a damaged length from reading a large file into memory.
        self.file.by_ref().take(u32::from_le_bytes(length).min(64 << 20).into()).read_to_end(&mut body)?;
        let is_sound = xxh3_64_with_seed(&body, self.offset) == u64::from_le_bytes(checksum);
        let end_of_label = body.iter().position(|&byte| byte == b'\n').filter(|_| is_sound);
        let end_of_label =
            end_of_label.with_context(|| format!("it is damaged or cut short after byte {}", self.offset))?;
        self.offset += (FRAME_HEADER + body.len()) as u64;
        let label = serde_json::from_slice(&body[..end_of_label])?;
        Ok(Frame { label, page: Data::from_bytes(&body[end_of_label + 1..]) })
    }
}
