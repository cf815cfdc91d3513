//! What both kinds of policy do first: match, find their params, and test their conditions.

use serde_json::Value;

use super::case::{Case, Part};
use super::matching::{Target, selects};
use super::spec::IfNotFound;
use super::{Binding, Policy};
use crate::cel::{self, Expression, Inputs, Scope};
use crate::json::{NULL, text};

/// The bindings that the case asks for and its request matches.
pub(super) fn matching<'a>(case: &Case<'a>, mutating: bool) -> Vec<&'a Binding> {
    let hook = match case.part {
        Part::Label(_) => return Vec::new(),
        Part::All => None,
        Part::Policies(id) => case.policies.hooks.iter().position(|hook| hook.id == *id),
    };
    let Some(target) = Target::of(case.request, case.namespace) else { return Vec::new() };
    let matches = |binding: &&Binding| {
        binding.policy.is_mutating == mutating
            && (hook.is_none() || binding.hook == hook)
            && binding.policy.constraints.matches(&target, true)
            && binding.resources.matches(&target, false)
    };
    case.policies.bindings.iter().filter(matches).collect()
}

impl Binding {
    /// The policy is evaluated once with each. A param that names no namespace is found from any.
    pub(super) fn params(&self, request_namespace: &str) -> Result<Vec<&Value>, &'static str> {
        let Some((all, wanted)) = self.policy.params.as_ref().zip(self.param_ref.as_ref()) else {
            return Ok(vec![&NULL]);
        };
        let namespace = if wanted.namespace.is_empty() { request_namespace } else { &wanted.namespace };
        let is_wanted = |param: &&Value| {
            ["", namespace].contains(&text(&param["metadata"]["namespace"]))
                && wanted
                    .selector
                    .as_ref()
                    .map_or(param["metadata"]["name"] == wanted.name, |selector| selects(selector, param))
        };
        let found: Vec<_> = all.iter().filter(is_wanted).collect();
        if found.is_empty() && wanted.parameter_not_found_action == IfNotFound::Deny {
            return Err(
                "failed to configure binding: no params found for policy binding with `Deny` parameterNotFoundAction",
            );
        }
        Ok(found)
    }
}

impl Policy {
    pub(super) fn scope<'a>(&'a self, case: &Case<'a>, object: &'a Value, params: &'a Value) -> Scope<'a> {
        let old_object = &case.request.old_object;
        let request = &case.request.attributes;
        Scope::new(
            Inputs { object, old_object, request, params, namespace: case.namespace },
            &self.variables,
            case.meter,
        )
    }

    /// One false condition outweighs any error in the others.
    pub(super) fn conditions_hold(
        &self,
        case: &Case,
        object: &Value,
        params: &Value,
    ) -> Result<bool, String> {
        // Stock gives conditions no namespaceObject.
        let mut scope = self.scope(&Case { namespace: &NULL, ..*case }, object, params);
        let mut errors = Vec::new();
        for condition in &self.conditions {
            match scope.evaluate(condition).and_then(|value| value.as_bool()) {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(cause) => errors.push(failure(condition, &cause)),
            }
        }
        match errors.as_slice() {
            [] => Ok(true),
            [only] => Err(only.clone()),
            _ => Err(format!("[{}]", errors.join(", "))),
        }
    }
}

pub(super) fn failure(expression: &Expression, cause: &cel::Error) -> String {
    format!("expression '{}' resulted in error: {cause}", expression.source)
}
