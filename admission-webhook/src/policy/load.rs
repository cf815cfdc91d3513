//! From a folder to policies. Anything wrong refuses the whole set, and names its file.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::environment::{Compiler, Role};
use super::matching::validate_selector;
use super::spec::{Action, BindingSpec, FailurePolicy, MutationSpec, Object, PolicySpec, Reinvocation};
use super::{Binding, Mutation, Policies, Policy, Validation, hooks};
use crate::json::{drop_nulls, read_strictly, text};
use crate::pod_security::Exemption;
use podpath_kit::documents::{self, group_and_version};

pub(crate) const UPSTREAM: &str = "admissionregistration.k8s.io";
const OURS: &str = "podpath.dev";

/// The names and contents of a folder's files, at one moment.
#[derive(Debug, Default, PartialEq)]
pub struct Files(pub Vec<(String, Vec<u8>)>);

/// One object, and where it is from.
pub(crate) struct Document {
    pub file: String,
    pub object: Value,
}

impl Document {
    pub(crate) fn new(file: &str, mut object: Value) -> Self {
        drop_nulls(&mut object);
        Self { file: file.to_owned(), object }
    }

    fn kind(&self) -> &str {
        text(&self.object["kind"])
    }

    fn name(&self) -> &str {
        text(&self.object["metadata"]["name"])
    }

    pub(crate) fn identity(&self) -> [String; 4] {
        let group = group_and_version(&self.object).0;
        let namespace = if group == UPSTREAM { "" } else { text(&self.object["metadata"]["namespace"]) };
        [group, self.kind(), namespace, self.name()].map(str::to_owned)
    }

    pub(crate) fn place(&self) -> String {
        format!("{}: {} {:?}", self.file, self.kind(), self.name())
    }

    /// Each binding, with its policy if that is there.
    pub(crate) fn bound(documents: &[Self]) -> Vec<(&Self, Option<&Self>)> {
        let upstream =
            || documents.iter().filter(|document| group_and_version(&document.object).0 == UPSTREAM);
        let by_name: HashMap<_, _> =
            upstream().map(|document| ((document.kind(), document.name()), document)).collect();
        let mut bound = Vec::new();
        for binding in upstream() {
            if let Some(kind) = binding.kind().strip_suffix("Binding") {
                bound.push((
                    binding,
                    by_name.get(&(kind, text(&binding.object["spec"]["policyName"]))).copied(),
                ));
            }
        }
        bound
    }

    fn spec<Spec: DeserializeOwned>(&self) -> Result<Spec> {
        ensure!(!self.name().is_empty(), "it has no metadata.name");
        Ok(read_strictly::<Object<Spec>>(&self.object)?.spec)
    }
}

impl Files {
    pub fn read(path: &Path) -> Result<Self> {
        // kubelet swaps this link to change a mounted ConfigMap. Following it once gives one whole version.
        let root = path.join("..data").canonicalize().unwrap_or_else(|_| path.to_owned());
        let read = |file: std::path::PathBuf| {
            let inside = file.strip_prefix(&root).ok().filter(|inside| !inside.as_os_str().is_empty());
            let name =
                inside.map_or_else(|| path.to_owned(), |inside| path.join(inside)).display().to_string();
            documents::read(&file, documents::MANIFESTS_MIB).context(name.clone()).map(|bytes| (name, bytes))
        };
        documents::files(&root)?.into_iter().map(read).collect::<Result<_>>().map(Self)
    }

    pub fn load(&self) -> Result<Policies> {
        load(&self.documents()?)
    }

    pub(crate) fn documents(&self) -> Result<Vec<Document>> {
        let mut documents = Vec::new();
        let mut seen = HashSet::new();
        for (file, bytes) in &self.0 {
            // Kustomize's own file is no object, and often does not even say what it is.
            if Path::new(file).file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("kustomization")) {
                continue;
            }
            for object in documents::objects(bytes).context(file.clone())? {
                let document = Document::new(file, object);
                let is_new = document.name().is_empty() || seen.insert(document.identity());
                ensure!(is_new, "{} is defined twice", document.place());
                documents.push(document);
            }
        }
        Ok(documents)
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
                (OURS, "v1alpha1", "PodSecurityExemption") => {
                    let exemption: Exemption = document.spec()?;
                    exemption.validate()?;
                    loaded.exemptions.push(exemption);
                }
                // A misspelt policy must not pass for a param.
                _ => ensure!(
                    ![UPSTREAM, OURS].contains(&group)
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
    let mut policy = Policy {
        name: document.name().to_owned(),
        is_mutating,
        constraints: spec.match_constraints,
        ignores_errors: spec.failure_policy == FailurePolicy::Ignore,
        reinvoked: spec.reinvocation_policy == Some(Reinvocation::IfNeeded),
        params: spec.param_kind.map(|wanted| {
            let objects = all.iter().map(|document| &document.object);
            objects
                .filter(|object| object["apiVersion"] == wanted.api_version && object["kind"] == wanted.kind)
                .cloned()
                .collect()
        }),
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
        actions,
        hook: None,
    })
}
