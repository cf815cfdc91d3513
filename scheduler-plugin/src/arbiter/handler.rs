//! From an admission review to the planner's answer.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, anyhow};
use http::StatusCode;
use hyper::body::Incoming;
use podpath_admission::review::{Reason, Request, Response};
use podpath_admission::server::{self, Pools, Refusal};
use podpath_client::api::{self, Client};
use podpath_daemon::Metrics;
use podpath_objects::json::text;
use podpath_objects::object::{Kind, Version, is_name};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use podpath_scheduler_core::model::{Pod, ResourceClaim};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};

use super::registration::{PROBE, Scope};
use crate::planner::{Answer, Review, Write};

pub(crate) type Question = (Review, oneshot::Sender<Answer>);

pub(super) struct Desk {
    /// Begins every path. An apiserver shows no credentials, and a review from anyone else could take room.
    pub secret: String,
    planner: Mutex<Option<mpsc::UnboundedSender<Question>>>,
    /// The registration by which the last probe came.
    probed: Mutex<Option<Scope>>,
    client: Client,
    pools: Pools,
    reviews: Family<[(&'static str, &'static str); 1], Counter>,
}

fn lock<T>(value: &Mutex<T>) -> MutexGuard<'_, T> {
    value.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Desk {
    pub(super) fn new(client: &Client, metrics: &Metrics) -> Result<Self> {
        let random = ring::rand::generate(&ring::rand::SystemRandom::new())
            .map_err(|_| anyhow!("no random numbers"))?;
        Ok(Self {
            secret: format!("{:032x}", u128::from_le_bytes(random.expose())),
            planner: Mutex::default(),
            probed: Mutex::default(),
            client: client.with_limits(client.limits()),
            pools: Pools::default(),
            reviews: metrics.register(
                "scheduler_reviews",
                "Other schedulers' writes, by verdict",
                Family::default(),
            ),
        })
    }

    pub(super) fn open(&self) -> mpsc::UnboundedReceiver<Question> {
        let (sender, questions) = mpsc::unbounded_channel();
        *lock(&self.planner) = Some(sender);
        questions
    }

    pub(super) fn take_probe(&self) -> Option<Scope> {
        lock(&self.probed).take()
    }

    /// None if the write cannot be judged.
    async fn judge(&self, request: &Request) -> Option<Answer> {
        let is_dry_run = request.attributes["dryRun"] == true;
        let object = &request.object;
        if request.kind().1 != "Binding" {
            let claim = ResourceClaim::read_or_salvage(&object.to_string()).ok()?;
            let replaces = Version::deserialize(&request.old_object["metadata"]["resourceVersion"]).ok()?;
            return self
                .ask(Review { write: Write::Allocation(Box::new(claim), replaces), is_dry_run })
                .await;
        }
        let (namespace, name) = (request.namespace(), text(&object["metadata"]["name"]));
        let uid = Uid::deserialize(&object["metadata"]["uid"]).ok().filter(|uid| *uid != Uid::default());
        let binding = |fetched| {
            let write = Write::Binding {
                pod: (namespace.into(), name.into()),
                uid,
                node: text(&object["target"]["name"]).into(),
                fetched,
            };
            Review { write, is_dry_run }
        };
        match self.ask(binding(None)).await? {
            Answer::UnknownPod if is_name(name) => {
                let json: Box<RawValue> =
                    self.client.fetch(&api::Request::get(Kind::POD.path(namespace, name))).await.ok()?;
                self.ask(binding(Some(Arc::new(Pod::read_or_salvage(json.get()).ok()?)))).await
            }
            answer => Some(answer),
        }
    }

    async fn ask(&self, review: Review) -> Option<Answer> {
        let (reply, answer) = oneshot::channel();
        lock(&self.planner).as_ref()?.send((review, reply)).ok()?;
        answer.await.ok()
    }
}

pub(super) struct Handler(pub Arc<Desk>);

impl server::Handler for Handler {
    async fn respond(&self, request: http::Request<Incoming>) -> Result<String, Refusal> {
        let desk = &self.0;
        let scope = Scope::ALL.into_iter().find(|scope| request.uri().path() == scope.path(&desk.secret));
        let scope = scope.ok_or_else(|| (StatusCode::NOT_FOUND, "no such path".to_owned()))?;
        let request = desk.pools.read(request.into_body()).await?.parse(false)?;
        let mut response = Response::default();
        if request.object["metadata"]["name"] == PROBE && request.attributes["dryRun"] == true {
            *lock(&desk.probed) = Some(scope);
        } else {
            let verdict = match desk.judge(&request).await {
                Some(Answer::Allowed) => "allowed",
                Some(Answer::UnknownPod) | None => "unjudged",
                Some(Answer::Denied(why)) => {
                    tracing::debug!(
                        namespace = request.namespace(),
                        name = request.attribute("name"),
                        why,
                        "denied a write"
                    );
                    response.denial = Some((Reason::Forbidden, why));
                    "denied"
                }
            };
            desk.reviews.get_or_create(&[("verdict", verdict)]).inc();
        }
        Ok(response.to_review(&request).to_string())
    }
}
