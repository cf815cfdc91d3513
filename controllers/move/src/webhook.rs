//! Answers an eviction with 429 until the pod may go. Drains ask again after that, as they do for a budget.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use podpath_admission::leader::{Duty, Hook, Reviewer};
use podpath_admission::review::{Reason, Request, Response};
use podpath_client::api::{Client, Error};
use podpath_daemon::Metrics;
use podpath_objects::json::items;
use podpath_objects::moving::{HeldEviction, Moving};
use podpath_objects::names::{MOVE_LEASE, MOVE_WEBHOOK_ANNOTATION};
use podpath_objects::object::{Kind, Meta};
use podpath_objects::uid::Uid;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::Options;
use crate::act::eviction;
use crate::board::{Board, Key};
use crate::gather::{find, is_cordoned};
use crate::model::{Deployment, Pod, ReplicaSet};
use crate::obstacle::has_exclusive_volume;

/// The name of no pod.
const PROBE: &str = "podpath-move-probe";
const TIMEOUT_SECONDS: i32 = 5;
/// For the reads behind an answer, so that no move begins for an eviction that the apiserver has let through.
const PATIENCE: Duration = Duration::from_secs(4);
/// The task ends a move at its deadline. If it cannot, evictions pass this much later.
const BACKSTOP: Duration = Duration::from_secs(4);
/// A drain sends the evictions of a node's pods within about this time.
const ONE_ROUND: Duration = Duration::from_secs(2);

pub(crate) fn duty(metrics: &Metrics) -> Duty {
    let evictions = Hook {
        name: "evictions.move",
        group: "",
        resources: &["pods/eviction"],
        operation: "CREATE",
        condition: None,
    };
    let help = "1 while the apiserver asks this process about evictions";
    Duty {
        name: MOVE_LEASE.to_owned(),
        annotation: MOVE_WEBHOOK_ANNOTATION,
        hooks: vec![evictions],
        timeout_seconds: TIMEOUT_SECONDS,
        probe: eviction("default", PROBE, &json!({})).query("dryRun", "All"),
        probe_name: PROBE,
        subject: "evictions",
        consequence: "they do not wait for a replacement",
        called: metrics.register("move_webhook_called", help, Gauge::default()),
    }
}

pub(crate) struct Desk {
    board: Arc<Board>,
    client: Client,
    longest_hold: Duration,
    /// The namespace and name of this process's pod.
    own_pod: Option<(String, String)>,
    own_pod_held_since: Mutex<Option<Timestamp>>,
    verdicts: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Reviewer for Desk {
    async fn review(&self, request: &Request) -> Response {
        let (verdict, why) = match timeout(PATIENCE, self.why_hold(request)).await {
            Ok(Ok(Some(why))) => ("held", Some(why)),
            Ok(Ok(None)) => ("allowed", None),
            unjudged => {
                let error = unjudged.ok().and_then(Result::err).unwrap_or(Error::Timeout(PATIENCE));
                let (namespace, pod) = (request.namespace(), request.attribute("name"));
                tracing::warn!(namespace, pod, %error, "let an eviction through unjudged");
                ("unjudged", None)
            }
        };
        self.verdicts.get_or_create(&[("verdict", verdict)]).inc();
        Response { denial: why.map(|why| (Reason::TooManyRequests, why.to_owned())), ..Response::default() }
    }
}

impl Desk {
    pub(crate) fn new(options: &Options, board: Arc<Board>, client: &Client, metrics: &Metrics) -> Self {
        let help = "Evictions reviewed, by verdict: held, allowed or unjudged";
        Self {
            board,
            client: client.with_limits(client.limits()),
            longest_hold: options.move_deadline + BACKSTOP,
            own_pod: options.move_service.clone(),
            own_pod_held_since: Mutex::default(),
            verdicts: metrics.register("move_evictions", help, Family::default()),
        }
    }

