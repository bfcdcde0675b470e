//! Takes the connection of another cluster that has logged in.

use std::{io, sync::Arc};

use filbert_io::Socket;
use filbert_protocol::{Error, Name, Remote, Result};

use super::{
    Session,
    message::{Greeting, Hello, Proposal, Welcome},
    session::{LIMITS, Meeting},
};
use crate::{
    data::catalogs::{
        Catalogs,
        registry::{Acquaintance, Purges},
    },
    link::{
        channel::{Channel, Resume},
        handshake,
    },
};

impl Catalogs {
    pub(crate) async fn serve_remote(self: &Arc<Self>, hello: Hello, mut socket: Box<dyn Socket>) -> io::Result<()> {
        let session = match self.session_for(hello.proposal, hello.resume).await {
            Ok(session) => session,
            Err(error) => return handshake::send(&mut socket, &[], &Greeting::Err(error)).await,
        };
        let own = self.links.own_info();
        let (connection, resume) = session.channel.connect();
        connection.resume(hello.resume).inspect_err(|_| session.channel.close())?;
        let welcome = Welcome {
            lineage: own.cluster.map_or(0, |cluster| cluster.lineage),
            is_durable: self.has_a_disk(),
            key: session.key,
            vouched: session.acquaintance.purges.vouched,
            resume,
        };
        handshake::send(&mut socket, &[], &Greeting::Ok(welcome)).await?;
        Err(session.carry(connection, socket).await)
    }

    /// The session that the caller is resuming, or else a new one.
    async fn session_for(self: &Arc<Self>, proposal: Proposal, resume: Resume) -> Result<Arc<Session>> {
        let Proposal { catalog, prefixes, direction, cluster, is_durable, name, vouched } = proposal;
        let own = self.links.own_info().cluster.ok_or_else(|| Error::unavailable("it has not joined a cluster yet"))?;
        if cluster == own {
            return Err(Error::invalid("that address is a member of this very cluster"));
        }
        prefixes.iter().fold(Remote::new(&name, ["caller:0"], &catalog), Remote::prefix).check()?;
        let acquaintance = Acquaintance {
            name: format!("{name}@{:08x}", cluster.lineage >> 32),
            catalog,
            lineage: cluster.lineage,
            prefixes,
            direction: direction.reversed(),
            is_incoming: true,
            is_excused: !is_durable,
            purges: Purges::default(),
        };
        // The login was checked for what is proposed now, so the session must be for just that.
        let known = self.sessions.lock().get(&resume.own).cloned();
        match known {
            Some(known) if Acquaintance { purges: Purges::default(), ..known.acquaintance.clone() } == acquaintance => {
                return Ok(known);
            }
            None if resume.peer.is_none() => {}
            _ => return Err(Error::unavailable("the session has ended")),
        }

        let catalog = Name::from(&*acquaintance.catalog);
        self.check(&catalog)?;
        if self.known_keeper(&catalog).is_some_and(|keeper| keeper.is_dropped()) {
            return Err(Error::invalid(format!("its catalog `{catalog}` has been dropped")));
        }
        if direction == filbert_protocol::RemoteDirection::Pull && self.known_keeper(&catalog).is_none() {
            return Err(Error::invalid(format!("it has no catalog `{catalog}`")));
        }
        let keeper = self.keeper_for_remote(&catalog).await?;
        let has_vouched_for = vouched.get(&own.lineage).copied().unwrap_or(0);
        let meeting = Meeting { acquaintance, id: resume.own, key: keeper.key().await?, has_vouched_for };
        let open = self.open_session(&keeper, Channel::new(self.host.secret(), LIMITS), meeting).await?;
        let session = open.session.clone();
        self.host.spawn(async move {
            let why = open.session.run().await;
            tracing::info!(remote = open.session.acquaintance.name, why, "a remote has gone");
        });
        Ok(session)
    }
}
