//! Gives a host port to one pod at a time.

use foldhash::{HashMap, HashSet};

use crate::framework::{Filter, Verdict};
use crate::model::{HostPort, Pod, Text};
use crate::reason::{Failure, Rule};
use crate::state::{Change, Host, State};

#[derive(Default)]
pub(super) struct NodePorts;

/// The addresses on which a pod wants each port of each protocol. None stands for all.
pub(super) struct Wanted(HashMap<u16, HashMap<Text, HashSet<Option<Text>>>>);

impl Wanted {
    fn of(pod: &Pod) -> Self {
        let mut wanted = Self(HashMap::default());
        for HostPort { port, protocol, address } in &pod.spec.host_ports {
            wanted.0.entry(*port).or_default().entry(protocol.clone()).or_default().insert(address.clone());
        }
        wanted
    }

    fn conflicts_with(&self, held: &[HostPort]) -> bool {
        held.iter().any(|HostPort { port, protocol, address }| {
            let addresses = self.0.get(port).and_then(|protocols| protocols.get(protocol));
            addresses.is_some_and(|all| address.is_none() || all.contains(&None) || all.contains(address))
        })
    }
}

impl Filter for NodePorts {
    type Prepared = Wanted;
    const COUNTS_PODS: bool = false;

    fn prepare(&self, pod: &Pod, state: &mut State) -> Verdict<Wanted> {
        state.spend(24 * pod.spec.host_ports.len());
        (!pod.spec.host_ports.is_empty()).then(|| Wanted::of(pod)).into()
    }

    fn failures(&self, wanted: &Wanted, _: &State, host: &Host) -> impl Iterator<Item = Failure> {
        let failure = Failure::resolvable(Rule::HostPorts);
        wanted.conflicts_with(&host.ports).then_some(failure).into_iter()
    }

    fn steps(&self, _: &Wanted, host: &Host) -> usize {
        1 + host.ports.len()
    }

    fn may_help(&self, pod: &Pod, change: &Change, _: &State) -> bool {
        match change {
            Change::PodLeft(other, _) => {
                let freed = &other.spec.host_ports;
                !freed.is_empty() && Wanted::of(other).conflicts_with(&pod.spec.host_ports)
            }
            change => matches!(change, Change::Node(_)),
        }
    }
}
