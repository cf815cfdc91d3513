//! kube-runtime's `watcher`, started anew whenever its position is of no more use.

use std::fmt::Debug;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use kube::runtime::watcher::{self, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use super::format::Format;
use super::transport::{self, ListVersion};
use crate::api::{Client, Error};

/// What `watcher` asks of a type.
pub trait Watchable: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static {}

impl<K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Watchable for K {}

/// It never ends. After an error it goes on by itself, with a back-off.
pub(super) type Source<K> = BoxStream<'static, Result<watcher::Event<K>, Error>>;

pub(super) fn source<K: Watchable>(
    client: &Client,
    api: impl FnOnce(kube::Client) -> Api<K> + Send + 'static,
    config: watcher::Config,
    format: Format,
    list_version: ListVersion,
) -> Source<K> {
    let client = client.clone();
    // kube's client needs a runtime, which there is once the stream is polled.
    let start = async move {
        let api = api(transport::connect(client, format, list_version));
        stream::repeat(api).flat_map(move |api| until_lost(api, config.clone()))
    };
    stream::once(start).flatten().boxed()
}

/// The library would try a lost position for ever, if the apiserver refuses it at the start of a watch.
fn until_lost<K: Watchable>(api: Api<K>, config: watcher::Config) -> Source<K> {
    let path = api.resource_url().to_owned();
    let goes_on = move |event: &Result<_, Error>| {
        let lost = event.as_ref().err().filter(|error| has_lost_position(error));
        if let Some(error) = lost {
            tracing::info!(path, reason = error.to_string(), "listing again");
        }
        std::future::ready(lost.is_none())
    };
    watcher(api, config).map_err(Error::from).take_while(goes_on).boxed()
}

/// The version was compacted away, or is ahead of a restored etcd.
fn has_lost_position(error: &Error) -> bool {
    let Some(status) = error.status() else { return false };
    status.code == 410 || status.message.contains("Too large resource version")
}
