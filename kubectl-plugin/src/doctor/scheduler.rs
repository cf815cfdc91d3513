//! The scheduler, its arbiter, and the devices that schedulers have given out.

use std::collections::BTreeMap;

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::ResourceExt;
use podpath_client::api::{Client, Error};
use podpath_objects::names::{ARBITER_ANNOTATION, ARBITER_UNREACHED, MOVE_LEASE, SCHEDULER};
use podpath_objects::object::{Kind, Meta};
use podpath_objects::text::{count, some_of};
use podpath_scheduler_core::model::Allocation;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::facts::{Facts, Leader, SharedDevice};
use super::health::StageHealth;
use super::pods::{check_spread, led};
use crate::objects::Object;

/// The arbiter's configuration is named as the Lease, which a scheduler's own configuration may rename.
pub(super) fn lease_name(configurations: &[ValidatingWebhookConfiguration]) -> &str {
    let is_the_charts = |it: &ValidatingWebhookConfiguration| {
        it.label("app.kubernetes.io/name") == Some("podpath") && !["podpath", MOVE_LEASE].contains(&it.name())
    };
    let is_an_arbiters = |it: &&ValidatingWebhookConfiguration| {
        is_the_charts(it) || it.annotations().contains_key(ARBITER_ANNOTATION)
    };
    let names = configurations.iter().filter(is_an_arbiters).map(Object::name);
    names.min_by_key(|name| *name != SCHEDULER).unwrap_or(SCHEDULER)
}

/// A leader that takes its webhooks back leaves the annotation.
pub(super) fn is_arbiter_unreached(configurations: &[ValidatingWebhookConfiguration]) -> bool {
    let name = lease_name(configurations);
    configurations.iter().filter(|it| it.name() == name).any(|it| {
        it.annotations().get(ARBITER_ANNOTATION).is_some_and(|state| state == ARBITER_UNREACHED)
            && it.webhooks.iter().flatten().next().is_some()
    })
}

#[derive(Deserialize)]
struct Claim {
    metadata: Meta,
    #[serde(default)]
    status: ClaimStatus,
}

#[derive(Default, Deserialize)]
struct ClaimStatus {
    allocation: Option<Allocation>,
}

/// By device: each claim that holds it, and whether that claim has the whole of it.
#[derive(Default)]
struct Holders(BTreeMap<String, BTreeMap<String, bool>>);

impl Holders {
    fn note(&mut self, Claim { metadata, status }: Claim) {
        let results = status.allocation.into_iter().flat_map(|allocation| allocation.devices.results);
        // Admin access is to a device that others may be using.
        for result in results.filter(|result| !result.admin_access) {
            let device = format!("{}/{}/{}", &*result.driver, &*result.pool, &*result.device);
            let claim = format!("{}/{}", metadata.namespace, metadata.name);
            self.0.entry(device).or_default().insert(claim, result.share_id.is_none());
        }
    }

    fn held_twice(self) -> Vec<SharedDevice> {
        let clashes =
            |claims: &BTreeMap<_, bool>| claims.len() > 1 && claims.values().any(|is_whole| *is_whole);
        let found = self.0.into_iter().filter(|(_, claims)| clashes(claims));
        found.map(|(device, claims)| SharedDevice { device, claims: claims.into_keys().collect() }).collect()
    }
}

pub(super) async fn devices_held_twice(client: &Client) -> Result<Vec<SharedDevice>, Error> {
    let mut holders = Holders::default();
    let take = |json: &RawValue| serde_json::from_str(json.get()).map(|claim| holders.note(claim));
    match client.each(Kind::RESOURCE_CLAIM, "", &[], take).await {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(holders.held_twice()),
    }
}

pub(super) fn check(facts: &Facts) -> StageHealth {
    let mut health = led("scheduler", facts, &facts.scheduler);
    if matches!(facts.scheduler, Ok(Leader::Live(_))) {
        check_arbiter(&mut health, facts);
    } else {
        check_waiting_pods(&mut health, facts);
    }
    check_devices(&mut health, facts);
    check_spread(&mut health, facts);
    health
}

