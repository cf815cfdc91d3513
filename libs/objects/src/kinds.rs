//! The built-in kinds that podpath reads or writes.

use crate::object::Kind;

#[rustfmt::skip]
impl Kind {
    pub const MUTATING_WEBHOOK_CONFIGURATION: Self = Self::new("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations");
    pub const VALIDATING_WEBHOOK_CONFIGURATION: Self = Self::new("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations");
    pub const CUSTOM_RESOURCE_DEFINITION: Self = Self::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");
    pub const DAEMON_SET: Self = Self::new("apps/v1", "DaemonSet", "daemonsets");
    pub const DEPLOYMENT: Self = Self::new("apps/v1", "Deployment", "deployments");
    pub const REPLICA_SET: Self = Self::new("apps/v1", "ReplicaSet", "replicasets");
    pub const STATEFUL_SET: Self = Self::new("apps/v1", "StatefulSet", "statefulsets");
    pub const SUBJECT_ACCESS_REVIEW: Self = Self::new("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews");
    pub const CRON_JOB: Self = Self::new("batch/v1", "CronJob", "cronjobs");
    pub const JOB: Self = Self::new("batch/v1", "Job", "jobs");
    pub const LEASE: Self = Self::new("coordination.k8s.io/v1", "Lease", "leases");
    pub const ENDPOINT_SLICE: Self = Self::new("discovery.k8s.io/v1", "EndpointSlice", "endpointslices");
    pub const NETWORK_POLICY: Self = Self::new("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies");
    pub const RUNTIME_CLASS: Self = Self::new("node.k8s.io/v1", "RuntimeClass", "runtimeclasses");
    pub const POD_DISRUPTION_BUDGET: Self = Self::new("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");
    pub const DEVICE_CLASS: Self = Self::new("resource.k8s.io/v1", "DeviceClass", "deviceclasses");
    pub const RESOURCE_CLAIM: Self = Self::new("resource.k8s.io/v1", "ResourceClaim", "resourceclaims");
    pub const RESOURCE_CLAIM_TEMPLATE: Self = Self::new("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates");
    pub const RESOURCE_SLICE: Self = Self::new("resource.k8s.io/v1", "ResourceSlice", "resourceslices");
    pub const PRIORITY_CLASS: Self = Self::new("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses");
    pub const CSI_DRIVER: Self = Self::new("storage.k8s.io/v1", "CSIDriver", "csidrivers");
    pub const CSI_NODE: Self = Self::new("storage.k8s.io/v1", "CSINode", "csinodes");
    pub const CSI_STORAGE_CAPACITY: Self = Self::new("storage.k8s.io/v1", "CSIStorageCapacity", "csistoragecapacities");
    pub const STORAGE_CLASS: Self = Self::new("storage.k8s.io/v1", "StorageClass", "storageclasses");
    pub const VOLUME_ATTACHMENT: Self = Self::new("storage.k8s.io/v1", "VolumeAttachment", "volumeattachments");
    pub const CONFIG_MAP: Self = Self::new("v1", "ConfigMap", "configmaps");
    pub const EVENT: Self = Self::new("v1", "Event", "events");
    pub const LIMIT_RANGE: Self = Self::new("v1", "LimitRange", "limitranges");
    pub const NAMESPACE: Self = Self::new("v1", "Namespace", "namespaces");
    pub const NODE: Self = Self::new("v1", "Node", "nodes");
    pub const PERSISTENT_VOLUME: Self = Self::new("v1", "PersistentVolume", "persistentvolumes");
    pub const PERSISTENT_VOLUME_CLAIM: Self = Self::new("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
    pub const POD: Self = Self::new("v1", "Pod", "pods");
    pub const POD_TEMPLATE: Self = Self::new("v1", "PodTemplate", "podtemplates");
    pub const REPLICATION_CONTROLLER: Self = Self::new("v1", "ReplicationController", "replicationcontrollers");
    pub const RESOURCE_QUOTA: Self = Self::new("v1", "ResourceQuota", "resourcequotas");
    pub const SECRET: Self = Self::new("v1", "Secret", "secrets");
    pub const SERVICE: Self = Self::new("v1", "Service", "services");
    pub const SERVICE_ACCOUNT: Self = Self::new("v1", "ServiceAccount", "serviceaccounts");
}
