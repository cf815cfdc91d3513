//! The admission webhooks that a pod passes.

use k8s_openapi::api::admissionregistration::v1::{RuleWithOperations, WebhookClientConfig};
use podpath_objects::labels::{Labels, Selector};
use podpath_objects::object::{Kind, MetaOnly};
use podpath_objects::text::some_of;
use serde::Deserialize;

use super::pod_state::PodState;
use super::words::has_any;
use super::workload::Maker;
use super::{Answer, Cause, Finding, Snapshot};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Configuration {
    metadata: podpath_objects::object::Meta,
    webhooks: Vec<Webhook>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Webhook {
    name: String,
    client_config: WebhookClientConfig,
    rules: Vec<RuleWithOperations>,
    namespace_selector: Selector,
    object_selector: Selector,
    timeout_seconds: u32,
    /// Such as `mutatingwebhookconfiguration/istio`.
    #[serde(skip)]
    registration: String,
}

fn webhooks(kind: Kind, snapshot: &Snapshot) -> Vec<Webhook> {
    let configurations: Vec<Configuration> = snapshot.related.list(kind, "", "").unwrap_or_default();
    let of_one = |it: Configuration| {
        let registration = format!("{}/{}", kind.name.to_lowercase(), it.metadata.name);
        it.webhooks.into_iter().map(move |webhook| Webhook { registration: registration.clone(), ..webhook })
    };
    configurations.into_iter().flat_map(of_one).collect()
}

/// Those that a new pod with these labels is sent to, but for their match conditions.
fn on_the_way(kind: Kind, namespace: &str, labels: &Labels, snapshot: &Snapshot) -> Vec<Webhook> {
    let namespace = snapshot.related.object(Kind::NAMESPACE, "", namespace).found();
    let namespace = namespace.and_then(|it| MetaOnly::deserialize(it).ok());
    let has = |list: &Option<Vec<String>>, word: &str| {
        list.iter().flatten().any(|it| it == word || it.starts_with('*'))
    };
    let mut webhooks = webhooks(kind, snapshot);
    webhooks.retain(|webhook| {
        webhook.rules.iter().any(|rule| {
            has(&rule.resources, "pods") && has(&rule.operations, "CREATE") && has(&rule.api_groups, "")
        }) && webhook.object_selector.matches(labels)
            && namespace.as_ref().is_none_or(|it| webhook.namespace_selector.matches(&it.metadata.labels))
    });
    webhooks
}

/// The end of a sentence that says what may have edited the pod.
pub(crate) fn editors_of(pod: &PodState, snapshot: &Snapshot) -> String {
    let metadata = &pod.metadata;
    let mutating =
        on_the_way(Kind::MUTATING_WEBHOOK_CONFIGURATION, &metadata.namespace, &metadata.labels, snapshot);
    let ranges: Vec<MetaOnly> =
        snapshot.related.list(Kind::LIMIT_RANGE, &metadata.namespace, "").unwrap_or_default();
    let ranges = ranges.iter().map(|range| format!("the LimitRange {}", range.metadata.name));
    let editors: Vec<_> =
        mutating.iter().map(|it| format!("the mutating webhook {}", it.name)).chain(ranges).collect();
    if editors.is_empty() {
        String::new()
    } else {
        format!(". On its way it passes {}", some_of(&editors, 4))
    }
}

/// Whether the apiserver's `message` says that a request ran out of time.
fn is_timeout(message: &str) -> bool {
    has_any(message, &["deadline exceeded", "did not complete within", "Timeout exceeded", "i/o timeout"])
}

/// For a create that failed with `message`. `name` is the webhook that it blames, if any.
pub(crate) fn failing(maker: &Maker, name: Option<&str>, message: &str, snapshot: &Snapshot) -> Finding {
    let summary = match name {
        Some(name) => format!("The apiserver cannot call the admission webhook {name}"),
        None => "Admission takes longer than the apiserver allows".to_owned(),
    };
    let mut finding = Finding::new(Cause::WebhookFailing, maker.subject.clone(), summary).evidence(message);
    let kinds = [Kind::MUTATING_WEBHOOK_CONFIGURATION, Kind::VALIDATING_WEBHOOK_CONFIGURATION];
    if is_timeout(message) {
        let chain = on_the_way(kinds[0], &maker.subject.namespace, maker.labels, snapshot);
        let listed: Vec<_> =
            chain.iter().map(|it| format!("{} ({} s)", it.name, it.timeout_seconds)).collect();
        let sum: u32 = chain.iter().map(|it| it.timeout_seconds).sum();
        if chain.len() > 1 || (name.is_none() && !chain.is_empty()) {
            finding.add_evidence(&format!(
                "Mutating webhooks are called in turn, and their timeouts add up to {sum} s, also where failures are ignored: {}.",
                some_of(&listed, 8)
            ));
        }
    }
    let blamed =
        kinds.into_iter().flat_map(|kind| webhooks(kind, snapshot)).find(|it| Some(&*it.name) == name);
    let Some(webhook) = blamed else {
        let lists = "validatingwebhookconfigurations,mutatingwebhookconfigurations";
        return finding
            .inspect_cluster("Bring its server back, or remove its registration:", &["get", lists]);
    };
    let mut advice = "Bring its server back, or remove its registration:";
    if has_any(message, &["x509:", "tls: ", "unable to load root certificates"]) {
        finding.add_evidence(&format!(
            "The caBundle of {} does not vouch for the server's certificate.",
            webhook.registration
        ));
        advice = "Put the right CA into caBundle, or give the server a valid certificate for its name:";
    } else if let Some(reference) = &webhook.client_config.service {
        let state = match snapshot.service(&reference.namespace, &reference.name) {
            Answer::Absent => "which does not exist",
            Answer::Found(it) if !snapshot.slices_of(it).iter().any(|it| it.has_ready_endpoint()) => {
                "which has no ready endpoint"
            }
            Answer::Found(_) | Answer::Unknown => "and NetworkPolicies must let the apiserver reach its pods",
        };
        finding.add_evidence(&format!(
            "Its server is the Service {}/{}, {state}.",
            reference.namespace, reference.name
        ));
    }
    finding.inspect_cluster(advice, &["get", &webhook.registration, "-o", "yaml"])
}
