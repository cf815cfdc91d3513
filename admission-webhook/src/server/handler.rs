//! One review, from its path and body to its reply.

use std::time::Instant;

use http::{Method, StatusCode};
use hyper::body::Incoming;
use podpath_admission::review::Request;
use podpath_admission::server::{self, Pools, Refusal};
use podpath_daemon::Metrics;
use podpath_daemon::pod_start::StepTime;
use podpath_objects::span::{Span, Step};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use serde_json::Value;
use tracing::Instrument;

use super::job::{Call, Decider};
use crate::decide::{DefaultRequests, LABEL_PATHS, Part};
use crate::namespaces::Namespaces;
use crate::reload::LivePolicies;
use crate::verdict::Verdict;

const ROUTES: [&str; 2] = ["validate", "mutate"];

pub(crate) struct Handler {
    policies: LivePolicies,
    pools: Pools,
    decider: Decider,
    reviews: Family<[(&'static str, &'static str); 2], Counter>,
    refusals: Family<[(&'static str, u16); 1], Counter>,
    durations: Histogram,
    admission: StepTime,
}

impl server::Handler for Handler {
    async fn respond(&self, request: http::Request<Incoming>) -> Result<String, Refusal> {
        let span = tracing::debug_span!("review", path = request.uri().path(), uid = tracing::field::Empty);
        self.review(request).instrument(span).await.inspect_err(|(status, _)| {
            self.refusals.get_or_create(&[("code", status.as_u16())]).inc();
        })
    }
}

impl Handler {
    pub(crate) fn new(
        namespaces: Namespaces,
        policies: LivePolicies,
        requests: DefaultRequests,
        metrics: &Metrics,
    ) -> Self {
        let durations = Histogram::new(exponential_buckets(0.0001, 4.0, 9));
        let [admission] = StepTime::register(metrics, ["admission"]);
        Self {
            admission,
            policies,
            pools: Pools::default(),
            decider: Decider::new(namespaces, requests),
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

    async fn review(&self, request: http::Request<Incoming>) -> Result<String, Refusal> {
        let started = Instant::now();
        let (route, part) =
            route(request.uri().path()).filter(|_| request.method() == Method::POST).ok_or_else(|| {
                (StatusCode::NOT_FOUND, "POST an AdmissionReview to /validate or /mutate".to_owned())
            })?;
        let policies = self.policies.current();
        let needs_all =
            !matches!(part, Part::Label(_)) && policies.may_touch_managed_fields(route == "mutate");
        let body = self.pools.read(request.into_body()).await?;
        let decide = async |with_managed_fields| {
            let request = body.parse(with_managed_fields)?;
            tracing::Span::current().record("uid", request.attribute("uid"));
            let call = Call { route, part: part.clone(), request, policies: policies.clone() };
            let job = self.decider.prepare(call).await?;
            self.decider.decide(&job).await.map(|verdict| (job, verdict))
        };
        let (mut job, mut verdict) = decide(needs_all).await?;
        if verdict.reached_managed_fields && !needs_all {
            drop((job, verdict));
            (job, verdict) = decide(true).await?;
        }
        self.record(route, &job.call.request, &verdict, started);
        Ok(verdict.to_response(&job.call.request).to_review(&job.call.request).to_string())
    }

    /// Every review that gets a verdict ends here.
    fn record(&self, route: &'static str, request: &Request, verdict: &Verdict, started: Instant) {
        self.reviews.get_or_create(&[("route", route), ("verdict", verdict.label())]).inc();
        self.durations.observe(started.elapsed().as_secs_f64());
        // A policy's message may quote the object, so only its rule is logged.
        let denial = verdict.denials.first().map(|(_, finding)| finding);
        tracing::debug!(
            route,
            kind = request.kind().1,
            namespace = request.namespace(),
            name = request.attribute("name"),
            verdict = verdict.label(),
            rule = denial.map(|finding| &finding.rule),
            warnings = verdict.warnings.len(),
            changes = verdict.mutated.as_ref().map(|mutated| changed_paths(&request.object, mutated)),
            "reviewed"
        );
        if request.makes_a_pod() {
            self.admission.observe(started.elapsed());
            let span = || Span::since(Step::Admission, request.subject(), started);
            podpath_span_export::emit(|| span().with("route", route).with("verdict", verdict.label()));
        }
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
