//! The bytes that a connection has taken from its outbox, and is writing.

use std::{collections::VecDeque, io::IoSlice};

use bytes::{Buf, Bytes, BytesMut};

/// Some parts that are shared with others, and then the connection's own buffer.
#[derive(Default)]
pub(super) struct Output {
    parts: VecDeque<Bytes>,
    pub(super) buffer: BytesMut,
}

impl Output {
    /// How many parts go in one system call.
    pub(super) const MAX_PARTS: usize = 32;

    /// Appends bytes without copying them.
    pub(super) fn share(&mut self, bytes: Bytes) {
        self.parts.extend([self.buffer.split().freeze(), bytes].into_iter().filter(|part| !part.is_empty()));
    }

    pub(super) fn parts(&self) -> usize {
        self.parts.len()
    }
}

impl Buf for Output {
    #[inline]
    fn remaining(&self) -> usize {
        self.parts.iter().map(Bytes::len).sum::<usize>() + self.buffer.len()
    }

    #[inline]
    fn chunk(&self) -> &[u8] {
        self.parts.front().map_or(&self.buffer, |part| part)
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        let chunks = self.parts.iter().map(|part| &part[..]).chain([&self.buffer[..]]).filter(|it| !it.is_empty());
        slices.iter_mut().zip(chunks).map(|(slice, chunk)| *slice = IoSlice::new(chunk)).count()
    }

    #[inline]
    fn advance(&mut self, mut count: usize) {
        while let Some(part) = self.parts.pop_front_if(|part| part.len() <= count) {
            count -= part.len();
        }
        match self.parts.front_mut() {
            Some(part) => part.advance(count),
            // This way the buffer is used from its start again.
            None if count == self.buffer.len() => self.buffer.clear(),
            None => self.buffer.advance(count),
        }
    }
}
