//! What the members agree on, and the commands that change it.
//!
//! Every member applies every command, so everything here must be deterministic. A command says what it was based
//! on, and does nothing if that has changed. So it is harmless to propose a command twice, or late.
//!
//! The types here are stored in the control file. A struct is frozen, and an enum grows only at its end.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use filbert_protocol::{Data, IndexSpec, MemberId, Name, PartitionId, Schema};
use filbert_query::Schemas;
use serde::{Deserialize, Serialize};

use super::{
    DiskState, Holding, Members, Start, WithoutParts,
    assignment::{Amendment, Assignment, Epoch, Holder},
    balance::Shift,
    configure::{Live, MemberConfig},
    given_up::GivenUp,
};
use crate::{
    features::Capabilities,
    reconcile::Key,
    settings::{
        Layer,
        persistence::{Policy, Rules},
    },
};

/// Each catalog costs every keeper a few tasks, and every owner a cache.
pub const MAX_CATALOGS: usize = 256;

/// The catalog in which members keep what they know of remotes. No user's catalog has an empty name.
pub const REGISTRY: Name = Name::new_static("");

/// Counts the commands applied to the state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Revision(pub u64);

/// One unbroken stay of a member in the cluster. The table names sessions, and not members, so that
/// the empty memory of a member that has restarted is never taken for a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SessionId {
    pub member: MemberId,
    pub opened: Revision,
}

/// What a member tells the cluster of its configuration.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    pub address: String,
    /// The address for clients without TLS.
    pub plain_address: Option<String>,
    pub durable: bool,
    pub capabilities: Capabilities,
    /// The settings that the member was started with.
    pub settings: Layer,
    pub config: MemberConfig,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub profile: Profile,
    pub start: Start,
    /// A member without a data directory is forgotten when its session ends.
    pub session: Option<Session>,
    /// The last session, while its places are kept for the member's return under `rebalance.delay`.
    pub awaited: Option<SessionId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    pub id: SessionId,
    pub leaving: bool,
    pub disk: DiskState,
}

/// What all keepers of a catalog must agree on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charter {
    pub key: Key,
    /// The latest purge of tombstones.
    pub purge: Purge,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Purge {
    /// Rises with each purge. It is taken from the clock, so it goes on rising in a cluster founded anew.
    pub number: u64,
    /// The time of the latest tombstone purged so far.
    pub horizon: u64,
}

/// All that the members agree on.
///
/// The derived encoding covers the frozen fields only. `encoding.rs` wraps it, and says how to add a field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct ClusterState {
    pub revision: Revision,
    pub members: BTreeMap<MemberId, Member>,
    /// The ids that have been removed, and may not come back.
    pub retired: Members,
    /// The revision at which a session last opened, ended or began to leave.
    pub roster: Revision,
    /// The revision at which the table got its targets, or of a later purge. `None` once the roster has changed,
    /// until the leader has placed the partitions again.
    pub placement: Option<Revision>,
    /// One row for each partition.
    pub table: Vec<Assignment>,
    pub catalogs: BTreeMap<Name, Charter>,
    pub schemas: Schemas,
    /// Each map's indexes.
    pub indexes: BTreeMap<Name, Vec<IndexSpec>>,
    pub live: Live,
    /// The rules for what persists. They are remembered even after the members that stated them have gone.
    pub persistence: BTreeSet<Rules>,
    pub losses_accepted: u64,
    /// How often a lost partition came back from disk.
    pub restorations: u64,
    /// Raft's voters: one set, or two during a change.
    pub voters: Vec<Members>,
    #[serde(skip)]
    pub(super) given_up: GivenUp,
    /// The members that an operator has removed and not let in again, each with whether lost partitions had waited for it.
    #[serde(skip)]
    pub(super) barred: BTreeMap<MemberId, bool>,
    #[serde(skip)]
    pub broken_links: BrokenLinks,
    /// The configuration of each JCache cache, by the name of its map.
    #[serde(skip)]
    pub caches: BTreeMap<Name, Data>,
    /// The definition of each SQL mapping, which only the SQL engine reads.
    #[serde(skip)]
    pub mappings: BTreeMap<Name, Data>,
}

