//! Finds the cluster, or founds it.
//!
//! While a member has no lease, it introduces itself to every address that it knows. If anyone there has a cluster,
//! the member joins that cluster. It founds one only if its own address is on the `join` list, everyone on the list
//! has answered, they all saw the same members there, and it ranks first among them. So two lists that disagree
//! found no cluster, and never two. Nor does a member found one if [`Probing`] has brought word of a cluster that
//! is not on its list.
//!
//! A member that has moved also asks at its old address. If its id still answers there, the member is a clone.
//! The others ask there too, since one without a lease may have taken the clone for the original.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use filbert_core::cluster::{Members, Start};
use filbert_protocol::{MemberId, Moment};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::{
    context::{Context, Restart},
    dispatcher::Dispatcher,
    identity::Founding,
    probing::Probing,
    raft::Raft,
    rollback::Rollback,
    rpc::{Answer, Call},
    session::OwnSession,
};
use crate::link::{Claims, ClusterId, Contact, Greeting, Hello, Lane, PeerInfo, Refusal};

const SCAN_EVERY: Duration = Duration::from_millis(100);
/// A member with a lease looks this often for a second cluster at its `join` addresses.
const CONNECTED_SCAN_EVERY: Duration = Duration::from_secs(10);
const WARN_EVERY: Duration = Duration::from_secs(10);
/// For so long after a member has answered with a lease, a start of it at another address counts as a clone.
const LEASE_SEEN_FOR: Duration = Duration::from_secs(2);
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(2);
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);

/// Where this member looks for its cluster.
pub(crate) struct Seeds {
    /// The `join` list.
    pub(crate) addresses: Vec<String>,
    /// How many members the list must resolve to before they found a cluster.
    pub(crate) expect: Option<usize>,
}

pub(super) struct Discovery {
    context: Arc<Context>,
    rollback: Arc<Rollback>,
    dispatcher: Arc<Dispatcher>,
    pub(super) probing: Arc<Probing>,
    seeds: Seeds,
    /// The members with which this one would found a cluster.
    founders: Mutex<Members>,
    second_cluster: Mutex<Option<SecondCluster>>,
    /// Which start of each member has lately answered with a lease, and when.
    leases_seen: Mutex<BTreeMap<MemberId, (Start, Moment)>>,
    /// The others have last said that this member was removed.
    pub(super) is_removed: AtomicBool,
}

/// Where and when another cluster of the same name was last met.
struct SecondCluster {
    address: String,
    met: Moment,
}

/// What came of introducing this member to every address that it knows.
pub(super) struct Scan {
    /// The answers from members that have this cluster's name, which may include this member itself.
    pub(super) greetings: Vec<Greeting>,
    /// The members found at the `join` addresses.
    listed: Members,
    /// The `join` entries that resolve to nothing, or to an address at which no such member answered.
    silent: Vec<String>,
}

impl Discovery {
    pub(super) fn new(
        context: Arc<Context>,
        rollback: Arc<Rollback>,
        dispatcher: Arc<Dispatcher>,
        seeds: Seeds,
    ) -> Arc<Self> {
        Arc::new(Self {
            probing: Probing::new(context.clone()),
            context,
            rollback,
            dispatcher,
            seeds,
            founders: Mutex::default(),
            second_cluster: Mutex::default(),
            leases_seen: Mutex::default(),
            is_removed: AtomicBool::new(false),
        })
    }

    pub(super) fn founders(&self) -> Members {
        self.founders.lock().clone()
    }

    /// The address of another cluster of the same name, if one was met lately.
    pub(super) fn second_cluster(&self) -> Option<String> {
        let is_recent = |other: &&SecondCluster| self.context.host.now() - other.met < CONNECTED_SCAN_EVERY * 3;
        self.second_cluster.lock().as_ref().filter(is_recent).map(|other| other.address.clone())
    }

