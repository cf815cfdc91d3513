//! From objects to policies. Anything wrong refuses the whole set, and names its file.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use podpath_objects::json::group_and_version;
use podpath_objects::names::GROUP;
use serde_json::Value;

use super::document::{Document, UPSTREAM};
use super::environment::{Compiler, Role};
use super::matching::validate_selector;
use super::spec::{Action, BindingSpec, FailurePolicy, MutationSpec, PolicySpec, Reinvocation};
use super::{Binding, Mutation, Policies, Policy, Validation, hooks};
use crate::json::text;
use crate::pod_security::Exemption;

#[cfg(test)]
impl super::Files {
    pub(crate) fn load(&self) -> Result<Policies> {
        load(&self.documents()?)
    }
}

pub(crate) fn load(documents: &[Document]) -> Result<Policies> {
    let mut loaded = Policies::default();
    let mut policies = BTreeMap::new();
    let mut bindings = Vec::new();
    for document in documents {
        let (group, version) = group_and_version(&document.object);
        let kind = text(&document.object["kind"]);
        let is_mutating = kind.starts_with("Mutating");
        let mut take = || {
            match (group, version, kind) {
                (
                    UPSTREAM,
                    "v1" | "v1beta1" | "v1alpha1",
                    "ValidatingAdmissionPolicy" | "MutatingAdmissionPolicy",
                ) => {
                    let policy = policy(document, is_mutating, documents)?;
                    policies.insert((is_mutating, document.name()), Arc::new(policy));
                }
                (
                    UPSTREAM,
                    "v1" | "v1beta1" | "v1alpha1",
                    "ValidatingAdmissionPolicyBinding" | "MutatingAdmissionPolicyBinding",
                ) => {
                    bindings.push((document, is_mutating));
                }
                (GROUP, "v1alpha1", "PodSecurityExemption") => {
                    let exemption: Exemption = document.spec()?;
                    exemption.validate()?;
                    loaded.exemptions.push(exemption);
                }
                // A misspelt policy must not pass for a param.
                _ => ensure!(
                    ![UPSTREAM, GROUP].contains(&group)
                        && !kind.contains("AdmissionPolicy")
                        && kind != "PodSecurityExemption",
                    "this kind is not supported in {}",
                    text(&document.object["apiVersion"])
                ),
            }
            Ok(())
        };
        take().with_context(|| document.place())?;
    }
    for (document, is_mutating) in bindings {
        let find = |name: &str| policies.get(&(is_mutating, name)).cloned();
        loaded.bindings.push(binding(document, find).with_context(|| document.place())?);
    }
    loaded
        .bindings
        .sort_by(|one, other| (&one.policy.name, &one.name).cmp(&(&other.policy.name, &other.name)));
    loaded.hooks = hooks::assign(&mut loaded.bindings);
    for Binding { policy, resources, .. } in &loaded.bindings {
        for resource in policy.constraints.untouchable().chain(resources.untouchable()) {
            loaded.left_out.insert((policy.name.clone(), resource));
        }
        loaded.touch_managed_fields[usize::from(policy.is_mutating)] |= policy.may_touch_managed_fields();
    }
    let unbound = policies.values().filter(|policy| Arc::strong_count(policy) == 1);
    loaded.unbound = unbound.map(|policy| policy.name.clone()).collect();
    Ok(loaded)
}

