//! The same policies in the apiserver, in the webhook and in `check`: each must give the same answer.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use podpath_e2e::admission::{Answer, EXAMPLE_POLICIES, dry_run, typical_pod};
use podpath_e2e::cluster::{self, Cluster, Stage};
use podpath_e2e::host;
use podpath_e2e::wait::eventually;
use podpath_objects::json::text;
use podpath_objects::object::collection_path;
use serde_json::{Value, json};

const OWN_POLICIES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/webhook/policies");
const EXPRESSIONS: &str = include_str!("../../../../libs/cel/src/cases.txt");
const WIDGETS: &str = include_str!("widgets.yaml");
/// The policy that holds them all.
const CEL: &str = "expressions";

fn documents() -> Result<Vec<Value>> {
    let mut documents = Vec::new();
    for file in Path::new(EXAMPLE_POLICIES).read_dir()?.chain(Path::new(OWN_POLICIES).read_dir()?) {
        documents.extend(serde_saphyr::from_multiple::<Value>(&std::fs::read_to_string(file?.path())?)?);
    }
    let cases = EXPRESSIONS.lines().filter(|line| !line.starts_with('#'));
    let validations: Value = cases.map(|case| json!({"expression": case.split(" => ").next()})).collect();
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]});
    for (kind, spec) in [
        (
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": validations}),
        ),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": CEL, "validationActions": ["Warn"]})),
    ] {
        documents.push(json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": CEL}, "spec": spec}));
    }
    Ok(documents)
}

/// Each binding takes only objects labelled with `side` and its own name, so that each policy is tried alone.
fn for_side(documents: &[Value], side: &str) -> String {
    let mut items = documents.to_vec();
    for binding in items.iter_mut().filter(|item| text(&item["kind"]).ends_with("Binding")) {
        let case = format!("{side}--{}", text(&binding["metadata"]["name"]));
        binding["spec"]["matchResources"]["objectSelector"] = json!({"matchLabels": {"case": case}});
    }
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

fn objects() -> Result<Vec<Value>> {
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(include_str!("objects.yaml"))?;
    objects.push(typical_pod()?);
    objects.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "cel"}, "data": {"a": "1", "x.y-z": "é"}}));
    // The token's volume has a random name.
    for pod in objects.iter_mut().filter(|object| object["kind"] == "Pod") {
        pod["spec"]["automountServiceAccountToken"] = false.into();
    }
    Ok(objects)
}

fn labelled(object: &Value, side: &str, policy: &str) -> Value {
    let mut object = object.clone();
    object["metadata"]["labels"]["case"] = format!("{side}--{policy}").into();
    object
}

async fn ask(cluster: &Cluster, object: &Value, side: &str, policy: &str) -> Result<Answer> {
    let version = text(&object["apiVersion"]);
    let kind = text(&object["kind"]).to_lowercase();
    let namespace = if ["namespace", "clusterrolebinding"].contains(&kind.as_str()) { "" } else { "default" };
    let plural = format!("{kind}{}", if kind.ends_with('s') { "es" } else { "s" });
    let path = collection_path(version, &plural, namespace);
    let mut answer = dry_run(cluster, http::Method::POST, &path, &labelled(object, side, policy)).await?;
    if answer.object.is_object() {
        answer.object["metadata"]["labels"]["case"].take();
        for field in ["uid", "creationTimestamp", "managedFields"] {
            answer.object["metadata"][field].take();
        }
    }
    Ok(answer)
}

