//! SQL's place in a member: it keeps each statement's cursor, and gives an [`Engine`] the [`Tables`] that a user may see.
//!
//! The engine itself is in the crate `filbert-sql`, since it takes long to build. A member without one says how to add it.

mod cursor;
mod tables;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use cursor::Cursor;
use filbert_protocol::{
    Cells, Data, Error, ErrorKind, Reply, Result, SqlColumn, SqlCursor, SqlFailure, SqlOp, SqlPage, SqlStatement,
    SqlType,
};
use futures_util::{future::BoxFuture, stream::BoxStream};
use parking_lot::Mutex;
pub(crate) use tables::{Caller, Parts};
pub use tables::{Scan, Tables};
use tokio::time::sleep;
use uuid::Uuid;

/// How many statements may be running or unread on one member.
const MAX_CURSORS: usize = 1024;
/// A statement whose rows are not fetched for one to two times this long is ended.
const MAX_IDLE: Duration = Duration::from_secs(300);

const NO_ENGINE: &str = "this member was built without SQL; install it with \
    `cargo install --locked --path node --features sql`, or give an embedded member `Config::sql`";

/// Plans and runs statements. To drop a future or a stream ends its work.
pub trait Engine: Send + Sync + 'static {
    /// Runs a statement as far as its count or its columns.
    fn execute(self: Arc<Self>, tables: Tables, statement: SqlStatement) -> BoxFuture<'static, Result<Outcome>>;

    /// A statement's columns, if it has any, and the types of its parameters.
    fn describe(self: Arc<Self>, tables: Tables, text: String) -> BoxFuture<'static, Result<Signature>>;

    /// Does the part of a statement that another member's engine has sent with [`Tables::run_fragment`].
    fn run_fragment(self: Arc<Self>, tables: Tables, fragment: Data) -> BoxFuture<'static, Result<Data>>;
}

/// What a statement gives.
pub enum Outcome {
    /// How many rows it has changed.
    Count(u64),
    /// Its columns, and its rows in batches.
    Rows(Vec<SqlColumn>, BoxStream<'static, Result<Vec<Cells>>>),
}

/// What a statement would take and give.
#[derive(Default)]
pub struct Signature {
    /// `None` unless it is a query.
    pub columns: Option<Vec<SqlColumn>>,
    /// In the order of their numbers.
    pub parameters: Vec<SqlType>,
}

pub(crate) struct Sql {
    parts: Arc<Parts>,
    /// By the client, and the id that it drew.
    cursors: Mutex<BTreeMap<(Uuid, Uuid), Arc<Cursor>>>,
}

impl Sql {
    pub(crate) fn new(parts: Parts) -> Arc<Self> {
        Arc::new(Self { parts: Arc::new(parts), cursors: Mutex::default() })
    }

    /// A client that is `patient` waits for a page however long that takes. Others get an empty one now and then.
    pub(crate) async fn call(self: Arc<Self>, op: SqlOp, caller: Caller, is_patient: bool) -> Result<Reply> {
        let key = |cursor: SqlCursor| (caller.origin.client(), cursor.id);
        let page = match op {
            SqlOp::Execute { statement, cursor, rows } => {
                let (key, timeout) = (key(cursor), statement.timeout);
                let running = self.parts.engine()?.execute(Tables::new(self.parts.clone(), caller.clone()), *statement);
                let cursor = self.open(key, Cursor::new(running), timeout, &caller)?;
                self.next_page(key, &cursor, rows, is_patient).await?
            }
            SqlOp::Fetch { cursor, rows } => {
                let found = self.cursors.lock().get(&key(cursor)).cloned();
                let ended = || Error::sql(SqlFailure::Cancelled, "the statement has been closed, or was left unread");
                self.next_page(key(cursor), &*found.ok_or_else(ended)?, rows, is_patient).await?
            }
            SqlOp::Close { cursor } => {
                self.close(key(cursor));
                return Ok(Reply::Done);
            }
            SqlOp::Describe { text } => {
                let tables = Tables::new(self.parts.clone(), caller);
                let Signature { columns, parameters } = self.parts.engine()?.describe(tables, text).await?;
                SqlPage { columns, parameters, ..SqlPage::default() }
            }
        };
        Ok(Reply::Sql(Box::new(SqlPage { member: self.parts.cluster.me(), ..page })))
    }

    pub(super) async fn run_fragment(&self, fragment: Data) -> Result<Data> {
        self.parts.engine()?.run_fragment(Tables::new(self.parts.clone(), self.parts.own.clone()), fragment).await
    }

    fn open(
        self: &Arc<Self>,
        key: (Uuid, Uuid),
        cursor: Cursor,
        timeout: Duration,
        caller: &Caller,
    ) -> Result<Arc<Cursor>> {
        let (cursor, cursors) = (Arc::new(cursor), &mut *self.cursors.lock());
        if cursors.len() >= MAX_CURSORS {
            return Err(Error::unavailable(format!("this member has {MAX_CURSORS} SQL statements open already")));
        }
        if cursors.contains_key(&key) {
            return Err(Error::invalid("a statement with this id is open already"));
        }
        cursors.insert(key, cursor.clone());
        let (this, watched, gone) = (self.clone(), cursor.clone(), caller.origin.gone.clone());
        self.parts.host.spawn(async move {
            let time_out = async {
                sleep(timeout).await;
                watched.end(Error::sql(
                    SqlFailure::TimedOut,
                    format!("the statement has passed its timeout of {timeout:?}"),
                ));
                // Its client has yet to fetch that error.
                std::future::pending().await
            };
            tokio::select! {
                biased;
                () = watched.closed.cancelled() => {}
                () = gone.cancelled() => this.close(key),
                () = watched.until_idle(MAX_IDLE) => this.close(key),
                () = time_out, if !timeout.is_zero() => {}
            }
        });
        Ok(cursor)
    }

    async fn next_page(&self, key: (Uuid, Uuid), cursor: &Cursor, rows: u32, is_patient: bool) -> Result<SqlPage> {
        let page = cursor.next_page(rows as usize, is_patient).await;
        if !page.as_ref().is_ok_and(|page| page.has_more) {
            self.close(key);
        }
        // The statement is over, so this error must not make a client ask again for its next page.
        page.map_err(|error| match error.kind() {
            ErrorKind::Unavailable if !is_patient => Error::new(ErrorKind::IllegalState, error.to_string()),
            _ => error,
        })
    }

    fn close(&self, key: (Uuid, Uuid)) {
        let cursor = self.cursors.lock().remove(&key);
        cursor.inspect(|cursor| cursor.close());
    }
}

impl Parts {
    fn engine(&self) -> Result<Arc<dyn Engine>> {
        self.engine.clone().ok_or_else(|| Error::needs_sql(NO_ENGINE))
    }
}
