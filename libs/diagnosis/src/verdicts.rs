//! Puts each object that was asked about to the rules of its kind.

use podpath_objects::object::Kind;
use podpath_objects::uid::Uid;

use super::kinds::{AUTOSCALER, INGRESS};
use super::model::Metadata;
use super::other::Other;
use super::pod_state::PodState;
use super::request::Requests;
use super::{
    Cause, Diagnosis, Finding, Focus, Harm, Health, Judgement, Snapshot, Standing, Verdict, Workload,
    autoscaler, budget, changes, clues, finalizer, finding, ingress, node, other, pod, workload,
};
use crate::target::{AnyKind, ObjectKind, Subject};

/// How many findings, and as many suspicions, get their log and what has changed.
const DETAILED: usize = 40;

impl Diagnosis {
    pub fn of(snapshot: &Snapshot, focus: &Focus) -> Self {
        let requests = Requests::new(snapshot);
        let mut diagnosis = Verdicts::on(&requests, focus);
        if let Focus::One(named) = focus {
            let is_a_policy = |it: &Other| it.metadata.uid == *named && it.kind.0 == Kind::NETWORK_POLICY;
            let is_a_policy = snapshot.others.iter().any(is_a_policy);
            let focus = if is_a_policy { Focus::Everything } else { around(*named, snapshot) };
            let around = Verdicts::on(&requests, &focus);
            let told: Vec<_> = diagnosis.findings.iter().chain(&diagnosis.suspicions).collect();
            let is_new = |finding: &Finding| {
                (!is_a_policy || finding.cause == Cause::PolicyBlocks)
                    && !told.iter().any(|other| other.summary == finding.summary)
            };
            diagnosis.nearby = around.findings.into_iter().chain(around.suspicions).filter(is_new).collect();
        }
        for list in [&mut diagnosis.findings, &mut diagnosis.suspicions, &mut diagnosis.nearby] {
            for finding in list.iter_mut().filter(|finding| finding.log.is_some()).take(DETAILED) {
                clues::read_log(finding, snapshot);
            }
            for finding in list.iter_mut().take(DETAILED).filter(|_| snapshot.looks_around) {
                changes::add(finding, snapshot);
            }
        }
        diagnosis
    }
}

fn around(named: Uid, snapshot: &Snapshot) -> Focus {
    Focus::Chosen(in_front_of(named, snapshot).into_iter().chain(behind(named, snapshot)).collect())
}

/// The workloads, or else the pods, that a Service or an Ingress sends requests to.
fn behind(named: Uid, snapshot: &Snapshot) -> Vec<Uid> {
    let ingress = snapshot.ingresses.iter().find(|it| it.metadata.uid == named);
    let is_meant = |service: &Metadata| {
        let is_a_backend = ingress.into_iter().flat_map(ingress::backends).any(|it| it.name == service.name);
        service.uid == named || (is_a_backend && snapshot.covers(&service.namespace))
    };
    let services = snapshot.services.values().filter(|service| is_meant(&service.metadata));
    let pods = services.flat_map(|service| snapshot.pods_behind(service));
    pods.map(|pod| snapshot.top_owner(pod).map_or(pod.metadata.uid, |owner| owner.metadata.uid)).collect()
}

/// The Services, Ingresses, autoscalers and budgets of a workload or a pod.
fn in_front_of(named: Uid, snapshot: &Snapshot) -> Vec<Uid> {
    let workload = snapshot.workload(named);
    let pods =
        workload.map_or_else(|| snapshot.pods_in(&Focus::One(named)).collect(), |it| snapshot.pods_under(it));
    let of_template = workload.map(Workload::pod_labels);
    let labels: Vec<_> = pods.iter().map(|pod| &pod.metadata.labels).chain(of_template).collect();
    let services = snapshot.services.values().filter(|service| {
        let selector = &service.spec.selector;
        let is_namesake = workload.is_some_and(|it| it.metadata.name == service.metadata.name);
        is_namesake || (!selector.is_empty() && labels.iter().any(|labels| labels.contains_all(selector)))
    });
    let services: Vec<_> = services.map(|service| &service.metadata).collect();
    let ingresses = snapshot.ingresses.iter().filter(|ingress| {
        ingress::backends(ingress).any(|backend| services.iter().any(|service| service.name == backend.name))
    });
    let scalers = snapshot
        .autoscalers
        .iter()
        .filter(|it| workload.is_some_and(|target| autoscaler::scales(it, target)));
    let budgets = snapshot.budgets.iter().filter(|it| labels.iter().any(|labels| budget::covers(it, labels)));
    let all = (ingresses.map(|it| &it.metadata).chain(scalers.map(|it| &it.metadata)))
        .chain(budgets.map(|it| &it.metadata))
        .chain(services.iter().copied());
    all.map(|metadata| metadata.uid).collect()
}

struct Verdicts<'a> {
    snapshot: &'a Snapshot,
    focus: &'a Focus,
    diagnosis: Diagnosis,
}

