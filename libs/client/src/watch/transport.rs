//! The requests of one `watcher`, with what the library leaves out: pages that are asked for ahead, a deadline
//! on each, the version of the list, and a back-off that a watch which ends at once does not escape.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use kube::client::Body;
use podpath_objects::backoff::{Backoff, jitter};
use podpath_objects::object::Version;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::format::{Format, JsonBody};
use crate::api::{Client, Error, Pages, Request, kube_over, list_metadata};

const RETRY: Backoff = Backoff { first: Duration::from_millis(100), limit: Duration::from_secs(5) };
/// A watch that ends sooner counts as a failure.
const SHORTEST_GOOD_WATCH: Duration = Duration::from_secs(1);

/// The version of the last complete list, which `watcher` keeps to itself.
#[derive(Clone, Default)]
pub(super) struct ListVersion(Arc<AtomicU64>);

impl ListVersion {
    pub(super) fn get(&self) -> Version {
        Version(self.0.load(Ordering::Relaxed))
    }
}

struct Transport {
    client: Client,
    format: Format,
    /// The rest of the list that is under way.
    pages: Pages,
    /// The `continue` token of the first of those pages.
    next_token: Option<String>,
    list_version: ListVersion,
    watch_began: Option<Instant>,
    failures: u32,
}

/// A client for one watcher at a time.
pub(super) fn connect(client: Client, format: Format, list_version: ListVersion) -> kube::Client {
    let pages = stream::empty().boxed();
    let transport =
        Transport { client, format, pages, next_token: None, list_version, watch_began: None, failures: 0 };
    let transport = Arc::new(Mutex::new(transport));
    kube_over(move |request| {
        let transport = transport.clone();
        async move { transport.lock().await.send(request).await }
    })
}

impl Transport {
    async fn send(&mut self, request: Request) -> Result<JsonBody, Error> {
        let request = self.format.ask_for(request);
        let reply = if request.is_watch() { self.watch(&request).await } else { self.page(request).await };
        if reply.is_err() {
            self.failures = self.failures.saturating_add(1);
        }
        reply
    }

    async fn watch(&mut self, request: &Request) -> Result<JsonBody, Error> {
        self.back_off().await;
        let reply = self.client.stream(request).await?;
        self.watch_began = Some(Instant::now());
        Ok(self.format.read_watch(reply))
    }

    /// The pages that were asked for ahead serve only if the watcher asks for the very one that comes next.
    async fn page(&mut self, request: Request) -> Result<JsonBody, Error> {
        let asked = request.parameter("continue");
        let expected = self.next_token.take();
        if asked.is_none() || asked != expected {
            self.pages = self.client.pages(request.without("continue"), asked.unwrap_or_default());
            self.back_off().await;
        }
        let page = self.format.read_page(self.pages.try_next().await?.unwrap_or_default())?;
        let list = list_metadata(&page)?;
        self.next_token = list.continue_.filter(|token| !token.is_empty());
        if self.next_token.is_none() {
            let version = list.resource_version.and_then(|version| version.parse().ok());
            self.list_version.0.store(version.unwrap_or(0), Ordering::Relaxed);
            self.failures = 0;
        }
        Ok(Body::from(page).boxed_unsync())
    }

    async fn back_off(&mut self) {
        if let Some(began) = self.watch_began.take() {
            let was_good = began.elapsed() >= SHORTEST_GOOD_WATCH;
            self.failures = if was_good { 0 } else { self.failures.saturating_add(1) };
        }
        if self.failures > 0 {
            sleep(jitter(RETRY.delay(self.failures))).await;
        }
    }
}
