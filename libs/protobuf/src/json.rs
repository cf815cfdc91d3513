//! The chosen fields of a message, written as the apiserver's JSON has them.

use jiff::Timestamp;
use podpath_objects::protobuf::{Fields, Shape};
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the protobuf is malformed")]
    Malformed,
    #[error("an object has a field of a later Kubernetes, with the number {0}")]
    LaterField(u32),
}

impl From<prost::DecodeError> for Error {
    fn from(_: prost::DecodeError) -> Self {
        Self::Malformed
    }
}

impl From<serde_json::Error> for Error {
    fn from(_: serde_json::Error) -> Self {
        Self::Malformed
    }
}

/// One field's value. The half that its wire type does not have is zero or empty, as both are for an absent field.
#[derive(Clone, Copy, Default)]
pub(crate) struct Value<'a> {
    number: u64,
    pub bytes: &'a [u8],
}

/// Takes the next field off `rest`.
pub(crate) fn next<'a>(rest: &mut &'a [u8]) -> Result<(u32, Value<'a>), Error> {
    let (number, kind) = decode_key(rest)?;
    let mut value = Value::default();
    match kind {
        WireType::Varint => value.number = decode_varint(rest)?,
        WireType::LengthDelimited => {
            let length = usize::try_from(decode_varint(rest)?).unwrap_or(usize::MAX);
            value.bytes = rest.split_off(..length).ok_or(Error::Malformed)?;
        }
        _ => skip_field(kind, number, rest, DecodeContext::default())?,
    }
    Ok((number, value))
}

pub(crate) fn find(mut message: &[u8], wanted: u32) -> Result<Value<'_>, Error> {
    while !message.is_empty() {
        let (number, value) = next(&mut message)?;
        if number == wanted {
            return Ok(value);
        }
    }
    Ok(Value::default())
}

/// Writes the members of a JSON object, whose opening brace `json` has already.
pub(crate) fn write_members(json: &mut Vec<u8>, mut message: &[u8], fields: Fields) -> Result<(), Error> {
    let mut previous = None;
    while !message.is_empty() {
        let (number, value) = next(&mut message)?;
        let is_it = |(own, _, shape): &&(u32, &str, Shape)| {
            *own == number || (matches!(shape, Shape::Later) && *own < number)
        };
        let Some(&(_, name, shape)) = fields.iter().find(is_it) else { continue };
        // The items of a list or a map follow one another, each as a field of its own.
        let is_further_item = previous.replace(number) == Some(number);
        match shape {
            // Protobuf has these where JSON leaves the field out.
            Shape::Text | Shape::Time | Shape::Later if value.bytes.is_empty() && value.number == 0 => {}
            Shape::Later => return Err(Error::LaterField(number)),
            Shape::Inline(fields) => write_members(json, value.bytes, fields)?,
            Shape::List(item) => {
                begin_item(json, name, b'[', is_further_item);
                write_value(json, value, *item)?;
                json.push(b']');
            }
            Shape::Map(item) => {
                begin_item(json, name, b'{', is_further_item);
                write_value(json, find(value.bytes, 1)?, Shape::Text)?;
                json.push(b':');
                write_value(json, find(value.bytes, 2)?, *item)?;
                json.push(b'}');
            }
            _ => {
                write_name(json, name);
                write_value(json, value, shape)?;
            }
        }
    }
    Ok(())
}

pub(crate) fn write_name(json: &mut Vec<u8>, name: &str) {
    if json.last() != Some(&b'{') {
        json.push(b',');
    }
    json.push(b'"');
    json.extend_from_slice(name.as_bytes());
    json.extend_from_slice(b"\":");
}

/// A further item takes the place of the closing bracket.
fn begin_item(json: &mut Vec<u8>, name: &str, bracket: u8, is_further: bool) {
    if is_further {
        json.pop();
        json.push(b',');
    } else {
        write_name(json, name);
        json.push(bracket);
    }
}

