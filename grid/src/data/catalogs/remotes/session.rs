//! A pair with another cluster's keeper, and the channel that carries it. It is the same on both sides.

use std::{borrow::Cow, collections::BTreeSet, io, sync::Arc, time::Duration};

use filbert_catalog::{Direction, Keeper, OpenPair, Pair, Response, Scope, Site, Step, Terms, Vouch, Wire};
use filbert_core::{cluster::REGISTRY, reconcile::Key};
use filbert_io::Socket;
use filbert_protocol::{Data, Error, Name, RemoteDirection, Result, SchemaId, codec, type_id};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{MAX_REMOTES, message::RemoteCall};
use crate::{
    data::catalogs::{
        Catalogs,
        gossip::RemoteState,
        registry::{Acquaintance, Entry, Purges, Standing},
    },
    link::channel::{Channel, Connection, Incoming, Limits, Responder},
};

/// Keepalives are rare, so that an idle link carries next to nothing.
pub(super) const LIMITS: Limits = Limits {
    keepalive_every: Duration::from_secs(6),
    patience: Duration::from_secs(30),
    calls: 128,
    sets_timing: false,
};
const REMOVED: &str = "a member that was removed does not speak for its cluster";
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// How often the time at which a remote was in step is stored, while it stays so.
const NOTE_EVERY: Duration = Duration::from_secs(600);

pub(crate) struct Session {
    catalogs: Arc<Catalogs>,
    pub(super) acquaintance: Acquaintance,
    pub(super) key: Key,
    pub(super) channel: Arc<Channel>,
    pair: Arc<Pair>,
    /// Our last purge at the start of the session.
    last_purge: u64,
}

/// Ends its session when it is dropped.
pub(super) struct OpenSession {
    pub(super) session: Arc<Session>,
    id: u64,
    _pair: OpenPair,
}

/// What the two sides have told each other.
pub(super) struct Meeting {
    /// Its `purges` are filled in here.
    pub(super) acquaintance: Acquaintance,
    /// The id of the other side's stream.
    pub(super) id: u64,
    pub(super) key: Key,
    /// The last of our purges that the other side remembers having vouched for.
    pub(super) has_vouched_for: u64,
}

struct RemoteWire {
    catalogs: Arc<Catalogs>,
    catalog: Name,
    channel: Arc<Channel>,
    sent_schemas: Mutex<BTreeSet<SchemaId>>,
    sent_sites: Mutex<BTreeSet<Site>>,
}

impl Catalogs {
    /// Fails unless this member's copies can stand for its cluster's.
    pub(super) async fn keeper_for_remote(&self, catalog: &Name) -> Result<Arc<Keeper>> {
        if self.cluster.is_removed() {
            return Err(Error::unavailable(REMOVED));
        }
        let keeper = self.create(catalog)?;
        for keeper in self.known_keeper(&REGISTRY).iter().chain([&keeper]) {
            self.wait_for_first_merge(keeper).await;
            if !keeper.may_meet_remotes().await {
                return Err(Error::unavailable("a member is still catching up with its own cluster"));
            }
        }
        Ok(keeper)
    }

    /// The other cluster is remembered before it is sent anything, so that no purge can overlook its copy.
    pub(super) async fn open_session(
        self: &Arc<Self>,
        keeper: &Arc<Keeper>,
        channel: Arc<Channel>,
        Meeting { mut acquaintance, id, key, has_vouched_for }: Meeting,
    ) -> Result<OpenSession> {
        let registry = self.read_registry().await?;
        let last_purge = keeper.last_purge().number;
        let doubts = acquaintance.recall(&registry.acquaintances, last_purge, has_vouched_for, key);
        self.remember(&acquaintance, &registry.acquaintances).await?;
        let terms = Terms {
            scope: Arc::new(Scope { key, prefixes: acquaintance.prefixes.clone() }),
            sends: acquaintance.direction != RemoteDirection::Pull,
            receives: acquaintance.direction != RemoteDirection::Push,
            begins: !acquaintance.is_incoming,
            partner: None,
            purge: last_purge,
            doubts,
        };
        let wire = RemoteWire {
            catalogs: self.clone(),
            catalog: keeper.name.clone(),
            channel: channel.clone(),
            sent_schemas: Mutex::default(),
            sent_sites: Mutex::default(),
        };
        let pair = Pair::open(keeper, terms, wire);
        let session =
            Arc::new(Session { catalogs: self.clone(), acquaintance, key, channel, pair: pair.0.clone(), last_purge });
        self.sessions.lock().insert(id, session.clone());
        Ok(OpenSession { session, id, _pair: pair })
    }

