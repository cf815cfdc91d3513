//! Upstream's validating and mutating admission policies, loaded from files.

mod apply_configuration;
pub(crate) mod case;
mod hooks;
mod invoke;
mod load;
mod matching;
mod mutate;
mod patch;
mod spec;
#[cfg(test)]
mod tests;
mod validate;

use std::sync::Arc;

use serde_json::Value;

pub use self::hooks::Hook;
pub use self::load::Files;
use self::matching::Match;
pub use self::matching::selects;
pub(crate) use self::mutate::mutate;
use self::spec::{Action, ParamRef};
pub(crate) use self::validate::validate;
use crate::cel::Expression;
use crate::pod_security::Exemption;
use crate::review::Reason;

/// Everything that `--policies` holds.
#[derive(Default)]
pub struct Policies {
    /// In the order of their policies' names, then of their own.
    bindings: Vec<Binding>,
    pub hooks: Vec<Hook>,
    pub exemptions: Vec<Exemption>,
    /// The names of policies that have no binding, and so no effect.
    pub unbound: Vec<String>,
    /// For the validating ones, and the mutating.
    touch_managed_fields: [bool; 2],
}

impl Policies {
    pub fn binding_count(&self) -> usize {
        self.bindings.len()
    }

    /// Whether the mutating policies, or the validating ones, could tell if an object's `managedFields` were left out.
    pub(crate) fn may_touch_managed_fields(&self, mutating: bool) -> bool {
        self.touch_managed_fields[usize::from(mutating)]
    }
}

struct Policy {
    name: String,
    is_mutating: bool,
    constraints: Match,
    ignores_errors: bool,
    reinvoked: bool,
    /// Every object of the policy's `paramKind`, if it has one.
    params: Option<Vec<Value>>,
    conditions: Vec<Expression>,
    variables: Vec<(String, Expression)>,
    validations: Vec<Validation>,
    audit_annotations: Vec<(String, Expression)>,
    mutations: Vec<Mutation>,
}

impl Policy {
    /// A patch's paths are known only once it is evaluated, so any mutation may.
    fn may_touch_managed_fields(&self) -> bool {
        let named = self.variables.iter().chain(&self.audit_annotations).map(|(_, expression)| expression);
        let validations =
            self.validations.iter().flat_map(|it| it.message_expression.iter().chain([&it.expression]));
        self.is_mutating
            || named.chain(validations).chain(&self.conditions).any(Expression::may_see_managed_fields)
    }
}

struct Validation {
    expression: Expression,
    message: String,
    message_expression: Option<Expression>,
    reason: Reason,
}

enum Mutation {
    JsonPatch(Expression),
    ApplyConfiguration(Expression),
}

struct Binding {
    name: String,
    policy: Arc<Policy>,
    resources: Match,
    param_ref: Option<ParamRef>,
    actions: Vec<Action>,
    /// Its place among the hooks; none if it can match nothing.
    hook: Option<usize>,
}
