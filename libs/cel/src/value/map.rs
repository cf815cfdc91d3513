//! Maps, and what can be their keys.

use std::cmp::Ordering;
use std::collections::{BTreeMap, btree_map};
use std::rc::Rc;

use serde_json::Value;

use crate::error::error;
use crate::{Result, Val};

#[derive(Clone, Debug)]
pub enum Map<'a> {
    Json(&'a serde_json::Map<String, Value>),
    Built(Rc<Entries<'a>>),
    /// Gives an empty map for a key that it lacks.
    OfMaps(Rc<Entries<'a>>),
}

#[derive(Debug, Default)]
pub struct Entries<'a>(pub(crate) BTreeMap<Key<'a>, Val<'a>>);

impl<'a> Entries<'a> {
    pub(crate) fn named(entries: impl IntoIterator<Item = (&'a str, Val<'a>)>) -> Self {
        Self(entries.into_iter().map(|(name, value)| (Key(name.into()), value)).collect())
    }

    /// A number finds an integer key of the same value, signed or not.
    fn get(&self, key: &Val<'a>) -> Option<Val<'a>> {
        let exactly = |key: Val<'a>| self.0.get(&Key::new(key).ok()?).cloned();
        exactly(key.clone()).or_else(|| {
            let whole = key.as_whole_number()?;
            let signed = i64::try_from(whole).ok().and_then(|number| exactly(Val::Int(number)));
            signed.or_else(|| exactly(Val::Uint(u64::try_from(whole).ok()?)))
        })
    }
}

impl<'a> From<Entries<'a>> for Val<'a> {
    fn from(entries: Entries<'a>) -> Self {
        Self::Map(Map::Built(Rc::new(entries)))
    }
}

impl<'a> Map<'a> {
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Json(entries) => entries.len(),
            Self::Built(entries) | Self::OfMaps(entries) => entries.0.len(),
        }
    }

    pub(crate) fn get(&self, key: &Val<'a>) -> Option<Val<'a>> {
        match self {
            Self::Json(entries) => json_field(entries, key.as_str().ok()?).map(Val::from),
            Self::Built(entries) => entries.get(key),
            Self::OfMaps(entries) => Some(entries.get(key).unwrap_or_else(|| Entries::default().into())),
        }
    }

    /// Only a look-up gets the empty map that stands in for a missing key.
    pub(crate) fn contains(&self, key: &Val<'a>) -> bool {
        match self {
            Self::OfMaps(entries) => entries.get(key).is_some(),
            _ => self.get(key).is_some(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Val<'a>, Val<'a>)> {
        match self {
            Self::Json(entries) => Iter::Json(entries.iter()),
            Self::Built(entries) | Self::OfMaps(entries) => Iter::Built(entries.0.iter()),
        }
    }
}

/// An object's few fields seldom have names of one length, so a scan compares fewer bytes than a search.
fn json_field<'a>(fields: &'a serde_json::Map<String, Value>, name: &str) -> Option<&'a Value> {
    if fields.len() > 16 {
        return fields.get(name);
    }
    fields.iter().find(|(known, _)| *known == name).map(|(_, value)| value)
}

enum Iter<'a, 'b> {
    Json(serde_json::map::Iter<'a>),
    Built(btree_map::Iter<'b, Key<'a>, Val<'a>>),
}

impl<'a> Iterator for Iter<'a, '_> {
    type Item = (Val<'a>, Val<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        match self {
            Self::Json(entries) => entries.next().map(|(key, value)| (key.as_str().into(), value.into())),
            Self::Built(entries) => entries.next().map(|(key, value)| (key.0.clone(), value.clone())),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Key<'a>(Val<'a>);

impl<'a> Key<'a> {
    pub(crate) fn new(value: Val<'a>) -> Result<Self> {
        match value {
            Val::Bytes(_)
            | Val::List(_)
            | Val::Map(_)
            | Val::Struct(_)
            | Val::Optional(_)
            | Val::Opaque(_) => Err(error(format!("unsupported key type: {}", value.type_name()))),
            _ => Ok(Self(value)),
        }
    }
}

impl Ord for Key<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        match (&self.0, &other.0) {
            (Val::Str(left), Val::Str(right)) => (**left).cmp(right),
            // Adding zero makes the two zeroes one.
            (Val::Double(left), Val::Double(right)) => (left + 0.0).total_cmp(&(right + 0.0)),
            (Val::Type(left), Val::Type(right)) => left.cmp(right),
            (left, right) => {
                let by_type = left.type_name().cmp(right.type_name());
                by_type.then_with(|| left.compare(right).unwrap_or(Ordering::Equal))
            }
        }
    }
}

impl PartialOrd for Key<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Key<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Key<'_> {}
