//! Watches, on kube-runtime's `watcher`.
//!
//! [`watch`] is for kinds with many objects: it reads each into a small type of the stage's own, and stores
//! nothing. [`Mirror`] and [`until`] are for a few objects, as k8s-openapi's types.

mod event;
mod format;
mod gathered;
mod mirror;
mod raw;
mod source;
mod tracker;
mod transport;

use std::future::ready;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::Api;
use kube::runtime::watcher;
use podpath_daemon::{Readiness, pace};
use podpath_objects::object::Kind;
use podpath_objects::watched::Watched;

pub use self::event::Event;
use self::format::Format;
pub use self::mirror::{Mirror, Scope, until};
use self::raw::RawObject;
pub use self::source::Watchable;
use self::source::source;
use self::tracker::Tracker;
use crate::api::{Client, Error, Request};

/// The most changes in a batch.
const BATCH_SIZE: usize = 250;

/// Lists and watches `T` in all namespaces for ever, retrying by itself. Events come in batches, and the
/// process is unready until the first list is complete.
pub fn watch<T: Watched>(client: &Client, readiness: &Readiness) -> BoxStream<'static, Vec<Event<T>>> {
    watch_at(T::KIND, client, readiness)
}

/// As [`watch`], at another version of the kind.
pub fn watch_at<T: Watched>(
    kind: Kind,
    client: &Client,
    readiness: &Readiness,
) -> BoxStream<'static, Vec<Event<T>>> {
    let mut unready = Some(readiness.hold(format!("{} are not listed yet", T::KIND.plural)));
    let mut tracker = Tracker::default();
    let selector = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let config = watcher::Config {
        field_selector: selector(T::FIELD_SELECTOR),
        label_selector: selector(T::LABEL_SELECTOR),
        page_size: Some(T::PAGE_SIZE.into()),
        ..watcher::Config::default()
    };
    let batches = raw_batches(client, kind, config, Format::new(T::PROTOBUF), &tracker);
    let translate = move |batch| {
        let events = tracker.translate(batch);
        if matches!(events.last(), Some(Event::Reached(_))) {
            pace::note_changes();
        }
        unready.take_if(|_| events.iter().any(|event| matches!(event, Event::Listed)));
        events
    };
    batches.map(translate).boxed()
}

/// Finds out whether [`watch`] would be refused for one of `kinds`. It would then try for ever.
pub async fn try_to_watch(client: &Client, kinds: &[Kind]) -> Result<(), Error> {
    for kind in kinds {
        // From the apiserver's cache, and next to nothing.
        let list = Request::get(kind.collection(""))
            .query("fieldSelector", &format!("metadata.name={}", crate::stock_probe::NAME))
            .query("resourceVersion", "0");
        client.send(&list).await?;
        client.stream(&list.query("watch", "true")).await?;
    }
    Ok(())
}

/// Not generic, so that the watcher is compiled once and not for each kind.
fn raw_batches(
    client: &Client,
    kind: Kind,
    config: watcher::Config,
    format: Format,
    tracker: &Tracker,
) -> BoxStream<'static, Vec<watcher::Event<RawObject>>> {
    let api = move |client| Api::all_with(client, &kind);
    let events = source(client, api, config, format, tracker.list_version.clone());
    let events = events.filter_map(move |event| ready(event.inspect_err(|error| warn_of(kind, error)).ok()));
    events.ready_chunks(BATCH_SIZE).boxed()
}

fn warn_of(kind: Kind, error: &Error) {
    if !matches!(error, Error::NotLeader) {
        tracing::warn!(kind = kind.plural, error = error.to_string(), "cannot list or watch");
    }
}
