//! Serves SQL over PostgreSQL's protocol, for `psql`, Grafana, pandas and the like. The dialect stays Filbert's.

mod session;
mod settings;
mod values;

use std::{io, sync::Arc, time::Duration};

use filbert::{HttpAccess, PeerCertificate};
use filbert_io::Socket;
use futures_util::StreamExt;
use pgwire::{
    api::{ClientInfo, DefaultClient, NoopHandler, PgWireConnectionState},
    messages::PgWireFrontendMessage,
    tokio::server::{PgWireMessageServerCodec, process_error, process_message},
};
use session::{Cancellations, Session};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy, duplex, split},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_util::codec::Framed;

const MAX_CONNECTIONS: usize = 256;
const LOG_IN_WITHIN: Duration = Duration::from_secs(10);
/// What a connection may send before it has logged in, and as one message after.
const MAX_LOGIN_BYTES: usize = 16 << 10;
const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// The first eight bytes of a client that asks for TLS, or for Kerberos' encryption.
const ASKS_FOR_TLS: [u8; 8] = [0, 0, 0, 8, 0x04, 0xD2, 0x16, 0x2F];
const ASKS_FOR_GSS: [u8; 8] = [0, 0, 0, 8, 0x04, 0xD2, 0x16, 0x30];

/// Serves connections for ever, with the member's own users and certificates.
pub async fn serve_postgres(listener: TcpListener, access: HttpAccess) {
    let cancellations = Arc::default();
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = room.clone().acquire_owned().await {
        let Ok((socket, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (access, cancellations) = (access.clone(), Arc::clone(&cancellations));
        tokio::spawn(async move {
            if let Err(error) = serve(socket, access, cancellations).await {
                tracing::debug!(%error, "a PostgreSQL connection has ended");
            }
            drop(place);
        });
    }
}

async fn serve(socket: TcpStream, access: HttpAccess, cancellations: Arc<Cancellations>) -> io::Result<()> {
    let address = socket.peer_addr()?;
    socket.set_nodelay(true)?;
    let (socket, certificate, start) = timeout(LOG_IN_WITHIN, negotiate(socket, &access)).await??;
    // pgwire wants a socket that threads can share, which ours is not.
    let (mut near, far) = duplex(64 << 10);
    near.write_all(&start).await?;
    let mut client = DefaultClient::new(address, access.has_tls());
    client.set_state(PgWireConnectionState::AwaitingStartup);
    let (session, unhandled) = (Arc::new(Session::new(access, certificate, cancellations)), Arc::new(NoopHandler));
    let converse = async {
        let mut framed = Framed::new(far, PgWireMessageServerCodec::new(client));
        while let Some(message) = next_message(&mut framed, session.has_logged_in()).await? {
            if let PgWireFrontendMessage::Terminate(_) = message {
                break;
            }
            if let PgWireFrontendMessage::CancelRequest(request) = &message {
                session.cancel_another(request);
                break;
            }
            let (is_extended, handler) = (message.is_extended_query(), || session.clone());
            let result = process_message(
                message,
                &mut framed,
                handler(),
                handler(),
                handler(),
                unhandled.clone(),
                unhandled.clone(),
            );
            if let Err(error) = result.await {
                process_error(&mut framed, error, is_extended).await?;
                if !session.has_logged_in() {
                    break;
                }
            }
        }
        io::Result::Ok(())
    };
    // The first of these ends with the client's half of the connection, which also ends a running statement.
    let ((mut from_client, mut to_client), (mut from_session, mut to_session)) = (split(socket), split(near));
    let answer = async { tokio::try_join!(converse, copy(&mut from_session, &mut to_client)) };
    tokio::select! {
        result = copy(&mut from_client, &mut to_session) => result.map(drop),
        result = answer => result.map(drop),
        () = session.revoked() => Ok(()),
    }
}

/// pgwire would gather a message of any length.
async fn next_message<T: tokio::io::AsyncRead + Unpin>(
    framed: &mut Framed<T, PgWireMessageServerCodec<session::Prepared>>,
    has_logged_in: bool,
) -> io::Result<Option<PgWireFrontendMessage>> {
    let most = if has_logged_in { MAX_MESSAGE_BYTES } else { MAX_LOGIN_BYTES };
    let next = std::future::poll_fn(|task| match framed.poll_next_unpin(task) {
        std::task::Poll::Pending if framed.read_buffer().len() > most => {
            Some(Err(io::Error::other("a message is too long"))).into()
        }
        polled => polled.map(|next| next.map(|message| message.map_err(io::Error::other))),
    });
    if has_logged_in { next.await } else { timeout(LOG_IN_WITHIN, next).await? }.transpose()
}

/// Begins TLS if the member has it, and then requires it. Also answers what has been read of the first message.
async fn negotiate(
    mut socket: TcpStream,
    access: &HttpAccess,
) -> io::Result<(Box<dyn Socket>, PeerCertificate, Vec<u8>)> {
    loop {
        let mut start = [0; 8];
        socket.read_exact(&mut start).await?;
        match start {
            ASKS_FOR_TLS if access.has_tls() => {
                socket.write_all(b"S").await?;
                return access
                    .accept(Box::new(socket))
                    .await
                    .map(|(socket, certificate)| (socket, certificate, Vec::new()));
            }
            ASKS_FOR_TLS | ASKS_FOR_GSS => socket.write_all(b"N").await?,
            _ if access.has_tls() => {
                const REFUSAL: &[u8] = b"SFATAL\0C28000\0Mthis member requires TLS\0\0";
                socket.write_all(&[b"E", &(REFUSAL.len() as u32 + 4).to_be_bytes()[..], REFUSAL].concat()).await?;
                return Err(io::Error::other("the client did not ask for TLS"));
            }
            _ => return Ok((Box::new(socket), PeerCertificate::default(), start.into())),
        }
    }
}
