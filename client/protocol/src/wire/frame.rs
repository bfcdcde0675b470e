//! Frames, and the messages made of them. All framing is little-endian.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use uuid::Uuid;

use super::param::{Decode, Encode};
use crate::{CallerId, Error, PartitionId, Result, Serial, Ticket};

/// The largest request that a member takes.
pub const MAX_MESSAGE: usize = 32 << 20;

const FRAME_HEADER: usize = 6;
/// A member replies only once the backups have the write, so the client awaits none of them.
const BACKUP_ACKS: u8 = 0;

const UNFRAGMENTED: u16 = 0xC000;
pub(super) const FINAL: u16 = 0x2000;
pub(super) const BEGIN: u16 = 0x1000;
pub(super) const END: u16 = 0x0800;
pub(super) const NULL: u16 = 0x0400;
const EVENT: u16 = 0x0200;
/// The flags of a frame that comes before a request, and has its ticket. This is an extension.
const TICKET: u16 = 0x0001;
/// Such a frame has the fields of a [`Ticket`], in their order.
const TICKET_BYTES: usize = 8 + 3 * 10 + 8 + 8;

/// Pairs a reply, or a stream of events, with the request that asked for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Correlation(pub i64);

/// All that is needed to answer a request.
#[derive(Clone, Copy, Debug)]
pub struct ReplyTo {
    pub(super) code: u32,
    pub(super) correlation: Correlation,
}

/// Cuts a byte stream into messages.
#[derive(Debug, Default)]
pub struct Decoder {
    /// The length of the whole frames seen so far, so that a long message is walked only once.
    scanned: usize,
    dropping: Option<Dropping>,
}

/// The current frame of a message that is too long, and is being dropped.
#[derive(Clone, Copy, Debug)]
struct Dropping {
    bytes_left: usize,
    is_last: bool,
}

impl Decoder {
    /// Takes the next message out of `input`, once all of it is there.
    ///
    /// # Errors
    /// The stream is malformed or the message is longer than `limit`. Nothing more can be read,
    /// unless [`drop_message`](Self::drop_message) succeeds.
    pub fn next(&mut self, input: &mut BytesMut, limit: usize) -> Result<Option<Message>> {
        if self.dropping.is_some() && !self.drop_rest(input)? {
            return Ok(None);
        }
        while let Some((length, flags)) = frame_header(&input[self.scanned..]) {
            check_length(length)?;
            let end = self.scanned.saturating_add(length);
            if end > limit {
                return Err(Error::invalid(format!("a message is longer than the limit of {limit} bytes")));
            }
            if end > input.len() {
                break;
            }
            self.scanned = end;
            if flags & FINAL != 0 {
                self.scanned = 0;
                return Message::new(input.split_to(end).freeze()).map(Some);
            }
        }
        Ok(None)
    }

    /// If the next message is too long, drops it as it comes, and says whom to tell.
    pub fn drop_message(&mut self, input: &[u8], limit: usize) -> Option<ReplyTo> {
        frame_header(input.get(self.scanned..)?).filter(|(length, _)| self.scanned.saturating_add(*length) > limit)?;
        let (_, flags) = frame_header(input)?;
        let mut header = Reader::new(input.get(FRAME_HEADER..).filter(|_| flags & UNFRAGMENTED == UNFRAGMENTED)?, &[]);
        let (code, correlation) = header.take().ok()?;
        self.scanned = 0;
        self.dropping = Some(Dropping { bytes_left: 0, is_last: false });
        Some(ReplyTo { code, correlation: Correlation(correlation) })
    }

    /// Drops what has arrived of an overlong message, and says whether the message has ended.
    #[cold]
    fn drop_rest(&mut self, input: &mut BytesMut) -> Result<bool> {
        while let Some(Dropping { bytes_left, is_last }) = self.dropping {
            let dropped = bytes_left.min(input.len());
            input.advance(dropped);
            self.dropping = match frame_header(input) {
                _ if is_last && dropped == bytes_left => None,
                Some((length, flags)) => {
                    Some(Dropping { bytes_left: check_length(length)?, is_last: flags & FINAL != 0 })
                }
                None => {
                    self.dropping = Some(Dropping { bytes_left: bytes_left - dropped, is_last });
                    return Ok(false);
                }
            };
        }
        Ok(true)
    }
}

