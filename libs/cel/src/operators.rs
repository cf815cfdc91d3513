//! The binary operators. They go by their operands' values, whatever types the compiler saw.

use crate::error::error;
use crate::value::Opaque;
use crate::{Error, Meter, Result, Val, cost};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    /// `in` a constant list, which the apiserver makes into a set.
    InConstants,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operator {
    pub(crate) fn apply<'a>(self, left: &Val<'a>, right: &Val<'a>, meter: &Meter) -> Result<Val<'a>> {
        let truth = match self {
            Self::Equal if is_incomparable(left, right) => return Err(Error::NoOverload),
            Self::Equal => left.equals(right, meter)?,
            Self::NotEqual => !left.equals(right, meter)?,
            Self::Less => left.compare(right)?.is_lt(),
            Self::LessOrEqual => left.compare(right)?.is_le(),
            Self::Greater => left.compare(right)?.is_gt(),
            Self::GreaterOrEqual => left.compare(right)?.is_ge(),
            Self::In | Self::InConstants => match right {
                Val::List(list) => list.contains(left, meter)?,
                Val::Map(map) => map.contains(left),
                _ => return Err(Error::NoOverload),
            },
            _ => return self.arithmetic(left, right, meter),
        };
        Ok(truth.into())
    }

    /// `is_typed` says that the compiler found one overload. Without that the apiserver charges as for numbers.
    pub(crate) fn cost(self, left: &Val, right: &Val, is_typed: bool) -> u64 {
        match (self, left, right) {
            (Self::Equal | Self::NotEqual, ..) => cost::reads_the_shorter(left, right),
            (Self::InConstants, ..) => 0,
            _ if !is_typed => 1,
            (Self::In, _, Val::List(list)) => list.size() as u64,
            (Self::In, ..) => 1,
            (Self::Add, Val::Str(_) | Val::Bytes(_), _) => cost::tenth(cost::size(left) + cost::size(right)),
            (_, Val::Str(_) | Val::Bytes(_), _) => cost::reads_the_shorter(left, right),
            _ => 1,
        }
    }

    fn arithmetic<'a>(self, left: &Val<'a>, right: &Val<'a>, meter: &Meter) -> Result<Val<'a>> {
        let overflow = || error("integer overflow");
        match (self, left, right) {
            (_, Val::Int(left), Val::Int(right)) => {
                // The remainder is 0, but the division on the way overflows.
                if self == Self::Remainder && (*left, *right) == (i64::MIN, -1) {
                    return Err(overflow());
                }
                let exact = self.on_integers((*left).into(), (*right).into())?;
                exact.try_into().map(Val::Int).map_err(|_| overflow())
            }
            (_, Val::Uint(left), Val::Uint(right)) => {
                let exact = self.on_integers((*left).into(), (*right).into())?;
                exact.try_into().map(Val::Uint).map_err(|_| error("unsigned integer overflow"))
            }
            (Self::Add, Val::Double(left), Val::Double(right)) => Ok(Val::Double(left + right)),
            (Self::Subtract, Val::Double(left), Val::Double(right)) => Ok(Val::Double(left - right)),
            (Self::Multiply, Val::Double(left), Val::Double(right)) => Ok(Val::Double(left * right)),
            (Self::Divide, Val::Double(left), Val::Double(right)) => Ok(Val::Double(left / right)),
            (Self::Add, Val::Str(left), Val::Str(right)) => {
                meter.charge(left.len() + right.len())?;
                Ok([&**left, &**right].concat().into())
            }
            (Self::Add, Val::Bytes(left), Val::Bytes(right)) => {
                meter.charge(left.len() + right.len())?;
                Ok(Val::Bytes([&**left, &**right].concat().into()))
            }
            (Self::Add, Val::List(left), Val::List(right)) => left.join(right).map(Val::List),
            (Self::Add | Self::Subtract, Val::Duration(left), Val::Duration(right)) => {
                let exact = self.on_integers((*left).into(), (*right).into())?;
                exact.try_into().map(Val::Duration).map_err(|_| overflow())
            }
            (Self::Add, Val::Timestamp(time), Val::Duration(nanos))
            | (Self::Add, Val::Duration(nanos), Val::Timestamp(time)) => {
                time.plus((*nanos).into()).map(Val::Timestamp)
            }
            (Self::Subtract, Val::Timestamp(time), Val::Duration(nanos)) => {
                let back = nanos.checked_neg().ok_or_else(overflow)?;
                time.plus(back.into()).map(Val::Timestamp)
            }
            (Self::Subtract, Val::Timestamp(left), Val::Timestamp(right)) => {
                (left.nanos() - right.nanos()).try_into().map(Val::Duration).map_err(|_| overflow())
            }
            _ => Err(Error::NoOverload),
        }
    }

    fn on_integers(self, left: i128, right: i128) -> Result<i128> {
        match self {
            Self::Add => Ok(left + right),
            Self::Subtract => Ok(left - right),
            Self::Multiply => Ok(left.saturating_mul(right)),
            Self::Divide => left.checked_div(right).ok_or_else(|| error("division by zero")),
            _ => left.checked_rem(right).ok_or_else(|| error("modulus by zero")),
        }
    }
}

/// The values of Kubernetes' libraries can be held only against their like, or null.
fn is_incomparable(left: &Val, right: &Val) -> bool {
    match (left, right) {
        (Val::Opaque(_), Val::Null) => false,
        (Val::Opaque(_), Val::Opaque(other)) if matches!(**other, Opaque::Sum(_)) => true,
        (Val::Opaque(_), _) => left.type_name() != right.type_name(),
        _ => false,
    }
}
