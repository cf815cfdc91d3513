//! What the apiserver charges for an evaluation. Where its price is in doubt, ours is the lower one, so that we
//! never refuse what it accepts.

use crate::Val;

/// The most that one expression may cost.
pub(crate) const LIMIT: u64 = 1_000_000;
pub(crate) const LIST_LITERAL: u64 = 10;
pub(crate) const MAP_LITERAL: u64 = 30;
pub(crate) const STRUCT_LITERAL: u64 = 40;
pub(crate) const ACCESS_CHECK: u64 = 350_000;

/// The price of a call, from its arguments.
pub(crate) type Price = fn(&[Val]) -> u64;

/// Letters, bytes or elements; 1 for anything else.
pub(crate) fn size(value: &Val) -> u64 {
    value.size().unwrap_or(1) as u64
}

/// Reading is priced by the ten.
pub(crate) fn tenth(size: u64) -> u64 {
    size.div_ceil(10)
}

pub(crate) fn unit(_: &[Val]) -> u64 {
    1
}

pub(crate) fn reads_first(arguments: &[Val]) -> u64 {
    tenth(size(&arguments[0]))
}

pub(crate) fn rewrites_first(arguments: &[Val]) -> u64 {
    tenth(2 * size(&arguments[0]))
}

pub(crate) fn reads_the_shorter(left: &Val, right: &Val) -> u64 {
    match (left, right) {
        // Counting letters is linear, and the longer may be huge.
        (Val::Str(left), Val::Str(right)) => {
            let (shorter, longer) = if left.len() <= right.len() { (left, right) } else { (right, left) };
            let letters = if shorter.is_ascii() { shorter.len() } else { shorter.chars().count() };
            if letters <= 10 {
                return u64::from(letters > 0);
            }
            tenth(longer.chars().take(letters).count() as u64)
        }
        (Val::Str(text), other) | (other, Val::Str(text)) => {
            tenth(text.chars().take(size(other) as usize).count() as u64)
        }
        (Val::Optional(Some(inner)), other) | (other, Val::Optional(Some(inner))) => {
            reads_the_shorter(inner, other)
        }
        _ => tenth(size(left).min(size(right))),
    }
}

/// One for each element of a list, and text by the whole ten.
pub(crate) fn traverses_first(arguments: &[Val]) -> u64 {
    let shallow = |value: &Val| match value {
        Val::Str(text) => text.len() as u64 / 10,
        Val::Bytes(bytes) => bytes.len() as u64 / 10,
        Val::List(_) | Val::Map(_) => 0,
        _ => 1,
    };
    match &arguments[0] {
        // Only doubling makes a list this long, and walking it here would not be metered.
        Val::List(list) if list.size() as u64 > 10 * LIMIT => list.size() as u64,
        Val::List(list) => list.iter().map(|item| shallow(&item)).sum(),
        other => shallow(other),
    }
}
