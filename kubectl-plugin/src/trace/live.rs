//! A target's objects, kept up to date by watches. Those also time what a stock stage does.

use std::future::pending;
use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::Resource;
use podpath_client::api::Error;
use podpath_client::watch::{Mirror, Scope, Watchable};

use super::events;
use super::facts::{Facts, Milestone, Observations};
use super::gather::{Target, events_note};
use crate::diagnosis::Workload;
use crate::objects::{Object, PodExt};
use crate::target::ObjectKind;

/// The one workload that is traced.
enum Followed {
    Deployment(Mirror<Deployment>),
    ReplicaSet(Mirror<ReplicaSet>),
    StatefulSet(Mirror<StatefulSet>),
    DaemonSet(Mirror<DaemonSet>),
    Job(Mirror<Job>),
    /// A pod is traced.
    Nothing,
}

impl Followed {
    async fn start(target: &Target<'_>) -> Result<Self, Error> {
        let client = &target.cluster.client;
        let namespace = &target.cluster.namespace;
        let scope = Scope::named(&target.name);
        Ok(match target.kind {
            ObjectKind::Deployment => Self::Deployment(Mirror::in_namespace(client, namespace, scope).await?),
            ObjectKind::ReplicaSet => Self::ReplicaSet(Mirror::in_namespace(client, namespace, scope).await?),
            ObjectKind::StatefulSet => {
                Self::StatefulSet(Mirror::in_namespace(client, namespace, scope).await?)
            }
            ObjectKind::DaemonSet => Self::DaemonSet(Mirror::in_namespace(client, namespace, scope).await?),
            ObjectKind::Job => Self::Job(Mirror::in_namespace(client, namespace, scope).await?),
            ObjectKind::Pod | ObjectKind::CronJob | ObjectKind::Service => Self::Nothing,
        })
    }

    async fn changed(&mut self) -> Result<(), Error> {
        match self {
            Self::Deployment(mirror) => mirror.changed().await.map(drop),
            Self::ReplicaSet(mirror) => mirror.changed().await.map(drop),
            Self::StatefulSet(mirror) => mirror.changed().await.map(drop),
            Self::DaemonSet(mirror) => mirror.changed().await.map(drop),
            Self::Job(mirror) => mirror.changed().await.map(drop),
            Self::Nothing => pending().await,
        }
    }

    /// None if it is gone.
    fn workload(&self, kind: ObjectKind) -> Option<serde_json::Result<Workload>> {
        Some(match self {
            Self::Deployment(mirror) => Workload::of(kind, mirror.objects().first()?),
            Self::ReplicaSet(mirror) => Workload::of(kind, mirror.objects().first()?),
            Self::StatefulSet(mirror) => Workload::of(kind, mirror.objects().first()?),
            Self::DaemonSet(mirror) => Workload::of(kind, mirror.objects().first()?),
            Self::Job(mirror) => Workload::of(kind, mirror.objects().first()?),
            Self::Nothing => return None,
        })
    }
}

pub(super) struct Live {
    workload: Followed,
    /// A Deployment's.
    sets: Option<Mirror<ReplicaSet>>,
    pods: Mirror<Pod>,
    pub events: Result<events::Followed, Error>,
    observations: Observations,
}

impl Live {
    pub(super) async fn start(target: &Target<'_>) -> Result<Self> {
        let client = &target.cluster.client;
        let namespace = &target.cluster.namespace;
        let mut pod_scope = Scope::named(&target.name);
        if target.kind != ObjectKind::Pod {
            let labels = Some(target.read_workload().await?.label_selector());
            pod_scope = Scope { labels, ..Scope::default() };
        }
        let workload = Followed::start(target).await?;
        let mut sets = None;
        if target.kind == ObjectKind::Deployment {
            sets = Some(Mirror::in_namespace(client, namespace, pod_scope.clone()).await?);
        }
        let events = events::Followed::start(target).await;
        let pods = Mirror::in_namespace(client, namespace, pod_scope).await?;

        let mut observations = Observations::new();
        // Milestones that were reached before we looked get a time that agrees with nothing.
        for pod in pods.objects() {
            observe(&pod, Timestamp::UNIX_EPOCH, &mut observations);
        }
        Ok(Self { workload, sets, pods, events, observations })
    }

    /// Waits for any change. It can be cancelled without losing one.
    pub(super) async fn changed(&mut self) -> Result<(), Error> {
        tokio::select! {
            changed = self.pods.changed() => {
                // What happened while the watch was broken keeps its coarser time.
                if let Some(pod) = changed? {
                    observe(&pod, Timestamp::now(), &mut self.observations);
                }
            }
            changed = self.workload.changed() => changed?,
            changed = change_of(self.sets.as_mut()) => changed?,
            changed = change_of(self.events.as_mut().ok().and_then(events::Followed::mirror)) => {
                if let Err(error) = changed {
                    self.events = Err(error);
                }
            }
        }
        Ok(())
    }

    pub(super) fn facts(&self, target: &Target) -> Result<Facts> {
        let gone = || {
            format!(
                "{} {:?} not found in the namespace {:?}",
                target.kind.api().plural,
                target.name,
                target.cluster.namespace
            )
        };
        let mut pods = copies(&self.pods);
        let mut facts = if target.kind == ObjectKind::Pod {
            Facts::of_pod(pods.pop().with_context(gone)?)
        } else {
            let workload = self.workload.workload(target.kind).with_context(gone)??;
            Facts::of_rollout(workload, self.sets.as_ref().map(copies).unwrap_or_default(), pods)
        };
        match &self.events {
            Ok(events::Followed::Watched(mirror)) => facts.add_events(copies(mirror)),
            Ok(events::Followed::Listed { events, .. }) => facts.add_events(events.clone()),
            Err(error) => facts.notes.push(events_note(error)),
        }
        facts.observations = self.observations.clone();
        Ok(facts)
    }
}

async fn change_of<K: Watchable + Resource<DynamicType = ()>>(
    mirror: Option<&mut Mirror<K>>,
) -> Result<(), Error> {
    match mirror {
        Some(mirror) => mirror.changed().await.map(drop),
        None => pending().await,
    }
}

fn copies<K: Watchable + Resource<DynamicType = ()>>(mirror: &Mirror<K>) -> Vec<K> {
    mirror.objects().into_iter().map(Arc::unwrap_or_clone).collect()
}

fn observe(pod: &Pod, time: Timestamp, observations: &mut Observations) {
    let mut reach = |milestone| {
        observations.entry((pod.id(), milestone)).or_insert(time);
    };
    reach(Milestone::Made);
    if !pod.node_name().is_empty() {
        reach(Milestone::Bound);
    }
    if pod.is_ready() {
        reach(Milestone::Ready);
    }
}