#[inline]
fn check_length(length: usize) -> Result<usize> {
    if length < FRAME_HEADER { Err(Error::invalid("a frame is shorter than its header")) } else { Ok(length) }
}

fn frame_header(bytes: &[u8]) -> Option<(usize, u16)> {
    let (length, rest) = bytes.split_first_chunk()?;
    Some((u32::from_le_bytes(*length) as usize, u16::from_le_bytes(*rest.first_chunk()?)))
}

/// One whole message, not yet interpreted.
#[derive(Clone, Debug)]
pub struct Message {
    bytes: Bytes,
    pub(super) code: u32,
    correlation: Correlation,
    event: bool,
    /// Where its first frame begins, behind any ticket.
    start: u8,
}

impl Message {
    fn new(bytes: Bytes) -> Result<Self> {
        let has_ticket = frame_header(&bytes) == Some((FRAME_HEADER + TICKET_BYTES, TICKET));
        let start = if has_ticket { FRAME_HEADER + TICKET_BYTES } else { 0 };
        let mut frames = Reader::new(&[], &bytes[start..]);
        let first = frames.frame()?;
        if first.flags & UNFRAGMENTED != UNFRAGMENTED {
            return Err(Error::unsupported("fragmented messages are not supported"));
        }
        let mut header = Reader::new(first.payload, &[]);
        let code = u32::from_le_bytes(header.fixed()?);
        let correlation = Correlation(header.take()?);
        let event = first.flags & EVENT != 0;
        Ok(Self { bytes, code, correlation, event, start: start as u8 })
    }

    /// The ticket that came before this request, if any.
    #[inline]
    pub fn ticket(&self) -> Option<Ticket> {
        let mut fields = self.bytes.get(FRAME_HEADER..usize::from(self.start))?;
        let caller = CallerId(fields.get_u64_le());
        let [serial, after @ ..] = [(); 3].map(|()| Serial { slot: fields.get_u16_le(), number: fields.get_u64_le() });
        Some(Ticket {
            caller,
            serial,
            after: after.map(|after| (after.number > 0).then_some(after)),
            finished: fields.get_u64_le(),
            in_doubt_since: fields.get_u64_le().checked_sub(1),
        })
    }

    /// The request that this message is, or belongs to.
    pub fn correlation(&self) -> Correlation {
        self.correlation
    }

    /// Whether this is a [`Push`](super::Push), and not a reply.
    pub fn is_push(&self) -> bool {
        self.event
    }

    /// Its length on the wire.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Where to send the answer, if this is a request.
    pub fn reply_to(&self) -> ReplyTo {
        ReplyTo { code: self.code, correlation: self.correlation }
    }

    /// Reads on from the end of the correlation id.
    pub(super) fn reader(&self) -> Result<Reader<'_>> {
        let mut reader = Reader::new(&[], &self.bytes[usize::from(self.start)..]);
        reader.fixed = reader.frame()?.payload;
        reader.fixed::<12>()?;
        Ok(reader)
    }

    /// The partition and the parameters of a request or an event.
    pub(super) fn addressed(&self) -> Result<(Option<PartitionId>, Reader<'_>)> {
        let mut reader = self.reader()?;
        let partition = u16::try_from(reader.take::<i32>()?).ok().and_then(|number| number.try_into().ok());
        Ok((partition, reader))
    }
}

pub(super) struct Frame<'a> {
    pub(super) flags: u16,
    pub(super) payload: &'a [u8],
}

/// Reads parameters in their declared order. Whatever a newer sender appended is left unread.
pub(super) struct Reader<'a> {
    fixed: &'a [u8],
    frames: &'a [u8],
    /// Whose request this is.
    pub(super) client: Uuid,
}

