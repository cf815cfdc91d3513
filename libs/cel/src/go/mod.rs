//! Values as the apiserver reads and writes them, which is by Go's rules.

pub(crate) mod duration;
pub(crate) mod number;
pub(crate) mod quantity;
pub(crate) mod quote;
pub(crate) mod timestamp;
pub(crate) mod url;

/// The digits that `text` starts with, and the rest.
pub(crate) fn digits(text: &str) -> (&str, &str) {
    text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()))
}

/// Whether `text` starts with a minus, and what follows its sign.
fn signed(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text))
}

/// The digits before and after a point, and the rest.
fn decimal(text: &str) -> (&str, &str, &str) {
    let (whole, rest) = digits(text);
    let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), digits);
    (whole, fraction, rest)
}
