//! The versions of the specification.

pub(super) const VERSIONS: [&str; 7] = ["0.1.0", "0.2.0", "0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"];

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Version(pub(super) &'static str);

impl Version {
    pub(crate) const WITH_INTERFACES: Self = Self("0.3.0");
    pub(crate) const WITH_CHECK: Self = Self("0.4.0");
    pub(crate) const V1: Self = Self("1.0.0");
    pub(crate) const WITH_GC: Self = Self("1.1.0");
    pub(crate) const NEWEST: Self = Self(VERSIONS[VERSIONS.len() - 1]);

    pub(crate) fn as_str(self) -> &'static str {
        self.0
    }
}
