//! The cluster as clients are told of it.

use std::{collections::BTreeMap, sync::Arc};

use filbert_io::Host;
use filbert_protocol::{MemberId, MemberInfo, Owners, PartitionId, Versioned};
use tokio::sync::watch;

use crate::{
    control::Cluster,
    link::{Links, PeerInfo},
};

pub(crate) struct View {
    members: Versioned<Vec<MemberInfo>>,
    /// The same members, at their ports without TLS where they have those.
    plain_members: Versioned<Vec<MemberInfo>>,
    pub(super) owners: Versioned<Owners>,
    /// The sum of the partitions' epochs, which rises with each new primary.
    pub(super) epochs: u64,
}

impl View {
    /// Keeps a view in step with the cluster's state. It changes only when clients would see a difference.
    pub(crate) fn publish(host: &Host, cluster: Arc<Cluster>, links: Arc<Links>) -> watch::Receiver<Arc<Self>> {
        let mut states = cluster.watch();
        let (sender, receiver) = watch::channel(Arc::new(Self::of(&cluster, &links.own_info())));
        host.spawn(async move {
            while states.changed().await.is_ok() {
                let view = Self::of(&cluster, &links.own_info());
                if !sender.borrow().looks_like(&view) {
                    sender.send_replace(Arc::new(view));
                }
            }
        });
        receiver
    }

    fn of(cluster: &Cluster, own: &PeerInfo) -> Self {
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
        // Clients take only a higher version, and start from zero.
        let version = i32::try_from(state.revision.0 + 1).unwrap_or(i32::MAX);
        let owners = owners.into_iter().map(|(member, partitions)| (member.into(), partitions)).collect();
        let epochs = state.epochs();
        let plain_members = Versioned { version, value: members.iter().map(plain).collect() };
        Self {
            plain_members,
            members: Versioned { version, value: members },
            owners: Versioned { version, value: owners },
            epochs,
        }
    }

    pub(super) fn members(&self, is_plain: bool) -> &Versioned<Vec<MemberInfo>> {
        if is_plain { &self.plain_members } else { &self.members }
    }

    fn looks_like(&self, other: &Self) -> bool {
        (&self.members.value, &self.plain_members.value, &self.owners.value, self.epochs)
            == (&other.members.value, &other.plain_members.value, &other.owners.value, other.epochs)
    }
}
