//! Each kind's resource and scope, which a cluster would tell us.

use std::collections::HashMap;

use podpath_objects::json::group_and_version;
use podpath_rules::workload::pod_pointer;
use serde_json::Value;

use crate::json::{items, text};

/// Beside those whose names start with `Cluster`.
const CLUSTER_SCOPED: &str = "APIService CSIDriver CSINode CertificateSigningRequest CustomResourceDefinition DeviceClass
    FlowSchema GatewayClass IPAddress IngressClass MutatingAdmissionPolicy MutatingAdmissionPolicyBinding
    MutatingWebhookConfiguration Namespace Node PersistentVolume PriorityClass PriorityLevelConfiguration ResourceSlice
    RuntimeClass ServiceCIDR StorageClass ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding
    ValidatingWebhookConfiguration VolumeAttachment VolumeAttributesClass";

const CORE: &str =
    "Binding ComponentStatus ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume
    PersistentVolumeClaim ResourceQuota Secret Service ServiceAccount";

/// False for a misspelt kind or group. Only the built-in groups have no dot, so we know all their kinds.
pub(super) fn may_be_served(object: &Value) -> bool {
    let (group, version) = group_and_version(object);
    let kind = text(&object["kind"]);
    let others = match group {
        _ if group.contains('.') => return true,
        _ if pod_pointer((group, kind)).is_some() => return version == "v1",
        "" => CORE,
        "apps" => "ControllerRevision",
        "autoscaling" => "HorizontalPodAutoscaler",
        "policy" => "Eviction PodDisruptionBudget",
        _ => "",
    };
    others.split_whitespace().any(|known| known == kind)
}

/// One that a cluster serves.
pub(super) struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub is_namespaced: bool,
    /// Whether its objects can be created, and listed later.
    pub is_stored: bool,
}

impl Resource {
    pub(super) fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }
}

/// What a cluster or a CustomResourceDefinition says, by group and kind.
#[derive(Default)]
pub(super) struct Kinds(HashMap<[String; 2], Known>);

#[derive(Default)]
struct Known {
    plural: String,
    is_namespaced: bool,
    versions: Vec<String>,
}

impl Kinds {
    pub(super) fn serve(&mut self, resource: &Resource) {
        let key = [resource.group.clone(), resource.kind.clone()];
        let known = self.0.entry(key).or_default();
        known.plural.clone_from(&resource.plural);
        known.is_namespaced = resource.is_namespaced;
        known.versions.push(resource.version.clone());
    }

    pub(super) fn define(&mut self, definition: &Value) {
        let spec = &definition["spec"];
        let key = [&spec["group"], &spec["names"]["kind"]].map(|part| text(part).to_owned());
        let known = Known {
            plural: text(&spec["names"]["plural"]).to_owned(),
            is_namespaced: spec["scope"] != "Cluster",
            versions: items(&spec["versions"]).map(|version| text(&version["name"]).to_owned()).collect(),
        };
        self.0.insert(key, known);
    }

    pub(super) fn versions(&self, object: &Value) -> impl Iterator<Item = &str> {
        self.defined(object).into_iter().flat_map(|known| &known.versions).map(String::as_str)
    }

    pub(super) fn is_known(&self, object: &Value) -> bool {
        self.defined(object).is_some()
    }

    fn defined(&self, object: &Value) -> Option<&Known> {
        self.0.get(&[group_and_version(object).0, text(&object["kind"])].map(str::to_owned))
    }

    pub(super) fn is_namespaced(&self, object: &Value) -> bool {
        let kind = text(&object["kind"]);
        let is_cluster_wide = CLUSTER_SCOPED.split_whitespace().any(|known| known == kind)
            || kind.strip_prefix("Cluster").is_some_and(|rest| !rest.is_empty());
        self.defined(object).map_or(!is_cluster_wide, |known| known.is_namespaced)
    }

    pub(super) fn resource(&self, object: &Value) -> String {
        let kind = text(&object["kind"]).to_lowercase();
        match (self.defined(object), kind.strip_suffix('y')) {
            (Some(known), _) => known.plural.clone(),
            _ if kind == "endpoints" => kind,
            (_, Some(stem)) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
            _ if ["s", "x", "ch", "sh"].iter().any(|ending| kind.ends_with(ending)) => format!("{kind}es"),
            _ => format!("{kind}s"),
        }
    }
}
