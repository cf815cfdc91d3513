//! Writing the [condition](super::published) of each pod here that needs it. No ADD waits for that.

use std::collections::{HashMap, HashSet};

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use podpath_client::api::{Client, Error, Request};
use podpath_objects::object::Kind;
use podpath_objects::uid::Uid;
use serde_json::json;

use super::index::Index;
use super::published::{CONDITION, message};

#[derive(Default)]
pub(super) struct Publisher {
    /// The message last sent for each pod. It is not sent again before the next resync.
    sent: HashMap<Uid, String>,
    in_flight: HashSet<Uid>,
    writes: FuturesUnordered<BoxFuture<'static, (Uid, Result<(), Error>)>>,
    has_warned: bool,
}

impl Publisher {
    pub(super) fn resync(&mut self) {
        self.sent.clear();
    }

    pub(super) fn publish(&mut self, client: &Client, index: &Index) {
        for (pod, addresses) in index.unpublished() {
            let uid = pod.uid;
            let message = message(addresses, pod.reported);
            if self.sent.get(&uid) == Some(&message) || !self.in_flight.insert(uid) {
                continue;
            }
            let condition = json!({"type": CONDITION, "status": "True", "message": message});
            let patch = json!({"metadata": {"uid": uid}, "status": {"conditions": [condition]}});
            let request = Request::strategic_patch(
                Kind::POD.path(&pod.identity.namespace, &pod.name) + "/status",
                &patch,
            );
            let client = client.clone();
            self.writes.push(async move { (uid, client.send(&request).await.map(drop)) }.boxed());
            self.sent.insert(uid, message);
        }
    }

    /// Waits until a write has ended, and says whether it worked. None if there is none.
    pub(super) async fn next(&mut self) -> Option<bool> {
        let (uid, outcome) = self.writes.next().await?;
        self.in_flight.remove(&uid);
        match outcome {
            Err(error) if !error.is_not_found() => {
                if !std::mem::replace(&mut self.has_warned, true) {
                    tracing::warn!(%error, "cannot publish a pod's addresses, so other nodes wait for kubelet to report them");
                }
                Some(false)
            }
            _ => {
                self.has_warned = false;
                Some(true)
            }
        }
    }
}