fn check_arbiter(health: &mut StageHealth, facts: &Facts) {
    if health.check("whether the apiserver reaches its arbiter", &facts.is_arbiter_unreached) == Some(&true) {
        health.fault(
            "The apiserver does not reach its arbiter. So its pods let other schedulers' pending pods go first, and one that clashes with theirs is evicted.",
            "Let the apiserver reach its pods on port 8443, through any firewall or NetworkPolicy. Its log says what failed.",
            vec![facts.logs("scheduler")],
        );
    }
}

fn check_waiting_pods(health: &mut StageHealth, facts: &Facts) {
    let waiting = health.check("whether pods wait for it", &facts.untouched_pods);
    if let Some(waiting) = waiting.filter(|waiting| !waiting.is_empty()) {
        health.fault(
            format!("These pods name rust-scheduler, which does not run: {}.", some_of(waiting, 3)),
            "Run rust-scheduler; or take the label podpath.dev/scheduler off their namespace, and schedulerName out of \
             their templates, and make them again.",
            Vec::new(),
        );
    }
}

/// Any two schedulers can give a device twice, but only where ours runs is that part of the question.
fn check_devices(health: &mut StageHealth, facts: &Facts) {
    if health.is_ours() {
        health.check("whether a device is held twice", &facts.devices_held_twice);
    }
    let Ok(devices) = &facts.devices_held_twice else { return };
    let Some(first) = devices.first() else { return };
    let told: Vec<_> =
        devices.iter().map(|it| format!("{} by {}", it.device, it.claims.join(" and "))).collect();
    let show = |claim: &String| {
        let (namespace, name) = claim.split_once('/')?;
        Some(facts.kubectl(&["describe", "resourceclaim", "-n", namespace, name]))
    };
    health.fault(
        format!("Several claims hold {} at once: {}.", count(devices.len(), "device"), some_of(&told, 3)),
        "See which pods each claim is reserved for. Delete the pods of all claims but one, which frees those claims.",
        first.claims.iter().take(3).filter_map(show).collect(),
    );
}

#[cfg(test)]
mod tests {
    use podpath_objects::json::merged;
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn a_device_is_held_twice_unless_each_claim_has_a_share_or_admin_access() {
        for (first, second, expected) in [
            (json!({}), json!({}), 1),
            (json!({}), json!({"shareID": "b"}), 1),
            (json!({"shareID": "a"}), json!({"shareID": "b"}), 0),
            (json!({}), json!({"adminAccess": true}), 0),
            (json!({}), json!({"pool": "other"}), 0),
        ] {
            let mut holders = Holders::default();
            for (name, fields) in [("a", &first), ("b", &second)] {
                let result = merged(json!({"driver": "gpu", "pool": "node", "device": "0"}), fields.clone());
                let status = json!({"allocation": {"devices": {"results": [result]}}});
                let claim = json!({"metadata": {"namespace": "shop", "name": name}, "status": status});
                holders.note(serde_json::from_str(&claim.to_string()).unwrap());
            }
            assert_eq!(holders.held_twice().len(), expected, "{first} and {second}");
        }
    }

    #[test]
    fn the_arbiters_configuration_names_the_lease_and_tells_of_calls() {
        let of_chart = json!({"labels": {"app.kubernetes.io/name": "podpath"}});
        let told = |state: &str| json!({"annotations": {ARBITER_ANNOTATION: state}});
        let hooks =
            json!([{"name": "a", "admissionReviewVersions": [], "clientConfig": {}, "sideEffects": "None"}]);
        for (name, metadata, webhooks, expected) in [
            ("podpath", of_chart.clone(), hooks.clone(), (SCHEDULER, false)),
            ("gpus", of_chart, Value::Null, ("gpus", false)),
            ("gpus", told(ARBITER_UNREACHED), hooks.clone(), ("gpus", true)),
            (SCHEDULER, told(ARBITER_UNREACHED), Value::Null, (SCHEDULER, false)),
            (SCHEDULER, told("registered"), hooks, (SCHEDULER, false)),
        ] {
            let metadata = merged(json!({"name": name}), metadata);
            let all = [from_value(json!({"metadata": metadata, "webhooks": webhooks})).unwrap()];
            assert_eq!((lease_name(&all), is_arbiter_unreached(&all)), expected, "{metadata}");
        }
    }
}
