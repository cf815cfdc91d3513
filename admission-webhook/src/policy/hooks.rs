//! What must be registered for the policies to be called, and no more.
//!
//! Bindings that agree in all but their resources share a webhook, and so a call.

use std::collections::BTreeSet;

use podpath_kit::labels::{Operator, Requirement, Selector};
use serde_json::{Value, json};

use super::Binding;
use super::matching::{MatchPolicy, Rule, UNTOUCHABLE, lists, split};
use super::spec::Action;
use crate::json::digest;

/// These serve each resource in one version, so rules for them never ask for different conversions.
const GROUPS_OF_ONE_VERSION: [&str; 5] = ["", "apps", "batch", "policy", "rbac.authorization.k8s.io"];

#[derive(Default)]
pub struct Hook {
    /// Stays the same while policies come and go.
    pub name: String,
    /// The end of its path. A replica that does not know it has other policies, and evaluates them all.
    pub id: String,
    pub is_mutating: bool,
    pub fails_closed: bool,
    pub reinvoked: bool,
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    /// CEL, for what rules cannot say.
    pub conditions: BTreeSet<String>,
    pub rules: Vec<Value>,
}

pub(super) fn assign(bindings: &mut [Binding]) -> Vec<Hook> {
    let mut hooks: Vec<Hook> = Vec::new();
    for binding in bindings {
        let mut own = hook_for(binding);
        let rules = std::mem::take(&mut own.rules);
        if rules.is_empty() {
            continue;
        }
        let position = hooks.iter().position(|hook| hook.name == own.name).unwrap_or(hooks.len());
        if position == hooks.len() {
            hooks.push(own);
        }
        let hook = &mut hooks[position];
        for rule in rules {
            if !hook.rules.contains(&rule) {
                hook.rules.push(rule);
            }
        }
        // A validation may run twice but must not be missed, so any change of members changes the id.
        if !hook.is_mutating {
            hook.id = digest([&hook.id, "/", &binding.name].concat());
        }
        binding.hook = Some(position);
    }
    hooks
}

fn hook_for(binding: &Binding) -> Hook {
    let policy = &binding.policy;
    let sides = [&binding.policy.constraints, &binding.resources];
    let rules = match binding.resources.resource_rules.as_slice() {
        [] => policy.constraints.resource_rules.clone(),
        narrower => {
            let pairs = policy
                .constraints
                .resource_rules
                .iter()
                .flat_map(|rule| narrower.iter().map(move |other| (rule, other)));
            pairs.filter_map(|(rule, other)| intersection(rule, other)).collect()
        }
    };
    let mut conditions = BTreeSet::new();
    for side in sides {
        let expressed = |rule| expression(rule, side.match_policy);
        conditions.extend(side.exclude_resource_rules.iter().map(|rule| format!("!({})", expressed(rule))));
        if side.resource_rules.iter().any(|rule| !rule.resource_names.is_empty()) {
            conditions.insert(side.resource_rules.iter().map(expressed).collect::<Vec<_>>().join(" || "));
        }
    }
    let is_broad = |rule: &Rule| {
        rule.resources.iter().any(|resource| split(resource).0 == "*")
            && UNTOUCHABLE.iter().any(|(group, _)| lists(&rule.api_groups, group))
    };
    if rules.iter().any(is_broad) {
        let names = json!(UNTOUCHABLE.map(|(group, resource)| format!("{group}/{resource}")));
        conditions.insert(format!("!(request.resource.group + '/' + request.resource.resource in {names})"));
    }
    let versioned =
        rules.iter().flat_map(|rule| rule.api_groups.iter().map(move |group| (group, &rule.api_versions)));
    let versions: BTreeSet<_> =
        versioned.filter(|(group, _)| !GROUPS_OF_ONE_VERSION.contains(&group.as_str())).collect();

    let fails_closed =
        !policy.ignores_errors && (policy.is_mutating || binding.actions.contains(&Action::Deny));
    let namespace_selector = both(sides.map(|side| &side.namespace_selector));
    let object_selector = both(sides.map(|side| &side.object_selector));
    let flags = [policy.is_mutating, fails_closed, policy.reinvoked];
    let name = digest(json!([flags, namespace_selector, object_selector, conditions, versions]).to_string());
    Hook {
        id: name.clone(),
        name,
        is_mutating: policy.is_mutating,
        fails_closed,
        reinvoked: policy.reinvoked,
        namespace_selector,
        object_selector,
        conditions,
        rules: rules.iter().flat_map(registered).collect(),
    }
}

