use std::time::Duration;

use filbert_core::{
    cluster::{Assignment, DiskState, Epoch, Revision, Seat, SessionId},
    memory::Pressure,
    quota::Quotas,
    replica::{
        Conditions, MemberState, Replica,
        contents::{Contents, Reuse},
        message::{Envelope, Message},
        record::Recovery,
    },
};
use filbert_protocol::{MemberId, Moment, PartitionId};

use super::copy_call::{Answer, Call};
use crate::{
    data::journal,
    fuzzing::{Partition, answer_with_cells, compare, decode_each, pieces},
};

const CONDITIONS: Conditions = Conditions {
    now: Moment(Duration::from_secs(60)),
    wall: Duration::from_secs(60),
    timeline: filbert_core::replica::timeline::Timeline { boot: 1, origin: 0 },
    leased: true,
    has_read_lease: true,
    replies_crowd: false,
    congested: false,
    has_subscribers: true,
    disk: DiskState::Sound,
    disk_lags: false,
    memory: Pressure::Low,
    room_for_copies: usize::MAX,
};

const EPOCH: Epoch = Epoch(1);
const PRIMARY: Seat = seat(1);
const BACKUP: Seat = seat(2);

const fn seat(member: u64) -> Seat {
    Seat { session: SessionId { member: MemberId(member), opened: Revision(1) }, since: Revision(1) }
}

fn replica(seat: Seat) -> Replica {
    let table = Assignment { epoch: EPOCH, primary: Some(PRIMARY), backups: vec![BACKUP], ..Assignment::default() };
    let mut replica = Replica::new(PartitionId::of_text(""), Contents::default());
    replica.assign(
        &table,
        &MemberState { session: Some(seat.session), ..MemberState::default() },
        CONDITIONS,
        &mut Vec::new(),
    );
    replica
}

/// Each message is given the epoch, seat and position without which it would be dropped.
pub(crate) fn envelopes(bytes: &[u8]) {
    let (mut primary, mut backup, out) = (replica(PRIMARY), replica(BACKUP), &mut Vec::new());
    for Envelope { mut message, .. } in decode_each(bytes) {
        match &mut message {
            Message::Write(write) => {
                (write.position.epoch, write.position.sequence) = (EPOCH, backup.contents.position.sequence.next());
            }
            Message::Published(position) => position.epoch = EPOCH,
            Message::Probe(epoch, _) => *epoch = EPOCH,
            Message::Ack(ack) => (ack.epoch, ack.seat) = (EPOCH, BACKUP),
        }
        primary.receive(BACKUP.session.member, message.clone(), CONDITIONS, out);
        backup.receive(PRIMARY.session.member, message, CONDITIONS, out);
        primary.tick(CONDITIONS, out);
    }
    Partition::of(backup.contents.structures).go_on();
}

pub(crate) fn copy_calls(bytes: &[u8]) {
    let mut backup = replica(BACKUP);
    for call in decode_each(bytes) {
        match call {
            Call::Chunk(mut chunk, compared) => {
                (chunk.position.epoch, chunk.seat, chunk.index) = (EPOCH, BACKUP, chunk.index / 8);
                let retained = compared.map(|it| it.retained.into_iter().map(Into::into).collect());
                let reuse = retained.map(|removals| Reuse { of: backup.contents.holding(), removals });
                backup.receive_chunk(chunk, reuse, CONDITIONS, &mut Vec::new());
            }
            Call::Compare(_, _, request) => answer_with_cells([request]),
            Call::Borrow(loan) => _ = Quotas::default().lend(&loan, CONDITIONS.now),
            Call::List(_) | Call::PassThrottle(_) | Call::Time | Call::Blocks(..) => {}
        }
    }
    Partition::of(backup.contents.structures).go_on();
}

pub(crate) fn copy_answers(bytes: &[u8]) {
    compare(
        decode_each(bytes).filter_map(|answer| if let Answer::Cells(prefix) = answer { Some(prefix) } else { None }),
    );
}

/// Each piece is a file of the journal.
pub(crate) fn segment(bytes: &[u8]) {
    _ = recover(pieces(bytes).take(4));
}

/// Each piece is a record, in a file whose checksums are right.
pub(crate) fn records(bytes: &[u8]) {
    let partition = PartitionId::all().next().expect("there are some");
    let file = journal::fuzzing::segment_of(partition, pieces(bytes));
    let copy = recover([&file[..]].into_iter()).expect("it is sound").into_contents().next();
    copy.into_iter().for_each(|copy| Partition::of(copy.structures).go_on());
}

fn recover<'a>(files: impl Iterator<Item = &'a [u8]>) -> std::io::Result<Recovery> {
    let mut recovery = Recovery::new(CONDITIONS.now, CONDITIONS.timeline.boot);
    journal::fuzzing::read(files, &mut recovery).map(|()| recovery)
}
