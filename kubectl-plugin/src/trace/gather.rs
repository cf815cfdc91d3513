//! Everything that a trace is drawn from.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use jiff::Timestamp;
use podpath_kit::object::Kind;
use podpath_kit::span::{Span, Step};
use podpath_kit::uid::Uid;

use crate::cluster::Cluster;
use crate::objects::{Event, Pod, Workload};
use crate::spans::SpanReader;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Milestone {
    Made,
    Bound,
    Ready,
}

/// When our own watch saw each pod get there.
pub type Sightings = BTreeMap<(Uid, Milestone), Timestamp>;

#[derive(Default)]
pub struct Facts {
    pub deployment: Option<Workload>,
    /// The Deployment's newest.
    pub set: Option<Workload>,
    pub pods: Vec<Pod>,
    /// By the object that they are about, the latest last.
    pub events: HashMap<Uid, Vec<Event>>,
    /// By their subject's name, the earliest first.
    pub spans: HashMap<String, Vec<Span>>,
    pub sightings: Sightings,
    pub now: Timestamp,
    pub notes: Vec<String>,
}

impl Facts {
    pub fn events_of(&self, object: Uid) -> impl DoubleEndedIterator<Item = &Event> + Clone {
        self.events.get(&object).into_iter().flatten()
    }

    /// A name may be used again, so a span that has a UID must have this one.
    pub fn spans_of<'a>(
        &'a self,
        name: &str,
        uid: Uid,
    ) -> impl DoubleEndedIterator<Item = &'a Span> + Clone + use<'a> {
        let is_its = move |span: &&Span| match span.subject.uid.as_str() {
            "" => span.step == Step::Admission,
            given => Uid::from(given) == uid,
        };
        self.spans.get(name).into_iter().flatten().filter(is_its)
    }

    pub async fn gather(cluster: &Cluster, kind: Kind, name: &str, reader: &mut SpanReader) -> Result<Self> {
        let (namespace, mut facts) = (&cluster.namespace, Self::default());
        if kind == Kind::POD {
            facts.pods.push(cluster.get(kind, name).await?);
        } else {
            let deployment: Workload = cluster.get(kind, name).await?;
            let selector = selector(&deployment);
            let query = [("labelSelector", selector.as_str())];
            let sets = cluster.list::<Workload>(Kind::REPLICA_SET, namespace, &query).await?.into_iter();
            let own = sets.filter(|set| {
                set.metadata.controller().is_some_and(|owner| owner.uid == deployment.metadata.uid)
            });
            facts.set = own.max_by_key(Workload::revision);
            let set = facts.set.as_ref().map(|set| set.metadata.uid);
            facts.pods = cluster.list(Kind::POD, namespace, &query).await?;
            facts.pods.retain(|pod| pod.metadata.controller().is_some_and(|owner| Some(owner.uid) == set));
            facts.pods.retain(|pod| pod.metadata.deletion_timestamp.is_none());
            facts.deployment = Some(deployment);
        }
        let about = if kind == Kind::POD { format!("involvedObject.name={name}") } else { String::new() };
        match cluster.list::<Event>(Kind::EVENT, namespace, &[("fieldSelector", &about)]).await {
            Ok(mut events) => {
                events.sort_by_key(|event| event.metadata.resource_version);
                events
                    .into_iter()
                    .for_each(|event| facts.events.entry(event.involved_object.uid).or_default().push(event));
            }
            Err(error) => facts.notes.push(format!("Cannot read Events: {error}")),
        }
        let made = facts.pods.iter().map(|pod| pod.metadata.creation_timestamp);
        let first = made.chain(facts.set.iter().map(|set| set.metadata.creation_timestamp)).flatten().min();
        let age = first
            .and_then(|first| Timestamp::now().duration_since(first).try_into().ok())
            .unwrap_or_default();
        let nodes = facts.pods.iter().map(|pod| pod.spec.node_name.as_str()).collect();
        let is_wanted = |span: &Span| {
            let subject = &span.subject.name;
            // Generated names are cut short, and at admission there may be only their beginning.
            span.subject.namespace == *namespace
                && subject.chars().zip(name.chars()).take(50).all(|(one, other)| one == other)
        };
        let complaint = reader.read(cluster, &nodes, age, is_wanted).await;
        facts.notes.extend(complaint);
        reader
            .spans()
            .into_iter()
            .for_each(|span| facts.spans.entry(span.subject.name.clone()).or_default().push(span));
        Ok(Self { now: Timestamp::now(), ..facts })
    }
}

/// Wide enough: ownership decides in the end.
pub fn selector(deployment: &Workload) -> String {
    deployment
        .spec
        .selector
        .match_labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect::<Vec<_>>()
        .join(",")
}
