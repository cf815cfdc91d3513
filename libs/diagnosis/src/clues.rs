//! Puts a log into a finding, and names the part of the pod's spec that a line of it is about.

use k8s_openapi::api::core::v1::Pod;
use podpath_objects::object::Kind;
use podpath_objects::text::some_of;

use super::request::uses;
use super::words::is_sensitive;
use super::{Finding, LogLine, LogSource, Need, Snapshot, log};
use crate::objects::{PodExt, text};

/// How many of a log's last lines are searched for clues.
const SEARCHED: usize = 50;
const WRONG_PLATFORM: &str = "exec format error";
pub(crate) const NO_SPACE: [&str; 2] = ["no space left on device", "disk quota exceeded"];

pub(crate) fn read_log(finding: &mut Finding, snapshot: &Snapshot) {
    let Some(log) = &mut finding.log else { return };
    let (namespace, pod, container) = (log.namespace.clone(), log.pod.clone(), log.container.clone());
    let source = LogSource { namespace, pod, container, previous: log.previous };
    let Some(lines) = snapshot.related.logs.ask(source.clone(), Need::Fault).found() else { return };
    let (last, error) = log::excerpt(lines);
    (log.lines, log.error) = (Some(last), error);
    let Some(member) = snapshot.pods.named(&source.namespace, &source.pod) else { return };
    let Some(pod) = member.pod() else { return };
    if lines.len() < SEARCHED && lines.iter().any(|line| line.says(&[WRONG_PLATFORM])) {
        let node = snapshot.related.object(Kind::NODE, "", &member.node).found();
        let platform = node
            .and_then(|node| node["status"]["nodeInfo"]["architecture"].as_str())
            .unwrap_or("its architecture");
        let image = pod.containers().find(|it| it.name == source.container).map_or("", |it| text(&it.image));
        finding.add_evidence(&format!(
            "{} cannot run the program: the image {image} is not built for {platform}, or a script lacks its #! line.",
            member.node
        ));
    }
    let clues = lines.iter().rev().take(SEARCHED).map(|line| in_line(line, pod, Some(&source.container)));
    for clue in clues.into_iter().find(|clues| !clues.is_empty()).unwrap_or_default() {
        finding.add_evidence(&clue);
    }
}

/// `container` wrote the line, if that is known.
pub(crate) fn in_line(line: &LogLine, pod: &Pod, container: Option<&str>) -> Vec<String> {
    if line.says(&NO_SPACE) {
        volumes(line, pod, container, "It has run out of space in")
    } else if line.says(&["read-only file system"])
        || (line.says(&["permission denied"]) && line.text.contains('/'))
    {
        file_rights(line, pod, container)
    } else if line.is_login_failure() {
        passwords(pod)
    } else if line.says(&["address already in use", "address in use", "eaddrinuse"]) {
        port_holders(pod, container)
    } else {
        Vec::new()
    }
}

/// The volume whose path the line has, or else each one that can fill up.
fn volumes(line: &LogLine, pod: &Pod, container: Option<&str>, lead: &str) -> Vec<String> {
    let containers = pod.containers().filter(|it| container.is_none_or(|name| it.name == name));
    let mounts: Vec<_> = containers.flat_map(|it| it.volume_mounts.iter().flatten()).collect();
    let named =
        mounts.iter().filter(|it| line.text.contains(&it.mount_path)).max_by_key(|it| it.mount_path.len());
    let describe = |mount: &&k8s_openapi::api::core::v1::VolumeMount| {
        let volume = pod.spec.as_ref()?.volumes.iter().flatten().find(|volume| volume.name == mount.name)?;
        let source = match (&volume.persistent_volume_claim, &volume.empty_dir) {
            (Some(claim), _) => format!("the claim {}", claim.claim_name),
            (_, Some(folder)) => match &folder.size_limit {
                Some(limit) => format!("the emptyDir {} of {}", volume.name, limit.0),
                None => format!("the emptyDir {}", volume.name),
            },
            _ => format!("the volume {}", named.map(|_| &volume.name)?),
        };
        Some(format!("{source}, at {}", mount.mount_path))
    };
    let places: Vec<_> =
        named.map_or(&mounts[..], std::slice::from_ref).iter().filter_map(describe).collect();
    match (named, &places[..]) {
        (_, []) => Vec::new(),
        (Some(_), _) => vec![format!("{lead} {}.", places[0])],
        (None, _) => vec![format!("It writes to {}.", places.join("; "))],
    }
}

fn file_rights(line: &LogLine, pod: &Pod, container: Option<&str>) -> Vec<String> {
    let own = pod.containers().find(|it| container.is_none_or(|name| it.name == name));
    let context = own.and_then(|it| it.security_context.as_ref());
    let of_pod = pod.spec.as_ref().and_then(|spec| spec.security_context.as_ref());
    let mut mounts = own.iter().flat_map(|it| &it.volume_mounts).flatten();
    let mount = mounts.find(|it| line.text.contains(&it.mount_path));
    let mut clues = mount.map(|_| volumes(line, pod, container, "That path is in")).unwrap_or_default();
    if line.says(&["read-only"]) {
        let is_fixed =
            mount.is_none() && context.is_some_and(|it| it.read_only_root_filesystem == Some(true));
        clues.extend(
            is_fixed
                .then(|| "The container has readOnlyRootFilesystem, and no volume at that path.".to_owned()),
        );
        clues.extend(
            mount.filter(|it| it.read_only == Some(true)).map(|_| "It is mounted with readOnly.".to_owned()),
        );
    } else if let Some(user) = context.and_then(|it| it.run_as_user).or(of_pod.and_then(|it| it.run_as_user))
    {
        let group = of_pod
            .and_then(|it| it.fs_group)
            .map_or("no fsGroup".to_owned(), |it| format!("the fsGroup {it}"));
        clues.push(format!("The container runs as the user {user}, with {group}."));
    }
    clues
}

fn passwords(pod: &Pod) -> Vec<String> {
    let mut secrets: Vec<_> = uses(pod).into_iter().filter(|used| used.kind == Kind::SECRET).collect();
    if secrets.iter().any(|used| is_sensitive(&used.place)) {
        secrets.retain(|used| is_sensitive(&used.place));
    }
    let clue = |used: &super::request::Use| {
        let key = used.key.map(|key| format!("the key {key} of ")).unwrap_or_default();
        format!("A login was refused. The pod takes {key}the Secret {} into {}.", used.name, used.place)
    };
    secrets.iter().take(3).map(clue).collect()
}

fn port_holders(pod: &Pod, container: Option<&str>) -> Vec<String> {
    if pod.spec.as_ref().is_some_and(|spec| spec.host_network == Some(true)) {
        return vec![format!(
            "The pod has hostNetwork, so it shares its ports with all else on {}.",
            pod.node_name()
        )];
    }
    let others =
        pod.containers().filter(|it| Some(&*it.name) != container && !pod.waits_for_end_of(&it.name));
    let others: Vec<_> = others.map(|it| &it.name).collect();
    let clue =
        format!("A pod's containers share their ports, and this one also has {}.", some_of(&others, 4));
    Vec::from_iter((container.is_some() && !others.is_empty()).then_some(clue))
}
