//! Reading a trace's facts from the cluster, once.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use podpath_client::api::Error;
use podpath_objects::span::Span;

use super::facts::Facts;
use super::report::Trace;
use super::{events, stuck};
use crate::cluster::Cluster;
use crate::diagnosis::{Diagnosis, Related, Snapshot, Workload};
use crate::inquiry;
use crate::objects::{Object, PodExt};
use crate::spans::SpanReader;
use crate::target::ObjectKind;

/// The pod or the workload that is traced.
pub(super) struct Target<'a> {
    pub cluster: &'a Cluster,
    pub kind: ObjectKind,
    pub name: String,
    pub patience: SignedDuration,
}

impl Target<'_> {
    pub(super) async fn trace(&self) -> Result<Trace> {
        let mut facts = self.read_objects().await?;
        match events::list(self).await {
            Ok((events, _)) => facts.add_events(events),
            Err(error) => facts.notes.push(events_note(&error)),
        }
        let mut reader = SpanReader::default();
        let complaint = self.read_spans(&facts, &mut reader).await;
        facts.notes.extend(complaint);
        let diagnosis = self.diagnose(&mut facts, &mut Related::default()).await?;
        Ok(self.draw(facts, &reader, diagnosis))
    }

    async fn read_objects(&self) -> Result<Facts> {
        if self.kind == ObjectKind::Pod {
            return Ok(Facts::of_pod(self.cluster.get(self.kind.api(), &self.name).await?));
        }
        let workload = self.read_workload().await?;
        let selector = workload.label_selector();
        let query = [("labelSelector", selector.as_str())];
        let mut sets = Vec::new();
        if self.kind == ObjectKind::Deployment {
            sets = self.cluster.client.all(&self.cluster.namespace, &query).await?;
        }
        let pods = self.cluster.client.all(&self.cluster.namespace, &query).await?;
        Ok(Facts::of_rollout(workload, sets, pods))
    }

    pub(super) async fn read_workload(&self) -> Result<Workload> {
        Ok(Workload { kind: self.kind, ..self.cluster.get(self.kind.api(), &self.name).await? })
    }

    /// `related` keeps what was read for it, for the next time.
    pub(super) async fn diagnose(&self, facts: &mut Facts, related: &mut Related) -> Result<Diagnosis> {
        let (mut snapshot, focus) = stuck::snapshot(facts, &self.cluster.namespace, std::mem::take(related))?;
        snapshot.patience = self.patience;
        let diagnosis = inquiry::diagnose(self.cluster, &mut snapshot, &focus).await;
        let maker = facts.set.as_ref().map(Object::id).or(facts.workload.as_ref().map(|it| it.metadata.uid));
        let new = facts.pods.iter().map(Object::id).collect();
        let is_hopeless =
            |snapshot: &Snapshot| snapshot.lasting_fault(maker.unwrap_or_default(), &new).is_some();
        facts.has_failed = !diagnosis.findings.is_empty()
            && (facts.workload.as_ref().is_some_and(Workload::has_failed)
                || inquiry::consult(self.cluster, &mut snapshot, is_hopeless).await);
        *related = snapshot.related;
        facts.notes.extend(related.notes());
        Ok(diagnosis)
    }

    /// A field selector. A rollout's Events are about many objects, so all are read.
    pub(super) fn event_selector(&self) -> String {
        if self.kind == ObjectKind::Pod {
            format!("involvedObject.name={}", self.name)
        } else {
            String::new()
        }
    }

    /// Returns what went wrong.
    pub(super) async fn read_spans(&self, facts: &Facts, reader: &mut SpanReader) -> Option<String> {
        let created = facts.pods.iter().map(Object::created).chain(facts.set.iter().map(Object::created));
        let oldest = created.flatten().min();
        let age = oldest.and_then(|oldest| Timestamp::now().duration_since(oldest).try_into().ok());
        let nodes = facts.pods.iter().map(PodExt::node_name).collect();
        reader.read(self.cluster, &nodes, age.unwrap_or_default(), |span| self.may_be_subject_of(span)).await
    }

    fn may_be_subject_of(&self, span: &Span) -> bool {
        span.subject.namespace == self.cluster.namespace && self.may_have_made(&span.subject.name)
    }

    /// Generated names are cut short, and at admission there may be only their beginning.
    pub(super) fn may_have_made(&self, name: &str) -> bool {
        name.chars().zip(self.name.chars()).take(50).all(|(one, other)| one == other)
    }

    pub(super) fn draw(&self, mut facts: Facts, reader: &SpanReader, diagnosis: Diagnosis) -> Trace {
        for span in reader.spans() {
            facts.spans.entry(span.subject.name.clone()).or_default().push(span);
        }
        facts.now = Timestamp::now();
        let object = format!("{}/{}", self.kind, self.name);
        Trace::of(object, self.cluster.namespace.clone(), &facts, diagnosis)
    }
}

pub(super) fn events_note(error: &Error) -> String {
    format!("Cannot read Events: {error}")
}
