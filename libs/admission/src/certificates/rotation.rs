//! Reads the certificates again and again, and serves the newest one that the apiserver trusts.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use podpath_client::api::Client;
use podpath_daemon::{Daemon, NotReady};
use prometheus_client::metrics::gauge::Gauge;
use tokio_rustls::TlsAcceptor;

use super::secret::Secret;
use super::serving::{Chooser, Serving};
use super::{Authority, ServingCertificate};
use crate::flags::ServingArgs;

/// A new CA is published for this many periods before it is relied on.
const SETTLING_PERIODS: u32 = 2;
/// The last third of a lifetime must hold a rotation: making, publishing and settling.
const PERIODS_A_LIFETIME: u32 = 20;

pub(crate) struct Rotation {
    args: ServingArgs,
    secret: Option<Secret>,
    /// The last that could be read, oldest first.
    certificates: Vec<ServingCertificate>,
    chooser: Chooser,
    serving: Arc<Serving>,
    unready: Option<NotReady>,
    expiry: Gauge,
}

impl Rotation {
    pub(crate) fn new(args: &ServingArgs, daemon: &Daemon) -> Result<Self> {
        let host = args.address().map_or_else(|| "localhost".to_owned(), |address| address.host());
        let secret = args.namespace.clone().zip(args.tls_secret.clone());
        let secret = secret.map(|(namespace, name)| Secret {
            namespace,
            name,
            host: host.clone(),
            lifetime: args.tls_lifetime,
        });
        ensure!(
            secret.is_none() || args.tls_lifetime >= args.sync_period * PERIODS_A_LIFETIME,
            "--tls-lifetime must be at least {PERIODS_A_LIFETIME} times --sync-period"
        );
        let certificates = match from_files(args)? {
            Some(certificate) => vec![certificate],
            None if secret.is_some() => Vec::new(),
            None => {
                ensure!(args.register.is_none(), "--register needs --tls-secret or --tls-cert-file");
                tracing::warn!(
                    "no --tls-secret or --tls-cert-file: serving a self-signed certificate, which no apiserver trusts"
                );
                vec![ServingCertificate::self_signed(vec![host])?]
            }
        };
        Ok(Self {
            args: args.clone(),
            secret,
            certificates,
            chooser: Chooser::default(),
            serving: Arc::default(),
            unready: Some(daemon.readiness.hold("no certificate that the apiserver trusts yet")),
            expiry: daemon.metrics.register(
                "admission_certificate_expiry_timestamp_seconds",
                "When the served chain first expires",
                Gauge::default(),
            ),
        })
    }

    /// The acceptor always has the certificate that is being served.
    pub(crate) fn acceptor(&self) -> Result<TlsAcceptor> {
        self.serving.acceptor()
    }

    pub(crate) fn has_certificate(&self) -> bool {
        !self.certificates.is_empty()
    }

    pub(crate) async fn reload(&mut self, client: &Client) -> Result<()> {
        if let Some(secret) = &self.secret {
            self.certificates =
                secret.certificates(client).await.with_context(|| format!("--tls-secret {}", secret.name))?;
        } else if let Some(certificate) = from_files(&self.args)? {
            self.certificates = vec![certificate];
        }
        Ok(())
    }

    /// The CA bundle to publish, given the one that is published.
    pub(crate) fn bundle(&mut self, published: &[Authority]) -> Vec<Authority> {
        let in_use: Vec<_> = self.certificates.iter().cloned().chain(self.serving.get()).collect();
        self.chooser.bundle(published, &in_use, Instant::now())
    }

    pub(crate) fn saw_published(&mut self, bundle: &[Authority]) {
        self.chooser.saw_published(bundle, Instant::now());
    }

    pub(crate) fn serve_the_best(&mut self) {
        let now = Instant::now();
        let is_registered = self.args.register.is_some();
        let chosen = if is_registered {
            let settle = self.args.sync_period * SETTLING_PERIODS;
            self.chooser.choose(&self.certificates, self.serving.get(), settle, now)
        } else {
            self.certificates.last().cloned()
        };
        let Some(certificate) = chosen else { return };
        let is_trusted = !is_registered || self.chooser.is_trusted(&certificate, Duration::ZERO, now);
        self.expiry.set(certificate.expires.as_second());
        self.serving.set(certificate);
        self.unready.take_if(|_| is_trusted);
    }
}

fn from_files(args: &ServingArgs) -> Result<Option<ServingCertificate>> {
    let Some((chain, key)) = args.tls_cert_file.as_ref().zip(args.tls_private_key_file.as_ref()) else {
        return Ok(None);
    };
    let read = |flag: &str, path: &std::path::Path| {
        std::fs::read(path).with_context(|| format!("--{flag} {}", path.display()))
    };
    let authorities =
        args.tls_ca_file.as_ref().map(|path| read("tls-ca-file", path)).transpose()?.unwrap_or_default();
    let certificate = ServingCertificate::from_pem(
        &read("tls-cert-file", chain)?,
        &read("tls-private-key-file", key)?,
        &authorities,
    );
    certificate.map(Some).with_context(|| format!("--tls-cert-file {}", chain.display()))
}