/// Pairs of sessions that cannot reach each other, the lower first.
pub type BrokenLinks = BTreeSet<(SessionId, SessionId)>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    /// Opens a session, unless the member has one.
    Open {
        member: MemberId,
        start: Start,
        profile: Box<Profile>,
        holdings: Vec<(PartitionId, Holding)>,
    },
    /// Asks for the session's partitions and vote to be moved elsewhere.
    Leave(SessionId),
    /// Ends a session whose member has stopped serving.
    Close(SessionId),
    /// Ends sessions whose leases have run out. It counts only in the term whose leader saw that,
    /// since another leader may have renewed them.
    Expire {
        sessions: Vec<SessionId>,
        term: u64,
    },
    /// Says where each partition should be, given this roster.
    Place {
        roster: Revision,
        targets: Vec<Vec<SessionId>>,
    },
    /// Primaries' changes to their own partitions.
    Amend(Vec<(PartitionId, Amendment)>),
    /// Goes on without the holders of the partitions that are lost.
    AcceptLoss,
    /// Forgets a member that has no session.
    Retire(MemberId),
    /// Makes every member a keeper of this catalog.
    AddCatalog(Name, Key),
    /// Begins a new round of the catalog, if the keepers are still those who vouched for the purge.
    Purge {
        catalog: Name,
        placement: Revision,
        purge: Purge,
    },
    /// `Refound`, as a log of format 1 has it.
    RefoundInFormat1(Box<WithoutParts>),
    AddSchema(Schema),
    AddIndex(Name, IndexSpec),
    DropIndexes(Name),
    /// Changes nothing. A member that has applied this has also applied every earlier command.
    CatchUp,
    /// Stops keeping the places of a session whose member has not returned in time.
    GiveUp(SessionId),
    /// Reports the state of a session's disk. A session whose disk is failing is given no partitions.
    Disk(SessionId, DiskState),
    /// Replaces the live settings, if these are the next version of them.
    Configure(Live),
    /// Moves partitions for their load, if the placement is still this one.
    Shift {
        placement: Revision,
        shifts: Vec<Shift>,
    },
    /// Brings every partition up to this epoch, for the fencing tokens of a cluster that is restored from a backup.
    RaiseEpochs(Epoch),
    /// Begins a recovered cluster with what the old one last knew.
    Refound(Box<ClusterState>),
    /// Retires a member, and keeps it from returning under a new id.
    Remove(MemberId),
    /// Lets a member that was removed return under a new id.
    Admit(MemberId),
    /// Makes a session's lease longer, for a member that is far from the others.
    Stretch(SessionId, Duration),
    /// Like `Expire`, but only their read leases have run out. So it counts only if backups can fence them off.
    Depose {
        sessions: Vec<SessionId>,
        term: u64,
    },
    /// Says which live members cannot reach each other.
    Sever(BrokenLinks),
    /// Defines a cache, unless it exists.
    AddCache(Name, Data),
    DropCache(Name),
    /// Defines a SQL mapping, in the place of any with that name.
    SetMapping(Name, Data),
    DropMapping(Name),
}

impl Profile {
    /// Whether the member may hold partitions. Once persistence is asked for, that takes a disk, since any
    /// partition may get a structure that persists.
    pub fn can_host(&self, policy: &Policy) -> bool {
        !self.config.lite && (self.durable || !policy.needs_disks)
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&std::mem::discriminant(self), f)
    }
}

impl Default for ClusterState {
    fn default() -> Self {
        Self {
            revision: Revision::default(),
            members: BTreeMap::new(),
            retired: Members::new(),
            roster: Revision::default(),
            placement: None,
            table: vec![Assignment::default(); PartitionId::COUNT],
            catalogs: BTreeMap::new(),
            schemas: Schemas::default(),
            indexes: BTreeMap::new(),
            live: Live::default(),
            persistence: BTreeSet::new(),
            losses_accepted: 0,
            restorations: 0,
            voters: Vec::new(),
            given_up: GivenUp::default(),
            barred: BTreeMap::new(),
            broken_links: BrokenLinks::new(),
            caches: BTreeMap::new(),
            mappings: BTreeMap::new(),
        }
    }
}

