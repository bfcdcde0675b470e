//! `serve --http`: the console, the API for records and entries, health checks and metrics, behind the member's own TLS and users.
//!
//! This file accepts connections. A request then passes the [`origin`] checks and [`auth`], and reaches one of the
//! [`routes`]. A handler calls the grid through a client with the user's roles, so the grid enforces those.

mod auth;
mod console;
mod error;
mod history;
mod origin;
mod routes;
mod v1;

use std::{
    collections::VecDeque,
    net::SocketAddr,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use anyhow::{Context, Result};
use axum::{Extension, Router, http::HeaderMap};
use filbert::{Client, Config, Grid, HttpAccess};
use history::History;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::AbortHandle,
    time::{sleep, timeout},
};

/// Beyond this many, the oldest connection is closed, so that idle ones cannot keep a health check out.
const MAX_CONNECTIONS: usize = 128;
const MAX_HEAD: usize = 16 << 10;
/// How long a client gets for the TLS handshake, for each request's head, and for each piece of a body.
const READ_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Http {
    listener: TcpListener,
    /// The address as the user gave it.
    named: String,
    bound: SocketAddr,
}

/// What the handlers share.
#[derive(Clone)]
struct Member {
    http_access: HttpAccess,
    /// A client with full rights. Use it only for what anyone may know.
    own: Client,
    /// Whether the cluster has been safe since this member started.
    was_ready: Arc<AtomicBool>,
    history: History,
    room: v1::Room,
}

impl Http {
    pub(crate) async fn bind(address: &str, config: &Config) -> Result<Self> {
        // An IP address is checked before it is bound. A host name can be checked only afterwards.
        address.parse().map_or(Ok(()), |address| config.check_exposure(address))?;
        let listener = TcpListener::bind(address).await.with_context(|| format!("cannot serve HTTP on {address}"))?;
        let bound = listener.local_addr()?;
        config.check_exposure(bound)?;
        tracing::info!(address = %bound, "serving HTTP");
        Ok(Self { listener, named: address.into(), bound })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.bound
    }

    /// Serves in the background until the runtime ends. `is_locked` says that every user must log in.
    pub(crate) fn serve(self, grid: &Grid, is_locked: bool) {
        let own_names = (!is_locked).then(|| [self.named, grid.address()]);
        let http_access = grid.http_access();
        let routes = routes::all(grid, origin::AllowedHosts::new(own_names));
        tokio::spawn(async move {
            let mut open = VecDeque::<AbortHandle>::new();
            loop {
                let Ok((socket, _)) = self.listener.accept().await else {
                    sleep(Duration::from_millis(100)).await;
                    continue;
                };
                open.retain(|connection| !connection.is_finished());
                open.drain(..open.len().saturating_sub(MAX_CONNECTIONS - 1)).for_each(|oldest| oldest.abort());
                open.push_back(
                    tokio::spawn(serve_connection(socket, http_access.clone(), routes.clone())).abort_handle(),
                );
            }
        });
    }
}

async fn serve_connection(socket: TcpStream, http_access: HttpAccess, routes: Router) -> Result<()> {
    let (socket, certificate) = timeout(READ_TIMEOUT, http_access.accept(Box::new(socket))).await??;
    let service = TowerToHyperService::new(routes.layer(Extension(certificate)));
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT).max_buf_size(MAX_HEAD);
    Ok(builder.serve_connection(TokioIo::new(socket), service).await?)
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}
