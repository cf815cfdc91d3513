//! The path of a request: from a running pod's settings, through DNS and NetworkPolicies, to a Service.

mod address;
mod calls;
mod client;
pub(super) mod dns;
pub(super) mod policy;
mod rights;
mod settings;

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

use podpath_objects::names::PULL_AHEAD_FOR_LABEL;
use podpath_objects::object::MetaOnly;
use podpath_objects::uid::Uid;

pub(super) use self::calls::{Call, alternatives, service_named};
pub(super) use self::client::Client;
pub(super) use self::policy::Policies;
pub(super) use self::settings::{Use, uses};
use super::pod_state::PodState;
use super::pods::one_of_each;
use super::{Cause, Finding, Judgement, Need, Service, Snapshot, clues, service};

/// A ready pod's log is a sign of trouble if it has this many errors among its last lines.
const ERRORS: (usize, usize) = (4, 8);

/// The calls that pods make, by the Service's namespace and name. Each has its client's place.
type Callers<'a> = HashMap<(String, String), Vec<(usize, Call<'a>)>>;

/// What is worked out once for a diagnosis, and only if a rule needs it.
pub(super) struct Requests<'a> {
    pub snapshot: &'a Snapshot,
    /// One for each of the snapshot's cohorts.
    clients: Vec<Option<Client<'a>>>,
    callers: OnceCell<Callers<'a>>,
    by_address: OnceCell<HashMap<&'a str, &'a Service>>,
    judged: RefCell<HashMap<Uid, Judgement>>,
    dns_outage: OnceCell<Option<Finding>>,
    namespaces: OnceCell<Option<Vec<MetaOnly>>>,
}

impl<'a> Requests<'a> {
    pub(super) fn new(snapshot: &'a Snapshot) -> Self {
        let client = |cohort: &'a super::pods::Cohort| {
            let client = Client::new(&cohort.sample, snapshot.pods.of_cohort(cohort).collect(), snapshot)?;
            let is_a_puller = client.lead.metadata.labels.get(PULL_AHEAD_FOR_LABEL).is_some();
            (snapshot.looks_around && snapshot.covers(client.namespace()) && !is_a_puller).then_some(client)
        };
        Self {
            snapshot,
            clients: snapshot.pods.cohorts.iter().map(client).collect(),
            callers: OnceCell::new(),
            by_address: OnceCell::new(),
            judged: RefCell::default(),
            dns_outage: OnceCell::new(),
            namespaces: OnceCell::new(),
        }
    }

    pub(super) fn client(&self, pod: &PodState) -> Option<&Client<'a>> {
        self.clients[pod.cohort?].as_ref()
    }

    /// Many pods and Ingresses may lead to one Service.
    pub(super) fn judge(&self, service: &Service) -> Judgement {
        if let Some(known) = self.judged.borrow().get(&service.metadata.uid) {
            return known.clone();
        }
        let judgement = service::judge(service, self);
        self.judged.borrow_mut().insert(service.metadata.uid, judgement.clone());
        judgement
    }

    /// The running pods whose settings or log name the Service, other than its own.
    pub(super) fn callers(&self, service: &Service) -> Vec<(&Client<'a>, &Call<'a>)> {
        let all = self.callers.get_or_init(|| {
            let mut all = Callers::new();
            let clients =
                self.clients.iter().enumerate().filter_map(|(place, it)| Some((place, it.as_ref()?)));
            for (place, client) in clients.filter(|(_, client)| client.lead.is_active()) {
                for call in self.calls(client, Need::Routine) {
                    all.entry((call.namespace.clone(), call.name.clone())).or_default().push((place, call));
                }
            }
            all
        });
        let calls = all
            .get(&(service.metadata.namespace.clone(), service.metadata.name.clone()))
            .into_iter()
            .flatten();
        let callers = calls.filter_map(|(place, call)| Some((self.clients[*place].as_ref()?, call)));
        let callers: Vec<_> = callers.filter(|(client, _)| !service.selects(client.lead)).collect();
        // Where logs are too many to read them all, these come first.
        callers.iter().for_each(|(client, _)| drop(client.log(Need::Hint)));
        callers
    }

    /// A line in a caller's log that tells of a failure with the Service since its pods were ready.
    pub(super) fn complaint(&self, service: &Service) -> Option<String> {
        let ready = self.snapshot.pods_behind(service).iter().filter_map(|pod| pod.ready_since).min();
        let settled = ready.max(service.metadata.edited());
        let is_fresh = |line: &super::LogLine| {
            let is_later = line
                .time
                .zip(settled)
                .is_none_or(|(time, settled)| time.duration_since(settled).as_secs() >= 10);
            is_later && !line.is_lookup_failure()
        };
        let callers = self.callers(service);
        callers
            .iter()
            .find(|(_, call)| call.complaint.is_some_and(is_fresh))
            .and_then(|(client, call)| call.proof(client))
    }

    fn service_at(&self, address: &str) -> Option<&'a Service> {
        let all = || self.snapshot.services.values().map(|it| (it.spec.cluster_ip.as_str(), it)).collect();
        self.by_address.get_or_init(all).get(address).copied()
    }

    /// What is wrong with what these pods need. Those that have failed count only if `is_broken`.
    pub(super) fn concerns(&self, pods: &[&PodState], is_broken: bool) -> Vec<Finding> {
        let clients = one_of_each(pods.iter().copied()).into_iter().filter_map(|pod| self.client(pod));
        let clients = clients.filter(|client| client.lead.is_active() || is_broken);
        let of_client = |client: &Client<'a>| {
            let mut findings = self.of_client(client);
            let uids = [client.lead.metadata.uid, client.lead.owner()];
            findings.retain(|finding| !self.snapshot.is_expected(&uids, finding.cause));
            findings
        };
        clients.flat_map(of_client).collect()
    }

    fn of_client(&self, client: &Client<'a>) -> Vec<Finding> {
        let calls = self.calls(client, Need::Routine);
        let mut findings: Vec<_> = dns::of_client(client, &calls, self).into_iter().collect();
        findings.extend(calls.iter().flat_map(|call| self.of_call(client, call)));
        findings.extend(settings::check(client));
        findings.extend(rights::check(client));
        findings.extend(volume_full(client));
        if findings.is_empty() {
            findings.extend(errors_in_log(client));
        }
        findings
    }
}

