//! Equality and order. Numbers compare by value, whatever their types.

use std::cmp::Ordering;

use super::List;
use crate::error::error;
use crate::{Error, Meter, Result, Val};

impl<'a> Val<'a> {
    pub(crate) fn equals(&self, other: &Self, meter: &Meter) -> Result<bool> {
        match (self, other) {
            (Self::Str(left), Self::Str(right)) => {
                if left.len() == right.len() {
                    meter.charge_bytes(left.len())?;
                }
                Ok(**left == **right)
            }
            (Self::Bytes(left), Self::Bytes(right)) => {
                meter.charge_bytes(left.len().min(right.len()))?;
                Ok(left == right)
            }
            (Self::Null, Self::Null) | (Self::Optional(None), Self::Optional(None)) => Ok(true),
            (Self::Optional(Some(left)), Self::Optional(Some(right))) => left.equals(right, meter),
            (Self::Type(left), Self::Type(right)) => Ok(left == right),
            (Self::Opaque(left), Self::Opaque(right)) => Ok(left.equals(right)),
            (Self::List(left), Self::List(right)) if left.size() == right.size() => {
                all_equal(left.iter().zip(right.iter().map(Some)), meter)
            }
            (Self::Map(left), Self::Map(right)) if left.size() == right.size() => {
                all_equal(left.iter().map(|(key, value)| (value, right.get(&key))), meter)
            }
            (Self::Struct(left), Self::Struct(right)) => {
                let pairs =
                    left.fields.iter().map(|(name, value)| (value.clone(), right.field(name).cloned()));
                Ok(left.name == right.name
                    && left.fields.len() == right.fields.len()
                    && all_equal(pairs, meter)?)
            }
            _ => Ok(self.partial_order(other).flatten() == Some(Ordering::Equal)),
        }
    }

    pub(crate) fn compare(&self, other: &Self) -> Result<Ordering> {
        let order = self.partial_order(other).ok_or(Error::NoOverload)?;
        order.ok_or_else(|| error("NaN values cannot be ordered"))
    }

    /// None for types that have no order, and an inner none for NaN.
    fn partial_order(&self, other: &Self) -> Option<Option<Ordering>> {
        let order = match (self, other) {
            (Self::Int(left), Self::Int(right)) | (Self::Duration(left), Self::Duration(right)) => {
                left.cmp(right)
            }
            (Self::Str(left), Self::Str(right)) => (**left).cmp(right),
            (Self::Bool(left), Self::Bool(right)) => left.cmp(right),
            (Self::Bytes(left), Self::Bytes(right)) => left.cmp(right),
            (Self::Timestamp(left), Self::Timestamp(right)) => left.nanos().cmp(&right.nanos()),
            (Self::Double(_), _) | (_, Self::Double(_)) => {
                return Some(self.as_double()?.partial_cmp(&other.as_double()?));
            }
            _ => self.as_whole_number()?.cmp(&other.as_whole_number()?),
        };
        Some(Some(order))
    }

    pub(crate) fn as_double(&self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(*number as f64),
            Self::Uint(number) => Some(*number as f64),
            Self::Double(number) => Some(*number),
            _ => None,
        }
    }

    pub(crate) fn as_whole_number(&self) -> Option<i128> {
        match self {
            Self::Int(number) => Some((*number).into()),
            Self::Uint(number) => Some((*number).into()),
            Self::Double(number) if number.fract() == 0.0 => Some(*number as i128),
            _ => None,
        }
    }
}

impl<'a> List<'a> {
    pub(crate) fn contains(&self, wanted: &Val<'a>, meter: &Meter) -> Result<bool> {
        Ok(Self::position(self.iter(), wanted, meter)?.is_some())
    }

    pub(crate) fn position(
        items: impl Iterator<Item = Val<'a>>,
        wanted: &Val<'a>,
        meter: &Meter,
    ) -> Result<Option<usize>> {
        for (position, item) in items.enumerate() {
            meter.charge(1)?;
            if wanted.equals(&item, meter)? {
                return Ok(Some(position));
            }
        }
        Ok(None)
    }
}

fn all_equal<'a>(pairs: impl Iterator<Item = (Val<'a>, Option<Val<'a>>)>, meter: &Meter) -> Result<bool> {
    for (left, right) in pairs {
        meter.charge(2)?;
        let Some(right) = right else { return Ok(false) };
        if !left.equals(&right, meter)? {
            return Ok(false);
        }
    }
    Ok(true)
}
