//! A client that sends whatever bytes it likes.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use bytes::BytesMut;
use filbert_protocol::{
    Reply, Request, Result,
    wire::{Call, Correlation, Credentials, Decoder, Login, Message, PREAMBLE, Push},
};

use super::{DEADLINE, PASSWORD};

/// One connection to a member.
pub struct Raw {
    /// For what the methods do not cover.
    pub socket: TcpStream,
    input: BytesMut,
    decoder: Decoder,
}

/// A call as a client sends it.
pub fn bytes_of(call: &Call) -> BytesMut {
    let mut out = BytesMut::new();
    call.write(&mut out, Correlation(1));
    out
}

/// A frame that claims any length, whatever its payload.
pub fn frame(length: usize, flags: u16, payload: &[u8]) -> Vec<u8> {
    [&(length as u32 + 6).to_le_bytes()[..], &flags.to_le_bytes(), payload].concat()
}

impl Raw {
    /// It has sent nothing.
    pub fn dial(address: &str) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        socket.set_nodelay(true).unwrap();
        Self { socket, input: BytesMut::new(), decoder: Decoder::default() }
    }

    /// Connects and authenticates.
    pub fn log_in(address: &str, user: Option<&str>) -> Result<Self> {
        Self::log_in_with(address, user.map(|user| Login { user: user.into(), password: PASSWORD.into() }), true)
    }

    /// The same, as one of Hazelcast's own clients.
    pub fn stock(address: &str) -> Self {
        Self::log_in_with(address, None, false).unwrap()
    }

    fn log_in_with(address: &str, login: Option<Login>, extensions: bool) -> Result<Self> {
        let mut raw = Self::dial(address);
        let credentials =
            Credentials { cluster_name: "dev".into(), client: Default::default(), is_worker: false, extensions, login };
        raw.send(&[&PREAMBLE[..], &bytes_of(&Call::Authenticate(credentials))].concat());
        raw.receive().ok_or_else(|| filbert::Error::unavailable("closed"))?.welcome().map(|_| raw)
    }

    /// The member may have closed the connection.
    pub fn send(&mut self, bytes: &[u8]) {
        let _ = self.socket.write_all(bytes);
    }

    /// The next reply, or `None` once the member has closed the connection.
    pub fn receive(&mut self) -> Option<Message> {
        std::iter::from_fn(|| self.next_message()).find(|message| !message.is_push())
    }

    /// The next view or event, likewise.
    pub fn next_push(&mut self) -> Option<Push> {
        std::iter::from_fn(|| self.next_message()).filter(Message::is_push).find_map(|message| message.push().unwrap())
    }

    fn next_message(&mut self) -> Option<Message> {
        loop {
            if let Some(message) = self.decoder.next(&mut self.input, usize::MAX).unwrap() {
                return Some(message);
            }
            let mut buffer = [0; 16 << 10];
            match self.socket.read(&mut buffer) {
                Ok(0) => return None,
                Ok(length) => self.input.extend_from_slice(&buffer[..length]),
                Err(error) if error.kind() == std::io::ErrorKind::ConnectionReset => return None,
                Err(error) => panic!("{error}"),
            }
        }
    }

    /// Sends a request, and waits for its reply.
    pub fn ask(&mut self, request: Request) -> Result<Reply> {
        let shape = request.form().reply;
        self.send(&bytes_of(&Call::Request(request)));
        self.receive().expect("the connection was closed").reply(shape)
    }
}
