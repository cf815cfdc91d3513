//! What both kinds of policy do first: match, find their params, and test their conditions.

use std::sync::Arc;

use podpath_cel::{Error, Expression, Scope};
use serde_json::Value;

use super::Binding;
use super::case::{Case, Part};
use super::environment::{self, Inputs};
use super::matching::Target;
use crate::json::NULL;
use crate::verdict::Finding;

/// The apiserver's limits on what one evaluation's conditions, and its validations, may cost together.
const CONDITIONS_BUDGET: u64 = 2_500_000;
pub(super) const BUDGET: u64 = 10_000_000;
pub(super) const OUT_OF_BUDGET: &str =
    "validation failed due to running out of cost budget, no further validation rules will be run";

/// The bindings that the case asks for and its request matches.
pub(super) fn matching<'a>(case: &Case<'a>, mutating: bool) -> Vec<&'a Binding> {
    let hook = match case.part {
        Part::Label(_) => return Vec::new(),
        Part::All => None,
        Part::Policies(id) => case.policies.hooks.iter().position(|hook| hook.id == *id),
    };
    let target = Target::of(case.request, case.namespace);
    if target.is_exempt() || target.is_untouchable() && !case.stands_for_the_apiserver {
        return Vec::new();
    }
    let matches = |binding: &&Binding| {
        binding.policy.is_mutating == mutating
            && (hook.is_none() || binding.hook == hook)
            && binding.policy.constraints.matches(&target, true)
            && binding.resources.matches(&target, false)
    };
    case.policies.bindings.iter().filter(matches).collect()
}

impl Binding {
    pub(super) fn not_judged(&self, kind: &str) -> Finding {
        let policy = &self.policy.name;
        Finding::new(
            format!("{kind}/{policy}"),
            format!(
                "{kind} '{policy}' with binding '{}' needs the authorizer, which only the webhook can ask",
                self.name
            ),
        )
    }
}

pub(super) enum Failure {
    /// The policy's `failurePolicy` decides what follows.
    Error(String),
    /// The patched object cannot be read. The apiserver refuses that whatever the `failurePolicy`.
    Undecodable(String),
    /// The authorizer has no answer.
    Unanswered,
}

impl Failure {
    pub(super) fn of(expression: &Expression, cause: &Error) -> Self {
        match cause {
            Error::Unanswered => Self::Unanswered,
            _ => Self::Error(format!("expression '{}' resulted in error: {cause}", expression.source)),
        }
    }
}

/// One evaluation of a policy: for one binding, with one param.
pub(super) struct Invocation<'a> {
    pub case: &'a Case<'a>,
    pub binding: &'a Binding,
    pub params: Option<Arc<Value>>,
}

impl Invocation<'_> {
    pub(super) fn inputs<'a>(&'a self, object: &'a Value, namespace: &'a Value) -> Inputs<'a> {
        environment::inputs(
            self.case.request,
            [object, namespace, self.params.as_deref().unwrap_or(&NULL)],
            self.binding.policy.uses_authorizer,
        )
    }

    pub(super) fn scope<'a>(&'a self, inputs: &'a Inputs<'a>) -> Scope<'a> {
        Scope::new(inputs, &self.binding.policy.variables, self.case.meter)
            .with_authorizer(self.case.authorizer)
    }

    /// One false condition outweighs any error in the others.
    pub(super) fn conditions_hold(&self, object: &Value) -> Result<bool, Failure> {
        let conditions = &self.binding.policy.conditions;
        if conditions.is_empty() {
            return Ok(true);
        }
        // Stock gives conditions no namespaceObject.
        let inputs = self.inputs(object, &NULL);
        let mut scope = self.scope(&inputs);
        let mut errors = Vec::new();
        let mut is_unanswered = false;
        for condition in conditions {
            let holds = scope.evaluate(condition).and_then(|value| value.as_bool());
            match holds.map_err(|cause| Failure::of(condition, &cause)) {
                _ if scope.total_cost() > CONDITIONS_BUDGET => {
                    return Err(Failure::Error(OUT_OF_BUDGET.to_owned()));
                }
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(Failure::Unanswered) => is_unanswered = true,
                Err(Failure::Error(cause) | Failure::Undecodable(cause)) => errors.push(cause),
            }
        }
        match errors.as_slice() {
            _ if is_unanswered => Err(Failure::Unanswered),
            [] => Ok(true),
            [only] => Err(Failure::Error(only.clone())),
            _ => Err(Failure::Error(format!("[{}]", errors.join(", ")))),
        }
    }
}
