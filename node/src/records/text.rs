//! From a file's bytes, which may be gzipped, to UTF-8.
//!
//! A text is UTF-8, or what its byte-order mark or `--encoding` says. Nothing is guessed, since the same bytes are
//! `Łódź` in one character set and `£ódŸ` in another.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek},
};

use anyhow::{Result, anyhow, bail};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

const BUFFER: usize = 64 << 10;
pub(super) const NOT_UTF8: &str = "not UTF-8; say which character set it has, as with --encoding windows-1252";

pub(super) type Reader = Box<dyn BufRead + Send>;

/// A file that can be read again and again, by one reader at a time.
pub(crate) struct Text {
    file: File,
    encoding: &'static Encoding,
}

impl Text {
    pub(super) fn new(file: File, given: Option<&'static Encoding>) -> Result<Self> {
        let mut bytes = unpacked(&file)?;
        let start = bytes.fill_buf()?;
        if let [b'P', b'K', 3, 4, ..] | [0xD0, 0xCF, 0x11, 0xE0, ..] = start {
            bail!("an old, packed or encrypted workbook; save it as plain .xlsx, or as CSV");
        }
        Ok(Self { encoding: encoding_of(start, given), file })
    }

    /// Reads the text from its start, with its own line ends.
    pub(super) fn read(&self) -> Result<Reader> {
        Ok(Box::new(BufReader::with_capacity(BUFFER, decoded(unpacked(&self.file)?, self.encoding))))
    }

    /// Reads the text from its start, with each CRLF and CR turned into LF.
    pub(super) fn read_lines(&self) -> Result<Reader> {
        let mut before = 0;
        let lines =
            ByteFilter::new(self.read()?, move |byte| Ok(plain_line_end(std::mem::replace(&mut before, byte), byte)));
        Ok(Box::new(BufReader::with_capacity(BUFFER, lines)))
    }
}

/// Turns CR into LF, and drops the LF of a CRLF. `before` is the previous byte.
pub(super) fn plain_line_end(before: u8, byte: u8) -> Option<u8> {
    match (before, byte) {
        (b'\r', b'\n') => None,
        (_, b'\r') => Some(b'\n'),
        _ => Some(byte),
    }
}

pub(super) fn encoding_of(start: &[u8], given: Option<&'static Encoding>) -> &'static Encoding {
    Encoding::for_bom(start).map(|(marked, _)| marked).or(given).unwrap_or(UTF_8)
}

/// Decodes to UTF-8. Input that is already UTF-8 is not checked here, so that a fault can later be named by its row.
pub(super) fn decoded<'a>(bytes: impl Read + Send + 'a, encoding: &'static Encoding) -> Box<dyn Read + Send + 'a> {
    let other = Some(encoding).filter(|&it| it != UTF_8);
    let text = DecodeReaderBytesBuilder::new().encoding(other).utf8_passthru(true).strip_bom(true).build(bytes);
    if other.is_none() {
        return Box::new(text);
    }
    // The decoder writes U+FFFD for what it cannot read.
    let mut line = 1_u64;
    let mut last = [0; 3];
    Box::new(ByteFilter::new(text, move |byte| {
        last = [last[1], last[2], byte];
        line += u64::from(byte == b'\n');
        if last == "\u{fffd}".as_bytes() {
            let name = encoding.name();
            return Err(io::Error::other(format!(
                "line {line}: not {name}; say which character set it has, with --encoding"
            )));
        }
        Ok(Some(byte))
    }))
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| anyhow!(NOT_UTF8))
}

fn unpacked(file: &File) -> Result<Reader> {
    let mut bytes = BufReader::with_capacity(BUFFER, file.try_clone()?);
    bytes.rewind()?;
    Ok(match bytes.fill_buf()? {
        [0x1F, 0x8B, ..] => Box::new(BufReader::with_capacity(BUFFER, MultiGzDecoder::new(bytes))),
        _ => Box::new(bytes),
    })
}

/// Changes, drops or refuses each byte as it passes.
pub(super) struct ByteFilter<R, F> {
    input: R,
    filter: F,
}

impl<R, F: FnMut(u8) -> io::Result<Option<u8>>> ByteFilter<R, F> {
    pub(super) fn new(input: R, filter: F) -> Self {
        Self { input, filter }
    }
}

impl<R: Read, F: FnMut(u8) -> io::Result<Option<u8>>> Read for ByteFilter<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.input.read(buffer)?;
            let mut kept = 0;
            for at in 0..read {
                if let Some(byte) = (self.filter)(buffer[at])? {
                    buffer[kept] = byte;
                    kept += 1;
                }
            }
            if kept > 0 || read == 0 {
                return Ok(kept);
            }
        }
    }
}