    /// Answers a peer's hello.
    pub(super) fn greet(&self, hello: &Hello) -> Greeting {
        let links = &self.context.links;
        let info = links.own_info();
        let theirs = &hello.info;
        let raft = self.context.raft_status();
        let refusal = hello.mismatch(&info).or_else(|| self.objection_to(theirs));
        if refusal.is_none() {
            self.note_member(theirs, hello.claims);
        }
        let their_cluster = hello.claims.committed.and(theirs.cluster);
        if let Some(cluster) = their_cluster.filter(|_| theirs.cluster_name == info.cluster_name) {
            match raft.log_end.and(info.cluster) {
                None => self.probing.note_caller(theirs),
                Some(own) if own.lineage != cluster.lineage => self.report_second_cluster(theirs),
                Some(_) => {}
            }
        }
        let claims = *links.claims.lock();
        Greeting {
            claims,
            refusal,
            finds_journal_short: refusal.is_none() && self.rollback.finds_journal_short(hello),
            log_end: raft.log_end,
            connected: self.context.is_connected(&self.context.state()),
            leader: raft.leader.and_then(|leader| Some((leader, links.contacts().remove(&leader)?.address))),
            founders: self.founders(),
            info,
        }
    }

    /// Why a peer of this cluster must not be taken for the member that it says it is.
    fn objection_to(&self, theirs: &PeerInfo) -> Option<Refusal> {
        let links = &self.context.links;
        let state = self.context.state();
        if state.bars(theirs.member) {
            return Some(Refusal::Removed);
        }
        if state.disowns(theirs.member, theirs.start) {
            return Some(Refusal::Retired);
        }
        // Without a quorum no session ends, and a member that has moved may be needed for the quorum.
        let has_quorum = self.context.is_connected(&state) || self.has_seen_lease_of_other_start(theirs);
        // A leader that has moved can renew this member's lease before the log says that its old session has ended.
        // Only that leader can bring the news, so it is never taken for a clone.
        let is_leader = *self.context.leader.borrow() == Some(theirs.member)
            && links.is_open_to(theirs.member, theirs.start, Lane::Control);
        let runs_elsewhere =
            has_quorum && !is_leader && state.has_elsewhere(theirs.member, theirs.start, &theirs.address);
        (runs_elsewhere || are_clones(&links.own_info(), theirs)).then_some(Refusal::RunsElsewhere)
    }

    fn has_seen_lease_of_other_start(&self, theirs: &PeerInfo) -> bool {
        let seen = self.leases_seen.lock().get(&theirs.member).copied();
        seen.is_some_and(|(start, at)| start != theirs.start && self.context.host.now() - at < LEASE_SEEN_FOR)
    }

    /// The start that holds a member's lease is the one to call, whatever another has said.
    fn note_lease(&self, theirs: &PeerInfo) {
        let now = self.context.host.now();
        let mut seen = self.leases_seen.lock();
        seen.retain(|_, &mut (_, at)| now - at < LEASE_SEEN_FOR);
        seen.insert(theirs.member, (theirs.start, now));
        self.context.links.hang_up_on_other_starts(theirs.member, theirs.start);
    }

    /// Takes in what a member of this cluster says of itself.
    fn note_member(&self, theirs: &PeerInfo, claims: Claims) {
        if theirs.member == self.context.me() {
            return;
        }
        self.context.links.note_address(theirs.member, &theirs.address);
        self.rollback.note_commit(claims.committed);
        if claims.founds_alone {
            self.probing.watch_founder(theirs);
        }
    }

