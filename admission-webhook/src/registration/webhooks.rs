//! The webhooks that the rules need. Every default is written out, so that they compare with what is stored.

use podpath_kit::labels::{Operator, Requirement};
use serde_json::{Value, json};

use crate::decide::{
    AUDIT_LABEL, ENFORCE_LABEL, FILL_LABEL, LABEL_PATHS, REQUESTS_LABEL, SCHEDULER_LABEL, WARN_LABEL,
};
use crate::policy::{Hook, Policies};
use crate::workload::WORKLOADS;

/// How the apiserver reaches us.
pub enum Address {
    Service { namespace: String, name: String, port: u16 },
    Url(http::Uri),
}

impl Address {
    /// The name that our certificate must have.
    pub fn host(&self) -> String {
        match self {
            Self::Service { namespace, name, .. } => format!("{name}.{namespace}.svc"),
            Self::Url(url) => url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned(),
        }
    }

    fn client_config(&self, path: &str) -> Value {
        match self {
            Self::Service { namespace, name, port } => {
                json!({"service": {"namespace": namespace, "name": name, "port": port, "path": path}})
            }
            Self::Url(url) => json!({"url": format!("{}{path}", url.to_string().trim_end_matches('/'))}),
        }
    }
}

pub struct Plan {
    pub address: Address,
    pub excluded_namespaces: Vec<String>,
}

impl Plan {
    /// Policies come first, so that the built-in mutations see the containers that they add.
    pub fn webhooks(&self, policies: &Policies, mutating: bool) -> Vec<Value> {
        let route = if mutating { "mutate" } else { "validate" };
        let of_policies = policies.hooks.iter().filter(|hook| hook.is_mutating == mutating).map(|hook| {
            self.webhook(hook, &format!("{}.policies", hook.name), &format!("/{route}/policies/{}", hook.id))
        });
        let built_in = built_in().into_iter().filter(|hook| hook.is_mutating == mutating);
        of_policies.chain(built_in.map(|hook| self.webhook(&hook, &hook.name, &hook.id))).collect()
    }

    fn webhook(&self, hook: &Hook, name: &str, path: &str) -> Value {
        let ungated = requirement("kubernetes.io/metadata.name", Operator::NotIn, &self.excluded_namespaces);
        let mut webhook = json!({
            "name": format!("{name}.podpath.dev"),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "matchPolicy": "Equivalent",
            "failurePolicy": if hook.fails_closed { "Fail" } else { "Ignore" },
            // A replica that hangs must not make the rules that only advise cost a request its deadline.
            "timeoutSeconds": if hook.fails_closed { 10 } else { 3 },
            "clientConfig": self.address.client_config(path),
            "rules": hook.rules,
            "namespaceSelector": selector(hook.namespace_selector.match_expressions.iter().chain([&ungated])),
            "objectSelector": selector(hook.object_selector.match_expressions.iter()),
        });
        if hook.is_mutating {
            webhook["reinvocationPolicy"] = json!(if hook.reinvoked { "IfNeeded" } else { "Never" });
        }
        if !hook.conditions.is_empty() {
            let all: Vec<_> = hook.conditions.iter().map(|condition| format!("({condition})")).collect();
            webhook["matchConditions"] = json!([{"name": "resources", "expression": all.join(" && ")}]);
        }
        webhook
    }
}

/// Their ids are their paths.
fn built_in() -> [Hook; 7] {
    let rule = |group: &str, resource: &str, operations: &[&str]| json!({"apiGroups": [group], "apiVersions": ["v1"], "resources": [resource], "operations": operations, "scope": "Namespaced"});
    let (new_pods, debugging) =
        (rule("", "pods", &["CREATE"]), rule("", "pods/ephemeralcontainers", &["UPDATE"]));
    let pods = [rule("", "pods", &["CREATE", "UPDATE"]), debugging.clone()];
    let workloads = WORKLOADS.map(|(group, _, resource, _)| rule(group, resource, &["CREATE", "UPDATE"]));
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
    [
        Hook { fails_closed: true, ..hook("enforce", ENFORCE_LABEL, &pods) },
        hook("warn", WARN_LABEL, &both),
        implied_warnings,
        hook("audit", AUDIT_LABEL, &both),
        hook("fill", FILL_LABEL, &[new_pods.clone(), debugging]),
        hook("requests", REQUESTS_LABEL, std::slice::from_ref(&new_pods)),
        hook("mutate", SCHEDULER_LABEL, &[new_pods]),
    ]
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

fn selector<'a>(requirements: impl Iterator<Item = &'a Requirement>) -> Value {
    let written = |one: &Requirement| match one.values.as_slice() {
        [] => json!({"key": one.key, "operator": one.operator}),
        _ => json!(one),
    };
    let expressions: Vec<_> = requirements.map(written).collect();
    if expressions.is_empty() { json!({}) } else { json!({"matchExpressions": expressions}) }
}
