//! A kubeconfig's certificates and keys. Errors name the field, since a key is easily put where a path belongs.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::*;
use kube::client::ConfigExt;
use kube::config::{AuthInfo, Cluster};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, InconsistentKeys};
use secrecy::ExposeSecret;

use super::pinned::ChainOrPinned;

pub(super) fn authorities(cluster: &Cluster) -> Result<Option<Vec<Vec<u8>>>> {
    const FIELD: &str = "certificate-authority";
    let data = cluster.certificate_authority_data.as_deref();
    let Some(pem) = load(FIELD, data, cluster.certificate_authority.as_deref())? else { return Ok(None) };
    Ok(Some(certificates(FIELD, &pem)?.iter().map(|der| der.to_vec()).collect()))
}

pub(super) fn client_config(config: &kube::Config) -> Result<ClientConfig> {
    // kube takes the process's provider. It is an error only that there is one already.
    drop(crypto_provider().install_default());
    let mut anonymous = config.clone();
    anonymous.auth_info = AuthInfo::default();
    let mut tls = anonymous.rustls_client_config()?;
    if let Some(identity) = identity(&config.auth_info)? {
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
    }
    // In a pod, kube's own verifier follows the CA's file as it is rotated.
    let is_fixed = config.root_cert_file.is_none() && !config.accept_invalid_certs;
    if let Some(authorities) = config.root_cert.as_ref().filter(|_| is_fixed) {
        tls.dangerous().set_certificate_verifier(Arc::new(ChainOrPinned::new(authorities)?));
    }
    Ok(tls)
}

fn identity(user: &AuthInfo) -> Result<Option<CertifiedKey>> {
    const FIELD: &str = "client-certificate";
    let data = user.client_certificate_data.as_deref();
    let Some(chain) = load(FIELD, data, user.client_certificate.as_deref())? else { return Ok(None) };
    let data = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
    let key = load("client-key", data, user.client_key.as_deref())?.context("the user has no client-key")?;
    let key =
        PrivateKeyDer::from_pem_slice(&key).ok().context("client-key holds no unencrypted key in PEM")?;
    let key = crypto_provider().key_provider.load_private_key(key);
    let key =
        key.context("client-key must be RSA of 2048 to 4096 bits, ECDSA on P-256 or P-384, or Ed25519")?;
    let identity = CertifiedKey::new(certificates(FIELD, &chain)?, key);
    // Any other error is rustls failing to read the certificate, such as one of X.509 version 1. The apiserver can.
    if identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
        bail!("client-key is not the key of client-certificate");
    }
    Ok(Some(identity))
}

fn certificates(field: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem).filter_map(Result::ok).collect();
    ensure!(!found.is_empty(), "{field} holds no certificate in PEM");
    Ok(found)
}

fn load(field: &str, data: Option<&str>, file: Option<&str>) -> Result<Option<Vec<u8>>> {
    if let Some(data) = data {
        // `base64` wraps its lines.
        let decoded = BASE64_STANDARD.decode(data.replace(['\r', '\n'], "")).ok();
        return decoded.map(Some).with_context(|| format!("{field}-data is not base64"));
    }
    file.map(std::fs::read).transpose().with_context(|| format!("cannot read the file that {field} names"))
}

/// The cryptography behind every TLS connection. There must be just one in a process, and kube's is ring.
#[expect(deprecated, reason = "rustls prefers providers with post-quantum key exchange")]
pub fn crypto_provider() -> rustls::crypto::CryptoProvider {
    use rustls::crypto::ring::{default_provider, kx_group};
    // The default puts P-384 first, which makes a handshake cost several times as much.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    rustls::crypto::CryptoProvider { kx_groups, ..default_provider() }
}
