//! From source to tree. A name or function that we lack is refused here, at load.

use anyhow::{Context, Result, anyhow, bail, ensure};
use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedEntryExpr, IdedExpr, LiteralValue, operators as op};
use serde_json::Value;

use super::library::{Function, compile_pattern};
use super::operators::Operator;
use super::tree::{Element, Fold, Input, Loop, Node};

const MAX_SOURCE_BYTES: usize = 100_000;
/// Counted through the variables that an expression uses, since evaluation recurses through them.
const MAX_DEPTH: usize = 200;
/// The parser recurses deeply. Only the pages that it touches are ever resident.
const PARSER_STACK_BYTES: usize = 256 << 20;
const TYPES: [&str; 11] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "optional_type", "string", "type", "uint"];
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

pub(crate) struct Expression {
    pub source: String,
    pub(super) root: Node,
    depth: usize,
    open_ends: usize,
}

impl Expression {
    /// False if each mention of an object goes straight on to some other field. Variables answer for themselves.
    pub(crate) fn may_see_managed_fields(&self) -> bool {
        self.open_ends > 0
    }

    /// `variables` are those that the expression may name.
    pub(crate) fn compile(source: &str, variables: &[(String, Expression)]) -> Result<Self> {
        ensure!(source.len() <= MAX_SOURCE_BYTES, "longer than {MAX_SOURCE_BYTES} bytes");
        let compile = || {
            // With no macros declared, they arrive as the calls that they are written as.
            let parser = cel::Env::default().parser().enable_ident_escape_syntax(true);
            let parsed = parser.parse(source).map_err(|failure| match failure.errors.first() {
                Some(first) => anyhow!("line {}, column {}: {}", first.pos.0, first.pos.1, first.msg),
                None => anyhow!("not an expression"),
            })?;
            let mut compiler = Compiler { variables, locals: Vec::new(), depth: 0, deepest: 0, open_ends: 0 };
            let root = compiler.node(&parsed)?;
            Ok(Self {
                source: source.to_owned(),
                root,
                depth: compiler.deepest,
                open_ends: compiler.open_ends,
            })
        };
        std::thread::scope(|scope| {
            let thread =
                std::thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn_scoped(scope, compile)?;
            thread.join().map_err(|_| anyhow!("the parser failed"))?
        })
    }
}

struct Compiler<'a> {
    variables: &'a [(String, Expression)],
    locals: Vec<&'a str>,
    depth: usize,
    deepest: usize,
    /// Mentions of an object that have not yet turned away from its `managedFields`.
    open_ends: usize,
}

impl<'a> Compiler<'a> {
    fn reach(&mut self, further: usize) -> Result<()> {
        self.deepest = self.deepest.max(self.depth + further);
        ensure!(self.deepest <= MAX_DEPTH, "nested more than {MAX_DEPTH} deep");
        Ok(())
    }

    fn node(&mut self, parsed: &'a IdedExpr) -> Result<Node> {
        self.reach(1)?;
        self.depth += 1;
        let node = match &parsed.expr {
            Expr::Literal(literal) => constant(literal),
            Expr::Ident(name) => self.name(name)?,
            Expr::Select(select) if self.global(&select.operand) == Some("variables") => {
                self.variable(&select.field)?
            }
            Expr::Select(select) => Node::Member {
                of: self.node(&select.operand)?.into(),
                key: Node::Json(select.field.as_str().into()).into(),
                optional: false,
            },
            Expr::List(list) => self.list(&list.elements, &list.optional_indices)?,
            Expr::Map(map) => self.entries(&map.entries)?,
            Expr::Struct(object) => {
                let name = &object.type_name;
                ensure!(
                    name == "JSONPatch" || name.split('.').next() == Some("Object"),
                    "unknown type {name}"
                );
                self.entries(&object.entries)?
            }
            Expr::Call(call) => self.call(call)?,
            Expr::Comprehension(_) | Expr::Unspecified => bail!("not an expression"),
        };
        self.depth -= 1;
        self.open_ends += usize::from(node.is_an_object());
        self.open_ends -= usize::from(node.turns_from_managed_fields());
        Ok(node)
    }

