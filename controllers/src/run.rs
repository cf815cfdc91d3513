//! The loop that joins watches, plans and the executor.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use podpath_kit::api::Client;
use podpath_kit::backoff::Backoff;
use podpath_kit::daemon::Readiness;
use podpath_kit::events::Recorder;
use podpath_kit::object::{Kind, Meta};
use podpath_kit::uid::Uid;
use podpath_kit::watch::watch;

use crate::action::Action;
use crate::executor::{Executor, Written};
use crate::index::Index;
use crate::model::{Deployment, Pod, ReplicaSet};
use crate::{deployment, replica_set};

const RETRY: Backoff = Backoff { first: Duration::from_millis(5), limit: Duration::from_secs(30) };

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Controller {
    Deployment,
    #[value(name = "replicaset")]
    ReplicaSet,
}

#[derive(Default)]
struct Snapshot {
    deployments: Index<Deployment>,
    replica_sets: Index<ReplicaSet>,
    pods: Index<Pod>,
}

impl Snapshot {
    fn shows(&self, written: Written) -> bool {
        self.deployments.shows(written.deployments)
            && self.replica_sets.shows(written.replica_sets)
            && self.pods.shows(written.pods)
    }

    fn plan(&self, uid: Uid, controllers: &[Controller]) -> Option<(Kind, &Meta, Vec<Action>)> {
        if let Some(owner) =
            self.deployments.get(uid).filter(|_| controllers.contains(&Controller::Deployment))
        {
            return Some((
                Kind::DEPLOYMENT,
                &owner.metadata,
                deployment::plan(owner, &self.replica_sets.controlled_by(uid)),
            ));
        }
        let owner = self.replica_sets.get(uid).filter(|_| controllers.contains(&Controller::ReplicaSet))?;
        Some((Kind::REPLICA_SET, &owner.metadata, replica_set::plan(owner, &self.pods.controlled_by(uid))))
    }
}

pub async fn run(
    controllers: &[Controller],
    client: &Client,
    recorder: &Recorder,
    readiness: &Readiness,
) -> Infallible {
    let (mut deployments, mut sets, mut pods) =
        (watch(client, readiness), watch(client, readiness), watch(client, readiness));
    let mut events = std::pin::pin!(recorder.write(client));
    let mut snapshot = Snapshot::default();
    let mut woken = HashSet::new();
    // Owners being written to (None), or whose writes the watches do not show yet.
    let mut busy = HashMap::<Uid, Option<Written>>::new();
    let mut failures = HashMap::<Uid, u32>::new();
    let mut syncs = FuturesUnordered::new();
    loop {
        let mut wake = |uid| _ = woken.insert(uid);
        tokio::select! {
            Some(batch) = deployments.next() => batch.into_iter().for_each(|event| snapshot.deployments.apply(event, &mut wake)),
            Some(batch) = sets.next() => batch.into_iter().for_each(|event| snapshot.replica_sets.apply(event, &mut wake)),
            Some(batch) = pods.next() => batch.into_iter().for_each(|event| snapshot.pods.apply(event, &mut wake)),
            Some((uid, written, failed)) = syncs.next() => {
                busy.insert(uid, Some(written));
                if failed > 0 {
                    failures.insert(uid, failed);
                    wake(uid);
                }
            }
            never = &mut events => match never {},
        }
        if !snapshot.shows(Written::default()) {
            continue;
        }
        busy.retain(|_, written| written.is_none_or(|written| !snapshot.shows(written)));
        for uid in woken.extract_if(|uid| !busy.contains_key(uid)).collect::<Vec<_>>() {
            let failed = failures.remove(&uid).unwrap_or(0) + 1;
            let Some((kind, owner, actions)) = snapshot.plan(uid, controllers) else { continue };
            let executor =
                Executor { client, recorder, owner: owner.reference(kind), seen: owner.resource_version };
            busy.insert(uid, None);
            syncs.push(async move {
                let (written, outcome) = executor.perform(actions).await;
                let Err(error) = outcome else { return (uid, written, 0) };
                if !error.is_conflict() {
                    tracing::warn!(kind = kind.name, name = %executor.owner, error = error.to_string(), "cannot sync");
                }
                tokio::time::sleep(RETRY.delay(failed)).await;
                (uid, written, failed)
            });
        }
    }
}
