//! A bound on requests in flight, under a rate limit that all lanes share.

use std::sync::{Arc, Mutex, PoisonError};

use hyper::body::Bytes;
use podpath_client::api::{Client, Error, Limits, Request};
use podpath_scheduler_core::config::RateLimit;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};

use crate::threads::on_main_thread;

pub(super) struct Lane {
    client: Client,
    turns: Semaphore,
    /// With the time at which the bucket is full again.
    rate: Option<(RateLimit, Arc<Mutex<Instant>>)>,
}

impl Lane {
    pub(super) fn new(client: Client, rate: Option<RateLimit>) -> Self {
        let turns = Semaphore::new(client.limits().concurrency.into());
        Self { client, turns, rate: rate.map(|rate| (rate, Arc::new(Mutex::new(Instant::now())))) }
    }

    /// A lane whose requests do not wait behind this one's.
    pub(super) fn beside(&self, concurrency: u16) -> Self {
        let client = self.client.with_limits(Limits { concurrency, ..self.client.limits() });
        Self { rate: self.rate.clone(), ..Self::new(client, None) }
    }

    /// A lane that takes turns with this one, however many requests wait in either.
    pub(super) fn merging(&self) -> Self {
        Self { rate: self.rate.clone(), ..Self::new(self.client.clone(), None) }
    }

    pub(super) fn concurrency(&self) -> u16 {
        self.client.limits().concurrency
    }

    pub(super) async fn fetch<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Error> {
        Ok(serde_json::from_slice(&self.read(request).await?)?)
    }

    pub(super) async fn read(&self, request: &Request) -> Result<Bytes, Error> {
        let _turn = self.turns.acquire().await;
        if let Some((RateLimit { interval, burst }, full_at)) = &self.rate {
            let due = {
                let mut full_at = full_at.lock().unwrap_or_else(PoisonError::into_inner);
                *full_at = (*full_at).max(Instant::now()) + *interval;
                full_at.checked_sub(interval.saturating_mul(*burst))
            };
            sleep_until(due.unwrap_or_else(Instant::now)).await;
        }
        let (client, request) = (self.client.clone(), request.clone());
        on_main_thread(async move { client.send(&request).await }).await
    }

    /// For a body that is not JSON.
    pub(super) async fn put<T: DeserializeOwned>(
        &self,
        path: String,
        content_type: &str,
        body: Vec<u8>,
    ) -> Result<T, Error> {
        let request = http::Request::put(path).header(http::header::CONTENT_TYPE, content_type).body(body);
        Ok(self.client.kube().request(request.map_err(|error| Error::Transport(error.to_string()))?).await?)
    }

    pub(super) async fn send(&self, request: &Request) -> Result<(), Error> {
        self.fetch::<serde::de::IgnoredAny>(request).await.map(drop)
    }
}
