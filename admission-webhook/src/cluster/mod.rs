//! What verdicts need to know of a cluster, beside its namespaces.

pub(crate) mod access;
pub(crate) mod schemas;
pub(crate) mod version;
