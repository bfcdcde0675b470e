//! Finding the cluster, or founding it.
//!
//! While it has no lease, a member introduces itself to every address that it knows. If anyone
//! there has a cluster, it joins that one. It founds a cluster only if its own address is on the
//! list, everyone on the list has answered, they all saw the same members there, and it is the
//! first of them. Two lists that disagree thus found nothing, rather than two clusters. Nor does a
//! member found one if [`probing`](super::probing) has brought word of a cluster that is not on its list.
//!
//! A member that has moved also asks at its old address. If its id still answers there, it is a clone.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use filbert_core::cluster::Members;
use filbert_protocol::Moment;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::{Cluster, identity::Founding, raft::Raft, supervisor::Restart};
use crate::link::{Card, Claims, ClusterId, Greeting, Hello, Refusal};

const SEARCH_EVERY: Duration = Duration::from_millis(100);
/// A member with a lease looks now and then for a second cluster at its `join` addresses.
const PATROL_EVERY: Duration = Duration::from_secs(10);
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(2);
const COMPLAIN_EVERY: Duration = Duration::from_secs(10);

/// What the search has found, for other members and for the operator.
#[derive(Default)]
pub(super) struct Search {
    founders: Mutex<Members>,
    /// Where a second cluster of this name was last met, and when.
    rival: Mutex<Option<(String, Moment)>>,
}

impl Search {
    pub(super) fn founders(&self) -> Members {
        self.founders.lock().clone()
    }

    pub(super) fn rival(&self, now: Moment) -> Option<String> {
        self.rival.lock().clone().filter(|(_, met)| now - *met < PATROL_EVERY * 3).map(|(address, _)| address)
    }
}

/// One round of introductions.
pub(super) struct Round {
    /// From members of this cluster's name, this one included if its address was tried.
    pub(super) greetings: Vec<Greeting>,
    /// The members found at the `join` addresses.
    listed: Members,
    /// The `join` entries that stand for nobody, or for someone who did not answer to this name.
    silent: Vec<String>,
}

impl Cluster {
    /// Answers a peer's hello.
    pub(crate) fn greet(&self, hello: &Hello) -> Greeting {
        let (card, state, theirs) = (self.links.card(), self.state(), &hello.card);
        let standing = self.raft().map(|raft| raft.standing());
        let log_end = standing.as_ref().and_then(|standing| standing.log_end);
        let refusal = hello.mismatch(&card).or_else(|| self.objection_to(theirs));
        if refusal.is_none() {
            self.meet(theirs, hello.claims);
        }
        let their_cluster = hello.claims.committed.and(theirs.cluster);
        if let Some(cluster) = their_cluster.filter(|_| theirs.cluster_name == card.cluster_name) {
            match log_end.and(card.cluster) {
                None => self.probing.note_caller(theirs, self.host.now()),
                Some(own) if own.lineage != cluster.lineage => self.report_rival(theirs),
                Some(_) => {}
            }
        }
        let leader = standing.as_ref().and_then(|standing| standing.leader);
        let claims = *self.links.claims.lock();
        Greeting {
            claims,
            refusal,
            finds_journal_short: refusal.is_none() && self.rollback.finds_journal_short(hello),
            log_end,
            connected: self.is_connected(&state),
            leader: leader.and_then(|leader| Some((leader, self.links.contacts().remove(&leader)?.address))),
            founders: self.search.founders(),
            card,
        }
    }

    /// Why a member of this cluster is not to be taken for who it says it is.
    fn objection_to(&self, theirs: &Card) -> Option<Refusal> {
        let (state, own) = (self.state(), self.links.card());
        if state.disowns(theirs.member, theirs.start) {
            return Some(Refusal::Retired);
        }
        // Without a quorum no session ends, and a member that has moved may be needed for one.
        let is_in_session_elsewhere =
            self.is_connected(&state) && state.has_elsewhere(theirs.member, theirs.start, &theirs.address);
        // A leader that has moved can renew this member's lease before its log says that the old run has ended.
        let is_known_there = self.links.contacts().get(&theirs.member).is_some_and(|it| it.address == theirs.address);
        let has_other_run = is_in_session_elsewhere && !is_known_there;
        (has_other_run || is_twin(&own, theirs)).then_some(Refusal::RunsElsewhere)
    }

    /// Takes the word of a member of this cluster.
    fn meet(&self, theirs: &Card, claims: Claims) {
        if theirs.member == self.me() {
            return;
        }
        self.links.meet(theirs.member, &theirs.address);
        self.rollback.hear_of_commit(claims.committed);
        if claims.founds_alone {
            self.probing.watch_founder(theirs);
        }
    }

