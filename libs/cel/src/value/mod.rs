//! CEL's values. Those that come from an object borrow its JSON.

pub(crate) mod access;
mod compare;
mod json;
mod list;
mod map;
mod opaque;
mod text;

use std::rc::Rc;

pub(crate) use self::list::List;
pub(crate) use self::map::{Entries, Key, Map};
pub(crate) use self::opaque::{Format, Opaque};
pub(crate) use self::text::Text;
use crate::go::timestamp::Timestamp;
use crate::re2::Pattern;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub enum Val<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Str(Text<'a>),
    Bytes(Rc<[u8]>),
    List(List<'a>),
    Map(Map<'a>),
    Struct(Rc<Struct<'a>>),
    Optional(Option<Rc<Val<'a>>>),
    Type(&'a str),
    /// In nanoseconds.
    Duration(i64),
    Timestamp(Timestamp),
    Opaque(Rc<Opaque>),
    /// A literal pattern, compiled at load.
    Pattern(&'a Pattern),
}

/// `Object{..}` or `JSONPatch{..}`.
#[derive(Debug)]
pub struct Struct<'a> {
    pub name: &'a str,
    pub fields: Vec<(&'a str, Val<'a>)>,
}

impl<'a> Struct<'a> {
    /// Of a repeated field, the last counts.
    pub fn field(&self, name: &str) -> Option<&Val<'a>> {
        self.fields.iter().rev().find(|(known, _)| *known == name).map(|(_, value)| value)
    }
}

impl<'a> Val<'a> {
    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(List::Built(Rc::new(items.into_iter().collect())))
    }

    pub fn map(entries: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Map(Map::Built(Rc::new(Entries::named(entries))))
    }

    /// A map that gives an empty map for a key that it lacks, as a device's attributes do for a domain.
    pub fn map_of_maps(entries: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Map(Map::OfMaps(Rc::new(Entries::named(entries))))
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

    pub fn as_bool(&self) -> Result<bool> {
        if let Self::Bool(truth) = self { Ok(*truth) } else { Err(Error::NoOverload) }
    }

    pub fn as_str(&self) -> Result<&str> {
        self.as_text().map(|text| &**text)
    }

    pub(crate) fn as_text(&self) -> Result<&Text<'a>> {
        if let Self::Str(text) = self { Ok(text) } else { Err(Error::NoOverload) }
    }

    pub(crate) fn as_int(&self) -> Result<i64> {
        if let Self::Int(number) = self { Ok(*number) } else { Err(Error::NoOverload) }
    }

    pub(crate) fn as_list(&self) -> Result<&List<'a>> {
        if let Self::List(list) = self { Ok(list) } else { Err(Error::NoOverload) }
    }

    pub(crate) fn into_option(self) -> Result<Option<Self>> {
        let Self::Optional(value) = self else { return Err(Error::NoOverload) };
        Ok(value.map(Rc::unwrap_or_clone))
    }

    pub(crate) fn size(&self) -> Option<usize> {
        match self {
            Self::Str(text) => Some(text.chars().count()),
            Self::Bytes(bytes) => Some(bytes.len()),
            Self::List(list) => Some(list.size()),
            Self::Map(map) => Some(map.size()),
            _ => None,
        }
    }

    pub(crate) fn type_name(&self) -> &'a str {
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
            Self::Struct(value) => value.name,
            Self::Optional(_) => "optional_type",
            Self::Type(_) => "type",
            Self::Duration(_) => "google.protobuf.Duration",
            Self::Timestamp(_) => "google.protobuf.Timestamp",
            Self::Opaque(value) => value.type_name(),
        }
    }
}

impl<'a> From<&'a str> for Val<'a> {
    fn from(text: &'a str) -> Self {
        Self::Str(Text::Borrowed(text))
    }
}

impl From<String> for Val<'_> {
    fn from(text: String) -> Self {
        Self::text(&text)
    }
}

impl From<bool> for Val<'_> {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}
