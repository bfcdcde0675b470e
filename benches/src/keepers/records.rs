//! Made-up records, with ids in no order.

pub(crate) const ID_BYTES: u64 = 45;
pub(crate) const RECORD_BYTES: u64 = 1000;
pub(crate) const BATCH: usize = 900;
pub(crate) const IN_FLIGHT: usize = 4;

pub(crate) fn id(number: u64) -> String {
    format!("doi:10.5555/{:016x}.{number:016}", fastrand::Rng::with_seed(number).u64(..))
}

pub(crate) fn record(number: u64, edition: u64, bytes: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(number ^ edition.rotate_left(32));
    (0..bytes).map(|_| rng.alphanumeric()).collect()
}
