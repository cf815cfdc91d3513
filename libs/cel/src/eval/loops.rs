//! The macros that bind variables.

use super::{Scope, graver};
use crate::error::error;
use crate::library::lists::sorted_by_key;
use crate::tree::{Fold, Loop};
use crate::value::{Entries, Key};
use crate::{Error, Result, Val, cost};

/// What a loop has gathered so far.
#[derive(Default)]
struct Gathered<'a> {
    count: usize,
    items: Vec<Val<'a>>,
    keys: Vec<Val<'a>>,
    entries: Entries<'a>,
    /// The error of a turn, which a later one may outweigh.
    undecided: Option<Error>,
}

impl<'a> Scope<'a> {
    pub(super) fn run(&mut self, each: &'a Loop) -> Result<Val<'a>> {
        let range = self.eval(&each.range)?;
        let outer = self.locals.len();
        let value = match &range {
            _ if matches!(each.fold, Fold::OptMap | Fold::OptFlatMap) => self.map_optional(each, range),
            Val::List(list) if each.pairs => self.turns(each, (0..).map(Val::Int).zip(list.iter())),
            Val::List(list) => self.turns(each, list.iter().map(|item| (item, Val::Null))),
            Val::Map(map) if each.fold != Fold::SortBy => self.turns(each, map.iter()),
            _ => Err(error(format!("got '{}', expected iterable type", range.type_name()))),
        };
        self.locals.truncate(outer);
        value
    }

    fn map_optional(&mut self, each: &'a Loop, range: Val<'a>) -> Result<Val<'a>> {
        let Some(value) = range.into_option()? else { return Ok(Val::Optional(None)) };
        self.locals.push(Ok(value));
        let mapped = self.eval(&each.body)?;
        Ok(if each.fold == Fold::OptMap { Val::optional(Some(mapped)) } else { mapped })
    }

    fn turns(&mut self, each: &'a Loop, turns: impl Iterator<Item = (Val<'a>, Val<'a>)>) -> Result<Val<'a>> {
        let outer = self.locals.len();
        let mut gathered = Gathered::default();
        for (first, second) in turns {
            self.check_limits()?;
            self.locals.truncate(outer);
            self.locals.push(Ok(first));
            if each.pairs {
                self.locals.push(Ok(second));
            }
            if let Some(filter) = &each.filter
                && !self.truth(filter)?
            {
                continue;
            }
            if let Some(decided) = self.turn(each, outer, &mut gathered)? {
                return Ok(decided.into());
            }
        }
        match each.fold {
            Fold::All | Fold::Exists => gathered.undecided.map_or(Ok((each.fold == Fold::All).into()), Err),
            Fold::ExistsOne => Ok((gathered.count == 1).into()),
            Fold::Map | Fold::MapEntries => Ok(gathered.entries.into()),
            Fold::SortBy => sorted_by_key(gathered.keys, gathered.items, self.context.meter),
            _ => Ok(Val::list(gathered.items)),
        }
    }

    /// Gives the loop's value, if this turn decides it. The costs are those of the steps that the macros stand for.
    fn turn(&mut self, each: &'a Loop, first: usize, gathered: &mut Gathered<'a>) -> Result<Option<bool>> {
        match each.fold {
            Fold::All | Fold::Exists => {
                let decisive = each.fold == Fold::Exists;
                self.cost += if decisive { 4 } else { 3 };
                match self.truth(&each.body) {
                    Ok(truth) if truth == decisive => return Ok(Some(truth)),
                    Ok(_) => {}
                    Err(cause) => {
                        let earlier = gathered.undecided.take().unwrap_or_else(|| cause.clone());
                        gathered.undecided = Some(graver(earlier, cause));
                    }
                }
            }
            Fold::ExistsOne => {
                if self.truth(&each.body)? {
                    self.cost += 2;
                    gathered.count += 1;
                }
            }
            Fold::Filter => {
                if self.truth(&each.body)? {
                    self.append(self.locals[first].clone()?, gathered)?;
                }
            }
            Fold::SortBy => {
                gathered.keys.push(self.eval(&each.body)?);
                self.append(self.locals[first].clone()?, gathered)?;
            }
            Fold::Map => {
                let value = self.eval(&each.body)?;
                self.cost += 3;
                self.insert(self.locals[first].clone()?, value, gathered)?;
            }
            Fold::MapEntries => {
                let Val::Map(entries) = self.eval(&each.body)? else { return Err(Error::NoOverload) };
                self.cost += 2;
                for (key, value) in entries.iter() {
                    self.insert(key, value, gathered)?;
                }
            }
            Fold::List | Fold::OptMap | Fold::OptFlatMap => {
                let value = self.eval(&each.body)?;
                self.append(value, gathered)?;
                if each.body.is_constant() {
                    self.cost -= cost::LIST_LITERAL;
                }
            }
        }
        Ok(None)
    }

    fn append(&mut self, item: Val<'a>, gathered: &mut Gathered<'a>) -> Result<()> {
        self.cost += cost::LIST_LITERAL + 2;
        gathered.items.push(item);
        self.context.meter.charge_values(1)
    }

    fn insert(&mut self, key: Val<'a>, value: Val<'a>, gathered: &mut Gathered<'a>) -> Result<()> {
        if gathered.entries.0.insert(Key::new(key)?, value).is_some() {
            return Err(error("insert failed: a key already exists"));
        }
        self.context.meter.charge_values(2)
    }
}
