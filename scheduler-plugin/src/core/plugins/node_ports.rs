//! Gives a host port to one pod at a time.

use crate::core::framework::{Failure, Filter, Verdict};
use crate::core::model::{HostPort, Pod, Shared, Spec};
use crate::core::state::{Change, Host, State};

#[derive(Default)]
pub(super) struct NodePorts;

fn conflict(wanted: &[HostPort], held: &[HostPort]) -> bool {
    wanted.iter().any(|wanted| held.iter().any(|held| held.conflicts_with(wanted)))
}

impl Filter for NodePorts {
    type Prepared = Shared<Spec>;

    fn prepare(&self, pod: &Pod, _: &mut State) -> Verdict<Shared<Spec>> {
        (!pod.spec.host_ports.is_empty()).then(|| pod.spec.clone()).into()
    }

    fn failures(&self, spec: &Shared<Spec>, _: &State, host: &Host) -> impl Iterator<Item = Failure> {
        let failure = Failure::resolvable("node(s) didn't have free ports for the requested pod ports");
        conflict(&spec.host_ports, &host.ports).then_some(failure).into_iter()
    }

    fn may_help(&self, pod: &Pod, change: &Change, _: &State) -> bool {
        match change {
            Change::PodLeft(other, _) => conflict(&pod.spec.host_ports, &other.spec.host_ports),
            change => matches!(change, Change::Node(_)),
        }
    }
}
