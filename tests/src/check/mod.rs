//! The promises, as checks on what clients saw. The simulator and the tests with real processes
//! run the same [`workload`] and the same checks on its [`History`].

mod appends;
mod backup;
mod bank;
mod catalog;
mod events;
mod expiry;
mod history;
pub mod inventory;
mod locks;
mod objects;
mod registers;
mod tally;
#[cfg(test)]
mod tests;
pub mod workload;

use std::time::Duration;

use anyhow::{Result, bail};
pub use appends::Appends;
pub use backup::back_up;
pub use bank::Bank;
pub use catalog::{CatalogCopy, CatalogHistory, CatalogWrite, Loser, check_catalog, check_equal, check_merge_cost};
pub use history::{Harm, History, Log, Time};
use porcupine_rs::{CheckResult, Model, Operation};
pub use tally::{Failure, Tally};

/// Checks the structures and events of a finished run.
pub fn check(log: &Log) -> Result<()> {
    registers::check(log)?;
    locks::check(log)?;
    objects::check(log)?;
    expiry::check(log)?;
    events::check(log)
}

/// An operation that may take effect at any time after its call, or never, does not return.
fn operation<M: Model>(op: M::Op, called: Time, returned: Option<Time>) -> Operation<M> {
    let return_time = returned.map_or(i64::MAX, |returned| returned.0);
    Operation { client_id: None, call_time: called.0, return_time, op, metadata: None }
}

fn linearizable<M: Model>(what: &str, operations: &[Operation<M>]) -> Result<()> {
    let verdict = match porcupine_rs::check_operations_timeout(operations, Duration::from_secs(60)) {
        CheckResult::Ok => return Ok(()),
        CheckResult::Illegal => "is not linearizable",
        CheckResult::Unknown => "is too tangled to check",
    };
    let line = |operation: &Operation<M>| {
        format!("  {} .. {} {:?}\n", Time(operation.call_time), Time(operation.return_time), operation.op)
    };
    bail!("the history of {what} {verdict}:\n{}", operations.iter().map(line).collect::<String>())
}
