//! The webhooks that the rules need. Every default is written out, so that they compare with what is stored.

use k8s_openapi::api::admissionregistration::v1::{MatchCondition, MutatingWebhook, RuleWithOperations};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use podpath_admission::registration::Address;
use podpath_objects::labels::{Operator, Requirement};
use podpath_objects::names::{
    AUDIT_LABEL, ENFORCE_LABEL, FILL_LABEL, GROUP, REQUESTS_LABEL, SCHEDULER_LABEL, WARN_LABEL,
};
use podpath_rules::workload::WORKLOADS;
use serde_json::{Value, json};

use crate::decide::LABEL_PATHS;
use crate::policy::{Hook, Policies};

pub(crate) const POLICIES_SUFFIX: &str = ".policies";

pub(crate) struct Plan {
    pub address: Address,
    pub excluded_namespaces: Vec<String>,
    /// Whether there is a scheduler to route pods to.
    pub routes: bool,
}

impl Plan {
    /// Policies come first, so that the built-in mutations see the containers that they add.
    pub(crate) fn webhooks(&self, policies: &Policies, mutating: bool) -> Vec<Value> {
        let route = if mutating { "mutate" } else { "validate" };
        let of_policies = policies.hooks.iter().filter(|hook| hook.is_mutating == mutating).map(|hook| {
            self.webhook(
                hook,
                &format!("{}{POLICIES_SUFFIX}", hook.name),
                &format!("/{route}/policies/{}", hook.id),
            )
        });
        let built_in = built_in(self.routes).into_iter().filter(|hook| hook.is_mutating == mutating);
        of_policies.chain(built_in.map(|hook| self.webhook(&hook, &hook.name, &hook.id))).collect()
    }

    /// A validating webhook is a mutating one without a `reinvocationPolicy`.
    fn webhook(&self, hook: &Hook, name: &str, path: &str) -> Value {
        let ungated = requirement("kubernetes.io/metadata.name", Operator::NotIn, &self.excluded_namespaces);
        let namespaces = hook.namespace_selector.match_expressions.iter().chain([&ungated]);
        let reinvocation = if hook.reinvoked { "IfNeeded" } else { "Never" };
        let mut webhook = json!(MutatingWebhook {
            name: format!("{name}.{GROUP}"),
            admission_review_versions: vec!["v1".into()],
            side_effects: "None".into(),
            match_policy: Some("Equivalent".into()),
            failure_policy: Some(if hook.fails_closed { "Fail" } else { "Ignore" }.into()),
            // A replica that hangs must not make the rules that only advise cost a request its deadline.
            timeout_seconds: Some(if hook.fails_closed { 10 } else { 3 }),
            client_config: self.address.client_config(path),
            namespace_selector: Some(selector(namespaces)),
            object_selector: Some(selector(hook.object_selector.match_expressions.iter())),
            reinvocation_policy: hook.is_mutating.then(|| reinvocation.into()),
            match_conditions: match_conditions(hook),
            rules: None,
        });
        // A hook's rules are JSON already.
        webhook["rules"] = json!(hook.rules);
        webhook
    }
}

fn match_conditions(hook: &Hook) -> Option<Vec<MatchCondition>> {
    if hook.conditions.is_empty() {
        return None;
    }
    let all: Vec<_> = hook.conditions.iter().map(|condition| format!("({condition})")).collect();
    Some(vec![MatchCondition { name: "resources".into(), expression: all.join(" && ") }])
}

fn rule(group: &str, resource: &str, operations: &[&str]) -> Value {
    json!(RuleWithOperations {
        api_groups: Some(vec![group.into()]),
        api_versions: Some(vec!["v1".into()]),
        resources: Some(vec![resource.into()]),
        operations: Some(operations.iter().map(ToString::to_string).collect()),
        scope: Some("Namespaced".into()),
    })
}