impl<'a> Reader<'a> {
    pub(super) fn new(fixed: &'a [u8], frames: &'a [u8]) -> Self {
        Self { fixed, frames, client: Uuid::nil() }
    }

    pub(super) fn take<T: Decode>(&mut self) -> Result<T> {
        T::decode(self)
    }

    pub(super) fn fixed<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self.fixed.split_first_chunk().ok_or_else(truncated)?;
        self.fixed = rest;
        Ok(*bytes)
    }

    pub(super) fn frame(&mut self) -> Result<Frame<'a>> {
        let (length, flags) = frame_header(self.frames).ok_or_else(truncated)?;
        let payload = self.frames.get(FRAME_HEADER..length).ok_or_else(truncated)?;
        self.frames = &self.frames[length..];
        Ok(Frame { flags, payload })
    }

    /// Skips the next frame if it has this flag.
    pub(super) fn skip(&mut self, flag: u16) -> bool {
        frame_header(self.frames).is_some_and(|(_, flags)| flags & flag != 0) && self.frame().is_ok()
    }

    pub(super) fn has_frames(&self) -> bool {
        !self.frames.is_empty()
    }

    pub(super) fn begin(&mut self) -> Result<()> {
        if self.skip(BEGIN) {
            Ok(())
        } else {
            Err(Error::invalid("a list or composite does not begin where it should"))
        }
    }

    /// Reads a frame of items of fixed size.
    pub(super) fn packed<T: Decode>(&mut self) -> Result<Vec<T>> {
        let mut packed = Reader::new(self.frame()?.payload, &[]);
        std::iter::from_fn(|| (!packed.fixed.is_empty()).then(|| packed.take())).collect()
    }

    /// Reads a composite that has fixed fields, and skips any fields that `read` does not know.
    pub(super) fn composite<T>(&mut self, read: impl FnOnce(&mut Reader<'a>) -> Result<T>) -> Result<T> {
        self.begin()?;
        let mut inner = Reader::new(self.frame()?.payload, self.frames);
        let value = read(&mut inner)?;
        inner.skip_to_end()?;
        self.frames = inner.frames;
        Ok(value)
    }

    /// The frames of the next composite, as they are.
    pub(super) fn verbatim(&mut self) -> Result<&'a [u8]> {
        let start = self.frames;
        self.begin()?;
        self.skip_to_end()?;
        Ok(&start[..start.len() - self.frames.len()])
    }

    /// Skips the rest of the composite that is being read, with any nested ones.
    pub(super) fn skip_to_end(&mut self) -> Result<()> {
        let mut depth = 1_usize;
        while depth > 0 {
            let flags = self.frame()?.flags;
            depth = depth + usize::from(flags & BEGIN != 0) - usize::from(flags & END != 0);
        }
        Ok(())
    }
}

fn truncated() -> Error {
    Error::invalid("a message lacks one of its parameters")
}

/// Appends frames to a buffer.
pub(super) struct Writer<'a> {
    out: &'a mut BytesMut,
    last_frame: usize,
}

impl<'a> Writer<'a> {
    pub(super) fn request(
        out: &'a mut BytesMut,
        code: u32,
        correlation: Correlation,
        partition: Option<PartitionId>,
        params: &[&dyn Encode],
    ) {
        Self::message(out, 0, &[&code, &correlation.0, &header_partition(partition)], params);
    }

    pub(super) fn event(
        out: &'a mut BytesMut,
        code: u32,
        correlation: Correlation,
        partition: Option<PartitionId>,
        params: &[&dyn Encode],
    ) {
        Self::message(out, EVENT, &[&code, &correlation.0, &header_partition(partition)], params);
    }

    pub(super) fn response(out: &'a mut BytesMut, code: u32, correlation: Correlation, params: &[&dyn Encode]) {
        Self::message(out, 0, &[&code, &correlation.0, &BACKUP_ACKS], params);
    }

