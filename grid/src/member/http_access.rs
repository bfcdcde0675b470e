//! Logins and roles for the connections that the `filbert` binary accepts itself.

use std::{io, sync::Arc};

use filbert_client::{
    Client,
    internal::{Answer, Backend, Feed},
};
use filbert_io::Socket;
use filbert_protocol::{Error, Request, Result, Role, Subscription, wire::Login};
use futures_util::future::BoxFuture;
use tokio::time::sleep;
use tokio_util::sync::DropGuard;
use uuid::Uuid;

use super::Member;
use crate::gateway::{
    Gateway,
    security::{Admit, PeerCertificate, Principal},
};
use crate::services::work::Origin;

/// Lets the binary's HTTP and PostgreSQL servers use a member's certificates and users. It may change in any release.
#[derive(Clone)]
pub struct HttpAccess(pub(super) Arc<Member>);

impl HttpAccess {
    /// Begins TLS, if the member has it. A certificate that is required and lacking is refused only at the login.
    pub async fn accept(&self, socket: Box<dyn Socket>) -> io::Result<(Box<dyn Socket>, PeerCertificate)> {
        let authenticator = &self.0.gateway.authenticator;
        if authenticator.has_tls() {
            authenticator.accept_tls(socket, Admit::Probes).await
        } else {
            Ok((socket, PeerCertificate::default()))
        }
    }

    /// A number that nobody can guess.
    pub fn secret(&self) -> u64 {
        self.0.host.secret()
    }

    /// Whether the member has TLS.
    pub fn has_tls(&self) -> bool {
        self.0.gateway.authenticator.has_tls()
    }

    /// Waits until the user who logged in so has lost that login, or some of its roles.
    pub async fn revoked(&self, login: Option<&Login>, certificate: &PeerCertificate) {
        let authenticator = &self.0.gateway.authenticator;
        if let Ok(principal) = authenticator.log_in(login, certificate).await {
            authenticator.revoked(&principal).await;
        }
    }

    /// The user's name, unless the member has no logins, and whether that user may write to this catalog.
    pub async fn identify(
        &self,
        login: Option<&Login>,
        certificate: &PeerCertificate,
        catalog: &str,
    ) -> Result<(Option<String>, bool)> {
        let principal = self.0.gateway.authenticator.log_in(login, certificate).await?;
        Ok((principal.name().map(String::from), principal.need_for_catalog(Role::ReadWrite, catalog).is_ok()))
    }

    /// What [`Grid::metrics`](crate::Grid::metrics) gives. It names no structure, so any user may see it.
    pub async fn metrics(&self) -> String {
        crate::services::metrics::render(&self.0.administration).await
    }

    /// A client that can do just what the user may. A refusal comes after `auth.failure-delay`.
    pub async fn log_in(&self, login: Option<&Login>, certificate: &PeerCertificate) -> Result<Client> {
        let Gateway { authenticator, clients, cluster, .. } = &*self.0.gateway;
        let principal = authenticator.log_in(login, certificate).await;
        if principal.is_err() && login.is_some() {
            clients.count_failed_login();
            sleep(cluster.settings().failure_delay).await;
        }
        let Member { host, router, timeout, .. } = &*self.0;
        let origin =
            Origin::new(Uuid::from_u64_pair(host.secret(), host.secret()), router.sequencer(), (*timeout).into());
        let _ends_statements = origin.gone.clone().drop_guard();
        Ok(Client::over(Arc::new(AsUser { member: self.0.clone(), principal: principal?, origin, _ends_statements })))
    }
}

/// The member as a backend, within one user's roles.
struct AsUser {
    member: Arc<Member>,
    principal: Principal,
    origin: Arc<Origin>,
    _ends_statements: DropGuard,
}

impl Backend for AsUser {
    fn call(&self, request: Request) -> Answer<'_> {
        let Self { member, principal, origin, .. } = self;
        if let Request::Sql(op) = request {
            return Answer::later(member.gateway.sql.clone().call(
                op,
                member.gateway.sql_caller(principal, origin),
                false,
            ));
        }
        Answer::later(async move {
            let admitted =
                principal.admit(request, &member.cluster).inspect_err(|it| member.gateway.clients.count_refusal(it));
            let mut reply = member.call(admitted?).await?;
            principal.filter_listing(&mut reply);
            Ok(reply)
        })
    }

    fn subscribe(&self, _: Subscription, _: Arc<Feed>) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { Err(Error::unsupported("there are no subscriptions over HTTP")) })
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.member.spawn(task);
    }

    fn unique(&self) -> u128 {
        self.member.unique()
    }
}
