//! The controller that moves pods, and what it may have left.

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::ResourceExt;
use podpath_client::moving::pods_that_are_moving;
use podpath_objects::names::{ARBITER_UNREACHED, MOVE_LEASE, MOVE_WEBHOOK_ANNOTATION};
use podpath_objects::text::some_of;

use super::facts::{Facts, Known, Leader, known};
use super::health::{Owner, StageHealth};
use super::pods::led;
use crate::cluster::Cluster;
use crate::objects::Object;

const STAGE: &str = "move";

pub(super) struct Moves {
    pub leader: Known<Leader>,
    pub webhook: Known<Webhook>,
    /// The namespace and name of each pod that is outside its ReplicaSet, with no leader to finish its move.
    pub stranded: Known<Vec<(String, String)>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Webhook {
    Absent,
    /// The chart's configuration, which no leader has filled in.
    Empty,
    Unreached,
    Registered,
}

impl Moves {
    pub(super) async fn gather(
        cluster: &Cluster,
        leader: Known<Leader>,
        configurations: &Known<Vec<ValidatingWebhookConfiguration>>,
    ) -> Self {
        let webhook = configurations.as_deref().map(webhook).map_err(String::clone);
        let has_run = leader == Ok(Leader::Gone);
        let pods = if has_run { known(pods_that_are_moving(&cluster.client).await) } else { Ok(Vec::new()) };
        let stranded = pods
            .map(|pods| pods.into_iter().map(|(pod, _)| (pod.namespace.into(), pod.name.into())).collect());
        Self { leader, webhook, stranded }
    }
}

fn webhook(configurations: &[ValidatingWebhookConfiguration]) -> Webhook {
    let Some(found) = configurations.iter().find(|it| it.name() == MOVE_LEASE) else {
        return Webhook::Absent;
    };
    match found.annotations().get(MOVE_WEBHOOK_ANNOTATION) {
        _ if found.webhooks.iter().flatten().next().is_none() => Webhook::Empty,
        Some(state) if state == ARBITER_UNREACHED => Webhook::Unreached,
        _ => Webhook::Registered,
    }
}

/// It replaces nothing of stock's, so it has a line only where it runs, should run, or has left a pod.
pub(super) fn check(facts: &Facts) -> Option<StageHealth> {
    let Moves { leader, webhook, stranded } = &facts.moves;
    // It runs in pull-ahead's pods if both are on.
    let logs = facts.logs(if facts.pods_of("pull-ahead").is_empty() { STAGE } else { "pull-ahead" });
    let mut health = led(STAGE, facts, leader);
    if !health.is_ours() {
        let is_registered = webhook.as_ref().is_ok_and(|webhook| *webhook != Webhook::Absent);
        let has_stopped = is_registered && *leader == Ok(Leader::Gone);
        if !has_stopped && stranded.iter().flatten().next().is_none() {
            return None;
        }
        health = StageHealth::new(STAGE, Owner::Podpath, "it does not run".to_owned());
        if has_stopped {
            let fault = "No replica holds the Lease, so evictions do not wait for a replacement.";
            health.fault(fault, "Read its log.", vec![logs.clone()]);
        }
    }
    let is_led = matches!(leader, Ok(Leader::Live(_)));
    if health.check("its webhook", webhook).is_some_and(|webhook| is_led && *webhook != Webhook::Registered) {
        let fault = "The apiserver does not ask it about evictions, so they do not wait for a replacement.";
        health.fault(
            fault,
            "Check that the apiserver can reach port 8443 of its pods, and read its log.",
            vec![logs],
        );
    }
    if let Some(pods) = health.check("whether it has left a pod", stranded).filter(|pods| !pods.is_empty()) {
        let names: Vec<_> = pods.iter().map(|(namespace, name)| format!("{namespace}/{name}")).collect();
        let commands = pods
            .iter()
            .take(3)
            .map(|(namespace, name)| facts.kubectl(&["delete", "pod", "-n", namespace, name]));
        health.fault(
            format!("Nothing finishes the move of {}.", some_of(&names, 3)),
            "Start the controller again, or delete each once its replacement is ready.",
            commands.collect(),
        );
    }
    Some(health)
}
