//! From JSON, and back.

use base64::prelude::*;
use serde_json::Value;

use super::{List, Map};
use crate::error::error;
use crate::go::duration;
use crate::{Meter, Result, Val};

/// A JSON object takes far more memory than its entries.
const BYTES_AN_OBJECT: usize = 640;
/// As deep as JSON is read, so that nothing later meets a deeper tree than it is made for.
const MAX_DEPTH: usize = 128;

impl<'a> From<&'a Value> for Val<'a> {
    fn from(json: &'a Value) -> Self {
        match json {
            Value::Null => Self::Null,
            Value::Bool(truth) => Self::Bool(*truth),
            Value::Number(number) => match number.as_i64() {
                Some(whole) => Self::Int(whole),
                None => Self::Double(number.as_f64().unwrap_or(f64::NAN)),
            },
            Value::String(text) => text.as_str().into(),
            Value::Array(items) => Self::List(List::Json(items)),
            Value::Object(entries) => Self::Map(Map::Json(entries)),
        }
    }
}

impl Val<'_> {
    /// A double that is whole becomes an integer, as it does when Go writes it.
    pub fn to_json(&self, meter: &Meter) -> Result<Value> {
        self.json_within(MAX_DEPTH, meter)
    }

    fn json_within(&self, depth: usize, meter: &Meter) -> Result<Value> {
        meter.charge_values(1)?;
        let depth =
            depth.checked_sub(1).ok_or_else(|| error(format!("a value may nest {MAX_DEPTH} deep")))?;
        let entry = |name: &str, value: &Val| {
            meter.charge(name.len())?;
            Ok((name.to_owned(), value.json_within(depth, meter)?))
        };
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(truth) => (*truth).into(),
            Self::Int(number) => (*number).into(),
            Self::Uint(number) => (*number).into(),
            Self::Double(number) if number.fract() == 0.0 && number.abs() < i64::MAX as f64 => {
                (*number as i64).into()
            }
            Self::Double(number) if number.is_finite() => (*number).into(),
            Self::Str(text) => {
                meter.charge(text.len())?;
                (**text).into()
            }
            Self::Bytes(bytes) => {
                meter.charge(bytes.len())?;
                BASE64_STANDARD.encode(bytes).into()
            }
            Self::Duration(nanos) => duration::format(*nanos).into(),
            Self::Timestamp(time) => time.to_string().into(),
            Self::List(list) => {
                list.iter().map(|item| item.json_within(depth, meter)).collect::<Result<_>>()?
            }
            Self::Map(map) => {
                meter.charge(BYTES_AN_OBJECT)?;
                let entries = map.iter().map(|(key, value)| entry(key.as_str()?, &value));
                Value::Object(entries.collect::<Result<_>>()?)
            }
            Self::Struct(value) => {
                meter.charge(BYTES_AN_OBJECT)?;
                let entries = value.fields.iter().map(|(name, value)| entry(name, value));
                Value::Object(entries.collect::<Result<_>>()?)
            }
            other => return Err(error(format!("this {} cannot be put in an object", other.type_name()))),
        })
    }
}
