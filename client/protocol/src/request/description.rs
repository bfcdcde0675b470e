//! Everything that routing, permissions and retries need to know about a request.
//!
//! Each operation has exactly one arm in a `describe` function beside its enum. Those matches may have no
//! wildcard, so a new operation does not compile until it is described. An arm begins with
//! [`Description::read`] or [`Description::write`], and then names whatever is unusual about the operation.
//!
//! A description only borrows from its request, and is always inlined. A caller that reads one field
//! therefore pays for that field alone: a key is not hashed until someone asks for the partition.

use std::time::Duration;

use serde::Deserialize;

use super::{FOREVER, Payload};
use crate::{Data, Kind, Name, PartitionId, Schema, Section, Structure, Thread};

/// The properties of one request.
#[derive(Clone, Copy, Debug)]
pub struct Description<'a> {
    /// Where the request is served.
    pub route: Route<'a>,
    /// The role that its user needs.
    pub access: Access<'a>,
    /// Whether it writes, and whether it may be sent twice.
    pub retry: RetryPolicy,
    /// How long it asks to wait for another caller.
    pub wait: Duration,
    /// How much work it is, by which a member limits a connection's unanswered requests.
    pub cost: Cost,
    /// The kind and name of the structure that it concerns.
    pub structure: Option<(Kind, &'a Name)>,
    /// Its keys, items or names, whose sizes are limited.
    pub payload: Payload<'a>,
    /// The thread that writes to the payload's key, if another thread's lock on that key holds the write up.
    pub writer: Option<&'a Thread>,
    /// Whether the control plane refuses it at once on a member that has no lease yet.
    pub needs_leader: bool,
    /// Whether it may write to the reserve of a full disk. Otherwise a full disk would take a lock from its
    /// holder, or keep the lock from being given back.
    pub may_use_disk_reserve: bool,
}

/// Where a request is served.
#[derive(Clone, Copy, Debug)]
pub enum Route<'a> {
    /// By the partition of this key.
    Key(&'a Data),
    /// By the partition of this name, which holds the whole structure.
    Name(&'a Name),
    /// By this partition.
    Partition(PartitionId),
    /// By the partitions of the payload's keys or items, each of which gets its own part.
    Batch(Merge),
    /// By all partitions.
    EveryPartition(Merge),
    /// By the member that receives it, through the service of this family.
    Service(Family),
    /// The same for [`Family::Work`], where that is quickest at the primary of this key.
    Work(&'a Data),
}

/// How the replies of several partitions become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    /// Every partition answers that it is done.
    Done,
    /// True if any partition's flag is.
    Any,
    /// True if every partition's flag is.
    All,
    /// The sum of the counts.
    Sum,
    /// The values of all partitions.
    Values,
    /// The entries of all partitions.
    Entries,
}

/// A family of requests. A member has one service for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    /// Whatever the partitions serve, singly or together.
    Data,
    /// Catalogs, and the maps that stand for them.
    Catalog,
    /// Queries, with the indexes and schemas that they use.
    Query,
    /// The list of structures and held locks.
    Directory,
    /// Status, settings, load and membership.
    Administration,
    /// The steps of a backup or restore that concern no single partition.
    Backup,
    /// Whatever depends on its caller: the user's own code, an application's configuration, and transactions.
    Work,
    /// SQL statements.
    Sql,
}

/// What a user may do. Each role includes the ones before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Nothing.
    #[default]
    None,
    /// Read.
    ReadOnly,
    /// Read and write.
    ReadWrite,
    /// Also configure and repair.
    Admin,
}

