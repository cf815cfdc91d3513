//! The ways in which a pod names its gang.

use podpath_objects::names::GANG_SIZE_ANNOTATION;
use podpath_objects::object::{Kind, Meta};
use podpath_objects::watched::Watched;
use podpath_rules::gang::FOREIGN_MARKS;

use super::{NativeGroup, PodGroup, VolcanoGroup};
use crate::model::annotations::{
    Annotations, KUEUE_FAST_ADMISSION, KUEUE_GROUP, KUEUE_GROUP_SIZE, VOLCANO_GROUP,
};
use crate::model::wire::SchedulingGroup;
use crate::model::{Key, Pod, Text, Unsupported};

/// A pod joins the PodGroup that this label names, in its own namespace.
pub(super) const POD_GROUP_LABEL: &str = "scheduling.x-k8s.io/pod-group";

/// Whose way of writing a gang is used.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spelling {
    SchedulerPlugins,
    Kubernetes,
    Volcano,
    Kueue,
    /// The pods of one controller, with a size.
    Controller,
}

impl Spelling {
    /// No label's value has a slash, so gangs of two spellings never share a name.
    fn prefix(self) -> &'static str {
        match self {
            Self::SchedulerPlugins => "",
            Self::Kubernetes => "scheduling.k8s.io/",
            Self::Volcano => "scheduling.volcano.sh/",
            Self::Kueue => "kueue.x-k8s.io/",
            Self::Controller => "podpath.dev/",
        }
    }

    pub fn of(gang: &str) -> Self {
        let mut prefixed = [Self::Kubernetes, Self::Volcano, Self::Kueue, Self::Controller].into_iter();
        prefixed.find(|spelling| gang.starts_with(spelling.prefix())).unwrap_or(Self::SchedulerPlugins)
    }

    pub(super) fn gang(self, name: &str) -> Text {
        format!("{}{name}", self.prefix()).as_str().into()
    }

    /// The kind of object that tells the gang's minimum, unless its pods do.
    pub fn kind(self) -> Option<Kind> {
        match self {
            Self::SchedulerPlugins => Some(PodGroup::KIND),
            Self::Kubernetes => Some(NativeGroup::KIND),
            Self::Volcano => Some(VolcanoGroup::KIND),
            Self::Kueue | Self::Controller => None,
        }
    }
}

