//! One PostgreSQL connection: its login, and its statements in the simple and the extended protocol.
//!
//! SQL has no transactions here, but many drivers begin one unasked. So a block may be opened, and may only read.

use std::{
    collections::BTreeMap,
    fmt::Debug,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use filbert::{Client, HttpAccess, PeerCertificate};
use filbert_protocol::{Cells, Error, ErrorKind, Reply, Request, SqlColumn, SqlFailure, SqlOp, wire::Login};
use futures_util::{Sink, SinkExt, StreamExt, stream};
use parking_lot::Mutex;
use pgwire::{
    api::{
        ClientInfo, ClientPortalStore, PgWireConnectionState, Type,
        auth::{self, DefaultServerParameterProvider, LoginInfo, StartupHandler},
        portal::{Format, Portal},
        query::{ExtendedQueryHandler, SimpleQueryHandler},
        results::{FieldInfo, QueryResponse, Response, Tag},
        stmt::QueryParser,
    },
    error::{ErrorInfo, PgWireError, PgWireResult},
    messages::{
        PgWireBackendMessage, PgWireFrontendMessage,
        cancel::CancelRequest,
        startup::{Authentication, SecretKey},
    },
};
use tokio::sync::Notify;

use super::{settings, values};
use crate::dialect;

/// The sessions that can be asked to cancel their statements, by their secret keys.
pub(super) type Cancellations = Mutex<BTreeMap<i32, Weak<Notify>>>;

pub(super) struct Session {
    access: HttpAccess,
    certificate: PeerCertificate,
    user: Arc<OnceLock<User>>,
    logged_in: Notify,
    is_in_block: AtomicBool,
    cancel: Arc<Notify>,
    cancellations: Arc<Cancellations>,
}

pub(super) struct User {
    client: Client,
    login: Option<Login>,
}

#[derive(Clone, Debug)]
pub(super) struct Prepared {
    verb: String,
    text: String,
    parameters: Vec<Type>,
    columns: Vec<SqlColumn>,
}

impl Session {
    pub(super) fn new(access: HttpAccess, certificate: PeerCertificate, cancellations: Arc<Cancellations>) -> Self {
        let (user, cancel) = (Arc::default(), Arc::default());
        Self { access, certificate, user, logged_in: Notify::new(), is_in_block: false.into(), cancel, cancellations }
    }

    pub(super) fn has_logged_in(&self) -> bool {
        self.user.get().is_some()
    }

    /// Waits until the user has lost the login or some of its roles.
    pub(super) async fn revoked(&self) {
        self.logged_in.notified().await;
        self.access.revoked(self.user.get().and_then(|user| user.login.as_ref()), &self.certificate).await;
    }

    pub(super) fn cancel_another(&self, request: &CancelRequest) {
        let SecretKey::I32(key) = request.secret_key else { return };
        self.cancellations.lock().get(&key).and_then(Weak::upgrade).inspect(|cancel| cancel.notify_waiters());
    }

    async fn run(&self, verb: &str, text: &str, parameters: Cells, format: &Format) -> PgWireResult<Response> {
        match verb {
            "BEGIN" | "START" => {
                self.is_in_block.store(true, Relaxed);
                return Ok(Response::TransactionStart(Tag::new("BEGIN")));
            }
            "COMMIT" | "END" | "ROLLBACK" | "ABORT" => {
                self.is_in_block.store(false, Relaxed);
                return Ok(Response::TransactionEnd(Tag::new(if matches!(verb, "COMMIT" | "END") {
                    "COMMIT"
                } else {
                    "ROLLBACK"
                })));
            }
            _ if settings::is_ignored(verb, text) => return Ok(Response::Execution(Tag::new(verb))),
            _ if is_write(verb) && self.is_in_block.load(Relaxed) => {
                let why =
                    "a write cannot be rolled back, so it is refused inside a transaction block; turn on autocommit";
                return Err(failure(Error::unsupported(why)));
            }
            _ => {}
        }
        let statement = client_of(&self.user)?.sql(settings::respelled(text));
        let statement = parameters.iter().fold(statement, |it, cell| match cell {
            Some(cell) => it.bind(cell),
            None => it.bind_null(),
        });
        let mut cancelled = Box::pin(self.cancel.clone().notified_owned());
        let rows = tokio::select! {
            rows = statement.run() => rows.map_err(failure)?,
            () = &mut cancelled => return Err(was_cancelled()),
        };
        if let Some(count) = rows.changed() {
            return Ok(Response::Execution(match verb {
                "INSERT" | "SINK" => Tag::new("INSERT").with_oid(0).with_rows(count as usize),
                "UPDATE" | "DELETE" => Tag::new(verb).with_rows(count as usize),
                _ => Tag::new(verb),
            }));
        }
        let fields = Arc::new(values::fields(rows.columns(), format));
        let rows = stream::try_unfold((rows, cancelled, fields.clone()), async |(mut rows, mut cancelled, fields)| {
            let row =
                tokio::select! { biased; () = &mut cancelled => return Err(was_cancelled()), row = rows.next() => row };
            let row = row.map(|row| values::data_row(row?.cells(), &fields)).transpose().map_err(failure)?;
            Ok(row.map(|row| (row, (rows, cancelled, fields))))
        });
        Ok(Response::Query(QueryResponse::new(fields, Box::pin(rows))))
    }
}

fn client_of(user: &OnceLock<User>) -> PgWireResult<&Client> {
    user.get().map(|user| &user.client).ok_or_else(|| failure(Error::new(ErrorKind::Denied, "log in first")))
}

fn was_cancelled() -> PgWireError {
    failure(Error::sql(SqlFailure::Cancelled, "the statement was cancelled"))
}

/// With PostgreSQL's code for it.
fn failure(error: impl Into<Error>) -> PgWireError {
    let error = error.into();
    let code = match (error.sql_failure(), error.kind()) {
        (Some(SqlFailure::NotFound), _) => "42P01",
        (Some(SqlFailure::Cancelled | SqlFailure::TimedOut), _) => "57014",
        (None, ErrorKind::Invalid) => "42601",
        (None, ErrorKind::Query | ErrorKind::Encoding) => "22000",
        (None, ErrorKind::Unsupported) => "0A000",
        (None, ErrorKind::Denied) => "28P01",
        (None, ErrorKind::Forbidden) => "42501",
        (None, ErrorKind::Full) => "53200",
        (None, _) => "58000",
    };
    let severity = if error.kind() == ErrorKind::Denied { "FATAL" } else { "ERROR" };
    PgWireError::UserError(Box::new(ErrorInfo::new(severity.into(), code.into(), error.to_string())))
}

#[async_trait]
impl StartupHandler for Session {
    async fn on_startup<C>(&self, client: &mut C, message: PgWireFrontendMessage) -> PgWireResult<()>
    where
        C: ClientInfo + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        let login = match message {
            PgWireFrontendMessage::Startup(startup) => {
                auth::protocol_negotiation(client, &startup).await?;
                auth::save_startup_parameters_to_metadata(client, &startup);
                None
            }
            PgWireFrontendMessage::PasswordMessageFamily(password) => {
                let user = LoginInfo::from_client_info(client).user().unwrap_or_default().into();
                Some(Login { user, password: password.into_password()?.password })
            }
            _ => return Err(failure(Error::new(ErrorKind::Denied, "log in first"))),
        };
        // A password is asked for only if neither an open member nor a certificate lets the client in.
        let grid = match self.access.log_in(login.as_ref(), &self.certificate).await {
            Err(_) if login.is_none() => {
                client.set_state(PgWireConnectionState::AuthenticationInProgress);
                return Ok(client
                    .send(PgWireBackendMessage::Authentication(Authentication::CleartextPassword))
                    .await?);
            }
            grid => grid.map_err(failure)?,
        };
        let key = self.access.secret() as i32;
        {
            let sessions = &mut *self.cancellations.lock();
            sessions.retain(|_, session| session.strong_count() > 0);
            sessions.insert(key, Arc::downgrade(&self.cancel));
        }
        client.set_pid_and_secret_key(0, SecretKey::I32(key));
        let _ = self.user.set(User { client: grid, login });
        self.logged_in.notify_one();
        let mut parameters = DefaultServerParameterProvider::default();
        parameters.server_version = settings::VERSION.into();
        auth::finish_authentication(client, &parameters).await
    }
}

