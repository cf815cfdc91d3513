//! Resource quantities, exactly: no floating point.

use std::str::FromStr;

use serde::{Deserialize, Deserializer, de};

const NANOS: i128 = 1_000_000_000;

/// A `resource.Quantity`, in billionths. As in Kubernetes, anything finer rounds up. Magnitudes are capped
/// at `i64::MAX` units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(i128);

/// Text that is not a quantity.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a quantity such as 100m, 1.5 or 2Gi")]
pub struct InvalidQuantity(String);

impl Quantity {
    const MAX: i128 = i64::MAX as i128 * NANOS;

    /// Whole units, rounded up: bytes, pods, devices.
    pub fn units(self) -> i64 {
        self.in_steps_of(NANOS)
    }

    /// Thousandths, rounded up: millicores.
    pub fn millis(self) -> i64 {
        self.in_steps_of(NANOS / 1000)
    }

    /// Billionths, exactly.
    pub fn nanos(self) -> i128 {
        self.0
    }

    /// `count` times as much.
    pub fn times(self, count: usize) -> Self {
        Self(self.0.saturating_mul(count as i128).clamp(-Self::MAX, Self::MAX))
    }

    fn in_steps_of(self, step: i128) -> i64 {
        let steps = self.0.unsigned_abs().div_ceil(step.unsigned_abs());
        i64::try_from(steps).unwrap_or(i64::MAX) * self.0.signum() as i64
    }

    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return None;
        }
        let (power_of_two, power_of_ten) = scale(suffix)?;
        let mut exponent = i64::from(power_of_ten) + 9 - i64::try_from(fraction.len()).ok()?;

        // Twenty digits times 2^60 still fit in 128 bits. Digits past the room only round up.
        let room = if power_of_two == 0 { 10u128.pow(37) } else { 10u128.pow(19) };
        let mut digits = 0u128;
        let mut inexact = false;
        for digit in whole.bytes().chain(fraction.bytes()).map(|byte| u128::from(byte - b'0')) {
            if digits < room {
                digits = digits * 10 + digit;
            } else {
                inexact |= digit != 0;
                exponent += 1;
            }
        }
        let digits = (digits + u128::from(inexact)) << power_of_two;
        let factor = u32::try_from(exponent.abs()).ok().and_then(|power| 10u128.checked_pow(power));
        let nanos = match (exponent >= 0, factor) {
            (true, factor) => digits.saturating_mul(factor.unwrap_or(u128::MAX)),
            (false, factor) => digits.div_ceil(factor.unwrap_or(u128::MAX)),
        };
        let nanos = i128::try_from(nanos).unwrap_or(i128::MAX).min(Self::MAX);
        Some(Self(if text.starts_with('-') { -nanos } else { nanos }))
    }
}

/// A suffix, as a power of two and a power of ten.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some(position) = DECIMAL.iter().position(|known| *known == suffix) {
        return Some((0, 3 * position as i32 - 9));
    }
    if let Some(position) = BINARY.iter().position(|known| *known == suffix) {
        return Some((10 * (position as u32 + 1), 0));
    }
    Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
}

impl FromStr for Quantity {
    type Err = InvalidQuantity;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text).ok_or_else(|| InvalidQuantity(text.to_owned()))
    }
}

impl std::ops::Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0).clamp(-Self::MAX, Self::MAX))
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// The apiserver sends text, and people also write `cpu: 0.5`.
        struct TextOrNumber;

        impl de::Visitor<'_> for TextOrNumber {
            type Value = Quantity;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a quantity such as 100m, 1.5 or 2Gi")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
                text.parse().map_err(E::custom)
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }
        }

        deserializer.deserialize_any(TextOrNumber)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_notation() {
        for (text, units, millis) in [
            ("0", 0, 0),
            ("100m", 1, 100),
            ("+1.5", 2, 1500),
            ("-1.5", -2, -1500),
            (".5", 1, 500),
            ("5.", 5, 5000),
            ("1n", 1, 1),
            ("1e-400", 1, 1),
            ("0e400", 0, 0),
            ("12e2", 1200, 1_200_000),
            ("1k", 1000, 1_000_000),
            ("1.5Gi", 1_610_612_736, 1_610_612_736_000),
            ("1E", 1_000_000_000_000_000_000, i64::MAX),
            ("9007199254740993", 9_007_199_254_740_993, 9_007_199_254_740_993_000),
            ("1.0000000000000000000000000000000000000000001", 2, 1001),
            ("99999999999999999999999999Ei", i64::MAX, i64::MAX),
            ("1e400", i64::MAX, i64::MAX),
        ] {
            let quantity: Quantity = text.parse().unwrap();
            assert_eq!((quantity.units(), quantity.millis()), (units, millis), "{text}");
        }
    }

    #[test]
    fn compares_by_value_and_rounds_a_sum_once() {
        assert_eq!("1Gi".parse::<Quantity>(), "1073741824".parse());
        let half: Quantity = "500u".parse().unwrap();
        assert_eq!((half + half).millis(), 1);
    }

    #[test]
    fn refuses_other_text() {
        for text in ["", ".", "-", "1.2.3", "1K", "1mi", "1 Gi", "Gi", "1e", "1e1.5", "--1", "１"] {
            assert_eq!(text.parse::<Quantity>(), Err(InvalidQuantity(text.to_owned())));
        }
    }
}