    pub(super) async fn run(self: Arc<Self>, raft: Raft, session: Arc<OwnSession>) {
        let mut scanned = None;
        let mut warned = self.context.host.now();
        loop {
            let now = self.context.host.now();
            if !self.context.has_lease() || scanned.is_none_or(|scanned| now - scanned > CONNECTED_SCAN_EVERY) {
                scanned = Some(now);
                let scan = self.scan().await;
                if !scan.greetings.is_empty() {
                    self.is_removed
                        .store(scan.greetings.iter().any(|it| it.refusal == Some(Refusal::Removed)), Relaxed);
                }
                self.act_on(&scan, &raft).await;
                if self.context.has_lease() {
                    warned = now;
                } else if now - warned > WARN_EVERY {
                    warned = now;
                    let why = session.incompatibility().unwrap_or_else(|| self.why_not_connected(&scan, &raft));
                    tracing::warn!("not connected: {why}");
                }
            }
            sleep(SCAN_EVERY * if self.is_removed.load(Relaxed) { 10 } else { 1 }).await;
        }
    }

    pub(super) async fn scan(&self) -> Scan {
        let Context { host, links, .. } = &*self.context;
        let resolve = |seed| async move {
            let addresses = timeout(RESOLVE_TIMEOUT, host.network().resolve(seed)).await;
            (seed, addresses.ok().and_then(Result::ok).unwrap_or_default())
        };
        let seeds = join_all(self.seeds.addresses.iter().map(String::as_str).map(resolve)).await;
        let info = links.own_info();
        let state = self.context.state();
        let in_session = state.sessions().map(|(_, profile)| profile.address.clone());
        let known = links.contacts().into_values().map(|contact| contact.address).chain(in_session);
        let mut addresses: BTreeSet<String> = known.filter(|address| *address != info.address).collect();
        // A member that would found nothing keeps to its list, even if another cluster once had its address.
        if !self.founders().is_empty() {
            addresses.extend(self.probing.callers());
        }
        addresses.extend(seeds.iter().flat_map(|(_, addresses)| addresses).cloned());

        let greetings = join_all(addresses.iter().map(|address| links.introduce(address))).await;
        let answered =
            addresses.into_iter().zip(greetings).filter_map(|(address, greeting)| Some((address, greeting?)));
        let answered: BTreeMap<_, _> =
            answered.filter(|(_, other)| other.info.cluster_name == info.cluster_name).collect();
        let found =
            |addresses: &[String]| Vec::from_iter(addresses.iter().filter_map(|a| Some(answered.get(a)?.info.member)));
        // A name may resolve to each member twice, in IPv4 and in IPv6.
        let all_answer = |addresses: &[String]| {
            let (v6, v4): (Vec<_>, Vec<_>) = addresses.iter().cloned().partition(|address| address.starts_with('['));
            [v6, v4].iter().any(|family| !family.is_empty() && found(family).len() == family.len())
        };
        let watched = seeds.iter().flat_map(|(_, addresses)| {
            let is_complete = all_answer(addresses);
            let members =
                addresses.iter().map(|address| (address.clone(), answered.get(address).map(|it| it.info.member)));
            members.filter(move |(_, member)| member.is_some() || !is_complete)
        });
        self.probing.watch_listed(watched.collect());
        for greeting in answered.values().filter(|greeting| greeting.refusal.is_none()) {
            self.rollback.note_commit(greeting.claims.committed.filter(|_| links.own_info().cluster == info.cluster));
            if greeting.finds_journal_short {
                self.rollback.learn_that_journal_is_short();
            }
        }
        let silent = seeds.iter().filter(|(_, addresses)| !all_answer(addresses));
        Scan {
            listed: seeds.iter().flat_map(|(_, addresses)| found(addresses)).collect(),
            silent: silent.map(|(seed, _)| (*seed).into()).collect(),
            greetings: answered.into_values().collect(),
        }
    }

    /// The restart that is needed if the scan shows that this member must not use its log.
    pub(super) fn required_restart(&self, scan: &Scan) -> Option<Restart> {
        let links = &self.context.links;
        let own = links.own_info();
        let own_cluster = own.cluster?;
        let recovered = scan.greetings.iter().filter_map(Greeting::joined_cluster).find(|it| it.succeeds(own_cluster));
        // Of two processes with one id, the one that serves keeps the id, or else the one at the known address.
        let has_moved = links.contacts().get(&own.member).is_some_and(|known| known.address != own.address);
        let is_clone = scan.greetings.iter().any(|it| are_clones(&own, &it.info) && (it.connected || has_moved));
        let is_retired = scan.greetings.iter().any(|greeting| greeting.refusal == Some(Refusal::Retired));
        recovered.map(Restart::Follow).or((is_retired || is_clone).then_some(Restart::AsNewMember))
    }

