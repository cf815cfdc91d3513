//! The Common Expression Language, as Kubernetes' admission policies use it.
//!
//! The `cel` crate parses. Evaluation is ours, since that crate can neither count its work nor stop, and
//! has none of Kubernetes' functions. Objects are read in place, as JSON.

mod compare;
mod compile;
mod error;
mod eval;
mod library;
mod meter;
mod operators;
#[cfg(test)]
mod tests;
mod tree;
mod url;
mod value;

pub(crate) use self::compile::Expression;
use self::error::error;
pub(crate) use self::error::{Error, Result};
pub(crate) use self::eval::{Inputs, Scope};
pub use self::meter::Meter;
pub(crate) use self::value::Val;
