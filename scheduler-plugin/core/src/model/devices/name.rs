//! The name of a device's attribute or capacity.

use std::fmt;

use crate::model::Text;

/// Of an attribute or a capacity.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    pub domain: Text,
    pub id: Text,
}

impl Name {
    /// A name without a domain is in its driver's.
    pub(crate) fn within(driver: &Text, name: &str) -> Self {
        match name.split_once('/') {
            Some((domain, id)) => Self { domain: domain.into(), id: id.into() },
            None => Self { domain: driver.clone(), id: name.into() },
        }
    }

    pub(crate) fn is_written(&self, driver: &str, name: &str) -> bool {
        name.split_once('/').unwrap_or((driver, name)) == (&*self.domain, &*self.id)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.domain, self.id)
    }
}
