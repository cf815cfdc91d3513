//! Evaluates mutating policies.

use std::borrow::Cow;

use serde_json::Value;

use super::case::Case;
use super::invoke::{failure, matching};
use super::{Binding, Mutation, apply_configuration, patch};
use crate::json::items;
use crate::review::{Finding, Reason, Verdict};

pub(crate) fn mutate(case: &Case, object: &mut Cow<Value>, verdict: &mut Verdict) {
    let mut again = Vec::new();
    for binding in matching(case, true) {
        let params = binding.params(case.request.namespace()).unwrap_or_else(|cause| {
            fail(binding, cause, verdict);
            Vec::new()
        });
        for params in params {
            if invoke(case, binding, params, object, verdict) && binding.policy.reinvoked {
                again.push((binding, params));
            }
        }
    }
    // As in stock, `IfNeeded` policies run once more, and see what the later ones did.
    if matches!(object, Cow::Owned(_)) && verdict.denials.is_empty() {
        for (binding, params) in again {
            invoke(case, binding, params, object, verdict);
        }
    }
}

/// Says whether the policy's conditions held.
fn invoke(
    case: &Case,
    binding: &Binding,
    params: &Value,
    object: &mut Cow<Value>,
    verdict: &mut Verdict,
) -> bool {
    case.meter.begin_policy();
    match binding.policy.conditions_hold(case, object, params) {
        Ok(true) => {}
        Ok(false) => return false,
        Err(cause) => {
            fail(binding, &cause, verdict);
            return false;
        }
    }
    for mutation in &binding.policy.mutations {
        // After a denial the object may be half mutated.
        if verdict.denials.is_empty()
            && let Err(cause) = apply(case, binding, mutation, params, object)
        {
            fail(binding, &cause, verdict);
        }
    }
    true
}

fn apply(
    case: &Case,
    binding: &Binding,
    mutation: &Mutation,
    params: &Value,
    object: &mut Cow<Value>,
) -> Result<(), String> {
    let (Mutation::JsonPatch(expression) | Mutation::ApplyConfiguration(expression)) = mutation;
    let value = binding.policy.scope(case, object, params).evaluate(expression);
    let change =
        value.and_then(|value| value.to_json(case.meter)).map_err(|cause| failure(expression, &cause))?;
    if change.as_array().is_some_and(Vec::is_empty) {
        return Ok(());
    }
    // Copying is most of a mutation's cost, and needed only if the request can outlive one that stops halfway.
    let may_stop = binding.policy.ignores_errors || items(&change).any(|operation| operation["op"] == "test");
    let before = may_stop.then(|| object.clone());
    let applied = match mutation {
        Mutation::JsonPatch(_) => patch::apply(object.to_mut(), change, case.meter),
        Mutation::ApplyConfiguration(_) => {
            apply_configuration::merge(object.to_mut(), change, case.request.pod_pointer()).map(|()| true)
        }
    };
    if let Some(before) = before.filter(|_| applied != Ok(true)) {
        *object = before;
    }
    applied.map(drop)
}

fn fail(binding: &Binding, cause: &str, verdict: &mut Verdict) {
    let policy = &binding.policy.name;
    let name = &binding.name;
    if !binding.policy.ignores_errors {
        let message = format!("policy '{policy}' with binding '{name}' denied request: {cause}");
        verdict
            .denials
            .push((Reason::Forbidden, Finding::new(format!("MutatingAdmissionPolicy/{policy}"), message)));
    }
}