/// Their ids are their paths.
fn built_in(routes: bool) -> Vec<Hook> {
    let new_pods = rule("", "pods", &["CREATE"]);
    let debugging = rule("", "pods/ephemeralcontainers", &["UPDATE"]);
    let pods = [rule("", "pods", &["CREATE", "UPDATE"]), debugging.clone()];
    let workloads = WORKLOADS.map(|(kind, _)| rule(kind.group(), kind.plural, &["CREATE", "UPDATE"]));
    let both = [&pods[..], &workloads].concat();

    let hook = |name: &str, label: &str, rules: &[Value]| {
        let path = LABEL_PATHS.iter().find(|(_, known)| *known == label).map_or("", |(path, _)| path);
        let is_mutating = path.starts_with("/mutate");
        let mut hook = Hook {
            name: name.into(),
            id: path.into(),
            is_mutating,
            reinvoked: true,
            rules: rules.into(),
            ..Hook::default()
        };
        hook.namespace_selector.match_expressions = opted_in(label, is_mutating);
        hook
    };
    let mut implied_warnings = hook("workloads", WARN_LABEL, &workloads);
    implied_warnings.namespace_selector.match_expressions =
        [opted_in(ENFORCE_LABEL, false), vec![requirement(WARN_LABEL, Operator::DoesNotExist, &[])]].concat();
    let mut relabelling = rule("", "namespaces", &["UPDATE"]);
    relabelling["scope"] = "Cluster".into();
    let mut hooks = vec![
        Hook { fails_closed: true, ..hook("enforce", ENFORCE_LABEL, &pods) },
        hook("warn", WARN_LABEL, &both),
        implied_warnings,
        hook("audit", AUDIT_LABEL, &both),
        hook("fill", FILL_LABEL, &[new_pods.clone(), debugging]),
        hook("requests", REQUESTS_LABEL, std::slice::from_ref(&new_pods)),
        hook("namespaces", ENFORCE_LABEL, &[relabelling]),
    ];
    hooks.extend(routes.then(|| hook("mutate", SCHEDULER_LABEL, &[new_pods])));
    hooks
}

fn opted_in(label: &str, is_mutation: bool) -> Vec<Requirement> {
    let off = if is_mutation { "false" } else { "privileged" };
    vec![requirement(label, Operator::Exists, &[]), requirement(label, Operator::NotIn, &[off.to_owned()])]
}

fn requirement(key: &str, operator: Operator, values: &[String]) -> Requirement {
    Requirement {
        key: key.into(),
        operator,
        values: values.iter().map(|value| value.as_str().into()).collect(),
    }
}

fn selector<'a>(requirements: impl Iterator<Item = &'a Requirement>) -> LabelSelector {
    let written = |one: &Requirement| LabelSelectorRequirement {
        key: one.key.to_string(),
        operator: format!("{:?}", one.operator),
        values: unless_empty(one.values.iter().map(ToString::to_string).collect()),
    };
    LabelSelector { match_expressions: unless_empty(requirements.map(written).collect()), match_labels: None }
}

/// The apiserver stores no empty list.
fn unless_empty<T>(list: Vec<T>) -> Option<Vec<T>> {
    if list.is_empty() { None } else { Some(list) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Replicas of two releases compare digests of these, so not a field may differ.
    #[test]
    fn an_entry_is_as_the_apiserver_stores_it() {
        let address = Address::Service { namespace: "n".into(), name: "s".into(), port: 443 };
        let plan = Plan { address, excluded_namespaces: vec!["kube-system".into()], routes: true };
        let expected = json!({
            "name": "mutate.podpath.dev",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "matchPolicy": "Equivalent",
            "failurePolicy": "Ignore",
            "timeoutSeconds": 3,
            "reinvocationPolicy": "IfNeeded",
            "clientConfig": {"service": {"namespace": "n", "name": "s", "port": 443, "path": "/mutate/scheduler"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"], "scope": "Namespaced"}],
            "namespaceSelector": {"matchExpressions": [
                {"key": SCHEDULER_LABEL, "operator": "Exists"},
                {"key": SCHEDULER_LABEL, "operator": "NotIn", "values": ["false"]},
                {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system"]},
            ]},
            "objectSelector": {},
        });
        assert_eq!(plan.webhooks(&Policies::default(), true).last(), Some(&expected));
    }
}
