//! Protobuf's well-known types, each of which stands for a plain value.

use super::{Context, Library, Overload, overloads};
use crate::Type::{Bool, Bytes, Double, Duration, Dyn, Int, String, Uint};
use crate::error::error;
use crate::go::duration::SECOND;
use crate::go::timestamp::Timestamp;
use crate::{Error, Result, Type, Val};

/// No expression can spell this name.
const UNWRAP: &str = "@unwrap";

pub(super) fn declare(library: &mut Library) {
    library.function(UNWRAP, &[Dyn], Dyn, unwrap).priced(|_| 0);
}

pub(crate) fn unwrapping() -> Vec<&'static Overload> {
    overloads(UNWRAP).iter().collect()
}

/// A message's fields, and the type of what it stands for.
pub(crate) fn message(name: &str) -> Option<(Type, Type)> {
    let list = || Type::list(Dyn);
    let map = || Type::map(String, Dyn);
    let (fields, stands_for) = match name {
        "BoolValue" => (vec![("value", Bool)], Bool),
        "BytesValue" => (vec![("value", Bytes)], Bytes),
        "StringValue" => (vec![("value", String)], String),
        "Int32Value" | "Int64Value" => (vec![("value", Int)], Int),
        "UInt32Value" | "UInt64Value" => (vec![("value", Uint)], Uint),
        "FloatValue" | "DoubleValue" => (vec![("value", Double)], Double),
        "Duration" => (vec![("seconds", Int), ("nanos", Int)], Duration),
        "Timestamp" => (vec![("seconds", Int), ("nanos", Int)], Type::Timestamp),
        "ListValue" => (vec![("values", list())], list()),
        "Struct" => (vec![("fields", map())], map()),
        "Value" => {
            let scalars = [
                ("null_value", Int),
                ("number_value", Double),
                ("string_value", String),
                ("bool_value", Bool),
            ];
            ([&scalars[..], &[("struct_value", map()), ("list_value", list())]].concat(), Dyn)
        }
        _ => return None,
    };
    Some((Type::with_fields(name, fields), stands_for))
}

fn unwrap<'a>(arguments: &[Val<'a>], _: &Context) -> Result<Val<'a>> {
    let Val::Struct(message) = &arguments[0] else { return Err(Error::NoOverload) };
    let number = |field| message.field(field).map_or(Ok(0), Val::as_int);
    let nanos = || Ok(i128::from(number("seconds")?) * i128::from(SECOND) + i128::from(number("nanos")?));
    let overflow = || error("integer overflow");
    Ok(match (message.name, message.fields.last().cloned()) {
        ("Duration", _) => Val::Duration(nanos()?.try_into().map_err(|_| overflow())?),
        ("Timestamp", _) => Val::Timestamp(Timestamp::from_seconds(0).plus(nanos()?)?),
        ("Value", None | Some(("null_value", _))) => Val::Null,
        ("Int32Value", Some((_, Val::Int(number)))) if i32::try_from(number).is_err() => {
            return Err(overflow());
        }
        ("UInt32Value", Some((_, Val::Uint(number)))) if u32::try_from(number).is_err() => {
            return Err(overflow());
        }
        ("FloatValue", Some((_, Val::Double(number)))) => Val::Double((number as f32).into()),
        (_, Some((_, value))) => value,
        ("BoolValue", None) => false.into(),
        ("BytesValue", None) => Val::Bytes([].into()),
        ("StringValue", None) => "".into(),
        ("Int32Value" | "Int64Value", None) => Val::Int(0),
        ("UInt32Value" | "UInt64Value", None) => Val::Uint(0),
        ("ListValue", None) => Val::list([]),
        ("Struct", None) => Val::map([]),
        (_, None) => Val::Double(0.0),
    })
}
