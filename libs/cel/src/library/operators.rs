//! The types of the operators, and `size`.

use cel::common::ast::operators as op;

use super::{A, B, Context, Library};
use crate::Type::{Bool, Bytes, Double, Duration, Int, String, Timestamp, Uint};
use crate::error::error;
use crate::{Error, Result, Type, Val};

const NUMBERS: [Type; 3] = [Int, Uint, Double];

pub(super) fn declare(library: &mut Library) {
    library.syntax(op::CONDITIONAL, &[Bool, A, A], A);
    comparisons(library);
    arithmetic(library);
    containers(library);
}

fn comparisons(library: &mut Library) {
    for name in [op::EQUALS, op::NOT_EQUALS] {
        library.syntax(name, &[A, A], Bool);
    }
    for name in [op::LESS, op::LESS_EQUALS, op::GREATER, op::GREATER_EQUALS] {
        library.syntax(name, &[Bool, Bool], Bool);
        for left in NUMBERS {
            for right in NUMBERS {
                library.syntax(name, &[left.clone(), right], Bool);
            }
        }
        for of in [String, Bytes, Timestamp, Duration] {
            library.syntax(name, &[of.clone(), of], Bool);
        }
    }
}

fn arithmetic(library: &mut Library) {
    let mut closed = |name, types: &[Type]| {
        for of in types {
            library.syntax(name, &[of.clone(), of.clone()], of.clone());
        }
    };
    closed(op::ADD, &[Bytes, Double, Duration, Int, Type::list(A), String, Uint]);
    closed(op::SUBSTRACT, &[Double, Duration, Int, Uint]);
    closed(op::MULTIPLY, &[Double, Int, Uint]);
    closed(op::DIVIDE, &[Double, Int, Uint]);
    closed(op::MODULO, &[Int, Uint]);
    library.syntax(op::ADD, &[Duration, Timestamp], Timestamp);
    library.syntax(op::ADD, &[Timestamp, Duration], Timestamp);
    library.syntax(op::SUBSTRACT, &[Timestamp, Duration], Timestamp);
    library.syntax(op::SUBSTRACT, &[Timestamp, Timestamp], Duration);
    for of in [Double, Int] {
        library.function(op::NEGATE, std::slice::from_ref(&of), of.clone(), negate).takes_any_value = true;
    }
}

fn containers(library: &mut Library) {
    let list = Type::list(A);
    let map = Type::map(A, B);
    for (container, key, value) in [(&list, Int, A), (&map, A, B)] {
        let optional = Type::optional(container.clone());
        let found = Type::optional(value.clone());
        library.syntax(op::IN, &[A, container.clone()], Bool);
        library.syntax(op::INDEX, &[container.clone(), key.clone()], value);
        library.syntax(op::INDEX, &[optional.clone(), key.clone()], found.clone());
        library.syntax(op::OPT_INDEX, &[container.clone(), key.clone()], found.clone());
        library.syntax(op::OPT_INDEX, &[optional, key], found);
    }
    for of in [Bytes, list, map, String] {
        library.function("size", std::slice::from_ref(&of), Int, size).standard();
        library.method("size", &[of], Int, size).standard();
    }
}

fn negate<'a>(arguments: &[Val<'a>], _: &Context) -> Result<Val<'a>> {
    match arguments[0] {
        Val::Double(number) => Ok(Val::Double(-number)),
        Val::Int(number) => number.checked_neg().map(Val::Int).ok_or_else(|| error("integer overflow")),
        Val::Duration(nanos) => {
            nanos.checked_neg().map(Val::Duration).ok_or_else(|| error("integer overflow"))
        }
        _ => Err(Error::NoOverload),
    }
}

fn size<'a>(arguments: &[Val<'a>], _: &Context) -> Result<Val<'a>> {
    arguments[0].size().map(Val::count).ok_or(Error::NoOverload)
}