/// A pod that is not ready has this told in its own finding.
fn volume_full(client: &Client) -> Option<Finding> {
    let log = client.log(Need::Routine);
    let line = log
        .iter()
        .rev()
        .take(ERRORS.1)
        .find(|line| line.says(&clues::NO_SPACE))
        .filter(|_| client.lead.is_ready)?;
    let finding = client.own_finding(Cause::VolumeFull, "The pod has no space left to write to".to_owned());
    // The sample's claims may be another replica's.
    let pod =
        Some(client.sample).filter(|it| it.metadata.name.as_deref() == Some(&client.lead.metadata.name));
    let clues = pod.map(|pod| clues::in_line(line, pod, None)).unwrap_or_default();
    Some(
        clues
            .iter()
            .fold(finding.evidence(client.quote(line)), Finding::evidence)
            .advice("Free some space, or enlarge the volume."),
    )
}

/// No rule knows why, but a pod that is ready keeps writing errors.
fn errors_in_log(client: &Client) -> Option<Finding> {
    // Kubernetes' own components write errors all day.
    if !client.lead.is_ready || client.namespace() == "kube-system" || client.shows_symptoms() {
        return None;
    }
    let log = client.log(Need::Routine);
    let last = log.iter().rev().take(ERRORS.1).filter(|line| line.time >= client.lead.ready_since);
    let errors: Vec<_> =
        last.filter(|line| line.is_error() || line.is_network_failure || line.is_login_failure()).collect();
    let latest = errors
        .first()
        .filter(|line| errors.len() >= ERRORS.0 && client.snapshot.since(line.time).as_secs() <= 60)?;
    let mut finding = client
        .own_finding(Cause::ErrorsInLog, "The pod is ready, and its log is full of errors".to_owned())
        .evidence(client.quote(latest));
    for clue in clues::in_line(latest, client.sample, None) {
        finding.add_evidence(&clue);
    }
    Some(
        finding
            .inspect("Read its whole log:", &["logs", &client.lead.metadata.name, "--all-containers"])
            .suspected(),
    )
}
