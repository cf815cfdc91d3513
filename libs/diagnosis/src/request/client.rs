//! Pods of one template, as senders of requests: what their settings name, and what their log tells.

use std::cell::OnceCell;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{Container, Pod, PodSpec};

use super::address::{self, Address};
use crate::objects::{ContainerStatusExt, PodExt, text};
use crate::pod_state::PodState;
use crate::{Cause, Finding, LogLine, LogSource, Need, Snapshot, pod};

/// What a ready pod wrote longer ago says nothing of how it is now.
const RECENT: SignedDuration = SignedDuration::from_mins(5);
const LOGS_OF_A_POD: usize = 3;
/// A larger file is data, and no settings.
const MAX_FILE_BYTES: usize = 64 << 10;
/// Every pod mounts it, and Kubernetes keeps it there.
pub(super) const CLUSTER_CA: &str = "kube-root-ca.crt";

pub(crate) struct Client<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) sample: &'a Pod,
    pub(super) spec: &'a PodSpec,
    /// The pod whose log is read: one that is not ready, if any is.
    pub lead: &'a PodState,
    pub members: Vec<&'a PodState>,
    pub(super) settings: OnceCell<Vec<Mention>>,
}

/// An address in a pod's settings.
pub(super) struct Mention {
    pub address: Address,
    /// Such as `the variable DB_HOST of the container main`.
    pub source: String,
    /// A file may name hosts that the program never calls.
    pub is_in_file: bool,
}

impl<'a> Client<'a> {
    /// None unless a container of one of `pods` has run.
    pub(super) fn new(sample: &'a Pod, pods: Vec<&'a PodState>, snapshot: &'a Snapshot) -> Option<Self> {
        let has_run = |pod: &&&PodState| {
            let has_status =
                |pod: &Pod| pod.has_restarted() || pod.statuses().any(|it| it.waiting().is_none());
            pod.is_ready || pod.pod().is_some_and(has_status)
        };
        let has_active = pods.iter().any(|pod| pod.is_active());
        let members: Vec<_> = pods.into_iter().filter(|pod| pod.is_active() == has_active).collect();
        let lead = *members.iter().filter(has_run).min_by_key(|pod| (pod.is_ready, pod.whole.is_none()))?;
        Some(Self { snapshot, sample, spec: sample.spec.as_ref()?, lead, members, settings: OnceCell::new() })
    }

