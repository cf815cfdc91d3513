//! The binary operators.

use super::compare::{equal, order};
use super::{Error, Meter, Result, Val, error};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

pub(super) fn binary<'a>(
    operator: Operator,
    left: &Val<'a>,
    right: &Val<'a>,
    meter: &Meter,
) -> Result<Val<'a>> {
    let truth = match (operator, right) {
        (Operator::Equal, _) => equal(left, right, meter)?,
        (Operator::NotEqual, _) => !equal(left, right, meter)?,
        (Operator::Less, _) => order(left, right, meter)?.is_lt(),
        (Operator::LessOrEqual, _) => order(left, right, meter)?.is_le(),
        (Operator::Greater, _) => order(left, right, meter)?.is_gt(),
        (Operator::GreaterOrEqual, _) => order(left, right, meter)?.is_ge(),
        (Operator::In, Val::List(list)) => list.contains(left, meter)?,
        (Operator::In, Val::Map(map)) => map.get(left, meter)?.is_some(),
        (Operator::In, _) => return Err(Error::NoOverload),
        _ => return arithmetic(operator, left, right, meter),
    };
    Ok(truth.into())
}

fn arithmetic<'a>(operator: Operator, left: &Val<'a>, right: &Val<'a>, meter: &Meter) -> Result<Val<'a>> {
    use Operator::{Add, Divide, Multiply, Subtract};
    let result = match (left, operator, right) {
        (Val::Int(left), _, Val::Int(right)) => {
            whole(operator, (*left).into(), (*right).into())?.try_into().ok().map(Val::Int)
        }
        (Val::Uint(left), _, Val::Uint(right)) => {
            whole(operator, (*left).into(), (*right).into())?.try_into().ok().map(Val::Uint)
        }
        (Val::Double(left), Add, Val::Double(right)) => Some(Val::Double(left + right)),
        (Val::Double(left), Subtract, Val::Double(right)) => Some(Val::Double(left - right)),
        (Val::Double(left), Multiply, Val::Double(right)) => Some(Val::Double(left * right)),
        (Val::Double(left), Divide, Val::Double(right)) => Some(Val::Double(left / right)),
        (Val::Str(left), Add, Val::Str(right)) => {
            meter.charge_bytes(left.len() + right.len())?;
            Some(Val::text(&[&**left, right].concat()))
        }
        (Val::Bytes(left), Add, Val::Bytes(right)) => {
            meter.charge_bytes(left.len() + right.len())?;
            Some(Val::Bytes([&**left, right].concat().into()))
        }
        (Val::List(left), Add, Val::List(right)) => {
            meter.charge(left.size() + right.size())?;
            Some(Val::list(left.iter().chain(right.iter())))
        }
        (Val::Duration(left), Add, Val::Duration(right)) => left.checked_add(*right).map(Val::Duration),
        (Val::Duration(left), Subtract, Val::Duration(right)) => left.checked_sub(*right).map(Val::Duration),
        (Val::Timestamp(time), Add, Val::Duration(span))
        | (Val::Duration(span), Add, Val::Timestamp(time)) => {
            time.checked_add(*span).ok().map(Val::Timestamp)
        }
        (Val::Timestamp(time), Subtract, Val::Duration(span)) => {
            time.checked_sub(*span).ok().map(Val::Timestamp)
        }
        (Val::Timestamp(left), Subtract, Val::Timestamp(right)) => {
            Some(Val::Duration(left.duration_since(*right)))
        }
        _ => return Err(Error::NoOverload),
    };
    result.ok_or_else(overflow)
}

fn whole(operator: Operator, left: i128, right: i128) -> Result<i128> {
    match operator {
        Operator::Add => Ok(left + right),
        Operator::Subtract => Ok(left - right),
        Operator::Multiply => left.checked_mul(right).ok_or_else(overflow),
        Operator::Divide => left.checked_div(right).ok_or_else(|| error("division by zero")),
        _ => left.checked_rem(right).ok_or_else(|| error("modulus by zero")),
    }
}

pub(super) fn overflow() -> Error {
    error("integer overflow")
}
