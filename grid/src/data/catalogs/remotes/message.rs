//! What two clusters say to each other. A connection begins with a [`Hello`] and its answer, and then carries a channel.

use std::{borrow::Cow, collections::BTreeMap};

use filbert_catalog::{Step, Vouch};
use filbert_core::reconcile::Key;
use filbert_protocol::{Error, RemoteDirection, Schema};
use serde::{Deserialize, Serialize};

use crate::link::{ClusterId, channel::Resume};

/// The first bytes of a remote's connection.
pub(crate) const PREAMBLE: &[u8; 3] = b"FLR";

#[derive(Serialize, Deserialize)]
pub(crate) struct Hello {
    /// That of the cluster which is dialled.
    pub(crate) cluster_name: String,
    /// A user and a password.
    pub(crate) login: Option<(String, String)>,
    pub(crate) proposal: Proposal,
    pub(super) resume: Resume,
}

/// What the caller wants to share. It is the same on each connection of a session.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Proposal {
    pub(crate) catalog: String,
    pub(super) prefixes: Vec<String>,
    /// As the caller sees it.
    pub(crate) direction: RemoteDirection,
    pub(super) cluster: ClusterId,
    pub(super) is_durable: bool,
    /// What the caller calls this remote.
    pub(super) name: String,
    /// By a cluster's lineage, the last of its purges of this catalog that the caller has vouched for, under these prefixes.
    pub(super) vouched: BTreeMap<u64, u64>,
}

pub(crate) type Greeting = Result<Welcome, Error>;

#[derive(Serialize, Deserialize)]
pub(crate) struct Welcome {
    pub(super) lineage: u64,
    pub(super) is_durable: bool,
    /// The key under which the two compare. It is the callee's own, which then need not hash its entries again.
    pub(super) key: Key,
    /// The last of the caller's purges that the callee has vouched for.
    pub(super) vouched: u64,
    pub(super) resume: Resume,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum RemoteCall<'a> {
    /// A step of the pair, with those of its records' schemas and sites that have not been sent yet.
    Step { step: Step, schemas: Vec<Schema>, sites: Vec<String> },
    /// It is answered with what [`Pair::vouch`](filbert_catalog::Pair::vouch) gives.
    Vouch(Cow<'a, Vouch>),
}

#[test]
fn golden_bytes() {
    crate::golden::check::<Hello>("remote-hello");
    crate::golden::check::<Greeting>("remote-greeting");
    crate::golden::check::<RemoteCall<'static>>("remote-call");
}