    async fn act_on(&self, scan: &Scan, raft: &Raft) {
        if let Some(restart) = self.required_restart(scan).filter(|_| !self.context.has_lease()) {
            return self.context.request_restart(restart);
        }
        self.fetch_forgotten_entries(scan).await;
        // Until this member has a log, it may still change its choice of cluster.
        if raft.has_no_log().await {
            self.choose_cluster(scan).await;
        }
        let own = self.context.links.own_info();
        for greeting in scan.greetings.iter().filter(|greeting| greeting.info.member != own.member) {
            match greeting.joined_cluster() {
                cluster if cluster == own.cluster => self.learn_from(greeting),
                Some(cluster) if own.cluster.is_some_and(|own| !own.succeeds(cluster)) => {
                    self.report_second_cluster(&greeting.info)
                }
                _ => {}
            }
        }
    }

    /// If a voter has forgotten committed entries, the others elect a leader that has them. A sole voter has no
    /// others, so it fetches the state from a learner.
    async fn fetch_forgotten_entries(&self, scan: &Scan) {
        let me = self.context.me();
        let is_sole_voter = self.context.state().voters == [Members::from([me])];
        if !is_sole_voter || !self.rollback.lacks_committed_entries() || scan.greetings.iter().any(|it| it.connected) {
            return;
        }
        let mut others = scan.greetings.iter().filter(|other| other.refusal.is_none() && other.info.member != me);
        let required = self.rollback.required_entry();
        let Some(source) = others.find(|other| other.claims.committed >= required) else { return };
        let from = source.info.member;
        if let Answer::CommittedState(state) = self.dispatcher.ask(from, Call::CommittedState, FETCH_TIMEOUT).await {
            tracing::error!(%from, "the control log lacks committed entries; fetching them");
            self.context.request_restart(Restart::Adopt(state));
        }
    }

    async fn choose_cluster(&self, scan: &Scan) {
        let Context { host, links, file, .. } = &*self.context;
        let own = links.own_info();
        let others = || scan.greetings.iter().filter(|greeting| greeting.info.member != own.member);
        let has_been_member = !file.identity().contacts.is_empty();
        // A former member's copies mean something only in the cluster that gave them their positions.
        let may_join =
            |cluster: ClusterId| !has_been_member || own.cluster.is_none_or(|own| own.lineage == cluster.lineage);
        if let Some(greeting) =
            others().filter(|other| other.joined_cluster().is_some_and(may_join)).max_by_key(|other| other.connected)
        {
            let cluster = greeting.info.cluster;
            if cluster != own.cluster && file.change(|identity| identity.cluster = cluster).await.is_ok() {
                links.set_identity(links.me(), cluster);
            }
            return;
        }
        // A member that was in a cluster, and has only lost its log, must find that cluster again.
        if has_been_member {
            return;
        }
        let founders = self.would_found_with(scan, &own);
        self.founders.lock().clone_from(&founders);
        if !self.probing.time_to_listen().is_zero() || !self.probing.callers().is_empty() {
            return;
        }
        let founding = || others().filter(|other| founders.contains(&other.info.member));
        let rank = |info: &PeerInfo| (!info.durable, info.member);
        if !founders.is_empty() && founding().all(|other| other.founders == founders && rank(&own) < rank(&other.info))
        {
            let cluster = ClusterId { lineage: host.random(), generation: 0, nonce: 0 };
            self.context.request_restart(Restart::Found(cluster, Founding::Afresh));
        }
    }