#[async_trait]
impl SimpleQueryHandler for Session {
    async fn do_query<C>(&self, _: &mut C, text: &str) -> PgWireResult<Vec<Response>>
    where
        C: ClientInfo + ClientPortalStore + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
    {
        let statements = dialect::split(text).map_err(failure)?;
        let mut responses = Vec::new();
        for (at, (verb, text)) in statements.iter().enumerate() {
            match self.run(verb, text, Vec::new(), &Format::UnifiedText).await {
                // Rows are read as they are sent, and must not show what a later statement writes.
                Ok(Response::Query(_)) if statements[at..].iter().any(|(verb, _)| is_write(verb)) => {
                    let refusal = failure(Error::unsupported("a write cannot follow a query in one message"));
                    responses.push(Response::Error(Box::new(refusal.into())));
                    break;
                }
                Ok(response) => responses.push(response),
                Err(error) => {
                    responses.push(Response::Error(Box::new(error.into())));
                    break;
                }
            }
        }
        responses.extend(responses.is_empty().then_some(Response::EmptyQuery));
        Ok(responses)
    }
}

fn is_write(verb: &str) -> bool {
    matches!(verb, "INSERT" | "SINK" | "UPDATE" | "DELETE" | "CREATE" | "DROP")
}

#[async_trait]
impl ExtendedQueryHandler for Session {
    type Statement = Prepared;
    type QueryParser = Preparer;

