//! Operators and functions, and which of their overloads the arguments' types allow.

use anyhow::{Result, anyhow, bail, ensure};
use cel::common::ast::{CallExpr, Expr, IdedExpr, LiteralValue, operators as op};
use serde_json::Value;

use super::names::qualified_name;
use super::paths::as_branch;
use super::protobuf::is_wrapper;
use super::{Compiler, Typed};
use crate::library::{Overload, overloads};
use crate::operators::Operator;
use crate::re2::Pattern;
use crate::tree::{Call, Node};
use crate::{Expression, Meter, Scope, Type, Val};

const OPERATORS: [(&str, Operator); 12] = [
    (op::EQUALS, Operator::Equal),
    (op::NOT_EQUALS, Operator::NotEqual),
    (op::LESS, Operator::Less),
    (op::LESS_EQUALS, Operator::LessOrEqual),
    (op::GREATER, Operator::Greater),
    (op::GREATER_EQUALS, Operator::GreaterOrEqual),
    (op::IN, Operator::In),
    (op::ADD, Operator::Add),
    (op::SUBSTRACT, Operator::Subtract),
    (op::MULTIPLY, Operator::Multiply),
    (op::DIVIDE, Operator::Divide),
    (op::MODULO, Operator::Remainder),
];
const CONVERSIONS: [&str; 10] =
    ["bool", "bytes", "double", "duration", "dyn", "int", "string", "timestamp", "type", "uint"];

impl<'a> Compiler<'a> {
    pub(super) fn call(&mut self, call: &'a CallExpr) -> Result<Typed> {
        let name = call.func_name.trim_start_matches('.');
        let arguments = call.args.as_slice();
        if let Some(target) = &call.target {
            return self.method(target, name, arguments);
        }
        match (name, arguments) {
            (op::LOGICAL_AND | op::LOGICAL_OR, [left, right]) => {
                let sides = Box::new([self.expect(left, &Type::Bool)?, self.expect(right, &Type::Bool)?]);
                Ok(Typed::new(Node::Logic { decisive: name == op::LOGICAL_OR, sides }, Type::Bool))
            }
            (op::LOGICAL_NOT, [operand]) => {
                Ok(Typed::new(Node::Not(self.expect(operand, &Type::Bool)?.into()), Type::Bool))
            }
            (op::CONDITIONAL, [test, then, otherwise]) => {
                let parts = [self.node(test)?, self.node(then)?, self.node(otherwise)?];
                let (_, of) = self.resolve(name, false, &parts.each_ref().map(|part| &part.of))?;
                let [test, then, otherwise] = parts;
                Ok(Typed::new(
                    Node::Conditional(Box::new([test.node, as_branch(then.node), as_branch(otherwise.node)])),
                    of,
                ))
            }
            (op::INDEX | op::OPT_INDEX, [of, key]) => self.index(name, [of, key], name == op::OPT_INDEX),
            (op::OPT_SELECT, [of, field]) if let Some(field) = literal_text(field) => {
                self.select(of, field, true)
            }
            (op::HAS, [argument]) => self.has(argument),
            (_, [left, right])
                if let Some((_, operator)) = OPERATORS.iter().find(|(known, _)| *known == name) =>
            {
                self.binary(name, *operator, [left, right])
            }
            _ => self.function(name, None, arguments),
        }
    }