    /// The name that `parsed` is, unless a loop has bound it.
    fn global(&self, parsed: &'a IdedExpr) -> Option<&'a str> {
        identifier(parsed).ok().filter(|name| !self.locals.contains(name))
    }

    fn name(&self, name: &str) -> Result<Node> {
        if let Some(position) = self.locals.iter().rposition(|local| *local == name) {
            return Ok(Node::Local(position));
        }
        Ok(match name {
            "object" => Node::Input(Input::Object),
            "oldObject" => Node::Input(Input::OldObject),
            "request" => Node::Input(Input::Request),
            "params" => Node::Input(Input::Params),
            "namespaceObject" => Node::Input(Input::Namespace),
            "authorizer" => bail!("the authorizer is not supported"),
            _ => Node::Type(
                TYPES
                    .iter()
                    .find(|known| **known == name)
                    .with_context(|| format!("undeclared reference to '{name}'"))?,
            ),
        })
    }

    fn variable(&mut self, name: &str) -> Result<Node> {
        let position = self.variables.iter().position(|(known, _)| known == name);
        let position = position.with_context(|| format!("no variable '{name}' is declared before this"))?;
        self.reach(self.variables[position].1.depth)?;
        Ok(Node::Variable(position))
    }

    fn list(&mut self, items: &'a [IdedExpr], optional: &[usize]) -> Result<Node> {
        let element =
            |(index, item)| Ok(Element { value: self.node(item)?, optional: optional.contains(&index) });
        let elements: Vec<_> = items.iter().enumerate().map(element).collect::<Result<_>>()?;
        let constants = elements.iter().map(|element| match element {
            Element { value: Node::Json(json), optional: false } => Some(json.clone()),
            _ => None,
        });
        Ok(constants.collect::<Option<Value>>().map_or(Node::List(elements), Node::Json))
    }

    fn entries(&mut self, entries: &'a [IdedEntryExpr]) -> Result<Node> {
        let entry = |entry: &'a IdedEntryExpr| {
            let (key, value, optional) = match &entry.expr {
                EntryExpr::MapEntry(entry) => (self.node(&entry.key)?, &entry.value, entry.optional),
                EntryExpr::StructField(field) => {
                    (Node::Json(field.field.as_str().into()), &field.value, field.optional)
                }
            };
            Ok((key, Element { value: self.node(value)?, optional }))
        };
        entries.iter().map(entry).collect::<Result<_>>().map(Node::Map)
    }

    fn pair(&mut self, left: &'a IdedExpr, right: &'a IdedExpr) -> Result<Box<[Node; 2]>> {
        Ok(Box::new([self.node(left)?, self.node(right)?]))
    }

    fn call(&mut self, call: &'a CallExpr) -> Result<Node> {
        let name = call.func_name.as_str();
        let arguments = call.args.as_slice();
        if let Some(target) = &call.target {
            return self.method(target, name, arguments);
        }
        let operator = OPERATORS.iter().find(|(known, _)| *known == name);
        Ok(match (name, arguments, operator) {
            (_, [left, right], Some((_, operator))) => Node::Binary(*operator, self.pair(left, right)?),
            (op::LOGICAL_AND | op::LOGICAL_OR, [left, right], _) => {
                Node::Logic { decisive: name == op::LOGICAL_OR, sides: self.pair(left, right)? }
            }
            (op::CONDITIONAL, [test, then, otherwise], _) => {
                Node::Conditional(Box::new([self.node(test)?, self.node(then)?, self.node(otherwise)?]))
            }
            (op::INDEX | op::OPT_INDEX | op::OPT_SELECT, [of, key], _) => Node::Member {
                of: self.node(of)?.into(),
                key: self.node(key)?.into(),
                optional: name != op::INDEX,
            },
            (op::HAS, [IdedExpr { expr: Expr::Select(select), .. }], _) => {
                Node::Has(self.node(&select.operand)?.into(), select.field.clone())
            }
            (op::HAS, ..) => bail!("has() takes a field, as in has(a.b)"),
            _ => self.function(name, None, arguments)?,
        })
    }

