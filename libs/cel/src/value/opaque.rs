//! The values of Kubernetes' libraries.

use std::net::IpAddr;
use std::rc::Rc;

use ipnet::IpNet;

use super::access::{AccessCheck, Decision, Stage};
use crate::go::quantity::Quantity;
use crate::go::url::Url;
use crate::{Error, Result, Val};

#[derive(Debug)]
pub enum Opaque {
    Quantity(Quantity),
    /// What `add` and `sub` give. To the apiserver nothing equals one, though it may equal another quantity.
    Sum(Quantity),
    Url(Box<Url>),
    Ip(IpAddr),
    Cidr(IpNet),
    Semver(semver::Version),
    Format(&'static Format),
    Check(Stage, Box<AccessCheck>),
    Decision(Decision),
}

impl Opaque {
    pub(crate) fn type_name(&self) -> &'static str {
        match self {
            Self::Quantity(_) | Self::Sum(_) => "kubernetes.Quantity",
            Self::Url(_) => "kubernetes.URL",
            Self::Ip(_) => "net.IP",
            Self::Cidr(_) => "net.CIDR",
            Self::Semver(_) => "kubernetes.Semver",
            Self::Format(_) => "kubernetes.NamedFormat",
            Self::Check(stage, _) => stage.type_name(),
            Self::Decision(_) => "kubernetes.authorization.Decision",
        }
    }

    pub(super) fn equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Quantity(left) | Self::Sum(left), Self::Quantity(right)) => left.compare(right).is_eq(),
            (Self::Url(left), Self::Url(right)) => left == right,
            (Self::Ip(left), Self::Ip(right)) => left == right,
            (Self::Cidr(left), Self::Cidr(right)) => left == right,
            (Self::Semver(left), Self::Semver(right)) => left.cmp_precedence(right).is_eq(),
            (Self::Format(left), Self::Format(right)) => left.name == right.name,
            _ => false,
        }
    }
}

impl From<Opaque> for Val<'_> {
    fn from(value: Opaque) -> Self {
        Self::Opaque(Rc::new(value))
    }
}

impl Val<'_> {
    pub(crate) fn as_opaque(&self) -> Result<&Opaque> {
        if let Self::Opaque(value) = self { Ok(value) } else { Err(Error::NoOverload) }
    }
}

/// One of Kubernetes' named formats.
#[derive(Debug)]
pub struct Format {
    pub(crate) name: &'static str,
    pub(crate) complaints: fn(&str) -> Vec<String>,
}