    pub(super) fn namespace(&self) -> &'a str {
        &self.lead.metadata.namespace
    }

    /// Its workload, or else the pod.
    pub(crate) fn name(&self) -> String {
        self.snapshot
            .top_owner(self.lead)
            .map_or_else(|| self.lead.subject(), |owner| owner.subject())
            .to_string()
    }

    /// A finding that the pods of any owner may share.
    pub(super) fn finding(&self, cause: Cause, summary: String) -> Finding {
        let mut finding = Finding::new(cause, self.lead.subject(), summary);
        finding.pods = self.members.len();
        finding
    }

    pub(super) fn own_finding(&self, cause: Cause, summary: String) -> Finding {
        self.finding(cause, summary).within(self.lead.owner())
    }

    pub(crate) fn quote(&self, line: &LogLine) -> String {
        format!("The log of {} says: {}", self.lead.metadata.name, line.shown())
    }

    /// Whether the pod has a fault of its own that a wrong setting can cause.
    pub(super) fn shows_symptoms(&self) -> bool {
        pod::health(self.lead, self.snapshot).findings().iter().any(|finding| finding.cause.is_a_symptom())
    }

    /// The lines that bear on how the pod is now.
    pub(crate) fn log(&self, need: Need) -> Vec<&'a LogLine> {
        let has_an_account = !["", "default"].contains(&text(&self.spec.service_account_name));
        let need = if self.lead.is_ready && !has_an_account { need } else { Need::Hint };
        let read = |(container, previous): (&str, bool)| {
            let pod = self.lead.metadata.name.to_string();
            let source = LogSource {
                namespace: self.namespace().to_owned(),
                pod,
                container: container.to_owned(),
                previous,
            };
            self.snapshot.related.logs.ask(source, need).found()
        };
        let lines = self.logged().into_iter().take(LOGS_OF_A_POD).filter_map(read).flatten();
        lines.filter(|line| !self.lead.is_ready || self.snapshot.since(line.time) <= RECENT).collect()
    }

    /// Each container whose log matters, and whether that is of its last run.
    fn logged(&self) -> Vec<(&'a str, bool)> {
        let Some(pod) = self.lead.pod() else {
            return self.spec.containers.iter().map(|container| (container.name.as_str(), false)).collect();
        };
        let mut logged = Vec::new();
        for status in pod.statuses() {
            let is_done = status.terminated().is_some_and(|run| run.exit_code == 0)
                && pod.waits_for_end_of(&status.name);
            if !is_done && (status.waiting().is_none() || status.last_terminated().is_some()) {
                logged.push((status.name.as_str(), false));
            }
            if status.running().is_some() && status.last_terminated().is_some() {
                logged.push((status.name.as_str(), true));
            }
        }
        logged
    }

    pub(super) fn mentions(&self) -> &[Mention] {
        self.settings.get_or_init(|| {
            let mut mentions: Vec<_> =
                self.sample.containers().flat_map(|it| self.in_container(it)).collect();
            mentions.extend(self.in_files());
            let aliases =
                self.spec.host_aliases.iter().flatten().flat_map(|alias| alias.hostnames.iter().flatten());
            let own: Vec<_> = aliases.chain(&self.spec.hostname).chain(&self.sample.metadata.name).collect();
            mentions.retain(|mention| !own.contains(&&mention.address.host));
            mentions
        })
    }

    fn in_container(&self, container: &'a Container) -> Vec<Mention> {
        let variables = self.variables(container);
        let mut mentions = Vec::new();
        for (name, value) in &variables {
            let port_name = name.strip_suffix("HOST").map(|stem| format!("{stem}PORT"));
            let port = port_name.and_then(|name| variables.get(&name)?.parse().ok());
            for mut address in address::in_variable(name, value) {
                address.port = address.port.or(port);
                let source = format!("the variable {name} of the container {}", container.name);
                mentions.push(Mention { address, source, is_in_file: false });
            }
        }
        let words: Vec<_> =
            container.command.iter().chain(&container.args).flatten().map(String::as_str).collect();
        let source = format!("the command of the container {}", container.name);
        let of_command = address::in_text(&words.join(" ")).into_iter();
        mentions.extend(of_command.map(|address| Mention {
            address,
            source: source.clone(),
            is_in_file: false,
        }));
        mentions
    }

    /// The variables whose values are in the spec or in a ConfigMap. Of two with one name, the later counts.
    fn variables(&self, container: &'a Container) -> std::collections::BTreeMap<String, &'a str> {
        let data = |name: &str| Some(&self.snapshot.related.config_map(self.namespace(), name).found()?.data);
        let mut variables = std::collections::BTreeMap::new();
        for source in container.env_from.iter().flatten() {
            for (key, value) in
                source.config_map_ref.as_ref().and_then(|map| data(&map.name)).into_iter().flatten()
            {
                variables.insert(format!("{}{key}", text(&source.prefix)), value.as_str());
            }
        }
        for variable in container.env.iter().flatten() {
            let key = variable.value_from.as_ref().and_then(|source| source.config_map_key_ref.as_ref());
            let value =
                variable.value.as_ref().or_else(|| key.and_then(|key| data(&key.name)?.get(&key.key)));
            variables.insert(variable.name.clone(), value.map_or("", String::as_str));
        }
        variables
    }

    fn in_files(&self) -> Vec<Mention> {
        let mut mentions = Vec::new();
        for volume in self.spec.volumes.iter().flatten().filter_map(|volume| volume.config_map.as_ref()) {
            let Some(map) = self.snapshot.related.config_map(self.namespace(), &volume.name).found() else {
                continue;
            };
            for (key, file) in map.data.iter().filter(|(_, file)| file.len() <= MAX_FILE_BYTES) {
                let source = format!("the key {key} of its ConfigMap {}", volume.name);
                let addresses = address::in_text(file).into_iter();
                mentions.extend(addresses.map(|address| Mention {
                    address,
                    source: source.clone(),
                    is_in_file: true,
                }));
            }
        }
        mentions
    }
}
