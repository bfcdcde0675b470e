//! The one error type of the API. Code decides by an error's kind or data, and never by its text.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The result of an operation on the grid.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. Its [`kind`](Self::kind) says what to do next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    text: String,
    detail: Detail,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Detail {
    None,
    /// The text is only the name of the feature.
    MissingFeature,
    /// No further attempt can find out what became of the write.
    Unknowable,
    /// A worker could do what the member cannot.
    NeedsCode,
    /// A Java caller is to get these exceptions, each caused by the next.
    Thrown(Box<[Exception]>),
    Sql(SqlFailure),
    NeedsSql,
}

/// The failures of a SQL statement that Hazelcast's clients tell apart, beyond the error's kind.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SqlFailure {
    Cancelled,
    TimedOut,
    NotFound,
}

/// An exception that the user's code threw.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exception {
    pub class: String,
    pub message: Option<String>,
}

impl Exception {
    /// The class as which a Java caller gets the error of a Rust function or store.
    pub const OF_RUST: &str = "com.hazelcast.core.HazelcastException";
}

/// What a failure means for the caller.
///
/// A write that fails with any kind but [`OutcomeUnknown`](Self::OutcomeUnknown) was not applied,
/// unless the kind is [`Encoding`](Self::Encoding) and it is the *previous* value that did not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The cluster cannot serve this now. It is safe to try again.
    Unavailable,
    /// The write may have been applied, or may yet be. Read before you repeat it.
    OutcomeUnknown,
    /// Every copy of the key's partition is gone, until one returns or the loss is accepted.
    PartitionLost,
    /// The request is malformed or past a limit, and will fail again.
    Invalid,
    /// The member does not offer this operation.
    Unsupported,
    /// A key or value does not fit the handle's type.
    Encoding,
    /// The lock is no longer held by this guard.
    NotHolder,
    /// A stream missed events. It goes on with later ones.
    Gap,
    /// The member turned the connection away, as for a wrong password or cluster name.
    Denied,
    /// The member's disk failed it.
    Storage,
    /// The embedded peer has shut down.
    Closed,
    /// A query does not fit an entry, as when it sums text.
    Query,
    /// The structure's state does not allow this, as when a queue has no room for a whole batch.
    IllegalState,
    /// A list has no such index.
    OutOfRange,
    /// A ringbuffer no longer has the item, or a catalog's log does not reach back to the cursor or the time.
    Overwritten,
    /// The structure was destroyed, and its name cannot be used again.
    Destroyed,
    /// The tenancy through which a lock or permits were held has ended, and they are free.
    TenancyEnded,
    /// The write would pass `memory.max` or a map's own limit, and nothing could be evicted. Removals still work.
    Full,
    /// The user's roles do not allow this.
    Forbidden,
    /// A conditional write to a catalog found another revision. Read the record again, and decide anew.
    PreconditionFailed,
    /// A function, entry processor or store failed, or took too long. The entry that it was for is unchanged.
    UserCode,
    /// A transaction has ended with no effect, because of another caller, a deadlock, a failure or its timeout. It is
    /// safe to run it again.
    Conflict,
}

impl Error {
    /// An error with a message for people.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, text: message.into(), detail: Detail::None }
    }

    /// What the failure means for the caller.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    #[doc(hidden)]
    pub fn sql(failure: SqlFailure, message: impl Into<String>) -> Self {
        let kind = if failure == SqlFailure::NotFound { ErrorKind::Invalid } else { ErrorKind::IllegalState };
        Self { detail: Detail::Sql(failure), ..Self::new(kind, message) }
    }

    #[doc(hidden)]
    pub fn sql_failure(&self) -> Option<SqlFailure> {
        if let Detail::Sql(failure) = self.detail { Some(failure) } else { None }
    }

    #[doc(hidden)]
    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    /// The error of a write that went out in parts, if any failed. It is only "not applied" if that
    /// is true of them all.
    #[doc(hidden)]
    pub fn of_parts<T>(results: &[Result<T>]) -> Option<Self> {
        let first = results.iter().find_map(|result| result.as_ref().err())?;
        let none_applied =
            results.iter().all(|result| result.as_ref().is_err_and(|e| e.kind != ErrorKind::OutcomeUnknown));
        Some(if none_applied {
            first.clone()
        } else {
            Self::outcome_unknown(format!("some parts may be done, but {first}"))
        })
    }

    #[doc(hidden)]
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    #[doc(hidden)]
    pub fn outcome_unknown(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::OutcomeUnknown, message)
    }

    /// An unknown outcome that a repeat of the write with its ticket would not make known.
    #[doc(hidden)]
    pub fn unknowable(message: impl Into<String>) -> Self {
        Self { detail: Detail::Unknowable, ..Self::outcome_unknown(message) }
    }

    #[doc(hidden)]
    pub fn is_unknowable(&self) -> bool {
        self.detail == Detail::Unknowable
    }

    #[doc(hidden)]
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    #[doc(hidden)]
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// Refuses a feature of Hazelcast that Filbert lacks. Members count these refusals by feature.
    #[doc(hidden)]
    pub fn missing_feature(feature: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Unsupported, text: feature.into(), detail: Detail::MissingFeature }
    }

    /// Refuses a statement at a member that has no SQL engine. Members count these too.
    #[doc(hidden)]
    pub fn needs_sql(advice: &str) -> Self {
        Self { detail: Detail::NeedsSql, ..Self::unsupported(advice) }
    }

    /// The feature under which a member counts this refusal. Clients get only the message.
    #[doc(hidden)]
    pub fn feature(&self) -> Option<&str> {
        match self.detail {
            Detail::MissingFeature => Some(&self.text),
            Detail::NeedsCode => Some("code that needs a worker"),
            Detail::NeedsSql => Some("SQL, which this binary lacks"),
            _ => None,
        }
    }

    /// This error, marked as one that the user's own classes would avoid.
    #[doc(hidden)]
    #[must_use]
    pub fn for_want_of_code(self) -> Self {
        Self { detail: Detail::NeedsCode, ..self }
    }

    #[doc(hidden)]
    pub fn needs_code(&self) -> bool {
        self.detail == Detail::NeedsCode
    }

    /// The failure of the user's code.
    #[doc(hidden)]
    pub fn thrown(exceptions: Vec<Exception>) -> Self {
        let text = exceptions.first().map_or("the code failed".into(), |Exception { class, message }| match message {
            Some(message) if class == Exception::OF_RUST => message.clone(),
            Some(message) => format!("{class}: {message}"),
            None => class.clone(),
        });
        let detail = if exceptions.is_empty() { Detail::None } else { Detail::Thrown(exceptions.into()) };
        Self { kind: ErrorKind::UserCode, text, detail }
    }

    /// An error that a Java caller gets as an exception of this class.
    #[doc(hidden)]
    pub fn exception(class: &str, message: impl Into<String>) -> Self {
        Self::thrown(vec![Exception { class: class.into(), message: Some(message.into()) }])
    }

    pub(crate) fn exceptions(&self) -> &[Exception] {
        if let Detail::Thrown(exceptions) = &self.detail { exceptions } else { &[] }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.detail {
            Detail::MissingFeature => write!(f, "Filbert does not support {}", self.text),
            _ => f.write_str(&self.text),
        }
    }
}

impl std::error::Error for Error {}
