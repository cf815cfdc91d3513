//! Where protobuf has each field of a [pod on the wire](super::wire). One that is missing here is never read.

use podpath_objects::protobuf::Shape::{
    Bool, Inline, Later, List, Map, Message, Number, Quantity, Text, Time,
};
use podpath_objects::protobuf::{Fields, METADATA, POD_CONDITION, Shape};

pub(super) const POD: Fields = &[(1, "metadata", METADATA), (2, "spec", SPEC), (3, "status", STATUS)];

const SPEC: Shape = Message(&[
    (1, "volumes", List(&Message(&[(1, "name", Text), (2, "", Inline(VOLUME_SOURCE))]))),
    (2, "containers", List(&CONTAINER)),
    (3, "restartPolicy", Text),
    (5, "activeDeadlineSeconds", Number),
    (7, "nodeSelector", Map(&Text)),
    (10, "nodeName", Text),
    (11, "hostNetwork", Bool),
    (18, "affinity", AFFINITY),
    (19, "schedulerName", Text),
    (20, "initContainers", List(&CONTAINER)),
    (22, "tolerations", List(&TOLERATION)),
    (25, "priority", Number),
    (31, "preemptionPolicy", Text),
    (32, "overhead", Map(&Quantity)),
    (33, "topologySpreadConstraints", List(&SPREAD)),
    (37, "hostUsers", Bool),
    (38, "schedulingGates", List(&Message(&[]))),
    (39, "resourceClaims", List(&Message(&[(1, "name", Text), (3, "resourceClaimName", Text)]))),
    (40, "resources", REQUIREMENTS),
    (42, "", Later),
]);

const STATUS: Shape = Message(&[
    (1, "phase", Text),
    (2, "conditions", List(&POD_CONDITION)),
    (7, "startTime", Time),
    (8, "containerStatuses", List(&CONTAINER_STATUS)),
    (10, "initContainerStatuses", List(&CONTAINER_STATUS)),
    (11, "nominatedNodeName", Text),
    (15, "resourceClaimStatuses", List(&Message(&[(1, "name", Text), (2, "resourceClaimName", Text)]))),
    (19, "allocatedResources", Map(&Quantity)),
    (20, "resources", REQUIREMENTS),
    (21, "", Later),
]);

const REQUIREMENTS: Shape = Message(&[(2, "requests", Map(&Quantity))]);

const CONTAINER: Shape = Message(&[
    (1, "name", Text),
    (2, "image", Text),
    (6, "ports", List(&Message(&[(2, "hostPort", Number), (4, "protocol", Text), (5, "hostIP", Text)]))),
    (8, "resources", REQUIREMENTS),
    (9, "volumeMounts", List(&Message(&[(8, "", Later)]))),
    (24, "restartPolicy", Text),
    (25, "restartPolicyRules", List(&Message(&[(1, "action", Text)]))),
]);

const CONTAINER_STATUS: Shape = Message(&[
    (1, "name", Text),
    (10, "allocatedResources", Map(&Quantity)),
    (11, "resources", REQUIREMENTS),
]);

const TOLERATION: Shape =
    Message(&[(1, "key", Text), (2, "operator", Text), (3, "value", Text), (4, "effect", Text)]);

const SPREAD: Shape = Message(&[
    (1, "maxSkew", Number),
    (2, "topologyKey", Text),
    (3, "whenUnsatisfiable", Text),
    (4, "labelSelector", SELECTOR),
    (5, "minDomains", Number),
    (6, "nodeAffinityPolicy", Text),
    (7, "nodeTaintsPolicy", Text),
    (8, "matchLabelKeys", List(&Text)),
]);

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const EXPRESSIONS: Shape =
    List(&Message(&[(1, "key", Text), (2, "operator", Text), (3, "values", List(&Text))]));
const SELECTOR: Shape = Message(&[(1, "matchLabels", Map(&Text)), (2, "matchExpressions", EXPRESSIONS)]);

const AFFINITY: Shape = Message(&[
    (1, "nodeAffinity", NODE_AFFINITY),
    (2, "podAffinity", POD_AFFINITY),
    (3, "podAntiAffinity", POD_AFFINITY),
]);

const NODE_AFFINITY: Shape = Message(&[
    (1, REQUIRED, Message(&[(1, "nodeSelectorTerms", List(&NODE_TERM))])),
    (2, PREFERRED, List(&Message(&[(1, "weight", Number), (2, "preference", NODE_TERM)]))),
]);

const NODE_TERM: Shape = Message(&[(1, "matchExpressions", EXPRESSIONS), (2, "matchFields", EXPRESSIONS)]);

const POD_AFFINITY: Shape = Message(&[
    (1, REQUIRED, List(&POD_TERM)),
    (2, PREFERRED, List(&Message(&[(1, "weight", Number), (2, "podAffinityTerm", POD_TERM)]))),
]);

const POD_TERM: Shape = Message(&[
    (1, "labelSelector", SELECTOR),
    (2, "namespaces", List(&Text)),
    (3, "topologyKey", Text),
    (4, "namespaceSelector", SELECTOR),
]);

const VOLUME_SOURCE: Fields = &[
    (3, "gcePersistentDisk", Message(&[(1, "pdName", Text), (4, "readOnly", Bool)])),
    (4, "awsElasticBlockStore", Message(&[(1, "volumeID", Text)])),
    (8, "iscsi", Message(&[(2, "iqn", Text), (6, "readOnly", Bool)])),
    (10, "persistentVolumeClaim", Message(&[(1, "claimName", Text)])),
    (11, "rbd", RBD),
    (13, "cinder", Message(&[(1, "volumeID", Text)])),
    (22, "azureDisk", Message(&[(2, "diskURI", Text)])),
    (24, "portworxVolume", Message(&[(1, "volumeID", Text)])),
    (29, "ephemeral", Message(&[])),
];

const RBD: Shape =
    Message(&[(1, "monitors", List(&Text)), (2, "image", Text), (4, "pool", Text), (8, "readOnly", Bool)]);
