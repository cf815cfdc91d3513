//! Which requests a policy or a binding is for.

use anyhow::{Result, ensure};
use podpath_admission::review::Request;
use podpath_objects::labels::{Operator, Selector};
use serde::Deserialize;
use serde_json::Value;

use crate::json::text;

/// Groups and resources that no policy of the webhook sees, since a cluster that cannot write them cannot be mended.
pub(super) const UNTOUCHABLE: [(&str, &str); 9] = [
    ("", "nodes"),
    ("authentication.k8s.io", "selfsubjectreviews"),
    ("authentication.k8s.io", "tokenreviews"),
    ("authorization.k8s.io", "localsubjectaccessreviews"),
    ("authorization.k8s.io", "selfsubjectaccessreviews"),
    ("authorization.k8s.io", "selfsubjectrulesreviews"),
    ("authorization.k8s.io", "subjectaccessreviews"),
    ("certificates.k8s.io", "certificatesigningrequests"),
    ("coordination.k8s.io", "leases"),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Match {
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    pub resource_rules: Vec<Rule>,
    pub exclude_resource_rules: Vec<Rule>,
    pub match_policy: MatchPolicy,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
pub(super) enum MatchPolicy {
    Exact,
    #[default]
    Equivalent,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rule {
    pub api_groups: Vec<String>,
    pub api_versions: Vec<String>,
    pub operations: Vec<String>,
    pub resources: Vec<String>,
    #[serde(default)]
    pub resource_names: Vec<String>,
    #[serde(default = "any_scope")]
    pub scope: String,
}

fn any_scope() -> String {
    "*".to_owned()
}

pub(super) fn lists(patterns: &[String], value: &str) -> bool {
    patterns.iter().any(|pattern| pattern == "*" || pattern == value)
}

/// `pods/exec` as its two parts.
pub(super) fn split(resource: &str) -> (&str, &str) {
    resource.split_once('/').unwrap_or((resource, ""))
}

pub(crate) fn selects(selector: &Selector, object: &Value) -> bool {
    let label = |key: &str| object["metadata"]["labels"][key].as_str();
    selector.match_labels.iter().all(|(key, value)| label(key) == Some(value))
        && selector.match_expressions.iter().all(|requirement| requirement.accepts(label(&requirement.key)))
}

/// A request, as rules see it.
pub(super) struct Target<'a> {
    request: &'a Request,
    namespace: &'a Value,
    operation: &'a str,
    subresource: &'a str,
    is_namespace: bool,
    is_in_a_namespace: bool,
    /// Group, version and resource: as the object is sent to us, and as the client wrote it.
    sent: [&'a str; 3],
    written: [&'a str; 3],
}

impl<'a> Target<'a> {
    pub(super) fn of(request: &'a Request, namespace: &'a Value) -> Self {
        let parts = |resource: &'a Value| ["group", "version", "resource"].map(|part| text(&resource[part]));
        let sent = parts(&request.attributes["resource"]);
        let written =
            request.attributes.get("requestResource").filter(|one| one.is_object()).map_or(sent, parts);
        let operation = request.attribute("operation");
        let subresource = request.attribute("subResource");
        let is_namespace = request.kind() == ("", "Namespace");
        let is_in_a_namespace = !request.namespace().is_empty();
        Self { request, namespace, operation, subresource, is_namespace, is_in_a_namespace, sent, written }
    }

    /// No policy may stand in the way of mending the policies.
    pub(super) fn is_exempt(&self) -> bool {
        self.sent[0] == "admissionregistration.k8s.io" && self.sent[2].contains("admissionpolic")
    }

    pub(super) fn is_untouchable(&self) -> bool {
        UNTOUCHABLE.contains(&(self.sent[0], self.sent[2]))
    }
}

impl Rule {
    fn covers(&self, target: &Target, [group, version, resource]: [&str; 3], any_version: bool) -> bool {
        let is_resource = |(main, sub): (&str, &str)| {
            (main == "*" || main == resource) && (sub == "*" || sub == target.subresource)
        };
        self.resources.iter().any(|listed| is_resource(split(listed)))
            && lists(&self.operations, target.operation)
            && lists(&self.api_groups, group)
            && (any_version || lists(&self.api_versions, version))
            && (self.scope == "*" || (self.scope == "Cluster") != target.is_in_a_namespace)
            && (self.resource_names.is_empty()
                || self.resource_names.iter().any(|name| name == target.request.attribute("name")))
    }

    fn validate(&self) -> Result<()> {
        let lists = [&self.api_groups, &self.api_versions, &self.operations, &self.resources];
        ensure!(
            lists.iter().all(|list| !list.is_empty()),
            "a rule needs apiGroups, apiVersions, operations and resources"
        );
        ensure!(
            self.api_versions.iter().chain(&self.resources).all(|entry| !entry.is_empty()),
            "a version or resource is empty"
        );
        ensure!(
            ["*", "Cluster", "Namespaced"].contains(&self.scope.as_str()),
            "unknown scope {:?}",
            self.scope
        );
        for operation in &self.operations {
            ensure!(
                ["*", "CREATE", "UPDATE", "DELETE", "CONNECT"].contains(&operation.as_str()),
                "unknown operation {operation:?}"
            );
        }
        Ok(())
    }
}

impl Match {
    /// A policy's own rules say in which version it reads the object. Other rules take any equivalent one.
    pub(super) fn matches(&self, target: &Target, of_policy: bool) -> bool {
        let Target { request, namespace, .. } = *target;
        let any = |rules: &[Rule], any_version| {
            rules.iter().any(|rule| match self.match_policy {
                MatchPolicy::Exact => rule.covers(target, target.written, false),
                MatchPolicy::Equivalent => rule.covers(target, target.sent, any_version),
            })
        };
        let mut objects =
            [&request.object, &request.old_object].into_iter().filter(|object| !object.is_null());
        let namespace = if target.is_namespace { objects.clone().next() } else { Some(namespace) };
        (self.resource_rules.is_empty() || any(&self.resource_rules, !of_policy))
            && !any(&self.exclude_resource_rules, true)
            && namespace
                .is_none_or(|namespace| namespace.is_null() || selects(&self.namespace_selector, namespace))
            && (self.object_selector.is_empty()
                || objects
                    .any(|object| object["metadata"].is_object() && selects(&self.object_selector, object)))
    }

    /// Whatever passes here, the apiserver must take in our registration.
    pub(super) fn validate(&self) -> Result<()> {
        self.resource_rules.iter().chain(&self.exclude_resource_rules).try_for_each(Rule::validate)?;
        [&self.namespace_selector, &self.object_selector].into_iter().try_for_each(validate_selector)
    }

    pub(super) fn names_namespace(&self, name: &str) -> bool {
        const KEY: &str = "kubernetes.io/metadata.name";
        let selector = &self.namespace_selector;
        selector.match_labels.get(KEY) == Some(name)
            || selector.match_expressions.iter().any(|requirement| {
                *requirement.key == *KEY
                    && requirement.operator == Operator::In
                    && requirement.accepts(Some(name))
            })
    }

    /// The untouchable resources that the rules ask for by name.
    pub(super) fn untouchable(&self) -> impl Iterator<Item = &'static str> {
        let is_named = |(group, resource): &(&str, &str)| {
            self.resource_rules.iter().any(|rule| {
                lists(&rule.api_groups, group)
                    && rule.resources.iter().any(|listed| split(listed).0 == *resource)
            })
        };
        UNTOUCHABLE.into_iter().filter(is_named).map(|(_, resource)| resource)
    }

    /// Whether the rules may take an object of this resource as it is created.
    pub(super) fn may_cover(&self, group: &str, version: &str, resource: &str) -> bool {
        self.resource_rules.iter().any(|rule| {
            lists(&rule.api_groups, group)
                && lists(&rule.api_versions, version)
                && lists(&rule.operations, "CREATE")
                && rule.resources.iter().any(|listed| {
                    let (main, sub) = split(listed);
                    ["*", resource].contains(&main) && ["*", ""].contains(&sub)
                })
        })
    }
}

pub(super) fn validate_selector(selector: &Selector) -> Result<()> {
    let is_word = |word: &str, longest: usize, marks: &str| {
        (1..=longest).contains(&word.len())
            && word.chars().all(|letter| letter.is_ascii_alphanumeric() || marks.contains(letter))
            && word.trim_matches(|letter| marks.contains(letter)) == word
    };
    let check = |key: &str, values: &mut dyn Iterator<Item = &str>| {
        let (prefix, name) = key.split_once('/').unwrap_or(("a", key));
        let is_domain = prefix.len() <= 253
            && prefix.split('.').all(|part| is_word(part, 253, "-"))
            && prefix == prefix.to_lowercase();
        ensure!(is_domain && is_word(name, 63, "-_."), "{key:?} is not a label's key");
        for value in values {
            ensure!(value.is_empty() || is_word(value, 63, "-_."), "{value:?} is not a label's value");
        }
        Ok(())
    };
    for requirement in &selector.match_expressions {
        let fits = match requirement.operator {
            Operator::In | Operator::NotIn => !requirement.values.is_empty(),
            Operator::Exists | Operator::DoesNotExist => requirement.values.is_empty(),
            Operator::Gt | Operator::Lt => false,
        };
        ensure!(
            fits,
            "selector on {:?}: use In or NotIn with values, or Exists or DoesNotExist without",
            requirement.key
        );
        check(&requirement.key, &mut requirement.values.iter().map(|value| &**value))?;
    }
    selector.match_labels.iter().try_for_each(|(key, value)| check(key, &mut [value].into_iter()))
}
