//! Which certificate is served. A new one waits until every apiserver has had time to learn of its CA.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use super::{Authority, ServingCertificate};

/// How long a CA that we do not use stays in the bundle. Another replica may still use it, or already.
const GRACE: Duration = Duration::from_secs(600);

/// What new connections are shown.
#[derive(Debug, Default)]
pub(crate) struct Serving(RwLock<Option<ServingCertificate>>);

impl Serving {
    pub(crate) fn acceptor(self: &Arc<Self>) -> Result<TlsAcceptor> {
        let config =
            rustls::ServerConfig::builder_with_provider(podpath_client::api::crypto_provider().into())
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_cert_resolver(self.clone());
        Ok(Arc::new(config).into())
    }

    pub(super) fn get(&self) -> Option<ServingCertificate> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn set(&self, certificate: ServingCertificate) {
        let mut current = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if current.as_ref().is_none_or(|current| current.key.cert != certificate.key.cert) {
            tracing::info!(expires = %certificate.expires, "serving a new certificate");
        }
        *current = Some(certificate);
    }
}

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.get().map(|certificate| certificate.key)
    }
}

/// Remembers, by this process's own clock, what it has seen of the CA bundle.
#[derive(Default)]
pub(crate) struct Chooser {
    published_since: BTreeMap<Authority, Instant>,
    unused_since: BTreeMap<Authority, Instant>,
}

fn keep_times(
    times: &mut BTreeMap<Authority, Instant>,
    present: impl Iterator<Item = Authority>,
    now: Instant,
) {
    *times = present
        .map(|one| (times.get(&one).copied().unwrap_or(now), one))
        .map(|(since, one)| (one, since))
        .collect();
}

impl Chooser {
    /// The bundle to publish, given the one that is published.
    pub(crate) fn bundle(
        &mut self,
        published: &[Authority],
        ours: &[ServingCertificate],
        now: Instant,
    ) -> Vec<Authority> {
        let mut bundle: Vec<_> =
            ours.iter().flat_map(|certificate| certificate.authorities.clone()).collect();
        let unused = published.iter().filter(|one| !bundle.contains(one) && one.expires > Timestamp::now());
        keep_times(&mut self.unused_since, unused.cloned(), now);
        bundle.extend(
            self.unused_since.iter().filter(|(_, since)| now - **since < GRACE).map(|(one, _)| one.clone()),
        );
        bundle.sort();
        bundle.dedup();
        bundle
    }

    pub(crate) fn saw_published(&mut self, bundle: &[Authority], now: Instant) {
        keep_times(&mut self.published_since, bundle.iter().cloned(), now);
    }

    pub(crate) fn is_trusted(
        &self,
        certificate: &ServingCertificate,
        for_at_least: Duration,
        now: Instant,
    ) -> bool {
        certificate
            .authorities
            .iter()
            .all(|one| self.published_since.get(one).is_some_and(|since| now - *since >= for_at_least))
    }

    /// The newest of `candidates` whose CA has been published for `settle`; else the safest other.
    pub(crate) fn choose(
        &self,
        candidates: &[ServingCertificate],
        current: Option<ServingCertificate>,
        settle: Duration,
        now: Instant,
    ) -> Option<ServingCertificate> {
        // One that would expire before the next has settled is not worth starting with.
        let lasts = |certificate: &&ServingCertificate| {
            Timestamp::now().duration_until(certificate.expires).as_secs_f64() > 2.0 * settle.as_secs_f64()
        };
        let valid = || candidates.iter().filter(lasts);
        let settled = valid().rfind(|certificate| self.is_trusted(certificate, settle, now));
        let current = current.filter(|current| current.expires > Timestamp::now());
        settled.or(current.as_ref()).or(valid().next()).or(candidates.last()).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_ca_is_published_before_it_is_used_and_the_old_one_lingers() {
        let [old, new] = [0, 1].map(|_| ServingCertificate::self_signed(vec!["a".into()]).unwrap());
        let mut chooser = Chooser::default();
        let start = Instant::now();
        let settle = Duration::from_secs(10);
        let mut published = old.authorities.clone();
        let mut current = old.clone();
        for (second, trusted, served) in
            [(0, 2, &old), (9, 2, &old), (10, 2, &new), (599, 2, &new), (600, 1, &new)]
        {
            let now = start + Duration::from_secs(second);
            let ours = std::slice::from_ref(&new);
            published = chooser.bundle(&published, ours, now);
            chooser.saw_published(&published, now);
            current = chooser.choose(ours, Some(current), settle, now).unwrap();
            assert_eq!((published.len(), &current.authorities), (trusted, &served.authorities), "{second}");
        }
    }
}
