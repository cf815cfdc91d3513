//! CEL's values. Those that come from an object borrow its JSON.

use std::net::IpAddr;
use std::ops::Deref;
use std::rc::Rc;

use base64::prelude::*;
use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};
use regex::Regex;
use serde_json::Value;

use super::url::Url;
use super::{Error, Meter, Result, error};

#[derive(Clone, Debug)]
pub(crate) enum Val<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Str(Text<'a>),
    Bytes(Rc<[u8]>),
    List(List<'a>),
    /// Also `Object{..}` and `JSONPatch{..}`.
    Map(Map<'a>),
    Optional(Option<Rc<Val<'a>>>),
    Type(&'static str),
    Duration(SignedDuration),
    Timestamp(Timestamp),
    /// In billionths.
    Quantity(Rc<i128>),
    Url(Rc<Url>),
    Ip(IpAddr),
    Cidr(IpNet),
    Semver(Rc<semver::Version>),
    /// A literal pattern, compiled at load.
    Pattern(&'a Regex),
}

#[derive(Clone, Debug)]
pub(crate) enum Text<'a> {
    Borrowed(&'a str),
    Built(Rc<str>),
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Built(text) => text,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum List<'a> {
    Json(&'a [Value]),
    Built(Rc<Vec<Val<'a>>>),
}

impl<'a> List<'a> {
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Json(items) => items.len(),
            Self::Built(items) => items.len(),
        }
    }

    pub(crate) fn get(&self, index: usize) -> Option<Val<'a>> {
        match self {
            Self::Json(items) => items.get(index).map(Val::from),
            Self::Built(items) => items.get(index).cloned(),
        }
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = Val<'a>> {
        (0..self.size()).filter_map(|index| self.get(index))
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Map<'a> {
    Json(&'a serde_json::Map<String, Value>),
    Built(Rc<Vec<(Val<'a>, Val<'a>)>>),
}

impl<'a> Map<'a> {
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Json(entries) => entries.len(),
            Self::Built(entries) => entries.len(),
        }
    }

    pub(crate) fn iter(&self) -> Box<dyn Iterator<Item = (Val<'a>, Val<'a>)> + '_> {
        match self {
            Self::Json(entries) => {
                Box::new(entries.iter().map(|(key, value)| (key.as_str().into(), value.into())))
            }
            Self::Built(entries) => Box::new(entries.iter().cloned()),
        }
    }
}

impl<'a> Val<'a> {
    pub(crate) fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(List::Built(Rc::new(items.into_iter().collect())))
    }

    pub(crate) fn map(entries: Vec<(Self, Self)>) -> Self {
        Self::Map(Map::Built(Rc::new(entries)))
    }

    pub(crate) fn text(text: &str) -> Self {
        Self::Str(Text::Built(text.into()))
    }

    pub(crate) fn count(count: usize) -> Self {
        Self::Int(count as i64)
    }

    pub(crate) fn optional(value: Option<Self>) -> Self {
        Self::Optional(value.map(Rc::new))
    }

    pub(crate) fn as_bool(&self) -> Result<bool> {
        if let Self::Bool(truth) = self { Ok(*truth) } else { Err(Error::NoOverload) }
    }

    pub(crate) fn as_str(&self) -> Result<&str> {
        if let Self::Str(text) = self { Ok(text) } else { Err(Error::NoOverload) }
    }

    pub(crate) fn into_option(self) -> Result<Option<Self>> {
        if let Self::Optional(value) = self {
            Ok(value.map(Rc::unwrap_or_clone))
        } else {
            Err(Error::NoOverload)
        }
    }

    pub(crate) fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::Str(_) | Self::Pattern(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::List(_) => "list",
            Self::Map(_) => "map",
            Self::Optional(_) => "optional_type",
            Self::Type(_) => "type",
            Self::Duration(_) => "google.protobuf.Duration",
            Self::Timestamp(_) => "google.protobuf.Timestamp",
            Self::Quantity(_) => "kubernetes.Quantity",
            Self::Url(_) => "kubernetes.URL",
            Self::Ip(_) => "net.IP",
            Self::Cidr(_) => "net.CIDR",
            Self::Semver(_) => "kubernetes.Semver",
        }
    }

    pub(crate) fn to_json(&self, meter: &Meter) -> Result<Value> {
        meter.charge(2)?;
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(truth) => (*truth).into(),
            Self::Int(number) => (*number).into(),
            Self::Uint(number) => (*number).into(),
            Self::Double(number) => (*number).into(),
            Self::Str(text) => meter.charge_bytes(text.len()).map(|()| (**text).into())?,
            Self::Bytes(bytes) => {
                meter.charge_bytes(bytes.len()).map(|()| BASE64_STANDARD.encode(bytes).into())?
            }
            Self::List(list) => list.iter().map(|item| item.to_json(meter)).collect::<Result<_>>()?,
            Self::Map(map) => {
                // A JSON object takes far more memory than its entries.
                meter.charge(32)?;
                let entry = |(key, value): (Self, Self)| {
                    meter.charge_bytes(key.as_str()?.len())?;
                    Ok((key.as_str()?.to_owned(), value.to_json(meter)?))
                };
                Value::Object(map.iter().map(entry).collect::<Result<_>>()?)
            }
            other => return Err(error(format!("a {} cannot be put in an object", other.type_name()))),
        })
    }
}

impl<'a> From<&'a Value> for Val<'a> {
    fn from(json: &'a Value) -> Self {
        match json {
            Value::Null => Self::Null,
            Value::Bool(truth) => Self::Bool(*truth),
            Value::Number(number) => {
                number.as_i64().map_or_else(|| Self::Double(number.as_f64().unwrap_or(f64::NAN)), Self::Int)
            }
            Value::String(text) => text.as_str().into(),
            Value::Array(items) => Self::List(List::Json(items)),
            Value::Object(entries) => Self::Map(Map::Json(entries)),
        }
    }
}

impl<'a> From<&'a str> for Val<'a> {
    fn from(text: &'a str) -> Self {
        Self::Str(Text::Borrowed(text))
    }
}

impl From<bool> for Val<'_> {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}
