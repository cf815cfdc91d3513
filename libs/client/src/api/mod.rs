//! Requests to the apiserver: each with a deadline, only so many at once, and none repeated blindly.

mod connect;
mod credential_plugin;
mod error;
mod guarded;
mod kubeconfig;
mod kuberc;
mod list;
mod pages;
mod pinned;
mod proxy;
mod refusal;
mod request;
mod term;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Response, StatusCode, header};
use kube::client::Body;
use podpath_daemon::Metrics;
use podpath_daemon::pace::Exchange;
use podpath_objects::backoff::jitter;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until, timeout_at};

pub use self::connect::{ClientArgs, kube_client};
pub use self::error::Error;
pub(crate) use self::guarded::kube_over;
pub use self::kubeconfig::load_kubeconfig;
pub(crate) use self::pages::{Pages, list_metadata};
pub use self::request::Request;
pub(crate) use self::term::Term;
pub use self::tls::crypto_provider;

type RequestCounts = Family<[(&'static str, String); 2], Counter>;

/// How much a client may ask of the apiserver.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How many requests may be in flight at once. Watches do not count.
    pub concurrency: u16,
    /// How long one request may take once its turn has come, waits after a 429 included.
    pub deadline: Duration,
}

/// A handle on the apiserver. Clones share their connections and their bound.
#[derive(Clone)]
pub struct Client {
    kube: kube::Client,
    limits: Limits,
    turns: Arc<Semaphore>,
    term: Option<Term>,
    read_repeats: u8,
    requests: RequestCounts,
}

impl Client {
    /// Wraps kube's client, and counts its requests in `metrics`.
    pub fn new(kube: kube::Client, limits: Limits, metrics: &Metrics) -> Self {
        let help = "Requests to the apiserver, by method and by status code, timeout or error";
        let requests = metrics.register("apiserver_requests", help, RequestCounts::default());
        Self {
            kube,
            limits,
            turns: Arc::new(Semaphore::new(limits.concurrency.into())),
            term: None,
            read_repeats: 0,
            requests,
        }
    }

    /// The limits that this client keeps to.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// A client with a bound of its own, whose requests never wait behind this one's.
    pub fn with_limits(&self, limits: Limits) -> Self {
        Self { limits, turns: Arc::new(Semaphore::new(limits.concurrency.into())), ..self.clone() }
    }

    /// A client for a command, which has no loop of its own to try again in. As kubectl does, it repeats a read up to
    /// ten times after a 5xx with `Retry-After`, or when the connection is cut.
    pub fn repeating_reads(self) -> Self {
        Self { read_repeats: 10, ..self }
    }

    /// A client that sends only while `term` lasts.
    pub(crate) fn during(&self, term: Term) -> Self {
        Self { term: Some(term), ..self.clone() }
    }

    /// Waits until every request that has begun has ended.
    pub async fn drain(&self) {
        drop(self.turns.acquire_many(self.limits.concurrency.into()).await);
    }

    /// Sends `request` and reads the reply as `T`.
    pub async fn fetch<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Error> {
        Ok(serde_json::from_slice(&self.send(request).await?)?)
    }

    /// Sends `request`. A write is sent again only after a 429, which says that nothing was done.
    pub async fn send(&self, request: &Request) -> Result<Bytes, Error> {
        let _turn = self.turns.acquire().await;
        let _in_flight = Exchange::begin();
        let deadline = Instant::now() + self.limits.deadline;
        let exchange = async {
            let reply = self.open(request, deadline).await?;
            Ok(reply.into_body().collect_bytes().await?)
        };
        self.by(deadline, request, exchange).await
    }

    /// Sends `request` and hands back a reply that goes on, such as a watch.
    pub async fn stream(&self, request: &Request) -> Result<Response<Body>, Error> {
        let deadline = Instant::now() + self.limits.deadline;
        self.by(deadline, request, self.open(request, deadline)).await
    }

    /// A reply that tells of success. A request is repeated only if there is time before `deadline`.
    async fn open(&self, request: &Request, deadline: Instant) -> Result<Response<Body>, Error> {
        let mut repeats_left = if request.method() == Method::GET { self.read_repeats } else { 0 };
        loop {
            if self.term.as_ref().is_some_and(|term| !term.is_running()) {
                return Err(Error::NotLeader);
            }
            let (error, pause) = match self.kube.send(request.to_http()?).await {
                Ok(reply) => {
                    let (head, body) = reply.into_parts();
                    self.count(request, head.status.as_str());
                    if head.status.is_success() {
                        return Ok(Response::from_parts(head, body));
                    }
                    let asks_for_repeat =
                        head.status.is_server_error() && head.headers.contains_key(header::RETRY_AFTER);
                    let is_repeated = head.status == StatusCode::TOO_MANY_REQUESTS && request.waits_out_429
                        || asks_for_repeat && repeats_left > 0;
                    let error = Error::from_reply(head.status, &body.collect_bytes().await?);
                    (error, is_repeated.then(|| retry_after(&head.headers)))
                }
                Err(error) => {
                    self.count(request, "error");
                    let is_repeated = repeats_left > 0 && error::is_cut_off(&error);
                    (error.into(), is_repeated.then_some(Duration::from_secs(1)))
                }
            };
            match pause.map(|pause| Instant::now() + jitter(pause)) {
                Some(again) if again < deadline => sleep_until(again).await,
                _ => return Err(error),
            }
            repeats_left = repeats_left.saturating_sub(1);
        }
    }

    async fn by<T>(
        &self,
        deadline: Instant,
        request: &Request,
        exchange: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        timeout_at(deadline, exchange).await.unwrap_or_else(|_| {
            self.count(request, "timeout");
            Err(Error::Timeout(self.limits.deadline))
        })
    }

    fn count(&self, request: &Request, code: &str) {
        self.requests
            .get_or_create(&[("method", request.method().to_string()), ("code", code.to_owned())])
            .inc();
    }
}

fn retry_after(headers: &http::HeaderMap) -> Duration {
    let seconds = headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u16>().ok());
    Duration::from_secs(seconds.unwrap_or(1).max(1).into())
}
