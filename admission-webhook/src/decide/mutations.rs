//! The built-in mutations, each for namespaces that opt in.

use std::borrow::Cow;
use std::str::FromStr;

use podpath_objects::names::{FILL_LABEL, REQUESTS_LABEL, SCHEDULER, SCHEDULER_LABEL};
use podpath_objects::quantity::Quantity;
use podpath_rules::gang::FOREIGN_MARKS;
use serde_json::Value;

use super::Case;
use super::pod_security::minor_to_fill_for;
use crate::json::{items_mut, set_default, text};
use crate::pod_security::{Exemptions, fill};
use crate::verdict::{Finding, Verdict};

/// Resources and their amounts, as in `cpu=100m,memory=128Mi`.
#[derive(Clone, Debug)]
pub(crate) struct DefaultRequests(Vec<(String, String)>);

impl DefaultRequests {
    pub(crate) const USUAL: &str = "cpu=100m,memory=128Mi";
}

impl FromStr for DefaultRequests {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let request = |part: &str| match part.trim().split_once('=') {
            Some((name @ ("cpu" | "memory" | "ephemeral-storage"), amount)) => {
                match amount.parse::<Quantity>() {
                    Ok(quantity) if quantity.nanos() >= 0 => Ok((name.to_owned(), amount.to_owned())),
                    Ok(_) => Err(format!("{amount} is negative")),
                    Err(error) => Err(error.to_string()),
                }
            }
            _ => Err(format!(
                "{part:?} is not cpu, memory or ephemeral-storage with an amount, as in cpu=100m"
            )),
        };
        text.split(',').map(request).collect::<Result<_, _>>().map(Self)
    }
}

pub(super) fn apply(case: &Case, requests: &DefaultRequests, pod: &mut Cow<Value>, verdict: &mut Verdict) {
    let action = (case.request.attribute("operation"), case.request.attribute("subResource"));
    let is_new = action == ("CREATE", "");
    let gains_container = action == ("UPDATE", "ephemeralcontainers");
    if !case.request.is_for_pod() || !pod["spec"].is_object() {
        return;
    }
    let mut opted_in =
        |label, wanted: &str, otherwise: &str| match case.label(label).filter(|_| case.asks_for(label)) {
            Some(value) if value != wanted && value != "false" => {
                verdict
                    .warnings
                    .push(Finding::new(label, format!("{otherwise}: {label} is {value:?}, not {wanted:?}")));
                false
            }
            value => value == Some(wanted),
        };
    if is_new && is_routable(pod) && opted_in(SCHEDULER_LABEL, SCHEDULER, "not routed") {
        pod.to_mut()["spec"]["schedulerName"] = SCHEDULER.into();
    }
    if is_new && opted_in(REQUESTS_LABEL, "true", "requests not filled in") {
        fill_requests(&mut pod.to_mut()["spec"], requests);
    }
    if (is_new || gains_container) && opted_in(FILL_LABEL, "restricted", "not filled in") {
        let exemptions = Exemptions::of(pod, case.request.namespace(), &case.policies.exemptions);
        let minor = minor_to_fill_for(case);
        for name in fill(minor, pod.to_mut(), &case.request.old_object, &exemptions) {
            let message = format!(
                "set runAsNonRoot on container {name:?}: it starts only if its image has a numeric user other than 0"
            );
            verdict.warnings.push(Finding::new(FILL_LABEL, message));
        }
    }
}

fn is_routable(pod: &Value) -> bool {
    let spec = &pod["spec"];
    let has_mark =
        |key: &&str| ["labels", "annotations"].iter().any(|field| !pod["metadata"][field][key].is_null());
    matches!(text(&spec["schedulerName"]), "" | "default-scheduler")
        && text(&spec["nodeName"]).is_empty()
        // A gang of Kubernetes' own, by its name since 1.36 and in 1.35. We read only 1.37's form of its group.
        && spec["schedulingGroup"].is_null()
        && spec["workloadRef"].is_null()
        // Another scheduler's gang, which ours would refuse.
        && !FOREIGN_MARKS.iter().any(has_mark)
}

/// A limit, or an amount for the whole pod, already stands for the request, and ours might exceed it.
fn fill_requests(spec: &mut Value, requests: &DefaultRequests) {
    let names = |holder: &Value, name| {
        ["requests", "limits"].iter().any(|side| !holder["resources"][side][name].is_null())
    };
    for (name, amount) in &requests.0 {
        if names(spec, name) {
            continue;
        }
        for list in ["initContainers", "containers"] {
            for container in items_mut(spec.get_mut(list)).filter(|container| !names(container, name)) {
                set_default(container, &["resources", "requests", name], amount.as_str());
            }
        }
    }
}
