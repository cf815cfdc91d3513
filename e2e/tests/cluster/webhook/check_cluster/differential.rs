//! A policy sees the same object in `check` as in the apiserver, for sparse objects of every built-in kind.
//!
//! The policy spells out its object. A mutating one sees even an invalid object.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use podpath_e2e::admission::dry_run;
use podpath_e2e::cluster::{self, Cluster};
use podpath_e2e::host;
use podpath_e2e::wait::eventually;
use podpath_objects::json::{items, merged, text};
use podpath_objects::object::collection_path;
use serde_json::{Value, json};

use super::sparse::Generator;
use crate::webhook::{as_file, policy, with_mutating_policies};

const SCHEMAS: &str = include_str!("../../../../../libs/schema/src/built_in.json");
const TOLD: &str = "'SEEN%s'.format([dyn(object)])";
/// What only the cluster can choose. It must be there on both sides, or on neither.
const CHOSEN: &str = "uid creationTimestamp lastPhaseTransitionTime lastTransitionTime timeAdded username groups clusterIP clusterIPs nodePort \
    controller-uid batch.kubernetes.io/controller-uid";

/// A kind that can be made, and that policies see.
struct Served {
    api_version: String,
    kind: String,
    path: String,
}

async fn served(cluster: &Cluster) -> Result<Vec<Served>> {
    let groups = cluster.get("/apis").await?;
    let versions = items(&groups["groups"]).flat_map(|group| items(&group["versions"]));
    let mut all = Vec::new();
    for api_version in versions.map(|version| text(&version["groupVersion"])).chain(["v1"]) {
        let listed = cluster.get(collection_path(api_version, "", "").trim_end_matches('/')).await?;
        for resource in items(&listed["resources"]) {
            let can = |verb: &str| items(&resource["verbs"]).any(|known| known == verb);
            let kind = text(&resource["kind"]);
            if can("create") && can("list") && !kind.contains("AdmissionPolicy") {
                let namespace = if resource["namespaced"] == true { "default" } else { "" };
                let path = collection_path(api_version, text(&resource["name"]), namespace);
                all.push(Served { api_version: api_version.to_owned(), kind: kind.to_owned(), path });
            }
        }
    }
    Ok(all)
}

/// With a mutation, `patch` is the value that it puts in `metadata.generateName`.
fn telling(patch: Option<&str>) -> String {
    let [mut policy, mut binding] = policy("tell", "*", "Deny", "false");
    policy["spec"]["validations"][0]["messageExpression"] = TOLD.into();
    policy["spec"]["matchConstraints"]["resourceRules"][0]["operations"] = json!(["CREATE"]);
    policy["spec"]["matchConstraints"]["objectSelector"] = json!({"matchLabels": {"tell": "it"}});
    if let Some(value) = patch {
        let patch = json!({"expression": format!("[JSONPatch{{op: 'add', path: '/metadata/generateName', value: {value}}}]")});
        let mutations = json!([{"patchType": "JSONPatch", "jsonPatch": patch}]);
        policy["spec"] = json!({"matchConstraints": policy["spec"]["matchConstraints"], "mutations": mutations, "reinvocationPolicy": "Never", "failurePolicy": "Fail"});
        binding["spec"] = json!({"policyName": "tell"});
        for object in [&mut policy, &mut binding] {
            object["apiVersion"] = json!("admissionregistration.k8s.io/v1beta1");
            object["kind"] = text(&object["kind"]).replace("Validating", "Mutating").into();
        }
    }
    as_file(&[policy, binding])
}

fn seen_in(message: &str) -> Option<Value> {
    let (_, told) = message.rsplit_once("SEEN")?;
    let mut object = serde_json::Deserializer::from_str(told).into_iter().next()?.expect(message);
    mask(&mut object);
    Some(object)
}

fn mask(value: &mut Value) {
    match value {
        Value::String(text) if text.starts_with("kube-api-access-") => text.truncate(16),
        Value::Array(items) => items.iter_mut().for_each(mask),
        Value::Object(fields) => {
            fields.remove("managedFields");
            // The user of `check` has no UID for a certificate request to take.
            if fields.contains_key("signerName") {
                fields.remove("uid");
                fields.remove("extra");
            }
            for (name, field) in fields {
                if CHOSEN.split(' ').any(|known| known == name) {
                    *field = json!("chosen");
                }
                mask(field);
            }
        }
        _ => {}
    }
}

async fn seen_by_stock(cluster: &Cluster, path: &str, object: &Value) -> Result<Option<Value>> {
    Ok(dry_run(cluster, http::Method::POST, path, object).await?.denial.as_deref().and_then(seen_in))
}

