//! A Service of another namespace, such as the cluster's DNS, with what is behind it.

use std::cell::RefCell;

use futures::future::try_join_all;
use podpath_client::api::{Client, Error};
use podpath_objects::object::Kind;
use serde_json::value::RawValue;

use super::reads;
use crate::diagnosis::{Question, Service, Snapshot, selector_text};

const WORKLOADS: [Kind; 4] = [Kind::DEPLOYMENT, Kind::REPLICA_SET, Kind::STATEFUL_SET, Kind::DAEMON_SET];

type Objects = Vec<(Kind, Box<RawValue>)>;

/// What has been read, and is yet to go into the snapshot.
#[derive(Default)]
pub(super) struct Neighbours(RefCell<Objects>);

impl Neighbours {
    pub(super) async fn read(&self, client: &Client, question: &Question) -> Result<(), Error> {
        let list = async |(kind, labels): (Kind, &str)| {
            let objects = client.list(kind, &question.namespace, &[("labelSelector", labels)]).await?;
            Ok::<Objects, Error>(objects.into_iter().map(|object| (kind, object)).collect())
        };
        let json: Box<RawValue> = client.fetch(&reads::request(question)).await?;
        let selector = selector_text(&serde_json::from_str::<Service>(json.get())?.spec.selector);
        let of_slices = format!("kubernetes.io/service-name={}", question.name);
        let mut lists = vec![(Kind::ENDPOINT_SLICE, &*of_slices), (Kind::NETWORK_POLICY, "")];
        if !selector.is_empty() {
            lists.extend(WORKLOADS.map(|kind| (kind, "")));
            lists.push((Kind::POD, &selector));
        }
        let behind = try_join_all(lists.into_iter().map(list)).await?;
        self.0.borrow_mut().extend(behind.into_iter().flatten().chain([(Kind::SERVICE, json)]));
        Ok(())
    }

    pub(super) fn add_to(self, snapshot: &mut Snapshot) {
        for (kind, json) in self.0.into_inner() {
            if snapshot.add(kind, json.get()).is_err() {
                snapshot.related.unread.insert(kind.plural);
            }
        }
    }
}
