//! What a member does on top of its data.

pub(crate) mod load;
pub(crate) mod metrics;