    pub(super) async fn discover(self: Arc<Self>, raft: Raft) {
        let (mut searched, mut complained) = (None, self.host.now());
        loop {
            let now = self.host.now();
            let leased = self.lease.is_held(now);
            if !leased || searched.is_none_or(|searched| now - searched > PATROL_EVERY) {
                searched = Some(now);
                let round = self.introduce().await;
                self.act_on(&round, &raft).await;
                if self.lease.is_held(self.host.now()) {
                    complained = now;
                } else if now - complained > COMPLAIN_EVERY {
                    complained = now;
                    tracing::warn!("not connected: {}", self.obstacle(&round, &raft));
                }
            }
            sleep(SEARCH_EVERY).await;
        }
    }

    pub(super) async fn introduce(&self) -> Round {
        let resolve = |seed| async move {
            let addresses = timeout(RESOLVE_TIMEOUT, self.host.network().resolve(seed)).await;
            (seed, addresses.ok().and_then(Result::ok).unwrap_or_default())
        };
        let seeds = join_all(self.seeds.addresses.iter().map(String::as_str).map(resolve)).await;
        let card = self.links.card();
        let known = self.links.contacts().into_values().map(|contact| contact.address);
        let mut addresses: BTreeSet<String> = known.filter(|address| *address != card.address).collect();
        // A member that only joins keeps to its list, whoever once had its address.
        if !self.search.founders().is_empty() {
            addresses.extend(self.probing.callers(self.host.now()));
        }
        addresses.extend(seeds.iter().flat_map(|(_, addresses)| addresses).cloned());

        let greetings = join_all(addresses.iter().map(|address| self.links.introduce(address))).await;
        let answered =
            addresses.into_iter().zip(greetings).filter_map(|(address, greeting)| Some((address, greeting?)));
        let answered: BTreeMap<_, _> =
            answered.filter(|(_, other)| other.card.cluster_name == card.cluster_name).collect();
        let found =
            |addresses: &[String]| Vec::from_iter(addresses.iter().filter_map(|a| Some(answered.get(a)?.card.member)));
        // A name may stand for each member twice, in IPv4 and in IPv6.
        let all_answer = |addresses: &[String]| {
            let (v6, v4): (Vec<_>, Vec<_>) = addresses.iter().cloned().partition(|address| address.starts_with('['));
            [v6, v4].iter().any(|family| !family.is_empty() && found(family).len() == family.len())
        };
        let watched = seeds.iter().flat_map(|(_, addresses)| {
            let is_whole = all_answer(addresses);
            let members =
                addresses.iter().map(|address| (address.clone(), answered.get(address).map(|it| it.card.member)));
            members.filter(move |(_, member)| member.is_some() || !is_whole)
        });
        self.probing.watch_listed(watched.collect());
        for greeting in answered.values().filter(|greeting| greeting.refusal.is_none()) {
            self.rollback
                .hear_of_commit(greeting.claims.committed.filter(|_| self.links.card().cluster == card.cluster));
            if greeting.finds_journal_short {
                self.rollback.learn_that_journal_is_short();
            }
        }
        Round {
            listed: seeds.iter().flat_map(|(_, addresses)| found(addresses)).collect(),
            silent: seeds
                .iter()
                .filter(|(_, addresses)| !all_answer(addresses))
                .map(|(seed, _)| (*seed).into())
                .collect(),
            greetings: answered.into_values().collect(),
        }
    }

    /// What a member that has a log must do before it may use it.
    pub(super) fn verdict(&self, round: &Round) -> Option<Restart> {
        let own = self.links.card();
        let own_cluster = own.cluster?;
        let recovered = round.greetings.iter().filter_map(established).find(|cluster| cluster.succeeds(own_cluster));
        // Of two processes with one id, the one that serves keeps it, or else the one at the known address.
        let has_moved = self.links.contacts().get(&own.member).is_some_and(|known| known.address != own.address);
        let is_clone = round.greetings.iter().any(|other| is_twin(&own, &other.card) && (other.connected || has_moved));
        let disowned = round.greetings.iter().any(|greeting| greeting.refusal == Some(Refusal::Retired));
        recovered.map(Restart::Follow).or((disowned || is_clone).then_some(Restart::AsNewMember))
    }

    async fn act_on(&self, round: &Round, raft: &Raft) {
        if let Some(restart) = self.verdict(round).filter(|_| !self.lease.is_held(self.host.now())) {
            return self.restarts.request(restart);
        }
        self.recover_forgotten_entries(round).await;
        // Until a log comes, the choice of cluster is tentative.
        if raft.has_no_log().await {
            self.choose_cluster(round).await;
        }
        let own = self.links.card();
        for greeting in round.greetings.iter().filter(|greeting| greeting.card.member != own.member) {
            match established(greeting) {
                cluster if cluster == own.cluster => self.learn_from(greeting),
                Some(cluster) if own.cluster.is_some_and(|own| !own.succeeds(cluster)) => {
                    self.report_rival(&greeting.card)
                }
                _ => {}
            }
        }
    }

