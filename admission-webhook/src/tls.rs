//! The serving certificate.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

#[derive(Clone, Debug, clap::Args)]
pub struct TlsArgs {
    /// The serving certificate and its chain, in PEM [default: a self-signed one for localhost]
    #[arg(long, value_name = "FILE", requires = "tls_private_key_file")]
    tls_cert_file: Option<PathBuf>,

    /// The certificate's key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    tls_private_key_file: Option<PathBuf>,
}

impl TlsArgs {
    pub fn acceptor(&self) -> Result<TlsAcceptor> {
        let (chain, key) = match (&self.tls_cert_file, &self.tls_private_key_file) {
            (Some(chain), Some(key)) => (
                CertificateDer::pem_file_iter(chain)
                    .and_then(Iterator::collect)
                    .with_context(|| format!("--tls-cert-file {}", chain.display()))?,
                PrivateKeyDer::from_pem_file(key)
                    .with_context(|| format!("--tls-private-key-file {}", key.display()))?,
            ),
            _ => {
                tracing::warn!(
                    "no --tls-cert-file: serving a self-signed certificate, which no apiserver trusts"
                );
                let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
                (vec![made.cert.der().clone()], made.signing_key.into())
            }
        };
        let config = rustls::ServerConfig::builder_with_provider(podpath_kit::api::crypto_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key);
        Ok(Arc::new(config.context("the certificate and key cannot be used")?).into())
    }
}
