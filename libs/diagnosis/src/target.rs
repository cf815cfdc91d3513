//! The objects that can be asked about, by kubectl's names for them.

use std::cmp::Ordering;
use std::fmt;

use anyhow::{Context, Result};
use podpath_objects::object::Kind;
use serde::{Serialize, Serializer};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum ObjectKind {
    Deployment,
    ReplicaSet,
    StatefulSet,
    DaemonSet,
    Job,
    CronJob,
    #[default]
    Pod,
    Service,
}

impl ObjectKind {
    pub const ALL: [Self; 8] = [
        Self::Deployment,
        Self::ReplicaSet,
        Self::StatefulSet,
        Self::DaemonSet,
        Self::Job,
        Self::CronJob,
        Self::Pod,
        Self::Service,
    ];

    pub fn api(self) -> Kind {
        match self {
            Self::Deployment => Kind::DEPLOYMENT,
            Self::ReplicaSet => Kind::REPLICA_SET,
            Self::StatefulSet => Kind::STATEFUL_SET,
            Self::DaemonSet => Kind::DAEMON_SET,
            Self::Job => Kind::JOB,
            Self::CronJob => Kind::CRON_JOB,
            Self::Pod => Kind::POD,
            Self::Service => Kind::SERVICE,
        }
    }

    fn short_name(self) -> &'static str {
        match self {
            Self::Deployment => "deploy",
            Self::ReplicaSet => "rs",
            Self::StatefulSet => "sts",
            Self::DaemonSet => "ds",
            Self::Job => "job",
            Self::CronJob => "cj",
            Self::Pod => "po",
            Self::Service => "svc",
        }
    }

    /// Reads `sts`, `StatefulSet`, `statefulsets.apps` or `statefulsets.v1.apps`.
    pub fn named(word: &str) -> Result<Self> {
        let lower = word.to_lowercase();
        let (name, group) = lower.split_once('.').unwrap_or((&lower, ""));
        let group = group.strip_prefix("v1.").unwrap_or(group);
        let is_meant = |kind: &Self| {
            let api = kind.api();
            let has_name = [kind.short_name(), api.plural, &kind.to_string()].contains(&name);
            has_name && (group.is_empty() || group == api.group())
        };
        Self::ALL.into_iter().find(is_meant).with_context(|| {
            format!("{word:?} is not a pod, Deployment, ReplicaSet, StatefulSet, DaemonSet, Job, CronJob or Service")
        })
    }
}

impl fmt::Display for ObjectKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.api().name.to_lowercase())
    }
}

/// A kind of any group. It prints as kubectl takes it: `ingress`, or `rollout.argoproj.io`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AnyKind(pub Kind);

impl AnyKind {
    /// Kubernetes' own kinds need no group to tell them apart.
    pub fn is_built_in(self) -> bool {
        let group = self.0.group();
        let is_an_add_on = ["gateway.networking.k8s.io", "snapshot.storage.k8s.io"].contains(&group);
        !group.contains('.') || (group.ends_with(".k8s.io") && !is_an_add_on)
    }

    /// Workloads come first.
    fn order(self) -> (usize, &'static str, &'static str) {
        let known = ObjectKind::ALL.iter().position(|kind| self == *kind);
        (known.unwrap_or(usize::MAX), self.0.name, self.0.api_version)
    }
}

impl From<ObjectKind> for AnyKind {
    fn from(kind: ObjectKind) -> Self {
        Self(kind.api())
    }
}

impl From<Kind> for AnyKind {
    fn from(kind: Kind) -> Self {
        Self(kind)
    }
}

impl PartialEq<ObjectKind> for AnyKind {
    fn eq(&self, other: &ObjectKind) -> bool {
        self.0 == other.api()
    }
}

impl Ord for AnyKind {
    fn cmp(&self, other: &Self) -> Ordering {
        self.order().cmp(&other.order())
    }
}

impl PartialOrd for AnyKind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Serialize for AnyKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0.name)
    }
}

impl fmt::Display for AnyKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.name.to_lowercase())?;
        if self.is_built_in() { Ok(()) } else { write!(f, ".{}", self.0.group()) }
    }
}

/// One object. It prints as `deployment/web`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Subject {
    pub kind: AnyKind,
    /// Empty for a kind that has none.
    pub namespace: String,
    pub name: String,
}

impl Subject {
    pub fn new(kind: impl Into<AnyKind>, namespace: &str, name: &str) -> Self {
        Self { kind: kind.into(), namespace: namespace.to_owned(), name: name.to_owned() }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}
