//! Literals of protobuf's well-known types, such as `google.protobuf.Int32Value{value: 1}`. Each is a plain value.

use anyhow::{Context, Result};
use cel::common::ast::IdedEntryExpr;

use super::{Compiler, Typed};
use crate::library::protobuf::{message, unwrapping};
use crate::tree::{Call, Node};

impl<'a> Compiler<'a> {
    pub(super) fn well_known(&mut self, name: &str, entries: &'a [IdedEntryExpr]) -> Result<Typed> {
        let (declared, of) =
            message(name).with_context(|| format!("undeclared reference to 'google.protobuf.{name}'"))?;
        let literal = Node::Struct(name.to_owned(), self.fields(&declared, entries)?);
        Ok(Typed::new(Node::Call(Call { overloads: unwrapping(), arguments: vec![literal] }.into()), of))
    }
}
