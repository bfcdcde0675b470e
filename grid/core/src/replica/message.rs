//! What a primary and its followers say to each other.
//!
//! The primary sends each [`Write`], and a follower answers with an [`Ack`]. Either may be lost with its link, so a
//! primary that hears nothing sends a [`Probe`]. A follower that the log cannot bring up to date gets [`Chunk`]s.

use std::sync::Arc;

use filbert_protocol::PartitionId;
use serde::{Deserialize, Serialize};

use super::replies::{Completion, Replies};
use crate::{
    cluster::{DiskState, Epoch, Position, Seat, Sequence},
    memory::Pressure,
    structures::Effect,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Write {
    pub position: Position,
    pub effects: Arc<[Effect]>,
    /// The reply, if the request had a ticket.
    pub completion: Option<Completion>,
    /// The primary has published the events of the writes up to this one.
    pub published: Sequence,
}

/// Asks a follower for an [`Ack`], and comes back in that. It travels behind the writes, so a follower that answers
/// with less than was `sent` has lost some.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    pub sent: Sequence,
    /// How often the primary had resent, so that one loss is not repaired twice.
    pub(super) resends: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Message {
    Write(Write),
    Probe(Epoch, Probe),
    Ack(Ack),
    /// Says what the next write would: the events up to this position have been published.
    Published(Position),
}

/// How far a follower has got. It also promises to take no more writes of an older epoch.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ack {
    pub epoch: Epoch,
    pub seat: Seat,
    pub position: Position,
    /// Every write up to this one that must be on the follower's disk is there.
    pub saved: Sequence,
    /// If not, the copy came from disk, and no log can bring it up to date.
    pub(super) is_exact: bool,
    pub disk: DiskState,
    pub memory: Pressure,
    /// It takes a whole copy only if that has a smaller footprint than this. An in-sync backup says nothing here.
    pub room: usize,
    /// The probe that this answers, if any.
    pub probe: Option<Probe>,
}

#[derive(Serialize, Deserialize)]
pub struct Envelope {
    pub partition: PartitionId,
    pub message: Message,
}

/// A part of a whole copy.
#[derive(Serialize, Deserialize)]
pub struct Chunk {
    pub partition: PartitionId,
    pub seat: Seat,
    /// The position of the whole copy.
    pub position: Position,
    /// What the whole copy takes on the primary.
    pub footprint: usize,
    pub index: u32,
    pub effects: Vec<Effect>,
    /// The last chunk has these, and no other.
    pub replies: Option<Box<Replies>>,
}
