//! The Hazelcast Open Binary Client Protocol 2.x, and Filbert's extensions to it.
//!
//! A client sends [`PREAMBLE`] and then messages, each a run of frames. The first frame holds the
//! message type, a correlation id and the parameters of fixed size; the others follow in frames of
//! their own. A [`Decoder`] cuts the stream into [`Message`]s. A member reads each as a [`Call`];
//! a client reads each as a reply, an error or a [`Push`].
//!
//! Extension messages use services from 200 up, which Hazelcast leaves free. Each side announces
//! them at authentication, and neither sends one to a party that did not.

mod cache;
mod call;
mod configure;
mod connect;
mod error;
mod frame;
mod job;
mod json;
mod listen;
mod messages;
mod param;
mod push;
mod query;
mod reply;
mod request;
mod shapes;
mod sql;
mod stream;
mod table;
#[cfg(test)]
mod tests;
mod transaction;

pub use cache::CacheConfig;
pub use call::{Call, Fact};
pub use configure::{Eviction, Limit};
pub use connect::{Credentials, Login, Welcome};
pub use error::write_error;
pub use frame::{Correlation, Decoder, MAX_MESSAGE, Message, ReplyTo};
pub use push::Push;
pub use reply::Shape;
pub use stream::ReplyStream;
pub use table::Form;

/// The first bytes of a client's connection.
pub const PREAMBLE: &[u8; 3] = b"CP2";

/// The first bytes of a connection from one of Hazelcast's own members.
pub const HAZELCAST_MEMBER_PREAMBLE: &[u8; 3] = b"HZC";
