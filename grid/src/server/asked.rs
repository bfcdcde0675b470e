use bytes::BytesMut;
use filbert_protocol::{
    PartitionId, Result,
    wire::{Call, Decoder, MAX_MESSAGE, ReplyTo},
};

use crate::{partition::BATCH, structures::Lookup};

/// A connection's unanswered requests hold a permit each, and one more for every `PERMIT_BYTES` of
/// their length. One that gathers from every partition holds a quarter of them all.
pub(super) const PERMITS: usize = 1 << 15;
const PERMIT_BYTES: usize = 4096;

const _: () = assert!(MAX_MESSAGE / PERMIT_BYTES + PERMITS / 4 < PERMITS);

/// A client's message, decoded and not yet handled.
pub(super) struct Asked {
    pub(super) call: Result<Call>,
    pub(super) to: ReplyTo,
    pub(super) partition: Option<PartitionId>,
    /// In permits.
    pub(super) weight: usize,
}

impl Asked {
    /// Fills `batch` from the whole messages in `input`. After an error nothing more can be read.
    pub(super) fn decode(decoder: &mut Decoder, input: &mut BytesMut, batch: &mut Vec<Self>) -> Result<()> {
        while batch.len() < BATCH
            && let Some(message) = decoder.next(input, MAX_MESSAGE)?
        {
            let call = message.call();
            let (partition, spans_all) = match &call {
                Ok(Call::Request(request)) => (request.partition(), request.spans_every_partition()),
                _ => (None, false),
            };
            let weight = message.size() / PERMIT_BYTES + if spans_all { PERMITS / 4 } else { 1 };
            batch.push(Self { call, to: message.reply_to(), partition, weight });
        }
        Ok(())
    }

    pub(super) fn lookup(&self) -> Option<(PartitionId, Lookup<'_>)> {
        let Ok(Call::Request(request)) = &self.call else { return None };
        self.partition.zip(Lookup::of_request(request))
    }
}
