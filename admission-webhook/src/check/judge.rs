//! Takes one object through admission: defaults, mutation, validation. A workload's pod follows it.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result, anyhow, ensure};
use podpath_admission::review::Request;
use podpath_objects::json::group_and_version;
use podpath_objects::names::ENFORCE_LABEL;
use podpath_rules::defaults;
use podpath_rules::workload::{check_types, containers, pod_from_template, pod_pointer};
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::flags::CheckArgs;
use super::kinds::{Kinds, may_be_served};
use super::outcome::{Mutation, Outcome};
use super::surroundings::Surroundings;
use super::{output, token};
use crate::decide::{Case, Meter, STOCK_ENFORCE_LABEL};
use crate::json::{drop_nulls, set_default, text};
use crate::pod_security::NEWEST_MINOR;
use crate::policy::Policies;
use crate::schema::Schemas;
use crate::verdict::Finding;

pub(super) struct Judge<'a> {
    args: &'a CheckArgs,
    policies: &'a Policies,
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
    pub(super) fn new(args: &'a CheckArgs, policies: &'a Policies, cluster: Option<&Cluster>) -> Self {
        let mut kinds = Kinds::default();
        cluster.iter().flat_map(|cluster| &cluster.resources).for_each(|resource| kinds.serve(resource));
        Self {
            args,
            policies,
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

    /// Reads the schemas of a group that the cluster serves, and those of pods, if a mutation could need them.
    pub(super) fn learn_schemas(&mut self, cluster: &Cluster, group: &str, version: &str) -> Result<()> {
        for (group, version) in [("", "v1"), (group, version)] {
            let mut resources = cluster.resources.iter();
            if self.policies.has_mutations()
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

        let object = self.admit(object, &mut outcome);
        if let Some(mut pod) = pod_from_template(&object) {
            set_default(&mut pod, &["metadata", "generateName"], format!("{}-", outcome.name));
            set_default(&mut pod, &["metadata", "name"], format!("{}-xxxxx", outcome.name));
            self.admit(pod, &mut outcome);
        }
        outcome.allowed = outcome.denials.is_empty();
        Ok(outcome)
    }

    /// What would otherwise pass only because there is nothing to judge.
    fn check_form(&self, object: &Value, pointer: Option<&str>) -> Result<()> {
        let is_served = if self.args.cluster { self.kinds.is_known(object) } else { may_be_served(object) };
        ensure!(is_served, "{} does not serve this kind", text(&object["apiVersion"]));
        check_types(object, pointer).map_err(|cause| anyhow!(cause))?;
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
    fn complete(&self, object: &mut Value, namespace: &str) {
        defaults::apply(object);
        if object["apiVersion"] == "v1" && object["kind"] == "Pod" {
            let account = text(&object["spec"]["serviceAccountName"]);
            token::mount(object, self.surroundings.mounts_token(namespace, account));
        }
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
        self.complete(&mut object, &outcome.namespace);
        let schemas = self.schemas_of(&object);
        let namespace = &self.namespaces[&outcome.namespace];
        let meter = &Meter::default();
        let policies = self.policies;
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
            if let Err(cause) = check_types(&mutated, pod_pointer(request.kind())) {
                let message = format!("the mutated object is invalid: {cause}");
                outcome.denials.push(Finding::new("MutatingAdmissionPolicy", message));
            }
            self.complete(&mut mutated, &outcome.namespace);
            request.object = mutated;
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