    async fn why_hold(&self, request: &Request) -> Result<Option<&'static str>, Error> {
        let (namespace, name) = (request.namespace(), request.attribute("name"));
        let options = &request.object["deleteOptions"];
        // `kubectl drain --dry-run=server` says so in the body alone.
        if request.attributes["dryRun"] == true || items(&options["dryRun"]).next().is_some() {
            return Ok(None);
        }
        if self.own_pod.as_ref().is_some_and(|own| own.0 == namespace && own.1 == name) {
            return Ok(self
                .holds_own_pod()
                .await
                .then_some("this pod moves the others, so it goes after them"));
        }
        let found = match self.board.held(namespace, name) {
            None => self.examine(namespace, name, options).await?,
            held => held,
        };
        let Some((key, eviction)) = found else { return Ok(None) };
        let is_held = self.board.track(key, name, |tracked| {
            let first_asked = tracked.eviction.get_or_insert(eviction).first_asked;
            tracked.last_asked = Some(Timestamp::now());
            tracked.verdict.is_none() && self.may_hold_since(first_asked)
        });
        Ok((is_held == Some(true))
            .then_some("the pod is moving, and is evicted once its replacement is available"))
    }

    fn may_hold_since(&self, first_asked: Timestamp) -> bool {
        Timestamp::now().duration_since(first_asked).unsigned_abs() < self.longest_hold
    }

    /// Without this, a drain of the leader's own node would end every move that it has begun.
    async fn holds_own_pod(&self) -> bool {
        sleep(ONE_ROUND).await;
        let mut since = self.own_pod_held_since.lock().unwrap_or_else(PoisonError::into_inner);
        let is_held =
            self.board.holds_an_eviction() && self.may_hold_since(*since.get_or_insert(Timestamp::now()));
        since.take_if(|_| !is_held);
        is_held
    }

    /// None for a pod that cannot move, or serves nobody.
    async fn examine(
        &self,
        namespace: &str,
        name: &str,
        options: &Value,
    ) -> Result<Option<(Key, HeldEviction)>, Error> {
        let client = &self.client;
        let pod: Option<Pod> = find(client, Kind::POD, namespace, name).await?;
        let meant = options["preconditions"]["uid"].as_str().map(Uid::from);
        let is_meant = |pod: &Pod| meant.is_none_or(|uid| uid == pod.metadata.uid);
        let Some(pod) = pod.filter(|pod| pod.is_ready() && is_meant(pod)) else { return Ok(None) };
        let Some(deployment) = self.deployment_of(&pod).await? else { return Ok(None) };
        let is_wanted = deployment.metadata.deletion_timestamp.is_none() && deployment.spec.replicas > 0;
        if !is_wanted || deployment.surge().is_err() || has_exclusive_volume(client, &pod).await? {
            return Ok(None);
        }
        let eviction = match Moving::of(&pod.metadata).and_then(|moving| moving.eviction) {
            Some(from_an_earlier_leader) => from_an_earlier_leader,
            None => HeldEviction {
                first_asked: Timestamp::now(),
                was_cordoned: is_cordoned(client, &pod.spec.node_name).await?,
                grace_period_seconds: options["gracePeriodSeconds"].as_i64(),
            },
        };
        Ok(Some((Key { namespace: namespace.into(), deployment: deployment.metadata.name }, eviction)))
    }

    async fn deployment_of(&self, pod: &Pod) -> Result<Option<Deployment>, Error> {
        let namespace = &pod.metadata.namespace;
        let owner = match controller(&pod.metadata, Kind::REPLICA_SET) {
            Some((set, uid)) => {
                let set: Option<ReplicaSet> = find(&self.client, Kind::REPLICA_SET, namespace, &set).await?;
                set.filter(|set| set.metadata.uid == uid)
                    .and_then(|set| controller(&set.metadata, Kind::DEPLOYMENT))
            }
            None => Moving::of(&pod.metadata).and_then(|_| controller(&pod.metadata, Kind::DEPLOYMENT)),
        };
        let Some((name, uid)) = owner else { return Ok(None) };
        let deployment: Option<Deployment> = find(&self.client, Kind::DEPLOYMENT, namespace, &name).await?;
        Ok(deployment.filter(|deployment| deployment.metadata.uid == uid))
    }
}

fn controller<A: Default>(object: &Meta<A>, kind: Kind) -> Option<(Box<str>, Uid)> {
    let owner = object.controller().filter(|owner| *owner.kind == *kind.name)?;
    Some((owner.name.clone(), owner.uid))
}
