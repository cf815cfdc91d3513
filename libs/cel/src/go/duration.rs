//! Durations such as `1h30m`, in nanoseconds.

use super::{decimal, signed};

pub(crate) const MILLISECOND: i64 = 1_000_000;
pub(crate) const SECOND: i64 = 1000 * MILLISECOND;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;

pub(crate) fn parse(text: &str) -> Option<i64> {
    let (is_negative, mut rest) = signed(text);
    if rest == "0" {
        return Some(0);
    }
    let mut total = 0i128;
    loop {
        let (whole, fraction, after) = decimal(rest);
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let end = after.find(|letter: char| letter == '.' || letter.is_ascii_digit()).unwrap_or(after.len());
        total = total.checked_add(nanos(whole, fraction, unit(&after[..end])?)?)?;
        rest = &after[end..];
        if rest.is_empty() {
            return i64::try_from(if is_negative { -total } else { total }).ok();
        }
    }
}

fn unit(name: &str) -> Option<i64> {
    match name {
        "ns" => Some(1),
        "us" | "\u{b5}s" | "\u{3bc}s" => Some(1000),
        "ms" => Some(MILLISECOND),
        "s" => Some(SECOND),
        "m" => Some(MINUTE),
        "h" => Some(HOUR),
        _ => None,
    }
}

/// The fraction goes through floating point, as in Go.
fn nanos(whole: &str, fraction: &str, unit: i64) -> Option<i128> {
    let number = |digits: &str| if digits.is_empty() { Some(0) } else { digits.parse::<u64>().ok() };
    let fraction = &fraction[..fraction.len().min(18)];
    let part = number(fraction)? as f64 * (unit as f64 / 10f64.powi(fraction.len() as i32));
    Some(i128::from(number(whole)?) * i128::from(unit) + part as i128)
}

pub(crate) fn format(nanos: i64) -> String {
    format!("{}s", (nanos / SECOND) as f64 + (nanos % SECOND) as f64 / 1e9)
}