    pub(super) fn onto(out: &'a mut BytesMut) -> Self {
        Self { last_frame: out.len(), out }
    }

    pub(super) fn len(&self) -> usize {
        self.out.len()
    }

    /// Writes the first frame of a response that has no fixed parameters.
    fn begin_response(&mut self, to: ReplyTo) {
        self.fixed_frame(UNFRAGMENTED, [&to.code.wrapping_add(1) as &dyn Encode, &to.correlation.0, &BACKUP_ACKS]);
    }

    /// Writes what comes before the items of a response that is one list.
    pub(super) fn begin_list_response(&mut self, to: ReplyTo) {
        self.begin_response(to);
        self.frame(BEGIN, &[]);
    }

    pub(super) fn end_list_response(&mut self) {
        self.frame(END | FINAL, &[]);
    }

    fn message(out: &'a mut BytesMut, flags: u16, header: &[&dyn Encode], params: &[&dyn Encode]) {
        let mut writer = Self::onto(out);
        writer.fixed_frame(UNFRAGMENTED | flags, header.iter().chain(params).copied());
        params.iter().for_each(|param| param.frames(&mut writer));
        writer.out[writer.last_frame + 5] |= FINAL.to_le_bytes()[1];
    }

    #[inline]
    pub(super) fn frame(&mut self, flags: u16, payload: &[u8]) {
        self.last_frame = self.out.len();
        let [a, b, c, d] = ((FRAME_HEADER + payload.len()) as u32).to_le_bytes();
        let [e, f] = flags.to_le_bytes();
        self.out.extend_from_slice(&[a, b, c, d, e, f]);
        self.out.extend_from_slice(payload);
    }

    /// Writes one frame of the fixed parts of these parameters.
    pub(super) fn fixed_frame<'p>(&mut self, flags: u16, params: impl IntoIterator<Item = &'p dyn Encode>) {
        self.frame(flags, &[]);
        params.into_iter().for_each(|param| param.fixed(self.out));
        let length = (self.out.len() - self.last_frame) as u32;
        self.out[self.last_frame..][..4].copy_from_slice(&length.to_le_bytes());
    }

    pub(super) fn composite(&mut self, fields: &[&dyn Encode]) {
        self.frame(BEGIN, &[]);
        self.fixed_frame(0, fields.iter().copied());
        fields.iter().for_each(|field| field.frames(self));
        self.frame(END, &[]);
    }
}

fn header_partition(partition: Option<PartitionId>) -> i32 {
    partition.map_or(-1, |partition| partition.index() as i32)
}

impl Ticket {
    /// Appends the ticket to `out`. Its request must follow.
    #[inline]
    pub fn write(&self, out: &mut BytesMut) {
        let mut bytes = [0; TICKET_BYTES];
        let mut fields = &mut bytes[..];
        fields.put_u64_le(self.caller.0);
        for serial in [Some(self.serial), self.after[0], self.after[1]] {
            let Serial { slot, number } = serial.unwrap_or(Serial { slot: 0, number: 0 });
            fields.put_u16_le(slot);
            fields.put_u64_le(number);
        }
        fields.put_u64_le(self.finished);
        fields.put_u64_le(self.in_doubt_since.map_or(0, |revision| revision.saturating_add(1)));
        Writer::onto(out).frame(TICKET, &bytes);
    }
}

impl ReplyTo {
    /// The request's correlation id, which its events carry too.
    pub fn correlation(self) -> Correlation {
        self.correlation
    }

    /// Appends all of a reply that is one value, but for the value's own bytes. They must follow.
    pub fn write_value_head(self, out: &mut BytesMut, size: usize) {
        Writer::onto(out).begin_response(self);
        out.put_u32_le((FRAME_HEADER + size) as u32);
        out.put_u16_le(FINAL);
    }

    pub(super) fn respond(self, out: &mut BytesMut, params: &[&dyn Encode]) {
        Writer::response(out, self.code.wrapping_add(1), self.correlation, params);
    }
}
