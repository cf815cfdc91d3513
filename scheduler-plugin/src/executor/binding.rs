//! What a Binding's failure means, with no I/O.
//!
//! A Binding names the pod's version, so it can take effect only while the pod is unchanged. One that got
//! no clear answer may still be on its way. It is made harmless by changing the pod, and only then is the
//! pod's room given back. Giving it back sooner could overcommit the node.

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use podpath_client::api::Request;
use podpath_objects::object::Version;
use podpath_scheduler_core::model::{Pod, Text};

/// A pod that changes this often under its Binding, in ways that do not matter, is bound whatever its
/// version. Such a Binding cannot be made harmless, so once in doubt it is repeated until it holds.
const MAX_RACES: u32 = 3;

pub(super) struct Binding<'a> {
    /// As it was when it was given its node.
    pub pod: &'a Pod,
    pub node: &'a Text,
    pub version: Version,
    /// How often the pod has changed under it.
    pub races: u32,
    /// A request got no clear answer, and may yet take effect.
    pub in_doubt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    /// Our Binding took effect after all.
    Bound,
    /// The pod is gone, going, or bound by another. The watch will say so.
    Moot,
    /// Send the same Binding again.
    Repeat,
    /// The pod changed in a way that does not matter. Send a Binding for this version.
    Resend(Version),
    /// Ours may still be on its way. Change the pod, so that it cannot take effect.
    Fence,
    /// The pod changed in a way that matters, and must be decided anew.
    Outdated,
    /// It did not take effect and never will.
    Failed,
}

impl Binding<'_> {
    fn is_versioned(&self) -> bool {
        self.races < MAX_RACES
    }

    pub(super) fn request(&self) -> Request {
        let pod = self.pod.reference();
        let binding = core::Binding {
            metadata: ObjectMeta {
                name: Some(pod.name.to_string()),
                uid: Some(pod.uid.to_string()),
                resource_version: self.is_versioned().then(|| self.version.to_string()),
                ..ObjectMeta::default()
            },
            target: core::ObjectReference {
                kind: Some("Node".into()),
                name: Some(self.node.to_string()),
                ..core::ObjectReference::default()
            },
        };
        Request::create(pod.path() + "/binding", &binding)
    }

    /// `current` is what has the pod's name now, as read after the failure.
    pub(super) fn judge(&self, current: Option<&Pod>, was_conflict: bool) -> Verdict {
        let Some(current) = current.filter(|current| current.metadata.uid == self.pod.metadata.uid) else {
            return Verdict::Moot;
        };
        if self.in_doubt && current.node_name.as_ref() == Some(self.node) {
            return Verdict::Bound;
        }
        if current.node_name.is_some() || current.terminating {
            return Verdict::Moot;
        }
        if self.in_doubt && !self.is_versioned() {
            return Verdict::Repeat;
        }
        let version = current.metadata.resource_version;
        if self.in_doubt && version == self.version {
            return Verdict::Fence;
        }
        let lost_race = was_conflict && self.is_versioned() && version != self.version;
        if !lost_race {
            return Verdict::Failed;
        }
        if current.is_like(self.pod) { Verdict::Resend(version) } else { Verdict::Outdated }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::Verdict::{Bound, Failed, Fence, Moot, Outdated, Repeat, Resend};
    use super::*;
    use crate::fixtures::pod;

    const SENT: Version = Version(5);
    const LATER: Version = Version(6);

    fn read(version: Version, fields: Value) -> Option<Pod> {
        let mut pod = pod("p", fields);
        pod.metadata.resource_version = version;
        Some(pod)
    }

    #[test]
    fn room_is_given_back_only_when_no_binding_can_take_effect() {
        let unchanged = read(SENT, json!({}));
        let touched = read(LATER, json!({}));
        let relabelled = read(LATER, json!({"metadata": {"labels": {"new": "label"}}}));
        let deleting = read(LATER, json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
        let on_ours = read(LATER, json!({"spec": {"nodeName": "ours"}}));
        let on_another = read(LATER, json!({"spec": {"nodeName": "another"}}));
        let successor = Some(pod("successor", json!({})));
        #[rustfmt::skip]
        let cases = [
            // rule, the pod now, in doubt, races, a conflict, verdict
            ("gone", &None, true, 0, false, Moot),
            ("another pod has its name", &successor, true, 0, false, Moot),
            ("being deleted", &deleting, true, 0, false, Moot),
            ("the lost reply was a yes", &on_ours, true, 0, false, Bound),
            ("we were refused, so another chose the same node", &on_ours, false, 0, true, Moot),
            ("bound elsewhere", &on_another, true, 0, false, Moot),
            ("in doubt, and could still land", &unchanged, true, 0, false, Fence),
            ("in doubt, but the pod has moved on", &touched, true, 0, false, Failed),
            ("in doubt with no version, so nothing can stop it", &relabelled, true, MAX_RACES, false, Repeat),
            ("plainly refused", &unchanged, false, 0, false, Failed),
            ("refused, and changed besides", &touched, false, 0, false, Failed),
            ("a conflict that is not about the version", &unchanged, false, 0, true, Failed),
            ("lost a race that does not matter", &touched, false, MAX_RACES - 1, true, Resend(LATER)),
            ("lost a race that does", &relabelled, false, 0, true, Outdated),
            ("a conflict with no version is no race", &touched, false, MAX_RACES, true, Failed),
        ];
        let decided = unchanged.clone().unwrap();
        let node = "ours".into();
        for (rule, current, in_doubt, races, was_conflict, verdict) in cases {
            let binding = Binding { pod: &decided, node: &node, version: SENT, races, in_doubt };
            assert_eq!(binding.judge(current.as_ref(), was_conflict), verdict, "{rule}");
        }
    }
}
