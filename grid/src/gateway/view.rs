//! The cluster as clients are told of it.
//!
//! A stock client connects to a new member only within a second or so. Until then it would send that member's writes to
//! any other, each by another way. So *its* view leaves partitions with their former owners while their new one is new.
//!
//! It also sends each key to the owner of its partition, even a catalog's key, which any member would take. At a
//! site that is cut off, most of its catalog writes would go to members that it cannot reach. So a member that has lost
//! its lease also has a *stranded* view, with only the members that it reaches, and itself in place of the rest.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use filbert_core::cluster::{ClusterState, SessionId};
use filbert_io::Host;
use filbert_protocol::{MemberId, MemberInfo, Owners, PartitionId, VERSIONS_PER_REVISION, Versioned};
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

use crate::{control::Cluster, data::catalogs::Catalogs, link::Links};

/// An election takes less than this.
const STRANDED_AFTER: Duration = Duration::from_secs(2);
/// By then a stock client has connected to a new member, and by then it goes by a new table.
const NEW_FOR: Duration = Duration::from_millis(2500);
const ARRIVING_FOR: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(250);

#[derive(Clone, Default, PartialEq)]
pub(crate) struct View {
    members: Versioned<Vec<MemberInfo>>,
    /// The same members, at their ports without TLS where they have those.
    plain_members: Versioned<Vec<MemberInfo>>,
    pub(super) owners: Versioned<Owners>,
    /// The sum of the partitions' epochs, which rises with each new primary.
    pub(super) epochs: u64,
    /// The partitions that are coming to this member or have just come, with the member that stock clients had for each.
    pub(super) arrivals: BTreeMap<PartitionId, MemberId>,
    /// This member has no lease, and reaches no quorum.
    pub(super) is_cut_off: bool,
    for_stock: Option<Box<View>>,
    stranded: Option<Box<View>>,
}

/// Keeps a view in step with the cluster's state.
struct Publisher {
    cluster: Arc<Cluster>,
    links: Arc<Links>,
    catalogs: Arc<Catalogs>,
    last_connected: Instant,
    /// When each live session was first seen here.
    first_seen: BTreeMap<SessionId, Instant>,
    /// By partition: the last member other than this one that stock clients were given, and until when.
    given: Vec<Option<(MemberId, Instant)>>,
    stock_owners: Vec<Option<MemberId>>,
}

impl View {
    /// The view changes only when clients would see a difference.
    pub(crate) fn publish(
        host: &Host,
        cluster: Arc<Cluster>,
        links: Arc<Links>,
        catalogs: Arc<Catalogs>,
    ) -> watch::Receiver<Arc<Self>> {
        let mut states = cluster.watch();
        let mut publisher = Publisher {
            cluster,
            links,
            catalogs,
            last_connected: Instant::now(),
            first_seen: BTreeMap::new(),
            given: vec![None; PartitionId::COUNT],
            stock_owners: vec![None; PartitionId::COUNT],
        };
        let state = states.borrow_and_update().clone();
        let mut last = publisher.view(&state);
        let mut version = Versioned::<()>::version_of(state.revision.0);
        let (sender, receiver) = watch::channel(Arc::new(last.clone().at(version)));
        host.spawn(async move {
            let mut changed = Instant::now();
            loop {
                if timeout(LOOK_EVERY, states.changed()).await.is_ok() {
                    changed = Instant::now();
                } else if changed.elapsed() > (NEW_FOR + ARRIVING_FOR) * 2
                    && !last.is_cut_off
                    && publisher.is_connected()
                {
                    continue;
                }
                let state = states.borrow_and_update().clone();
                let first = Versioned::<()>::version_of(state.revision.0);
                let last_version = first + VERSIONS_PER_REVISION - 1;
                let mut view = publisher.view(&state);
                // The last version is kept for the way back.
                view.stranded = view.stranded.filter(|_| version + 1 < last_version);
                if view != last {
                    if view != (Self { arrivals: view.arrivals.clone(), ..last }) {
                        version = (version + 1).clamp(first, last_version);
                    }
                    changed = Instant::now();
                    last = view;
                    sender.send_replace(Arc::new(last.clone().at(version)));
                }
            }
        });
        receiver
    }

    pub(super) fn for_stock_client(&self, routes_catalogs: bool) -> &Self {
        self.stranded.as_deref().filter(|_| routes_catalogs).or(self.for_stock.as_deref()).unwrap_or(self)
    }

    pub(super) fn is_stranded(&self) -> bool {
        self.stranded.is_some()
    }

    pub(super) fn members(&self, is_plain: bool) -> &Versioned<Vec<MemberInfo>> {
        if is_plain { &self.plain_members } else { &self.members }
    }

    fn at(mut self, version: u64) -> Self {
        let version = i32::try_from(version).unwrap_or(i32::MAX);
        [self.members.version, self.plain_members.version, self.owners.version] = [version; 3];
        let at = |view: Box<Self>| Box::new(view.at(version as u64));
        Self { for_stock: self.for_stock.map(at), stranded: self.stranded.map(at), ..self }
    }

    fn within(&self, reached: &BTreeSet<MemberId>, owners: &[Option<MemberId>], me: MemberId) -> Self {
        let narrow = |members: &Versioned<Vec<MemberInfo>>| {
            let kept = members.value.iter().filter(|member| reached.contains(&member.uuid.into()));
            let kept =
                kept.map(|member| MemberInfo { lite: member.lite && me != member.uuid.into(), ..member.clone() });
            unversioned(kept.collect())
        };
        let owners = owners.iter().map(|owner| owner.filter(|owner| reached.contains(owner)).or(Some(me)));
        Self {
            members: narrow(&self.members),
            plain_members: narrow(&self.plain_members),
            owners: table(owners),
            ..Self::default()
        }
    }
}

