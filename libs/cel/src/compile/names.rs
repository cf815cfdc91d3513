//! Resolves names: of loop variables, inputs and types.

use anyhow::{Context, Result, ensure};
use cel::common::ast::{Expr, IdedExpr};

use super::{Compiler, Typed};
use crate::environment::Read;
use crate::library::named_type;
use crate::tree::Node;
use crate::{Type, Variable};

const VARIABLES: &str = "variables";

impl<'a> Compiler<'a> {
    pub(super) fn identifier(&mut self, name: &str) -> Result<Typed> {
        if let Some(position) = self.locals.iter().rposition(|(local, _)| *local == name) {
            let of = self.locals[position].1.clone();
            // The apiserver takes a name whose value is a type for the name of a type.
            ensure!(
                !matches!(self.inference.resolved(&of), Type::Meta(_)),
                "reference to undefined type: {name}"
            );
            return Ok(Typed::new(Node::Local(position), of));
        }
        let name = name.trim_start_matches('.');
        if let (VARIABLES, Some(variables)) = (name, self.environment.variables) {
            self.reach(variables.iter().map(|variable| variable.expression.depth).max().unwrap_or(0))?;
            return Ok(Typed::new(Node::Variables(variables.len()), Type::Opaque("kubernetes.variables")));
        }
        self.global(name).with_context(|| format!("undeclared reference to '{name}'"))
    }

    /// Such as `net.IP`, which looks like a selection.
    pub(super) fn qualified_identifier(&mut self, parsed: &IdedExpr) -> Option<Typed> {
        self.global(&qualified_name(parsed)?)
    }

    fn global(&mut self, name: &str) -> Option<Typed> {
        if let Some(input) = self.environment.inputs.iter().find(|input| input.name == name) {
            self.reads.push(Read { input: input.position, fields: Vec::new() });
            return Some(Typed::new(Node::Input(input.position), input.of.clone()));
        }
        if name == "google.protobuf.NullValue.NULL_VALUE" {
            return Some(Typed::new(Node::Json(0.into()), Type::Int));
        }
        let named = named_type(name).or_else(|| self.patch_type(name))?;
        Some(Typed::new(Node::Type(name.to_owned()), Type::Meta(named.into())))
    }

    pub(super) fn patch_type(&self, name: &str) -> Option<Type> {
        match name.split('.').next() {
            _ if !self.environment.has_patches => None,
            Some("Object") => Some(Type::object(name)),
            _ => (name == "JSONPatch").then(Type::json_patch),
        }
    }

    /// The variable that `operand.field` is, if `operand` is `variables`.
    pub(super) fn variable(&mut self, operand: &IdedExpr, field: &str) -> Result<Option<Typed>> {
        let is_named = matches!(&operand.expr, Expr::Ident(name) if name == VARIABLES);
        let is_shadowed = self.locals.iter().any(|(local, _)| *local == VARIABLES);
        let Some(variables) = self.environment.variables.filter(|_| is_named && !is_shadowed) else {
            return Ok(None);
        };
        let position = variables.iter().position(|variable| variable.name == field);
        let position = position.with_context(|| format!("no variable '{field}' is declared before this"))?;
        let Variable { expression, .. } = &variables[position];
        self.reach(expression.depth)?;
        Ok(Some(Typed::new(Node::Variable(position), as_variable(&expression.result))))
    }
}

/// A variable keeps its type only if JSON, or a time, can have it.
fn as_variable(result: &Type) -> Type {
    match result {
        Type::Optional(_) | Type::Meta(_) | Type::Opaque(_) | Type::Struct(_) => Type::Dyn,
        other => other.map_parts(as_variable),
    }
}

pub(super) fn qualified_name(parsed: &IdedExpr) -> Option<String> {
    match &parsed.expr {
        Expr::Ident(name) => Some(name.trim_start_matches('.').to_owned()),
        Expr::Select(select) => Some(format!("{}.{}", qualified_name(&select.operand)?, select.field)),
        _ => None,
    }
}
