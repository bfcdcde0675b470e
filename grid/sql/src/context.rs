//! What every step of a statement is given.

use std::sync::Arc;

use datafusion::execution::SessionState;
use filbert::sql::Tables;

use crate::table::Directory;

/// What one statement can use.
#[derive(Clone)]
pub(crate) struct Context {
    pub directory: Arc<Directory>,
    pub states: Arc<States>,
    pub tables: Tables,
}

pub(crate) struct States {
    /// For a statement as the user wrote it.
    pub planning: SessionState,
    /// For a plan that has been through that once.
    pub running: SessionState,
}
