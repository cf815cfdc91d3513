//! The checks of the webhook and the controllers.

use podpath_objects::text::some_of;

use super::facts::{Call, Facts, Leader, Registration};
use super::health::StageHealth;
use super::pods::{begin, check_spread, led};

const TURN_STOCK_ON: &str = "Run podpath's controllers, or turn stock's back on: take -deployment-controller and \
                             -replicaset-controller out of kube-controller-manager's --controllers flag.";

pub(super) fn webhook(facts: &Facts) -> StageHealth {
    let evidence =
        facts.registration.as_ref().map_err(String::clone).map(|registration| match registration {
            Registration::Whole => Some("registered".to_owned()),
            Registration::Half => Some("half registered".to_owned()),
            Registration::Absent => None,
        });
    let mut health = begin("webhook", facts, evidence);
    if !health.is_ours() {
        return health;
    }
    match health.check("its registration", &facts.registration) {
        Some(Registration::Whole) => check_call(&mut health, facts),
        Some(Registration::Half | Registration::Absent) => health.fault(
            "The webhook is not registered, so pods get in unchecked.",
            "Apply or upgrade the release again, which brings back its webhook configurations. If they are there, read its log.",
            vec![facts.logs("webhook")],
        ),
        None => {}
    }
    if health.check("whether its policies load", &facts.are_policies_stale) == Some(&true) {
        health.fault(
            "Its policies do not load, so it enforces the last set that did.",
            "Its log names the file, or the right that it lacks.",
            vec![facts.logs("webhook")],
        );
    }
    check_spread(&mut health, facts);
    health
}

fn check_call(health: &mut StageHealth, facts: &Facts) {
    let error = match health.check("whether the apiserver can call it", &facts.webhook_call) {
        Some(Call::Failed(error)) => error,
        Some(Call::NotNeeded) => {
            return health.notes.push(
                "It was not called, since no namespace has opted in with the label podpath.dev/enforce."
                    .to_owned(),
            );
        }
        Some(Call::Answered) | None => return,
    };
    let fault = format!("Pods are refused: {error}");
    if facts.pods.is_ok() && facts.pods_of("webhook").is_empty() {
        // Deleting the registration ends all enforcement, so that is never a line to paste.
        let mend = "Start its pods. If podpath has been removed for good, delete the ValidatingWebhookConfiguration and the \
                    MutatingWebhookConfiguration named podpath.";
        health.fault(fault, mend, Vec::new());
    } else {
        health.fault(
            fault,
            "Read its log. The apiserver must reach its pods on port 8443.",
            vec![facts.logs("webhook")],
        );
    }
}

pub(super) fn controllers(facts: &Facts) -> StageHealth {
    let mut health = led("controllers", facts, &facts.controllers);
    match &facts.controllers {
        Ok(Leader::Live(_)) => check_beside_stock(&mut health, facts),
        Ok(_) if is_stock_off(facts) => {
            health.fault("Nobody runs the Deployment controller.", TURN_STOCK_ON, Vec::new())
        }
        _ => {}
    }
    let idle = health.check("whether Deployments are acted on", &facts.unobserved_deployments);
    if let Some(idle) = idle.filter(|idle| !idle.is_empty()) {
        let fault = format!("No controller has acted on the Deployment {}.", some_of(idle, 3));
        if matches!(facts.controllers, Ok(Leader::Live(_))) {
            let mend = "In a hand-over, podpath's controllers begin once stock's have been silent for a while. Wait a minute, and ask again. If this stays, read their log.";
            health.fault(fault, mend, vec![facts.logs("controllers")]);
        } else {
            health.fault(fault, TURN_STOCK_ON, Vec::new());
        }
    }
    health
}

fn is_stock_off(facts: &Facts) -> bool {
    // Stock would have answered the probes that ours left.
    let has_unanswered_probe = facts.probes.iter().flatten().any(|probe| !probe.is_answered);
    let have_ours_stopped = facts.controllers == Ok(Leader::Gone);
    facts.are_stock_flags_off
        || facts.controller_manager == Ok(Leader::Gone)
        || (have_ours_stopped && has_unanswered_probe)
}

fn check_beside_stock(health: &mut StageHealth, facts: &Facts) {
    if health.check("whether kube-controller-manager runs", &facts.controller_manager) == Some(&Leader::Gone)
    {
        health.fault(
            "kube-controller-manager does not renew its Lease. EndpointSlices stand still, so rollouts are held.",
            "Start it.",
            Vec::new(),
        );
    }
    let Some(probes) = health.check("whether they stand by", &facts.probes) else { return };
    let answered = probes.iter().filter(|probe| probe.is_answered);
    let flags: String = answered.map(|probe| format!(",-{}", probe.controller)).collect();
    if !flags.is_empty() {
        health.is_standing_by = true;
        health.notes.push(format!(
            "To hand over, keep what kube-controller-manager's --controllers flag has (* if there is none), and append {flags}"
        ));
    }
}

/// It replaces nothing of stock's, so it has a line only where it runs.
pub(super) fn pull_ahead(facts: &Facts) -> Option<StageHealth> {
    Some(led("pull-ahead", facts, &facts.pull_ahead)).filter(StageHealth::is_ours)
}
