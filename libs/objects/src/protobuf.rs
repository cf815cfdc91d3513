//! Which fields of a protobuf message a program reads, and what JSON calls them.
//!
//! The numbers are those of Kubernetes' `generated.proto` files, which never change or reuse one.

use Shape::{Bool, List, Map, Message, Number, Text, Time};

/// Each field's number, its name in JSON, and its shape. All others are skipped.
pub type Fields = &'static [(u32, &'static str, Shape)];

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Text,
    Number,
    Bool,
    Time,
    Quantity,
    Message(Fields),
    /// A message whose fields JSON has in the enclosing object.
    Inline(Fields),
    List(&'static Shape),
    /// Its keys are text.
    Map(&'static Shape),
    /// This field and all with higher numbers are of a later Kubernetes, and may matter. Only JSON can tell.
    Later,
}

/// All that [`Meta`](crate::object::Meta) has.
pub const METADATA: Shape = Message(&[
    (1, "name", Text),
    (3, "namespace", Text),
    (5, "uid", Text),
    (6, "resourceVersion", Text),
    (7, "generation", Number),
    (8, "creationTimestamp", Time),
    (9, "deletionTimestamp", Time),
    (11, "labels", Map(&Text)),
    (12, "annotations", Map(&Text)),
    (13, "ownerReferences", List(&OWNER_REFERENCE)),
]);

const OWNER_REFERENCE: Shape = Message(&[
    (1, "kind", Text),
    (3, "name", Text),
    (4, "uid", Text),
    (5, "apiVersion", Text),
    (6, "controller", Bool),
]);

pub const POD_CONDITION: Shape = Message(&[
    (1, "type", Text),
    (2, "status", Text),
    (4, "lastTransitionTime", Time),
    (5, "reason", Text),
    (6, "message", Text),
    (7, "observedGeneration", Number),
]);
