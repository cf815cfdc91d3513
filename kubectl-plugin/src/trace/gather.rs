//! Reading a trace's facts from the cluster, once.

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use podpath_kit::api::Error;
use podpath_kit::object::Kind;
use podpath_kit::span::Span;

use super::facts::Facts;
use super::report::Trace;
use crate::cluster::Cluster;
use crate::objects::{DeploymentExt, Object, PodExt};
use crate::spans::SpanReader;

/// The pod or the Deployment that is traced.
pub(super) struct Target<'a> {
    pub cluster: &'a Cluster,
    pub kind: Kind,
    pub name: String,
}

impl Target<'_> {
    pub(super) async fn trace(&self) -> Result<Trace> {
        let mut facts = self.read_objects().await?;
        let selector = self.event_selector();
        match self.cluster.all(&self.cluster.namespace, &[("fieldSelector", &selector)]).await {
            Ok(events) => facts.add_events(events),
            Err(error) => facts.notes.push(events_note(&error)),
        }
        let mut reader = SpanReader::default();
        let complaint = self.read_spans(&facts, &mut reader).await;
        facts.notes.extend(complaint);
        Ok(self.draw(facts, &reader))
    }

    async fn read_objects(&self) -> Result<Facts> {
        if self.kind == Kind::POD {
            return Ok(Facts::of_pod(self.cluster.get(self.kind, &self.name).await?));
        }
        let deployment: Deployment = self.cluster.get(self.kind, &self.name).await?;
        let selector = deployment.label_selector();
        let query = [("labelSelector", selector.as_str())];
        let sets = self.cluster.all(&self.cluster.namespace, &query).await?;
        let pods = self.cluster.all(&self.cluster.namespace, &query).await?;
        Ok(Facts::of_rollout(deployment, sets, pods))
    }

    /// A field selector. A rollout's Events are about many objects, so all are read.
    pub(super) fn event_selector(&self) -> String {
        if self.kind == Kind::POD { format!("involvedObject.name={}", self.name) } else { String::new() }
    }

    /// Returns what went wrong.
    pub(super) async fn read_spans(&self, facts: &Facts, reader: &mut SpanReader) -> Option<String> {
        let created = facts.pods.iter().map(Object::created).chain(facts.set.iter().map(Object::created));
        let oldest = created.flatten().min();
        let age = oldest.and_then(|oldest| Timestamp::now().duration_since(oldest).try_into().ok());
        let nodes = facts.pods.iter().map(PodExt::node_name).collect();
        reader.read(self.cluster, &nodes, age.unwrap_or_default(), |span| self.may_be_subject_of(span)).await
    }

    /// Generated names are cut short, and at admission there may be only their beginning.
    fn may_be_subject_of(&self, span: &Span) -> bool {
        let mut pairs = span.subject.name.chars().zip(self.name.chars()).take(50);
        span.subject.namespace == self.cluster.namespace && pairs.all(|(one, other)| one == other)
    }

    pub(super) fn draw(&self, mut facts: Facts, reader: &SpanReader) -> Trace {
        for span in reader.spans() {
            facts.spans.entry(span.subject.name.clone()).or_default().push(span);
        }
        facts.now = Timestamp::now();
        let object = format!("{}/{}", self.kind.name.to_lowercase(), self.name);
        Trace::of(object, self.cluster.namespace.clone(), &facts)
    }
}

pub(super) fn events_note(error: &Error) -> String {
    format!("Cannot read Events: {error}")
}
