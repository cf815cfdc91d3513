//! The types that the compiler reasons with.

use std::fmt;
use std::sync::Arc;

use crate::Val;

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    /// Known only when the expression is evaluated.
    Dyn,
    Null,
    Bool,
    Int,
    Uint,
    Double,
    String,
    Bytes,
    Duration,
    Timestamp,
    List(Arc<Type>),
    Map(Arc<Type>, Arc<Type>),
    Optional(Arc<Type>),
    /// That of a type's name, such as `int`.
    Meta(Arc<Type>),
    /// A library's, which has functions and no fields.
    Opaque(&'static str),
    Struct(Arc<Struct>),
    /// Stands for a type that is yet to be inferred.
    Parameter(usize),
}

#[derive(Debug, PartialEq)]
pub struct Struct {
    pub(crate) name: String,
    /// None if it takes any field, of any type.
    fields: Option<Vec<(&'static str, Type)>>,
}

impl Struct {
    pub(crate) fn field(&self, name: &str) -> Option<Type> {
        let Some(fields) = &self.fields else { return Some(Type::Dyn) };
        fields.iter().find(|(known, _)| *known == name).map(|(_, of)| of.clone())
    }
}

impl Type {
    pub const AUTHORIZER: Self = Self::Opaque("kubernetes.authorization.Authorizer");
    pub const RESOURCE_CHECK: Self = Self::Opaque("kubernetes.authorization.ResourceCheck");
    pub const QUANTITY: Self = Self::Opaque("kubernetes.Quantity");

    pub fn list(of: Self) -> Self {
        Self::List(of.into())
    }

    pub fn map(key: Self, value: Self) -> Self {
        Self::Map(key.into(), value.into())
    }

    pub(crate) fn optional(of: Self) -> Self {
        Self::Optional(of.into())
    }

    pub fn with_fields(name: &str, fields: impl IntoIterator<Item = (&'static str, Self)>) -> Self {
        Self::Struct(Struct { name: name.to_owned(), fields: Some(fields.into_iter().collect()) }.into())
    }

    /// `Object`, or a part of it such as `Object.spec`.
    pub fn object(name: &str) -> Self {
        Self::Struct(Struct { name: name.to_owned(), fields: None }.into())
    }

    pub fn json_patch() -> Self {
        let fields =
            [("op", Self::String), ("path", Self::String), ("from", Self::String), ("value", Self::Dyn)];
        Self::with_fields("JSONPatch", fields)
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = &Self> {
        let (first, second) = match self {
            Self::List(part) | Self::Optional(part) | Self::Meta(part) => (Some(&**part), None),
            Self::Map(key, value) => (Some(&**key), Some(&**value)),
            _ => (None, None),
        };
        first.into_iter().chain(second)
    }

    pub(crate) fn map_parts(&self, mut change: impl FnMut(&Self) -> Self) -> Self {
        match self {
            Self::List(part) => Self::list(change(part)),
            Self::Optional(part) => Self::optional(change(part)),
            Self::Meta(part) => Self::Meta(change(part).into()),
            Self::Map(key, value) => Self::map(change(key), change(value)),
            other => other.clone(),
        }
    }

    /// Its name when the expression is evaluated, which says nothing of its parts.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Dyn | Self::Parameter(_) => "dyn",
            Self::Null => "null_type",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Uint => "uint",
            Self::Double => "double",
            Self::String => "string",
            Self::Bytes => "bytes",
            Self::Duration => "google.protobuf.Duration",
            Self::Timestamp => "google.protobuf.Timestamp",
            Self::List(_) => "list",
            Self::Map(..) => "map",
            Self::Optional(_) => "optional_type",
            Self::Meta(_) => "type",
            Self::Opaque(name) => name,
            Self::Struct(declared) => &declared.name,
        }
    }

    /// Whether an overload that takes this type takes `value`. As in the apiserver, a list's first element speaks for all.
    pub(crate) fn admits(&self, value: &Val) -> bool {
        match (self, value) {
            (Self::Dyn | Self::Parameter(_), _) | (Self::String, Val::Str(_)) | (Self::Int, Val::Int(_)) => {
                true
            }
            (Self::List(of), Val::List(list)) => list.get(0).is_none_or(|first| of.admits(&first)),
            _ => self.name() == value.type_name(),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.parts().map(Self::to_string).collect();
        if parts.is_empty() {
            f.write_str(self.name())
        } else {
            write!(f, "{}({})", self.name(), parts.join(", "))
        }
    }
}
