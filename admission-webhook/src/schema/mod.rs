//! The schemas that mutations and `check` go by.

pub(crate) use podpath_schema::{Fault, Merging, Problem, Schemas, Shape};
