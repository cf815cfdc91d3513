//! Answers a policy's `authorizer` with SubjectAccessReviews.
//!
//! An evaluation cannot wait. It notes the checks that have no answer yet, and is run again once they have.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

use futures::future::join_all;
use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::authorization::v1::{
    FieldSelectorAttributes, LabelSelectorAttributes, NonResourceAttributes, ResourceAttributes,
    SubjectAccessReview, SubjectAccessReviewSpec,
};
use podpath_cel::{AccessCheck, Authorizer, Decision};
use podpath_client::api::{Client, Request};
use podpath_objects::object::Kind;
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde_json::Value;

use super::lock;

const LIFETIME: Duration = Duration::from_secs(10);
const MAX_REMEMBERED: usize = 10_000;
const NO_RIGHT: &str = "the webhook may not create SubjectAccessReviews, which `authorizer` needs: \
    set the chart's webhook.authorizer";

type Answer = podpath_cel::Result<Decision>;

pub(crate) struct AccessReviews {
    client: Client,
    /// By the digest of the review's spec.
    remembered: Mutex<HashMap<Vec<u8>, (Decision, Instant)>>,
    lacks_the_right: Once,
}

/// The checks of one admission request. Each has one answer throughout.
pub(crate) struct Checks {
    reviews: Arc<AccessReviews>,
    answers: Mutex<HashMap<AccessCheck, Option<Answer>>>,
}

/// The authorizer of the user who made a request.
pub(crate) struct Asker<'a> {
    pub checks: &'a Checks,
    pub user: &'a Value,
}

impl AccessReviews {
    pub(crate) fn new(client: Client) -> Arc<Self> {
        Arc::new(Self { client, remembered: Mutex::default(), lacks_the_right: Once::new() })
    }

    pub(crate) fn checks(self: &Arc<Self>) -> Checks {
        Checks { reviews: self.clone(), answers: Mutex::default() }
    }

    fn recall(&self, spec: &SubjectAccessReviewSpec) -> Option<Decision> {
        let remembered = lock(&self.remembered);
        remembered
            .get(&key(spec))
            .filter(|(_, since)| since.elapsed() < LIFETIME)
            .map(|(decision, _)| decision.clone())
    }

    async fn ask(&self, spec: SubjectAccessReviewSpec) -> Answer {
        let key = key(&spec);
        let asked = Instant::now();
        let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let request = Request::create(Kind::SUBJECT_ACCESS_REVIEW.collection(""), &review);
        let status = match self.client.fetch::<SubjectAccessReview>(&request).await {
            Ok(review) => review.status.unwrap_or_default(),
            Err(error) if error.is_forbidden() => {
                self.lacks_the_right.call_once(|| tracing::warn!("{NO_RIGHT}"));
                return Err(podpath_cel::Error::Other(NO_RIGHT.to_owned().into()));
            }
            Err(error) => return Ok(Decision { error: Some(error.to_string()), ..Decision::default() }),
        };
        let decision = Decision {
            allowed: status.allowed,
            reason: status.reason.unwrap_or_default(),
            error: status.evaluation_error,
        };
        if decision.error.is_none() {
            let mut remembered = lock(&self.remembered);
            if remembered.len() >= MAX_REMEMBERED {
                remembered.clear();
            }
            remembered.insert(key, (decision.clone(), asked));
        }
        Ok(decision)
    }
}

impl Authorizer for Asker<'_> {
    fn decide(&self, check: &AccessCheck) -> Answer {
        let mut answers = lock(&self.checks.answers);
        let recall = || self.checks.reviews.recall(&spec(check, self.user)).map(Ok);
        answers
            .entry(check.clone())
            .or_insert_with(recall)
            .clone()
            .unwrap_or(Err(podpath_cel::Error::Unanswered))
    }
}

impl Asker<'_> {
    pub(crate) fn has_open_checks(&self) -> bool {
        lock(&self.checks.answers).values().any(Option::is_none)
    }

    pub(crate) async fn answer_open_checks(&self) {
        let open: Vec<_> = {
            let answers = lock(&self.checks.answers);
            answers.iter().filter(|(_, answer)| answer.is_none()).map(|(check, _)| check.clone()).collect()
        };
        let answers =
            join_all(open.iter().map(|check| self.checks.reviews.ask(spec(check, self.user)))).await;
        lock(&self.checks.answers).extend(open.into_iter().zip(answers.into_iter().map(Some)));
    }
}

fn key(spec: &SubjectAccessReviewSpec) -> Vec<u8> {
    digest(&SHA256, serde_json::json!(spec).to_string().as_bytes()).as_ref().to_vec()
}

fn spec(check: &AccessCheck, requester: &Value) -> SubjectAccessReviewSpec {
    let user = match &check.service_account {
        Some((namespace, name)) => UserInfo {
            username: Some(format!("system:serviceaccount:{namespace}:{name}")),
            groups: Some(vec![
                "system:serviceaccounts".to_owned(),
                format!("system:serviceaccounts:{namespace}"),
            ]),
            ..UserInfo::default()
        },
        None => UserInfo::deserialize(requester).unwrap_or_default(),
    };
    let verb = Some(check.verb.clone());
    let at_path = check.path.clone().map(|path| NonResourceAttributes { path: Some(path), verb });
    SubjectAccessReviewSpec {
        user: user.username,
        uid: user.uid,
        groups: user.groups,
        extra: user.extra,
        resource_attributes: at_path.is_none().then(|| resource_attributes(check)),
        non_resource_attributes: at_path,
    }
}

fn resource_attributes(check: &AccessCheck) -> ResourceAttributes {
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let fields = |raw| FieldSelectorAttributes { raw_selector: Some(raw), requirements: None };
    let labels = |raw| LabelSelectorAttributes { raw_selector: Some(raw), requirements: None };
    ResourceAttributes {
        verb: given(&check.verb),
        group: given(&check.group),
        version: Some("*".to_owned()),
        resource: given(&check.resource),
        subresource: given(&check.subresource),
        namespace: given(&check.namespace),
        name: given(&check.name),
        field_selector: given(&check.field_selector).map(fields),
        label_selector: given(&check.label_selector).map(labels),
    }
}
