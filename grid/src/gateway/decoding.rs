//! Decodes a client's messages in batches, and weighs each against the connection's limit.

use bytes::BytesMut;
use filbert_core::replica::Visit;
use filbert_protocol::{
    Cost, PartitionId, Result, Ticket,
    wire::{Call, Decoder, MAX_MESSAGE, ReplyTo},
};
use uuid::Uuid;

use crate::{data::partition::BATCH, link::admission::PERMIT_BYTES};

/// A connection's unanswered requests hold a permit each, and one more for every `PERMIT_BYTES` of
/// their length. One that goes to every partition holds an eighth of them all, and a query a 256th.
pub(super) const PERMITS: usize = 1 << 15;

const _: () = assert!(MAX_MESSAGE / PERMIT_BYTES + PERMITS / 8 < PERMITS);

/// A client's message, decoded and not yet handled.
pub(super) struct DecodedCall {
    pub(super) call: Result<Call>,
    pub(super) to: ReplyTo,
    pub(super) partition: Option<PartitionId>,
    pub(super) ticket: Option<Ticket>,
    /// In permits.
    pub(super) weight: usize,
    /// What it counts for in the member's [crowd](super::crowd). Queries take turns of their own.
    pub(super) load: usize,
}

impl DecodedCall {
    /// Fills `batch` from the whole messages in `input`. After an error nothing more can be read.
    pub(super) fn decode(
        decoder: &mut Decoder,
        input: &mut BytesMut,
        client: Uuid,
        batch: &mut Vec<Self>,
    ) -> Result<()> {
        while batch.len() < BATCH {
            let message = match decoder.next(input, MAX_MESSAGE) {
                Ok(Some(message)) => message,
                Ok(None) => break,
                Err(error) => {
                    let to = decoder.drop_message(input, MAX_MESSAGE).ok_or_else(|| error.clone())?;
                    batch.push(Self { call: Err(error), to, partition: None, ticket: None, weight: 1, load: 1 });
                    continue;
                }
            };
            let call = message.call(client);
            let (partition, weight, load) = match &call {
                Ok(Call::Request(request)) => match request.describe().cost {
                    Cost::Small => (request.partition(), 1, 1),
                    Cost::Query => (None, PERMITS / 256, 0),
                    Cost::FanOut => (None, PERMITS / 8, 128),
                },
                _ => (None, 1, 1),
            };
            let [weight, load] = [weight, load].map(|it| it + message.size() / PERMIT_BYTES);
            batch.push(Self { call, to: message.reply_to(), partition, ticket: message.ticket(), weight, load });
        }
        Ok(())
    }

    /// Whether it is for one partition, and waits for no other caller. Only those go into the histogram.
    pub(super) fn is_timed(&self) -> bool {
        self.partition.is_some() && matches!(&self.call, Ok(Call::Request(request)) if request.wait().is_zero())
    }

    pub(super) fn written_partition(&self) -> Option<PartitionId> {
        self.partition.filter(|_| matches!(&self.call, Ok(Call::Request(request)) if !request.is_read()))
    }

    pub(super) fn visit(&self) -> Option<(PartitionId, Visit<'_>)> {
        let Ok(Call::Request(request)) = &self.call else { return None };
        Some((self.partition?, Visit::of_request(request, self.ticket.as_ref())))
    }
}
