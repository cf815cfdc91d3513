//! Literals of protobuf's well-known types, such as `google.protobuf.Int32Value{value: 1}`. Each is a plain value.

use anyhow::{Context, Result};
use cel::common::ast::{Expr, IdedEntryExpr, IdedExpr};

use super::{Compiler, Typed};
use crate::library::protobuf::{message, unwrapping};
use crate::tree::{Call, Node};

/// A wrapper has the type of what it wraps, but can be compared with null too.
pub(super) fn is_wrapper(parsed: &IdedExpr) -> bool {
    let Expr::Struct(literal) = &parsed.expr else { return false };
    literal.type_name.ends_with("Value") && !literal.type_name.ends_with("ListValue")
}

impl<'a> Compiler<'a> {
    pub(super) fn well_known(&mut self, name: &str, entries: &'a [IdedEntryExpr]) -> Result<Typed> {
        let (declared, of) =
            message(name).with_context(|| format!("undeclared reference to 'google.protobuf.{name}'"))?;
        let literal = Node::Struct(name.to_owned(), self.fields(&declared, entries)?);
        Ok(Typed::new(Node::Call(Call { overloads: unwrapping(), arguments: vec![literal] }.into()), of))
    }
}