    fn method(&mut self, target: &'a IdedExpr, name: &str, arguments: &'a [IdedExpr]) -> Result<Node> {
        let is_library = |space: &&str| *space != "authorizer" && self.name(space).is_err();
        if let Some(library) = self.global(target).filter(is_library) {
            return self.function(&format!("{library}.{name}"), None, arguments);
        }
        let (fold, names) = match (name, arguments) {
            ("or" | "orValue", [other]) => {
                return Ok(Node::Fallback { unwrap: name == "orValue", sides: self.pair(target, other)? });
            }
            ("all", [_, _] | [_, _, _]) => (Fold::All, arguments.len() - 1),
            ("exists", [_, _] | [_, _, _]) => (Fold::Exists, arguments.len() - 1),
            ("exists_one" | "existsOne", [_, _] | [_, _, _]) => (Fold::ExistsOne, arguments.len() - 1),
            ("filter", [_, _]) => (Fold::Filter, 1),
            ("map", [_, _] | [_, _, _]) => (Fold::List, 1),
            ("sortBy", [_, _]) => (Fold::SortBy, 1),
            ("optMap", [_, _]) => (Fold::OptMap, 1),
            ("optFlatMap", [_, _]) => (Fold::OptFlatMap, 1),
            ("transformList", [_, _, _] | [_, _, _, _]) => (Fold::List, 2),
            ("transformMap", [_, _, _] | [_, _, _, _]) => (Fold::Map, 2),
            ("transformMapEntry", [_, _, _] | [_, _, _, _]) => (Fold::MapEntries, 2),
            _ => return self.function(name, Some(target), arguments),
        };
        let range = self.node(target)?;
        let outer = self.locals.len();
        for name in &arguments[..names] {
            self.locals.push(identifier(name)?);
        }
        let mut rest = arguments[names..].iter().map(|part| self.node(part)).collect::<Result<Vec<_>>>()?;
        self.locals.truncate(outer);
        let body = rest.pop().context("a loop needs a body")?;
        Ok(Node::Loop(Box::new(Loop { fold, range, pairs: names == 2, filter: rest.pop(), body })))
    }

    fn function(
        &mut self,
        name: &str,
        target: Option<&'a IdedExpr>,
        arguments: &'a [IdedExpr],
    ) -> Result<Node> {
        let mut nodes =
            target.into_iter().chain(arguments).map(|part| self.node(part)).collect::<Result<Vec<_>>>()?;
        let function = Function::find(name, target.is_some(), arguments.len()).with_context(|| {
            format!("no function '{name}' with {} arguments is supported", arguments.len())
        })?;
        if let ("matches" | "find" | "findAll", Some(Node::Json(Value::String(pattern)))) =
            (name, nodes.get(1))
        {
            nodes[1] = Node::Pattern(compile_pattern(pattern)?);
        }
        Ok(Node::Call(function, nodes))
    }
}

fn identifier(parsed: &IdedExpr) -> Result<&str> {
    if let Expr::Ident(name) = &parsed.expr {
        Ok(name)
    } else {
        bail!("a loop's variable must be a simple name")
    }
}

fn constant(literal: &LiteralValue) -> Node {
    match literal {
        LiteralValue::Null => Node::Json(Value::Null),
        LiteralValue::Boolean(truth) => Node::Json((*truth.inner()).into()),
        LiteralValue::Int(number) => Node::Json((*number.inner()).into()),
        LiteralValue::String(text) => Node::Json(text.inner().into()),
        LiteralValue::UInt(number) => Node::Uint(*number.inner()),
        LiteralValue::Double(number) => Node::Double(*number.inner()),
        LiteralValue::Bytes(bytes) => Node::Bytes(bytes.inner().to_vec()),
    }
}
