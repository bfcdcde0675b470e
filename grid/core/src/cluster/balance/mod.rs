//! Moves partitions from busy members to idle ones.
//!
//! Each member sends the leader a [`Report`] of its load. The [`Balancer`] looks at them together, and decides on
//! [`Shift`]s.

mod balancer;
mod report;
mod shift;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, time::Duration};

pub use balancer::{Balancer, Survey};
pub use report::Report;
pub use shift::Shift;

use super::SessionId;

/// How much time one report covers.
pub const WINDOW: Duration = Duration::from_secs(1);

pub type Reports = BTreeMap<SessionId, Report>;
