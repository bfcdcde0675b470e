//! Hands each call from another member's services to the part that answers it.

use std::{io, sync::Arc, time::Duration};

use filbert_io::Host;
use filbert_protocol::Reply;
use tokio::time::timeout;

use super::{
    clients::Clients,
    messages::{PeerAnswer, PeerCall},
    queries::Queries,
    sql::Sql,
    survey::Survey,
    transactions::Transactions,
    workers::Workers,
};
use crate::{
    data::{events::Events, router::forward::answer},
    link::{Caller, Inbound},
};

/// A write that takes longer than this waits for a locked key, or for a fault to end.
pub(crate) const DRAIN_WITHIN: Duration = Duration::from_secs(2);

pub(crate) struct PeerCalls {
    pub(crate) host: Host,
    pub(crate) events: Arc<Events>,
    pub(crate) queries: Arc<Queries>,
    pub(crate) survey: Arc<Survey>,
    pub(crate) clients: Clients,
    pub(crate) workers: Arc<Workers>,
    pub(crate) transactions: Arc<Transactions>,
    pub(crate) sql: Arc<Sql>,
}

impl PeerCalls {
    /// Serves a link until it breaks, which also ends the searches that came by it.
    pub(crate) async fn serve(&self, link: Inbound) -> io::Result<()> {
        let (scope, _stops_tasks) = self.host.scope();
        let member = link.from;
        link.serve(|call, caller: Caller<PeerCall<'static>>| match call {
            PeerCall::Search(run, partitions, portion) => {
                let queries = self.queries.clone();
                let caller = caller.watched();
                scope.spawn(async move {
                    let result = queries.search_for_peer(&run, partitions, portion, || caller.is_gone()).await;
                    answer(caller, result.map(|result| PeerAnswer::Searched(Box::new(result))));
                });
            }
            PeerCall::Ask(question) => {
                let survey = self.survey.clone();
                scope.spawn(async move { answer(caller, survey.answer(question).await.map(PeerAnswer::Reply)) });
            }
            PeerCall::Drain(client, partition) => {
                let clients = self.clients.clone();
                scope.spawn(async move {
                    let _ = timeout(DRAIN_WITHIN, clients.drain(client, partition)).await;
                    answer(caller, Ok(PeerAnswer::Reply(Reply::Done)));
                });
            }
            PeerCall::Job(job, within) => {
                let workers = self.workers.clone();
                scope.spawn(async move {
                    answer(caller, workers.run_for_peer(&job, within).await.map(PeerAnswer::Outcome))
                });
            }
            PeerCall::AwaitedBy(id) => answer(caller, Ok(PeerAnswer::Awaited(self.transactions.awaited_by(id)))),
            PeerCall::Fragment(fragment) => {
                let sql = self.sql.clone();
                scope.spawn(async move { answer(caller, sql.run_fragment(fragment).await.map(PeerAnswer::Fragment)) });
            }
            PeerCall::Complete(completion) => {
                let is_followed = self.events.is_followed_by(member, &completion.cache);
                self.events.complete(completion);
                answer(caller, Ok(PeerAnswer::Followed(is_followed)));
            }
            PeerCall::RollCall(clients) => {
                answer(caller, Ok(PeerAnswer::Connected(self.clients.connected_among(clients))))
            }
        })
        .await
    }
}
