//! Entry points for the fuzzers, which feed bytes to the frames and the handshake.

use bytes::BytesMut;
use futures_util::FutureExt;

use super::{Greeting, Hello, frame, handshake};
use crate::fuzzing::decode;

/// How the stream is cut into reads must make no difference.
pub(crate) fn frames(bytes: &[u8]) {
    let read = |size: usize| {
        let mut input = BytesMut::new();
        let mut frames = Vec::new();
        for chunk in bytes.chunks(size) {
            input.extend_from_slice(chunk);
            frames.extend(std::iter::from_fn(|| frame::take(&mut input).ok().flatten()));
        }
        frames
    };
    assert_eq!(read(5), read(usize::MAX));
}

pub(crate) fn handshake(bytes: &[u8]) {
    _ = handshake::receive::<Hello>(&mut &*bytes).now_or_never().expect("a slice never waits");
    _ = handshake::receive::<Greeting>(&mut &*bytes).now_or_never().expect("a slice never waits");
}

pub(crate) fn hello(bytes: &[u8]) {
    decode::<Hello>(bytes).iter().for_each(|hello| _ = hello.mismatch(&hello.info));
}

pub(crate) fn greeting(bytes: &[u8]) {
    _ = decode::<Greeting>(bytes).and_then(|greeting| greeting.info.cluster).map(|id| id.to_string());
}

pub(crate) fn pieces(bytes: &[u8]) {
    super::channel::fuzz(bytes);
}
