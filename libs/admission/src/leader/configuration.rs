//! The leader's ValidatingWebhookConfiguration.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{MatchCondition, RuleWithOperations, ValidatingWebhook};
use podpath_client::api::{Client, Error, Request};
use podpath_objects::names::{ARBITER_UNREACHED, GROUP};
use podpath_objects::object::{Kind, Meta, MetaOnly, format_time};
use serde_json::json;

use super::{Duty, Hook};
use crate::registration::Address;

const KIND: Kind = Kind::VALIDATING_WEBHOOK_CONFIGURATION;
pub(super) const RENEWAL: Duration = Duration::from_secs(120);
/// A registration that a killed leader leaves behind matches nothing after this long.
const LIFETIME: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    Whole,
    Probes,
}

impl Scope {
    pub(super) const ALL: [Self; 2] = [Self::Whole, Self::Probes];

    pub(super) fn path(self, secret: &str) -> String {
        format!("/{secret}/{}", if self == Self::Whole { "whole" } else { "probes" })
    }
}

pub(super) struct Configuration {
    pub duty: Duty,
    address: Address,
    bundle: String,
    secret: String,
    /// As this process last wrote it.
    written: Mutex<Option<Meta>>,
}

impl Configuration {
    pub(super) fn new(duty: Duty, address: Address, bundle: String, secret: String) -> Self {
        Self { duty, address, bundle, secret, written: Mutex::default() }
    }

    pub(super) async fn write(&self, client: &Client, scope: Scope) -> Result<(), Error> {
        let path = KIND.path("", &self.duty.name);
        let state = if scope == Scope::Whole { "registered" } else { ARBITER_UNREACHED };
        let configuration = json!({
            "apiVersion": KIND.api_version,
            "kind": KIND.name,
            "metadata": {"name": self.duty.name, "annotations": {self.duty.annotation: state}},
            "webhooks": self.webhooks(scope),
        });
        let written: MetaOnly = match client.fetch(&Request::merge_patch(path.clone(), &configuration)).await
        {
            // Behind a Service it is a release's, and must not come back while that is being removed.
            Err(error) if error.is_not_found() && matches!(self.address, Address::Url(_)) => {
                // Unlike a POST, this needs the right for one name only.
                let apply = http::Request::patch(format!("{path}?fieldManager={}", self.duty.name))
                    .header("content-type", "application/apply-patch+yaml")
                    .body(configuration.to_string().into_bytes());
                client.kube().request(apply.map_err(|error| Error::Transport(error.to_string()))?).await?
            }
            written => written?,
        };
        *self.written.lock().unwrap_or_else(PoisonError::into_inner) = Some(written.metadata);
        Ok(())
    }

    /// Unless the next leader has written its own already.
    pub(super) async fn withdraw(&self, client: &Client) -> Result<(), Error> {
        let Some(written) = self.written.lock().unwrap_or_else(PoisonError::into_inner).take() else {
            return Ok(());
        };
        let path = KIND.path("", &self.duty.name);
        let unchanged = json!({"resourceVersion": written.resource_version});
        let request = if written.labels.get("app.kubernetes.io/managed-by").is_some() {
            Request::merge_patch(path, &json!({"metadata": unchanged, "webhooks": null}))
        } else {
            Request::new(Method::DELETE, path, json!({"preconditions": unchanged}).to_string())
        };
        match client.send(&request).await {
            Err(error) if !error.is_conflict() && !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    fn webhooks(&self, scope: Scope) -> Vec<ValidatingWebhook> {
        let Duty { name, hooks, probe_name, .. } = &self.duty;
        if scope == Scope::Probes {
            let is_probe = format!("object.metadata.name == '{probe_name}'");
            return Vec::from_iter(hooks.first().map(|hook| self.webhook(hook, scope, is_probe)));
        }
        let is_others =
            format!("!has(request.options.fieldManager) || request.options.fieldManager != {}", json!(name));
        // A write's own entry in managedFields is the only clock that a match condition has.
        let ends = format_time(Timestamp::now() + LIFETIME);
        let is_current = format!(
            "!has(object.metadata.managedFields) || object.metadata.managedFields.all(it, !has(it.time) || it.time < '{ends}')"
        );
        let whole = |hook: &Hook| {
            let conditions = [Some(&*is_others), hook.condition, Some(&*is_current)].into_iter().flatten();
            let expression =
                Vec::from_iter(conditions.map(|condition| format!("({condition})"))).join(" && ");
            self.webhook(hook, scope, expression)
        };
        hooks.iter().map(whole).collect()
    }

    fn webhook(&self, hook: &Hook, scope: Scope, expression: String) -> ValidatingWebhook {
        let mut client_config = self.address.client_config(&scope.path(&self.secret));
        client_config.ca_bundle = Some(ByteString(self.bundle.clone().into_bytes()));
        let rule = RuleWithOperations {
            api_groups: Some(vec![hook.group.to_owned()]),
            api_versions: Some(vec!["v1".to_owned()]),
            resources: Some(hook.resources.iter().map(ToString::to_string).collect()),
            operations: Some(vec![hook.operation.to_owned()]),
            scope: Some("Namespaced".to_owned()),
        };
        ValidatingWebhook {
            name: format!("{}.{GROUP}", hook.name),
            admission_review_versions: vec!["v1".to_owned()],
            side_effects: "NoneOnDryRun".to_owned(),
            failure_policy: Some("Ignore".to_owned()),
            timeout_seconds: Some(self.duty.timeout_seconds),
            client_config,
            rules: Some(vec![rule]),
            match_conditions: Some(vec![MatchCondition { name: "of-others".to_owned(), expression }]),
            ..ValidatingWebhook::default()
        }
    }
}
