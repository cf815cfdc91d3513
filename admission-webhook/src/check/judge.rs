//! Takes one object through admission: defaults, mutation, validation. A workload's pod follows it.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result, anyhow, ensure};
use podpath_admission::review::Request;
use podpath_objects::json::{group_and_version, merged};
use podpath_objects::names::ENFORCE_LABEL;
use podpath_rules::workload::{containers, pod_from_template, pod_owned_by, pod_pointer, templates_in};
use podpath_schema::{Shape, creation, defaults, plugins};
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::flags::CheckArgs;
use super::kinds::{Kinds, may_be_served};
use super::outcome::{Mutation, Outcome};
use super::output;
use super::policies::Rules;
use super::surroundings::Surroundings;
use crate::decide::{Case, Meter, STOCK_ENFORCE_LABEL};
use crate::json::{drop_nulls, text};
use crate::pod_security::NEWEST_MINOR;
use crate::schema::Schemas;
use crate::verdict::Finding;

pub(super) struct Judge<'a> {
    args: &'a CheckArgs,
    rules: &'a Rules,
    minor: u32,
    kinds: Kinds,
    surroundings: Surroundings,
    /// Of the CRDs among the files.
    defined: Schemas,
    /// The cluster's, by group and version.
    served: HashMap<[String; 2], Schemas>,
    /// By name, as admission sees them.
    namespaces: HashMap<String, Value>,
    /// Whether a level or a policy has applied to any object so far.
    pub has_enforced: bool,
    /// Those that objects name, and the cluster lacks.
    pub missing_namespaces: BTreeSet<String>,
}

impl<'a> Judge<'a> {
    pub(super) fn new(args: &'a CheckArgs, rules: &'a Rules, cluster: Option<&Cluster>) -> Self {
        let mut kinds = Kinds::default();
        cluster.iter().flat_map(|cluster| &cluster.resources).for_each(|resource| kinds.serve(resource));
        Self {
            args,
            rules,
            minor: cluster.map_or(NEWEST_MINOR, |cluster| cluster.minor),
            kinds,
            surroundings: Surroundings::default(),
            defined: Schemas::default(),
            served: HashMap::new(),
            namespaces: HashMap::new(),
            has_enforced: false,
            missing_namespaces: BTreeSet::new(),
        }
    }

    /// Takes note of what bears on other objects. All of that comes before the first is judged.
    pub(super) fn learn(&mut self, object: &Value) -> Result<()> {
        self.surroundings.learn(object, self.args.usual_namespace());
        if object["kind"] == "CustomResourceDefinition" {
            self.kinds.define(object);
            let name = text(&object["metadata"]["name"]);
            self.defined.define(object).with_context(|| format!("the schema of {name}"))?;
        }
        Ok(())
    }

    /// Reads the schemas of a group that the cluster serves, and those of pods. What the cluster holds is sound, so
    /// only a mutation needs them for that.
    pub(super) fn learn_schemas(&mut self, cluster: &Cluster, group: &str, version: &str) -> Result<()> {
        for (group, version) in [("", "v1"), (group, version)] {
            let mut resources = cluster.resources.iter();
            if (!self.args.files.is_empty() || self.rules.policies.has_mutations())
                && let Entry::Vacant(entry) = self.served.entry([group.to_owned(), version.to_owned()])
                && resources.any(|resource| resource.group == group && resource.version == version)
            {
                // One failure is told once.
                let schemas = entry.insert(Schemas::default());
                *schemas = cluster.schemas(group, version)?;
            }
        }
        Ok(())
    }