impl ClusterState {
    pub fn assignment(&self, partition: PartitionId) -> &Assignment {
        &self.table[partition.index()]
    }

    pub fn sessions(&self) -> impl Iterator<Item = (&Session, &Profile)> {
        self.members.values().filter_map(|member| Some((member.session.as_ref()?, &member.profile)))
    }

    /// The sessions that may be given partitions.
    pub fn hosts(&self) -> impl Iterator<Item = (SessionId, &Profile)> {
        let policy = self.policy();
        let staying = self.sessions().filter(|(session, _)| !session.leaving && session.disk != DiskState::Failing);
        staying.filter(move |(_, profile)| profile.can_host(&policy)).map(|(session, profile)| (session.id, profile))
    }

    /// The sum of the partitions' epochs, which rises with each new primary.
    pub fn epochs(&self) -> u64 {
        self.table.iter().map(|assignment| u64::from(assignment.epoch.0)).sum()
    }

    pub fn session_of(&self, member: MemberId) -> Option<&Session> {
        self.members.get(&member)?.session.as_ref()
    }

    /// The member's session, if it was opened by this start of the member.
    pub fn session_of_start(&self, member: MemberId, start: Start) -> Option<SessionId> {
        Some(self.members.get(&member).filter(|known| known.start == start)?.session.as_ref()?.id)
    }

    pub fn is_live(&self, session: SessionId) -> bool {
        self.session_of(session.member).is_some_and(|live| live.id == session)
    }

    pub fn is_voter(&self, member: MemberId) -> bool {
        self.voters.iter().any(|voters| voters.contains(&member))
    }

    /// The most backups that any live member asks for, so that the setting can change in a rolling restart.
    pub fn backups(&self) -> usize {
        self.sessions().map(|(_, profile)| profile.config.backups as usize).max().unwrap_or(0)
    }

    /// The members that keep catalogs, which is all but the witnesses.
    pub fn keepers(&self) -> impl Iterator<Item = (MemberId, &Member)> {
        self.members.iter().filter(|(_, member)| !member.profile.is_witness()).map(|(&id, member)| (id, member))
    }

    /// Whether every partition that these sessions lead has a backup on some other.
    pub fn can_fence(&self, sessions: &[SessionId]) -> bool {
        let mut led = self.table.iter().filter(|row| row.primary.is_some_and(|seat| sessions.contains(&seat.session)));
        led.all(|row| row.backups.iter().any(|seat| !sessions.contains(&seat.session)))
    }

    /// Whether the cluster knows a later or different start of this member, or has removed it.
    pub fn disowns(&self, member: MemberId, start: Start) -> bool {
        self.retired.contains(&member) || self.members.get(&member).is_some_and(|known| known.start.outdates(start))
    }

    /// Whether a member that was removed must stay out. One that may have the last copy of a lost partition need not.
    pub fn bars(&self, member: MemberId) -> bool {
        self.barred.get(&member).is_some_and(|&was_holder| !(was_holder && self.table.iter().any(Assignment::is_lost)))
    }

    pub fn has_room_for(&self, catalog: &Name) -> bool {
        *catalog == REGISTRY || self.catalogs.keys().filter(|&name| *name != REGISTRY).count() < MAX_CATALOGS
    }

    /// Whether another start of this member has a session at another address.
    pub fn has_elsewhere(&self, member: MemberId, start: Start, address: &str) -> bool {
        let is_other = |known: &Member| known.start != start && known.profile.address != address;
        self.members.get(&member).is_some_and(|known| known.session.is_some() && is_other(known))
    }

