//! One review, from its path and body to its reply.

use std::sync::Arc;
use std::time::Instant;

use http::{Method, StatusCode};
use hyper::body::Incoming;
use podpath_kit::daemon::Metrics;
use podpath_kit::span::{self, Span, Step};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tracing::Instrument;

use super::body::Pools;
use super::{PATIENCE, Refusal};
use crate::decide::{Case, DefaultRequests, ENFORCE_LABEL, LABEL_PATHS, Meter, Part, WARN_LABEL};
use crate::namespaces::Namespaces;
use crate::policy::{Policies, selects};
use crate::reload::LivePolicies;
use crate::review::{Request, Verdict};

/// About a millisecond's work. A review that needs more starts again on a thread of its own.
const QUICK_STEPS: usize = 50_000;
const SLOW_REVIEWS_AT_ONCE: usize = 2;
const ROUTES: [&str; 2] = ["validate", "mutate"];

pub struct Handler {
    namespaces: Namespaces,
    policies: LivePolicies,
    requests: DefaultRequests,
    pools: Pools,
    slow_turns: Arc<Semaphore>,
    reviews: Family<[(&'static str, &'static str); 2], Counter>,
    refusals: Family<[(&'static str, u16); 1], Counter>,
    durations: Histogram,
}

/// All that a verdict depends on.
struct Job {
    route: &'static str,
    part: Part,
    request: Request,
    namespace: Arc<Value>,
    policies: Arc<Policies>,
}

impl Job {
    fn decide(&self, requests: &DefaultRequests, meter: &Meter) -> Verdict {
        let Self { part, request, namespace, policies, .. } = self;
        let case = Case { request, namespace, part, policies, meter };
        if self.route == "mutate" { case.mutate(requests) } else { case.validate() }
    }
}

impl Handler {
    pub fn new(
        namespaces: Namespaces,
        policies: LivePolicies,
        requests: DefaultRequests,
        metrics: &Metrics,
    ) -> Self {
        let durations = Histogram::new(exponential_buckets(0.0001, 4.0, 9));
        Self {
            namespaces,
            policies,
            requests,
            pools: Pools::default(),
            slow_turns: Semaphore::new(SLOW_REVIEWS_AT_ONCE).into(),
            reviews: metrics.register(
                "admission_reviews",
                "Reviews, by route and verdict",
                Family::default(),
            ),
            refusals: metrics.register(
                "admission_refusals",
                "Requests that got no verdict, by status",
                Family::default(),
            ),
            durations: metrics.register(
                "admission_review_duration_seconds",
                "From headers to verdict",
                durations,
            ),
        }
    }

    pub(super) async fn respond(&self, request: http::Request<Incoming>) -> Result<String, Refusal> {
        let span = tracing::debug_span!("review", path = request.uri().path(), uid = tracing::field::Empty);
        self.review(request).instrument(span).await.inspect_err(|(status, _)| {
            self.refusals.get_or_create(&[("code", status.as_u16())]).inc();
        })
    }

    async fn review(&self, request: http::Request<Incoming>) -> Result<String, Refusal> {
        let started = Instant::now();
        let (route, part) =
            route(request.uri().path()).filter(|_| request.method() == Method::POST).ok_or_else(|| {
                (StatusCode::NOT_FOUND, "POST an AdmissionReview to /validate or /mutate".to_owned())
            })?;
        let policies = self.policies.current();
        let needs_all =
            !matches!(part, Part::Label(_)) && policies.may_touch_managed_fields(route == "mutate");
        let (request, share) = self.pools.read(request.into_body(), needs_all).await?;
        tracing::Span::current().record("uid", request.attribute("uid"));
        let namespace = self.namespace(request.namespace(), route, &part, &policies).await?;
        let job = Arc::new(Job { route, part, request, namespace, policies });
        let verdict = self.decide(&job).await?;
        self.record(route, &job.request, &verdict, started);
        let reply = verdict.to_review(&job.request).to_string();
        if share.is_none() {
            // Freeing the trees can wait until the reply has been sent. A large one must go with its share.
            tokio::spawn(async move { drop((job, verdict)) });
        }
        Ok(reply)
    }

    /// Every review that gets a verdict ends here.
    fn record(&self, route: &'static str, request: &Request, verdict: &Verdict, started: Instant) {
        self.reviews.get_or_create(&[("route", route), ("verdict", verdict.label())]).inc();
        self.durations.observe(started.elapsed().as_secs_f64());
        let denial = verdict.denials.first().map(|(_, finding)| finding);
        tracing::debug!(
            route,
            kind = request.kind().1,
            namespace = request.namespace(),
            name = request.attribute("name"),
            verdict = verdict.label(),
            rule = denial.map(|finding| &finding.rule),
            reason = denial.map(|finding| &finding.message),
            warnings = verdict.warnings.len(),
            changes = verdict.mutated.as_ref().map(|mutated| changed_paths(&request.object, mutated)),
            "reviewed"
        );
        if request.makes_a_pod() {
            let span = || Span::since(Step::Admission, request.subject(), started);
            span::emit(|| span().with("route", route).with("verdict", verdict.label()));
        }
    }

    async fn namespace(
        &self,
        name: &str,
        route: &str,
        part: &Part,
        policies: &Policies,
    ) -> Result<Arc<Value>, Refusal> {
        if name.is_empty() {
            return Ok(Arc::default());
        }
        let selected = |namespace: &Value| {
            let has = |label: &str| {
                namespace["metadata"]["labels"][label].as_str().is_some_and(|value| value != "privileged")
            };
            match part {
                Part::Label(label) => has(label) || *label == WARN_LABEL && has(ENFORCE_LABEL),
                Part::Policies(id) => policies
                    .hooks
                    .iter()
                    .all(|hook| hook.id != *id || selects(&hook.namespace_selector, namespace)),
                Part::All => {
                    !policies.hooks.is_empty()
                        || LABEL_PATHS.iter().any(|(path, label)| path[1..].starts_with(route) && has(label))
                }
            }
        };
        let found = timeout(PATIENCE, self.namespaces.get(name, selected)).await;
        let found = found
            .map_err(|error| error.to_string())
            .and_then(|found| found.map_err(|error| error.to_string()));
        found.map_err(|cause| {
            (StatusCode::SERVICE_UNAVAILABLE, format!("cannot read the namespace {name}: {cause}"))
        })
    }

    /// Keeps a costly review from holding up the threads that serve the others.
    async fn decide(&self, job: &Arc<Job>) -> Result<Verdict, Refusal> {
        let quick = {
            let meter = Meter::new(QUICK_STEPS);
            Some(job.decide(&self.requests, &meter)).filter(|_| !meter.review_is_spent())
        };
        if let Some(verdict) = quick {
            return Ok(verdict);
        }
        let turn = timeout(PATIENCE, self.slow_turns.clone().acquire_owned()).await;
        let turn = turn
            .map_err(|_| (StatusCode::SERVICE_UNAVAILABLE, "too many costly reviews at once".to_owned()))?;
        let job = job.clone();
        let requests = self.requests.clone();
        let slow = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            job.decide(&requests, &Meter::default())
        });
        slow.await.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    }
}

/// Without the values, which may be secret.
fn changed_paths(before: &Value, after: &Value) -> String {
    let patch = json_patch::diff(before, after);
    let paths: Vec<_> = patch.iter().map(|operation| operation.path().as_str()).collect();
    paths.join(" ")
}

fn route(path: &str) -> Option<(&'static str, Part)> {
    let (route, rest) =
        ROUTES.into_iter().find_map(|route| Some((route, path.strip_prefix('/')?.strip_prefix(route)?)))?;
    let part = match rest.strip_prefix("/policies/") {
        Some(id) => Part::Policies(id.to_owned()),
        None if rest.is_empty() => Part::All,
        None => Part::Label(LABEL_PATHS.iter().find(|(known, _)| *known == path)?.1),
    };
    Some((route, part))
}