    pub(super) fn object(&mut self, file: String, mut object: Value) -> Result<Outcome> {
        drop_nulls(&mut object);
        let metadata = &object["metadata"];
        let kind = text(&object["kind"]).to_owned();
        let name = metadata["name"].as_str().unwrap_or(text(&metadata["generateName"])).to_owned();
        let namespace = match text(&metadata["namespace"]) {
            _ if !self.kinds.is_namespaced(&object) => "",
            "" => self.args.usual_namespace(),
            named => named,
        };
        let mut outcome = Outcome { file, kind, namespace: namespace.to_owned(), name, ..Outcome::default() };
        let pointer = pod_pointer((group_and_version(&object).0, &outcome.kind));
        self.check_form(&object, pointer)
            .map_err(|cause| anyhow!("{}: {cause}", output::subject(&outcome)))?;
        self.enter(&outcome.namespace);

        outcome.unjudged.extend(self.doubt(&object));
        let object = self.admit(object, &mut outcome);
        if let Some(pod) = pod_from_template(&object) {
            self.admit(pod, &mut outcome);
        } else if !Schemas::is_built_in_group(group_and_version(&object).0) {
            self.admit_embedded_pods(&object, &mut outcome);
        }
        outcome.allowed = outcome.denials.is_empty() && outcome.unjudged.is_empty();
        Ok(outcome)
    }

    /// Such a template may have fields of its own, but a pod's fields must have their types.
    fn admit_embedded_pods(&mut self, object: &Value, outcome: &mut Outcome) {
        for (path, template) in templates_in(object) {
            let pod = pod_owned_by(object, &template);
            match Shape::built_in(&pod).check_types(&pod) {
                Err(fault) => {
                    let message = format!("{path} cannot be read as a pod: {fault}");
                    outcome.unjudged.push(Finding::new("PodSecurity", message));
                }
                Ok(()) => drop(self.admit(pod, outcome)),
            }
        }
    }

    /// Why a policy may apply to the object in a cluster, and yet does not here.
    fn doubt(&self, object: &Value) -> Option<Finding> {
        let (group, version) = group_and_version(object);
        let kind = text(&object["kind"]);
        let resource = self.kinds.resource(object);
        let covers = |version: &str| self.rules.policies.may_cover(group, version, &resource);
        let mut versions = self.kinds.versions(object).chain(Schemas::built_in().versions(group, kind));
        let message = if !covers(version)
            && let Some(other) = versions.find(|other| covers(other))
        {
            format!("a policy is for {other} of this kind, to which only the apiserver can convert it")
        } else if self.kinds.is_known(object) || Schemas::is_built_in_group(group) {
            return None;
        } else {
            let named =
                self.rules.resource_like(group, kind).filter(|_| !self.rules.names(group, &resource))?;
            format!(
                "a policy is for {named}, which may be this kind's plural; give its CustomResourceDefinition"
            )
        };
        Some(Finding::new("AdmissionPolicy", message))
    }

    /// What would otherwise pass only because there is nothing to judge.
    fn check_form(&self, object: &Value, pointer: Option<&str>) -> Result<()> {
        let is_served = if self.args.cluster { self.kinds.is_known(object) } else { may_be_served(object) };
        ensure!(is_served, "{} does not serve this kind", text(&object["apiVersion"]));
        self.shape_of(object).check(object)?;
        let has_container =
            |pointer| object.pointer(pointer).is_some_and(|pod| containers(pod).next().is_some());
        ensure!(pointer.is_none_or(has_container), "its pod has no containers");
        Ok(())
    }

    fn enter(&mut self, namespace: &str) {
        if self.namespaces.contains_key(namespace) {
            return;
        }
        self.namespaces.insert(namespace.to_owned(), self.surroundings.namespace(namespace, self.args));
        if self.args.cluster && !namespace.is_empty() && !self.surroundings.has_namespace(namespace) {
            self.missing_namespaces.insert(namespace.to_owned());
        }
    }

    /// What the apiserver adds before admission, and again after a mutation.
    fn complete(&self, object: &mut Value, outcome: &mut Outcome) {
        defaults::apply(object);
        if !Schemas::is_built_in_group(group_and_version(object).0) {
            defaults::apply_custom(self.shape_of(object), object);
        }
        plugins::apply(object);
        let refusal = self.surroundings.admit(object, &outcome.namespace).err();
        add_new(
            &mut outcome.denials,
            refusal.into_iter().map(|message| Finding::new("LimitRanger", message)),
        );
    }

