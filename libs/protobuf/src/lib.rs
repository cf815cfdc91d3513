//! Edits to a protobuf message that leave every other byte as it was, and [the apiserver's replies](reply) as JSON.

mod json;
pub mod reply;

use std::collections::BTreeSet;

use prost::encoding::{
    DecodeContext, WireType, decode_key, decode_varint, encode_key, encode_varint, skip_field,
};

pub use self::json::Error;

/// `message`, with each length-delimited field at `path` replaced by the values that `change` makes of it: none,
/// one or several. None if the message is malformed.
pub fn edit(message: &[u8], path: &[u32], change: &mut dyn FnMut(&[u8]) -> Vec<Vec<u8>>) -> Option<Vec<u8>> {
    let (&wanted, deeper) = path.split_first()?;
    let mut edited = Vec::with_capacity(message.len());
    let mut rest = message;
    while !rest.is_empty() {
        let field = rest;
        let (number, kind) = decode_key(&mut rest).ok()?;
        if number != wanted || kind != WireType::LengthDelimited {
            skip_field(kind, number, &mut rest, DecodeContext::default()).ok()?;
            edited.extend(&field[..field.len() - rest.len()]);
            continue;
        }
        let length = decode_varint(&mut rest).ok()?.try_into().ok()?;
        let value = rest.split_off(..length)?;
        for value in if deeper.is_empty() { change(value) } else { vec![edit(value, deeper, change)?] } {
            edited.extend(self::field(number, &value));
        }
    }
    Some(edited)
}

/// A length-delimited field, to be appended to a message.
pub fn field(number: u32, value: &[u8]) -> Vec<u8> {
    let mut field = Vec::with_capacity(value.len() + 8);
    encode_key(number, WireType::LengthDelimited, &mut field);
    encode_varint(value.len() as u64, &mut field);
    field.extend(value);
    field
}

/// As [`edit`], for strings. One that is not UTF-8 stays.
pub fn edit_text(
    message: &[u8],
    path: &[u32],
    mut change: impl FnMut(&str) -> Vec<String>,
) -> Option<Vec<u8>> {
    edit(message, path, &mut |value| match str::from_utf8(value) {
        Ok(text) => change(text).into_iter().map(String::into_bytes).collect(),
        Err(_) => vec![value.to_vec()],
    })
}

/// The strings at `path`.
pub fn texts(message: &[u8], path: &[u32]) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    edit_text(message, path, |text| {
        found.insert(text.to_owned());
        Vec::new()
    });
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 1: 150; 2: { 1: "ab", 9: 0xffffffff }; 6: two bytes that are not UTF-8.
    const MESSAGE: &[u8] = b"\x08\x96\x01\x12\x09\x0a\x02ab\x4d\xff\xff\xff\xff\x32\x02\xff\xfe";

    #[test]
    fn only_the_chosen_field_changes() {
        let edited =
            |path, values: &[&str]| edit_text(MESSAGE, path, |_| values.iter().map(|&v| v.into()).collect());
        assert_eq!(
            edited(&[2, 1], &["xyz"]).unwrap(),
            b"\x08\x96\x01\x12\x0a\x0a\x03xyz\x4d\xff\xff\xff\xff\x32\x02\xff\xfe"
        );
        assert_eq!(
            edited(&[2, 1], &[]).unwrap(),
            b"\x08\x96\x01\x12\x05\x4d\xff\xff\xff\xff\x32\x02\xff\xfe"
        );
        for untouched in [&[1][..], &[6], &[7, 1], &[2, 9]] {
            assert_eq!(edited(untouched, &["x"]).unwrap(), MESSAGE, "{untouched:?}");
        }
    }

    #[test]
    fn damage_is_refused_or_carried_but_never_grows() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut refused = 0;
        for _ in 0..20_000 {
            let mut damaged = MESSAGE[..random.usize(1..=MESSAGE.len())].to_vec();
            let position = random.usize(..damaged.len());
            damaged[position] = random.u8(..);
            match edit(&damaged, &[2, 1], &mut |value| vec![value.to_vec()]) {
                Some(edited) => assert!(edited.len() <= damaged.len()),
                None => refused += 1,
            }
        }
        assert!(refused > 0);
    }
}
