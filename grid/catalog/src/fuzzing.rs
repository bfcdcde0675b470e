//! What takes in a catalog's messages and notes once they are decoded, for the project's fuzzers.
//!
//! No input may make one of these functions panic, hang or take much memory.

use std::time::Duration;

use filbert_core::reconcile::{Comparison, Key, Prefix, Request, Sketch, report};
use filbert_protocol::{Data, PartitionId, codec};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    conflict,
    ledger::{
        index::{Delta, Index, PartitionIndex},
        log::{Chunk, Extent, Run},
        notes::{self, Entry, Form, Header},
    },
    message::pair::{Response, Step},
    message::{Answer, Ask, Call, News},
    record::{Listing, Record},
    version::{Version, Writer},
};

const KEY: Key = Key([1, 2]);

pub fn call(call: Call) {
    match call.ask {
        Ask::Compare { requests, .. } => answer_with_cells(requests.into_iter().map(|(_, request)| request)),
        Ask::Report { slices, .. } => slices.iter().for_each(|slice| _ = report::read::<()>(&slice.hashes, Vec::new())),
        Ask::Offer(listings) => join_in_turn(listings),
        Ask::Put(records) | Ask::Share { records, .. } => join_in_turn(records.into_iter().map(listing)),
        Ask::Pair(_, step) => pair_step(step),
        _ => {}
    }
}

pub fn pair_step(step: Step) {
    _ = (step.bodies().count(), step.sites().count());
    match step {
        Step::Compare(requests) => answer_with_cells(requests.into_iter().map(|(_, request)| request)),
        Step::Offer(listings) => join_in_turn(listings),
        Step::Push(push) => join_in_turn(push.records.into_iter().map(listing)),
        _ => {}
    }
}

pub fn answer(answer: Answer) {
    match answer {
        Answer::Cells(prefixes, _) | Answer::Pair(Response::Cells(prefixes)) => compare(prefixes),
        Answer::Listed(listings) => join_in_turn(listings),
        Answer::Fetched { records, .. } => join_in_turn(records.into_iter().flatten().map(listing)),
        Answer::Read(readings) => join_in_turn(readings.into_iter().flat_map(|reading| reading.unreported)),
        Answer::News(news, _) => join_in_turn(news.into_iter().filter_map(|news| match news {
            News::Listed(listing) => Some(listing),
            News::Record(record) => Some(listing(record)),
            News::Missing(_) => None,
        })),
        _ => {}
    }
}

/// Reads a backup's page of a catalog.
pub fn page(page: &Data) {
    join_in_turn(codec::unseal::<Vec<Record>>(page).into_iter().flatten().map(listing));
}

/// Gives each piece a checksum, and reads it as every kind of note, as a key, and as a record.
pub fn notes<'a>(pieces: impl Iterator<Item = &'a [u8]>) {
    let header = Header::new(KEY, 0);
    let partition = PartitionId::of_text("");
    let mut index = Index::empty(header);
    for piece in pieces {
        let note = [&(xxh3_64(piece) as u32).to_le_bytes(), piece].concat();
        _ = (notes::unseal::<Header>(&note), Entry::read(piece), notes::entry_of(partition, piece));
        let checkpoint = notes::unseal::<PartitionIndex>(&note).map(|part| (partition, part));
        index.checkpointed(header, Vec::from_iter(checkpoint));
        index.apply(Vec::new(), &notes::unseal::<Vec<Delta>>(&note).unwrap_or_default());
        index.apply(Vec::new(), &[Delta::new(KEY, "", &Entry::read(&note), true)]);
        _ = (index.crowded(), index.is_checkpoint_due(), index.checkpoint(header, &[]));
        _ = (notes::unseal::<Chunk>(&note), notes::unseal::<Extent>(&note), notes::unseal::<Vec<Run>>(&note));
        assert_eq!(Form::unwrap(&Data::document(piece)).1, piece);
        let record = Data::from_bytes(piece);
        let (form, bare) = Form::unwrap(&record);
        assert_eq!(form.wrap(bare), record);
    }
}

/// Answers requests for the cells of a small sketch.
pub fn answer_with_cells(requests: impl IntoIterator<Item = Request>) {
    let ours = sketch();
    requests.into_iter().for_each(|request| _ = ours.answer(request));
}

/// Compares a small sketch with another side's cells.
pub fn compare(prefixes: impl IntoIterator<Item = Prefix>) {
    let ours = sketch();
    let (mut comparison, _) = Comparison::begin(&ours);
    prefixes.into_iter().for_each(|prefix| _ = comparison.advance(&ours, prefix));
}

fn sketch() -> Sketch {
    Sketch::of(&Vec::from_iter((0..9).map(|id| KEY.symbol(&[id], &[]))))
}

fn listing(record: Record) -> Listing {
    _ = (record.is_intact(), record.size());
    record.listing()
}

/// Sets each version against what a keeper would hold after those before it.
fn join_in_turn(listings: impl IntoIterator<Item = Listing>) {
    let mut held = Version::default();
    let body = Data::from("v");
    for Listing { id, version } in listings.into_iter().filter(Listing::is_acceptable) {
        _ = (conflict::is_conflict(&id), held.conflicts_with(&version), held.descends_from(&version));
        _ = held.reasserted_over(&version, Duration::ZERO);
        held = held.join(&version);
        _ = (Version::written(None, Duration::ZERO, Writer(1), Some(&held)), Version::given(&body, None, Some(&held)));
    }
}
