//! The Common Expression Language, with Kubernetes' libraries, type rules and cost limits.
//!
//! The `cel` crate parses. The rest is ours, since that crate checks no types, cannot count its work, and has none of
//! Kubernetes' functions. Objects are read in place, as JSON.
//!
//! ```
//! use podpath_cel::{Environment, Input, Meter, Scope, Type, Val};
//!
//! let inputs = [Input { name: "object", position: 0, of: Type::Dyn }];
//! let environment = Environment { inputs: &inputs, ..Environment::default() };
//! let expression = environment.compile("object.replicas < 5")?;
//!
//! let object = serde_json::json!({"replicas": 3});
//! let values = [Val::from(&object)];
//! let meter = Meter::default();
//! assert!(Scope::new(&values, &[], &meter).evaluate(&expression)?.as_bool()?);
//! # anyhow::Ok(())
//! ```

mod compile;
mod cost;
mod environment;
mod error;
mod eval;
mod go;
mod library;
mod meter;
mod operators;
mod re2;
#[cfg(test)]
mod tests;
mod tree;
mod types;
mod value;

pub use self::environment::{Environment, Expression, Input, Variable};
pub use self::error::{Error, Result};
pub use self::eval::Scope;
pub use self::library::authorizer::Authorizer;
pub use self::meter::Meter;
pub use self::types::Type;
pub use self::value::Val;
pub use self::value::access::{AccessCheck, Decision};
