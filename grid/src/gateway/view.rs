//! The cluster as clients are told of it.
//!
//! A stock client sends each key to the owner of its partition, even a catalog's key, which any member would take. At a
//! site that is cut off, most of its catalog writes would go to members that it cannot reach. So a member that has lost
//! its lease also has a *stranded* view, with only the members that it reaches, and itself in place of the rest.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use filbert_io::Host;
use filbert_protocol::{MemberId, MemberInfo, Owners, PartitionId, Versioned};
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

use crate::{
    control::Cluster,
    data::catalogs::Catalogs,
    link::{Links, PeerInfo},
};

/// An election takes less than this.
const STRANDED_AFTER: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// Clients take only a higher version, and the state has no new revisions while there is no quorum. So each revision has
/// several versions.
const VERSIONS_PER_REVISION: u64 = 16;

pub(crate) struct View {
    members: Versioned<Vec<MemberInfo>>,
    /// The same members, at their ports without TLS where they have those.
    plain_members: Versioned<Vec<MemberInfo>>,
    pub(super) owners: Versioned<Owners>,
    /// The sum of the partitions' epochs, which rises with each new primary.
    pub(super) epochs: u64,
    stranded: Option<Box<View>>,
}

impl View {
    /// Keeps a view in step with the cluster's state. It changes only when clients would see a difference.
    pub(crate) fn publish(
        host: &Host,
        cluster: Arc<Cluster>,
        links: Arc<Links>,
        catalogs: Arc<Catalogs>,
    ) -> watch::Receiver<Arc<Self>> {
        let mut states = cluster.watch();
        let (sender, receiver) = watch::channel(Arc::new(Self::of(&cluster, &links.own_info(), 0)));
        host.spawn(async move {
            let mut connected = Instant::now();
            let mut reached = None;
            let mut changes = 0;
            loop {
                let has_new_state = timeout(LOOK_EVERY, states.changed()).await.is_ok();
                if has_new_state {
                    changes = 0;
                }
                if cluster.is_connected(&cluster.state()) {
                    connected = Instant::now();
                }
                // The last version is kept for the way back.
                let may_strand = connected.elapsed() > STRANDED_AFTER && changes < VERSIONS_PER_REVISION - 2;
                let reaches = (may_strand && !catalogs.names().is_empty())
                    .then(|| BTreeSet::from_iter(links.neighbours.borrow().keys().copied().chain([links.me()])));
                if reaches != reached {
                    changes += 1;
                    reached = reaches;
                } else if !has_new_state {
                    continue;
                }
                let mut view = Self::of(&cluster, &links.own_info(), changes);
                view.stranded = reached.as_ref().map(|reached| Box::new(view.within(reached, links.me())));
                if !sender.borrow().looks_like(&view) {
                    sender.send_replace(Arc::new(view));
                }
            }
        });
        receiver
    }

    /// The view for a stock client that may be using catalogs, or for any other.
    pub(super) fn for_client(&self, routes_catalogs: bool) -> &Self {
        self.stranded.as_deref().filter(|_| routes_catalogs).unwrap_or(self)
    }

    fn within(&self, reached: &BTreeSet<MemberId>, me: MemberId) -> Self {
        let narrow = |members: &Versioned<Vec<MemberInfo>>| {
            let kept = members.value.iter().filter(|member| reached.contains(&member.uuid.into()));
            let kept =
                kept.map(|member| MemberInfo { lite: member.lite && me != member.uuid.into(), ..member.clone() });
            Versioned { version: members.version, value: kept.collect() }
        };
        let mut owner_of = vec![me; PartitionId::COUNT];
        for (member, partitions) in self.owners.value.iter().filter(|&&(member, _)| reached.contains(&member.into())) {
            partitions.iter().for_each(|partition| owner_of[partition.index()] = (*member).into());
        }
        let mut owners = BTreeMap::<_, Vec<PartitionId>>::new();
        PartitionId::all()
            .zip(owner_of)
            .for_each(|(partition, owner)| owners.entry(owner.into()).or_default().push(partition));
        Self {
            members: narrow(&self.members),
            plain_members: narrow(&self.plain_members),
            owners: Versioned { version: self.owners.version, value: owners.into_iter().collect() },
            epochs: self.epochs,
            stranded: None,
        }
    }

    fn of(cluster: &Cluster, own: &PeerInfo, changes: u64) -> Self {
        let state = cluster.state();
        let mut owners = BTreeMap::<MemberId, Vec<PartitionId>>::new();
        for (partition, assignment) in PartitionId::all().zip(&state.table) {
            assignment.primary.iter().for_each(|seat| owners.entry(seat.session.member).or_default().push(partition));
        }
        // A leaving member drops out once it serves nothing, so that clients go before it does.
        let mut listed: Vec<_> =
            state.sessions().filter(|(s, _)| !s.leaving || owners.contains_key(&s.id.member)).collect();
        listed.sort_by_key(|(session, _)| session.id.opened);
        let mut members = Vec::from_iter(listed.into_iter().map(|(session, profile)| MemberInfo {
            uuid: session.id.member.into(),
            address: profile.address.clone(),
            lite: profile.config.lite,
        }));
        // A member that is not in the cluster still has its catalogs to offer.
        if !cluster.is_leaving() && members.iter().all(|member| MemberId::from(member.uuid) != own.member) {
            members.push(MemberInfo { uuid: own.member.into(), address: own.address.clone(), lite: true });
        }
        let plain = |member: &MemberInfo| {
            let address = match MemberId::from(member.uuid) {
                id if id == own.member => cluster.plain_address(),
                id => state.members.get(&id).and_then(|known| known.profile.plain_address.clone()),
            };
            MemberInfo { address: address.unwrap_or_else(|| member.address.clone()), ..member.clone() }
        };
        // Clients start from zero.
        let version =
            i32::try_from((state.revision.0 + 1).saturating_mul(VERSIONS_PER_REVISION) + changes).unwrap_or(i32::MAX);
        let owners = owners.into_iter().map(|(member, partitions)| (member.into(), partitions)).collect();
        let epochs = state.epochs();
        let plain_members = Versioned { version, value: members.iter().map(plain).collect() };
        Self {
            plain_members,
            members: Versioned { version, value: members },
            owners: Versioned { version, value: owners },
            epochs,
            stranded: None,
        }
    }

    pub(super) fn members(&self, is_plain: bool) -> &Versioned<Vec<MemberInfo>> {
        if is_plain { &self.plain_members } else { &self.members }
    }

    fn looks_like(&self, other: &Self) -> bool {
        (&self.members.value, &self.plain_members.value, &self.owners.value, self.epochs)
            == (&other.members.value, &other.plain_members.value, &other.owners.value, other.epochs)
            && self.stranded.as_ref().map(|it| &it.members.value) == other.stranded.as_ref().map(|it| &it.members.value)
    }
}
