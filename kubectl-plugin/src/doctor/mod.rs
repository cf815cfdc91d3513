//! `doctor`: which stages are ours, whether they are well, and the mend for each fault.

mod gather;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Node, Pod};
use serde::Serialize;

use self::gather::{Facts, Known, Leader, STAGE_LABEL};
use crate::cluster::Cluster;
use crate::objects::{Conditions, Object, PodExt, text};
use crate::output::Report;
use crate::page::{Page, Style, count, some_of};

#[derive(Serialize)]
pub(crate) struct Checkup {
    stages: Vec<StageHealth>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Owner {
    Podpath,
    Stock,
    Unknown,
}

#[derive(Debug, Serialize)]
struct StageHealth {
    stage: &'static str,
    owner: Owner,
    detail: String,
    faults: Vec<Fault>,
}

#[derive(Debug, Serialize)]
struct Fault {
    fault: String,
    mend: String,
}

impl StageHealth {
    /// With a fault for each of the chart's pods that is not ready.
    fn new(stage: &'static str, facts: &Facts, is_ours: Known<Option<String>>) -> Self {
        let is_its = |pod: &&Pod| pod.label(STAGE_LABEL) == Some(stage) && !pod.is_terminating();
        let pods: Vec<_> = facts.pods.iter().flatten().filter(is_its).collect();
        let unready: Vec<_> = pods.iter().filter(|pod| !pod.has_arrived()).map(|pod| pod.name()).collect();
        let (owner, detail) = match is_ours {
            Ok(Some(detail)) => (Owner::Podpath, detail),
            _ if !pods.is_empty() => (
                Owner::Podpath,
                format!("{} of {} ready", pods.len() - unready.len(), count(pods.len(), "pod")),
            ),
            Ok(None) => (Owner::Stock, String::new()),
            Err(error) => (Owner::Unknown, error),
        };
        let mend = format!(
            "See why with: kubectl podpath trace -n {} {}",
            facts.namespace,
            unready.first().unwrap_or(&"")
        );
        Self { stage, owner, detail, faults: Vec::new() }.fault_if(
            !unready.is_empty(),
            format!("Not ready: {}.", some_of(&unready, 3)),
            mend,
        )
    }

    fn fault_if(mut self, holds: bool, fault: String, mend: impl Into<String>) -> Self {
        if holds {
            self.faults.push(Fault { fault, mend: mend.into() });
        }
        self
    }

    fn led(stage: &'static str, facts: &Facts, leader: &Known<Leader>) -> Self {
        let is_ours = leader.clone().map(|leader| match leader {
            Leader::Live(holder) => Some(format!("led by {holder}")),
            Leader::Absent | Leader::Gone => None,
        });
        let stage = Self::new(stage, facts, is_ours);
        let mend =
            format!("Read its log: kubectl logs -n {} -l {STAGE_LABEL}={}", facts.namespace, stage.stage);
        let is_leaderless = stage.owner == Owner::Podpath && *leader == Ok(Leader::Gone);
        stage.fault_if(is_leaderless, "No replica holds the Lease.".to_owned(), mend)
    }
}

pub(crate) async fn run(cluster: &Cluster) -> Result<Checkup> {
    let facts = Facts::gather(cluster).await?;
    Ok(Checkup { stages: [webhook, controllers, scheduler, shim, cni].map(|check| check(&facts)).into() })
}

fn webhook(facts: &Facts) -> StageHealth {
    let registered = facts.is_webhook_registered.clone().map(|is| is.then(|| "registered".to_owned()));
    let mend = format!(
        "Start its pods, and read: kubectl logs -n {} -l {STAGE_LABEL}=webhook. If podpath has been removed: \
         kubectl delete validatingwebhookconfiguration,mutatingwebhookconfiguration podpath",
        facts.namespace
    );
    let failure = facts.webhook_failure.clone();
    StageHealth::new("webhook", facts, registered).fault_if(
        failure.is_some(),
        format!("Pods are refused: {}", failure.unwrap_or_default()),
        mend,
    )
}

fn controllers(facts: &Facts) -> StageHealth {
    let mut stage = StageHealth::led("controllers", facts, &facts.controllers);
    for message in facts.standing_by.iter().filter(|_| matches!(facts.controllers, Ok(Leader::Live(_)))) {
        let (fault, mend) =
            message.split_once(". ").unwrap_or((message, "Turn it off with its --controllers flag"));
        stage = stage.fault_if(true, format!("{fault}."), mend);
    }
    let idle = &facts.unobserved_deployments;
    let mend = "Run podpath's controllers, or turn stock's back on: take -deployment-controller and -replicaset-controller out of \
                kube-controller-manager's --controllers flag";
    stage.fault_if(
        !idle.is_empty(),
        format!("No controller has acted on the Deployment {}.", some_of(idle, 3)),
        mend,
    )
}

fn scheduler(facts: &Facts) -> StageHealth {
    let waiting = &facts.untouched_pods;
    let is_led = matches!(facts.scheduler, Ok(Leader::Live(_)));
    let fault = format!("These pods name rust-scheduler, which does not run: {}.", some_of(waiting, 3));
    let mend = "Run rust-scheduler; or take the label podpath.dev/scheduler off their namespace, and schedulerName out of their \
                templates, and make them again";
    StageHealth::led("scheduler", facts, &facts.scheduler).fault_if(
        !waiting.is_empty() && !is_led,
        fault,
        mend,
    )
}

/// The nodes that are not ready, and say so with one of these words.
fn ailing<'a>(facts: &'a Facts, words: &[&str]) -> Vec<&'a str> {
    let complains = |node: &&Node| {
        let ready = node.condition("Ready").filter(|ready| ready.status != "True");
        ready.is_some_and(|ready| words.iter().any(|words| text(&ready.message).contains(words)))
    };
    facts.nodes.iter().flatten().filter(complains).map(|node| node.name()).collect()
}

