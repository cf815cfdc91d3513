//! Takes reviews in, and notes the probes among them.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, anyhow};
use http::StatusCode;
use hyper::body::Incoming;

use super::Reviewer;
use super::configuration::Scope;
use crate::review::Response;
use crate::server::{self, Pools, Refusal};

pub(super) struct Door {
    /// Begins every path. An apiserver shows no credentials, and a review from anyone else must have no effect.
    pub secret: String,
    probe_name: &'static str,
    /// The registration by which the last probe came.
    probed: Mutex<Option<Scope>>,
    pools: Pools,
}

impl Door {
    pub(super) fn new(probe_name: &'static str) -> Result<Self> {
        let random = ring::rand::generate(&ring::rand::SystemRandom::new())
            .map_err(|_| anyhow!("no random numbers"))?;
        let secret = format!("{:032x}", u128::from_le_bytes(random.expose()));
        Ok(Self { secret, probe_name, probed: Mutex::default(), pools: Pools::default() })
    }

    pub(super) fn take_probe(&self) -> Option<Scope> {
        self.probed.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

pub(super) struct Handler<R> {
    pub door: Arc<Door>,
    pub reviewer: Arc<R>,
}

impl<R: Reviewer> server::Handler for Handler<R> {
    async fn respond(&self, request: http::Request<Incoming>) -> Result<String, Refusal> {
        let door = &self.door;
        let scope = Scope::ALL.into_iter().find(|scope| request.uri().path() == scope.path(&door.secret));
        let scope = scope.ok_or_else(|| (StatusCode::NOT_FOUND, "no such path".to_owned()))?;
        let request = door.pools.read(request.into_body()).await?.parse(false)?;
        let is_probe =
            request.object["metadata"]["name"] == door.probe_name && request.attributes["dryRun"] == true;
        let response = if is_probe {
            *door.probed.lock().unwrap_or_else(PoisonError::into_inner) = Some(scope);
            Response::default()
        } else {
            let _in_flight = podpath_daemon::pace::Exchange::begin();
            self.reviewer.review(&request).await
        };
        Ok(response.to_review(&request).to_string())
    }
}
