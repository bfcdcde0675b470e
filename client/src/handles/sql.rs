//! SQL statements, and the streams of their rows.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use filbert_protocol::{
    Cells, Data, Error, MemberId, Request, Result, SqlColumn, SqlCursor, SqlOp, SqlPage, SqlStatement, SqlType,
};
use futures_util::{Stream, future::BoxFuture};
use uuid::Uuid;

use super::FromReply;
use crate::{
    Value,
    encoding::{decode, encode},
    internal::Backend,
};

const PAGE_ROWS: u32 = 4096;

/// A statement that has not been run yet.
#[must_use = "a statement does nothing until it is run"]
pub struct Statement {
    backend: Arc<dyn Backend>,
    statement: Result<SqlStatement>,
}

/// The rows of a statement, which are fetched a page at a time. To drop it ends the statement.
pub struct Rows {
    backend: Arc<dyn Backend>,
    /// `None` once the member has no more.
    cursor: Option<SqlCursor>,
    columns: Option<Arc<[SqlColumn]>>,
    count: u64,
    page: std::vec::IntoIter<Cells>,
    next_page: Option<BoxFuture<'static, Result<SqlPage>>>,
}

/// One row of a result.
#[derive(Clone, Debug)]
pub struct Row {
    columns: Arc<[SqlColumn]>,
    cells: Cells,
}

impl Statement {
    pub(crate) fn new(backend: Arc<dyn Backend>, text: String) -> Self {
        let statement = SqlStatement { text, parameters: Vec::new(), must_give_rows: None, timeout: Duration::ZERO };
        Self { backend, statement: Ok(statement) }
    }

    /// Gives the next `?` its value.
    pub fn bind<T: Value>(self, value: &T) -> Self {
        self.bind_cell(encode::<T>(value).map(Some))
    }

    /// Makes the next `?` null.
    pub fn bind_null(self) -> Self {
        self.bind_cell(Ok(None))
    }

    /// Ends the statement with an error if it has not given its last row by then. By default it has no limit.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { statement: self.statement.map(|it| SqlStatement { timeout, ..it }), ..self }
    }

    /// Refuses the statement unless it is a query.
    pub fn read_only(self) -> Self {
        Self { statement: self.statement.map(|it| SqlStatement { must_give_rows: Some(true), ..it }), ..self }
    }

    /// Runs the statement. One that writes has finished when this returns.
    pub async fn run(self) -> Result<Rows> {
        let mut cursor = SqlCursor { member: MemberId::default(), id: Uuid::from_u128(self.backend.unique()) };
        let execute = SqlOp::Execute { statement: Box::new(self.statement?), cursor, rows: PAGE_ROWS };
        let mut rows = Rows {
            backend: self.backend.clone(),
            cursor: None,
            columns: None,
            count: 0,
            page: Vec::new().into_iter(),
            next_page: None,
        };
        let mut page = ask(self.backend.clone(), execute).await?;
        cursor.member = page.member;
        rows.cursor = Some(cursor);
        // A member answers in good time even if the statement has given nothing yet.
        while page.has_more && page.columns.is_none() {
            page = ask(self.backend.clone(), SqlOp::Fetch { cursor, rows: PAGE_ROWS }).await?;
        }
        rows.columns = page.columns.take().map(Into::into);
        rows.take_in(page);
        Ok(rows)
    }

    fn bind_cell(self, cell: Result<Option<Data>>) -> Self {
        let statement = self.statement.and_then(|mut statement| {
            statement.parameters.push(cell?);
            Ok(statement)
        });
        Self { statement, ..self }
    }
}

async fn ask(backend: Arc<dyn Backend>, op: SqlOp) -> Result<SqlPage> {
    SqlPage::from_reply(backend.call(Request::Sql(op)).await?)
}

impl Rows {
    /// The columns. There are none unless the statement is a query.
    pub fn columns(&self) -> &[SqlColumn] {
        self.columns.as_deref().unwrap_or_default()
    }

    /// How many rows the statement has changed. `None` for a query.
    pub fn changed(&self) -> Option<u64> {
        self.columns.is_none().then_some(self.count)
    }

    fn take_in(&mut self, page: SqlPage) {
        self.cursor.take_if(|_| !page.has_more);
        self.count = page.count;
        self.page = page.rows.into_iter();
    }

    fn close(&mut self) {
        if let Some(cursor) = self.cursor.take() {
            let backend = self.backend.clone();
            self.backend.spawn(Box::pin(async move { _ = backend.call(Request::Sql(SqlOp::Close { cursor })).await }));
        }
    }
}

impl Stream for Rows {
    type Item = Result<Row>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Row>>> {
        loop {
            if let Some((cells, columns)) = self.page.next().zip(self.columns.clone()) {
                return Poll::Ready(Some(Ok(Row { columns, cells })));
            }
            let Some(cursor) = self.cursor else { return Poll::Ready(None) };
            let backend = self.backend.clone();
            let fetch = || Box::pin(ask(backend, SqlOp::Fetch { cursor, rows: PAGE_ROWS })) as _;
            let page = ready!(self.next_page.get_or_insert_with(fetch).as_mut().poll(context));
            self.next_page = None;
            match page {
                Ok(page) => self.take_in(page),
                Err(error) => {
                    self.close();
                    return Poll::Ready(Some(Err(error)));
                }
            }
        }
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        self.close();
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("columns", &self.columns()).finish_non_exhaustive()
    }
}

impl Row {
    /// The value of a column, or `None` for null. A decimal, a date or a time is read as a `String`.
    pub fn get<T: Value>(&self, column: &str) -> Result<Option<T>> {
        use SqlType::{Date, Decimal, Time, Timestamp, TimestampWithTimeZone};
        let found = self.columns.iter().zip(&self.cells).find(|(it, _)| it.name == column);
        let (column, cell) = found.ok_or_else(|| Error::invalid(format!("the result has no column `{column}`")))?;
        let as_text = matches!(column.kind, Decimal | Date | Time | Timestamp | TimestampWithTimeZone);
        let text = cell.as_ref().filter(|_| as_text).and_then(Data::to_sql_text).map(|text| Data::from(&*text));
        text.as_ref().or(cell.as_ref()).map(decode).transpose()
    }

    #[doc(hidden)]
    pub fn cells(&self) -> &[Option<Data>] {
        &self.cells
    }
}