/// One selector, of expressions alone.
fn both(selectors: [&Selector; 2]) -> Selector {
    let labels = selectors.iter().flat_map(|selector| selector.match_labels.iter());
    let labels = labels.map(|(key, value)| Requirement {
        key: key.into(),
        operator: Operator::In,
        values: vec![value.into()],
    });
    let expressions = selectors.iter().flat_map(|selector| selector.match_expressions.iter().cloned());
    Selector { match_expressions: labels.chain(expressions).collect(), ..Selector::default() }
}

fn intersection(rule: &Rule, other: &Rule) -> Option<Rule> {
    fn meet(one: &str, other: &str) -> Option<String> {
        (one == "*" || other == "*" || one == other).then(|| if one == "*" { other } else { one }.to_owned())
    }
    fn meet_resources(one: &str, other: &str) -> Option<String> {
        let main = meet(split(one).0, split(other).0)?;
        let sub = meet(split(one).1, split(other).1)?;
        Some(if sub.is_empty() { main } else { format!("{main}/{sub}") })
    }
    let common = |ours: &[String], theirs: &[String], meet: fn(&str, &str) -> Option<String>| {
        let found: Vec<_> =
            ours.iter().flat_map(|one| theirs.iter().filter_map(|other| meet(one, other))).collect();
        (!found.is_empty()).then_some(found)
    };
    Some(Rule {
        api_groups: common(&rule.api_groups, &other.api_groups, meet)?,
        operations: common(&rule.operations, &other.operations, meet)?,
        resources: common(&rule.resources, &other.resources, meet_resources)?,
        scope: meet(&rule.scope, &other.scope)?,
        ..rule.clone()
    })
}

/// One rule for each resource, and `*` alone in its list, as the apiserver demands.
fn registered(rule: &Rule) -> impl Iterator<Item = Value> {
    let tidy =
        |list: &[String]| if lists(list, "*") { json!(["*"]) } else { json!(BTreeSet::from_iter(list)) };
    rule.resources.iter().map(move |resource| {
        json!({
            "apiGroups": tidy(&rule.api_groups),
            "apiVersions": tidy(&rule.api_versions),
            "operations": tidy(&rule.operations),
            "resources": [resource],
            "scope": rule.scope,
        })
    })
}

/// CEL that is true for the requests that `rule` covers.
fn expression(rule: &Rule, policy: MatchPolicy) -> String {
    let among = |field: &str, list: &[String]| match lists(list, "*") {
        true => "true".to_owned(),
        false => format!("{field} in {}", json!(list)),
    };
    let resource = |listed: &String| {
        let (main, sub) = split(listed);
        let sub = among("request.?subResource.orValue('')", &[sub.to_owned()]);
        format!("{} && {sub}", among("request.resource.resource", &[main.to_owned()]))
    };
    let mut terms = vec![
        among("request.resource.group", &rule.api_groups),
        among("request.operation", &rule.operations),
        format!("({})", rule.resources.iter().map(resource).collect::<Vec<_>>().join(" || ")),
    ];
    if policy == MatchPolicy::Exact {
        terms.push(among("request.requestResource.version", &rule.api_versions));
    }
    if !rule.resource_names.is_empty() {
        terms.push(format!("request.?name.orValue('') in {}", json!(rule.resource_names)));
    }
    if rule.scope != "*" {
        let in_none = "(request.?namespace.orValue('') == '' || request.resource.resource == 'namespaces')";
        terms.push(format!("{}{in_none}", if rule.scope == "Cluster" { "" } else { "!" }));
    }
    terms.join(" && ")
}