fn policy(document: &Document, is_mutating: bool, all: &[Document]) -> Result<Policy> {
    let spec: PolicySpec = document.spec()?;
    ensure!(
        !spec.match_constraints.resource_rules.is_empty(),
        "spec.matchConstraints.resourceRules is empty"
    );
    spec.match_constraints.validate()?;
    let validates = spec.validations.len() + spec.audit_annotations.len() > 0;
    let mutates = !spec.mutations.is_empty();
    ensure!(
        !is_mutating || mutates && !validates,
        "it needs mutations, and no validations or auditAnnotations"
    );
    ensure!(
        is_mutating || validates && !mutates,
        "it needs validations or auditAnnotations, and no mutations"
    );

    let mut compiler = Compiler::new(spec.param_kind.is_some());
    for variable in spec.variables {
        compiler.declare(variable.name, &variable.expression)?;
    }
    let validations = spec.validations.into_iter().map(|validation| {
        ensure!(!validation.message.trim().contains(['\n', '\r']), "a validation's message must be one line");
        let computed = Some(validation.message_expression.trim()).filter(|source| !source.is_empty());
        Ok(Validation {
            expression: compiler.compile(Role::Validation, &validation.expression)?,
            message: match validation.message.trim() {
                "" => format!("failed expression: {}", validation.expression.trim()),
                message => message.to_owned(),
            },
            message_expression: computed.map(|source| compiler.compile(Role::Message, source)).transpose()?,
            reason: validation.reason,
        })
    });
    let mutation = |spec: MutationSpec| match (
        spec.patch_type.as_str(),
        spec.json_patch,
        spec.apply_configuration,
    ) {
        ("JSONPatch", Some(source), None) => {
            compiler.compile(Role::JsonPatch, &source.expression).map(Mutation::JsonPatch)
        }
        ("ApplyConfiguration", None, Some(source)) => {
            compiler.compile(Role::ApplyConfiguration, &source.expression).map(Mutation::ApplyConfiguration)
        }
        _ => bail!(
            "a mutation needs patchType JSONPatch with jsonPatch, or ApplyConfiguration with applyConfiguration"
        ),
    };
    let annotations = spec
        .audit_annotations
        .into_iter()
        .map(|one| Ok((one.key, compiler.compile(Role::AuditAnnotation, &one.value_expression)?)));
    let is_param = |object: &&Value| {
        let wanted = spec.param_kind.as_ref();
        wanted
            .is_some_and(|wanted| object["apiVersion"] == wanted.api_version && object["kind"] == wanted.kind)
    };
    let params =
        all.iter().map(|document| &document.object).filter(is_param).cloned().map(Arc::new).collect();
    let mut policy = Policy {
        name: document.name().to_owned(),
        is_mutating,
        constraints: spec.match_constraints,
        ignores_errors: spec.failure_policy == FailurePolicy::Ignore,
        reinvoked: spec.reinvocation_policy == Some(Reinvocation::IfNeeded),
        params,
        param_kind: spec.param_kind,
        conditions: spec
            .match_conditions
            .iter()
            .map(|one| compiler.compile(Role::MatchCondition, &one.expression))
            .collect::<Result<_>>()?,
        validations: validations.collect::<Result<_>>()?,
        audit_annotations: annotations.collect::<Result<_>>()?,
        mutations: spec.mutations.into_iter().map(mutation).collect::<Result<_>>()?,
        variables: compiler.variables,
        uses_authorizer: false,
    };
    policy.uses_authorizer = policy.names_the_authorizer();
    Ok(policy)
}

fn binding(document: &Document, find: impl Fn(&str) -> Option<Arc<Policy>>) -> Result<Binding> {
    let BindingSpec { policy_name, param_ref, match_resources, validation_actions: actions } =
        document.spec()?;
    let policy = find(&policy_name).with_context(|| format!("there is no policy {policy_name:?}"))?;
    match_resources.validate()?;
    ensure!(
        actions.is_empty() == policy.is_mutating,
        "validating bindings, and only those, need validationActions"
    );
    ensure!(
        !(actions.contains(&Action::Deny) && actions.contains(&Action::Warn)),
        "Deny and Warn cannot go together"
    );
    if let Some(reference) = &param_ref {
        ensure!(
            reference.name.is_empty() == reference.selector.is_some(),
            "paramRef needs a name or a selector"
        );
        reference.selector.iter().try_for_each(validate_selector)?;
    }
    Ok(Binding {
        name: document.name().to_owned(),
        policy,
        resources: match_resources,
        param_ref,
        cluster_params: None,
        actions,
        hook: None,
    })
}
