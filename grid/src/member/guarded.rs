//! The same gate, for connections that the `filbert` binary accepts itself.

use std::{io, sync::Arc};

use filbert_client::{
    Client,
    internal::{Answer, Backend, Feed},
};
use filbert_io::Socket;
use filbert_protocol::{Error, Request, Result, Subscription, wire::Login};
use futures_util::future::BoxFuture;
use tokio::time::sleep;

use super::Member;
use crate::link::security::{Certified, Permit};

/// Lets the binary's HTTP server use a member's certificates and users. It may change in any release.
#[derive(Clone)]
pub struct Doorway(pub(crate) Arc<Member>);

impl Doorway {
    /// Begins TLS, if the member has it.
    pub async fn accept(&self, socket: Box<dyn Socket>) -> io::Result<(Box<dyn Socket>, Certified)> {
        let gate = &self.0.router.links.gate;
        if gate.has_tls() { gate.accept_tls(socket).await } else { Ok((socket, Certified::default())) }
    }

    /// What [`Grid::metrics`](crate::Grid::metrics) gives. It names no structure, so any user may see it.
    pub async fn metrics(&self) -> String {
        crate::services::metrics::render(&self.0.router).await
    }

    /// A client that can do just what the user may. A refusal comes after `auth.failure-delay`.
    pub async fn log_in(&self, login: Option<&Login>, certified: &Certified) -> Result<Client> {
        let router = &self.0.router;
        let permit = router.links.gate.log_in(login, certified).await;
        if permit.is_err() && login.is_some() {
            router.clients.count(|counts| &mut counts.failed_logins);
            sleep(router.cluster.settings().failure_delay).await;
        }
        Ok(Client::over(Arc::new(Guarded(self.0.clone(), permit?))))
    }
}

struct Guarded(Arc<Member>, Permit);

impl Backend for Guarded {
    fn call(&self, request: Request) -> Answer<'_> {
        let Self(member, permit) = self;
        Answer::later(async move {
            let admitted =
                permit.admit(request, &member.router.cluster).inspect_err(|it| member.router.count_refusal(it));
            let mut reply = member.call(admitted?).await?;
            permit.sift(&mut reply);
            Ok(reply)
        })
    }

    fn subscribe(&self, _: Subscription, _: Arc<Feed>) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { Err(Error::unsupported("there are no subscriptions over HTTP")) })
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.0.spawn(task);
    }

    fn unique(&self) -> u128 {
        self.0.unique()
    }
}
