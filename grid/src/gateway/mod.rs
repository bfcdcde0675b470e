//! Connections from clients, which speak the Hazelcast client protocol.

mod asked;
mod connection;
pub(crate) mod door;
mod greeting;
mod listener;
pub(crate) mod lobby;
mod view;

use std::{sync::Arc, time::Duration};

use door::Arrival;
use lobby::Place;
use tokio::{sync::watch, time::timeout};
use tokio_util::task::TaskTracker;

use crate::data::{events::Events, route::Router};

/// How long a leaving member gives its clients to finish and go.
const FAREWELL: Duration = Duration::from_secs(1);

pub(crate) struct Server {
    router: Arc<Router>,
    events: Arc<Events>,
    view: watch::Sender<Arc<view::View>>,
    connections: TaskTracker,
    /// By the limit on open files.
    max_connections: usize,
}

impl Server {
    pub(crate) fn start(router: Arc<Router>, events: Arc<Events>, max_connections: usize) -> Arc<Self> {
        let server = Arc::new(Self {
            router,
            events,
            view: watch::Sender::default(),
            connections: TaskTracker::new(),
            max_connections,
        });
        server.refresh_view();
        let (refreshing, mut states) = (server.clone(), server.router.cluster.watch());
        server.router.host.spawn(async move {
            loop {
                refreshing.refresh_view();
                if states.changed().await.is_err() {
                    return;
                }
            }
        });
        server
    }

    /// Serves a client whose preamble has been read.
    pub(crate) async fn serve(self: &Arc<Self>, arrival: Arrival, place: Place) -> std::io::Result<()> {
        self.connections.track_future(connection::serve(self, arrival, place)).await
    }

    /// Waits a little for clients, which by now see that this member is leaving, to close. Closing
    /// on a request in flight would leave its outcome unknown.
    pub(crate) async fn see_clients_off(&self) {
        self.connections.close();
        let _ = timeout(FAREWELL, self.connections.wait()).await;
    }

    fn refresh_view(&self) {
        let view = view::View::of(&self.router.cluster, &self.router.links.card());
        self.view.send_if_modified(|current| {
            let changed = !current.looks_like(&view);
            if changed {
                *current = Arc::new(view);
            }
            changed
        });
    }
}
