//! Serves the requests that may need the user's own code, which [workers](super::workers) run.
//!
//! A job on a key goes in three steps. The key is parked at its primary, which answers with the entry and holds up
//! other writes to it. A worker runs the code. The result is then committed as one replicated write, if the key is
//! still parked and its entry unchanged; otherwise all three are done again ([`parked`]). So code may run twice, but
//! its effect is applied once.
//!
//! Each other module here serves one kind of request, through the [`Context`] of its caller.

mod atomics;
mod backlog;
mod caches;
mod commits;
mod configure;
mod context;
mod executors;
mod expiry;
mod listeners;
mod origin;
mod parked;
mod processors;
mod search;
mod stores;
mod transacted;

use std::sync::Arc;

pub(crate) use backlog::{Backlogs, Trouble};
use context::Context;
pub(crate) use context::Parts;
use executors::Executors;
use filbert_protocol::{ConfigureOp, DirectoryOp, Family, Kind, Reply, Request, Result, Subscription, Ticket, WorkOp};
use futures_util::future::BoxFuture;
pub(crate) use origin::Origin;

use super::misrouted;
use crate::{data::events::Sink, link::admission::Admission};

pub(crate) struct Work {
    parts: Arc<Parts>,
    executors: Executors,
}

impl Work {
    pub(crate) fn new(parts: Arc<Parts>) -> Arc<Self> {
        Arc::new(Self { parts, executors: Executors::default() })
    }

    /// Whether a request must come here. That depends on the settings, and on what its caller has under way.
    #[inline]
    pub(crate) fn takes(&self, request: &Request, origin: &Origin) -> bool {
        let Parts { cluster, .. } = &*self.parts;
        let has_store = |map: &str| cluster.has_stores() && cluster.settings().store_of(map).is_some();
        match request {
            Request::Map(map, op) => has_store(map) && stores::serves(op) || origin.has_earlier_write(request),
            Request::Query(..) => request.family() == Family::Query,
            Request::Directory(DirectoryOp::Create { structure }) => {
                structure.kind == Kind::Map && has_store(&structure.name)
            }
            Request::Directory(DirectoryOp::Destroy { structure }) => {
                matches!(structure.kind, Kind::Map | Kind::Executor)
            }
            _ => request.family() == Family::Work,
        }
    }

    /// The request takes its place among its caller's at once. The future must be run to its end, or a store could be
    /// left with a write that the map lacks.
    pub(crate) fn call(
        self: &Arc<Self>,
        request: Request,
        ticket: Option<Ticket>,
        origin: &Arc<Origin>,
        admission: Admission,
    ) -> BoxFuture<'static, Result<Reply>> {
        let mut context = Context::new(self.parts.clone(), origin.clone(), admission);
        context.is_read = matches!(request, Request::Query(..) | Request::Transacted(..)) && request.is_read();
        if origin.has_earlier_write(&request)
            && let Err(error) = context.step_aside()
        {
            return Box::pin(async { Err(error) });
        }
        let mut place = origin.join(&request);
        let work = self.clone();
        Box::pin(async move {
            if let Some(place) = &mut place {
                place.until_first().await;
            }
            let result = work.serve(&context, request, ticket).await;
            result.map_err(|error| context.conclude(error))
        })
    }

    /// The sink, behind the subscription's predicate if it has one.
    pub(crate) async fn screened(
        &self,
        sink: impl Sink + 'static,
        wanted: &Subscription,
        origin: &Arc<Origin>,
    ) -> Result<Box<dyn Sink>> {
        listeners::screened(&self.parts, origin, wanted, Box::new(sink)).await
    }

    /// Each kind's future is boxed, so that a request takes only the memory of its own.
    fn serve<'a>(
        &'a self,
        context: &'a Context,
        request: Request,
        ticket: Option<Ticket>,
    ) -> BoxFuture<'a, Result<Reply>> {
        match request {
            Request::Work(map, WorkOp::Process { processor, key, by }) => {
                Box::pin(processors::process(context, map, processor, key, by))
            }
            Request::Work(map, WorkOp::ProcessKeys { processor, keys }) => {
                Box::pin(processors::process_keys(context, map, processor, keys))
            }
            Request::Work(map, WorkOp::ProcessAll { processor, filter }) => {
                Box::pin(processors::process_all(context, map, processor, filter))
            }
            Request::Work(map, WorkOp::Load { keys, replaces }) => {
                Box::pin(stores::load(context, map, Some(keys), replaces))
            }
            Request::Work(map, WorkOp::LoadAll { replaces }) => Box::pin(stores::load(context, map, None, replaces)),
            Request::Work(map, WorkOp::Flush) => Box::pin(backlog::flush(context, map)),
            Request::Map(map, op) => Box::pin(stores::serve(context, map, op, ticket)),
            Request::Query(map, op) => Box::pin(stores::query(context, map, op)),
            Request::Transaction(_) | Request::Transacted(..) => Box::pin(transacted::serve(context, request)),
            Request::Cache(map, op) => Box::pin(caches::serve(context, map, op)),
            Request::Executor(name, op) => Box::pin(self.executors.serve(context, name, op)),
            Request::Long(name, op) => Box::pin(atomics::serve_long(context, name, op)),
            Request::Reference(name, op) => Box::pin(atomics::serve_reference(context, name, op)),
            Request::Configure(ConfigureOp::Add { section }) => Box::pin(configure::add(context, *section)),
            Request::Directory(DirectoryOp::Create { structure }) => Box::pin(stores::open(context, structure)),
            Request::Directory(DirectoryOp::Destroy { structure }) => Box::pin(async move {
                match structure.kind {
                    Kind::Executor => executors::reset(context, &structure.name).await?,
                    _ => {
                        caches::undefine(context, &structure).await?;
                        stores::forget_loading(context, &structure.name).await?;
                    }
                }
                context.directory(DirectoryOp::Destroy { structure }).await
            }),
            _ => Box::pin(async { Err(misrouted()) }),
        }
    }
}