    fn query_parser(&self) -> Arc<Preparer> {
        Arc::new(Preparer(self.user.clone()))
    }

    async fn do_query<C>(&self, _: &mut C, portal: &Portal<Prepared>, _: usize) -> PgWireResult<Response>
    where
        C: ClientInfo + ClientPortalStore + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
    {
        let Prepared { verb, text, parameters, columns } = &portal.statement.statement;
        let cell = |(at, (bytes, kind)): (usize, (&Option<bytes::Bytes>, &Type))| {
            bytes
                .as_ref()
                .map(|bytes| values::parameter(bytes, kind, portal.parameter_format.is_binary(at)))
                .transpose()
        };
        let cells = portal.parameters.iter().zip(parameters).enumerate().map(cell).collect::<Result<_, _>>();
        let response = self.run(verb, text, cells.map_err(failure)?, &portal.result_column_format).await?;
        // The client reads the rows by the columns that it was told of.
        match &response {
            Response::Query(rows) if !values::can_be_read_as(&rows.row_schema(), columns) => {
                Err(failure(Error::unsupported("the statement's columns have changed since it was prepared")))
            }
            _ => Ok(response),
        }
    }
}

pub(super) struct Preparer(Arc<OnceLock<User>>);

#[async_trait]
impl QueryParser for Preparer {
    type Statement = Prepared;

    async fn parse_sql<C>(&self, _: &C, text: &str, given: &[Option<Type>]) -> PgWireResult<Option<Prepared>>
    where
        C: ClientInfo + Unpin + Send + Sync,
    {
        let mut statements = dialect::split(text).map_err(failure)?;
        let Some((verb, text)) = statements.pop() else { return Ok(None) };
        if !statements.is_empty() {
            return Err(failure(Error::invalid("only one statement can be prepared at a time")));
        }
        let is_control = matches!(&*verb, "BEGIN" | "START" | "COMMIT" | "END" | "ROLLBACK" | "ABORT");
        if is_control || settings::is_ignored(&verb, &text) {
            return Ok(Some(Prepared { verb, text, parameters: Vec::new(), columns: Vec::new() }));
        }
        let types = Vec::from_iter(given.iter().map(|given| given.as_ref().and_then(values::sql_type)));
        let typed = dialect::with_types(&settings::respelled(&text), &types).map_err(failure)?;
        let describe = Request::Sql(SqlOp::Describe { text: typed });
        let Reply::Sql(page) = client_of(&self.0)?.backend().call(describe).await.map_err(failure)? else {
            return Err(failure(crate::error::broke_off()));
        };
        let parameter = |(at, &kind)| {
            given.get(at).cloned().flatten().filter(|it| *it != Type::UNKNOWN).unwrap_or(values::postgres_type(kind))
        };
        let parameters = page.parameters.iter().enumerate().map(parameter).collect();
        Ok(Some(Prepared { verb, text, parameters, columns: page.columns.unwrap_or_default() }))
    }

    fn get_parameter_types(&self, prepared: &Prepared) -> PgWireResult<Vec<Type>> {
        Ok(prepared.parameters.clone())
    }

    fn get_result_schema(&self, prepared: &Prepared, format: Option<&Format>) -> PgWireResult<Vec<FieldInfo>> {
        Ok(values::fields(&prepared.columns, format.unwrap_or(&Format::UnifiedText)))
    }
}
