//! What a pod's gang lacks, as a whole.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use podpath_objects::object::Kind;
use podpath_objects::text::{count, some_of};
use podpath_objects::watched::Watched;
use podpath_scheduler_core::model::{
    Member, NativeGroup, Object, Pod, PodGroup, Runs, Spelling, VolcanoGroup,
};
use podpath_scheduler_core::{Eviction, Profile, State};
use podpath_what_if::{ClusterCopy, node_name};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::cluster::Cluster;
use crate::page::{Page, Style};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Gang {
    name: String,
    /// How many members must have a node together, beside those that have succeeded. None without a PodGroup.
    minimum: Option<usize>,
    placed: usize,
    waiting: usize,
    succeeded: usize,
    /// How many of those that wait would get a node now, up to the minimum.
    fit: usize,
    topology: Option<Topology>,
    /// Why the minimum has no nodes.
    obstacle: Option<String>,
    /// Whom the scheduler can preempt, so that it has.
    victims: Vec<String>,
}

#[derive(Serialize)]
struct Topology {
    label: String,
    required: bool,
    /// The label's values on the nodes that members have, or would get.
    domains: BTreeSet<String>,
}

/// The members of a gang.
#[derive(Default)]
pub(super) struct Members {
    live: Vec<Arc<Pod>>,
    succeeded: usize,
}

/// Puts the PodGroups into `copy`, since they also decide whom a pod may preempt, and reads the members of the
/// gang of `pod`. None if it has none, or the PodGroups may not be listed.
pub(super) async fn load(pod: &Pod, copy: &mut ClusterCopy, cluster: &Cluster) -> Result<Option<Members>> {
    let gang = pod.group();
    let versions = [PodGroup::KIND, served_version(cluster).await, VolcanoGroup::KIND];
    for (read_as, kind) in Object::GANG_KINDS.into_iter().zip(versions) {
        let mut take = |object: &RawValue| {
            Object::read(read_as, object.get()).map(|group| drop(copy.state.apply(group)))
        };
        let mut outcome = cluster.client.each(kind, "", &[], &mut take).await;
        if gang.is_some() && outcome.as_ref().is_err_and(|error| error.is_forbidden()) {
            outcome = cluster.client.each(kind, &pod.metadata.namespace, &[], &mut take).await;
        }
        let is_its_kind = gang.as_ref().is_some_and(|(_, name)| Spelling::of(name).kind() == Some(read_as));
        if let Err(error) = outcome
            && is_its_kind
            && !error.is_not_found()
        {
            copy.notes.push(format!("Its gang is left out: {error}"));
            return Ok(None);
        }
    }
    if gang.is_none() {
        return Ok(None);
    }
    let mut pods = Vec::new();
    let keep = |json: &RawValue| {
        if Member::read(json.get()).is_ok_and(|member| member.group() == gang) {
            pods.push(serde_json::from_str(json.get())?);
        }
        Ok(())
    };
    cluster.client.each(Kind::POD, &pod.metadata.namespace, &[], keep).await.context("cannot list pods")?;
    Ok(Some(Members::among(&pods, pod)))
}

/// Of Kubernetes' own PodGroup. If none is served, any will do.
async fn served_version(cluster: &Cluster) -> Kind {
    for version in NativeGroup::VERSIONS {
        if matches!(cluster.client.serves(version).await, Ok(true)) {
            return version;
        }
    }
    NativeGroup::KIND
}

impl Members {
    pub(super) fn among(manifests: &[Value], pod: &Pod) -> Self {
        let mut members = Self::default();
        let mut runs = Runs::default();
        for manifest in manifests {
            let Some(other) = Pod::deserialize(manifest).ok().filter(|it| it.group() == pod.group()) else {
                continue;
            };
            let Ok(member) = Member::deserialize(manifest) else { continue };
            runs.note(&member);
            if !matches!(&*member.status.phase, "Succeeded" | "Failed") && !other.terminating && !other.gated
            {
                members.live.push(Arc::new(other));
            }
        }
        members.succeeded = pod.group().map_or(0, |gang| runs.of_run(&gang).succeeded);
        members
    }
}