    /// The members on the `join` list, if this member is among them and all have answered. Otherwise nobody.
    fn would_found_with(&self, scan: &Scan, own: &PeerInfo) -> Members {
        if self.seeds.addresses.is_empty() {
            return [own.member].into();
        }
        // A silent address is awaited even if enough others have answered, since it may have a cluster already.
        let is_complete = scan.silent.is_empty() && scan.listed.len() >= self.seeds.expect.unwrap_or(0);
        if is_complete && scan.listed.contains(&own.member) { scan.listed.clone() } else { Members::new() }
    }

    fn learn_from(&self, greeting: &Greeting) {
        if greeting.refusal.is_some() || self.objection_to(&greeting.info).is_some() {
            return;
        }
        self.note_member(&greeting.info, greeting.claims);
        if greeting.connected {
            self.note_lease(&greeting.info);
        }
        let Some((leader, address)) = &greeting.leader else { return };
        self.context.links.update_contacts(|contacts| {
            contacts.entry(*leader).or_insert_with(|| Contact { address: address.clone(), start: None });
        });
        // A member with a lease has heard from the leader lately. Any other may name a leader that is long gone.
        let knows_no_leader = self.context.leader.borrow().is_none();
        if (greeting.connected || knows_no_leader) && !self.context.has_lease() {
            self.context.presume_leader(*leader);
        }
    }

    fn report_second_cluster(&self, PeerInfo { cluster_name, address, .. }: &PeerInfo) {
        let now = self.context.host.now();
        let mut known = self.second_cluster.lock();
        if known.as_ref().is_none_or(|known| now - known.met >= CONNECTED_SCAN_EVERY) {
            tracing::error!("a second cluster named `{cluster_name}` is running at {address}; the two will not merge");
            *known = Some(SecondCluster { address: address.clone(), met: now });
        }
    }

    fn why_not_connected(&self, scan: &Scan, raft: &Raft) -> String {
        let own = self.context.links.own_info();
        if scan.greetings.iter().any(|greeting| greeting.refusal == Some(Refusal::RunsElsewhere)) {
            "another process has its id, and a session; is this a copy of that one's data directory?".into()
        } else if own.cluster.is_some() || raft.status().log_end.is_some() {
            self.awaited_voters()
        } else if let Some(expect) = self.seeds.expect.filter(|&expect| scan.listed.len() < expect) {
            format!("found {} of the {expect} members expected", scan.listed.len())
        } else if !scan.silent.is_empty() {
            format!("not every member of cluster `{}` answers at {}", own.cluster_name, scan.silent.join(", "))
        } else if scan.listed.contains(&own.member) {
            "the members on the join list do not all have the same list".into()
        } else {
            "no member on the join list has a cluster yet".into()
        }
    }

    /// Tells the operator what a member without a quorum is waiting for.
    pub(super) fn awaited_voters(&self) -> String {
        if self.is_removed.load(Relaxed) {
            return format!(
                "it was removed from the cluster; `filbert member admit {}` lets it in again",
                self.context.me()
            );
        }
        let state = self.context.state();
        let mut contacts = self.context.links.contacts();
        let address = |voter| contacts.remove(voter).map_or_else(|| voter.to_string(), |contact| contact.address);
        let voters = Vec::from_iter(state.voters.last().into_iter().flatten().map(address)).join(", ");
        let reached = |voter: &&MemberId| **voter == self.context.me() || self.context.links.channel(**voter).is_some();
        if state.voters.last().is_some_and(|all| all.iter().filter(reached).count() * 2 > all.len()) {
            return format!(
                "it waits for a majority of the voters, [{voters}], which it reaches but which has yet to answer"
            );
        }
        format!(
            "it waits for a majority of the voters, last known as [{voters}]; \
             start them, or if they are gone for good run `filbert cluster recover`"
        )
    }
}

/// Whether two processes have started from copies of one directory.
fn are_clones(own: &PeerInfo, other: &PeerInfo) -> bool {
    other.member == own.member && other.start != own.start
}
