//! The macros that bind variables.

use anyhow::{Result, bail, ensure};
use cel::common::ast::{Expr, IdedExpr, operators as op};

use super::{Compiler, Typed};
use crate::Type;
use crate::tree::{Fold, Loop, Node};

impl<'a> Compiler<'a> {
    /// None if the call is of no macro.
    pub(super) fn macro_call(
        &mut self,
        target: &'a IdedExpr,
        name: &str,
        arguments: &'a [IdedExpr],
    ) -> Result<Option<Typed>> {
        let is_cel = matches!(&target.expr, Expr::Ident(library) if library == "cel");
        let (fold, variables) = match (name, arguments.len()) {
            ("bind", 3) if is_cel && self.environment.has_bind => return self.bind(arguments).map(Some),
            ("all", count @ (2 | 3)) => (Fold::All, count - 1),
            ("exists", count @ (2 | 3)) => (Fold::Exists, count - 1),
            ("exists_one", count @ (2 | 3)) | ("existsOne", count @ 3) => (Fold::ExistsOne, count - 1),
            ("filter", 2) => (Fold::Filter, 1),
            ("map", 2 | 3) => (Fold::List, 1),
            ("sortBy", 2) => (Fold::SortBy, 1),
            ("optMap", 2) => (Fold::OptMap, 1),
            ("optFlatMap", 2) => (Fold::OptFlatMap, 1),
            ("transformList", 3 | 4) => (Fold::List, 2),
            ("transformMap", 3 | 4) => (Fold::Map, 2),
            ("transformMapEntry", 3 | 4) => (Fold::MapEntries, 2),
            _ => return Ok(None),
        };
        let (names, rest) = arguments.split_at(variables);
        self.each(fold, target, names, rest).map(Some)
    }

    fn bind(&mut self, arguments: &'a [IdedExpr]) -> Result<Typed> {
        let bound = self.node(&arguments[1])?;
        self.locals.push((simple_name(&arguments[0])?, bound.of));
        let body = self.node(&arguments[2])?;
        self.locals.pop();
        Ok(Typed::new(Node::Bind(Box::new([bound.node, body.node])), body.of))
    }

    /// `rest` is the body, which a filter may precede.
    fn each(
        &mut self,
        fold: Fold,
        range: &'a IdedExpr,
        names: &'a [IdedExpr],
        rest: &'a [IdedExpr],
    ) -> Result<Typed> {
        let names = names.iter().map(simple_name).collect::<Result<Vec<_>>>()?;
        let pairs = names.len() == 2;
        ensure!(!pairs || names[0] != names[1], "duplicate variable name: {}", names[0]);
        let range = self.node(range)?;
        let [first, second] = self.bound_types(fold, &self.inference.resolved(&range.of), pairs)?;

        let outer = self.locals.len();
        self.locals.extend(names.into_iter().zip([first.clone(), second]));
        let filter = if let [filter, _] = rest { Some(self.expect(filter, &Type::Bool)?) } else { None };
        let body = self.node(&rest[rest.len() - 1])?;
        self.locals.truncate(outer);

        let of = self.folded_type(fold, first, body.of)?;
        Ok(Typed::new(
            Node::Loop(Loop { fold, range: range.node, pairs, filter, body: body.node }.into()),
            of,
        ))
    }

    fn bound_types(&mut self, fold: Fold, range: &Type, pairs: bool) -> Result<[Type; 2]> {
        if matches!(fold, Fold::OptMap | Fold::OptFlatMap) {
            return Ok([self.resolve("value", true, &[range])?.1, Type::Dyn]);
        }
        Ok(match range {
            Type::List(of) if pairs => [Type::Int, (**of).clone()],
            Type::List(of) => [(**of).clone(), Type::Dyn],
            Type::Map(key, value) if fold != Fold::SortBy => [(**key).clone(), (**value).clone()],
            Type::Dyn | Type::Parameter(_) => {
                self.inference.assign(&Type::Dyn, range);
                [Type::Dyn, Type::Dyn]
            }
            other => bail!(
                "expression of type '{other}' cannot be range of a comprehension (must be list, map, or dynamic)"
            ),
        })
    }

    fn folded_type(&mut self, fold: Fold, first: Type, body: Type) -> Result<Type> {
        if matches!(fold, Fold::All | Fold::Exists | Fold::ExistsOne | Fold::Filter) {
            ensure!(self.inference.assign(&body, &Type::Bool), "expected type 'bool' but found '{body}'");
        }
        Ok(match fold {
            Fold::All | Fold::Exists | Fold::ExistsOne => Type::Bool,
            Fold::Filter => Type::list(first),
            Fold::List => Type::list(body),
            Fold::Map => Type::map(first, body),
            Fold::MapEntries => {
                let entries = Type::map(self.inference.fresh(), self.inference.fresh());
                ensure!(self.inference.assign(&body, &entries), "expected a map but found '{body}'");
                entries
            }
            Fold::SortBy => {
                self.resolve("sort", true, &[&Type::list(body)])?;
                Type::list(first)
            }
            Fold::OptMap => Type::optional(body),
            Fold::OptFlatMap => {
                let none = Type::optional(self.inference.fresh());
                self.resolve(op::CONDITIONAL, false, &[&Type::Bool, &body, &none])?.1
            }
        })
    }
}

fn simple_name(parsed: &IdedExpr) -> Result<&str> {
    let Expr::Ident(name) = &parsed.expr else { bail!("a loop's variable must be a simple name") };
    ensure!(name != "__result__", "iteration variable overwrites accumulator variable");
    Ok(name)
}
