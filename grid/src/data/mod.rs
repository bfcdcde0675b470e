//! The data plane: this member's copies of the partitions and catalogs, and the way of a request to them.

pub(crate) mod catalogs;
pub(crate) mod events;
pub(crate) mod journal;
pub(crate) mod partition;
pub(crate) mod router;
pub(crate) mod throttle;
