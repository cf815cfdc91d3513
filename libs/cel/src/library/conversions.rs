//! Conversions between CEL's own types.

use super::{A, Context, Library, Run};
use crate::Type::{Bool, Bytes, Double, Duration, Dyn, Int, Timestamp, Uint};
use crate::error::error;
use crate::go::{duration, number, timestamp};
use crate::{Error, Result, Type, Val, cost};

pub(super) fn declare(library: &mut Library) {
    library.function("dyn", &[A], Dyn, |arguments, _| Ok(arguments[0].clone()));
    library
        .function("type", &[A], Type::Meta(A.into()), |arguments, _| Ok(Val::Type(arguments[0].type_name())));
    let conversions: [(_, _, &[Type], Run); 8] = [
        ("bool", Bool, &[Bool, Type::String], to_bool),
        ("bytes", Bytes, &[Bytes, Type::String], to_bytes),
        ("double", Double, &[Double, Int, Type::String, Uint], to_double),
        ("duration", Duration, &[Duration, Type::String], to_duration),
        ("int", Int, &[Int, Double, Duration, Type::String, Timestamp, Uint], to_int),
        (
            "string",
            Type::String,
            &[Type::String, Bool, Bytes, Double, Duration, Int, Timestamp, Uint],
            to_string,
        ),
        ("timestamp", Timestamp, &[Timestamp, Int, Type::String], to_timestamp),
        ("uint", Uint, &[Uint, Double, Int, Type::String], to_uint),
    ];
    for (name, to, sources, run) in conversions {
        for from in sources {
            let overload = library.function(name, std::slice::from_ref(from), to.clone(), run);
            if matches!((from, &to), (Type::String, Bytes) | (Bytes, Type::String)) {
                overload.standard().priced(cost::reads_first);
            }
        }
    }
}

fn inconvertible(value: &Val, to: &Type) -> Error {
    error(format!("type conversion error from '{}' to '{to}'", value.type_name()))
}

fn to_bool<'a>(arguments: &[Val<'a>], _: &Context) -> Result<Val<'a>> {
    let Val::Str(text) = &arguments[0] else { return Ok(arguments[0].clone()) };
    match &**text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true.into()),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false.into()),
        _ => Err(inconvertible(&arguments[0], &Bool)),
    }
}

fn to_bytes<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    let Val::Str(text) = &arguments[0] else { return Ok(arguments[0].clone()) };
    context.meter.charge(text.len())?;
    Ok(Val::Bytes(text.as_bytes().into()))
}

fn to_double<'a>(arguments: &[Val<'a>], _: &Context) -> Result<Val<'a>> {
    let converted = match &arguments[0] {
        Val::Str(text) => number::parse_float(text),
        other => other.as_double(),
    };
    converted.map(Val::Double).ok_or_else(|| inconvertible(&arguments[0], &Double))
}

fn to_duration<'a>(arguments: &[Val<'a>], _: &Context) -> Result<Val<'a>> {
    let Val::Str(text) = &arguments[0] else { return Ok(arguments[0].clone()) };
    duration::parse(text).map(Val::Duration).ok_or_else(|| inconvertible(&arguments[0], &Duration))
}

fn to_timestamp<'a>(arguments: &[Val<'a>], _: &Context) -> Result<Val<'a>> {
    let time = match &arguments[0] {
        Val::Int(seconds) => timestamp::Timestamp::from_seconds(*seconds),
        Val::Str(text) => timestamp::parse(text).ok_or_else(|| inconvertible(&arguments[0], &Timestamp))?,
        same => return Ok(same.clone()),
    };
    time.in_range().map(Val::Timestamp)
}

fn to_int<'a>(arguments: &[Val<'a>], _: &Context) -> Result<Val<'a>> {
    let converted = match &arguments[0] {
        Val::Str(text) => Some(text.parse().map_err(|_| inconvertible(&arguments[0], &Int))?),
        Val::Uint(number) => i64::try_from(*number).ok(),
        Val::Double(number) => (number.abs() < i64::MAX as f64).then_some(*number as i64),
        Val::Duration(nanos) => Some(*nanos),
        Val::Timestamp(time) => Some(time.seconds()),
        same => Some(same.as_int()?),
    };
    converted.map(Val::Int).ok_or_else(|| error("integer overflow"))
}

fn to_uint<'a>(arguments: &[Val<'a>], _: &Context) -> Result<Val<'a>> {
    let converted = match &arguments[0] {
        Val::Str(text) => {
            let unsigned = text.parse().ok().filter(|_| !text.starts_with('+'));
            Some(unsigned.ok_or_else(|| inconvertible(&arguments[0], &Uint))?)
        }
        Val::Int(number) => u64::try_from(*number).ok(),
        Val::Double(number) => (0.0..u64::MAX as f64).contains(number).then_some(*number as u64),
        same => return Ok(same.clone()),
    };
    converted.map(Val::Uint).ok_or_else(|| error("unsigned integer overflow"))
}

fn to_string<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    if let Val::Str(_) = &arguments[0] {
        return Ok(arguments[0].clone());
    }
    let text = to_text(&arguments[0])?;
    context.meter.charge(text.len())?;
    Ok(text.into())
}

pub(crate) fn to_text(value: &Val) -> Result<String> {
    Ok(match value {
        Val::Str(text) => (**text).to_owned(),
        Val::Bool(truth) => truth.to_string(),
        Val::Int(number) => number.to_string(),
        Val::Uint(number) => number.to_string(),
        Val::Double(number) => number::shortest(*number),
        Val::Duration(nanos) => duration::format(*nanos),
        Val::Timestamp(time) => time.to_string(),
        Val::Type(name) => (*name).to_owned(),
        Val::Bytes(bytes) => match str::from_utf8(bytes) {
            Ok(text) => text.to_owned(),
            Err(_) => return Err(error("invalid UTF-8 in bytes, cannot convert to string")),
        },
        other => return Err(inconvertible(other, &Type::String)),
    })
}