    fn shape_of(&self, object: &Value) -> Shape<'_> {
        let known = self.schemas_of(object).and_then(|schemas| schemas.of(object));
        known.unwrap_or_else(|| Shape::built_in(object))
    }

    fn schemas_of(&self, object: &Value) -> Option<&Schemas> {
        let (group, version) = group_and_version(object);
        if self.defined.of_kind([group, version, text(&object["kind"])]).is_some() {
            return Some(&self.defined);
        }
        self.served.get(&[group.to_owned(), version.to_owned()])
    }

    /// Returns the object as it would be stored.
    fn admit(&mut self, mut object: Value, outcome: &mut Outcome) -> Value {
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("namespace");
            if !outcome.namespace.is_empty() {
                metadata.insert("namespace".to_owned(), json!(outcome.namespace));
            }
        }
        self.complete(&mut object, outcome);
        let schemas = self.schemas_of(&object);
        let namespace = &self.namespaces[&outcome.namespace];
        let meter = &Meter::default();
        let policies = &self.rules.policies;
        let mut request = self.request(object, &outcome.namespace);

        let case = Case {
            minor: self.minor,
            stands_for_the_apiserver: true,
            schemas,
            ..Case::new(&request, namespace, policies, meter)
        };
        let mut mutation = case.mutate(&self.args.default_requests);
        let is_mutated = mutation.mutated.is_some();
        if let Some(mut mutated) = mutation.mutated.take() {
            outcome.mutations.push(Mutation {
                kind: request.kind().1.to_owned(),
                patch: json_patch::diff(&request.object, &mutated),
                diff: self.args.diff.then(|| output::diff(&request.object, &mutated)),
            });
            // The apiserver prunes what a mutation adds to a custom object.
            if let Err(cause) = self.shape_of(&mutated).check_types(&mutated) {
                let message = format!("the mutated object is invalid: {cause}");
                outcome.denials.push(Finding::new("MutatingAdmissionPolicy", message));
            }
            self.complete(&mut mutated, outcome);
            request.object = mutated;
        }
        creation::apply(&mut request.object);
        if request.kind() == ("certificates.k8s.io", "CertificateSigningRequest") {
            let requester = json!({"spec": request.attributes["userInfo"]});
            request.object = merged(request.object.take(), requester);
        }
        if let Some(name) = request.object["metadata"].get("name") {
            request.attributes["name"] = name.clone();
        }

        let case = Case {
            minor: self.minor,
            stands_for_the_apiserver: true,
            schemas,
            ..Case::new(&request, namespace, policies, meter)
        };
        let validation = case.validate();
        let matched_a_policy = mutation.matched_a_policy || validation.matched_a_policy;
        for verdict in [mutation, validation] {
            add_new(&mut outcome.denials, verdict.denials.into_iter().map(|(_, denial)| denial));
            add_new(&mut outcome.warnings, verdict.warnings.into_iter());
            add_new(&mut outcome.unjudged, verdict.unjudged.into_iter());
        }
        let has_level = |label| case.label(label).is_some_and(|level| level != "privileged");
        let is_held_to_a_level =
            request.is_for_pod() && [ENFORCE_LABEL, STOCK_ENFORCE_LABEL].into_iter().any(has_level);
        self.has_enforced |= is_held_to_a_level || is_mutated || matched_a_policy;
        request.object
    }

    fn request(&self, object: Value, namespace: &str) -> Request {
        let (group, version) = group_and_version(&object);
        let kind = json!({"group": group, "version": version, "kind": object["kind"]});
        let resource = json!({"group": group, "version": version, "resource": self.kinds.resource(&object)});
        let mut attributes = json!({
            "uid": "",
            "kind": kind,
            "requestKind": kind,
            "resource": resource,
            "requestResource": resource,
            "name": object["metadata"]["name"],
            "namespace": Some(namespace).filter(|name| !name.is_empty()),
            "operation": "CREATE",
            "userInfo": {"username": "podpath-webhook-check", "groups": ["system:authenticated"]},
            "dryRun": false,
            "options": {"apiVersion": "meta.k8s.io/v1", "kind": "CreateOptions"},
        });
        drop_nulls(&mut attributes);
        Request { object, old_object: Value::Null, attributes }
    }
}

/// A policy for both workloads and pods says the same of each.
fn add_new(known: &mut Vec<Finding>, findings: impl Iterator<Item = Finding>) {
    let mut seen: HashSet<_> = known.iter().cloned().collect();
    known.extend(findings.filter(|finding| seen.insert(finding.clone())));
}
