//! Takes one object through admission: defaults, mutation, validation. A workload's pod follows it.

use std::collections::HashMap;

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};

use super::flags::CheckArgs;
use super::kinds::{Kinds, may_be_served};
use super::outcome::{Mutation, Outcome};
use super::{defaults, output};
use crate::decide::{Case, ENFORCE_LABEL, Meter, Part};
use crate::json::{NULL, drop_nulls, set_default, text};
use crate::policy::Policies;
use crate::review::{Finding, Request, Verdict};
use crate::workload::{check_types, containers, pod_pointer};
use podpath_kit::documents::group_and_version;

pub(super) struct Judge<'a> {
    args: &'a CheckArgs,
    policies: &'a Policies,
    kinds: Kinds,
    namespaces: HashMap<String, Value>,
}

impl<'a> Judge<'a> {
    pub(super) fn new<'b>(
        args: &'a CheckArgs,
        policies: &'a Policies,
        input: impl Iterator<Item = &'b Value> + Clone,
    ) -> Self {
        let namespaces =
            input.clone().filter(|object| object["apiVersion"] == "v1" && object["kind"] == "Namespace");
        let namespaces =
            namespaces.map(|object| (text(&object["metadata"]["name"]).to_owned(), object.clone()));
        Self { args, policies, kinds: Kinds::with_definitions(input), namespaces: namespaces.collect() }
    }

    pub(super) fn object(&self, file: String, mut object: Value) -> Result<Outcome> {
        drop_nulls(&mut object);
        let metadata = &object["metadata"];
        let kind = text(&object["kind"]).to_owned();
        let name = metadata["name"].as_str().unwrap_or(text(&metadata["generateName"])).to_owned();
        let namespace = match text(&metadata["namespace"]) {
            _ if !self.kinds.is_namespaced(&object) => "",
            "" => &self.args.namespace,
            named => named,
        };
        let mut outcome = Outcome { file, kind, namespace: namespace.to_owned(), name, ..Outcome::default() };
        let pointer = pod_pointer(group_and_version(&object).0, &outcome.kind);
        well_formed(&object, pointer).map_err(|cause| anyhow!("{}: {cause}", output::subject(&outcome)))?;

        let object = self.admit(object, &mut outcome);
        if let Some(template) =
            pointer.filter(|pointer| !pointer.is_empty()).and_then(|pointer| object.pointer(pointer))
        {
            let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"], "spec": template["spec"]});
            set_default(&mut pod, &["metadata", "generateName"], format!("{}-", outcome.name));
            set_default(&mut pod, &["metadata", "name"], format!("{}-xxxxx", outcome.name));
            self.admit(pod, &mut outcome);
        }
        outcome.allowed = outcome.denials.is_empty();
        Ok(outcome)
    }

    /// Returns the object as it would be stored.
    fn admit(&self, mut object: Value, outcome: &mut Outcome) -> Value {
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("namespace");
            metadata.extend(
                (!outcome.namespace.is_empty()).then(|| ("namespace".to_owned(), json!(outcome.namespace))),
            );
        }
        defaults::apply(&mut object);
        let namespace = self.namespace(&outcome.namespace);
        let meter = Meter::default();
        let mut request = self.request(object, &outcome.namespace);
        let decide = |request: &Request, decide: &dyn Fn(&Case) -> Verdict| {
            decide(&Case {
                request,
                namespace: &namespace,
                part: &Part::All,
                policies: self.policies,
                meter: &meter,
            })
        };
        let mut mutation = decide(&request, &|case| case.mutate(&self.args.default_requests));
        if let Some(mut mutated) = mutation.mutated.take() {
            outcome.mutations.push(Mutation {
                kind: request.kind().1.to_owned(),
                patch: json_patch::diff(&request.object, &mutated),
                diff: self.args.diff.then(|| output::diff(&request.object, &mutated)),
            });
            if let Err(cause) = check_types(&mutated, request.pod_pointer()) {
                outcome.denials.push(Finding::new(
                    "MutatingAdmissionPolicy",
                    format!("the mutated object is invalid: {cause}"),
                ));
            }
            defaults::apply(&mut mutated);
            request.object = mutated;
        }
        let mut validation = decide(&request, &|case| case.validate());
        // A workload's template is judged as the pod that follows.
        validation
            .warnings
            .retain(|warning| request.is_for_pod() || !warning.rule.starts_with("PodSecurity"));
        for verdict in [mutation, validation] {
            add_new(&mut outcome.denials, verdict.denials.into_iter().map(|(_, denial)| denial));
            add_new(&mut outcome.warnings, verdict.warnings.into_iter());
        }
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

    fn namespace(&self, name: &str) -> Value {
        if name.is_empty() {
            return Value::Null;
        }
        let given = self.namespaces.get(name).unwrap_or(&NULL);
        let mut labels = given["metadata"]["labels"].as_object().cloned().unwrap_or_default();
        labels.extend(self.args.namespace_label.iter().map(|(key, value)| (key.clone(), json!(value))));
        if let Some(standard) = self.args.level {
            labels.insert(ENFORCE_LABEL.to_owned(), standard.level_name().into());
            labels.insert(format!("{ENFORCE_LABEL}-version"), standard.version().into());
        } else if self.args.policies.is_none() {
            labels.entry(ENFORCE_LABEL).or_insert("baseline".into());
        }
        let metadata =
            json!({"name": name, "labels": labels, "annotations": given["metadata"]["annotations"]});
        let mut namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        drop_nulls(&mut namespace);
        defaults::apply(&mut namespace);
        namespace
    }
}

/// A policy for both workloads and pods says the same of each.
fn add_new(known: &mut Vec<Finding>, findings: impl Iterator<Item = Finding>) {
    for finding in findings {
        if !known.contains(&finding) {
            known.push(finding);
        }
    }
}

/// What would otherwise pass only because there is nothing to judge.
fn well_formed(object: &Value, pointer: Option<&str>) -> Result<()> {
    ensure!(may_be_served(object), "{} does not serve this kind", text(&object["apiVersion"]));
    check_types(object, pointer).map_err(|cause| anyhow!(cause))?;
    let has_container = |pointer| object.pointer(pointer).is_some_and(|pod| containers(pod).next().is_some());
    ensure!(pointer.is_none_or(has_container), "its pod has no containers");
    Ok(())
}
