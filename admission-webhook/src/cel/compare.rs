//! Equality and order, and the lookups that rest on them.

use std::cmp::Ordering;

use super::value::{List, Map};
use super::{Error, Meter, Result, Val, error};

pub(super) fn equal<'a>(left: &Val<'a>, right: &Val<'a>, meter: &Meter) -> Result<bool> {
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

pub(super) fn order(left: &Val, right: &Val, meter: &Meter) -> Result<Ordering> {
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

impl<'a> List<'a> {
    pub(crate) fn contains(&self, wanted: &Val<'a>, meter: &Meter) -> Result<bool> {
        for item in self.iter() {
            if equal(&item, wanted, meter)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl<'a> Map<'a> {
    pub(crate) fn get(&self, key: &Val<'a>, meter: &Meter) -> Result<Option<Val<'a>>> {
        match (self, key) {
            (Self::Json(entries), Val::Str(key)) => Ok(entries.get(&**key).map(Val::from)),
            (Self::Json(_), _) => Ok(None),
            (Self::Built(entries), _) => {
                for (candidate, value) in entries.iter().rev() {
                    if equal(candidate, key, meter)? {
                        return Ok(Some(value.clone()));
                    }
                }
                Ok(None)
            }
        }
    }
}
