//! Names what keeps pods off nodes, where the scheduler's message only counts the nodes.

use anyhow::Result;
use podpath_client::api::Request;
use podpath_objects::object::Kind;
use podpath_objects::text::some_of;
use podpath_scheduler_core::model::Pod;
use podpath_what_if::ClusterCopy;
use podpath_what_if::blockers::{self, Blocker};

use crate::cluster::Cluster;
use crate::diagnosis::{Action, Cause, Finding};

/// Each costs a pass over all nodes.
const FINDINGS_EXPLAINED: usize = 20;
const BLOCKERS_SHOWN: usize = 4;

pub(super) fn lacks_a_node(finding: &Finding) -> bool {
    matches!(finding.cause, Cause::Unschedulable | Cause::NoDevice)
}

/// The diagnosis sends the reader of `trace` on to `why`, which has no need to.
pub(super) fn advise(findings: &mut [Finding]) {
    for finding in findings.iter_mut().filter(|finding| finding.cause == Cause::Unschedulable) {
        finding.next =
            vec![Action::advice("Change the pod, or a node, so that nothing here keeps it off that node.")];
    }
}

pub(super) async fn name(findings: &mut [Finding], copy: &mut ClusterCopy, cluster: &Cluster) -> Result<()> {
    for finding in findings.iter_mut().filter(|finding| lacks_a_node(finding)).take(FINDINGS_EXPLAINED) {
        let Some(object) = finding.objects.first() else { continue };
        let pod: Pod = match cluster
            .client
            .fetch(&Request::get(Kind::POD.path(&object.namespace, &object.name)))
            .await
        {
            Err(error) if error.is_not_found() => continue,
            outcome => outcome?,
        };
        if pod.node_name.is_some() {
            continue;
        }
        let profile = copy.profiles.of(&pod);
        if let Ok((blockers, feasible)) = blockers::find(&pod, &profile, &mut copy.state)
            && feasible.is_empty()
        {
            finding.evidence.splice(..0, blockers.iter().take(BLOCKERS_SHOWN).map(line));
        }
    }
    Ok(())
}

fn line(Blocker { reason, nodes, .. }: &Blocker) -> String {
    let names: Vec<_> = nodes.iter().map(|it| &it.node).collect();
    let mut line = format!("On {}: {reason}", some_of(&names, 3));
    if let Some(first) = nodes.first() {
        let in_the_way = (!first.pods_in_the_way.is_empty())
            .then(|| format!("in the way: {}", some_of(&first.pods_in_the_way, 2)));
        let details: Vec<_> =
            Some(first.detail.clone()).filter(|it| !it.is_empty()).into_iter().chain(in_the_way).collect();
        if !details.is_empty() {
            line += &format!(" ({}: {})", first.node, details.join("; "));
        }
    }
    line
}
