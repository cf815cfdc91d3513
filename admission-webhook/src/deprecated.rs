//! Released names that have given way to clearer ones. Each is re-exported where it was.

#[deprecated(note = "use `ServingCertificate`")]
pub type Identity = crate::certificates::ServingCertificate;

#[deprecated(note = "use `Reconciler`")]
pub type Upkeep = crate::upkeep::Reconciler;