    /// Applies a command from an entry of this Raft term.
    pub fn apply(&mut self, command: Command, term: u64) {
        self.revision.0 = self.revision.0.saturating_add(1);
        match command {
            Command::Open { member, start, profile, holdings } => self.open(member, start, *profile, holdings),
            Command::Leave(id) => self.leave(id),
            Command::Close(session) => self.end(&[session]),
            Command::Expire { sessions, term: seen_in } if seen_in == term => self.end(&sessions),
            Command::Place { roster, targets } if roster == self.roster => self.place(targets),
            Command::Depose { sessions, term: seen_in } if seen_in == term && self.can_fence(&sessions) => {
                self.end(&sessions);
            }
            Command::Expire { .. } | Command::Depose { .. } | Command::Place { .. } => {}
            Command::Sever(links) => {
                self.broken_links = links;
                self.roster_changed();
            }
            Command::Amend(amendments) => {
                amendments.into_iter().for_each(|(partition, change)| self.table[partition.index()].amend(change));
            }
            Command::AcceptLoss => self.accept_losses(),
            Command::Retire(member) => self.retire(member),
            Command::Remove(member) => self.remove(member),
            Command::Admit(member) => _ = self.barred.remove(&member),
            Command::Stretch(session, lease) => self.stretch(session, lease),
            Command::AddCatalog(name, key) if self.has_room_for(&name) => {
                self.catalogs.entry(name).or_insert(Charter { key, purge: Purge::default() });
            }
            Command::Purge { catalog, placement, purge } if self.placement == Some(placement) => {
                self.catalogs.entry(catalog).and_modify(|charter| charter.purge = purge);
                self.placement = Some(self.revision);
            }
            Command::AddCatalog(..) | Command::Purge { .. } => {}
            Command::RefoundInFormat1(old) => self.refound(old.0),
            Command::Refound(old) => self.refound(*old),
            Command::AddSchema(schema) => self.add_schema(schema),
            Command::AddIndex(map, index) => self.add_index(map, index),
            Command::DropIndexes(map) => _ = self.indexes.remove(&map),
            Command::AddCache(map, config) => self.add_cache(map, config),
            Command::DropCache(map) => _ = self.caches.remove(&map),
            Command::SetMapping(name, mapping) => self.set_mapping(name, mapping),
            Command::DropMapping(name) => _ = self.mappings.remove(&name),
            Command::CatchUp => {}
            Command::GiveUp(session) => self.give_up(session),
            Command::Disk(session, disk) => self.note_disk(session, disk),
            Command::Configure(live) => self.configure(live),
            Command::Shift { placement, shifts } => self.shift(placement, shifts),
            Command::RaiseEpochs(epoch) => self.raise_epochs(epoch),
        }
        // Targets from an older roster could drop a copy that is about to be needed.
        if self.placement.is_some() {
            self.table.iter_mut().for_each(|assignment| assignment.advance(self.revision));
        }
    }

    fn open(&mut self, member: MemberId, start: Start, profile: Profile, holdings: Vec<(PartitionId, Holding)>) {
        if self.session_of(member).is_some() || self.disowns(member, start) || self.objection_to(&profile).is_some() {
            return;
        }
        let id = SessionId { member, opened: self.revision };
        let address = profile.address.clone();
        let session = Some(Session { id, leaving: false, disk: DiskState::Sound });
        self.members.insert(member, Member { profile, start, session, awaited: None });
        self.apply_settings();
        holdings.into_iter().for_each(|(partition, holding)| self.table[partition.index()].offer(id, holding));
        // A holder that has not restarted still has its copies in memory. A restart, or a new member at the
        // holder's address, shows that those copies are gone.
        self.restore_from_memory(id, start);
        self.end_losses(|holder| holder.address == address);
        self.roster_changed();
    }

    fn leave(&mut self, id: SessionId) {
        let session = self.members.get_mut(&id.member).and_then(|member| member.session.as_mut());
        if let Some(session) = session.filter(|session| session.id == id && !session.leaving) {
            session.leaving = true;
            self.keep_places_of(id);
            self.roster_changed();
        }
    }

    fn note_disk(&mut self, id: SessionId, disk: DiskState) {
        let session = self.members.get_mut(&id.member).and_then(|member| member.session.as_mut());
        if let Some(session) = session.filter(|session| session.id == id)
            && [std::mem::replace(&mut session.disk, disk), disk].contains(&DiskState::Failing)
        {
            self.roster_changed();
        }
    }

