//! What Deployments, StatefulSets and DaemonSets have in common.

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{Resource, ResourceExt};
use podpath_client::watch::Watchable;
use podpath_objects::names::PULL_AHEAD_ANNOTATION;

pub(super) trait Workload:
    Watchable + Resource<DynamicType = (), Scope = NamespaceResourceScope>
{
    /// Whether a new pod may go to another node than the one that it replaces.
    const PODS_MOVE: bool;

    fn pod_spec(&self) -> Option<&PodSpec>;
    fn selector(&self) -> Option<&LabelSelector>;

    fn has_opted_in(&self) -> bool {
        let is_annotated = self.annotations().get(PULL_AHEAD_ANNOTATION).is_some_and(|value| value == "true");
        is_annotated && self.meta().deletion_timestamp.is_none()
    }
}

macro_rules! workload {
    ($kind:ty, pods_move: $pods_move:literal) => {
        impl Workload for $kind {
            const PODS_MOVE: bool = $pods_move;

            fn pod_spec(&self) -> Option<&PodSpec> {
                self.spec.as_ref()?.template.spec.as_ref()
            }

            fn selector(&self) -> Option<&LabelSelector> {
                Some(&self.spec.as_ref()?.selector)
            }
        }
    };
}

workload!(Deployment, pods_move: true);
workload!(StatefulSet, pods_move: true);
workload!(DaemonSet, pods_move: false);
