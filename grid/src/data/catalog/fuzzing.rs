use std::time::Duration;

use filbert_core::reconcile::report;
use filbert_protocol::{Data, codec};

pub(crate) use super::ledger::fuzzing::notes;
use super::{
    conflict,
    message::{Answer, Ask, Call, News},
    record::{Listing, Record},
    version::{Version, Writer},
};
use crate::fuzzing::{answer_with_cells, compare, decode, decode_each};

pub(crate) fn call(bytes: &[u8]) {
    match decode::<Call>(bytes).map(|call| call.ask) {
        Some(Ask::Compare { requests, .. }) => answer_with_cells(requests.into_iter().map(|(_, request)| request)),
        Some(Ask::Report { slices, .. }) => {
            slices.iter().for_each(|(.., hashes)| _ = report::read::<()>(hashes, Vec::new()))
        }
        Some(Ask::Offer(listings)) => weigh(listings),
        Some(Ask::Put(records) | Ask::Share { records, .. }) => weigh(records.into_iter().map(listing)),
        _ => {}
    }
}

pub(crate) fn answers(bytes: &[u8]) {
    for answer in decode_each(bytes) {
        match answer {
            Answer::Cells(prefixes, _) => compare(prefixes),
            Answer::Listed(listings) => weigh(listings),
            Answer::Fetched { records, .. } => weigh(records.into_iter().flatten().map(listing)),
            Answer::Read(readings) => weigh(readings.into_iter().flat_map(|reading| reading.unreported)),
            Answer::News(news, _) => weigh(news.into_iter().filter_map(|news| match news {
                News::Listed(listing) => Some(listing),
                News::Record(record) => Some(listing(record)),
                News::Missing(..) => None,
            })),
            _ => {}
        }
    }
}

pub(crate) fn page(page: &Data) {
    weigh(codec::unseal::<Vec<Record>>(page).into_iter().flatten().map(listing));
}

fn listing(record: Record) -> Listing {
    _ = (record.is_intact(), record.size());
    (record.id, record.version)
}

/// Sets each version against what a keeper would hold after those before it.
fn weigh(listings: impl IntoIterator<Item = Listing>) {
    let (mut held, body) = (Version::default(), Data::from("v"));
    for (id, version) in listings.into_iter().filter(|(_, version)| version.is_acceptable()) {
        _ = (conflict::is_conflict(&id), held.conflicts_with(&version), held.descends_from(&version));
        _ = held.reasserted_over(&version, Duration::ZERO);
        held = held.join(&version);
        _ = (Version::written(None, Duration::ZERO, Writer(1), Some(&held)), Version::given(&body, None, Some(&held)));
    }
}
