//! Optional values.

use super::{A, Context, Library};
use crate::error::error;
use crate::go::timestamp::Timestamp;
use crate::{Result, Type, Val};

pub(super) fn declare(library: &mut Library) {
    let optional = || Type::optional(A);
    library.function("optional.of", &[A], optional(), |arguments, _| {
        Ok(Val::optional(Some(arguments[0].clone())))
    });
    library.function("optional.ofNonZeroValue", &[A], optional(), |arguments, _| {
        Ok(Val::optional(Some(arguments[0].clone()).filter(|value| !is_zero(value))))
    });
    library.function("optional.none", &[], optional(), |_, _| Ok(Val::Optional(None)));
    library.method("value", &[optional()], A, |arguments, _| {
        arguments[0].clone().into_option()?.ok_or_else(|| error("optional.none() dereference"))
    });
    library.syntax("hasValue", &[optional()], Type::Bool).is_method = true;
    library.syntax("or", &[optional(), optional()], optional()).is_method = true;
    library.syntax("orValue", &[optional(), A], A).is_method = true;

    let list = [Type::list(A)];
    library
        .method("first", &list, optional(), |arguments, _| Ok(Val::optional(arguments[0].as_list()?.get(0))));
    library.method("last", &list, optional(), |arguments, _| {
        Ok(Val::optional(arguments[0].as_list()?.iter().next_back()))
    });
    library.function("optional.unwrap", &[Type::list(optional())], Type::list(A), unwrap);
    library.method("unwrapOpt", &[Type::list(optional())], Type::list(A), unwrap);
}

fn is_zero(value: &Val) -> bool {
    match value {
        Val::Null => true,
        Val::Bool(truth) => !truth,
        Val::Duration(nanos) => *nanos == 0,
        Val::Timestamp(time) => time.nanos() == Timestamp::FIRST.nanos(),
        Val::Struct(value) => value.fields.is_empty(),
        other => other.as_double() == Some(0.0) || other.size() == Some(0),
    }
}

fn unwrap<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    let list = arguments[0].as_list()?;
    context.meter.charge_values(list.size())?;
    let present = list.iter().filter_map(|item| item.into_option().transpose());
    present.collect::<Result<Vec<_>>>().map(Val::list)
}
