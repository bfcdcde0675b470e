//! Operations of SQL. Roles are checked for each table that a statement turns out to name.

use serde::{Deserialize, Serialize};

use super::{Access, Description, Family, Route};
use crate::{SqlCursor, SqlStatement};

/// An operation on a SQL statement. Each but `Close` answers a [`SqlPage`](crate::SqlPage).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SqlOp {
    /// Runs a statement, and answers its count or up to so many of its rows.
    Execute { statement: Box<SqlStatement>, cursor: SqlCursor, rows: u32 },
    /// Answers the next rows.
    Fetch { cursor: SqlCursor, rows: u32 },
    /// Ends a statement, even one that has given nothing yet.
    Close { cursor: SqlCursor },
    /// Answers a statement's columns and parameters, and does not run it.
    Describe { text: String },
}

impl SqlOp {
    #[inline(always)]
    pub(super) fn describe(&self) -> Description<'_> {
        let route = Route::Service(Family::Sql);
        let description = match self {
            // A second fetch would skip the page that was lost.
            Self::Execute { .. } | Self::Fetch { .. } => Description::write(route),
            Self::Close { .. } | Self::Describe { .. } => Description::read(route),
        };
        description.access(Access::Anyone)
    }
}
