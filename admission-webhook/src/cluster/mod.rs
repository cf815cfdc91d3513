//! What verdicts need to know of a cluster, beside its namespaces.

pub(crate) mod access;
pub(crate) mod params;
pub(crate) mod rights;
pub(crate) mod schemas;
pub(crate) mod version;

use std::sync::{Mutex, MutexGuard, PoisonError};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
