//! From an admission review to the planner's answer.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use podpath_admission::leader::Reviewer;
use podpath_admission::review::{Reason, Request, Response};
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

use crate::planner::{Answer, Review, Write};

pub(crate) type Question = (Review, oneshot::Sender<Answer>);

pub(super) struct Desk {
    planner: Mutex<Option<mpsc::UnboundedSender<Question>>>,
    client: Client,
    reviews: Family<[(&'static str, &'static str); 1], Counter>,
}

fn lock<T>(value: &Mutex<T>) -> MutexGuard<'_, T> {
    value.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Desk {
    pub(super) fn new(client: &Client, metrics: &Metrics) -> Self {
        Self {
            planner: Mutex::default(),
            client: client.with_limits(client.limits()),
            reviews: metrics.register(
                "scheduler_reviews",
                "Other schedulers' writes, by verdict",
                Family::default(),
            ),
        }
    }

    pub(super) fn open(&self) -> mpsc::UnboundedReceiver<Question> {
        let (sender, questions) = mpsc::unbounded_channel();
        *lock(&self.planner) = Some(sender);
        questions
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

impl Reviewer for Desk {
    async fn review(&self, request: &Request) -> Response {
        let mut response = Response::default();
        let verdict = match self.judge(request).await {
            Some(Answer::Allowed) => "allowed",
            Some(Answer::UnknownPod) | None => "unjudged",
            Some(Answer::Denied(why)) => {
                let (namespace, name) = (request.namespace(), request.attribute("name"));
                tracing::debug!(namespace, name, why, "denied a write");
                response.denial = Some((Reason::Forbidden, why));
                "denied"
            }
        };
        self.reviews.get_or_create(&[("verdict", verdict)]).inc();
        response
    }
}
