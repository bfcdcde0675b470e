//! Joins a catalog to the same catalog in another cluster.
//!
//! The cluster that was given the remote dials, and one of its members at a time is the [`speaker`]. The other cluster
//! takes the connection as it would a client's, with a login and roles ([`listener`]). From then on the two are equals,
//! and keep a [`session`].
//!
//! Each side remembers the other as an [`acquaintance`], since a purge must wait for every cluster that has a copy.

mod acquaintance;
mod listener;
pub(crate) mod message;
mod session;
mod speaker;

use std::{borrow::Cow, collections::BTreeMap, time::Duration};

use filbert_catalog::Vouch;
use filbert_core::cluster::REGISTRY;
use filbert_protocol::{Error, MemberId, Name, Remote, RemoteStatus, Result};
use futures_util::future::join_all;
pub(super) use session::Session;
use tokio::time::timeout;

use super::{
    Catalogs,
    gossip::RemoteState,
    peers::MemberCall,
    registry::{Acquaintance, Entry},
};

const MAX_REMOTES: usize = 1024;
const VOUCH_WITHIN: Duration = Duration::from_secs(6);

/// What each remote has said of each version, by the remote's name.
type Vouched = Vec<(String, Vec<bool>)>;

impl Catalogs {
    pub(crate) async fn add_remote(&self, remote: Remote) -> Result<()> {
        remote.check()?;
        filbert_catalog::check_name(&remote.catalog).map_err(Error::invalid)?;
        remote.addresses.iter().try_for_each(|address| filbert_io::check_address(address)).map_err(Error::invalid)?;
        speaker::connector(&remote).map_err(|error| Error::invalid(error.to_string()))?;
        let registry = self.read_registry().await?;
        match registry.remotes.get(&remote.name) {
            Some(known) if *known == remote => Ok(()),
            Some(_) => Err(Error::invalid(format!("there is a remote `{}` already; remove it first", remote.name))),
            None if registry.remotes.len() >= MAX_REMOTES => {
                Err(Error::invalid(format!("a cluster may have at most {MAX_REMOTES} remotes")))
            }
            None => {
                self.create(&remote.catalog.as_str().into())?;
                self.register(vec![Entry::Remote(remote)], Vec::new()).await
            }
        }
    }

    /// Says whether there was such a remote. Its cluster is still remembered, in case it returns with deleted records.
    pub(crate) async fn remove_remote(&self, name: &str) -> Result<bool> {
        let registry = self.read_registry().await?;
        let awaited = registry.acquaintances.iter().filter(|it| it.name == name && !it.is_excused);
        let excused =
            Vec::from_iter(awaited.map(|it| Entry::Acquaintance(Acquaintance { is_excused: true, ..it.clone() })));
        let definition = registry.remotes.get(name).map(|remote| Entry::Remote(remote.clone()).id());
        if definition.is_none() && excused.is_empty() {
            return Ok(false);
        }
        if definition.is_none() && self.is_connected_to(name) {
            let advice = "remove it in the cluster that dials, or take away its user";
            return Err(Error::invalid(format!("remote `{name}` is connected, and would go on; first {advice}")));
        }
        let in_step = Entry::InStep { name: name.into(), at: 0 }.id();
        self.register(excused, definition.into_iter().chain([in_step]).collect()).await.map(|()| true)
    }

    /// Fails if another cluster shares the catalog, since that would send its records back after a drop.
    pub(super) async fn check_has_no_remote(&self, catalog: &str) -> Result<()> {
        self.read_registry().await?;
        match self.remotes().into_iter().find(|remote| remote.catalog == catalog) {
            Some(RemoteStatus { name, .. }) => Err(Error::invalid(format!(
                "remote `{name}` has a copy, and would send it back; `filbert remote remove` it first"
            ))),
            None => Ok(()),
        }
    }

