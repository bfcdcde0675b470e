//! How a command ends when it fails: one line on standard error, and an exit code that says what to do next.

use std::{fmt, process::ExitCode};

use filbert::ErrorKind;

use crate::ui::output::notice;

/// The exit codes, which scripts rely on.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Code {
    Other = 1,
    Usage = 2,
    NotFound = 3,
    /// Nothing was done, and it is safe to try again.
    Unavailable = 4,
    Denied = 5,
    OutcomeUnknown = 6,
    /// The answer is no: the lock is held or lost, the member is needed, the record has another revision, or nobody agreed.
    Refused = 7,
}

#[derive(Debug)]
pub(crate) enum Failure {
    Message(Code, String),
    /// The exit code of the command that `lock` ran. That command has printed its own errors.
    ChildExit(u8),
}

impl Code {
    pub(crate) fn because(self, why: impl Into<String>) -> anyhow::Error {
        Failure::Message(self, why.into()).into()
    }

    fn of(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::Unavailable | ErrorKind::PartitionLost => Self::Unavailable,
            ErrorKind::Denied | ErrorKind::Forbidden => Self::Denied,
            ErrorKind::OutOfRange => Self::NotFound,
            ErrorKind::OutcomeUnknown => Self::OutcomeUnknown,
            ErrorKind::PreconditionFailed | ErrorKind::Overwritten => Self::Refused,
            _ => Self::Other,
        }
    }
}

/// Prints the error, and picks the exit code by the error's type.
pub(crate) fn report(error: &anyhow::Error) -> ExitCode {
    let code = match (error.downcast_ref(), error.downcast_ref::<filbert::Error>()) {
        (Some(&Failure::ChildExit(code)), _) => return code.into(),
        (Some(&Failure::Message(code, _)), _) => code,
        (None, error) => error.map_or(Code::Other, |error| Code::of(error.kind())),
    };
    notice("error", format_args!("{error:#}"));
    (code as u8).into()
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Message(_, why) => f.write_str(why),
            Self::ChildExit(code) => write!(f, "the command exited with {code}"),
        }
    }
}

impl std::error::Error for Failure {}
