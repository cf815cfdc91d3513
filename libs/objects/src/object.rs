//! The parts of an API object that every stage reads, and nothing more.

use std::fmt;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::labels::Labels;
use crate::text::deserialize_text;
use crate::uid::Uid;

/// A kind of object, and where the apiserver serves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    /// Such as `apps/v1`.
    pub api_version: &'static str,
    /// Such as `Deployment`.
    pub name: &'static str,
    /// Such as `deployments`.
    pub plural: &'static str,
}

impl Kind {
    /// For a kind that has no constant, such as [`Kind::POD`].
    pub const fn new(api_version: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self { api_version, name, plural }
    }

    /// Empty for the core group.
    pub fn group(&self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// The API version without its group, such as `v1`.
    pub fn version(&self) -> &'static str {
        self.api_version.split_once('/').map_or(self.api_version, |(_, version)| version)
    }

    /// The path of this kind's objects in `namespace`, or in the whole cluster if that is empty.
    pub fn collection(&self, namespace: &str) -> String {
        collection_path(self.api_version, self.plural, namespace)
    }

    /// The path of one object. The namespace is empty for a kind that has none.
    pub fn path(&self, namespace: &str, name: &str) -> String {
        format!("{}/{name}", self.collection(namespace))
    }
}

/// As [`Kind::collection`], for a kind that is known only at run time.
pub fn collection_path(api_version: &str, plural: &str, namespace: &str) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    match namespace {
        "" => format!("/{root}/{api_version}/{plural}"),
        _ => format!("/{root}/{api_version}/namespaces/{namespace}/{plural}"),
    }
}

/// A `resourceVersion`. Among objects of one built-in kind, a later write has a greater one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(pub u64);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_text(deserializer, |text| text.parse().map(Self))
    }
}

/// An object's `metadata`. Annotations can be large, so a stage names a type for the ones that it reads.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta<Annotations: Default = IgnoredAny> {
    /// Unique within its kind and namespace, at any one time.
    pub name: Box<str>,
    /// Empty for a kind that has none.
    pub namespace: Box<str>,
    /// Unique for all time.
    pub uid: Uid,
    /// Changes with every write.
    pub resource_version: Version,
    /// Changes with the spec.
    pub generation: i64,
    /// When the object was made.
    #[serde(deserialize_with = "deserialize_time")]
    pub creation_timestamp: Option<Timestamp>,
    /// Set once the object is being deleted.
    #[serde(deserialize_with = "deserialize_time")]
    pub deletion_timestamp: Option<Timestamp>,
    /// What selectors see.
    pub labels: Labels,
    /// Only those that the type names are kept.
    pub annotations: Annotations,
    /// The objects that it depends on.
    pub owner_references: Vec<OwnerReference>,
}

impl<Annotations: Default> Meta<Annotations> {
    /// The owner that manages the object.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    /// Names this object, which is of `kind`.
    pub fn reference(&self, kind: Kind) -> Reference {
        Reference { kind, namespace: self.namespace.clone(), name: self.name.clone(), uid: self.uid }
    }
}

/// Any object, of which only the metadata is read.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct MetaOnly {
    /// All that is read.
    pub metadata: Meta,
}

/// An entry of `metadata.ownerReferences`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    /// The owner's API group and version.
    pub api_version: Box<str>,
    /// The owner's kind.
    pub kind: Box<str>,
    /// The owner's name, in the object's own namespace.
    pub name: Box<str>,
    /// The owner's UID.
    pub uid: Uid,
    /// Whether this owner manages the object. At most one does.
    pub controller: bool,
}

/// Names one object, and no later one of the same name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// What it is.
    pub kind: Kind,
    /// Empty for a kind that has none.
    pub namespace: Box<str>,
    /// Its name.
    pub name: Box<str>,
    /// Tells it from a successor of the same name.
    pub uid: Uid,
}

impl Reference {
    /// Where the apiserver serves it.
    pub fn path(&self) -> String {
        self.kind.path(&self.namespace, &self.name)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            "" => write!(f, "{}", self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

/// Whether `text` has only what an object's name may have, and so can go into a request's path.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
}

/// Reads an optional `metav1.Time`. The apiserver takes the last day of the year 9999, which is past what a
/// [`Timestamp`] holds, and reads as the latest one.
pub fn deserialize_time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    #[derive(Deserialize)]
    struct Time(#[serde(deserialize_with = "saturating")] Timestamp);

    fn saturating<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Timestamp, D::Error> {
        deserialize_text(deserializer, |text| match text.parse() {
            Err(_) if text.starts_with("9999-12-3") => Ok(Timestamp::MAX),
            parsed => parsed,
        })
    }

    Ok(Option::<Time>::deserialize(deserializer)?.map(|time| time.0))
}

/// A `metav1.Time`, which holds whole seconds.
pub fn format_time(time: Timestamp) -> String {
    format!("{time:.0}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_follow_group_and_scope() {
        assert_eq!(Kind::POD.collection(""), "/api/v1/pods");
        assert_eq!(Kind::NODE.path("", "a"), "/api/v1/nodes/a");
        assert_eq!(Kind::DEPLOYMENT.path("ns", "a"), "/apis/apps/v1/namespaces/ns/deployments/a");
    }

    #[test]
    fn a_name_cannot_leave_its_place_in_a_path() {
        assert!(["a", "0.a-b"].into_iter().all(is_name));
        assert!(!["", "..", "-a", "A", "a/b", "a?b", "é"].into_iter().any(is_name));
    }

    #[test]
    fn every_time_that_the_apiserver_takes_is_read() {
        let read = |json| deserialize_time(&mut serde_json::Deserializer::from_str(json)).ok();
        assert_eq!(read("null"), Some(None));
        assert_eq!(read(r#""1970-01-01T00:00:00Z""#), Some(Some(Timestamp::UNIX_EPOCH)));
        assert_eq!(read(r#""9999-12-31T23:59:59Z""#), Some(Some(Timestamp::MAX)));
        assert!(read(r#""0000-01-01T00:00:00Z""#).is_some());
        assert_eq!(read(r#""soon""#), None);
    }

    #[test]
    fn times_have_the_precision_that_the_apiserver_takes() {
        let time = Timestamp::new(0, 999_000_700).unwrap();
        assert_eq!(format_time(time), "1970-01-01T00:00:00Z");
    }
}