/// The role that a request needs, and what for.
#[derive(Clone, Copy, Debug)]
pub enum Access<'a> {
    /// Any user who has logged in. A listing in the reply is filtered by the user's roles.
    Anyone,
    /// This role for the request's structure, or for the cluster if the request concerns no structure.
    Role(Role),
    /// The admin role for this structure.
    AdminOf(&'a Structure),
    /// The admin role for every structure, with no exception by name or pattern.
    AdminOfAll,
    /// Write access to this `@group`, since whoever can end a tenancy can free all that it holds.
    Group(&'a Name),
    /// Read access to these structures. Only the ones that the user may also write are created.
    Create(&'a [Structure]),
    /// Write access to this structure, and to its group if tenancies hold it.
    Destroy(&'a Structure),
    /// Write access to any structure, unless the cluster already knows these schemas.
    Schemas(&'a [Schema]),
    /// The admin role for all that this section may reach. A user who may only write can still add its indexes.
    Section(&'a Section),
}

/// What may be done with a request whose reply was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryPolicy {
    /// It changes nothing that a caller sees, so it may be sent again and its outcome is never in doubt.
    Read,
    /// It writes, but sending it again does no harm.
    Idempotent,
    /// It must not be sent again, and the caller is told that its outcome is unknown.
    AtMostOnce,
}

/// How much work a request is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    /// In proportion to its own size.
    Small,
    /// It searches a map.
    Query,
    /// It fans out to every partition or every member.
    FanOut,
}

impl<'a> Description<'a> {
    /// An operation that read-only users may run, and that may always be sent again.
    #[inline(always)]
    pub(super) fn read(route: Route<'a>) -> Self {
        Self {
            route,
            access: Access::Role(Role::ReadOnly),
            retry: RetryPolicy::Read,
            wait: Duration::ZERO,
            cost: if matches!(route, Route::EveryPartition(_)) { Cost::FanOut } else { Cost::Small },
            structure: None,
            payload: Payload::None,
            writer: None,
            needs_leader: false,
            may_use_disk_reserve: false,
        }
    }

    /// An operation that needs write access, and is sent at most once.
    #[inline(always)]
    pub(super) fn write(route: Route<'a>) -> Self {
        Self { access: Access::Role(Role::ReadWrite), retry: RetryPolicy::AtMostOnce, ..Self::read(route) }
    }

    #[inline(always)]
    pub(super) fn idempotent(self) -> Self {
        Self { retry: RetryPolicy::Idempotent, ..self }
    }

    #[inline(always)]
    pub(super) fn access(self, access: Access<'a>) -> Self {
        Self { access, ..self }
    }

    #[inline(always)]
    pub(super) fn admin_only(self) -> Self {
        self.access(Access::Role(Role::Admin))
    }

    #[inline(always)]
    pub(super) fn waiting(self, wait: Duration) -> Self {
        Self { wait: wait.min(FOREVER), ..self }
    }

    #[inline(always)]
    pub(super) fn fanning_out(self) -> Self {
        Self { cost: Cost::FanOut, ..self }
    }

    #[inline(always)]
    pub(super) fn carrying(self, payload: Payload<'a>) -> Self {
        Self { payload, ..self }
    }

    #[inline(always)]
    pub(super) fn by(self, writer: &'a Thread) -> Self {
        Self { writer: Some(writer), ..self }
    }

    #[inline(always)]
    pub(super) fn needing_leader(self) -> Self {
        Self { needs_leader: true, ..self }
    }

    #[inline(always)]
    pub(super) fn using_disk_reserve(self) -> Self {
        Self { may_use_disk_reserve: true, ..self }
    }

    /// Names the structure, and adds what follows from that name whatever the operation.
    #[inline(always)]
    pub(super) fn on(mut self, kind: Kind, name: &'a Name) -> Self {
        if Structure::is_catalog(kind, name) {
            self.route = Route::Service(Family::Catalog);
        }
        // A stock client lists each structure that it opens, even one that does not persist.
        self.may_use_disk_reserve |= kind == Kind::Set && *name == Structure::DIRECTORY;
        Self { structure: Some((kind, name)), ..self }
    }

    /// The key and its writer, if another thread's lock on the key holds the operation up.
    #[inline(always)]
    pub(super) fn guarded(self) -> Option<(&'a Data, &'a Thread)> {
        self.payload.key().zip(self.writer)
    }
}
