//! Deployments and ReplicaSets.

use std::collections::BTreeMap;

use podpath_objects::labels::{Labels, Selector};
use podpath_objects::object::{Kind, Meta, Reference, Version};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use serde::{Deserialize, Serialize};

use super::{Conditions, Object, PodTemplate};

pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub(crate) type WorkloadMeta = Meta<Annotations>;

/// All annotations but kubectl's copy of the whole object.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub(crate) struct Annotations(pub Labels);

impl From<BTreeMap<String, String>> for Annotations {
    fn from(mut all: BTreeMap<String, String>) -> Self {
        all.remove(LAST_APPLIED);
        Self(all.into_iter().collect())
    }
}

impl Annotations {
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Deployment {
    pub metadata: WorkloadMeta,
    pub spec: DeploymentSpec,
    pub status: DeploymentStatus,
    #[serde(skip)]
    pub is_unreadable: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DeploymentSpec {
    pub replicas: i64,
    pub selector: Selector,
    pub template: PodTemplate,
    pub min_ready_seconds: i32,
    pub paused: bool,
    strategy: Strategy,
    revision_history_limit: Option<i32>,
    progress_deadline_seconds: Option<i32>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: StrategyType,
    rolling_update: RollingUpdate,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
enum StrategyType {
    #[default]
    RollingUpdate,
    Recreate,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    max_surge: Option<Amount>,
    max_unavailable: Option<Amount>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum Amount {
    Pods(i32),
    Percent(String),
}

impl DeploymentSpec {
    pub(crate) fn recreates(&self) -> bool {
        self.strategy.r#type == StrategyType::Recreate
    }

    /// The most pods that a rollout may have.
    pub(crate) fn max_replicas(&self) -> i64 {
        (self.replicas + self.surge()).min(i32::MAX.into())
    }

    /// The fewest available pods that a rollout may leave.
    pub(crate) fn min_available(&self) -> i64 {
        let unavailable = self.resolve(&self.strategy.rolling_update.max_unavailable, 0);
        let could_not_move = !self.recreates() && unavailable == 0 && self.surge() == 0;
        (self.replicas - unavailable - i64::from(could_not_move)).max(0)
    }

    pub(crate) fn history_limit(&self) -> Option<usize> {
        self.revision_history_limit.and_then(|limit| limit.try_into().ok())
    }

    pub(crate) fn progress_deadline(&self) -> Option<i64> {
        self.progress_deadline_seconds.filter(|seconds| *seconds != i32::MAX).map(i64::from)
    }

    fn surge(&self) -> i64 {
        self.resolve(&self.strategy.rolling_update.max_surge, 99)
    }

    /// `rounding` is added to a number of hundredths before the fraction is dropped.
    fn resolve(&self, amount: &Option<Amount>, rounding: i64) -> i64 {
        match amount.as_ref().filter(|_| !self.recreates()) {
            None => 0,
            Some(Amount::Pods(pods)) => (*pods).into(),
            Some(Amount::Percent(text)) => {
                let percent: i32 = text.trim_end_matches('%').parse().unwrap_or(i32::MAX);
                (i64::from(percent) * self.replicas + rounding) / 100
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DeploymentStatus {
    pub observed_generation: i64,
    pub replicas: i64,
    pub updated_replicas: i64,
    pub ready_replicas: i64,
    pub available_replicas: i64,
    pub unavailable_replicas: i64,
    pub terminating_replicas: Option<i64>,
    pub collision_count: Option<i32>,
    pub conditions: Conditions,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct ReplicaSet {
    pub metadata: WorkloadMeta,
    pub spec: ReplicaSetSpec,
    pub status: ReplicaSetStatus,
    #[serde(skip)]
    pub is_unreadable: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ReplicaSetSpec {
    pub replicas: i64,
    pub selector: Selector,
    pub template: PodTemplate,
    pub min_ready_seconds: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ReplicaSetStatus {
    pub observed_generation: i64,
    pub replicas: i64,
    pub fully_labeled_replicas: i64,
    pub ready_replicas: i64,
    pub available_replicas: i64,
    pub terminating_replicas: Option<i64>,
    pub conditions: Conditions,
}

impl ReplicaSet {
    /// Whether its status tells of its present spec.
    pub(crate) fn is_observed(&self) -> bool {
        self.status.observed_generation >= self.metadata.generation
    }
}

macro_rules! workload {
    ($name:ident, $kind:expr) => {
        impl Watched for $name {
            const KIND: Kind = $kind;

            fn uid(&self) -> Uid {
                self.metadata.uid
            }

            fn version(&self) -> Version {
                self.metadata.resource_version
            }
        }

        impl Object for $name {
            fn unreadable(metadata: Meta) -> Self {
                let Meta { name, namespace, uid, labels, owner_references, .. } = metadata;
                let metadata = Meta { name, namespace, uid, labels, owner_references, ..Meta::default() };
                Self { metadata, is_unreadable: true, ..Self::default() }
            }

            fn reference(&self) -> Reference {
                self.metadata.reference($kind)
            }

            fn namespace(&self) -> &str {
                &self.metadata.namespace
            }

            fn labels(&self) -> &Labels {
                &self.metadata.labels
            }

            fn controller(&self) -> Option<Uid> {
                self.metadata.controller().map(|owner| owner.uid)
            }

            fn is_deleting(&self) -> bool {
                self.metadata.deletion_timestamp.is_some()
            }
        }
    };
}

workload!(Deployment, Kind::DEPLOYMENT);
workload!(ReplicaSet, Kind::REPLICA_SET);
