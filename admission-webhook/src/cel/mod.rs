//! The Common Expression Language, as Kubernetes' admission policies use it.
//!
//! The `cel` crate parses. Evaluation is ours, since that crate can neither count its work nor stop, and
//! has none of Kubernetes' functions. Objects are read in place, as JSON.

mod compile;
mod eval;
mod library;
mod meter;
mod operators;
#[cfg(test)]
mod tests;
mod tree;
mod value;

use std::fmt;

pub use self::compile::Expression;
pub use self::eval::{Inputs, Scope};
pub use self::meter::Meter;
pub use self::value::Val;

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

pub type Result<T> = std::result::Result<T, Error>;

fn error(message: impl fmt::Display) -> Error {
    Error::Other(message.to_string())
}
