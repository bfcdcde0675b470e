//! A client's first message.

use bytes::BytesMut;
use filbert_protocol::{
    Error, ErrorKind, Result,
    wire::{Call, Credentials, Message, Welcome, write_error},
};
use uuid::Uuid;

use super::Server;

/// Writes the answer to a client's first message, and returns who it is.
pub(super) fn authenticate(server: &Server, greeting: &Message, answer: &mut BytesMut) -> Result<Credentials> {
    let (card, to) = (server.router.links.card(), greeting.reply_to());
    let refusal = match greeting.call(Uuid::nil()) {
        Ok(Call::Authenticate(credentials)) if credentials.cluster_name != card.cluster_name => {
            to.write_welcome(answer, None);
            return Err(Error::new(ErrorKind::Denied, "wrong cluster name"));
        }
        // Stock clients need a cluster. Ours can use the catalogs and the status without one.
        Ok(Call::Authenticate(credentials)) if credentials.extensions || card.cluster.is_some() => {
            let view = server.view.borrow().clone();
            let welcome = Welcome {
                member: card.member.into(),
                address: card.address,
                cluster: card.cluster.map(|cluster| cluster.uuid()).unwrap_or_default(),
                members: view.members.clone(),
                owners: view.owners.clone(),
                extensions: true,
            };
            to.write_welcome(answer, Some(&welcome));
            return Ok(credentials);
        }
        Ok(Call::Authenticate(_)) => Error::unavailable("this member has not joined a cluster yet"),
        Ok(_) => Error::new(ErrorKind::Denied, "the first message must authenticate"),
        Err(error) => error,
    };
    write_error(answer, to, &refusal);
    Err(refusal)
}