    /// Those that this cluster dials, and then those that dial it.
    pub(crate) fn remotes(&self) -> Vec<RemoteStatus> {
        let registry = self.registry();
        let mut listed = Vec::new();
        for remote in registry.remotes.values() {
            let status = listed.push_mut(RemoteStatus::default());
            status.name.clone_from(&remote.name);
            status.catalog.clone_from(&remote.catalog);
            status.addresses.clone_from(&remote.addresses);
            status.prefixes.clone_from(&remote.prefixes);
            status.direction = remote.direction;
        }
        let is_current = |it: &&Acquaintance| !it.is_excused || !self.states_of(&it.name).is_empty();
        let mut incoming = Vec::from_iter(registry.acquaintances.iter().filter(|it| it.is_incoming).filter(is_current));
        incoming.sort_by_key(|&it| (&it.name, it.is_excused));
        incoming.dedup_by_key(|&mut it| &it.name);
        for acquaintance in incoming {
            let status = listed.push_mut(RemoteStatus::default());
            status.name.clone_from(&acquaintance.name);
            status.catalog.clone_from(&acquaintance.catalog);
            status.prefixes.clone_from(&acquaintance.prefixes);
            status.direction = acquaintance.direction;
            status.incoming = true;
        }
        for status in &mut listed {
            status.last_in_step = registry.in_step.get(&status.name).copied();
            for (member, state) in self.states_of(&status.name) {
                match state {
                    RemoteState::Unreachable(why) => status.trouble = Some(why),
                    RemoteState::Merging => status.speaker = Some(member),
                    RemoteState::InStep => {
                        status.speaker = Some(member);
                        status.in_step = true;
                        status.last_in_step = Some(self.host.wall().as_millis() as u64);
                    }
                }
            }
            status.trouble = status.trouble.take().filter(|_| status.speaker.is_none());
        }
        listed
    }

    /// What each member within reach says of a remote.
    fn states_of(&self, name: &str) -> BTreeMap<MemberId, RemoteState> {
        let reach = self.reach();
        let gossip = self.gossip.lock();
        let state = |member| Some((member, gossip.presences.get(&member)?.remotes.get(name)?.clone()));
        reach.topology.keepers().filter_map(state).collect()
    }

    fn is_connected_to(&self, name: &str) -> bool {
        self.states_of(name).values().any(|state| !matches!(state, RemoteState::Unreachable(_)))
    }

    fn note_remote(&self, name: &str, state: Option<RemoteState>) {
        let mut states = self.remote_states.lock();
        if states.get(name) != state.as_ref() {
            _ = match state {
                Some(state) => states.insert(name.into(), state),
                None => states.remove(name),
            };
            self.has_news.notify_one();
        }
    }

    /// Has every remote of a catalog vouch for a purge, whichever member it is connected to.
    pub(super) async fn ask_remotes(&self, catalog: &Name, vouch: &Vouch) -> Result<Vec<bool>> {
        let mut granted = vouch.granted();
        let Some(keeper) = self.known_keeper(&REGISTRY) else { return Ok(granted) };
        // Another member may have met a cluster a moment ago.
        if !(keeper.is_whole() && keeper.has_converged().await) {
            return Err(Error::unavailable("the members do not yet agree on which remotes there are"));
        }
        let registry = self.read_registry().await?;
        let known = Vec::from_iter(registry.acquaintances.iter().filter(|it| it.catalog == **catalog));
        if known.is_empty() {
            return Ok(granted);
        }
        let call = MemberCall::Remotes(catalog.clone(), Cow::Borrowed(vouch));
        let ask =
            async |&member| timeout(VOUCH_WITHIN * 2, self.links.channel(member)?.call::<Vouched>(&call)).await.ok()?;
        let reach = self.reach();
        let (own, others) =
            tokio::join!(biased; self.ask_own_remotes(catalog, vouch), join_all(reach.neighbours.iter().map(&ask)));
        let answers = Vec::from_iter(others.into_iter().flatten().flatten().chain(own));

        let is_silent = |it: &&&Acquaintance| !it.is_excused && answers.iter().all(|(name, _)| *name != it.name);
        if let Some(Acquaintance { name, .. }) = known.iter().find(is_silent) {
            return Err(match self.is_connected_to(name) {
                true => Error::unavailable(format!("remote `{name}` has not merged")),
                false => Error::invalid(format!(
                    "remote `{name}` is out of reach, and may hold older versions; connect it, or `filbert remote remove` it"
                )),
            });
        }
        for (_, answer) in answers {
            granted.iter_mut().enumerate().for_each(|(place, granted)| *granted &= answer.get(place) == Some(&true));
        }
        Ok(granted)
    }

    pub(super) async fn ask_own_remotes(&self, catalog: &Name, vouch: &Vouch) -> Vouched {
        let sessions =
            Vec::from_iter(self.sessions.lock().values().filter(|it| it.acquaintance.catalog == **catalog).cloned());
        let answers = sessions.iter().map(async |session| {
            Some((session.acquaintance.name.clone(), timeout(VOUCH_WITHIN, session.ask_to_vouch(vouch)).await.ok()??))
        });
        join_all(answers).await.into_iter().flatten().collect()
    }
}