impl Publisher {
    fn is_connected(&mut self) -> bool {
        let is_connected = self.cluster.is_connected(&self.cluster.state());
        if is_connected {
            self.last_connected = Instant::now();
        }
        is_connected
    }

    /// Its versions are still to be set.
    fn view(&mut self, state: &ClusterState) -> View {
        let me = self.links.me();
        let primaries = Vec::from_iter(state.table.iter().map(|row| row.primary.map(|seat| seat.session.member)));
        let mut view = self.listing(state, &primaries);
        self.follow_owners(state, &view.members.value);

        // The .NET client takes the size of a table for the number of partitions. Any member can say that one is down.
        let listed = Vec::from_iter(view.members.value.iter().map(|member| MemberId::from(member.uuid)));
        let stand_in = listed.iter().copied().find(|&member| member == me).or(listed.first().copied());
        let whole = table(self.stock_owners.iter().map(|owner| owner.or(stand_in)));
        view.for_stock = Some(Box::new(View { owners: whole, ..view.clone() }));

        let is_coming = |partition: PartitionId| {
            let wanted = state.assignment(partition).target.first().map(|session| session.member);
            [wanted, primaries[partition.index()]].contains(&Some(me))
        };
        let arrivals = PartitionId::all().zip(&self.given).filter_map(|(partition, &given)| {
            let (former, _) =
                given.filter(|(former, until)| listed.contains(former) && until.elapsed() < ARRIVING_FOR)?;
            is_coming(partition).then_some((partition, former))
        });
        view.arrivals = arrivals.collect();

        if !self.is_connected() && self.last_connected.elapsed() > STRANDED_AFTER {
            let reached = BTreeSet::from_iter(self.links.neighbours.borrow().keys().copied().chain([me]));
            view.is_cut_off = state.voters.iter().any(|all| all.intersection(&reached).count() * 2 <= all.len());
            if !self.catalogs.names().is_empty() {
                view.stranded = Some(Box::new(view.within(&reached, &self.stock_owners, me)));
            }
        }
        view
    }

    fn follow_owners(&mut self, state: &ClusterState, listed: &[MemberInfo]) {
        let now = Instant::now();
        let me = self.links.me();
        let first_seen = |id| (id, self.first_seen.get(&id).copied().unwrap_or(now));
        self.first_seen = state.sessions().map(|(session, _)| first_seen(session.id)).collect();
        let is_listed = |member: &MemberId| listed.iter().any(|it| MemberId::from(it.uuid) == *member);
        let is_new = |session| self.first_seen.get(&session).is_none_or(|&seen| now - seen < NEW_FOR);
        for ((row, owner), given) in state.table.iter().zip(&mut self.stock_owners).zip(&mut self.given) {
            if let Some(other) = owner.filter(|&owner| owner != me) {
                *given = Some((other, now));
            }
            let former = owner.filter(is_listed).filter(|_| row.primary.is_some_and(|seat| is_new(seat.session)));
            *owner = former.or(row.primary.map(|seat| seat.session.member));
        }
    }

    fn listing(&self, state: &ClusterState, primaries: &[Option<MemberId>]) -> View {
        let own = self.links.own_info();
        // A leaving member drops out once it serves nothing, so that clients go before it does.
        let mut listed = Vec::from_iter(state.sessions().filter(|(session, profile)| {
            !profile.is_witness() && (!session.leaving || primaries.contains(&Some(session.id.member)))
        }));
        listed.sort_by_key(|(session, _)| session.id.opened);
        let mut members = Vec::from_iter(listed.into_iter().map(|(session, profile)| MemberInfo {
            uuid: session.id.member.into(),
            address: profile.address.clone(),
            lite: profile.config.lite,
        }));
        // A member that is not in the cluster still has its catalogs to offer.
        if !self.cluster.is_leaving() && members.iter().all(|member| MemberId::from(member.uuid) != own.member) {
            members.push(MemberInfo { uuid: own.member.into(), address: own.address.clone(), lite: true });
        }
        let plain = |member: &MemberInfo| {
            let address = match MemberId::from(member.uuid) {
                id if id == own.member => self.cluster.plain_address(),
                id => state.members.get(&id).and_then(|known| known.profile.plain_address.clone()),
            };
            MemberInfo { address: address.unwrap_or_else(|| member.address.clone()), ..member.clone() }
        };
        View {
            plain_members: unversioned(members.iter().map(plain).collect()),
            members: unversioned(members),
            owners: table(primaries.iter().copied()),
            epochs: state.epochs(),
            ..View::default()
        }
    }
}

/// From the owner of each partition in turn.
fn table(owners: impl Iterator<Item = Option<MemberId>>) -> Versioned<Owners> {
    let mut table = BTreeMap::<MemberId, Vec<PartitionId>>::new();
    for (partition, owner) in PartitionId::all().zip(owners) {
        owner.into_iter().for_each(|owner| table.entry(owner).or_default().push(partition));
    }
    unversioned(table.into_iter().map(|(member, partitions)| (member.into(), partitions)).collect())
}

fn unversioned<T>(value: T) -> Versioned<T> {
    Versioned { version: 0, value }
}
