//! An entry never expires early, and is not served long after its time.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, ensure};

use super::history::{Call, Log, Outcome, Time};

/// The members' clocks may run a little fast or slow.
const DRIFT: f64 = 0.05;
/// How long an entry may be served past its time while nothing is wrong.
const GRACE: Duration = Duration::from_millis(500);

pub(super) fn check(log: &Log) -> Result<()> {
    let writes = BTreeMap::from_iter(log.timed_writes.iter().map(|write| (write.asked.key, write)));
    for &Call { asked: key, at: asked, outcome } in &log.timed_reads {
        let (Outcome::Done(is_present, answered), write) = (outcome, writes[&key]) else { continue };
        let Outcome::Done((), written) = write.outcome else { continue };
        let ttl = write.asked.ttl;
        if is_present {
            ensure!(
                !is_overdue(log, written, ttl, asked),
                "entry {key} was written by {written} to live {ttl:?}, and was still served at {asked}"
            );
        } else if written < asked && answered < write.at.plus(ttl.mul_f64(1.0 - DRIFT)) {
            let may_be_lost = log.losses.iter().any(|loss| loss.until > write.at && loss.since < answered);
            let has_no_true_clock = log.clocks_mostly_wrong.is_some_and(|since| since < answered);
            ensure!(
                may_be_lost || has_no_true_clock,
                "entry {key} was written at {} to live {ttl:?}, and had expired by {answered}",
                write.at
            );
        }
    }
    Ok(())
}

/// A fault may hold a timer up, so only an unbroken calm counts. A wrong wall clock may lengthen one.
fn is_overdue(log: &Log, written: Time, ttl: Duration, now: Time) -> bool {
    let life = ttl.mul_f64(1.0 + DRIFT) + GRACE;
    !log.has_had_a_wrong_clock && log.calms.iter().any(|calm| calm.start.max(written).plus(life) < calm.end.min(now))
}
