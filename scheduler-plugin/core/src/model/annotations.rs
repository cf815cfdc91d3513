//! The few annotations of a pod that bear on scheduling.

use std::convert::Infallible;
use std::fmt;

use podpath_objects::names::GANG_SIZE_ANNOTATION;
use podpath_objects::text::deserialize_text;
use podpath_rules::gang::FOREIGN_MARKS;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

pub(super) const REQUIRED_TOPOLOGY: &str = "kueue.x-k8s.io/podset-required-topology";
pub(super) const PREFERRED_TOPOLOGY: &str = "kueue.x-k8s.io/podset-preferred-topology";
pub(super) const POD_SET_GROUP: &str = "kueue.x-k8s.io/podset-group-name";
pub(super) const SLICES: [&str; 2] = [
    "kueue.x-k8s.io/podset-slice-required-topology",
    "kueue.x-k8s.io/podset-slice-required-topology-constraints",
];
pub(super) const KUEUE_WORKLOAD: &str = "kueue.x-k8s.io/workload";
pub(super) const KUEUE_GROUP: &str = "kueue.x-k8s.io/pod-group-name";
pub(super) const KUEUE_GROUP_SIZE: &str = "kueue.x-k8s.io/pod-group-total-count";
pub(super) const KUEUE_FAST_ADMISSION: &str = "kueue.x-k8s.io/pod-group-fast-admission";
pub(super) const VOLCANO_GROUP: [&str; 2] =
    ["scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name"];

const OTHERS: [&str; 8] = [
    REQUIRED_TOPOLOGY,
    PREFERRED_TOPOLOGY,
    POD_SET_GROUP,
    KUEUE_WORKLOAD,
    KUEUE_GROUP,
    KUEUE_GROUP_SIZE,
    KUEUE_FAST_ADMISSION,
    GANG_SIZE_ANNOTATION,
];

#[derive(Debug, Default)]
pub struct Annotations(Vec<(&'static str, String)>);

impl Annotations {
    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(known, _)| *known == key).map(|(_, value)| value.as_str())
    }
}

/// None for an annotation that has no bearing.
struct Key(Option<&'static str>);

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_text(deserializer, |key| {
            let mut known = [&OTHERS[..], &SLICES, &VOLCANO_GROUP, &FOREIGN_MARKS].into_iter().flatten();
            Ok::<_, Infallible>(Self(known.find(|known| **known == key).copied()))
        })
    }
}

impl<'de> Visitor<'de> for Annotations {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map of annotations")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(Key(key)) = map.next_key()? {
            match key {
                Some(key) => self.0.push((key, map.next_value()?)),
                None => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Annotations {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}
