//! One list and watch of a kind, as a stream of small domain objects.
//!
//! kube-runtime's watcher wants a full `ObjectMeta` in every object and leaves it to each consumer to work
//! out what a relist deleted. Here each object is read straight into the stage's own type, one unreadable
//! object hides no other, and a relist arrives as ordinary changes and deletions.

mod decode;
mod tracker;

use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

use self::decode::{Line, Lines};
use self::tracker::Tracker;
use crate::api::{Client, Error, Pages, Request};
use crate::backoff::{Backoff, jitter};
use crate::daemon::{NotReady, Readiness};
use crate::object::{Kind, Meta, Version};
use crate::uid::Uid;

const PAGE_SIZE: &str = "500";
/// The apiserver is asked to end each watch after this long, and is given up on if it then does not.
const WATCH_SECONDS: u64 = 300;
const RETRY: Backoff = Backoff { first: Duration::from_millis(100), limit: Duration::from_secs(5) };

/// A stage's own view of one kind of object, read from the object's JSON.
pub trait Watched: DeserializeOwned + Send + 'static {
    const KIND: Kind;
    /// Objects that leave this field selector count as deleted.
    const FIELD_SELECTOR: &'static str = "";

    fn uid(&self) -> Uid;
    fn version(&self) -> Version;
}

#[derive(Debug, PartialEq)]
pub enum Event<T> {
    /// A list begins. Until `Listed`, deleted objects may linger and new ones be missing.
    Listing,
    /// The object was added or changed. A successor of the same name may arrive before the deletion.
    Applied(T),
    /// The object exists, but cannot be read as `T`. This has been logged.
    Unreadable(Box<Meta>),
    Deleted(Uid),
    /// The list is complete, and its deletions have been reported.
    Listed,
    /// Every change up to this version has been reported.
    Reached(Version),
}

/// Lists and watches `T` in all namespaces for ever, retrying by itself. Events come in batches, and the
/// process is unready until the first list is complete.
pub fn watch<T: Watched>(client: &Client, readiness: &Readiness) -> BoxStream<'static, Vec<Event<T>>> {
    let watcher = Watcher {
        client: client.clone(),
        phase: Phase::Start,
        tracker: Tracker::default(),
        failures: 0,
        unready: Some(readiness.hold(format!("{} are not listed yet", T::KIND.plural))),
    };
    stream::unfold(watcher, async |mut watcher| Some((watcher.next_batch().await, watcher))).boxed()
}

enum Phase {
    Start,
    /// `pages` go on from `continuation`, and are asked for anew after an error.
    List {
        continuation: String,
        pages: Option<Pages>,
    },
    Connect {
        from: Version,
    },
    Watch {
        reached: Version,
        body: Body,
        lines: Lines,
    },
}

struct Watcher {
    client: Client,
    phase: Phase,
    tracker: Tracker,
    failures: u32,
    unready: Option<NotReady>,
}

impl Watcher {
    async fn next_batch<T: Watched>(&mut self) -> Vec<Event<T>> {
        let mut events = Vec::new();
        while events.is_empty() {
            if self.failures > 0 && !matches!(self.phase, Phase::Watch { .. }) {
                sleep(jitter(RETRY.delay(self.failures))).await;
            }
            if let Err(error) = self.step(&mut events).await {
                self.recover(T::KIND, &error);
            }
        }
        events
    }

    fn recover(&mut self, kind: Kind, error: &Error) {
        // Compacted away, or ahead of a restored etcd: either way the position is of no use.
        let lost = error.code() == Some(410)
            || error.status().is_some_and(|status| status.message.contains("Too large resource version"));
        if lost {
            tracing::info!(kind = kind.plural, reason = error.to_string(), "listing again");
            self.phase = Phase::Start;
        } else if !matches!(error, Error::NotLeader) {
            tracing::warn!(kind = kind.plural, error = error.to_string(), "cannot list or watch");
        }
        if let Phase::Watch { reached, .. } = self.phase {
            self.phase = Phase::Connect { from: reached };
        }
        self.failures = self.failures.saturating_add(1);
    }

    async fn step<T: Watched>(&mut self, events: &mut Vec<Event<T>>) -> Result<(), Error> {
        let request = || match (Request::get(T::KIND.collection("")), T::FIELD_SELECTOR) {
            (request, "") => request,
            (request, selector) => request.query("fieldSelector", selector),
        };
        match &mut self.phase {
            Phase::Start => {
                self.tracker.begin_list(events);
                self.phase = Phase::List { continuation: String::new(), pages: None };
            }
            Phase::List { continuation, pages } => {
                let ask = || self.client.pages(request().query("limit", PAGE_SIZE), continuation.clone());
                let mut coming = pages.take().unwrap_or_else(ask);
                let page = decode::page::<T>(&coming.try_next().await?.unwrap_or_default())?;
                (*pages, self.failures) = (Some(coming), 0);
                page.items.into_iter().for_each(|item| self.tracker.applied(item, events));
                *continuation = page.continuation;
                if continuation.is_empty() {
                    self.tracker.end_list(events);
                    events.push(Event::Reached(page.version));
                    self.phase = Phase::Connect { from: page.version };
                    self.unready = None;
                }
            }
            Phase::Connect { from } => {
                let request = request()
                    .query("watch", "true")
                    .query("allowWatchBookmarks", "true")
                    .query("resourceVersion", &from.to_string())
                    .query("timeoutSeconds", &WATCH_SECONDS.to_string());
                let body = self.client.stream(&request).await?;
                self.phase = Phase::Watch { reached: *from, body, lines: Lines::default() };
            }
            Phase::Watch { reached, body, lines } => {
                let patience = Duration::from_secs(WATCH_SECONDS + 30);
                let Some(frame) =
                    timeout(patience, body.frame()).await.map_err(|_| Error::Timeout(patience))?
                else {
                    self.phase = Phase::Connect { from: *reached };
                    // A server that ends every watch at once must not be asked in a tight loop.
                    self.failures = self.failures.saturating_add(1);
                    return Ok(());
                };
                let before = *reached;
                let outcome = lines.feed(&frame?.into_data().unwrap_or_default(), |line| {
                    let (line, version) = decode::line::<T>(line)?;
                    match line {
                        Line::Applied(item) => self.tracker.applied(item, events),
                        Line::Deleted(uid) => self.tracker.deleted(uid, events),
                        Line::Bookmark => {}
                    }
                    *reached = version;
                    self.failures = 0;
                    Ok(())
                });
                if *reached != before {
                    events.push(Event::Reached(*reached));
                }
                return outcome;
            }
        }
        Ok(())
    }
}
