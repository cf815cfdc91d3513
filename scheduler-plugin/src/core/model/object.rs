//! Every kind of object that bears on a decision.

use podpath_kit::labels::Selector;
use podpath_kit::object::{Kind, Version};
use podpath_kit::uid::Uid;
use podpath_kit::watch::Watched;

use super::{
    Budget, Namespace, Node, Owner, OwnerKind, Pod, ReplicaSet, ReplicationController, Service, StatefulSet,
};

#[derive(Debug)]
pub enum Object {
    Pod(Pod),
    Node(Box<Node>),
    Namespace(Namespace),
    Service(Service),
    Owner(OwnerKind, Owner),
    Budget(Budget),
}

/// Says of each type where it is served, which objects matter, and how it becomes an [`Object`].
macro_rules! kinds {
    ($($type:ident: $version:literal $plural:literal $(where $fields:literal)? => $wrap:expr;)*) => {
        $(
            impl Watched for $type {
                const KIND: Kind = Kind::new($version, stringify!($type), $plural);
                $(const FIELD_SELECTOR: &str = $fields;)?

                fn uid(&self) -> Uid {
                    self.metadata.uid
                }

                fn version(&self) -> Version {
                    self.metadata.resource_version
                }
            }

            impl From<$type> for Object {
                fn from(object: $type) -> Self {
                    let wrap: fn($type) -> Self = $wrap;
                    wrap(object)
                }
            }
        )*

        impl Object {
            pub const KINDS: &[Kind] = &[$($type::KIND),*];

            /// Reads an object whose `kind` is one of [`Object::KINDS`].
            pub fn read<'de, D: serde::Deserializer<'de>>(kind: &str, object: D) -> Result<Self, D::Error> {
                match kind {
                    $(stringify!($type) => <$type as serde::Deserialize>::deserialize(object).map(Self::from),)*
                    _ => Err(serde::de::Error::custom(format!("a {kind} has no bearing on scheduling"))),
                }
            }
        }
    };
}

type PodDisruptionBudget = Budget;

kinds! {
    Namespace: "v1" "namespaces" => Object::Namespace;
    Node: "v1" "nodes" => |node| Object::Node(Box::new(node));
    Pod: "v1" "pods" where "status.phase!=Succeeded,status.phase!=Failed" => Object::Pod;
    Service: "v1" "services" => Object::Service;
    ReplicaSet: "apps/v1" "replicasets" => |set| {
        Object::Owner(OwnerKind::ReplicaSet, Owner { metadata: set.metadata, selector: set.spec.selector })
    };
    StatefulSet: "apps/v1" "statefulsets" => |set| {
        Object::Owner(OwnerKind::StatefulSet, Owner { metadata: set.metadata, selector: set.spec.selector })
    };
    ReplicationController: "v1" "replicationcontrollers" => |controller| {
        let selector = Selector { match_labels: controller.spec.selector, ..Selector::default() };
        Object::Owner(OwnerKind::ReplicationController, Owner { metadata: controller.metadata, selector })
    };
    PodDisruptionBudget: "policy/v1" "poddisruptionbudgets" => Object::Budget;
}
