//! Reading a few of a release's pods whole, and putting them to `why`'s diagnosis.
//!
//! The watches keep too little of a pod to tell why it fails. So a plan that finds troubled pods in a Deployment with
//! `podpath.dev/on-failure` asks for an inspection, and a later plan acts on what that has found.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1 as core;
use podpath_client::api::{Client, Error, Limits, Request};
use podpath_diagnosis::objects::PodExt;
use podpath_diagnosis::target::ObjectKind;
use podpath_diagnosis::{Event, Snapshot, Workload};
use podpath_objects::object::{Kind, Reference};
use podpath_objects::uid::Uid;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;

use crate::context::Context;
use crate::options::Controller;

/// Each has one request in flight.
const INSPECTIONS_AT_ONCE: u16 = 4;
/// As `why` has by default.
const PATIENCE: SignedDuration = SignedDuration::from_mins(1);

#[derive(Debug)]
pub(crate) struct Inspection {
    pub set: Reference,
    pub new_pods: Vec<Reference>,
    /// Of the release that last worked.
    pub old_pods: Vec<Reference>,
    /// How long after this inspection the Deployment's next may begin.
    pub pause: Duration,
}

/// What will keep the pods of `set` from working.
#[derive(Clone)]
pub(crate) struct Fault {
    pub set: Uid,
    /// It quotes no log, and no message of the cluster's.
    pub summary: String,
}

pub(crate) struct Inspections {
    /// The Deployments whose inspection, or the pause after it, is under way.
    open: Mutex<HashMap<Uid, Option<Fault>>>,
    sender: UnboundedSender<(Uid, Inspection)>,
    receiver: Mutex<UnboundedReceiver<(Uid, Inspection)>>,
}

impl Default for Inspections {
    fn default() -> Self {
        let (sender, receiver) = mpsc::unbounded();
        Self { open: Mutex::default(), sender, receiver: Mutex::new(receiver) }
    }
}

impl Inspections {
    /// The Deployment is woken when a fault is found, and when it may ask again.
    pub(crate) fn request(&self, deployment: Uid, inspection: Inspection) {
        lock(&self.open).entry(deployment).or_insert_with(|| {
            // The receiver is our own, and so is never closed.
            _ = self.sender.unbounded_send((deployment, inspection));
            None
        });
    }

    pub(crate) fn fault_of(&self, deployment: Uid) -> Option<Fault> {
        lock(&self.open).get(&deployment)?.clone()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) async fn run(context: &Context) {
    let Inspections { open, receiver, .. } = &context.inspections;
    let client =
        context.client.with_limits(Limits { concurrency: INSPECTIONS_AT_ONCE, ..context.client.limits() });
    let turns = Semaphore::new(INSPECTIONS_AT_ONCE.into());
    let queue = context.queue(Controller::Deployment);
    let perform = async |(deployment, inspection): (Uid, Inspection)| {
        let turn = turns.acquire().await;
        match Box::pin(inspect(&inspection, &client)).await {
            Ok(Some(summary)) => {
                lock(open).insert(deployment, Some(Fault { set: inspection.set.uid, summary }));
                queue.wake(deployment);
            }
            Ok(None) => {}
            Err(error) if error.is_not_found() => {}
            Err(error) => {
                let (name, error) = (inspection.set.to_string(), error.to_string());
                tracing::warn!(name, error, "cannot inspect a ReplicaSet's pods");
            }
        }
        drop(turn);
        tokio::time::sleep(inspection.pause).await;
        lock(open).remove(&deployment);
        queue.wake(deployment);
    };
    stream::poll_fn(|task| lock(receiver).poll_next_unpin(task)).for_each_concurrent(None, perform).await;
}

async fn inspect(inspection: &Inspection, client: &Client) -> Result<Option<String>, Error> {
    let Inspection { set, new_pods, old_pods, .. } = inspection;
    let read = async |object: &Reference| client.fetch::<Box<RawValue>>(&Request::get(object.path())).await;
    let mut snapshot = Snapshot::default();
    snapshot.add_workload(Workload::read(ObjectKind::ReplicaSet, read(set).await?.get())?);
    let mut events = Vec::new();
    let mut nodes = BTreeSet::new();
    for reference in new_pods.iter().chain(old_pods) {
        let json = read(reference).await?;
        snapshot.add_pod(json.get())?;
        let pod: core::Pod = serde_json::from_str(json.get())?;
        if !pod.is_ready() && !pod.node_name().is_empty() {
            nodes.insert(pod.node_name().to_owned());
            let about_it = format!("involvedObject.uid={}", reference.uid);
            let listed: Vec<Box<RawValue>> =
                client.list(Kind::EVENT, &set.namespace, &[("fieldSelector", &about_it)]).await?;
            // Anyone may write an Event, with any time in it.
            let readable = listed.iter().filter_map(|it| serde_json::from_str::<core::Event>(it.get()).ok());
            events.extend(readable.map(|event| Event::from(&event)));
        }
    }
    for name in nodes {
        let named = format!("metadata.name={name}");
        for node in client.list::<Box<RawValue>>(Kind::NODE, "", &[("fieldSelector", &named)]).await? {
            snapshot.add_node(node.get())?;
        }
    }
    snapshot.related.set_events(&set.namespace, events.into_iter().collect());
    (snapshot.now, snapshot.patience) = (Timestamp::now(), PATIENCE);
    let new = new_pods.iter().map(|pod| pod.uid).collect();
    Ok(snapshot.lasting_fault(set.uid, &new).map(|finding| finding.summary))
}
