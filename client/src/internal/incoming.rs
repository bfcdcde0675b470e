use bytes::BytesMut;
use filbert_protocol::{
    Error, Result,
    wire::{Decoder, Message},
};
use tokio::io::{AsyncRead, AsyncReadExt};

const READ_SIZE: usize = 64 << 10;

/// The messages that come in on a socket. Each call names the longest that it will take.
#[derive(Debug)]
pub struct Incoming<R> {
    socket: R,
    input: BytesMut,
    decoder: Decoder,
}

impl<R: AsyncRead + Unpin> Incoming<R> {
    /// Starts at a message's first byte.
    pub fn new(socket: R) -> Self {
        Self { socket, input: BytesMut::new(), decoder: Decoder::default() }
    }

    /// The next message.
    pub async fn next(&mut self, limit: usize) -> Result<Message> {
        loop {
            match self.buffered(limit)? {
                Some(message) => return Ok(message),
                None => self.fill().await?,
            }
        }
    }

    /// The next message, if it has been read whole.
    pub fn buffered(&mut self, limit: usize) -> Result<Option<Message>> {
        self.decoder.next(&mut self.input, limit)
    }

    /// Reads whatever has come.
    pub async fn fill(&mut self) -> Result<()> {
        if self.input.capacity() - self.input.len() < READ_SIZE / 16 {
            self.input.reserve(READ_SIZE);
        }
        match self.socket.read_buf(&mut self.input).await {
            Ok(0) => Err(Error::unavailable("the other side closed the connection")),
            Ok(_) => Ok(()),
            Err(error) => Err(Error::unavailable(error.to_string())),
        }
    }
}
