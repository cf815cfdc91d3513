//! Walks a compiled expression.

mod loops;
mod paths;

use std::rc::Rc;

use crate::error::error;
use crate::library::Context;
use crate::tree::{Call, Element, Node};
use crate::value::{Entries, Key, Struct};
use crate::{Authorizer, Error, Expression, Meter, Result, Val, Variable, cost};

/// Enough for one level of an expression, in a debug build too.
const STACK_BYTES_A_LEVEL: usize = 16 << 10;

/// Evaluates one policy's expressions. Each variable is evaluated at most once, when it is first named.
pub struct Scope<'a> {
    inputs: &'a [Val<'a>],
    variables: &'a [Variable],
    context: Context<'a>,
    known: Vec<Option<Result<Val<'a>>>>,
    /// What `cel.bind` binds may have failed, which matters only if it is named.
    locals: Vec<Result<Val<'a>>>,
    /// Not yet charged to the meter.
    steps: usize,
    /// Of the expression at hand.
    cost: u64,
    total_cost: u64,
}

impl<'a> Scope<'a> {
    pub fn new(inputs: &'a [Val<'a>], variables: &'a [Variable], meter: &'a Meter) -> Self {
        let context = Context { meter, authorizer: None };
        Self {
            inputs,
            variables,
            context,
            known: Vec::new(),
            locals: Vec::new(),
            steps: 0,
            cost: 0,
            total_cost: 0,
        }
    }

    pub fn with_authorizer(mut self, authorizer: Option<&'a dyn Authorizer>) -> Self {
        self.context.authorizer = authorizer;
        self
    }

    pub fn evaluate(&mut self, expression: &'a Expression) -> Result<Val<'a>> {
        let stack = (expression.depth + 1) * STACK_BYTES_A_LEVEL;
        stacker::maybe_grow(stack, 2 * stack, || self.whole(expression))
    }

    /// What the apiserver would have charged for all that was evaluated here.
    pub fn total_cost(&self) -> u64 {
        self.total_cost
    }

    fn whole(&mut self, expression: &'a Expression) -> Result<Val<'a>> {
        let outer_cost = std::mem::take(&mut self.cost);
        let value = self.eval(&expression.root);
        let within_limits = self.check_limits();
        self.total_cost += std::mem::replace(&mut self.cost, outer_cost);
        within_limits.and(value)
    }

    /// Once this has failed it fails for the rest of the expression.
    fn check_limits(&mut self) -> Result<()> {
        self.context.meter.charge(std::mem::take(&mut self.steps))?;
        if self.cost > cost::LIMIT { Err(Error::OverBudget) } else { Ok(()) }
    }

    fn eval(&mut self, node: &'a Node) -> Result<Val<'a>> {
        self.steps += 1;
        match node {
            Node::Json(json) => Ok(json.into()),
            Node::Uint(number) => Ok(Val::Uint(*number)),
            Node::Double(number) => Ok(Val::Double(*number)),
            Node::Bytes(bytes) => {
                self.steps += bytes.len();
                Ok(Val::Bytes(bytes[..].into()))
            }
            Node::Duration(nanos) => Ok(Val::Duration(*nanos)),
            Node::Timestamp(time) => Ok(Val::Timestamp(*time)),
            Node::Type(name) => Ok(Val::Type(name)),
            Node::Pattern(pattern) => Ok(Val::Pattern(pattern)),
            Node::Constant(constant) => {
                let before = self.cost;
                let value = self.eval(constant);
                self.cost = before;
                value
            }
            Node::Input(position) => {
                self.cost += 1;
                self.inputs.get(*position).cloned().ok_or_else(|| error("no such attribute"))
            }
            Node::Local(position) => {
                self.cost += 1;
                self.locals[*position].clone()
            }
            Node::Variable(position) => self.variable(*position),
            Node::Variables(count) => self.all_variables(*count),
            Node::List(elements) => self.list(elements),
            Node::Map(entries) => self.map(entries),
            Node::Struct(name, fields) => self.structure(name, fields),
            Node::Path(path) => self.path(path),
            Node::Has(path) => self.has(path).map(Val::Bool),
            Node::Not(operand) => {
                self.cost += 1;
                Ok(Val::Bool(!self.truth(operand)?))
            }
            Node::Logic { decisive, sides } => self.logic(*decisive, sides).map(Val::Bool),
            Node::Conditional(parts) => {
                let chosen = if self.truth(&parts[0])? { &parts[1] } else { &parts[2] };
                self.eval_unnamed(chosen)
            }
            Node::Fallback { unwrap, sides } => self.fallback(*unwrap, sides),
            Node::HasValue(operand) => self.has_value(operand).map(Val::Bool),
            Node::Binary { operator, is_typed, sides } => {
                let left = self.eval(&sides[0])?;
                let right = self.eval(&sides[1])?;
                self.cost += operator.cost(&left, &right, *is_typed);
                operator.apply(&left, &right, self.context.meter)
            }
            Node::Call(call) => self.call(call),
            Node::Loop(each) => self.run(each),
            Node::Bind(parts) => {
                let bound = self.eval(&parts[0]);
                self.locals.push(bound);
                let value = self.eval(&parts[1]);
                self.locals.pop();
                value
            }
        }
    }

    /// See [`Node::is_named`].
    fn eval_unnamed(&mut self, node: &'a Node) -> Result<Val<'a>> {
        let value = self.eval(node);
        if node.is_named() && self.cost <= cost::LIMIT + 1 {
            self.cost = self.cost.saturating_sub(1);
        }
        value
    }

    fn truth(&mut self, node: &'a Node) -> Result<bool> {
        self.eval(node)?.as_bool()
    }

    /// Either side can decide, whatever error the other has.
    fn logic(&mut self, decisive: bool, sides: &'a [Node; 2]) -> Result<bool> {
        let left = self.truth(&sides[0]);
        if left == Ok(decisive) {
            return left;
        }
        match (left, self.truth(&sides[1])) {
            (_, Ok(right)) if right == decisive => Ok(right),
            (Err(left), Err(right)) => Err(graver(left, right)),
            (left, right) => left.and(right),
        }
    }

    fn call(&mut self, call: &'a Call) -> Result<Val<'a>> {
        let mut values = [const { Val::Null }; 4];
        for (value, argument) in values.iter_mut().zip(&call.arguments) {
            *value = self.eval(argument)?;
        }
        let arguments = &values[..call.arguments.len()];
        let Some(overload) = call.overloads.iter().find(|overload| overload.admits(arguments)) else {
            return Err(call.overloads[0].mismatch(arguments));
        };
        if let Some(Val::Str(text)) = arguments.first() {
            self.steps += text.len() / 16;
        }
        self.cost += overload.cost(arguments, call.overloads.len() == 1);
        self.check_limits()?;
        (overload.run)(arguments, &self.context)
    }

    fn variable(&mut self, position: usize) -> Result<Val<'a>> {
        // The name `variables`, and the field.
        self.cost += 2;
        if let Some(Some(known)) = self.known.get(position) {
            return known.clone();
        }
        let Variable { name, expression } = self.variables.get(position).ok_or(Error::NoOverload)?;
        let locals = std::mem::take(&mut self.locals);
        let value = self.whole(expression).map_err(|cause| match cause {
            Error::Unanswered => cause,
            _ => error(format!("composited variable \"{name}\" fails to evaluate: {cause}")),
        });
        self.locals = locals;
        self.known.resize(self.variables.len(), None);
        self.known[position].insert(value).clone()
    }

    fn all_variables(&mut self, count: usize) -> Result<Val<'a>> {
        let mut entries = Vec::new();
        for (position, variable) in self.variables.iter().enumerate().take(count) {
            entries.push((variable.name.as_str(), self.variable(position)?));
        }
        Ok(Val::map(entries))
    }

    fn element(&mut self, element: &'a Element) -> Result<Option<Val<'a>>> {
        let value = self.eval(&element.value)?;
        if element.optional { value.into_option() } else { Ok(Some(value)) }
    }

    fn list(&mut self, elements: &'a [Element]) -> Result<Val<'a>> {
        self.cost += cost::LIST_LITERAL;
        self.context.meter.charge_values(elements.len())?;
        let mut items = Vec::with_capacity(elements.len());
        for element in elements {
            items.extend(self.element(element)?);
        }
        Ok(Val::list(items))
    }

    fn map(&mut self, entries: &'a [(Node, Element)]) -> Result<Val<'a>> {
        self.cost += cost::MAP_LITERAL;
        self.context.meter.charge_values(4 * entries.len())?;
        let mut built = Entries::default();
        for (key, element) in entries {
            let key = Key::new(self.eval(key)?)?;
            match self.element(element)? {
                Some(value) => built.0.insert(key, value),
                None => built.0.remove(&key),
            };
        }
        Ok(built.into())
    }

    fn structure(&mut self, name: &'a str, elements: &'a [(String, Element)]) -> Result<Val<'a>> {
        self.cost += cost::STRUCT_LITERAL;
        self.context.meter.charge_values(2 * elements.len())?;
        let mut fields = Vec::with_capacity(elements.len());
        for (field, element) in elements {
            if let Some(value) = self.element(element)? {
                fields.push((field.as_str(), value));
            }
        }
        Ok(Val::Struct(Rc::new(Struct { name, fields })))
    }
}

/// Of two errors the first is told, unless an answer from the authorizer might still make the other harmless.
fn graver(first: Error, second: Error) -> Error {
    if second == Error::Unanswered { second } else { first }
}
