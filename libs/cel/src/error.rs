//! How an evaluation fails.

use std::fmt;
use std::sync::Arc;

/// Why an evaluation failed. The common causes have the apiserver's wording.
#[derive(Clone, Debug, PartialEq)]
pub enum Error {
    NoOverload,
    /// The apiserver's limit on an expression's cost, or a [`crate::Meter`], has run out.
    OverBudget,
    /// The value depends on a check that the [`crate::Authorizer`] has no answer to.
    Unanswered,
    Other(Arc<String>),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoOverload => "no such overload",
            Self::OverBudget => "operation cancelled: actual cost limit exceeded",
            Self::Unanswered => "the authorizer cannot be asked",
            Self::Other(message) => message,
        })
    }
}

impl std::error::Error for Error {}

pub type Result<T> = std::result::Result<T, Error>;

pub(crate) fn error(message: impl fmt::Display) -> Error {
    Error::Other(Arc::new(message.to_string()))
}
