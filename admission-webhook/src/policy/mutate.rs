//! Evaluates mutating policies.

use std::borrow::Cow;

use podpath_admission::review::Reason;
use podpath_cel::Val;
use serde_json::Value;

use super::case::Case;
use super::invoke::{Failure, Invocation, matching};
use super::{Binding, Mutation, apply_configuration, patch};
use crate::json::{items, text};
use crate::schema::Schemas;
use crate::verdict::{Finding, Verdict};

const KIND: &str = "MutatingAdmissionPolicy";

pub(crate) fn mutate(case: &Case, object: &mut Cow<Value>, verdict: &mut Verdict) {
    let mut again = Vec::new();
    for binding in matching(case, true) {
        verdict.matched_a_policy = true;
        let params = binding.params(case.request.namespace()).unwrap_or_else(|cause| {
            fail(binding, Failure::Error(cause.to_owned()), verdict);
            Vec::new()
        });
        for params in params {
            let invocation = Invocation { case, binding, params };
            if invoke(&invocation, object, verdict) && binding.policy.reinvoked {
                again.push(invocation);
            }
        }
    }
    // As in stock, `IfNeeded` policies run once more, and see what the later ones did.
    if matches!(object, Cow::Owned(_)) && verdict.denials.is_empty() {
        for invocation in again {
            invoke(&invocation, object, verdict);
        }
    }
}

/// Says whether the policy's conditions held.
fn invoke(invocation: &Invocation, object: &mut Cow<Value>, verdict: &mut Verdict) -> bool {
    let binding = invocation.binding;
    invocation.case.meter.begin_policy();
    match invocation.conditions_hold(object) {
        Ok(true) => {}
        Ok(false) => return false,
        Err(failure) => {
            fail(binding, failure, verdict);
            return false;
        }
    }
    for mutation in &binding.policy.mutations {
        // After a denial the object may be half mutated.
        if verdict.denials.is_empty()
            && let Err(failure) = apply(invocation, mutation, object, verdict)
        {
            fail(binding, failure, verdict);
        }
    }
    true
}

fn apply(
    invocation: &Invocation,
    mutation: &Mutation,
    object: &mut Cow<Value>,
    verdict: &mut Verdict,
) -> Result<(), Failure> {
    let Invocation { case, binding, .. } = invocation;
    let change = evaluate(invocation, mutation, object)?;
    if change.as_array().is_some_and(Vec::is_empty) {
        return Ok(());
    }
    // Copying is most of a mutation's cost, and needed only if the request can outlive one that stops halfway.
    let may_stop = binding.policy.ignores_errors || items(&change).any(|operation| operation["op"] == "test");
    let before = may_stop.then(|| object.clone());
    let kind = ["group", "version", "kind"].map(|part| text(&case.request.attributes["kind"][part]));
    let shape =
        case.schemas.and_then(|schemas| schemas.of_kind(kind)).or_else(|| Schemas::built_in().of_kind(kind));
    let mut targets = Vec::new();
    let applied = match mutation {
        Mutation::JsonPatch(_) => {
            verdict.reached_managed_fields |= patch::reaches_managed_fields(&change);
            targets = patch::targets(&change);
            patch::apply(object.to_mut(), change, case.meter)
        }
        Mutation::ApplyConfiguration(_) => {
            if shape.is_none() {
                warn_of_unknown_kind(binding, kind[2], verdict);
            }
            apply_configuration::merge(object.to_mut(), change, shape).map(|()| true)
        }
    };
    if let Some(before) = before.filter(|_| applied != Ok(true)) {
        *object = before;
    }
    // The apiserver prunes a custom object instead.
    match shape.filter(|_| Schemas::is_built_in_group(kind[0])) {
        Some(shape) if applied == Ok(true) => {
            patch::check_result(&case.request.object, object, &targets, shape).map_err(Failure::Undecodable)
        }
        _ => applied.map(drop).map_err(Failure::Error),
    }
}

fn evaluate(invocation: &Invocation, mutation: &Mutation, object: &Value) -> Result<Value, Failure> {
    let (Mutation::JsonPatch(expression) | Mutation::ApplyConfiguration(expression)) = mutation;
    let inputs = invocation.inputs(object, invocation.case.namespace);
    let failure = |cause| Failure::of(expression, &cause);
    let value = invocation.scope(&inputs).evaluate(expression).map_err(failure)?;
    // This comes first since it is metered, and bounds the walk below.
    let change = value.to_json(invocation.case.meter).map_err(failure)?;
    let roots: Vec<_> = match &value {
        Val::List(operations) => operations.iter().filter_map(|operation| patch_value(&operation)).collect(),
        whole => vec![whole.clone()],
    };
    for root in &roots {
        if let Val::Struct(literal) = root {
            check_type_names(root, literal.name)
                .map_err(|cause| Failure::Error(format!("type mismatch: {cause}")))?;
        }
    }
    Ok(change)
}

fn patch_value<'a>(operation: &Val<'a>) -> Option<Val<'a>> {
    if let Val::Struct(operation) = operation { operation.field("value").cloned() } else { None }
}

/// The type of each `Object.a.b{..}` must spell the fields that lead to it.
fn check_type_names(value: &Val, expected: &str) -> Result<(), String> {
    match value {
        Val::Struct(literal) if literal.name != expected => Err(format!(
            "unexpected type name {:?}, expected {expected:?}, which matches field name path from root Object type",
            literal.name
        )),
        Val::Struct(literal) => {
            let mut nested =
                literal.fields.iter().filter(|(_, value)| !matches!(value, Val::Str(_) | Val::Bool(_)));
            nested.try_for_each(|(field, value)| check_type_names(value, &[expected, field].join(".")))
        }
        Val::List(list) => list.iter().try_for_each(|item| check_type_names(&item, expected)),
        Val::Map(map) => map.iter().try_for_each(|(_, value)| check_type_names(&value, expected)),
        _ => Ok(()),
    }
}

fn warn_of_unknown_kind(binding: &Binding, kind: &str, verdict: &mut Verdict) {
    let policy = &binding.policy.name;
    let message =
        format!("the fields that {KIND} '{policy}' sets are not checked: the schema of {kind} is not known");
    let warning = Finding::new(format!("{KIND}/{policy}"), message);
    if !verdict.warnings.contains(&warning) {
        verdict.warnings.push(warning);
    }
}

fn fail(binding: &Binding, failure: Failure, verdict: &mut Verdict) {
    let policy = &binding.policy.name;
    let name = &binding.name;
    let cause = match failure {
        Failure::Unanswered => return verdict.unjudged.push(binding.not_judged(KIND)),
        Failure::Error(_) if binding.policy.ignores_errors => return,
        Failure::Error(cause) | Failure::Undecodable(cause) => cause,
    };
    let message = format!("policy '{policy}' with binding '{name}' denied request: {cause}");
    verdict.denials.push((Reason::Forbidden, Finding::new(format!("{KIND}/{policy}"), message)));
}