fn shim(facts: &Facts) -> StageHealth {
    let on_shim =
        facts.nodes.as_ref().map_err(Clone::clone).and(facts.runtime_endpoints.clone()).map(|endpoints| {
            let ours = endpoints.iter().filter(|endpoint| endpoint.contains("/podpath/")).count();
            (ours > 0)
                .then(|| format!("under kubelet on {ours} of the {} asked", count(endpoints.len(), "node")))
        });
    let down =
        ailing(facts, &["container runtime is down", "PLEG is not healthy", "stopped posting node status"]);
    let mend = "On the node, see: systemctl status kubelet containerd podpath-cri-shim. To put kubelet back on containerd: \
                podpath-cri-shim uninstall";
    StageHealth::new("shim", facts, on_shim).fault_if(
        !down.is_empty(),
        format!("kubelet or its runtime is down on {}.", some_of(&down, 3)),
        mend,
    )
}

fn cni(facts: &Facts) -> StageHealth {
    let has_spans =
        facts.pods.as_ref().map(|_| facts.has_cni_spans.then(|| "has given pods their addresses".to_owned()));
    let unplugged = ailing(facts, &["NetworkPluginNotReady"]);
    let mend = format!(
        "Install a network plugin. If it is podpath's, read: kubectl logs -n {} -l {STAGE_LABEL}=cni",
        facts.namespace
    );
    let stage = StageHealth::new("cni", facts, has_spans.map_err(Clone::clone));
    stage.fault_if(
        !unplugged.is_empty(),
        format!("There is no pod network on {}.", some_of(&unplugged, 3)),
        mend,
    )
}

impl Report for Checkup {
    fn is_well(&self) -> bool {
        self.stages.iter().all(|stage| stage.faults.is_empty())
    }

    fn write(&self, page: &mut Page) {
        for StageHealth { stage, owner, detail, faults } in &self.stages {
            let (style, state) = match owner {
                Owner::Podpath if faults.is_empty() => (Style::Green, "podpath's, healthy"),
                Owner::Podpath => (Style::Red, "podpath's, at fault"),
                _ if !faults.is_empty() => (Style::Red, "at fault"),
                Owner::Stock => (Style::Plain, "not podpath's"),
                Owner::Unknown => (Style::Yellow, "unknown"),
            };
            page.say(0, style, format!("{stage:<12} {state}: {detail}").trim_end_matches(": "));
            for Fault { fault, mend } in faults {
                page.say(4, Style::Plain, fault);
                page.say(4, Style::Cyan, &format!("Mend: {mend}"));
            }
        }
    }
}
