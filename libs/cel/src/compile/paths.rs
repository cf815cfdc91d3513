//! Selections, indexes and `has()`.

use anyhow::{Context, Result, bail, ensure};
use cel::common::ast::{Expr, IdedExpr};
use serde_json::Value;

use super::{Compiler, Typed};
use crate::Type;
use crate::tree::{Element, Fold, Loop, Node, Path, Step};

impl<'a> Compiler<'a> {
    pub(super) fn select(&mut self, operand: &'a IdedExpr, field: &str, optional: bool) -> Result<Typed> {
        if let Some(variable) = self.variable(operand, field)? {
            return Ok(if optional { present(variable) } else { variable });
        }
        let first_read = self.reads.len();
        let operand = self.node(operand)?;
        let resolved = self.inference.resolved(&operand.of);
        let (holder, was_optional) = match &resolved {
            Type::Optional(inner) => (&**inner, true),
            plain => (plain, false),
        };
        let of = match holder {
            Type::Map(_, value) => (**value).clone(),
            Type::Struct(declared) => {
                declared.field(field).with_context(|| format!("undefined field '{field}'"))?
            }
            Type::Dyn | Type::Parameter(_) => {
                self.inference.assign(&Type::Dyn, holder);
                Type::Dyn
            }
            other => bail!("type '{other}' does not support field selection"),
        };
        let node = self.extend(operand.node, Step { key: Node::Json(field.into()), optional }, first_read);
        Ok(Typed::new(node, if optional || was_optional { Type::optional(of) } else { of }))
    }

    pub(super) fn index(&mut self, name: &str, sides: [&'a IdedExpr; 2], optional: bool) -> Result<Typed> {
        let first_read = self.reads.len();
        let operand = self.node(sides[0])?;
        let key = self.node(sides[1])?;
        let (_, of) = self.resolve(name, false, &[&operand.of, &key.of])?;
        let is_usable = match &key.node {
            Node::Json(json) => json.is_string() || json.is_number() || json.is_boolean(),
            Node::Uint(_) | Node::Double(_) => true,
            _ => !key.node.is_constant(),
        };
        ensure!(is_usable, "invalid qualifier type: {}", key.of);
        Ok(Typed::new(self.extend(operand.node, Step { key: key.node, optional }, first_read), of))
    }

    pub(super) fn has(&mut self, argument: &'a IdedExpr) -> Result<Typed> {
        let Expr::Select(select) = &argument.expr else { bail!("has() takes a field, as in has(a.b)") };
        let path = match self.select(&select.operand, &select.field, false)?.node {
            Node::Path(path) => path,
            // A variable is always there, but testing for it evaluates it.
            variable => {
                Path { root: Node::Constant(singleton(variable).into()), steps: vec![first(false)] }.into()
            }
        };
        Ok(Typed::new(Node::Has(path), Type::Bool))
    }

    /// `first_read` is the read that `operand` began, if it starts at an input.
    fn extend(&mut self, operand: Node, step: Step, first_read: usize) -> Node {
        let mut path = match operand {
            Node::Path(path) => path,
            root => Path { root, steps: Vec::new() }.into(),
        };
        if let (Node::Input(_), Node::Json(Value::String(field))) = (&path.root, &step.key)
            && let Some(read) = self.reads.get_mut(first_read)
            && read.fields.len() == path.steps.len()
        {
            read.fields.push(field.clone());
        }
        path.steps.push(step);
        Node::Path(path)
    }
}

/// As a branch of `?:`, the apiserver leaves `has(a.?b.c)` an optional, which is neither true nor false.
pub(super) fn as_branch(node: Node) -> Node {
    match node {
        Node::Has(path) if path.steps.iter().any(|step| step.optional) => {
            let range = Node::Path(path);
            Node::Loop(
                Loop { fold: Fold::OptMap, range, pairs: false, filter: None, body: Node::Json(Value::Null) }
                    .into(),
            )
        }
        other => other,
    }
}

/// `[value][?0]`, which is `optional.of(value)`.
fn present(value: Typed) -> Typed {
    let path = Path { root: Node::Constant(singleton(value.node).into()), steps: vec![first(true)] };
    Typed::new(Node::Path(path.into()), Type::optional(value.of))
}

fn singleton(value: Node) -> Node {
    Node::List(vec![Element { value, optional: false }])
}

fn first(optional: bool) -> Step {
    Step { key: Node::Json(0.into()), optional }
}
