//! How an evaluation fails.

use std::fmt;

/// Why an evaluation failed. Where stock has a wording, this has the same.
#[derive(Clone, Debug, PartialEq)]
pub enum Error {
    NoOverload,
    OverBudget,
    Other(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoOverload => "no such overload",
            Self::OverBudget => "operation cancelled: actual cost limit exceeded",
            Self::Other(message) => message,
        })
    }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

pub(super) fn error(message: impl fmt::Display) -> Error {
    Error::Other(message.to_string())
}
