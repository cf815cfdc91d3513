//! Equality, order and arithmetic.

use std::cmp::Ordering;

use super::tree::Operator;
use super::{Error, Meter, Result, Val, error};

pub fn binary<'a>(operator: Operator, left: &Val<'a>, right: &Val<'a>, meter: &Meter) -> Result<Val<'a>> {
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

pub fn equal<'a>(left: &Val<'a>, right: &Val<'a>, meter: &Meter) -> Result<bool> {
    meter.charge(1)?;
    Ok(match (left, right) {
        (Val::Null, Val::Null) | (Val::Optional(None), Val::Optional(None)) => true,
        (Val::Optional(Some(left)), Val::Optional(Some(right))) => equal(left, right, meter)?,
        (Val::List(left), Val::List(right)) if left.size() == right.size() => {
            for (left, right) in left.iter().zip(right.iter()) {
                if !equal(&left, &right, meter)? {
                    return Ok(false);
                }
            }
            true
        }
        (Val::Map(left), Val::Map(right)) if left.size() == right.size() => {
            for (key, left) in left.iter() {
                if !right.get(&key, meter)?.map_or(Ok(false), |right| equal(&left, &right, meter))? {
                    return Ok(false);
                }
            }
            true
        }
        (Val::Type(left), Val::Type(right)) => left == right,
        (Val::Quantity(left), Val::Quantity(right)) => left == right,
        (Val::Url(left), Val::Url(right)) => left == right,
        (Val::Ip(left), Val::Ip(right)) => left == right,
        (Val::Cidr(left), Val::Cidr(right)) => left == right,
        (Val::Semver(left), Val::Semver(right)) => left.cmp_precedence(right).is_eq(),
        _ => match order(left, right, meter) {
            Err(Error::OverBudget) => return Err(Error::OverBudget),
            order => order.is_ok_and(Ordering::is_eq),
        },
    })
}

pub fn order(left: &Val, right: &Val, meter: &Meter) -> Result<Ordering> {
    let whole = |value: &Val| match value {
        Val::Int(number) => Some(i128::from(*number)),
        Val::Uint(number) => Some(i128::from(*number)),
        _ => None,
    };
    let real = |value: &Val| match value {
        Val::Double(number) => Ok(*number),
        _ => whole(value).map(|number| number as f64).ok_or(Error::NoOverload),
    };
    Ok(match (left, right) {
        (Val::Str(left), Val::Str(right)) => {
            meter.charge_bytes(left.len().min(right.len())).map(|()| (**left).cmp(right))?
        }
        (Val::Bytes(left), Val::Bytes(right)) => meter.charge_bytes(left.len()).map(|()| left.cmp(right))?,
        (Val::Bool(left), Val::Bool(right)) => left.cmp(right),
        (Val::Duration(left), Val::Duration(right)) => left.cmp(right),
        (Val::Timestamp(left), Val::Timestamp(right)) => left.cmp(right),
        _ => match whole(left).zip(whole(right)) {
            Some((left, right)) => left.cmp(&right),
            None => {
                real(left)?.partial_cmp(&real(right)?).ok_or_else(|| error("NaN values cannot be ordered"))?
            }
        },
    })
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

pub fn overflow() -> Error {
    error("integer overflow")
}