impl<'a> Verdicts<'a> {
    fn on(requests: &Requests<'a>, focus: &'a Focus) -> Diagnosis {
        let snapshot = requests.snapshot;
        let mut verdicts = Self { snapshot, focus, diagnosis: Diagnosis::default() };
        for workload in snapshot.workloads_in(focus) {
            verdicts.judge_workload(workload, requests);
        }
        for member in snapshot.pods_in(focus) {
            verdicts.judge_pod(member, requests);
        }
        for service in snapshot.services.values() {
            verdicts.judge(Kind::SERVICE, &service.metadata, Harm::Outage, || requests.judge(service));
        }
        let is_named = matches!(focus, Focus::One(_));
        for it in &snapshot.ingresses {
            verdicts.judge(INGRESS, &it.metadata, Harm::Outage, || ingress::judge(it, is_named, requests));
        }
        for it in &snapshot.autoscalers {
            verdicts.judge(AUTOSCALER, &it.metadata, Harm::Minor, || autoscaler::judge(it, snapshot));
        }
        for it in &snapshot.budgets {
            verdicts.judge(Kind::POD_DISRUPTION_BUDGET, &it.metadata, Harm::Minor, || {
                budget::judge(it, snapshot)
            });
        }
        for it in snapshot.nodes.values() {
            verdicts.judge(Kind::NODE, &it.metadata, Harm::Minor, || node::judge(it, snapshot));
        }
        for it in snapshot.others.iter().filter(|it| snapshot.is_asked_about(&it.metadata, focus)) {
            let is_chosen = !matches!(focus, Focus::Everything);
            if let Some(judgement) = other::judge(it, is_chosen, requests) {
                let is_terminating = it.metadata.deletion_timestamp.is_some();
                verdicts.record(it.subject(), &[it.metadata.uid], is_terminating, Harm::Minor, judgement);
            }
        }
        let Diagnosis { findings, suspicions, .. } = &mut verdicts.diagnosis;
        *findings = finding::group(std::mem::take(findings));
        *suspicions = finding::group(std::mem::take(suspicions));
        verdicts.diagnosis
    }

    fn judge_workload(&mut self, workload: &Workload, requests: &Requests) {
        let judgement = workload::judge(workload, requests);
        let serves = self.snapshot.pods_under(workload).iter().any(|pod| pod.is_ready);
        let is_batch = matches!(workload.kind, ObjectKind::Job | ObjectKind::CronJob);
        let harm = if serves || is_batch { Harm::Degraded } else { Harm::Outage };
        let metadata = &workload.metadata;
        self.record(
            workload.subject(),
            &[metadata.uid],
            metadata.deletion_timestamp.is_some(),
            harm,
            judgement,
        );
    }

    fn judge_pod(&mut self, member: &PodState, requests: &Requests) {
        let health = pod::health(member, self.snapshot);
        let mut concerns = requests.concerns(&[member], !health.findings().is_empty());
        concerns.extend(pod::suspicion(member, self.snapshot));
        let harm = if member.is_active() { Harm::Degraded } else { Harm::Minor };
        let uids = [member.metadata.uid, member.owner()];
        self.record(member.subject(), &uids, member.is_terminating(), harm, health.with(concerns));
    }

    fn judge(&mut self, kind: Kind, metadata: &Metadata, harm: Harm, rules: impl FnOnce() -> Judgement) {
        if self.snapshot.is_asked_about(metadata, self.focus) {
            let ending = finalizer::health(AnyKind(kind), metadata, self.snapshot);
            let is_terminating = ending.is_some();
            let judgement = ending.map_or_else(rules, Judgement::from);
            self.record(metadata.subject(kind), &[metadata.uid], is_terminating, harm, judgement);
        }
    }

    /// `harm` is what a fault of this object usually does.
    fn record(
        &mut self,
        subject: Subject,
        uids: &[Uid],
        is_terminating: bool,
        harm: Harm,
        judgement: Judgement,
    ) {
        let mut findings = judgement.concerns;
        findings.retain(|finding| !self.snapshot.is_expected(uids, finding.cause));
        let (mut state, mut detail) = match self.snapshot.unless_expected(uids, judgement.health) {
            Health::Healthy(detail) => (Standing::Healthy, detail),
            Health::Expected(cause) => (Standing::Healthy, format!("{} is expected of it", cause.name())),
            Health::Waiting(detail) if is_terminating => (Standing::Ending, detail),
            Health::Waiting(detail) => (Standing::Starting, detail),
            Health::Broken(own) => {
                findings.splice(..0, own);
                (Standing::Broken, String::new())
            }
        };
        for mut finding in findings {
            finding.affects.push(subject.clone());
            finding.harm = harm_of(finding.cause).unwrap_or(harm);
            if finding.is_suspicion {
                self.diagnosis.suspicions.push(finding);
            } else {
                (state, detail) = (Standing::Broken, String::new());
                self.diagnosis.findings.push(finding);
            }
        }
        self.diagnosis.verdicts.push(Verdict { subject, state, detail });
    }
}

/// For the causes whose harm does not depend on the object.
fn harm_of(cause: Cause) -> Option<Harm> {
    match cause {
        Cause::DnsDown | Cause::DnsMisconfigured | Cause::NodeLost | Cause::NodePressure => {
            Some(Harm::Cluster)
        }
        Cause::MissingService | Cause::MissingPort | Cause::PolicyBlocks | Cause::DnsSettings => {
            Some(Harm::Outage)
        }
        Cause::Finalizer => Some(Harm::Minor),
        _ => None,
    }
}
