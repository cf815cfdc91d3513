//! An object as `watcher` carries it: JSON text, to be read as a stage's type afterwards.
//!
//! Reading it in a step of its own is what keeps one unreadable object from failing its whole page.

use std::borrow::Cow;
use std::fmt;
use std::sync::OnceLock;

use kube::Resource;
use kube::api::ObjectMeta;
use kube::core::DynamicResourceScope;
use podpath_objects::object::{Kind, Meta, MetaOnly, Version};
use podpath_objects::watched::Watched;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// An object, or the metadata of one that cannot be read.
pub(super) type Item<T> = Result<T, Box<Meta>>;

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Box<RawValue>")]
pub(super) struct RawObject {
    json: Box<RawValue>,
    /// Only the version, and only once the watcher asks: it does not for the items of a list.
    metadata: OnceLock<Box<ObjectMeta>>,
}

impl From<Box<RawValue>> for RawObject {
    fn from(json: Box<RawValue>) -> Self {
        Self { json, metadata: OnceLock::new() }
    }
}

impl RawObject {
    /// An error if not even the metadata can be read.
    pub(super) fn decode<T: Watched>(&self) -> serde_json::Result<Item<T>> {
        let error = match T::read(self.json.get()) {
            Ok(object) => return Ok(Ok(object)),
            Err(error) => error,
        };
        let metadata = self.metadata()?;
        let name = metadata.reference(T::KIND).to_string();
        tracing::warn!(kind = T::KIND.name, name, error = error.to_string(), "cannot read an object");
        Ok(T::salvage(self.json.get()).ok_or_else(|| Box::new(metadata)))
    }

    pub(super) fn metadata(&self) -> serde_json::Result<Meta> {
        let MetaOnly { metadata } = serde_json::from_str(self.json.get())?;
        Ok(metadata)
    }

    pub(super) fn version(&self) -> Option<Version> {
        self.meta().resource_version.as_ref()?.parse().ok().map(Version)
    }

    /// Reads no further than the version, which is within an object's first few hundred bytes.
    fn read_version(&self) -> Option<String> {
        let mut found = None;
        let field = Field { path: &["metadata", "resourceVersion"], found: &mut found };
        // The reader complains of the fields that are left unread.
        _ = field.deserialize(&mut serde_json::Deserializer::from_str(self.json.get()));
        found
    }
}

/// Looks for the text at `path`, and stops there.
struct Field<'a> {
    path: &'static [&'static str],
    found: &'a mut Option<String>,
}

impl<'de> DeserializeSeed<'de> for Field<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<(), D::Error> {
        if self.path.is_empty() {
            *self.found = Some(String::deserialize(value)?);
            return Ok(());
        }
        value.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Field<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match self.path {
                [first, path @ ..] if key == *first => return map.next_value_seed(Field { path, ..self }),
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

impl Resource for RawObject {
    type DynamicType = Kind;
    type Scope = DynamicResourceScope;

    fn kind(kind: &Kind) -> Cow<'_, str> {
        kind.name.into()
    }

    fn group(kind: &Kind) -> Cow<'_, str> {
        kind.group().into()
    }

    fn version(kind: &Kind) -> Cow<'_, str> {
        kind.version().into()
    }

    fn plural(kind: &Kind) -> Cow<'_, str> {
        kind.plural.into()
    }

    fn meta(&self) -> &ObjectMeta {
        let read = || ObjectMeta { resource_version: self.read_version(), ..ObjectMeta::default() };
        self.metadata.get_or_init(|| Box::new(read()))
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.meta();
        self.metadata.get_mut().expect("it was filled in just above")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_the_metadatas_own() {
        for (json, expected) in [
            (r#"{"kind":"Pod","metadata":{"name":"a","resourceVersion":"7","uid":"b"},"spec":{}}"#, Some(7)),
            (
                r#"{"data":{"resourceVersion":"1"},"metadata":{"labels":{"resourceVersion":"2"},"resourceVersion":"7"}}"#,
                Some(7),
            ),
            (r#"{"metadata":{"name":"a"},"resourceVersion":"1"}"#, None),
            (r#"{"metadata":null}"#, None),
        ] {
            let object: RawObject = serde_json::from_str(json).unwrap();
            assert_eq!(object.version(), expected.map(Version), "{json}");
        }
    }
}
