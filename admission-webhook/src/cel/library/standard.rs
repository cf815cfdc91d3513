//! CEL's own functions: sizes, conversions, optionals and time.

use jiff::tz::Offset;

use super::display;
use super::signature::{Signature, function, method};
use crate::cel::operators::overflow;
use crate::cel::{Error, Meter, Result, Val, error};

pub(super) const DECLARED: &[Signature] = &[
    function("!_", 1),
    function("-_", 1),
    function("size", 1),
    method("size", 0),
    function("type", 1),
    function("dyn", 1),
    function("bool", 1),
    function("int", 1),
    function("uint", 1),
    function("double", 1),
    function("string", 1),
    function("bytes", 1),
    function("optional.of", 1),
    function("optional.ofNonZeroValue", 1),
    function("optional.none", 0),
    method("hasValue", 0),
    method("value", 0),
    function("duration", 1),
    function("timestamp", 1),
    method("getFullYear", 0),
    method("getMonth", 0),
    method("getDate", 0),
    method("getDayOfMonth", 0),
    method("getDayOfWeek", 0),
    method("getDayOfYear", 0),
    method("getHours", 0),
    method("getMinutes", 0),
    method("getSeconds", 0),
    method("getMilliseconds", 0),
];

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>], meter: &Meter) -> Result<Val<'a>> {
    Ok(match (name, arguments) {
        ("!_", [Val::Bool(truth)]) => (!truth).into(),
        ("-_", [Val::Int(number)]) => Val::Int(number.checked_neg().ok_or_else(overflow)?),
        ("-_", [Val::Double(number)]) => Val::Double(-number),
        ("size", [Val::Str(text)]) => Val::count(text.chars().count()),
        ("size", [Val::Bytes(bytes)]) => Val::count(bytes.len()),
        ("size", [Val::List(list)]) => Val::count(list.size()),
        ("size", [Val::Map(map)]) => Val::count(map.size()),
        ("type", [value]) => Val::Type(value.type_name()),
        ("dyn", [value]) => value.clone(),
        ("optional.of", [value]) => Val::optional(Some(value.clone())),
        ("optional.ofNonZeroValue", [value]) => Val::optional((!is_zero(value)).then(|| value.clone())),
        ("optional.none", []) => Val::Optional(None),
        ("hasValue", [Val::Optional(value)]) => value.is_some().into(),
        ("value", [Val::Optional(value)]) => {
            value.as_deref().cloned().ok_or_else(|| error("optional.none() dereference"))?
        }
        ("getHours", [Val::Duration(span)]) => Val::Int(span.as_hours()),
        ("getMinutes", [Val::Duration(span)]) => Val::Int(span.as_mins()),
        ("getSeconds", [Val::Duration(span)]) => Val::Int(span.as_secs()),
        ("getMilliseconds", [Val::Duration(span)]) => {
            Val::Int(span.as_millis().try_into().map_err(|_| overflow())?)
        }
        (_, [Val::Timestamp(time)]) if name.starts_with("get") => Val::Int(part_of(name, *time).into()),
        (_, [value]) => convert(name, value, meter)?,
        _ => return Err(Error::NoOverload),
    })
}

fn convert<'a>(to: &str, value: &Val<'a>, meter: &Meter) -> Result<Val<'a>> {
    let parsed = |parsed: Option<Val<'a>>| {
        let to = match to {
            "duration" => "google.protobuf.Duration",
            "timestamp" => "google.protobuf.Timestamp",
            _ => to,
        };
        parsed.ok_or_else(|| error(format!("type conversion error from '{}' to '{to}'", value.type_name())))
    };
    match (to, value) {
        _ if to == value.type_name() => Ok(value.clone()),
        ("duration", Val::Duration(_)) | ("timestamp", Val::Timestamp(_)) => Ok(value.clone()),
        ("bool", Val::Str(text)) => parsed(match &**text {
            "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true.into()),
            "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false.into()),
            _ => None,
        }),
        ("int", Val::Str(text)) => parsed(text.parse().ok().map(Val::Int)),
        ("int", Val::Uint(number)) => (*number).try_into().map(Val::Int).map_err(|_| overflow()),
        ("int", Val::Double(number)) if number.abs() < i64::MAX as f64 => Ok(Val::Int(*number as i64)),
        ("int", Val::Timestamp(time)) => Ok(Val::Int(time.as_second())),
        ("uint", Val::Str(text)) => parsed(text.parse().ok().map(Val::Uint)),
        ("uint", Val::Int(number)) => (*number).try_into().map(Val::Uint).map_err(|_| overflow()),
        ("uint", Val::Double(number)) if (0.0..u64::MAX as f64).contains(number) => {
            Ok(Val::Uint(*number as u64))
        }
        ("int" | "uint", Val::Double(_)) => Err(overflow()),
        ("double", Val::Str(text)) => parsed(text.parse().ok().map(Val::Double)),
        ("double", Val::Int(number)) => Ok(Val::Double(*number as f64)),
        ("double", Val::Uint(number)) => Ok(Val::Double(*number as f64)),
        ("bytes", Val::Str(text)) => Ok(Val::Bytes(text.as_bytes().into())),
        ("string", Val::Bytes(bytes)) => parsed(str::from_utf8(bytes).ok().map(Val::text)),
        ("string", Val::List(_) | Val::Map(_) | Val::Type(_)) => Err(Error::NoOverload),
        ("string", _) => Ok(Val::text(&display(value, meter)?)),
        ("duration", Val::Str(text)) if &**text == "0" => Ok(Val::Duration(Default::default())),
        ("duration", Val::Str(text)) => {
            // jiff also reads "1 hour" and "PT1H", which Go does not.
            let as_in_go = text.chars().all(|letter| letter.is_ascii_digit() || "+-.hmsunµ".contains(letter));
            parsed(text.parse().ok().filter(|_| as_in_go).map(Val::Duration))
        }
        ("timestamp", Val::Str(text)) => parsed(text.parse().ok().map(Val::Timestamp)),
        ("timestamp", Val::Int(seconds)) => {
            parsed(jiff::Timestamp::from_second(*seconds).ok().map(Val::Timestamp))
        }
        _ => Err(Error::NoOverload),
    }
}

fn part_of(getter: &str, time: jiff::Timestamp) -> i16 {
    let time = Offset::UTC.to_datetime(time);
    match getter {
        "getFullYear" => time.year(),
        "getMonth" => (time.month() - 1).into(),
        "getDate" => time.day().into(),
        "getDayOfMonth" => (time.day() - 1).into(),
        "getDayOfWeek" => time.weekday().to_sunday_zero_offset().into(),
        "getDayOfYear" => time.day_of_year() - 1,
        "getHours" => time.hour().into(),
        "getMinutes" => time.minute().into(),
        "getSeconds" => time.second().into(),
        _ => time.millisecond(),
    }
}

fn is_zero(value: &Val) -> bool {
    match value {
        Val::Null | Val::Bool(false) | Val::Int(0) | Val::Uint(0) | Val::Double(0.0) => true,
        Val::Str(text) => text.is_empty(),
        Val::Bytes(bytes) => bytes.is_empty(),
        Val::List(list) => list.size() == 0,
        Val::Map(map) => map.size() == 0,
        Val::Duration(span) => span.is_zero(),
        _ => false,
    }
}
