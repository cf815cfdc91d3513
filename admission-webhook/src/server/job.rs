//! From a request to its verdict: gathers what that depends on, and finds a thread for it.

use std::sync::Arc;

use http::StatusCode;
use podpath_admission::review::Request;
use podpath_admission::server::{PATIENCE, Refusal};
use podpath_objects::names::{ENFORCE_LABEL, WARN_LABEL};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};

use super::relabel;
use crate::cluster::access::{AccessReviews, Asker, Checks};
use crate::cluster::schemas::SchemaCache;
use crate::cluster::version::Minor;
use crate::decide::{Case, DefaultRequests, LABEL_PATHS, Meter, Part};
use crate::json::text;
use crate::namespaces::Namespaces;
use crate::policy::{Policies, selects};
use crate::schema::Schemas;
use crate::verdict::{Finding, Verdict};

/// About a millisecond's work. A review that needs more starts again on a thread of its own.
const QUICK_STEPS: usize = 200_000;
const SLOW_REVIEWS_AT_ONCE: usize = 2;

/// What the apiserver asked for.
pub(super) struct Call {
    pub route: &'static str,
    pub part: Part,
    pub request: Request,
    pub policies: Arc<Policies>,
}

/// All that a verdict depends on.
pub(super) struct Job {
    pub call: Call,
    namespace: Arc<Value>,
    minor: u32,
    schemas: Option<Arc<Schemas>>,
    checks: Checks,
}

impl Job {
    fn asker(&self) -> Asker<'_> {
        Asker { checks: &self.checks, user: &self.call.request.attributes["userInfo"] }
    }

    fn decide(&self, requests: &DefaultRequests, meter: &Meter) -> Verdict {
        let Call { route, part, request, policies } = &self.call;
        let asker = self.asker();
        let case = Case {
            part,
            minor: self.minor,
            schemas: self.schemas.as_deref(),
            authorizer: Some(&asker),
            ..Case::new(request, &self.namespace, policies, meter)
        };
        if *route == "mutate" { case.mutate(requests) } else { case.validate() }
    }
}

pub(super) struct Decider {
    namespaces: Namespaces,
    minor: Minor,
    schemas: SchemaCache,
    access: Arc<AccessReviews>,
    requests: DefaultRequests,
    slow_turns: Arc<Semaphore>,
}

fn unavailable(cause: String) -> Refusal {
    (StatusCode::SERVICE_UNAVAILABLE, cause)
}

impl Decider {
    pub(super) fn new(namespaces: Namespaces, requests: DefaultRequests) -> Self {
        let client = namespaces.client();
        Self {
            minor: Minor::follow(client.clone()),
            schemas: SchemaCache::new(client.clone()),
            access: AccessReviews::new(client.clone()),
            namespaces,
            requests,
            slow_turns: Semaphore::new(SLOW_REVIEWS_AT_ONCE).into(),
        }
    }

    pub(super) async fn prepare(&self, call: Call) -> Result<Arc<Job>, Refusal> {
        let gather =
            async { Ok((self.namespace(&call).await?, self.minor.get().await, self.schemas(&call).await)) };
        let gathered = timeout(PATIENCE, gather).await;
        let (namespace, minor, schemas) =
            gathered.map_err(|_| unavailable("the apiserver does not answer".to_owned()))??;
        Ok(Arc::new(Job { call, namespace, minor, schemas, checks: self.access.checks() }))
    }

    async fn namespace(&self, call: &Call) -> Result<Arc<Value>, Refusal> {
        let name = call.request.namespace();
        if name.is_empty() {
            return Ok(Arc::default());
        }
        let hooks = &call.policies.hooks;
        let selected = |namespace: &Value| {
            let has = |label: &str| {
                namespace["metadata"]["labels"][label].as_str().is_some_and(|value| value != "privileged")
            };
            match &call.part {
                Part::Label(label) => has(label) || *label == WARN_LABEL && has(ENFORCE_LABEL),
                Part::Policies(id) => {
                    hooks.iter().all(|hook| hook.id != *id || selects(&hook.namespace_selector, namespace))
                }
                Part::All => {
                    !hooks.is_empty()
                        || LABEL_PATHS
                            .iter()
                            .any(|(path, label)| path[1..].starts_with(call.route) && has(label))
                }
            }
        };
        let found = self.namespaces.get(name, selected).await;
        found.map_err(|cause| unavailable(format!("cannot read the namespace {name}: {cause}")))
    }

    async fn schemas(&self, call: &Call) -> Option<Arc<Schemas>> {
        if call.route != "mutate" || matches!(call.part, Part::Label(_)) || !call.policies.has_mutations() {
            return None;
        }
        let resource = &call.request.attributes["resource"];
        let kind = ["group", "version", "kind"].map(|part| text(&call.request.attributes["kind"][part]));
        self.schemas.get(text(&resource["group"]), text(&resource["version"]), kind).await
    }

    pub(super) async fn decide(&self, job: &Arc<Job>) -> Result<Verdict, Refusal> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let mut verdict = self.decide_once(job).await?;
            let asker = job.asker();
            if !asker.has_open_checks() {
                if job.call.request.kind() == ("", "Namespace") {
                    // Boxed, so that the reviews of pods do not carry its state.
                    let warnings =
                        Box::pin(relabel::warnings(&job.call, job.minor, self.namespaces.client())).await;
                    verdict
                        .warnings
                        .extend(warnings.into_iter().map(|warning| Finding::new(ENFORCE_LABEL, warning)));
                }
                return Ok(verdict);
            }
            let answered = timeout_at(deadline, asker.answer_open_checks()).await;
            answered
                .map_err(|_| unavailable("the apiserver does not answer SubjectAccessReviews".to_owned()))?;
        }
    }

    /// Keeps a costly review from holding up the threads that serve the others.
    async fn decide_once(&self, job: &Arc<Job>) -> Result<Verdict, Refusal> {
        {
            let meter = Meter::new(QUICK_STEPS);
            let verdict = job.decide(&self.requests, &meter);
            if !meter.review_is_spent() {
                return Ok(verdict);
            }
        }
        let turn = timeout(PATIENCE, self.slow_turns.clone().acquire_owned()).await;
        let turn = turn.map_err(|_| unavailable("too many costly reviews at once".to_owned()))?;
        let job = job.clone();
        let requests = self.requests.clone();
        let slow = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            job.decide(&requests, &Meter::default())
        });
        slow.await.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    }
}
