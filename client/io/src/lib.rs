//! Filbert's connections, and the seams through which a member reaches the world.
//!
//! A connection's writers append to its [`Outbox`], and one task reads and writes it through a
//! [`BufferedSocket`]. That is the same for clients and members.
//!
//! With the feature `member` there are traits for the network, the disk, the clock and the scheduler. Each has one
//! real implementation here. A simulation puts its own in `Seams`, and the same member then runs from a seed. Timers
//! are the exception: they are tokio's, which a simulation controls already.
//!
//! This crate is a part of `filbert` and `filbert-client`, and may change in any release.

mod budget;
mod buffered;
mod cork;
#[cfg(feature = "member")]
mod member;
mod outbox;
mod output;
mod socket;
pub mod tls;

pub use budget::{Budget, Charge};
pub use buffered::BufferedSocket;
pub use cork::corked;
pub use filbert_protocol::Moment;
#[cfg(feature = "member")]
pub use member::*;
pub use outbox::{Outbox, Unencoded};
pub use socket::{Dialer, Socket, Tcp, check_address};
