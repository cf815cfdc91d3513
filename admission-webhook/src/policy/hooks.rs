//! What must be registered for the policies to be called, and no more.
//!
//! Bindings that agree in all but their resources share a webhook, and so a call.

use std::collections::{BTreeSet, HashMap, HashSet};

use podpath_objects::digest::short_digest;
use podpath_objects::labels::{Operator, Requirement, Selector};
use serde_json::{Value, json};

use super::Binding;
use super::fold::covering;
use super::matching::{MatchPolicy, Rule, UNTOUCHABLE, lists, split};
use super::spec::Action;

/// These serve each resource in one version, so rules for them never ask for different conversions.
const GROUPS_OF_ONE_VERSION: [&str; 5] = ["", "apps", "batch", "policy", "rbac.authorization.k8s.io"];
/// With more than this many, those that differ only in their selectors and exclusions become one.
const MAX_HOOKS: usize = 64;

#[derive(Default)]
pub(crate) struct Hook {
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

/// What one binding needs.
struct Need<'a> {
    binding: &'a mut Binding,
    hook: Hook,
    /// The same for all that one webhook could serve, were it called for more.
    family: String,
}

pub(super) fn assign(bindings: &mut [Binding]) -> Vec<Hook> {
    let mut needs: Vec<_> = bindings.iter_mut().map(need_of).collect();
    needs.retain(|need| !need.hook.rules.is_empty());
    let names: HashSet<_> = needs.iter().map(|need| &need.hook.name).collect();
    let is_crowded = names.len() > MAX_HOOKS;

    let mut positions = HashMap::new();
    let mut groups: Vec<(String, Vec<Need>)> = Vec::new();
    for need in needs {
        let name = if is_crowded { need.family.clone() } else { need.hook.name.clone() };
        let position = *positions.entry(name.clone()).or_insert(groups.len());
        if position == groups.len() {
            groups.push((name, Vec::new()));
        }
        need.binding.hook = Some(position);
        groups[position].1.push(need);
    }
    groups.into_iter().map(|(name, needs)| shared_hook(name, &needs)).collect()
}

/// `needs` is not empty.
fn shared_hook(name: String, needs: &[Need]) -> Hook {
    let first = &needs[0].hook;
    let selector = |of: fn(&Hook) -> &Selector| {
        let all: Vec<_> = needs.iter().map(|need| of(&need.hook)).collect();
        if all.iter().all(|one| *one == of(first)) { of(first).clone() } else { covering(&all) }
    };
    let mut conditions = first.conditions.clone();
    conditions.retain(|condition| needs.iter().all(|need| need.hook.conditions.contains(condition)));
    let mut seen = HashSet::new();
    let rules = needs.iter().flat_map(|need| &need.hook.rules).filter(|rule| seen.insert(*rule));
    // A validation may run twice but must not be missed, so any change of members changes the id.
    let mut id = name.clone();
    for need in needs.iter().filter(|_| !first.is_mutating) {
        id = short_digest([&id, "/", &need.binding.name].concat());
    }
    Hook {
        name,
        id,
        namespace_selector: selector(|hook| &hook.namespace_selector),
        object_selector: selector(|hook| &hook.object_selector),
        conditions,
        rules: rules.cloned().collect(),
        ..*first
    }
}

fn need_of(binding: &mut Binding) -> Need<'_> {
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
    let is_broad = rules.iter().any(reaches_the_untouchable_by_a_wildcard);
    if is_broad {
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
    let name =
        short_digest(json!([flags, namespace_selector, object_selector, conditions, versions]).to_string());
    let family = short_digest(json!([flags, is_broad, versions]).to_string());
    let hook = Hook {
        id: name.clone(),
        name,
        is_mutating: policy.is_mutating,
        fails_closed,
        reinvoked: policy.reinvoked,
        namespace_selector,
        object_selector,
        conditions,
        rules: rules.iter().flat_map(registered).collect(),
    };
    Need { binding, hook, family }
}

fn reaches_the_untouchable_by_a_wildcard(rule: &Rule) -> bool {
    UNTOUCHABLE.iter().any(|(group, resource)| {
        rule.resources.iter().any(|listed| match split(listed).0 {
            "*" => lists(&rule.api_groups, group),
            named => named == *resource && lists(&rule.api_groups, "*"),
        })
    })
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
    rule.resources.iter().filter_map(move |resource| {
        let mut groups = rule.api_groups.clone();
        groups.retain(|group| !UNTOUCHABLE.contains(&(group, split(resource).0)));
        if groups.is_empty() {
            return None;
        }
        Some(json!({
            "apiGroups": tidy(&groups),
            "apiVersions": tidy(&rule.api_versions),
            "operations": tidy(&rule.operations),
            "resources": [resource],
            "scope": rule.scope,
        }))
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