    /// No purge waits any longer for those that had its name before. At the limit, one of the excused is forgotten.
    async fn remember(&self, acquaintance: &Acquaintance, known: &[Acquaintance]) -> Result<()> {
        let mut forgotten = Vec::new();
        if known.len() >= MAX_REMOTES * 4 && !known.iter().any(|it| it.is(acquaintance)) {
            let oldest = known.iter().filter(|it| it.is_excused).min_by_key(|it| it.purges.ours);
            let oldest = oldest.ok_or_else(|| Error::invalid("this cluster has as many remotes as it can remember"))?;
            forgotten.push(Entry::Acquaintance(oldest.clone()).id());
            forgotten.push(Entry::InStep { name: oldest.name.clone(), at: 0 }.id());
        }
        let replaced = known.iter().filter(|it| it.name == acquaintance.name && !it.is(acquaintance));
        let entries = replaced.map(|it| Acquaintance { is_excused: true, ..it.clone() }).chain([acquaintance.clone()]);
        self.register(entries.filter(|it| !known.contains(it)).map(Entry::Acquaintance).collect(), forgotten).await
    }
}

impl Drop for OpenSession {
    fn drop(&mut self) {
        let Session { catalogs, acquaintance, channel, .. } = &*self.session;
        channel.close();
        catalogs.sessions.lock().remove(&self.id);
        catalogs.note_remote(&acquaintance.name, None);
    }
}

impl Session {
    /// Keeps the two copies in step, and returns why it can no longer.
    pub(super) async fn run(&self) -> String {
        tokio::select! {
            biased;
            () = self.channel.watch() => "the link was lost".into(),
            why = self.pair.run() => why,
            why = self.report() => why.into(),
        }
    }

    /// Serves one connection until it ends.
    pub(super) async fn carry(self: &Arc<Self>, connection: Connection, socket: Box<dyn Socket>) -> io::Error {
        let handle = |incoming| {
            if let Incoming::Call(call, responder) = incoming
                && let Ok(call) = codec::decode(&call)
            {
                self.catalogs.host.spawn(self.clone().answer(call, responder));
            }
        };
        connection.carry(socket, handle).await
    }

    /// The remote hears only of the ids that it shares.
    pub(super) async fn ask_to_vouch(&self, vouch: &Vouch) -> Option<Vec<bool>> {
        (self.channel.is_connected() && self.pair.is_ready_to_purge().await).then_some(())?;
        let scope = Scope { key: self.key, prefixes: self.acquaintance.prefixes.clone() };
        let is_shared = Vec::from_iter(vouch.ids().map(|id| scope.contains(id)));
        let call = RemoteCall::Vouch(Cow::Owned(vouch.only(&is_shared)));
        let mut granted = self.channel.call::<Option<Vec<bool>>>(&call).await??.into_iter();
        self.pair.note_vouched(vouch.purge);
        Some(is_shared.into_iter().map(|is_shared| !is_shared || granted.next() == Some(true)).collect())
    }

    async fn answer(self: Arc<Self>, call: RemoteCall<'static>, responder: Responder) {
        match call {
            RemoteCall::Step { step, schemas, sites } => {
                let may_add = self.acquaintance.direction != RemoteDirection::Push && schemas.len() + sites.len() > 0;
                let learnt = if may_add { self.catalogs.learn_of(schemas, sites).await } else { Ok(()) };
                match learnt {
                    Ok(()) => responder.answer(&self.pair.answer(step).await),
                    Err(error) => responder.answer(&Response::Ended(error.to_string())),
                }
            }
            RemoteCall::Vouch(vouch) => {
                let vouched = async {
                    let granted = self.pair.vouch(&vouch).await?;
                    self.amend(|it| it.vouched = it.vouched.max(vouch.purge)).await.ok().map(|()| granted)
                };
                responder.answer(&vouched.await);
            }
        }
    }

