//! Selects fields and elements, which may be optional.

use super::Scope;
use crate::error::error;
use crate::library::conversions::to_text;
use crate::tree::{Node, Path};
use crate::{Error, Result, Val};

/// A value, without the allocation that wrapping an optional one takes.
enum Found<'a> {
    Plain(Val<'a>),
    Optional(Option<Val<'a>>),
}

impl<'a> From<Val<'a>> for Found<'a> {
    fn from(value: Val<'a>) -> Self {
        match value {
            Val::Optional(inner) => Self::Optional(inner.map(std::rc::Rc::unwrap_or_clone)),
            plain => Self::Plain(plain),
        }
    }
}

impl<'a> Scope<'a> {
    pub(super) fn path(&mut self, path: &'a Path) -> Result<Val<'a>> {
        Ok(match self.walk(path, false)? {
            Found::Plain(value) => value,
            Found::Optional(value) => Val::optional(value),
        })
    }

    pub(super) fn has(&mut self, path: &'a Path) -> Result<bool> {
        let before = self.cost;
        let found = self.walk(path, true);
        // The test itself is free.
        self.cost = self.cost.saturating_sub(1).max(before);
        Ok(!matches!(found?, Found::Optional(None)))
    }

    pub(super) fn has_value(&mut self, operand: &'a Node) -> Result<bool> {
        self.cost += 1;
        match self.find(operand)? {
            Found::Optional(value) => Ok(value.is_some()),
            Found::Plain(_) => Err(Error::NoOverload),
        }
    }

    pub(super) fn fallback(&mut self, unwrap: bool, sides: &'a [Node; 2]) -> Result<Val<'a>> {
        match self.find(&sides[0])? {
            Found::Optional(None) => self.eval(&sides[1]),
            Found::Optional(value) if !unwrap => Ok(Val::optional(value)),
            Found::Optional(Some(value)) | Found::Plain(value) => Ok(value),
        }
    }

    fn find(&mut self, node: &'a Node) -> Result<Found<'a>> {
        let Node::Path(path) = node else { return self.eval(node).map(Found::from) };
        Ok(match self.walk(path, false)? {
            Found::Plain(value) => value.into(),
            optional => optional,
        })
    }

    fn walk(&mut self, path: &'a Path, tests_last: bool) -> Result<Found<'a>> {
        let (mut value, mut is_optional) = match self.eval(&path.root)?.into() {
            Found::Plain(value) => (value, false),
            Found::Optional(Some(value)) => (value, true),
            Found::Optional(None) => return Ok(Found::Optional(None)),
        };
        for (position, step) in path.steps.iter().enumerate() {
            is_optional |= step.optional || tests_last && position + 1 == path.steps.len();
            self.steps += 1;
            let key = match &step.key {
                Node::Json(constant) => constant.into(),
                computed => self.eval_unnamed(computed)?,
            };
            match select(&value, &key)? {
                Some(found) => value = found,
                None if is_optional => return Ok(Found::Optional(None)),
                None => return Err(missing(&value, &key)),
            }
            self.cost += 1;
        }
        Ok(if is_optional { Found::Optional(Some(value)) } else { Found::Plain(value) })
    }
}

fn select<'a>(of: &Val<'a>, key: &Val<'a>) -> Result<Option<Val<'a>>> {
    if !matches!(key, Val::Str(_) | Val::Int(_) | Val::Uint(_) | Val::Double(_) | Val::Bool(_)) {
        return Err(error(format!("invalid qualifier type: {}", key.type_name())));
    }
    match of {
        Val::Map(map) => Ok(map.get(key)),
        Val::Struct(value) => Ok(value.field(key.as_str()?).cloned()),
        Val::List(list) => {
            let index = key.as_whole_number().and_then(|index| i64::try_from(index).ok());
            let index = index
                .ok_or_else(|| error(format!("unsupported index type '{}' in list", key.type_name())))?;
            Ok(usize::try_from(index).ok().and_then(|index| list.get(index)))
        }
        _ => Ok(None),
    }
}

fn missing(of: &Val, key: &Val) -> Error {
    let key = to_text(key).unwrap_or_default();
    if let Val::List(_) = of {
        error(format!("index out of bounds: {key:.1000}"))
    } else {
        error(format!("no such key: {key:.1000}"))
    }
}
