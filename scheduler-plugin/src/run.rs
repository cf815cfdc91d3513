//! The loop that joins watches, decisions and writes.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::convert::Infallible;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use podpath_kit::api::Client;
use podpath_kit::daemon::Readiness;
use podpath_kit::events::Recorder;
use podpath_kit::object::{Kind, Version};
use podpath_kit::uid::Uid;
use podpath_kit::watch::{Event, Watched, watch};

use crate::core::decide;
use crate::core::model::{Node, Pod};
use crate::core::plugins::Profile;
use crate::core::state::State;
use crate::{NAME, writes};

impl Watched for Pod {
    const KIND: Kind = Kind::POD;
    const FIELD_SELECTOR: &str = "status.phase!=Succeeded,status.phase!=Failed";

    fn uid(&self) -> Uid {
        self.metadata.uid
    }

    fn version(&self) -> Version {
        self.metadata.resource_version
    }
}

impl Watched for Node {
    const KIND: Kind = Kind::NODE;

    fn uid(&self) -> Uid {
        self.metadata.uid
    }

    fn version(&self) -> Version {
        self.metadata.resource_version
    }
}

#[derive(Default)]
struct Scheduler {
    state: State,
    pending: HashMap<Uid, Pod>,
    /// What each pending pod was last told.
    told: HashMap<Uid, String>,
    /// Pods that we have placed, and the watch still shows without a node.
    assumed: HashSet<Uid>,
    pods_listed: bool,
    nodes_listed: bool,
}

impl Scheduler {
    fn on_pod(&mut self, event: Event<Pod>) {
        match event {
            Event::Listing | Event::Listed => self.pods_listed = matches!(event, Event::Listed),
            Event::Deleted(uid) => {
                self.forget(uid);
                self.state.remove_pod(uid);
            }
            Event::Applied(pod) => match &pod.node_name {
                Some(node) => {
                    self.forget(pod.uid());
                    self.state.place(&pod, node);
                }
                None if pod.gated || &*pod.scheduler_name != NAME || self.assumed.contains(&pod.uid()) => {}
                None => _ = self.pending.insert(pod.uid(), pod),
            },
            Event::Unreadable(_) | Event::Reached(_) => {}
        }
    }

    fn on_node(&mut self, event: Event<Node>) {
        match event {
            Event::Listing | Event::Listed => self.nodes_listed = matches!(event, Event::Listed),
            Event::Applied(node) => self.state.set_node(node),
            Event::Deleted(uid) => self.state.remove_node(uid),
            Event::Unreadable(node) => self.state.remove_node(node.uid),
            Event::Reached(_) => {}
        }
    }

    fn forget(&mut self, uid: Uid) {
        self.pending.remove(&uid);
        self.told.remove(&uid);
        self.assumed.remove(&uid);
    }
}

pub async fn run(client: &Client, recorder: &Recorder, readiness: &Readiness) -> Infallible {
    let (mut pods, mut nodes) = (watch(client, readiness), watch(client, readiness));
    let mut events = std::pin::pin!(recorder.write(client));
    let (profile, mut scheduler, mut requests) =
        (Profile::default(), Scheduler::default(), FuturesUnordered::new());
    loop {
        tokio::select! {
            Some(batch) = pods.next() => batch.into_iter().for_each(|event| scheduler.on_pod(event)),
            Some(batch) = nodes.next() => batch.into_iter().for_each(|event| scheduler.on_node(event)),
            Some(()) = requests.next() => continue,
            never = &mut events => match never {},
        }
        if !scheduler.pods_listed || !scheduler.nodes_listed {
            continue;
        }
        let Scheduler { state, pending, told, assumed, .. } = &mut scheduler;
        let mut queue: Vec<_> = pending.values().collect();
        queue.sort_by_key(|pod| (Reverse(pod.priority), pod.metadata.creation_timestamp));
        for pod in queue {
            let reference = pod.metadata.reference(Kind::POD);
            match decide(&profile, state, pod).map(str::to_owned).map_err(|why| why.to_string()) {
                Ok(node) => {
                    state.place(pod, &node);
                    assumed.insert(pod.uid());
                    requests.push(writes::bind(client, recorder, reference, node).left_future());
                }
                Err(message) if told.get(&pod.uid()) == Some(&message) => {}
                Err(message) => {
                    told.insert(pod.uid(), message.clone());
                    requests.push(
                        writes::report_pending(client, recorder, reference, pod.version(), message)
                            .right_future(),
                    );
                }
            }
        }
        pending.retain(|uid, _| !assumed.contains(uid));
    }
}