/// What a gang is called in a message.
pub fn gang_title(gang: &str) -> String {
    let spelling = Spelling::of(gang);
    let name = &gang[spelling.prefix().len()..];
    match spelling {
        Spelling::SchedulerPlugins | Spelling::Kubernetes => format!("PodGroup \"{gang}\""),
        Spelling::Volcano => format!("Volcano's PodGroup \"{name}\""),
        Spelling::Kueue => format!("Kueue's pod group \"{name}\""),
        Spelling::Controller => format!("Gang \"{name}\""),
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Membership {
    /// It begins with its spelling's prefix.
    pub gang: Text,
    /// The gang's minimum, if no object tells it.
    pub size: Option<usize>,
    /// The pod's controller, as kubectl names it: `job/train`.
    pub controller: Option<Text>,
}

impl Membership {
    /// Of several marks, the one that names an object counts.
    pub(crate) fn read(
        metadata: &Meta<Annotations>,
        scheduling_group: Option<&SchedulingGroup>,
    ) -> Result<Option<Self>, Unsupported> {
        let mark =
            |key| metadata.annotations.get(key).or(metadata.labels.get(key)).filter(|it| !it.is_empty());
        let size = |key| {
            let size = mark(key).and_then(|size| size.trim().parse().ok()).filter(|size| *size > 0);
            size.map(Some).ok_or(Unsupported::GangSize(key))
        };
        let controller =
            || metadata.controller().map(|owner| format!("{}/{}", owner.kind.to_lowercase(), owner.name));
        let labelled = metadata.labels.get(POD_GROUP_LABEL).filter(|name| !name.is_empty());
        let (gang, size) = if let Some(group) = scheduling_group {
            let name = group.pod_group_name.as_ref().ok_or(Unsupported::WorkloadRef)?;
            labelled.map_or(Ok(()), |_| Err(Unsupported::TwoGroups))?;
            (Spelling::Kubernetes.gang(name), None)
        } else if let Some(name) = labelled {
            (name.into(), None)
        } else if let Some(name) = VOLCANO_GROUP.into_iter().find_map(mark) {
            (Spelling::Volcano.gang(name), None)
        } else if mark(GANG_SIZE_ANNOTATION).is_some() {
            let controller = controller().ok_or(Unsupported::NoController)?;
            (Spelling::Controller.gang(&controller), size(GANG_SIZE_ANNOTATION)?)
        } else if let Some(name) = mark(KUEUE_GROUP) {
            // Such pods are made one at a time, each once the last is ready, as a StatefulSet's are.
            if mark(KUEUE_FAST_ADMISSION) == Some("true") {
                return Ok(None);
            }
            (Spelling::Kueue.gang(name), size(KUEUE_GROUP_SIZE)?)
        } else {
            let foreign = FOREIGN_MARKS.into_iter().find(|key| mark(key).is_some());
            return foreign.map_or(Ok(None), |key| Err(Unsupported::ForeignGang(key)));
        };
        Ok(Some(Self { gang, size, controller: controller().as_deref().map(Text::from) }))
    }
}

impl Pod {
    /// Its gang's namespace and name.
    pub fn group(&self) -> Option<Key> {
        Some((self.metadata.namespace.clone(), self.membership.as_ref()?.gang.clone()))
    }

    /// A label selector for the members of its gang and no other pod, if there is one.
    pub fn gang_selector(&self) -> Option<String> {
        let key = match Spelling::of(&self.membership.as_ref()?.gang) {
            Spelling::SchedulerPlugins => POD_GROUP_LABEL,
            Spelling::Kueue => KUEUE_GROUP,
            Spelling::Controller => "batch.kubernetes.io/job-name",
            Spelling::Kubernetes | Spelling::Volcano => return None,
        };
        Some(format!("{key}={}", self.identity.labels.get(key)?))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::fixtures::pod;

    #[test]
    fn a_gang_is_read_in_each_spelling_or_refused_by_name() {
        let job = json!([{"kind": "Job", "name": "train", "controller": true}]);
        let kueue = json!({"kueue.x-k8s.io/pod-group-name": "g"});
        let rack = json!({"kueue.x-k8s.io/podset-required-topology": "rack"});
        #[rustfmt::skip]
        let cases = [
            (json!({"annotations": {"scheduling.k8s.io/group-name": "g"}}), "scheduling.volcano.sh/g of None"),
            (json!({"annotations": {"podpath.dev/gang-size": "8"}, "ownerReferences": job}), "podpath.dev/job/train of Some(8)"),
            (json!({"labels": {"podpath.dev/gang-size": "8"}, "ownerReferences": job}), "podpath.dev/job/train of Some(8)"),
            (json!({"labels": {"podpath.dev/gang-size": "8", "scheduling.x-k8s.io/pod-group": "g"}}), "g of None"),
            (json!({"annotations": {"podpath.dev/gang-size": "8"}}), "has no controller"),
            (json!({"annotations": {"podpath.dev/gang-size": "0"}, "ownerReferences": job}), "podpath.dev/gang-size must be"),
            (json!({"labels": kueue, "annotations": {"kueue.x-k8s.io/pod-group-total-count": "3"}}), "kueue.x-k8s.io/g of Some(3)"),
            (json!({"labels": kueue}), "pod-group-total-count must be"),
            (json!({"labels": kueue, "annotations": {"kueue.x-k8s.io/pod-group-fast-admission": "true"}}), "alone"),
            (json!({"labels": {"pod-group.scheduling.sigs.k8s.io": "g"}}), "pod-group.scheduling.sigs.k8s.io marks"),
            (json!({"annotations": {"yunikorn.apache.org/task-groups": "[]"}}), "task-groups marks"),
            (json!({"annotations": rack, "ownerReferences": job}), "is in no gang"),
            (json!({"annotations": {"kueue.x-k8s.io/podset-required-topology": "rack", "kueue.x-k8s.io/workload": "w"}}), "alone"),
            (json!({"annotations": {"kueue.x-k8s.io/podset-preferred-topology": "rack", "other": 1}}), "alone"),
        ];
        for (metadata, expected) in cases {
            let pod = pod("p", json!({"metadata": metadata}));
            let read = match (pod.spec.unsupported, &pod.membership) {
                (Some(unsupported), _) => unsupported.to_string(),
                (None, Some(membership)) => format!("{} of {:?}", membership.gang, membership.size),
                (None, None) => "alone".to_owned(),
            };
            assert!(read.contains(expected), "{metadata}: {read}");
        }
    }
}
