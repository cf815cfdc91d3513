//! Walks a compiled expression.

use serde_json::Value;

use super::library::{display, sorted_by_key};
use super::operators::binary;
use super::tree::{Element, Fold, Input, Loop, Node};
use super::{Error, Expression, Meter, Result, Val, error};

/// What an expression can name. Each is null where there is none.
#[derive(Clone, Copy)]
pub(crate) struct Inputs<'a> {
    pub object: &'a Value,
    pub old_object: &'a Value,
    pub request: &'a Value,
    pub params: &'a Value,
    pub namespace: &'a Value,
}

/// Evaluates one policy's expressions. Each variable is evaluated at most once, when it is first named.
pub(crate) struct Scope<'a> {
    inputs: Inputs<'a>,
    variables: &'a [(String, Expression)],
    known: Vec<Option<Result<Val<'a>>>>,
    locals: Vec<Val<'a>>,
    meter: &'a Meter,
}

impl<'a> Scope<'a> {
    pub(crate) fn new(inputs: Inputs<'a>, variables: &'a [(String, Expression)], meter: &'a Meter) -> Self {
        Self { inputs, variables, known: vec![None; variables.len()], locals: Vec::new(), meter }
    }

    pub(crate) fn evaluate(&mut self, expression: &'a Expression) -> Result<Val<'a>> {
        self.eval(&expression.root)
    }

    fn eval(&mut self, node: &'a Node) -> Result<Val<'a>> {
        self.meter.charge(1)?;
        match node {
            Node::Json(json) => Ok(json.into()),
            Node::Uint(number) => Ok(Val::Uint(*number)),
            Node::Double(number) => Ok(Val::Double(*number)),
            Node::Bytes(bytes) => self.meter.charge_bytes(bytes.len()).map(|()| Val::Bytes(bytes[..].into())),
            Node::Type(name) => Ok(Val::Type(name)),
            Node::Pattern(pattern) => Ok(Val::Pattern(pattern)),
            Node::Input(Input::Object) => Ok(self.inputs.object.into()),
            Node::Input(Input::OldObject) => Ok(self.inputs.old_object.into()),
            Node::Input(Input::Request) => Ok(self.inputs.request.into()),
            Node::Input(Input::Params) => Ok(self.inputs.params.into()),
            Node::Input(Input::Namespace) => Ok(self.inputs.namespace.into()),
            Node::Variable(position) => self.variable(*position),
            Node::Local(position) => Ok(self.locals[*position].clone()),
            Node::List(elements) => {
                let present = elements.iter().filter_map(|element| self.element(element).transpose());
                present.collect::<Result<Vec<_>>>().map(Val::list)
            }
            Node::Map(entries) => self.map(entries),
            Node::Member { of, key, optional } => {
                member(self.eval(of)?, &self.eval(key)?, *optional, self.meter)
            }
            Node::Has(of, field) => {
                let found = member(self.eval(of)?, &field.as_str().into(), true, self.meter)?;
                Ok(matches!(found, Val::Optional(Some(_))).into())
            }
            // Either side can decide, whatever error the other has.
            Node::Logic { decisive, sides } => match self.truth(&sides[0]) {
                Ok(left) if left == *decisive => Ok(left.into()),
                left => match self.truth(&sides[1]) {
                    Ok(right) if right == *decisive => Ok(right.into()),
                    right => left.and(right).map(Val::Bool),
                },
            },
            Node::Conditional(parts) => {
                let chosen = if self.truth(&parts[0])? { &parts[1] } else { &parts[2] };
                self.eval(chosen)
            }
            Node::Fallback { unwrap, sides } => match self.eval(&sides[0])?.into_option()? {
                Some(value) if *unwrap => Ok(value),
                Some(value) => Ok(Val::optional(Some(value))),
                None => self.eval(&sides[1]),
            },
            Node::Binary(operator, sides) => {
                binary(*operator, &self.eval(&sides[0])?, &self.eval(&sides[1])?, self.meter)
            }
            Node::Call(function, arguments) => {
                let arguments =
                    arguments.iter().map(|argument| self.eval(argument)).collect::<Result<Vec<_>>>()?;
                function.call(&arguments, self.meter)
            }
            Node::Loop(each) => {
                let outer = self.locals.len();
                let outcome = self.run(each, outer);
                self.locals.truncate(outer);
                outcome
            }
        }
    }

    fn truth(&mut self, node: &'a Node) -> Result<bool> {
        self.eval(node)?.as_bool()
    }

    fn variable(&mut self, position: usize) -> Result<Val<'a>> {
        if let Some(known) = &self.known[position] {
            return known.clone();
        }
        let (name, expression) = &self.variables[position];
        let locals = std::mem::take(&mut self.locals);
        let value = self.eval(&expression.root).map_err(|cause| match cause {
            Error::OverBudget => cause,
            _ => error(format!("composited variable \"{name}\" fails to evaluate: {cause}")),
        });
        self.locals = locals;
        self.known[position].insert(value).clone()
    }

    fn element(&mut self, element: &'a Element) -> Result<Option<Val<'a>>> {
        let value = self.eval(&element.value)?;
        if element.optional { value.into_option() } else { Ok(Some(value)) }
    }

    fn map(&mut self, entries: &'a [(Node, Element)]) -> Result<Val<'a>> {
        let mut built = Vec::with_capacity(entries.len());
        for (key, element) in entries {
            let key = self.eval(key)?;
            built.extend(self.element(element)?.map(|value| (key, value)));
        }
        Ok(Val::map(built))
    }

    fn run(&mut self, each: &'a Loop, outer: usize) -> Result<Val<'a>> {
        let range = self.eval(&each.range)?;
        let turns: Box<dyn Iterator<Item = (Val<'a>, Val<'a>)>> = match (&range, each.fold) {
            (_, Fold::OptMap | Fold::OptFlatMap) => {
                let Some(value) = range.clone().into_option()? else { return Ok(Val::Optional(None)) };
                self.locals.push(value);
                let mapped = self.eval(&each.body)?;
                return Ok(if each.fold == Fold::OptMap { Val::optional(Some(mapped)) } else { mapped });
            }
            (Val::List(list), _) => Box::new((0..).map(Val::Int).zip(list.iter())),
            (Val::Map(map), _) => map.iter(),
            _ => return Err(error(format!("got '{}', expected iterable type", range.type_name()))),
        };
        let mut kept = Vec::new();
        let mut undecided = None;
        for (key, value) in turns {
            self.meter.charge(1)?;
            self.locals.truncate(outer);
            let first = if each.pairs || matches!(range, Val::Map(_)) { key } else { value.clone() };
            self.locals.push(first.clone());
            if each.pairs {
                self.locals.push(value);
            }
            if let Some(filter) = &each.filter
                && !self.truth(filter)?
            {
                continue;
            }
            match each.fold {
                Fold::All | Fold::Exists => match self.truth(&each.body) {
                    Ok(truth) if truth == (each.fold == Fold::Exists) => return Ok(truth.into()),
                    outcome => undecided = undecided.or(outcome.err()),
                },
                Fold::ExistsOne | Fold::Filter => {
                    if self.truth(&each.body)? {
                        kept.push((Val::Null, first));
                    }
                }
                Fold::SortBy => kept.push((self.eval(&each.body)?, first)),
                Fold::MapEntries => {
                    let Val::Map(entries) = self.eval(&each.body)? else { return Err(Error::NoOverload) };
                    self.meter.charge(2 * entries.size())?;
                    kept.extend(entries.iter());
                }
                _ => kept.push((first, self.eval(&each.body)?)),
            }
        }
        match each.fold {
            Fold::All | Fold::Exists => undecided.map_or(Ok((each.fold == Fold::All).into()), Err),
            Fold::ExistsOne => Ok((kept.len() == 1).into()),
            Fold::Map | Fold::MapEntries => Ok(Val::map(kept)),
            Fold::SortBy => sorted_by_key(kept, self.meter),
            _ => Ok(Val::list(kept.into_iter().map(|(_, value)| value))),
        }
    }
}

/// Once a chain of selections has an optional step, all that follow are optional.
fn member<'a>(of: Val<'a>, key: &Val<'a>, optional: bool, meter: &Meter) -> Result<Val<'a>> {
    let found = match (&of, key) {
        (Val::Optional(None), _) => return Ok(of),
        (Val::Optional(Some(inner)), _) => return member((**inner).clone(), key, true, meter),
        (Val::Map(map), _) => map.get(key, meter)?,
        (Val::List(list), Val::Int(index)) => usize::try_from(*index).ok().and_then(|index| list.get(index)),
        (Val::List(list), Val::Uint(index)) => usize::try_from(*index).ok().and_then(|index| list.get(index)),
        (Val::List(_), _) => {
            return Err(error(format!("unsupported index type '{}' in list", key.type_name())));
        }
        _ => None,
    };
    match (found, of) {
        (found, _) if optional => Ok(Val::optional(found)),
        (Some(value), _) => Ok(value),
        (None, Val::List(_)) => Err(error(format!("index out of bounds: {}", display(key, meter)?))),
        (None, _) => Err(error(format!("no such key: {}", display(key, meter)?))),
    }
}