#[test]
fn verdicts_messages_and_mutated_objects_equal_the_built_in_ones() {
    cluster::test(crate::webhook::with_mutating_policies(), async |cluster| {
        crate::webhook::schemas::assert_current(cluster).await?;
        let documents = documents()?;
        let objects = objects()?;
        let file = cluster.file("policies.json");
        let policies = documents.iter().filter(|document| text(&document["kind"]).ends_with("Policy"));
        let policies: Vec<_> = policies.map(|policy| text(&policy["metadata"]["name"])).collect();
        assert_eq!(policies.len(), 74);
        cluster.apply(WIDGETS).await?;
        cluster.kubectl_line("wait --for=condition=Established crd/widgets.a.example").await?;
        cluster.kubectl(&["label", "namespace", "default", "environment=production"]).await?;
        cluster.apply(&for_side(&documents, "stock")).await?;
        std::fs::write(&file, for_side(&documents, "ours"))?;
        crate::webhook::grant_rights_for(cluster, &file).await?;
        cluster.start_stage_with(Stage::Webhook, &[&format!("--policies={}", file.display())]).await?;

        let untouched: Vec<_> =
            stream::iter(&objects).then(|object| ask(cluster, object, "none", "none")).try_collect().await?;
        assert!(untouched.iter().all(|answer| answer.denial.is_none()), "{untouched:?}");
        // The apiserver takes up policies, their params and its schemas some time after they are written.
        eventually("stock has the last policies", async || {
            ensure!(!ask(cluster, &objects[objects.len() - 1], "stock", CEL).await?.warnings.is_empty());
            ensure!(
                ask(cluster, &objects[0], "stock", "mirror").await?.object["spec"]["containers"][0]["image"]
                    == "mirror.example/nginx"
            );
            ensure!(ask(cluster, &objects[0], "stock", "failing-mutation").await?.denial.is_some());
            let widget = objects.iter().find(|object| object["kind"] == "Widget").unwrap();
            for side in ["stock", "ours"] {
                let answer = ask(cluster, widget, side, "widget-parts").await?;
                ensure!(answer.object["spec"]["tags"][2] == "c", "{side}: {answer:?}");
            }
            Ok(())
        })
        .await?;

        let mut differences = Vec::new();
        let mut offline = Vec::new();
        for policy in policies {
            let both = async |object| {
                anyhow::Ok((
                    ask(cluster, object, "stock", policy).await?,
                    ask(cluster, object, "ours", policy).await?,
                ))
            };
            let answers: Vec<_> = stream::iter(&objects).map(both).buffered(4).try_collect().await?;
            assert!(
                answers.iter().zip(&untouched).any(|((stock, _), plain)| stock != plain),
                "{policy} has no effect"
            );
            for (object, (stock, ours)) in objects.iter().zip(answers) {
                if stock != ours {
                    differences.push(format!(
                        "{policy} on {}:\n stock {stock:?}\n ours  {ours:?}",
                        object["metadata"]["name"]
                    ));
                }
                // A file has no managedFields.
                if policy != "tests-manager" {
                    offline.push((labelled(object, "ours", policy), stock));
                }
            }
        }
        assert!(differences.is_empty(), "{}", differences.join("\n"));
        check_agrees(cluster, &file, &offline)
    });
}

fn check_agrees(cluster: &Cluster, policies: &Path, cases: &[(Value, Answer)]) -> Result<()> {
    let input = cluster.file("objects.json");
    std::fs::write(&input, Value::from_iter(cases.iter().map(|(object, _)| object.clone())).to_string())?;
    let definition = cluster.file("widgets.yaml");
    std::fs::write(&definition, WIDGETS)?;
    let mut check = std::process::Command::new(host::binary("podpath-webhook")?);
    check
        .args([
            "check",
            "-o=json",
            "--level=privileged",
            "--namespace-label=environment=production",
            "--policies",
        ])
        .args([policies, &input, &definition]);
    let report: Value = serde_json::from_slice(&check.output()?.stdout)?;
    let results = report["results"].as_array().context("no results")?;
    assert_eq!((results.len(), &report["errors"]), (cases.len() + 1, &json!([])));
    for (result, (object, stock)) in results.iter().zip(cases) {
        let found = result["denials"][0]["message"].as_str();
        assert_eq!(found, stock.denial.as_deref(), "{}", object["metadata"]);
    }
    Ok(())
}
