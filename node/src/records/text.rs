//! From a file's bytes, however they are packed and encoded, to UTF-8 with plain line ends.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek},
};

use anyhow::{Result, bail};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

const BUFFER: usize = 64 << 10;
/// How much of what is not ASCII decides the encoding.
const SAMPLE: usize = 256 << 10;

pub(super) type Reader = Box<dyn BufRead + Send>;

/// A file that can be read again and again, by one reader at a time.
pub(super) struct Text {
    file: File,
    encoding: &'static Encoding,
}

impl Text {
    pub(super) fn new(file: File, encoding: Option<&'static Encoding>) -> Result<Self> {
        let encoding = encoding.map_or_else(|| encoding_of(unpacked(&file)?), Ok)?;
        Ok(Self { file, encoding })
    }

    pub(super) fn read(&self) -> Result<Reader> {
        let mut before = 0;
        let plain_line_ends = move |byte| match (std::mem::replace(&mut before, byte), byte) {
            (b'\r', b'\n') => Ok(None),
            (_, b'\r') => Ok(Some(b'\n')),
            _ => Ok(Some(byte)),
        };
        let lines = Sifted(decoded(unpacked(&self.file)?, self.encoding), plain_line_ends);
        Ok(Box::new(BufReader::with_capacity(BUFFER, lines)))
    }
}

/// What should be UTF-8 is left as it is, so that a fault in it can be named by its line.
pub(super) fn decoded<R: Read>(bytes: R, encoding: &'static Encoding) -> impl Read + use<R> {
    let mut builder = DecodeReaderBytesBuilder::new();
    builder.encoding(Some(encoding).filter(|&it| it != UTF_8)).utf8_passthru(true).strip_bom(true).bom_override(true);
    builder.build(bytes)
}

pub(super) fn encoding_of(mut bytes: impl BufRead) -> Result<&'static Encoding> {
    match bytes.fill_buf()? {
        [b'P', b'K', 3, 4, ..] | [0xD0, 0xCF, 0x11, 0xE0, ..] => bail!("a spreadsheet or a zip file; save it as CSV"),
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, ..] => bail!("UTF-32, or not text; save it as UTF-8"),
        [0xFF, 0xFE, ..] | [_, 0, ..] => return Ok(UTF_16LE),
        [0xFE, 0xFF, ..] | [0, _, ..] => return Ok(UTF_16BE),
        [0xEF, 0xBB, 0xBF, ..] => return Ok(UTF_8),
        _ => {}
    }
    let (mut sample, mut line) = (Vec::new(), Vec::new());
    while sample.len() < SAMPLE && bytes.by_ref().take(SAMPLE as u64).read_until(b'\n', &mut line)? > 0 {
        sample.extend(if line.is_ascii() { &[] } else { &line[..] });
        line.clear();
    }
    // Other encodings seldom make a valid sequence by chance. A mixed file has its faults named.
    let valid = sample.utf8_chunks().flat_map(|chunk| chunk.valid().chars()).filter(|c| !c.is_ascii()).count();
    if valid >= sample.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count() {
        return Ok(UTF_8);
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&sample, true);
    // The hint is a country whose files are in Windows-1252.
    match detector.guess(Some(b"fr"), Utf8Detection::Deny) {
        guess if guess.decode(&sample).0 == WINDOWS_1252.decode(&sample).0 => Ok(WINDOWS_1252),
        guess => bail!("neither UTF-8 nor, it seems, Windows-1252; say which, as with --encoding {}", guess.name()),
    }
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| anyhow::anyhow!("not UTF-8, as the rest of the input is"))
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
pub(super) struct Sifted<R, F>(pub(super) R, pub(super) F);

impl<R: Read, F: FnMut(u8) -> io::Result<Option<u8>>> Read for Sifted<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (read, mut kept) = (self.0.read(buffer)?, 0);
            for at in 0..read {
                if let Some(byte) = self.1(buffer[at])? {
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
