//! Serving certificates: where they come from, and which one to serve.

mod rotation;
mod secret;
mod serving;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use jiff::Timestamp;
use podpath_client::api::crypto_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

pub(crate) use self::rotation::Rotation;

/// A certificate that apiservers are told to trust.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Authority {
    pub expires: Timestamp,
    der: Vec<u8>,
}

impl Authority {
    fn new(der: &[u8]) -> Result<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(der).context("not a certificate")?;
        let expires =
            Timestamp::from_second(certificate.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX);
        Ok(Self { expires, der: der.to_vec() })
    }

    pub(crate) fn all_in(pem: &[u8]) -> Result<Vec<Self>> {
        CertificateDer::pem_slice_iter(pem).map(|der| Self::new(&der?)).collect()
    }

    pub(crate) fn pem(&self) -> String {
        let lines: Vec<_> = self.der.chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
    }
}

/// A serving certificate with its key, and what must be trusted for it to be.
#[derive(Clone, Debug)]
pub(crate) struct ServingCertificate {
    key: Arc<CertifiedKey>,
    pub authorities: Vec<Authority>,
    /// The earliest in the chain.
    pub expires: Timestamp,
}

impl ServingCertificate {
    /// With no `authorities`, the last certificate of `chain` stands in.
    pub(crate) fn from_pem(chain: &[u8], key: &[u8], authorities: &[u8]) -> Result<Self> {
        let mut links = Authority::all_in(chain).context("the certificate")?;
        ensure!(!links.is_empty(), "there is no certificate in PEM");
        let ders = links.iter().map(|link| CertificateDer::from(link.der.clone())).collect();
        let key = PrivateKeyDer::from_pem_slice(key).context("the key")?;
        let key = CertifiedKey::from_der(ders, key, &crypto_provider())
            .context("the certificate and key cannot be used")?;
        let given = Authority::all_in(authorities).context("the CA")?;
        ensure!(!given.is_empty() || authorities.trim_ascii().is_empty(), "the CA is not in PEM");
        let last_authority = given.iter().map(|authority| authority.expires).max();
        let expires =
            links.iter().map(|link| link.expires).chain(last_authority).min().unwrap_or(Timestamp::MAX);
        let authorities = if given.is_empty() { Vec::from_iter(links.pop()) } else { given };
        Ok(Self { key: key.into(), authorities, expires })
    }

    pub(crate) fn self_signed(names: Vec<String>) -> Result<Self> {
        let key = secret::new_key()?;
        let certificate = rcgen::CertificateParams::new(names)?.self_signed(&key)?;
        Self::from_pem(certificate.pem().as_bytes(), key.serialize_pem().as_bytes(), &[])
    }
}

/// A certificate that lasts as long as the process, for a program that registers itself anew whenever it leads.
pub(crate) struct OwnCertificate {
    pub acceptor: TlsAcceptor,
    /// What the registration must trust, in PEM.
    pub bundle: String,
}

impl OwnCertificate {
    pub(crate) fn new(host: String) -> Result<Self> {
        let certificate = ServingCertificate::self_signed(vec![host])?;
        let bundle = certificate.authorities.iter().map(Authority::pem).collect();
        let serving = Arc::new(serving::Serving::default());
        serving.set(certificate);
        Ok(Self { acceptor: serving.acceptor()?, bundle })
    }
}
