//! How the time of `check` grows with objects and policies.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use podpath_objects::json::text;

use super::validating_examples;
use crate::admission::typical_pod;
use crate::bench::Row;
use crate::host;

const OBJECTS: usize = 10_000;
const POLICIES: usize = 100;

pub(in crate::bench) fn run(runs: usize) -> Result<Vec<Row>> {
    let row = |measure, at_most| Row::new("check: 10,000 pods and 100 policies", measure, at_most);
    let mut wall = row("wall, s", None);
    let pair = "a pod and policy, µs";
    let mut by_objects = row(pair, Some(1.0)).against("1,000 pods");
    let mut by_policies = row(pair, Some(1.0)).against("20 policies");
    let micros = |objects: usize, policies: usize| {
        anyhow::Ok(seconds(objects, policies)? * 1e6 / (objects * policies) as f64)
    };
    for _ in 0..runs {
        let whole = micros(OBJECTS, POLICIES)?;
        wall.ours.push(whole * (OBJECTS * POLICIES) as f64 / 1e6);
        by_objects.ours.push(whole);
        by_objects.baseline.push(micros(OBJECTS / 10, POLICIES)?);
        by_policies.ours.push(whole);
        by_policies.baseline.push(micros(OBJECTS, POLICIES / 5)?);
    }
    Ok(vec![wall, by_objects, by_policies])
}

fn seconds(objects: usize, policies: usize) -> Result<f64> {
    let folder = tempfile::tempdir()?;
    let policies_file = folder.path().join("policies.json");
    std::fs::write(&policies_file, copies_of_the_examples(policies)?)?;
    let mut pod = typical_pod()?;
    let mut pods = String::new();
    for number in 0..objects {
        pod["metadata"]["name"] = format!("web-{number}").into();
        pods += &pod.to_string();
    }
    let pods_file = folder.path().join("pods.json");
    std::fs::write(&pods_file, pods)?;

    let mut check = Command::new(host::binary("podpath-webhook")?);
    check.args(["check", "--level=restricted", "--policies"]).args([policies_file, pods_file]);
    let start = Instant::now();
    let output = check.output()?;
    let elapsed = start.elapsed();
    ensure!(output.stdout == format!("{objects} allowed, 0 denied\n").as_bytes(), "{output:?}");
    Ok(elapsed.as_secs_f64())
}

/// Each copy has a name of its own, and all share their params.
fn copies_of_the_examples(count: usize) -> Result<String> {
    let examples = validating_examples()?;
    let mut written = String::new();
    for (number, example) in examples.iter().cycle().take(count).enumerate() {
        for mut object in podpath_manifests::objects(example.as_bytes())? {
            let name = format!("{}-{number}", text(&object["metadata"]["name"]));
            match text(&object["kind"]) {
                "ValidatingAdmissionPolicy" => object["metadata"]["name"] = name.into(),
                "ValidatingAdmissionPolicyBinding" => {
                    object["spec"]["policyName"] = name.as_str().into();
                    object["metadata"]["name"] = name.into();
                }
                _ if number >= examples.len() => continue,
                _ => {}
            }
            written += &object.to_string();
        }
    }
    Ok(written)
}
