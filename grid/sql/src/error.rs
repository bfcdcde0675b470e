//! Filbert's errors on their way through DataFusion, and DataFusion's own as Filbert's.

use datafusion::{arrow::error::ArrowError, error::DataFusionError};
use filbert_protocol::{Error, ErrorKind};

/// Either kind of error, so that `?` works on both.
pub(crate) struct Failure(pub Error);

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

/// A statement that cannot be run as it is written.
pub(crate) fn invalid(message: impl Into<String>) -> Failure {
    Failure(Error::invalid(message))
}

/// A value that does not fit the statement.
pub(crate) fn misfit(message: impl Into<String>) -> Failure {
    Failure(Error::new(ErrorKind::Query, message))
}

pub(crate) fn unsupported(what: &str) -> Failure {
    Failure(Error::unsupported(format!("Filbert's SQL does not have {what}")))
}

/// A task of the engine has panicked, or its threads have stopped.
pub(crate) fn broke_off() -> Error {
    Error::new(ErrorKind::IllegalState, "the statement broke off inside the SQL engine")
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<Failure> for Error {
    fn from(Failure(error): Failure) -> Self {
        error
    }
}

impl From<Failure> for DataFusionError {
    fn from(Failure(error): Failure) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Self {
        misfit(error.to_string())
    }
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        use DataFusionError::*;
        let root = error.find_root();
        match root {
            External(inner) if let Some(own) = inner.downcast_ref::<Error>() => Self(own.clone()),
            SQL(..) | Plan(_) | SchemaError(..) | Collection(_) => invalid(root.message()),
            NotImplemented(_) => Self(Error::unsupported(root.message())),
            ResourcesExhausted(_) => {
                Self(Error::new(ErrorKind::Full, "the member's SQL statements need more memory than it has for them"))
            }
            _ => misfit(root.message()),
        }
    }
}