    fn keep_places_of(&mut self, session: SessionId) {
        let expected =
            |member: &&mut Member| member.profile.durable && !member.profile.config.rebalance_delay.is_zero();
        if let Some(member) = self.members.get_mut(&session.member).filter(expected)
            && self.table.iter_mut().map(|row| row.keep_place_of(session)).filter(|&kept| kept).count() > 0
        {
            member.awaited = Some(session);
        }
    }

    fn give_up(&mut self, session: SessionId) {
        let member = self.members.get_mut(&session.member);
        if member.and_then(|member| member.awaited.take_if(|awaited| *awaited == session)).is_some() {
            self.roster_changed();
        }
    }

    pub(super) fn awaits(&self, member: MemberId) -> bool {
        self.members.get(&member).is_some_and(|member| member.awaited.is_some())
    }

    fn end(&mut self, sessions: &[SessionId]) {
        let mut ended = BTreeMap::new();
        for &session in sessions {
            if self.is_live(session) {
                self.keep_places_of(session);
            }
            if self.is_live(session)
                && let Some(mut member) = self.members.remove(&session.member)
            {
                let address = member.profile.address.clone();
                ended.insert(session, Holder { member: session.member, start: member.start, address });
                member.session = None;
                self.live.members.retain(|&id, _| member.profile.durable || id != session.member);
                self.members.extend(member.profile.durable.then_some((session.member, member)));
            }
        }
        if !ended.is_empty() {
            self.table.iter_mut().for_each(|assignment| assignment.unseat(&ended));
            self.broken_links.retain(|(one, other)| !ended.contains_key(one) && !ended.contains_key(other));
            self.roster_changed();
        }
    }

    fn place(&mut self, targets: Vec<Vec<SessionId>>) {
        if self.placement.is_some() {
            return;
        }
        let awaited = Members::from_iter(self.members.keys().copied().filter(|&member| self.awaits(member)));
        let copies = self.backups() + 1;
        let hosts = Vec::from_iter(self.hosts().map(|(session, _)| session));
        for (assignment, target) in self.table.iter_mut().zip(targets) {
            assignment.vacancies.retain(|member| awaited.contains(member) && target.len() < copies);
            if target != assignment.target || !assignment.home.iter().all(|session| hosts.contains(session)) {
                assignment.home.clear();
            }
            assignment.target = target;
        }
        self.placement = Some(self.revision);
        if self.sessions().next().is_some() && self.sessions().all(|(_, profile)| profile.config.reset_on_loss) {
            self.end_losses(|_| true);
        }
    }

    fn retire(&mut self, member: MemberId) {
        if self.session_of(member).is_none() {
            self.members.remove(&member);
            self.retired.insert(member);
            self.live.members.remove(&member);
            self.apply_settings();
            self.end_losses(|holder| holder.member == member);
            self.roster_changed();
        }
    }

    fn remove(&mut self, member: MemberId) {
        if self.session_of(member).is_none() {
            let is_holder = self.table.iter().flat_map(|row| &row.holders).any(|holder| holder.member == member);
            self.barred.entry(member).or_insert(is_holder);
            self.retire(member);
        }
    }

    fn refound(&mut self, old: Self) {
        if self.members.is_empty() && old.table.len() == PartitionId::COUNT {
            // The old cluster may have got further than any survivor saw. No revision or epoch may be used twice.
            let revision = Revision(old.revision.0.saturating_add(10_000));
            *self = Self { revision, voters: std::mem::take(&mut self.voters), ..old };
            self.end(&Vec::from_iter(self.sessions().map(|(session, _)| session.id)));
            self.table.iter_mut().for_each(Assignment::skip_epochs);
        }
    }

    fn raise_epochs(&mut self, epoch: Epoch) {
        // To its copies this is like a hand-over from the primary to itself.
        self.table.iter_mut().for_each(|row| row.epoch = row.epoch.max(epoch));
    }

    pub(super) fn roster_changed(&mut self) {
        self.roster = self.revision;
        self.placement = None;
    }
}

#[cfg(test)]
pub(super) mod tests;