pub(super) fn explain(pod: &Pod, members: Members, profile: &Profile, state: &mut State) -> Option<Gang> {
    let key = pod.group()?;
    members.live.iter().for_each(|member| state.gangs.note_pod(member));
    let (placed, waiting): (Vec<_>, Vec<_>) = members.live.into_iter().partition(|it| it.node_name.is_some());
    let mut gang = Gang {
        name: key.1.to_string(),
        minimum: state.gang_minimum(&key).map(|minimum| minimum.saturating_sub(members.succeeded).max(1)),
        placed: placed.len(),
        waiting: waiting.len(),
        succeeded: members.succeeded,
        ..Gang::default()
    };
    let mut nodes: Vec<_> = placed.iter().filter_map(|it| Some(state.host_of(it.metadata.uid)?.id)).collect();
    let wanted = gang.minimum.unwrap_or(0).saturating_sub(placed.len());
    if gang.minimum.is_none() {
        gang.obstacle = Some("Its PodGroup does not exist, so no member is placed.".into());
    } else if wanted > waiting.len() {
        gang.obstacle =
            Some(format!("It waits for {} to be made.", count(wanted - waiting.len(), "more pod")));
    } else if wanted > 0 {
        let found = profile.place_gang(&waiting, wanted, Eviction::Never, state);
        gang.fit = found.placements.len();
        nodes.extend(found.placements.iter().map(|(_, placement)| placement.node));
        if gang.fit < wanted {
            let next = found.obstacle.unwrap_or_default();
            gang.obstacle =
                Some(format!("Only {} of the {wanted} that it lacks fit. For the next, {next}", gang.fit));
            let evicting = profile.place_gang(&waiting, wanted, Eviction::IfNeeded, state);
            for (_, placement) in evicting.placements.iter().filter(|_| evicting.placements.len() >= wanted) {
                let node = node_name(state, placement.node);
                gang.victims.extend(
                    placement.victims.iter().map(|victim| format!("{} for {node}", victim.reference())),
                );
            }
        }
    }
    gang.topology = state.gang_topology(pod).map(|(label, required)| {
        let values = nodes.iter().filter_map(|node| state.host(*node).node.labels.get(&label));
        Topology { domains: values.map(String::from).collect(), label: label.to_string(), required }
    });
    Some(gang)
}

impl Gang {
    pub(super) fn is_held_up(&self) -> bool {
        self.obstacle.is_some()
    }

    pub(super) fn write(&self, limit: usize, page: &mut Page) {
        page.heading(&format!("Its gang, {}", self.name));
        let mut counts = format!("{} placed, {} waiting", self.placed, self.waiting);
        if self.succeeded > 0 {
            counts += &format!(", {} succeeded", self.succeeded);
        }
        if let Some(minimum) = self.minimum {
            counts += &format!("; {minimum} must have a node together");
        }
        page.say(2, Style::Plain, &format!("{counts}."));
        if let Some(Topology { label, required, domains }) = &self.topology {
            let verb = if *required { "requires" } else { "prefers" };
            let domains: Vec<_> = domains.iter().map(String::as_str).collect();
            let place =
                if domains.is_empty() { String::new() } else { format!(": {}", some_of(&domains, limit)) };
            page.say(2, Style::Plain, &format!("It {verb} one domain of {label}{place}."));
        }
        match &self.obstacle {
            Some(obstacle) => page.say(2, Style::Yellow, obstacle),
            None if self.fit > 0 => page.say(2, Style::Green, "Its minimum fits now."),
            None => {}
        }
        if !self.victims.is_empty() {
            let victims = some_of(&self.victims, limit);
            page.say(2, Style::Plain, &format!("Its scheduler can make room by preempting {victims}."));
        }
    }
}
