//! Floating-point numbers as text.

use super::signed;

/// `%g`: the fewest digits that tell it apart, with an exponent if it is large or small.
pub(crate) fn shortest(number: f64) -> String {
    if number.is_infinite() {
        return if number > 0.0 { "+Inf" } else { "-Inf" }.to_owned();
    }
    let scientific = format!("{number:e}");
    let parts =
        scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)));
    match parts {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        _ => number.to_string(),
    }
}

pub(crate) fn parse_float(text: &str) -> Option<f64> {
    let (is_negative, unsigned) = signed(text);
    let lower = unsigned.to_ascii_lowercase();
    let size = match lower.strip_prefix("0x") {
        _ if lower == "nan" => return (unsigned == text).then_some(f64::NAN),
        _ if lower == "inf" || lower == "infinity" => f64::INFINITY,
        _ if lower.starts_with(['+', '-']) => return None,
        Some(hex) => hexadecimal(hex).filter(|size| size.is_finite())?,
        None => without_underscores(&lower, 10)?.parse().ok().filter(|size: &f64| size.is_finite())?,
    };
    Some(if is_negative { -size } else { size })
}

/// An underscore may stand between two digits.
fn without_underscores(text: &str, radix: u32) -> Option<String> {
    let is_digit = |letter: char| letter.is_digit(radix);
    let is_placed =
        |(byte, _): (usize, &str)| text[..byte].ends_with(is_digit) && text[byte + 1..].starts_with(is_digit);
    text.match_indices('_').all(is_placed).then(|| text.replace('_', ""))
}

/// Such as `1.8p3`, after its `0x`.
fn hexadecimal(text: &str) -> Option<f64> {
    let text = without_underscores(&format!("0{text}"), 16)?;
    let (digits, power) = text[1..].split_once('p')?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mantissa =
        u128::from_str_radix(&format!("{whole}{fraction}"), 16).ok().filter(|_| !digits.contains('+'))?;
    let power = power.parse::<i32>().ok()?.saturating_sub(4 * fraction.len() as i32);
    Some(mantissa as f64 * 2f64.powi(power / 2) * 2f64.powi(power - power / 2))
}
