//! Quantities of any size. Kubernetes holds one in 64 bits where that is easy, and some answers depend on whether it did.

use std::cmp::Ordering;

use num_bigint::{BigInt, Sign};

use super::{decimal, digits, signed};
use crate::error::error;
use crate::{Meter, Result};

const NANO: i64 = -9;
const MALFORMED: &str =
    "quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'";

/// `digits` times ten to the `power`.
#[derive(Clone, Debug)]
pub struct Quantity {
    digits: BigInt,
    power: i64,
    is_compact: bool,
}

enum Suffix {
    PowerOfTen(i64),
    PowerOfTwo(u32),
}

impl From<i64> for Quantity {
    fn from(number: i64) -> Self {
        Self { digits: number.into(), power: 0, is_compact: true }
    }
}

impl Quantity {
    pub(crate) fn parse(text: &str, meter: &Meter) -> Result<Self> {
        let (is_negative, unsigned) = signed(text);
        let (whole, fraction, suffix) = decimal(unsigned);
        let after_letters = suffix.trim_start_matches(|letter| "eEinumkKMGTP".contains(letter));
        if text.is_empty() || !digits(signed(after_letters).1).1.is_empty() {
            return Err(error(MALFORMED));
        }
        let suffix = Suffix::parse(suffix).ok_or_else(|| error("unable to parse quantity's suffix"))?;
        charge_digits((whole.len() + fraction.len()) as u64, meter)?;
        let written: BigInt = format!("0{whole}{fraction}").parse().map_err(error)?;
        let length = whole.trim_start_matches('0').len().max(1) + fraction.len();
        let point = fraction.len() as i64;

        let mut quantity = match suffix {
            Suffix::PowerOfTen(power) => Self {
                digits: written,
                power: power - point,
                is_compact: length <= 18 && power - point >= NANO,
            },
            Suffix::PowerOfTwo(bits) => {
                let digits = written << bits;
                let is_compact = point == 0 && length + bits as usize * 3 / 10 <= 14 && digits.bits() < 64;
                Self { digits, power: -point, is_compact }
            }
        };
        if !quantity.is_compact {
            if whole.is_empty() && fraction.is_empty() {
                return Err(error("unable to parse numeric part of quantity"));
            }
            quantity = quantity.in_nanos(meter)?;
            if matches!(suffix, Suffix::PowerOfTwo(_)) && quantity.compare(&i64::MAX.into()).is_gt() {
                quantity = Self { is_compact: false, ..i64::MAX.into() };
            }
        }
        Ok(if is_negative { quantity.negated() } else { quantity })
    }

    /// Anything finer rounds up.
    fn in_nanos(self, meter: &Meter) -> Result<Self> {
        if self.is_zero() {
            return Ok(self);
        }
        let gap = self.power.abs_diff(NANO);
        charge_digits(gap, meter)?;
        let factor = ten_to(gap);
        let digits =
            if self.power >= NANO { self.digits * factor } else { (self.digits + &factor - 1) / factor };
        Ok(Self { digits, power: NANO, ..self })
    }

    fn is_zero(&self) -> bool {
        self.digits.sign() == Sign::NoSign
    }

    pub(crate) fn negated(self) -> Self {
        Self { digits: -self.digits, ..self }
    }

    /// Its digits, were its power the lower `power`.
    fn digits_at(&self, power: i64) -> BigInt {
        &self.digits * ten_to(self.power.abs_diff(power))
    }

    pub(crate) fn compare(&self, other: &Self) -> Ordering {
        let by_sign = self.digits.sign().cmp(&other.digits.sign());
        if by_sign.is_ne() || self.is_zero() {
            return by_sign;
        }
        // Powers that are far apart decide, with no need to write out the zeroes between them.
        if self.power.abs_diff(other.power) > self.digits.bits().max(other.digits.bits()) {
            let by_size = self.power.cmp(&other.power);
            return if self.digits.sign() == Sign::Minus { by_size.reverse() } else { by_size };
        }
        let power = self.power.min(other.power);
        self.digits_at(power).cmp(&other.digits_at(power))
    }

    pub(crate) fn plus(&self, other: &Self, meter: &Meter) -> Result<Self> {
        let both_compact = self.is_compact && other.is_compact;
        if both_compact && other.is_zero() {
            return Ok(self.clone());
        }
        if both_compact && self.is_zero() {
            return Ok(other.clone());
        }
        charge_digits(
            self.power.abs_diff(other.power) + self.digits.bits().max(other.digits.bits()) / 3,
            meter,
        )?;
        let power = self.power.min(other.power);
        let left = self.digits_at(power);
        let right = other.digits_at(power);
        let sum = &left + &right;
        let is_compact =
            both_compact && [&left, &right, &sum].iter().all(|digits| i64::try_from(*digits).is_ok());
        Ok(Self { digits: sum, power, is_compact })
    }

    /// None for `1000m` too: Kubernetes does not look at the digits of a quantity that has a fraction's form.
    pub(crate) fn as_integer(&self) -> Option<i64> {
        if !self.is_compact || self.power < 0 {
            return None;
        }
        if self.is_zero() {
            return Some(0);
        }
        i64::try_from(&self.digits).ok()?.checked_mul(10i64.checked_pow(self.power.try_into().ok()?)?)
    }

    /// With the roundings of Go's table of powers.
    pub(crate) fn approximately(&self) -> f64 {
        let exactly = |text: String| text.parse().unwrap_or(f64::NAN);
        let digits = match i64::try_from(&self.digits) {
            Ok(small) => small as f64,
            Err(_) if self.digits.bits() > 1100 => f64::INFINITY * f64::from(self.digits.sign() as i8 - 1),
            Err(_) => exactly(self.digits.to_string()),
        };
        if self.power == 0 {
            return digits;
        }
        let coarse = exactly(format!("1e{}", self.power / 32 * 32));
        let fine = exactly(format!("1e{}", self.power.abs() % 32));
        digits * if self.power > 0 { coarse * fine } else { coarse / fine }
    }
}

impl Suffix {
    fn parse(text: &str) -> Option<Self> {
        let decimal =
            ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().position(|known| *known == text);
        let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|known| *known == text);
        Some(match (decimal, binary) {
            (Some(position), _) => Self::PowerOfTen(3 * position as i64 + NANO),
            (_, Some(position)) => Self::PowerOfTwo(10 * (position as u32 + 1)),
            // Kubernetes keeps the low 32 bits.
            _ => Self::PowerOfTen((text.strip_prefix(['e', 'E'])?.parse::<i64>().ok()? as i32).into()),
        })
    }
}

/// The caller has paid for `power`, or has as many digits in hand.
fn ten_to(power: u64) -> BigInt {
    BigInt::from(10).pow(power as u32)
}

/// Work on long numbers is quadratic.
fn charge_digits(count: u64, meter: &Meter) -> Result<()> {
    meter.charge(usize::try_from(count.saturating_mul(1 + count / 1024)).unwrap_or(usize::MAX))
}
