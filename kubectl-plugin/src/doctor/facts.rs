//! What `doctor` has found out. Whatever the caller may not read is an error in its place, and stops nothing else.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use podpath_client::api::Error;

pub(super) type Known<T> = Result<T, String>;

pub(super) fn known<T>(outcome: Result<T, Error>) -> Known<T> {
    outcome.map_err(|error| error.to_string())
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Leader {
    /// There is no Lease, so the stage has never run here, or runs without election.
    Absent,
    Live(String),
    /// Released, or no longer renewed.
    Gone,
}

pub(super) struct Kubelet {
    pub node: String,
    pub is_on_shim: bool,
}

/// What our controllers put out for stock's to answer.
pub(super) struct Probe {
    /// As kube-controller-manager's flag calls it.
    pub controller: &'static str,
    pub is_answered: bool,
}

/// An agent's own word that it does not enforce.
pub(super) struct Complaint {
    pub node: String,
    pub reason: String,
}

/// What the agents that are not ready say of that.
#[derive(Default)]
pub(super) struct AgentLogs {
    pub complaints: Vec<Complaint>,
    /// The nodes whose agent will not replace another network.
    pub not_taken_over: Vec<String>,
}

/// A device that several claims hold, though one has the whole of it.
pub(super) struct SharedDevice {
    /// As `driver/pool/device`.
    pub device: String,
    /// As `namespace/name`.
    pub claims: Vec<String>,
}

/// Since the shadow last started.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Tally {
    pub same: u64,
    pub races: u64,
    pub deliberate: u64,
    pub different: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Registration {
    Absent,
    /// In only one of the two configurations.
    Half,
    Whole,
}

#[derive(Debug, PartialEq)]
pub(super) enum Call {
    Answered,
    /// No namespace has opted in, so the apiserver has nothing to ask.
    NotNeeded,
    /// With what the apiserver said.
    Failed(String),
}

pub(super) struct Facts {
    pub namespace: String,
    /// Those that take kubectl to this cluster.
    pub kubectl_flags: Vec<String>,
    /// The chart's.
    pub pods: Known<Vec<Pod>>,
    pub nodes: Known<Vec<Node>>,
    /// Of the nodes that were asked.
    pub kubelets: Known<Vec<Kubelet>>,
    pub has_cni_spans: bool,
    /// Where a release runs with no agent: the pods that still have an address from podpath's network.
    pub stranded_pods: Option<Known<Vec<String>>>,
    pub network_policies: Known<Vec<String>>,
    /// Those of other kinds, such as Calico's.
    pub other_policies: Known<Vec<String>>,
    pub agents: AgentLogs,
    pub controllers: Known<Leader>,
    pub controller_manager: Known<Leader>,
    /// Whether kube-controller-manager runs as pods that can be read, and none runs both of stock's controllers.
    pub are_stock_flags_off: bool,
    pub probes: Known<Vec<Probe>>,
    pub unobserved_deployments: Known<Vec<String>>,
    /// When each Deployment that has pods last finished a rollout.
    pub rollouts: Vec<Timestamp>,
    pub pull_ahead: Known<Leader>,
    pub scheduler: Known<Leader>,
    pub moves: super::moves::Moves,
    pub untouched_pods: Known<Vec<String>>,
    pub is_arbiter_unreached: Known<bool>,
    pub devices_held_twice: Known<Vec<SharedDevice>>,
    pub shadows: Vec<(&'static str, Known<Tally>)>,
    pub registration: Known<Registration>,
    pub webhook_call: Known<Call>,
    pub are_policies_stale: Known<bool>,
}
