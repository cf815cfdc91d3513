//! The manual's example of a plugin. It keeps pods off nodes that are labelled as draining.

use crate::framework::{Filter, Verdict};
use crate::model::Pod;
use crate::reason::{Failure, Rule};
use crate::state::{Host, State};

#[derive(Default)]
pub(super) struct NotDraining;

impl Filter for NotDraining {
    /// What is worked out once for a pod, and read for each node.
    type Prepared = ();

    fn prepare(&self, _: &Pod, _: &mut State) -> Verdict<()> {
        Verdict::Check(())
    }

    fn failures(&self, (): &(), _: &State, host: &Host) -> impl Iterator<Item = Failure> {
        let label = host.node.labels.get("example.com/draining");
        label.map(|_| Failure::unresolvable(Rule::Draining)).into_iter()
    }
}

mod tests {
    use serde_json::json;

    use super::super::{Arguments, Plugin};
    use super::*;
    use crate::fixtures::{labelled, node, pod, state};

    #[test]
    fn only_the_node_that_is_not_draining_is_kept() {
        let build = Plugin::named("NotDraining").filter::<NotDraining>().filter.unwrap();
        let filter = build(&Arguments::default());
        let mut state =
            state([node("a", labelled(json!({"example.com/draining": ""}))), node("b", json!({}))]);
        let Verdict::Check(check) = filter.check(&pod("p", json!({})), &mut state) else {
            panic!("no check")
        };
        let mut nodes = state.nodes().to_vec();
        check.retain(&state, &mut nodes);
        assert_eq!(nodes, [state.host_named(&"b".into()).unwrap().id]);
    }
}