    async fn choose_cluster(&self, round: &Round) {
        let own = self.links.card();
        let others = || round.greetings.iter().filter(|greeting| greeting.card.member != own.member);
        let has_been_member = !self.file.identity().contacts.is_empty();
        // Its copies mean something only in the cluster that gave them their positions.
        let may_join =
            |cluster: ClusterId| !has_been_member || own.cluster.is_none_or(|own| own.lineage == cluster.lineage);
        if let Some(greeting) =
            others().filter(|other| established(other).is_some_and(may_join)).max_by_key(|other| other.connected)
        {
            let cluster = greeting.card.cluster;
            if cluster != own.cluster && self.file.change(|identity| identity.cluster = cluster).await.is_ok() {
                self.links.present(|card| card.cluster = cluster);
            }
            return;
        }
        // A member that was in a cluster, and has only lost its log, must find that one again.
        if has_been_member {
            return;
        }
        let founders = self.would_found_with(round, &own);
        self.search.founders.lock().clone_from(&founders);
        let now = self.host.now();
        if !self.probing.has_listened(now) || !self.probing.callers(now).is_empty() {
            return;
        }
        let founding = || others().filter(|other| founders.contains(&other.card.member));
        let rank = |card: &Card| (!card.durable, card.member);
        if !founders.is_empty() && founding().all(|other| other.founders == founders && rank(&own) < rank(&other.card))
        {
            let cluster = ClusterId { lineage: self.host.random(), generation: 0, nonce: 0 };
            self.restarts.request(Restart::Found(cluster, Founding::Afresh));
        }
    }

    /// Empty unless this member is on its own list, and the list is complete.
    fn would_found_with(&self, round: &Round, own: &Card) -> Members {
        if self.seeds.addresses.is_empty() {
            return [own.member].into();
        }
        // Even with enough others, since the one that is silent may have a cluster.
        let complete = round.silent.is_empty() && round.listed.len() >= self.seeds.expect.unwrap_or(0);
        if complete && round.listed.contains(&own.member) { round.listed.clone() } else { Members::new() }
    }

    fn learn_from(&self, greeting: &Greeting) {
        if greeting.refusal.is_some() || self.objection_to(&greeting.card).is_some() {
            return;
        }
        self.meet(&greeting.card, greeting.claims);
        let Some((leader, address)) = &greeting.leader else { return };
        self.links.update_contacts(|contacts| {
            contacts.entry(*leader).or_insert_with(|| crate::link::Contact { address: address.clone(), start: None });
        });
        // A member with a lease has heard from the leader lately. Others may name one long gone.
        let alone = self.leader.borrow().is_none();
        if (greeting.connected || alone) && !self.lease.is_held(self.host.now()) {
            self.presume_leader(*leader);
        }
    }

    fn report_rival(&self, rival: &Card) {
        let now = self.host.now();
        let mut known = self.search.rival.lock();
        if known.as_ref().is_none_or(|(_, met)| now - *met >= PATROL_EVERY) {
            let Card { cluster_name, address, .. } = rival;
            tracing::error!("a second cluster named `{cluster_name}` is running at {address}; the two will not merge");
            *known = Some((address.clone(), now));
        }
    }

    /// Why this member is not in a cluster yet, for its log.
    fn obstacle(&self, round: &Round, raft: &Raft) -> String {
        let own = self.links.card();
        if let Some(misfit) = self.misfit() {
            misfit
        } else if round.greetings.iter().any(|greeting| greeting.refusal == Some(Refusal::RunsElsewhere)) {
            "another process has its id, and a session; is this a copy of that one's data directory?".into()
        } else if own.cluster.is_some() || raft.standing().log_end.is_some() {
            self.awaited_voters()
        } else if let Some(expect) = self.seeds.expect.filter(|&expect| round.listed.len() < expect) {
            format!("found {} of the {expect} members expected", round.listed.len())
        } else if !round.silent.is_empty() {
            format!("not every member of cluster `{}` answers at {}", own.cluster_name, round.silent.join(", "))
        } else if round.listed.contains(&own.member) {
            "the members on the join list do not all have the same list".into()
        } else {
            "no member on the join list has a cluster yet".into()
        }
    }
}

/// Whether two processes have started from copies of one directory.
fn is_twin(own: &Card, other: &Card) -> bool {
    other.member == own.member && other.start != own.start
}

/// The cluster that has taken this member in, if any has.
pub(super) fn established(greeting: &Greeting) -> Option<ClusterId> {
    greeting.log_end.and(greeting.card.cluster)
}
