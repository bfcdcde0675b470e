//! Dials a remote, on whichever member speaks for the cluster.
//!
//! Every member ranks those that it reaches in the same way. The first dials at once, and each further one only after
//! nobody has got through for a while longer. So a cluster reaches a remote if any of its members does, and each side of
//! a split has a speaker. If two get through, the later in rank gives way.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use filbert_io::{Socket, tls::Connector};
use filbert_protocol::{Error, MemberId, Remote, Result};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::DropGuard;

use super::{
    Session,
    message::{Greeting, Hello, PREAMBLE, Proposal, Welcome},
    session::{LIMITS, Meeting},
};
use crate::{
    data::catalogs::{
        Catalogs,
        gossip::RemoteState,
        registry::{Acquaintance, Purges},
    },
    link::{
        channel::{Channel, Connection},
        handshake,
    },
};

/// How much longer each member waits than the one before it in rank.
const TURN: Duration = Duration::from_secs(2);
/// How long it takes for all members to hear that one has got through.
const WORD_SPREADS_WITHIN: Duration = Duration::from_millis(700);
const LOOK_EVERY: Duration = Duration::from_millis(200);
const CONNECT_WITHIN: Duration = Duration::from_secs(3);
const GREETING_WITHIN: Duration = Duration::from_secs(15);
/// The pause between two attempts doubles from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

struct Speaker {
    catalogs: Arc<Catalogs>,
    remote: Remote,
}

/// A connection that the other cluster has taken.
struct Greeted {
    socket: Box<dyn Socket>,
    connection: Connection,
    welcome: Welcome,
}

impl Catalogs {
    /// Runs a speaker for each remote in the registry.
    pub(in crate::data::catalogs) async fn follow_remotes(self: Arc<Self>) {
        // A member that has just started would take itself for the only one.
        sleep(if self.links.contacts().len() > 1 { TURN } else { Duration::ZERO }).await;
        let mut registries = self.registry.subscribe();
        let mut speakers = BTreeMap::<String, (Remote, DropGuard)>::new();
        loop {
            let registry = registries.borrow_and_update().clone();
            speakers.retain(|name, (remote, _)| registry.remotes.get(name) == Some(remote));
            for (name, remote) in &registry.remotes {
                speakers.entry(name.clone()).or_insert_with(|| {
                    let (scope, stops) = self.host.scope();
                    scope.spawn(Speaker { catalogs: self.clone(), remote: remote.clone() }.run());
                    (remote.clone(), stops)
                });
            }
            if registries.changed().await.is_err() {
                return;
            }
        }
    }
}