    fn binary(&mut self, name: &str, mut operator: Operator, sides: [&'a IdedExpr; 2]) -> Result<Typed> {
        let left = self.node(sides[0])?;
        let right = self.node(sides[1])?;
        let is_null_test = |[tested, other]: [&IdedExpr; 2]| {
            is_wrapper(tested) && other.expr == Expr::Literal(LiteralValue::Null)
        };
        let may_be_null = matches!(operator, Operator::Equal | Operator::NotEqual)
            && (is_null_test(sides) || is_null_test([sides[1], sides[0]]));
        let (found, of) =
            self.resolve(name, false, &[if may_be_null { &Type::Dyn } else { &left.of }, &right.of])?;
        let is_typed = found.len() == 1;
        if operator == Operator::In && is_typed && right.node.is_constant() {
            // The apiserver does not even evaluate what is looked for.
            if matches!(&right.node, Node::Json(Value::Array(items)) if items.is_empty()) {
                return Ok(Typed::new(Node::Json(false.into()), of));
            }
            operator = Operator::InConstants;
        }
        Ok(Typed::new(Node::Binary { operator, is_typed, sides: Box::new([left.node, right.node]) }, of))
    }

    fn method(&mut self, target: &'a IdedExpr, name: &str, arguments: &'a [IdedExpr]) -> Result<Typed> {
        if let Some(expanded) = self.macro_call(target, name, arguments)? {
            return Ok(expanded);
        }
        if let Some(library) = qualified_name(target) {
            let qualified = format!("{library}.{name}");
            let is_declared = library != "jsonpatch" || self.environment.has_patches;
            if is_declared && !overloads(&qualified).is_empty() {
                return self.function(&qualified, None, arguments);
            }
        }
        if name != "format" {
            return self.function(name, Some(target), arguments);
        }
        if let (Some(format), [IdedExpr { expr: Expr::List(list), .. }]) = (literal_text(target), arguments) {
            self.formats.push((format, &list.elements));
        }
        self.formats_entered += 1;
        let call = self.function(name, Some(target), arguments);
        self.formats_entered -= 1;
        call
    }

    fn function(
        &mut self,
        name: &str,
        target: Option<&'a IdedExpr>,
        parsed: &'a [IdedExpr],
    ) -> Result<Typed> {
        let arguments = target.into_iter().chain(parsed).map(|part| self.node(part));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let types: Vec<_> = arguments.iter().map(|argument| &argument.of).collect();
        let (overloads, of) = self.resolve(name, target.is_some(), &types)?;
        let is_foldable =
            CONVERSIONS.contains(&name) && arguments.iter().all(|argument| argument.node.is_constant());
        let mut arguments: Vec<_> = arguments.into_iter().map(|argument| argument.node).collect();

        if let ("matches" | "find" | "findAll", Some(Node::Json(Value::String(source)))) =
            (name, arguments.get(1))
        {
            arguments[1] = Node::Pattern(Pattern::new(source, &Meter::default())?.into());
        }
        // The apiserver takes the first argument for the pattern here too, though it is the text.
        if let ("matches", None, Some(text)) = (name, target, parsed.first().and_then(literal_text)) {
            Pattern::new(text, &Meter::default())?;
        }
        let node = match name {
            "or" | "orValue" => {
                let sides = arguments.try_into().map_err(|_| anyhow!("{name} takes one argument"))?;
                Node::Fallback { unwrap: name == "orValue", sides }
            }
            "hasValue" => Node::HasValue(arguments.remove(0).into()),
            _ if is_foldable => folded(name, Call { overloads, arguments })?,
            _ => Node::Call(Call { overloads, arguments }.into()),
        };
        Ok(Typed::new(node, of))
    }

    /// The overloads that fit, and the type that they all give, or else `dyn`.
    pub(super) fn resolve(
        &mut self,
        name: &str,
        is_method: bool,
        arguments: &[&Type],
    ) -> Result<(Vec<&'static Overload>, Type)> {
        let declared = overloads(name);
        ensure!(!declared.is_empty(), "undeclared reference to '{name}'");
        let mut found = Vec::new();
        let mut result = None;
        for overload in declared {
            if overload.is_method != is_method || overload.parameters.len() != arguments.len() {
                continue;
            }
            let instance = self.inference.instantiate();
            let parameters: Vec<_> = overload.parameters.iter().map(&instance).collect();
            if self.inference.assign_all(arguments.iter().copied().zip(&parameters)) {
                let gives = self.inference.resolved(&instance(&overload.result));
                result = Some(if result.is_none_or(|earlier| earlier == gives) { gives } else { Type::Dyn });
                found.push(overload);
            }
        }
        let Some(result) = result else {
            let types: Vec<_> = arguments.iter().map(|of| self.inference.settled(of).to_string()).collect();
            let applied = match types.split_first().filter(|_| is_method) {
                Some((target, rest)) => format!("{target}.({})", rest.join(", ")),
                None => format!("({})", types.join(", ")),
            };
            bail!("found no matching overload for '{name}' applied to '{applied:.1000}'");
        };
        Ok((found, result))
    }
}

/// The apiserver converts constants as it compiles, so `int('x')` is refused then.
fn folded(name: &str, mut call: Call) -> Result<Node> {
    if name == "dyn" {
        return Ok(call.arguments.remove(0));
    }
    let root = Node::Call(call.into());
    let conversion =
        Expression { source: String::new(), result: Type::Dyn, root, depth: 1, reads: Vec::new() };
    let meter = Meter::default();
    let value = Scope::new(&[], &[], &meter).evaluate(&conversion);
    Ok(match value.map_err(|cause| anyhow!("invalid {name} argument: {cause}"))? {
        Val::Uint(number) => Node::Uint(number),
        Val::Double(number) => Node::Double(number),
        Val::Bytes(bytes) => Node::Bytes(bytes.to_vec()),
        Val::Duration(nanos) => Node::Duration(nanos),
        Val::Timestamp(time) => Node::Timestamp(time),
        Val::Type(name) => Node::Type(name.to_owned()),
        plain => Node::Json(plain.to_json(&meter)?),
    })
}

fn literal_text(parsed: &IdedExpr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &parsed.expr { Some(text.inner()) } else { None }
}
