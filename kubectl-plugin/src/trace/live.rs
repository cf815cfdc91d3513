//! A target's objects, kept up to date by watches. Those also time what a stock stage does.

use std::future::pending;
use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::Resource;
use podpath_kit::api::Error;
use podpath_kit::object::Kind;
use podpath_kit::watch::{Mirror, Scope, Watchable};

use super::facts::{Facts, Milestone, Observations};
use super::gather::{Target, events_note};
use crate::objects::{DeploymentExt, Object, PodExt};

pub(super) struct Live {
    /// The first two are None for a pod.
    deployment: Option<Mirror<Deployment>>,
    sets: Option<Mirror<ReplicaSet>>,
    pods: Mirror<Pod>,
    events: Result<Mirror<Event>, Error>,
    observations: Observations,
}

impl Live {
    pub(super) async fn start(target: &Target<'_>) -> Result<Self> {
        let client = &target.cluster.client;
        let namespace = &target.cluster.namespace;
        let mut pod_scope = Scope::named(&target.name);
        let mut deployment = None;
        let mut sets = None;
        if target.kind == Kind::DEPLOYMENT {
            let found: Deployment = target.cluster.get(target.kind, &target.name).await?;
            pod_scope = Scope { labels: Some(found.label_selector()), ..Scope::default() };
            deployment = Some(Mirror::in_namespace(client, namespace, Scope::named(&target.name)).await?);
            sets = Some(Mirror::in_namespace(client, namespace, pod_scope.clone()).await?);
        }
        let event_scope = Scope { fields: Some(target.event_selector()), ..Scope::default() };
        let events = Mirror::in_namespace(client, namespace, event_scope).await;
        let pods = Mirror::in_namespace(client, namespace, pod_scope).await?;

        let mut observations = Observations::new();
        // Milestones that were reached before we looked get a time that agrees with nothing.
        for pod in pods.objects() {
            observe(&pod, Timestamp::UNIX_EPOCH, &mut observations);
        }
        Ok(Self { deployment, sets, pods, events, observations })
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
            changed = change_of(self.deployment.as_mut()) => changed?,
            changed = change_of(self.sets.as_mut()) => changed?,
            changed = change_of(self.events.as_mut().ok()) => {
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
                target.kind.plural, target.name, target.cluster.namespace
            )
        };
        let mut pods = copies(&self.pods);
        let mut facts = match self.deployment.as_ref().zip(self.sets.as_ref()) {
            Some((deployment, sets)) => {
                let deployment = copies(deployment).pop().with_context(gone)?;
                Facts::of_rollout(deployment, copies(sets), pods)
            }
            None => Facts::of_pod(pods.pop().with_context(gone)?),
        };
        match &self.events {
            Ok(events) => facts.add_events(copies(events)),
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
