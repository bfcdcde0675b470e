//! A member's ports, and what a connection goes through before any part serves it.

use std::{io, sync::Arc, time::Duration};

use filbert_io::{Host, Listener, Socket, corked};
use filbert_protocol::wire;
use futures_util::FutureExt;
use tokio::{
    io::{AsyncReadExt, join, split},
    time::{Instant, sleep},
};

use super::lobby::{Lobby, Place};
use crate::{
    Config, StartError, link,
    link::security::{Certified, Gate, PROOF_PREAMBLE, TLS_RECORD},
    member::Member,
};

const RETRY_AFTER: Duration = Duration::from_millis(20);
const COMPLAIN_EVERY: Duration = Duration::from_secs(10);

pub(crate) struct Door {
    listener: Box<dyn Listener>,
    /// The address to give others.
    pub(crate) address: String,
    /// It is the one beside TLS, for clients alone.
    is_plain: bool,
}

/// A connection whose first bytes have been read.
pub(crate) struct Arrival {
    pub(crate) socket: Box<dyn Socket>,
    pub(crate) certified: Certified,
    pub(crate) is_plain: bool,
    /// It has come without TLS to a port that needs it.
    pub(crate) lacks_tls: bool,
}

impl Door {
    /// The main one, and the plain one if there is one.
    pub(crate) async fn open(host: &Host, config: &Config) -> Result<(Self, Option<Self>), StartError> {
        let bind = async |address: &String, has_tls: bool| {
            let unusable = |error| StartError::Listen(address.clone(), error);
            let check = |bound| config.check_port(bound, has_tls);
            // Where a name leads shows only once it is bound.
            address.parse().map_or(Ok(()), check)?;
            let listener = host.network().listen(address).await.map_err(unusable)?;
            let bound = listener.address().map_err(unusable)?;
            check(bound).map(|()| (listener, bound))
        };
        let (listener, bound) = bind(&config.listen, config.security.certificates.is_some()).await?;
        if config.advertise.is_none() && bound.ip().is_unspecified() {
            let why = format!("others cannot dial {bound}, so `advertise` must name an address that they can");
            return Err(StartError::Config(why));
        }
        let main = Self { listener, address: config.advertise.clone().unwrap_or(bound.to_string()), is_plain: false };
        let Some(plain) = &config.listen_plain else { return Ok((main, None)) };
        let (listener, bound) = bind(plain, false).await?;
        let address = match main.address.rsplit_once(':').filter(|_| bound.ip().is_unspecified()) {
            Some((advertised, _)) => format!("{advertised}:{}", bound.port()),
            None => bound.to_string(),
        };
        Ok((main, Some(Self { listener, address, is_plain: true })))
    }

    pub(crate) async fn serve(self, member: Arc<Member>, lobby: Arc<Lobby>) {
        let mut complained = None::<Instant>;
        loop {
            match self.listener.accept().await {
                Ok(socket) => {
                    let (serving, place, is_plain) = (member.clone(), lobby.enter(), self.is_plain);
                    member.router.host.spawn(async move {
                        if let Err(error) = corked(admit(&serving, (socket, is_plain), place)).await {
                            tracing::debug!(%error, "a connection ended");
                        }
                    });
                }
                // Most likely the process is out of file descriptors.
                Err(error) => {
                    if complained.is_none_or(|at| at.elapsed() > COMPLAIN_EVERY) {
                        tracing::warn!(%error, "cannot accept a connection");
                        complained = Some(Instant::now());
                    }
                    lobby.turn_out_oldest();
                    sleep(RETRY_AFTER).await;
                }
            }
        }
    }
}

/// Each stage is boxed, so that a connection pays only for the one that it is in.
async fn admit(member: &Member, (socket, is_plain): (Box<dyn Socket>, bool), place: Place) -> io::Result<()> {
    let gate = &member.router.links.gate;
    let (mut preamble, mut arrival) = place.within(arrive(gate, socket, is_plain).boxed()).await??;
    let has_proved = preamble == *PROOF_PREAMBLE && !is_plain;
    if has_proved {
        place.within(gate.take_proof(&mut arrival.socket).boxed()).await??;
        place.within(arrival.socket.read_exact(&mut preamble)).await??;
    }
    match &preamble {
        wire::PREAMBLE => member.server.serve(arrival, place).boxed().await,
        link::PREAMBLE if !is_plain && !arrival.lacks_tls && gate.admits_peer(has_proved, &arrival.certified) => {
            drop(place);
            member.serve_peer(arrival.socket).boxed().await
        }
        link::PREAMBLE => place.within(link::turn_away(arrival.socket).boxed()).await?,
        _ => Err(io::Error::new(io::ErrorKind::InvalidData, "neither a client nor a peer")),
    }
}

async fn arrive(gate: &Gate, mut socket: Box<dyn Socket>, is_plain: bool) -> io::Result<([u8; 3], Arrival)> {
    let (mut preamble, mut certified) = ([0; 3], Certified::default());
    socket.read_exact(&mut preamble).await?;
    let is_tls = preamble[0] == TLS_RECORD && !is_plain;
    if is_tls {
        let (rest, writer) = split(socket);
        (socket, certified) =
            gate.accept_tls(Box::new(join(io::Cursor::new(preamble).chain(rest), writer))).boxed().await?;
        socket.read_exact(&mut preamble).await?;
    }
    Ok((preamble, Arrival { socket, certified, is_plain, lacks_tls: gate.has_tls() && !is_tls && !is_plain }))
}
