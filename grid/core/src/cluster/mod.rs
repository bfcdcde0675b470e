//! What the members agree on: who is in the cluster, and which of them holds each partition.
//!
//! [`ClusterState`] is the control plane's state machine, and a [`Command`] is one entry of its log. The leader's
//! decisions are pure functions of that state: [`placement`], the choice of [`voters`], and the [`balance`] of load.

mod assignment;
pub mod balance;
mod checkpoint;
pub mod configure;
pub mod definitions;
mod encoding;
mod features;
mod given_up;
mod holding;
pub mod lease;
mod loss;
mod persisting;
pub mod placement;
mod state;
pub mod voters;

use std::collections::BTreeSet;

pub use assignment::{Amendment, Assignment, Epoch, Holder, Seat};
pub use checkpoint::{Extent, Start};
pub use configure::MemberConfig;
pub use encoding::WithoutParts;
use filbert_protocol::MemberId;
pub use holding::{DiskState, Fidelity, Holding, Position, Sequence};
pub use state::{
    BrokenLinks, Charter, ClusterState, Command, MAX_CATALOGS, Member, Profile, Purge, REGISTRY, Revision, Session,
    SessionId,
};

pub type Members = BTreeSet<MemberId>;