    /// Keeps the other members told how the remote is doing, and stores when it was last in step. Returns why the
    /// session should end, if it should.
    async fn report(&self) -> &'static str {
        let name = &self.acquaintance.name;
        let receives = self.acquaintance.direction != RemoteDirection::Push;
        let mut must_clear = receives && self.acquaintance.purges.standing != Standing::Cleared;
        let mut last_in_step = None;
        let mut stored: Option<(Instant, u64)> = None;
        loop {
            if self.catalogs.cluster.is_removed() {
                return REMOVED;
            }
            // Both sides of a split may be speaking for their cluster, so only a session that is broken gives way.
            let has_taken_over = |other: &Arc<Self>| other.acquaintance.name == *name && other.channel.is_responsive();
            if !self.channel.is_responsive() && self.catalogs.sessions.lock().values().any(has_taken_over) {
                return "another session has taken over";
            }
            let state = match self.channel.is_responsive() {
                true if self.pair.is_in_step() => RemoteState::InStep,
                true => RemoteState::Merging,
                false => RemoteState::Unreachable("the link has broken".into()),
            };
            let is_lost = matches!(state, RemoteState::Unreachable(_));
            if state == RemoteState::InStep {
                last_in_step = Some(self.catalogs.host.wall().as_millis() as u64);
            }
            self.catalogs.note_remote(name, Some(state));
            if let Some(at) = last_in_step
                && stored.is_none_or(|(when, old)| old != at && (is_lost || when.elapsed() > NOTE_EVERY))
            {
                stored = Some((Instant::now(), at));
                let _ = self.catalogs.register(vec![Entry::InStep { name: name.clone(), at }], Vec::new()).await;
            }
            if must_clear && last_in_step.is_some() {
                let clear =
                    |it: &mut Purges| *it = Purges { ours: self.last_purge, standing: Standing::Cleared, ..*it };
                must_clear = self.amend(clear).await.is_err();
            }
            sleep(LOOK_EVERY).await;
        }
    }

    async fn amend(&self, change: impl FnOnce(&mut Purges)) -> Result<()> {
        let registry = self.catalogs.registry();
        let stored = registry.acquaintances.iter().find(|it| it.is(&self.acquaintance));
        let mut acquaintance = stored.unwrap_or(&self.acquaintance).clone();
        change(&mut acquaintance.purges);
        self.catalogs.register(vec![Entry::Acquaintance(acquaintance)], Vec::new()).await
    }
}

impl Wire for RemoteWire {
    fn ask(&self, step: Step) -> BoxFuture<'_, Option<Response>> {
        let ids = BTreeSet::from_iter(step.bodies().flat_map(|body| self.schemas_in(body)));
        let unsent = ids.into_iter().filter(|&id| self.sent_schemas.lock().insert(id));
        let schemas = unsent.filter_map(|id| self.catalogs.schema(id)).collect();
        let named = BTreeSet::from_iter(step.sites()).into_iter();
        let named = named.filter_map(|site| Some((site, self.catalogs.context.name_of(site)?)));
        let sites = named.filter(|&(site, _)| self.sent_sites.lock().insert(site)).map(|(_, name)| name).collect();
        Box::pin(async move { self.channel.call(&RemoteCall::Step { step, schemas, sites }).await })
    }

    fn throttle(&self, direction: Direction, bytes: usize) -> BoxFuture<'_, ()> {
        Box::pin(self.catalogs.throttles.pass(direction, &self.catalog, bytes))
    }
}

impl RemoteWire {
    /// The known schemas whose ids appear anywhere in a Compact record, and so also those of its nested values.
    fn schemas_in(&self, body: &Data) -> Vec<SchemaId> {
        if body.type_id() != Some(type_id::COMPACT) {
            return Vec::new();
        }
        let state = self.catalogs.cluster.state();
        let registry = self.catalogs.registry();
        let ids = body.as_bytes().array_windows().map(|&bytes| SchemaId(i64::from_be_bytes(bytes)));
        ids.filter(|&id| state.schemas.get(id).is_some() || registry.schemas.contains_key(&id)).collect()
    }
}