/// Returns each distinct difference with an example, and how many objects were compared.
async fn compare(
    cluster: &Cluster,
    policies: &str,
    cases: &[(&Served, Value)],
) -> Result<(BTreeMap<String, String>, usize)> {
    let folder = tempfile::tempdir()?;
    let mut compared = Vec::new();
    for (served, object) in cases {
        if let Some(stock) = seen_by_stock(cluster, &served.path, object).await? {
            let file = folder.path().join(format!("{:05}.json", compared.len()));
            std::fs::write(&file, object.to_string())?;
            compared.push((file, object, stock));
        }
    }
    std::fs::write(cluster.file("tell.json"), policies)?;
    let mut check = Command::new(host::binary("podpath-webhook")?);
    check.args(["check", "-o=json", "--level=privileged", "--policies"]).arg(cluster.file("tell.json"));
    let report: Value = serde_json::from_slice(&check.arg(folder.path()).output()?.stdout)?;
    let is_expected = |error: &&Value| {
        ["its pod has no containers", "the schema of"].iter().any(|words| text(error).contains(words))
    };
    let errors = items(&report["errors"]).filter(|error| !is_expected(error));
    let mut differences: BTreeMap<_, _> = errors.map(|error| (error.to_string(), String::new())).collect();
    let results: BTreeMap<_, _> =
        items(&report["results"]).map(|result| (text(&result["file"]), result)).collect();

    for (file, object, stock) in &compared {
        let Some(result) = results.get(file.to_str().unwrap()) else { continue };
        let ours = items(&result["denials"]).map(|denial| &denial["message"]);
        let ours = ours
            .chain(items(&result["mutations"][0]["patch"]).map(|it| &it["value"]))
            .find_map(|told| seen_in(text(told)));
        let ours = ours.with_context(|| format!("the policy saw nothing of {object}: {result}"))?;
        let kind = format!("{}/{}", text(&object["apiVersion"]), text(&object["kind"]));
        for operation in items(&json!(json_patch::diff(&ours, stock))) {
            let path = text(&operation["path"]);
            let [ours, stock, file] = [&ours, stock, object].map(|it| it.pointer(path).map(Value::to_string));
            let place = format!("{kind} {}", path.replace(char::is_numeric, ""));
            differences.insert(place, format!("file {file:?}, check {ours:?}, apiserver {stock:?}"));
        }
    }
    Ok((differences, results.len()))
}

#[test]
fn a_policy_sees_each_built_in_kind_as_in_the_apiserver() {
    let setting = |name, usual| std::env::var(name).map_or(usual, |text| text.parse::<u64>().unwrap());
    let [seed, count] = [setting("PODPATH_SEED", 1), setting("PODPATH_OBJECTS", 12)];
    cluster::test(with_mutating_policies(), async |cluster| {
        let schemas = serde_json::from_str::<Value>(SCHEMAS)?["components"]["schemas"].take();
        let mut least = podpath_manifests::documents(include_bytes!("least.yaml"))?.remove(0)["kinds"].take();
        let request =
            rcgen::CertificateParams::default().serialize_request(&rcgen::KeyPair::generate()?)?.pem()?;
        least["certificates.k8s.io/v1/CertificateSigningRequest"]["spec"]["request"] =
            base64::Engine::encode(&base64::engine::general_purpose::STANDARD, request).into();
        let kinds = served(cluster).await?;
        let mut generator = Generator { schemas: &schemas, random: fastrand::Rng::with_seed(seed) };
        let mut differences = BTreeMap::new();
        let mut total = 0;
        for is_mutating in [false, true] {
            let mut cases = Vec::new();
            for served in &kinds {
                let Served { api_version, kind, .. } = served;
                let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
                let identity = json!([{"group": group, "version": version, "kind": kind}]);
                let mut all = schemas.as_object().unwrap().values();
                let schema =
                    all.find(|it| it["x-kubernetes-group-version-kind"] == identity).context("no schema")?;
                let least = least
                    .get(format!("{api_version}/{kind}"))
                    .with_context(|| format!("least.yaml lacks {kind}"))?;
                let name = least["metadata"]["name"].as_str().unwrap_or("a");
                for number in 0..count {
                    let mut object = merged(json!({"metadata": {}}), least.clone());
                    if number > 0 && is_mutating {
                        object = generator.value(schema, 0);
                    } else if number > 0 {
                        (0..2).for_each(|_| generator.add_a_field(schema, &mut object));
                    }
                    let metadata = json!({"name": name, "namespace": "", "labels": {"tell": "it"}});
                    cases.push((
                        served,
                        merged(
                            object,
                            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}),
                        ),
                    ));
                }
            }

            // The apiserver shows no patch of an invalid object, so there the mutation fails with the text as its error.
            let policies = telling(is_mutating.then_some(TOLD));
            cluster.apply(&telling(is_mutating.then_some(&format!("{{'': ''}}[{TOLD}]")))).await?;
            // Only a mutating policy sees a name that is not valid.
            let probe =
                json!({"metadata": {"name": if is_mutating { "!" } else { "a" }, "labels": {"tell": "it"}}});
            eventually("the policy is in force", async || {
                let answer =
                    dry_run(cluster, http::Method::POST, "/api/v1/namespaces/default/configmaps", &probe)
                        .await?;
                ensure!(answer.denial.as_deref().and_then(seen_in).is_some(), "{answer:?}");
                Ok(())
            })
            .await?;
            let stage = if is_mutating { "mutating" } else { "validating" };
            // One kind at a time, since a LimitRange or a class among the files counts for the other objects.
            for cases in cases.chunks(count.try_into()?) {
                let (found, compared) = compare(cluster, &policies, cases).await?;
                differences
                    .extend(found.into_iter().map(|(place, example)| (format!("{stage} {place}"), example)));
                ensure!(compared > 0, "no {stage} policy has seen a {}", cases[0].0.kind);
                total += compared;
            }
        }
        println!("{total} objects were compared");
        let lines: Vec<_> =
            differences.iter().map(|(place, example)| format!("{place}: {example}")).collect();
        ensure!(lines.is_empty(), "seed {seed}:\n{}", lines.join("\n"));
        Ok(())
    });
}