impl Speaker {
    async fn run(self) {
        let name = &self.remote.name;
        let mut pause = FIRST_PAUSE;
        let mut last_spoken = Instant::now();
        let mut last_trouble = None;
        for address in self.remote.addresses.iter().cycle() {
            loop {
                if self.other_speakers().next().is_some() {
                    self.catalogs.note_remote(name, None);
                    last_spoken = Instant::now();
                } else if last_spoken.elapsed() >= TURN * self.rank(self.catalogs.links.me()) {
                    break;
                }
                sleep(LOOK_EVERY).await;
            }
            let began = Instant::now();
            let why = format!("{address}: {}", self.speak(address).await.unwrap_or_else(|error| error.to_string()));
            if last_trouble.replace(why.clone()).as_ref() != Some(&why) {
                tracing::warn!(remote = name, "not in step: {why}");
            }
            self.catalogs.note_remote(name, Some(RemoteState::Unreachable(why)));
            pause = if began.elapsed() > GREETING_WITHIN * 2 { FIRST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
            sleep(pause).await;
        }
    }

    /// Keeps one session, and returns why it has ended.
    async fn speak(&self, address: &str) -> Result<String> {
        let Self { catalogs, remote } = self;
        let keeper = catalogs.keeper_for_remote(&remote.catalog.as_str().into()).await?;
        let proposal = self.proposal()?;
        let channel = Channel::new(catalogs.host.secret(), LIMITS);
        let greeted =
            self.dial(address, &channel, &proposal).await.map_err(|it| Error::unavailable(it.to_string()))??;

        catalogs.note_remote(&remote.name, Some(RemoteState::Merging));
        let own_rank = || self.rank(catalogs.links.me());
        let gives_way = async {
            while self.other_speakers().all(|other| self.rank(other) > own_rank()) {
                sleep(LOOK_EVERY).await;
            }
        };
        let keep_session = async {
            sleep(if own_rank() > 0 { WORD_SPREADS_WITHIN } else { Duration::ZERO }).await;
            let Welcome { lineage, is_durable, key, vouched, resume } = greeted.welcome;
            let acquaintance = Acquaintance {
                name: remote.name.clone(),
                catalog: remote.catalog.clone(),
                lineage,
                prefixes: remote.prefixes.clone(),
                direction: remote.direction,
                is_incoming: false,
                is_excused: !is_durable,
                purges: Purges::default(),
            };
            let meeting = Meeting { acquaintance, id: resume.own, key, has_vouched_for: vouched };
            let open = catalogs.open_session(&keeper, channel, meeting).await?;
            tracing::info!(remote = remote.name, address, "connected");
            Ok(tokio::select! {
                biased;
                why = open.session.run() => why,
                why = self.keep_connected(address, &open.session, &proposal, greeted) => why,
            })
        };
        tokio::select! {
            biased;
            () = gives_way => Ok("another member speaks to it".into()),
            ended = keep_session => ended,
        }
    }

    /// Dials again whenever the connection breaks, until the other side is seen to have lost the session.
    async fn keep_connected(
        &self,
        address: &str,
        session: &Arc<Session>,
        proposal: &Proposal,
        first: Greeted,
    ) -> String {
        let mut greeted = first;
        loop {
            let error = session.carry(greeted.connection, greeted.socket).await;
            tracing::debug!(remote = self.remote.name, %error, "a connection ended");
            greeted = loop {
                sleep(FIRST_PAUSE).await;
                match self.dial(address, &session.channel, proposal).await {
                    Ok(Ok(greeted)) => break greeted,
                    Ok(Err(refusal)) => return refusal.to_string(),
                    Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => return error.to_string(),
                    Err(_) => {}
                }
            };
        }
    }

    /// The inner error is the other cluster's refusal.
    async fn dial(&self, address: &str, channel: &Arc<Channel>, proposal: &Proposal) -> io::Result<Result<Greeted>> {
        let no_answer = |_| io::Error::new(io::ErrorKind::TimedOut, "it does not answer");
        let mut socket =
            timeout(CONNECT_WITHIN, self.catalogs.host.network().dial(address)).await.map_err(no_answer)??;
        let greet = async {
            if let Some(connector) = connector(&self.remote)? {
                socket = connector.connect(address, socket).await?;
            }
            let (connection, resume) = channel.connect();
            let own_name = || self.catalogs.links.own_info().cluster_name;
            let cluster_name = self.remote.cluster_name.clone().unwrap_or_else(own_name);
            let hello = Hello { cluster_name, login: self.remote.login.clone(), proposal: proposal.clone(), resume };
            handshake::send(&mut socket, PREAMBLE, &hello).await?;
            let hung_up = |error: io::Error| match error.kind() {
                io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => {
                    io::Error::other("it hung up; is it a Filbert that has remotes?")
                }
                _ => error,
            };
            match handshake::receive::<Greeting>(&mut socket).await.map_err(hung_up)?.message {
                Ok(welcome) => connection.resume(welcome.resume).map(|()| Ok(Greeted { socket, connection, welcome })),
                Err(refusal) => Ok(Err(refusal)),
            }
        };
        timeout(GREETING_WITHIN, greet).await.map_err(no_answer)?
    }

    fn proposal(&self) -> Result<Proposal> {
        let Remote { name, catalog, prefixes, direction, .. } = self.remote.clone();
        let cluster = self.catalogs.links.own_info().cluster;
        let cluster = cluster.ok_or_else(|| Error::unavailable("this member has not joined a cluster yet"))?;
        let mut vouched = BTreeMap::<u64, u64>::new();
        let registry = self.catalogs.registry();
        for known in registry.acquaintances.iter().filter(|it| it.catalog == catalog && it.prefixes == prefixes) {
            let last = vouched.entry(known.lineage).or_default();
            *last = known.purges.vouched.max(*last);
        }
        Ok(Proposal { catalog, prefixes, direction, cluster, is_durable: self.catalogs.has_a_disk(), name, vouched })
    }

    fn other_speakers(&self) -> impl Iterator<Item = MemberId> {
        let me = self.catalogs.links.me();
        let states = self.catalogs.states_of(&self.remote.name).into_iter();
        states.filter(move |(it, state)| *it != me && !matches!(state, RemoteState::Unreachable(_))).map(|(it, _)| it)
    }

    /// How many members come before this one. Edges come last.
    fn rank(&self, member: MemberId) -> u32 {
        let topology = &self.catalogs.reach().topology;
        let place = |it: MemberId| {
            (topology.is_edge(it), xxhash_rust::xxh3::xxh3_64_with_seed(self.remote.name.as_bytes(), it.0))
        };
        topology.keepers().filter(|&other| place(other) < place(member)).count() as u32
    }
}

impl Drop for Speaker {
    fn drop(&mut self) {
        self.catalogs.note_remote(&self.remote.name, None);
    }
}

/// `None` if the remote is dialled without TLS.
pub(super) fn connector(remote: &Remote) -> io::Result<Option<Connector>> {
    let Some(authorities) = &remote.tls_authorities else { return Ok(None) };
    Connector::from_pem(authorities, remote.tls_identity.as_deref(), remote.tls_server_name.as_deref()).map(Some)
}