pub(crate) fn write_value(json: &mut Vec<u8>, value: Value, shape: Shape) -> Result<(), Error> {
    match shape {
        Shape::Text => serde_json::to_writer(json, &String::from_utf8_lossy(value.bytes))?,
        Shape::Number => serde_json::to_writer(json, &value.number.cast_signed())?,
        Shape::Bool => serde_json::to_writer(json, &(value.number != 0))?,
        Shape::Quantity => write_value(json, find(value.bytes, 1)?, Shape::Text)?,
        Shape::Time => {
            let second = find(value.bytes, 1)?.number.cast_signed();
            serde_json::to_writer(json, &Timestamp::from_second(second).unwrap_or(Timestamp::MAX))?;
        }
        Shape::Message(fields) => {
            json.push(b'{');
            write_members(json, value.bytes, fields)?;
            json.push(b'}');
        }
        Shape::Inline(_) | Shape::List(_) | Shape::Map(_) | Shape::Later => return Err(Error::Malformed),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use podpath_objects::protobuf::Shape::{
        Bool, Inline, Later, List, Map, Message, Number, Quantity, Text, Time,
    };

    use super::*;
    use crate::field;

    const FIELDS: Fields = &[
        (1, "text", Text),
        (2, "number", Number),
        (3, "bool", Bool),
        (4, "time", Time),
        (5, "list", List(&Text)),
        (6, "map", Map(&Quantity)),
        (7, "", Inline(&[(1, "inner", Message(&[(1, "text", Text)]))])),
        (10, "", Later),
    ];

    fn as_json(message: &[u8]) -> Result<String, Error> {
        let mut json = Vec::new();
        write_value(&mut json, Value { number: 0, bytes: message }, Message(FIELDS))?;
        Ok(String::from_utf8(json).unwrap())
    }

    fn cases() -> Vec<(Vec<u8>, Result<&'static str, Error>)> {
        let entry =
            |key: &[u8], amount: &[u8]| field(6, &[field(1, key), field(2, &field(1, amount))].concat());
        let negative = [&b"\x10"[..], &[0xff; 9], b"\x01"].concat();
        vec![
            (field(1, b"a\"\n\xff"), Ok("{\"text\":\"a\\\"\\n\u{fffd}\"}")),
            ([field(1, b""), field(4, b""), field(9, b"skipped")].concat(), Ok("{}")),
            ([&negative[..], b"\x18\x00"].concat(), Ok(r#"{"number":-1,"bool":false}"#)),
            (field(4, b"\x08\x3c\x10\x00"), Ok(r#"{"time":"1970-01-01T00:01:00Z"}"#)),
            (field(4, b"\x08\xff\xff\xff\xff\xff\x7f"), Ok(r#"{"time":"9999-12-30T22:00:00.999999999Z"}"#)),
            ([field(5, b"a"), field(5, b"")].concat(), Ok(r#"{"list":["a",""]}"#)),
            ([entry(b"a", b"1"), entry(b"b", b"2m")].concat(), Ok(r#"{"map":{"a":"1","b":"2m"}}"#)),
            ([field(1, b"{"), field(7, &field(1, b""))].concat(), Ok(r#"{"text":"{","inner":{}}"#)),
            ([&field(10, b"")[..], b"\x58\x00"].concat(), Ok("{}")),
            (field(12, b"a"), Err(Error::LaterField(12))),
            (b"\x50\x01".into(), Err(Error::LaterField(10))),
            (b"\x0a\x05a".into(), Err(Error::Malformed)),
        ]
    }

    #[test]
    fn each_shape_is_written_as_the_apiserver_would() {
        for (message, expected) in cases() {
            assert_eq!(as_json(&message), expected.map(String::from), "{message:?}");
        }
    }

    #[test]
    fn damage_is_refused_or_gives_json() {
        let whole: Vec<u8> =
            cases().into_iter().filter(|(_, json)| json.is_ok()).flat_map(|(it, _)| it).collect();
        let mut random = fastrand::Rng::with_seed(1);
        let mut written = 0;
        for _ in 0..20_000 {
            let mut damaged = whole.clone();
            damaged[random.usize(..whole.len())] = random.u8(..);
            if let Ok(json) = as_json(&damaged) {
                serde_json::from_str::<serde_json::Value>(&json).expect(&json);
                written += 1;
            }
        }
        assert!((1..20_000).contains(&written));
    }
}
