//! The Secrets, ConfigMaps and variables of a pod that has started.

use k8s_openapi::api::core::v1::{Container, Pod};
use podpath_objects::object::Kind;

use super::client::{CLUSTER_CA, Client};
use crate::kinds::Stored;
use crate::objects::{PodExt, text};
use crate::words::{roughly, shown_value};
use crate::{Answer, Cause, Finding, Need};

/// A pod's use of a Secret or a ConfigMap.
pub(crate) struct Use<'a> {
    pub kind: Kind,
    pub name: &'a str,
    pub key: Option<&'a str>,
    /// Such as `the variable PASSWORD of the container main`.
    pub place: String,
    pub is_optional: bool,
    /// A container reads it once, at its start.
    is_read_once: bool,
}

pub(crate) fn uses<'a>(pod: &'a Pod) -> Vec<Use<'a>> {
    let mut uses = Vec::new();
    let mut add = |kind, name: &'a str, key, optional: Option<bool>, place: &str, is_read_once| {
        uses.push(Use {
            kind,
            name,
            key,
            place: place.to_owned(),
            is_optional: optional == Some(true),
            is_read_once,
        });
    };
    for container in pod.containers() {
        // An init container that has ended holds no old value.
        let runs_on = !pod.waits_for_end_of(&container.name);
        for variable in container.env.iter().flatten() {
            let Some(source) = &variable.value_from else { continue };
            let place = format!("the variable {} of the container {}", variable.name, container.name);
            if let Some(it) = &source.secret_key_ref {
                add(Kind::SECRET, &it.name, Some(it.key.as_str()), it.optional, &place, runs_on);
            }
            if let Some(it) = &source.config_map_key_ref {
                add(Kind::CONFIG_MAP, &it.name, Some(it.key.as_str()), it.optional, &place, runs_on);
            }
        }
        let place = format!("the envFrom of the container {}", container.name);
        for source in container.env_from.iter().flatten() {
            if let Some(it) = &source.secret_ref {
                add(Kind::SECRET, &it.name, None, it.optional, &place, runs_on);
            }
            if let Some(it) = &source.config_map_ref {
                add(Kind::CONFIG_MAP, &it.name, None, it.optional, &place, runs_on);
            }
        }
    }
    for volume in pod.spec.iter().flat_map(|spec| &spec.volumes).flatten() {
        let mounts = pod.containers().flat_map(|container| container.volume_mounts.iter().flatten());
        let mounts: Vec<_> = mounts.filter(|mount| mount.name == volume.name).collect();
        if mounts.is_empty() {
            continue;
        }
        // kubelet updates a mounted file, unless it is mounted by subPath.
        let is_fixed = mounts.iter().any(|mount| mount.sub_path.is_some());
        let place = format!("the volume {}{}", volume.name, if is_fixed { ", by subPath" } else { "" });
        if let Some(it) = &volume.secret {
            add(Kind::SECRET, text(&it.secret_name), None, it.optional, &place, is_fixed);
        }
        if let Some(it) = &volume.config_map {
            add(Kind::CONFIG_MAP, &it.name, None, it.optional, &place, is_fixed);
        }
        for source in volume.projected.iter().flat_map(|projected| &projected.sources).flatten() {
            if let Some(it) = &source.secret {
                add(Kind::SECRET, &it.name, None, it.optional, &place, is_fixed);
            }
            if let Some(it) = source.config_map.as_ref().filter(|it| it.name != CLUSTER_CA) {
                add(Kind::CONFIG_MAP, &it.name, None, it.optional, &place, is_fixed);
            }
        }
    }
    uses
}

pub(super) fn check(client: &Client) -> Vec<Finding> {
    let mut findings: Vec<_> = client.sample.containers().filter_map(|it| set_twice(client, it)).collect();
    if client.lead.is_active() {
        findings.extend(uses(client.sample).iter().filter_map(|used| of_use(client, used)));
    }
    findings
}

