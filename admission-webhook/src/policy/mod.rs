//! Upstream's validating and mutating admission policies, loaded from files.

mod apply_configuration;
pub(crate) mod case;
pub(crate) mod document;
mod environment;
mod fold;
mod hooks;
mod invoke;
pub(crate) mod load;
mod matching;
mod mutate;
pub(crate) mod params;
mod patch;
mod spec;
#[cfg(test)]
mod tests;
mod validate;

use std::collections::BTreeSet;
use std::sync::Arc;

use podpath_admission::review::Reason;
use podpath_cel::{Expression, Variable};
use serde_json::Value;
use tokio::sync::watch;

pub(crate) use self::document::Files;
use self::environment::{AUTHORIZER, OBJECT, OLD_OBJECT, REQUEST_RESOURCE};
pub(crate) use self::hooks::Hook;
use self::matching::Match;
pub(crate) use self::matching::selects;
pub(crate) use self::mutate::mutate;
use self::spec::{Action, ParamKind, ParamRef};
pub(crate) use self::validate::validate;
use crate::pod_security::Exemption;

/// Everything that `--policies` holds.
#[derive(Default)]
pub(crate) struct Policies {
    /// In the order of their policies' names, then of their own.
    pub bindings: Vec<Binding>,
    pub hooks: Vec<Hook>,
    pub exemptions: Vec<Exemption>,
    /// The names of policies that have no binding, and so no effect.
    pub unbound: Vec<String>,
    /// Policies, each with a resource that it names and the webhook never sees.
    pub(crate) left_out: BTreeSet<(String, &'static str)>,
    /// What the set was loaded from, as a JSON list. Only the server fills this in.
    pub source: String,
    /// For the validating ones, and the mutating.
    touch_managed_fields: [bool; 2],
}

impl Policies {
    pub(crate) fn binding_count(&self) -> usize {
        self.bindings.len()
    }

    /// The name of a policy in force that uses `authorizer`.
    pub(crate) fn authorizer_user(&self) -> Option<&str> {
        self.bindings
            .iter()
            .find(|binding| binding.policy.uses_authorizer)
            .map(|binding| &*binding.policy.name)
    }

    pub(crate) fn has_mutations(&self) -> bool {
        self.bindings.iter().any(|binding| binding.policy.is_mutating)
    }

    /// Whether any policy may judge a new object of this resource.
    pub(crate) fn may_cover(&self, group: &str, version: &str, resource: &str) -> bool {
        self.bindings.iter().any(|binding| binding.policy.constraints.may_cover(group, version, resource))
    }

    /// Whether the mutating policies, or the validating ones, could tell by their expressions if an object's
    /// `managedFields` were left out.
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
    param_kind: Option<ParamKind>,
    /// Every object of that kind among the files.
    params: Vec<Arc<Value>>,
    conditions: Vec<Expression>,
    variables: Vec<Variable>,
    validations: Vec<Validation>,
    audit_annotations: Vec<(String, Expression)>,
    mutations: Vec<Mutation>,
    uses_authorizer: bool,
}

impl Policy {
    fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let variables = self.variables.iter().map(|variable| &variable.expression);
        let annotations = self.audit_annotations.iter().map(|(_, expression)| expression);
        let validations =
            self.validations.iter().flat_map(|it| it.message_expression.iter().chain([&it.expression]));
        let mutations =
            self.mutations.iter().map(|(Mutation::JsonPatch(it) | Mutation::ApplyConfiguration(it))| it);
        variables.chain(annotations).chain(validations).chain(mutations).chain(&self.conditions)
    }

    fn may_read(&self, inputs: [usize; 2], fields: &[&str]) -> bool {
        self.expressions().any(|expression| inputs.iter().any(|input| expression.may_read(*input, fields)))
    }

    fn may_touch_managed_fields(&self) -> bool {
        self.may_read([OBJECT, OLD_OBJECT], &["metadata", "managedFields"])
    }

    fn names_the_authorizer(&self) -> bool {
        self.may_read([AUTHORIZER, REQUEST_RESOURCE], &[])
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

pub(crate) struct Binding {
    pub name: String,
    policy: Arc<Policy>,
    resources: Match,
    param_ref: Option<ParamRef>,
    cluster_params: Option<watch::Receiver<params::Params>>,
    actions: Vec<Action>,
    /// Its place among the hooks; none if it can match nothing.
    hook: Option<usize>,
}

impl Binding {
    /// Whether the binding or its policy selects this namespace by its name.
    pub(crate) fn names_namespace(&self, name: &str) -> bool {
        [&self.resources, &self.policy.constraints].iter().any(|side| side.names_namespace(name))
    }
}
