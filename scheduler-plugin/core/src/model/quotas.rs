//! scheduler-plugins' ElasticQuota, and Kubernetes' ResourceQuota.

use jiff::Timestamp;
use podpath_objects::object::{Kind, Meta, MetaOnly, Version};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use podpath_rules::quota::Quota;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::custom::{definition, numbers_or_strings, quantities};
use super::resources::Quantities;

/// A namespace's share of the cluster.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct ElasticQuota {
    #[schemars(skip)]
    pub metadata: Meta,
    #[schemars(description = "")]
    #[serde(default)]
    pub(crate) spec: Bounds,
    #[schemars(description = "")]
    #[serde(default)]
    pub status: QuotaStatus,
    #[serde(skip)]
    pub(crate) is_unreadable: bool,
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Bounds {
    /// What the namespace always gets, by preempting those that borrow if need be.
    #[schemars(schema_with = "quantities")]
    #[serde(deserialize_with = "numbers_or_strings")]
    pub min: Quantities,
    /// The most that it may have. A resource that is not named has no limit.
    #[schemars(schema_with = "quantities")]
    #[serde(deserialize_with = "numbers_or_strings")]
    pub max: Quantities,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct QuotaStatus {
    /// What its pods that have a node request, of the resources that the spec names.
    #[schemars(schema_with = "quantities")]
    pub used: Value,
}

impl ElasticQuota {
    /// The CustomResourceDefinition of ElasticQuota.
    pub fn definition() -> Value {
        let columns = [
            ("Used", "string", ".status.used"),
            ("Min", "string", ".spec.min"),
            ("Max", "string", ".spec.max"),
        ];
        definition::<Self>(Self::KIND, ["eq", "eqs"], &columns)
    }

    /// Of several in one namespace, the one with the least of this counts.
    pub(crate) fn precedence(&self) -> (Option<Timestamp>, &str) {
        (self.metadata.creation_timestamp, &self.metadata.name)
    }
}

impl Watched for ElasticQuota {
    const KIND: Kind = Kind::new("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", "elasticquotas");

    fn salvage(json: &str) -> Option<Self> {
        let MetaOnly { metadata } = serde_json::from_str(json).ok()?;
        Some(Self { metadata, spec: Bounds::default(), status: QuotaStatus::default(), is_unreadable: true })
    }

    fn uid(&self) -> Uid {
        self.metadata.uid
    }

    fn version(&self) -> Version {
        self.metadata.resource_version
    }
}

/// It bears on no decision, and only tells why a gang has too few pods.
#[derive(Deserialize)]
pub struct ResourceQuota(pub Quota);

impl std::fmt::Debug for ResourceQuota {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.metadata.fmt(f)
    }
}

impl Watched for ResourceQuota {
    const KIND: Kind = Kind::new("v1", "ResourceQuota", "resourcequotas");

    fn uid(&self) -> Uid {
        self.0.metadata.uid
    }

    fn version(&self) -> Version {
        self.0.metadata.resource_version
    }
}