fn of_use(client: &Client, used: &Use) -> Option<Finding> {
    let related = &client.snapshot.related;
    let stored = match used.kind {
        Kind::SECRET => related.present.get(Kind::SECRET, client.namespace(), used.name, Need::Routine),
        _ => related.config_map(client.namespace(), used.name),
    };
    let name = format!("The {} {}/{}", used.kind.name, client.namespace(), used.name);
    let (cause, summary) = match (stored, used.key) {
        (Answer::Unknown, _) => return None,
        (Answer::Absent, _) if used.kind == Kind::SECRET => {
            (Cause::MissingSecret, format!("{name} does not exist"))
        }
        (Answer::Absent, _) => (Cause::MissingConfigMap, format!("{name} does not exist")),
        (Answer::Found(map), Some(key)) if used.kind == Kind::CONFIG_MAP && !map.data.contains_key(key) => {
            (Cause::MissingKey, format!("{name} has no key {key}"))
        }
        (Answer::Found(stored), _) => return changed(client, used, stored, &name),
    };
    // If the pod has not got that far, kubelet tells of it.
    if used.is_optional || client.lead.started.is_none() {
        return None;
    }
    let finding = client
        .finding(cause, summary)
        .evidence(format!("{} runs with what it read, in {}.", client.name(), used.place))
        .evidence("Its next pod will not start.")
        .inspect("Put it back, or name one that exists:", &["get", used.kind.plural]);
    Some(finding)
}

fn changed(client: &Client, used: &Use, stored: &Stored, name: &str) -> Option<Finding> {
    let written = stored.written(used.key).filter(|_| used.is_read_once)?;
    let stale: Vec<_> =
        client.members.iter().filter(|pod| pod.started.is_some_and(|time| time < written)).collect();
    let oldest = stale.iter().min_by_key(|pod| pod.started)?;
    let log = client.log(Need::Hint);
    let refusal = log.iter().rfind(|line| line.is_login_failure() && line.time >= Some(written));
    let mut finding = client
        .own_finding(Cause::StaleSettings, format!("{name} was written after the pod had read it"))
        .evidence(format!(
            "It was written {} ago, and {} started {} ago.",
            roughly(client.snapshot.since(Some(written))),
            oldest.metadata.name,
            roughly(client.snapshot.since(oldest.started))
        ))
        .evidence(format!("It goes into {}, which is read only at the start.", used.place))
        .borne_out_by(refusal.map(|line| client.quote(line)));
    finding.pods = stale.len();
    let owner = client.snapshot.top_owner(client.lead).filter(|owner| owner.can_restart());
    Some(match owner {
        Some(owner) => {
            finding.remedy("To have new pods read it:", &["rollout", "restart", &owner.subject().to_string()])
        }
        None => finding.advice("Make the pod anew, so that it reads the present value."),
    })
}

fn set_twice(client: &Client, container: &Container) -> Option<Finding> {
    let variables = container.env.as_deref()?;
    let (first, last) = variables.iter().enumerate().find_map(|(position, first)| {
        let last = variables[position + 1..].iter().rfind(|other| other.name == first.name)?;
        let builds_on_it = text(&last.value).contains(&format!("$({})", first.name));
        (last != first && !builds_on_it).then_some((first, last))
    })?;
    let name = &first.name;
    let [earlier, later] = [first, last].map(|variable| match &variable.value_from {
        Some(_) => "a reference".to_owned(),
        None => format!("{:?}", shown_value(name, text(&variable.value))),
    });
    let value = text(&last.value);
    let log = client.log(Need::Hint);
    let complaint = log.iter().rfind(|line| {
        let names_it = line.text.contains(name) || (value.len() > 3 && line.text.contains(value));
        names_it && (line.is_error() || line.is_network_failure)
    });
    let finding = client
        .own_finding(
            Cause::VariableSetTwice,
            format!("The container {} sets the variable {name} twice", container.name),
        )
        .evidence(format!("It is first {earlier} and then {later}, and the last one counts."))
        .borne_out_by(complaint.map(|line| client.quote(line)))
        .advice("Remove the one that is not meant.");
    Some(finding)
}
